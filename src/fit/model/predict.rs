//! Applying a model to new rows.

use std::borrow::Cow;
use std::ops::Range;

use itertools::izip;

use super::scores::FeatureRun;
use super::{Model, Uncertainty};
use crate::error::{Error, Reason, Result, refuse_if};
use crate::fit::data::{Coded, SparseMatrix, Table, require_rows};
use crate::fit::formula::{Encoding, Expansion};
use crate::loss::parameter;
use crate::numeric::distributions::t_quantile;
use crate::numeric::{Context, Tensor, chunks};

/// A run of rows has about so many features. A wide model's has at least `LEAST_RUN` rows, as long as
/// those have no more than `MOST_RUN_FEATURES`.
const RUN_FEATURES: usize = 1 << 14;
const LEAST_RUN: usize = 192;
const MOST_RUN_FEATURES: usize = 1 << 19;

/// Rows to apply a model to.
#[derive(Clone, Debug)]
pub struct Query<'a> {
    /// `[n, p]`, or `[n]` for one feature. With none, a model of location gives one row.
    pub features: Option<Tensor<'a>>,
    /// `[n]` inverse variances of the new observations, for the prediction interval.
    pub precision: Option<Tensor<'a>>,
    /// The coverage of the intervals, if they are wanted.
    pub level: Option<f64>,
}

/// A [`Query`] whose rows may come as a table or a sparse matrix, and may have an offset.
#[derive(Clone, Debug)]
pub struct TableQuery<'a> {
    /// Its `features` stay unset if there is a table.
    pub query: Query<'a>,
    /// The columns that the model's formula uses or, if it has none, those of its features' names.
    pub table: Option<Table<'a>>,
    /// In place of the query's `features`.
    pub sparse_features: Option<SparseMatrix<'a>>,
    /// `[n]`, added to the scores. It is required if the fit had one.
    pub offset: Option<Tensor<'a>>,
    /// `[n]` responses of a monotone named curve, in place of features. The prediction is then of its x.
    pub inverse: Option<Tensor<'a>>,
}

impl<'a> From<Query<'a>> for TableQuery<'a> {
    fn from(query: Query<'a>) -> Self {
        Self { query, table: None, sparse_features: None, offset: None, inverse: None }
    }
}

impl Query<'_> {
    pub(super) fn precision_root(&self, row: usize) -> f64 {
        self.precision.as_ref().map_or(1.0, |precision| precision.get(row).sqrt())
    }
}

impl TableQuery<'_> {
    pub(super) fn rows(&self) -> usize {
        let tensor =
            self.query.features.as_ref().or(self.inverse.as_ref()).or(self.offset.as_ref());
        let sparse = self.sparse_features.as_ref().map(|sparse| sparse.shape()[0]);
        let matrix = sparse.or(tensor.map(|tensor| tensor.shape()[0]));
        self.table.as_ref().map_or(matrix.unwrap_or(1), Table::rows)
    }
}

/// Where the features of new rows come from.
enum FeatureSource<'a> {
    Matrix(Option<&'a Tensor<'a>>),
    Table(Box<Expansion<'a>>),
    /// It is `filled` in for a model that is not linear in it.
    Sparse {
        matrix: &'a SparseMatrix<'a>,
        filled: bool,
    },
}

impl FeatureSource<'_> {
    /// The `width` features of `rows`, which are all finite.
    fn features(&self, rows: Range<usize>, width: usize) -> Result<FeatureRun> {
        let (count, mut coded, mut features) = (rows.len(), None, Vec::new());
        match self {
            Self::Table(expansion) => {
                features.resize(count * expansion.dense_width(), 0.0);
                let mut slots = expansion.blank_codes(count);
                let entries = slots.as_mut().map_or(&mut [][..], |slots| &mut slots.entries);
                expansion.write(rows, &|_| true, &mut features, entries)?;
                coded = slots.map(Coded::from);
            }
            Self::Sparse { matrix, filled } => {
                require_finite_cells(
                    "sparse_features.values",
                    matrix.values(),
                    matrix.span(rows.clone()),
                )?;
                if *filled {
                    features.resize(count * width, 0.0);
                    matrix.write_dense(rows, &mut features);
                } else {
                    coded = Some(Coded {
                        columns: width,
                        dense: Vec::new(),
                        rows: matrix.compressed(rows),
                    });
                }
            }
            Self::Matrix(None) => {}
            Self::Matrix(Some(tensor)) => {
                features =
                    require_finite_cells("features", tensor, rows.start * width..rows.end * width)?;
            }
        }
        Ok(FeatureRun { count, dense: features, coded })
    }
}

