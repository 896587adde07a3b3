//! Applying a model to new rows.

use std::borrow::Cow;
use std::ops::Range;

use itertools::{Itertools, izip};

use faer::Mat;

use super::effects::RowEffects;
use super::scores::{ErrorRoot, FeatureRun};
use super::{LevelDifference, Model, Uncertainty};
use crate::error::{Error, Reason, Result, refuse_if};
use crate::fit::curve::CurveFunction;
use crate::fit::data::{Coded, SparseMatrix, Table, require_rows};
use crate::fit::formula::{Encoding, Expansion};
use crate::fit::warning::Warning;
use crate::loss::parameter;
use crate::numeric::Buffer;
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
    /// `[n]` responses of a straight line or a monotone named curve, in place of features. The prediction is then of its x.
    pub inverse: Option<Tensor<'a>>,
    /// One row, or as many as the table has. The prediction is then of each row's difference from it.
    pub baseline: Option<Table<'a>>,
    /// A factor of the formula, whose levels are compared in pairs, in place of any prediction of rows.
    pub compare: Option<String>,
}

impl<'a> From<Query<'a>> for TableQuery<'a> {
    fn from(query: Query<'a>) -> Self {
        Self {
            query,
            table: None,
            sparse_features: None,
            offset: None,
            inverse: None,
            baseline: None,
            compare: None,
        }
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
pub(super) enum FeatureSource<'a> {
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
    pub fn features(&self, rows: Range<usize>, width: usize) -> Result<FeatureRun> {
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

/// One entry a row in each vector, all finite but where a response has no inverse. For a model of k quantiles a row has k, ascending, and
/// for one of k classes it has k in their order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Prediction {
    /// The linear predictor, or the monotone function's value.
    pub score: Vec<f64>,
    /// The mean or probability where the model has a link, and otherwise the score.
    pub response: Vec<f64>,
    /// Where the model's own response lies, if it has a covariance or a posterior.
    pub confidence: Option<Interval>,
    /// Where a new observation lies, if it is no outlier and errors are normal.
    pub prediction: Option<Interval>,
    /// Against a baseline, where the difference of the scores lies.
    pub score_confidence: Option<Interval>,
    /// The pairs of levels that were compared.
    pub comparisons: Vec<LevelDifference>,
    /// What to know before acting on it.
    pub warnings: Vec<Warning>,
}

/// An interval at each row.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Interval {
    /// Its lower ends.
    pub lower: Vec<f64>,
    /// Its upper ends.
    pub upper: Vec<f64>,
}

/// All that the scores of some new rows are made of.
pub(super) struct NewRows<'a> {
    pub features: FeatureSource<'a>,
    pub effects: RowEffects<'a>,
    /// The sum of the formula's offsets.
    pub offset: Option<Buffer<f64>>,
}