/// The `cells` of the field `name`.
fn require_finite_cells(name: &str, tensor: &Tensor<'_>, cells: Range<usize>) -> Result<Vec<f64>> {
    let values = tensor.to_vec::<f64>(cells.clone());
    match values.iter().position(|x| !x.is_finite()) {
        Some(place) => {
            Err(tensor.refuse(name, cells.start + place, "a prediction takes finite numbers"))
        }
        None => Ok(values),
    }
}

/// One entry a row in each vector, all finite. For a model of k quantiles a row has k, ascending, and
/// for one of k classes it has k in their order.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    /// The linear predictor, or the monotone function's value.
    pub score: Vec<f64>,
    /// The mean or probability where the model has a link, and otherwise the score.
    pub response: Vec<f64>,
    /// Where the model's own response lies, if it has a covariance.
    pub confidence: Option<Interval>,
    /// Where a new observation lies, if it is no outlier and errors are normal.
    pub prediction: Option<Interval>,
}

/// An interval at each row.
#[derive(Clone, Debug, PartialEq)]
pub struct Interval {
    /// Its lower ends.
    pub lower: Vec<f64>,
    /// Its upper ends.
    pub upper: Vec<f64>,
}

impl Model {
    /// How many rows are predicted at a time: few enough that their features stay in cache,
    /// but enough to repay the reading of a covariance.
    pub(super) fn run_length(&self, is_sparse: bool) -> usize {
        if is_sparse && self.is_planar() {
            return LEAST_RUN;
        }
        let side = self.feature_count().max(self.coefficients.len()) + 1;
        RUN_FEATURES.div_ceil(side).max(LEAST_RUN.min(MOST_RUN_FEATURES / side))
    }

    /// Applies the model to a matrix of features.
    pub fn predict(&self, query: &Query<'_>, context: &Context) -> Result<Prediction> {
        self.predict_rows(&query.clone().into(), context)
    }

    /// Applies the model to a table or a matrix. A table's columns are matched by name.
    pub fn predict_rows(&self, rows: &TableQuery<'_>, context: &Context) -> Result<Prediction> {
        self.check().map_err(|error| error.within("model"))?;
        let (query, count) = (&rows.query, rows.rows());
        let level =
            query.level.map(|level| parameter::between("level", level, 0.0, 1.0)).transpose()?;
        if let Some(responses) = &rows.inverse {
            return self.invert(responses, rows, level, context);
        }
        let source = self.source(rows, context)?;
        self.check_per_row(rows)?;
        let level = level.filter(|_| self.uncertainties().all(|known| known.is_some()));

        let (mut score, error) = self.scores(&source, count, level.is_some(), context)?;
        let mut add = |offset: &[f64]| {
            for (row, offset) in score.chunks_mut(self.scores_a_row()).zip(offset) {
                row.iter_mut().for_each(|score| *score += offset);
            }
        };
        if let FeatureSource::Table(expansion) = &source {
            expansion.offset(&|_| true, context)?.iter().for_each(|offset| add(offset));
        }
        rows.offset.iter().for_each(|offset| add(&offset.to_vec(0..count)));
        let finished = self.finish(score, &error, query, level);
        finished.map_err(|error| match source {
            FeatureSource::Table(_) => error.moved_to("table"),
            FeatureSource::Sparse { .. } => error.moved_to("sparse_features"),
            FeatureSource::Matrix(_) => error,
        })
    }