impl NewRows<'_> {
    /// Writes the scores of `rows`, and gives their features and their spreads by each of `roots`.
    pub fn score(
        &self,
        (model, function): (&Model, Option<&CurveFunction>),
        roots: &[ErrorRoot<'_>],
        rows: Range<usize>,
        scores: &mut [f64],
    ) -> Result<(FeatureRun, Vec<Mat<f64>>)> {
        let run = self.features.features(rows.clone(), model.feature_count())?;
        let mut spreads = model.score(&run, function, roots, scores);
        self.effects.add_to(scores, rows.clone());
        izip!(&mut spreads, roots)
            .for_each(|(own, root)| self.effects.recenter(own, rows.clone(), root));
        self.offset.iter().for_each(|offset| model.add_offset(scores, &offset[rows.clone()]));
        Ok((run, spreads))
    }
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
        let modes = [
            ("inverse", rows.inverse.is_some()),
            ("baseline", rows.baseline.is_some()),
            ("compare", rows.compare.is_some()),
        ];
        if let Some((first, second)) = modes.iter().filter(|mode| mode.1).next_tuple() {
            refuse_if(
                true,
                second.0,
                &format!("is set together with {}; give one of them", first.0),
            )?;
        }
        let level = level.filter(|_| self.uncertainties().all(|known| known.is_some()));
        if let Some(responses) = &rows.inverse {
            return self.invert(responses, rows, level, context);
        }
        if let Some(baseline) = &rows.baseline {
            return self.subtract(baseline, rows, level, context);
        }
        if let Some(factor) = &rows.compare {
            return self.compare_levels(factor, rows, level, context);
        }
        let new_rows = self.new_rows(rows, context)?;
        self.check_per_row(rows)?;
        let (mut score, error) = self.scores(&new_rows, count, level.is_some(), context)?;
        rows.offset.iter().for_each(|offset| self.add_offset(&mut score, &offset.to_vec(0..count)));
        let finished =
            self.finish(score, &error, query, level).and_then(|plain| match self.credible(query) {
                Some(credible) => credible.around(plain, &new_rows, query, context),
                None => Ok(plain),
            });
        let finished = finished.map_err(|error| match new_rows.features {
            FeatureSource::Table(_) => error.moved_to("table"),
            FeatureSource::Sparse { .. } => error.moved_to("sparse_features"),
            FeatureSource::Matrix(_) => error,
        })?;
        Ok(Prediction { warnings: new_rows.effects.warnings().collect(), ..finished })
    }

    fn add_offset(&self, scores: &mut [f64], offset: &[f64]) {
        for (row, offset) in scores.chunks_mut(self.scores_a_row()).zip(offset) {
            row.iter_mut().for_each(|score| *score += offset);
        }
    }

    /// That of each of a row's scores.
    pub(super) fn uncertainties(&self) -> impl Iterator<Item = Option<&Uncertainty>> {
        let own = self.quantiles().is_empty().then_some(self.uncertainty.as_ref());
        self.quantiles().iter().map(|plane| plane.uncertainty.as_ref()).chain(own)
    }

    fn new_rows<'a>(&'a self, rows: &'a TableQuery<'a>, context: &Context) -> Result<NewRows<'a>> {
        let bare = |features| NewRows { features, effects: RowEffects::default(), offset: None };
        let has_other = rows.query.features.is_some() || rows.table.is_some();
        let problem = "is set together with features or a table; give one of them";
        refuse_if(rows.sparse_features.is_some() && has_other, "sparse_features", problem)?;
        let Some(table) = &rows.table else {
            if !self.is_plain() {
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
                return Ok(bare(FeatureSource::Sparse { matrix, filled: !self.is_planar() }));
            }
            self.check_features(rows.query.features.as_ref())?;
            return Ok(bare(FeatureSource::Matrix(rows.query.features.as_ref())));
        };
        refuse_if(
            rows.query.features.is_some(),
            "features",
            "is set together with table; give one or the other",
        )?;
        let [effects] = RowEffects::of_tables(&self.groups, [("table", table)], context)?;
        self.table_rows(table, effects, self.is_planar(), context)
    }

    /// Whether each feature is just a column, so that a matrix of them says the same as a table.
    pub(super) fn is_plain(&self) -> bool {
        self.groups.is_empty() && self.formula.as_ref().is_none_or(Encoding::is_plain)
    }

    /// The rows of `table`, whose wide factors are left as codes if they `may_be_coded`.
    pub(super) fn table_rows<'a>(
        &'a self,
        table: &'a Table<'a>,
        effects: RowEffects<'a>,
        may_be_coded: bool,
        context: &Context,
    ) -> Result<NewRows<'a>> {
        let encoding = match &self.formula {
            Some(formula) => Cow::Borrowed(formula),
            None => Cow::Owned(Encoding::of_columns(&self.feature_names)),
        };
        refuse_if(
            encoding.width() != self.feature_count(),
            "table",
            "is set, but the model has no names to match it by; send features",
        )?;
        let expansion = Expansion::of_new_rows(encoding, table, None, context)?;
        let offset = expansion.offset(&|_| true, context)?;
        let expansion = if may_be_coded { expansion.with_codes() } else { expansion };
        Ok(NewRows { features: FeatureSource::Table(expansion.into()), effects, offset })
    }

    /// The roots of its covariances, if they are `wanted`, for so many of `rows`.
    pub(super) fn error_roots(
        &self,
        rows: &NewRows<'_>,
        count: usize,
        wanted: bool,
        context: &Context,
    ) -> Result<Vec<ErrorRoot<'_>>> {
        let is_coded = match &rows.features {
            FeatureSource::Sparse { filled, .. } => !filled,
            FeatureSource::Table(own) => own.dense_width() < self.feature_count(),
            FeatureSource::Matrix(_) => false,
        };
        let known = self.uncertainties().flatten().filter(|_| wanted);
        context.map(known, |known| Ok(known.error_root(if is_coded { 0 } else { count })))
    }

    /// Each row's scores and, `with_errors`, their standard errors.
    fn scores(
        &self,
        new_rows: &NewRows<'_>,
        count: usize,
        with_errors: bool,
        context: &Context,
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        let is_sparse = matches!(new_rows.features, FeatureSource::Sparse { filled: false, .. });
        let (run, planes) = (self.run_length(is_sparse), self.scores_a_row());
        let (mut scores, mut errors) = (vec![0.0; count * planes], vec![0.0; count * planes]);
        let runs = izip!(
            chunks(count, run),
            scores.chunks_mut(run * planes),
            errors.chunks_mut(run * planes)
        );
        let (function, roots) =
            (self.function()?, self.error_roots(new_rows, count, with_errors, context)?);
        context.map(runs, |(rows, scores, errors)| {
            let (_, spreads) =
                new_rows.score((self, function.as_ref()), &roots, rows.clone(), scores)?;
            for (plane, spreads) in spreads.iter().enumerate() {
                for (row, errors, spread) in
                    izip!(rows.clone(), errors.chunks_mut(planes), spreads.col_iter())
                {
                    errors[plane] = match self.groups.is_empty() {
                        true => spread.norm_l2(),
                        false => spread.norm_l2().hypot(new_rows.effects.variance(row).sqrt()),
                    };
                }
            }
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
        Ok(Prediction {
            score: checked(score)?,
            response,
            confidence,
            prediction,
            ..Prediction::default()
        })
    }

    pub(super) fn require_finite(&self, values: &[f64]) -> Result<()> {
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