    /// That of each of a row's scores.
    pub(super) fn uncertainties(&self) -> impl Iterator<Item = Option<&Uncertainty>> {
        let own = self.quantiles().is_empty().then_some(self.uncertainty.as_ref());
        self.quantiles().iter().map(|plane| plane.uncertainty.as_ref()).chain(own)
    }

    fn source<'a>(
        &'a self,
        rows: &'a TableQuery<'a>,
        context: &Context,
    ) -> Result<FeatureSource<'a>> {
        let has_other = rows.query.features.is_some() || rows.table.is_some();
        let problem = "is set together with features or a table; give one of them";
        refuse_if(rows.sparse_features.is_some() && has_other, "sparse_features", problem)?;
        let Some(table) = &rows.table else {
            if self.formula.as_ref().is_some_and(|formula| !formula.is_plain()) {
                let problem = "is required, as the model's formula makes its features from one";
                return Err(Error::new(Reason::MissingField, "table", problem));
            }
            if let Some(matrix) = &rows.sparse_features {
                let ([_, width], expected) = (matrix.shape(), self.feature_count());
                if width != expected {
                    let problem = format!("has {width} columns; the model's had {expected}");
                    return Err(Error::new(
                        Reason::ShapeMismatch,
                        "sparse_features.shape",
                        problem,
                    ));
                }
                return Ok(FeatureSource::Sparse { matrix, filled: !self.is_planar() });
            }
            self.check_features(rows.query.features.as_ref())?;
            return Ok(FeatureSource::Matrix(rows.query.features.as_ref()));
        };
        refuse_if(
            rows.query.features.is_some(),
            "features",
            "is set together with table; give one or the other",
        )?;
        let encoding = match &self.formula {
            Some(formula) => Cow::Borrowed(formula),
            None => Cow::Owned(Encoding::of_columns(&self.feature_names)),
        };
        refuse_if(
            encoding.width() != self.feature_count(),
            "table",
            "is set, but the model has no names to match it by; send features",
        )?;
        let expansion = Expansion::of_new_rows(encoding, table, context)?;
        Ok(FeatureSource::Table(
            if self.is_planar() { expansion.with_codes() } else { expansion }.into(),
        ))
    }

    /// Each row's scores with no offset and, `with_errors`, their standard errors.
    fn scores(
        &self,
        source: &FeatureSource<'_>,
        count: usize,
        with_errors: bool,
        context: &Context,
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        let is_sparse = matches!(source, FeatureSource::Sparse { filled: false, .. });
        let (width, run, planes) =
            (self.feature_count(), self.run_length(is_sparse), self.scores_a_row());
        let (mut scores, mut errors) = (vec![0.0; count * planes], vec![0.0; count * planes]);
        let runs = izip!(
            chunks(count, run),
            scores.chunks_mut(run * planes),
            errors.chunks_mut(run * planes)
        );
        let function = self.function()?;
        let is_coded =
            is_sparse || matches!(source, FeatureSource::Table(own) if own.dense_width() < width);
        let known = self.uncertainties().flatten().filter(|_| with_errors);
        let roots =
            context.map(known, |known| Ok(known.error_root(if is_coded { 0 } else { count })))?;
        context.map(runs, |(rows, scores, errors)| {
            self.score(&source.features(rows, width)?, function.as_ref(), &roots, scores, errors);
            Ok(())
        })?;
        Ok((scores, errors))
    }

    /// Adds the responses and the intervals to the scores, whose standard errors are `error`.
    fn finish(
        &self,
        score: Vec<f64>,
        error: &[f64],
        query: &Query<'_>,
        level: Option<f64>,
    ) -> Result<Prediction> {
        let planes = self.scores_a_row();
        // Sorting crossed quantiles only brings them nearer the true ones, and the same goes for the
        // ends of their intervals (Chernozhukov, Fernández-Val and Galichon 2010).
        let checked = |mut values: Vec<f64>| -> Result<Vec<f64>> {
            self.require_finite(&values)?;
            let quantiles = values.chunks_mut(self.quantiles().len().max(1));
            quantiles.for_each(|row| row.sort_unstable_by(f64::total_cmp));
            Ok(values)
        };
        let around = |at: &dyn Fn(usize) -> (f64, f64)| -> Result<Interval> {
            // A mean that is all but unknown can have a finite score and an end beyond float64.
            let end = |score: f64| self.link.response(score).clamp(f64::MIN, f64::MAX);
            let ends = (0..score.len())
                .map(at)
                .map(|(middle, reach)| (end(middle - reach), end(middle + reach)));
            let (lower, upper) = ends.unzip();
            Ok(Interval { lower: checked(lower)?, upper: checked(upper)? })
        };
        let mut response = score.clone();
        self.respond(&mut response);
        let response = checked(response)?;
        let (mut confidence, mut prediction) = (None, None);
        if let Some(level) = level {
            let ts: Vec<f64> = (self.uncertainties().flatten())
                .map(|known| t_quantile(level, known.degrees_of_freedom))
                .collect();
            confidence = Some(around(&|place| (score[place], ts[place % planes] * error[place]))?);
        }
        if let Some((level, known)) = level.zip(self.uncertainty.as_ref())
            && known.error_degrees_of_freedom > 0.0
        {
            let reach = self.prediction_reach(known, level);
            prediction = Some(around(&|row| {
                let root = query.precision_root(row);
                (score[row] + known.error_center / root, reach(score[row], error[row], root))
            })?);
        }
        Ok(Prediction { score: checked(score)?, response, confidence, prediction })
    }

    fn require_finite(&self, values: &[f64]) -> Result<()> {
        let Some(place) = values.iter().position(|value| !value.is_finite()) else { return Ok(()) };
        let (reason, problem) = match self.as_curve() {
            Some(_) if values[place].is_nan() => {
                (Reason::InvalidValue, "is outside the curve's domain")
            }
            _ => (Reason::Overflow, "gives a prediction that overflows float64"),
        };
        Err(Error::new(reason, "features", problem).at([place / self.scores_a_row()]))
    }

    /// Refuses a matrix that is not as wide as the model's was.
    pub(in crate::fit) fn check_features(&self, features: Option<&Tensor<'_>>) -> Result<()> {
        match (features, self.feature_count()) {
            (None, 0) => Ok(()),
            (None, _) => Err(Error::missing("features")),
            (Some(features), 0) => {
                Err(features
                    .refuse_shape("features", "be unset for a model that has no coefficients"))
            }
            (Some(features), width) if features.has_shape(&[features.shape()[0], width]) => Ok(()),
            (Some(features), width) => Err(features
                .refuse_shape("features", format_args!("be [n, {width}], as the model's were"))),
        }
    }

    pub(super) fn check_per_row(&self, rows: &TableQuery<'_>) -> Result<()> {
        let (precision, offset) = (rows.query.precision.as_ref(), rows.offset.as_ref());
        require_rows(rows.rows(), [("precision", precision), ("offset", offset)])?;
        if self.needs_offset && offset.is_none() {
            let problem = "is required, as the model was fitted with one. For predictions without it, send zeros";
            return Err(Error::new(Reason::MissingField, "offset", problem));
        }
        let problem = "is set, but one number added to the scores of all classes changes nothing";
        refuse_if(offset.is_some() && !self.classes().is_empty(), "offset", problem)?;
        let checks = [
            ("precision", precision, 0.0, "it must be finite and above 0"),
            ("offset", offset, f64::NEG_INFINITY, "it must be finite"),
        ];
        for (name, tensor, least, allowed) in checks {
            let Some(tensor) = tensor else { continue };
            if let Some(row) = (0..tensor.len())
                .find(|&row| !(tensor.get(row) > least && tensor.get(row).is_finite()))
            {
                return Err(tensor.refuse(name, row, allowed));
            }
        }
        Ok(())
    }
}
