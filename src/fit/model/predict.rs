//! Applying a model to new rows.

use std::borrow::Cow;
use std::ops::Range;

use itertools::izip;

use super::{Model, Uncertainty};
use crate::error::{Error, Reason, Result};
use crate::fit::data::{Table, require_rows};
use crate::fit::formula::{Encoding, Expansion};
use crate::fit::options::refuse_if;
use crate::loss::parameter;
use crate::numeric::distributions::t_quantile;
use crate::numeric::linear_algebra::add_scaled;
use crate::numeric::{Context, Cost, Tensor, chunks};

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

/// A [`Query`] whose rows may come as a table, and may have an offset.
#[derive(Clone, Debug)]
pub struct TableQuery<'a> {
    /// Its `features` stay unset if there is a table.
    pub query: Query<'a>,
    /// The columns that the model's formula uses or, if it has none, those of its features' names.
    pub table: Option<Table<'a>>,
    /// `[n]`, added to the scores. It is required if the fit had one.
    pub offset: Option<Tensor<'a>>,
}

impl<'a> From<Query<'a>> for TableQuery<'a> {
    fn from(query: Query<'a>) -> Self {
        Self { query, table: None, offset: None }
    }
}

impl TableQuery<'_> {
    fn rows(&self) -> usize {
        let tensor = self.query.features.as_ref().or(self.offset.as_ref());
        self.table.as_ref().map_or(tensor.map_or(1, |tensor| tensor.shape()[0]), Table::rows)
    }
}

/// Where the features of new rows come from.
enum Source<'a> {
    Matrix(Option<&'a Tensor<'a>>),
    Table(Box<Expansion<'a>>),
}

impl Source<'_> {
    /// The row-major features of `rows`, which are all finite.
    fn features(&self, rows: Range<usize>, width: usize) -> Result<Vec<f64>> {
        let mut features = vec![0.0; rows.len() * width];
        match self {
            Self::Table(expansion) => expansion.write(rows, &|_| true, &mut features)?,
            Self::Matrix(None) => {}
            Self::Matrix(Some(tensor)) => {
                tensor.copy_to(rows.start * width, &mut features);
                if let Some(place) = features.iter().position(|x| !x.is_finite()) {
                    return Err(tensor.refuse(
                        "features",
                        rows.start * width + place,
                        "a prediction takes finite numbers",
                    ));
                }
            }
        }
        Ok(features)
    }
}

/// One entry a row in each vector, all finite.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    /// The linear predictor, or the monotone function's value.
    pub score: Vec<f64>,
    /// The mean or probability where the model has a link, and otherwise the score.
    pub response: Vec<f64>,
    /// Where the model's own value lies, if it has a covariance.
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
    /// What `rows` will take.
    pub(crate) fn cost(&self, rows: &TableQuery<'_>) -> Cost {
        let (count, side) = (rows.rows() as f64, self.feature_count() as f64 + 1.0);
        let covariance = self.uncertainty.as_ref().map_or(0.0, |_| side * side);
        let intervals = rows.query.level.map_or(0.0, |_| covariance / 2.0);
        // Any variable may be a factor, which has a code for each row.
        let factors = self.formula.as_ref().map_or(0.0, |formula| formula.variables.len() as f64);
        let expansion = rows.table.as_ref().map_or(0.0, |_| side);
        Cost {
            nanoseconds: count * (40.0 + 2.0 * side + 20.0 * expansion + intervals)
                + 200.0 * side
                + covariance,
            bytes: count * (72.0 + 4.0 * factors) + 16.0 * intervals + 512.0 * expansion,
            bytes_a_thread: 24.0 * side * count.min(self.run_length() as f64),
        }
    }

    /// How many rows are predicted at a time: few enough that their features stay in cache.
    fn run_length(&self) -> usize {
        (1_usize << 14).div_ceil(self.feature_count() + 1)
    }

    /// Applies the model to a matrix of features.
    pub fn predict(&self, query: &Query<'_>, context: &Context) -> Result<Prediction> {
        self.predict_rows(&query.clone().into(), context)
    }

    /// Applies the model to a table or a matrix. A table's columns are matched by name.
    pub fn predict_rows(&self, rows: &TableQuery<'_>, context: &Context) -> Result<Prediction> {
        self.check().map_err(|error| error.within("model"))?;
        let source = self.source(rows, context)?;
        let (query, count) = (&rows.query, rows.rows());
        self.check_per_row(rows)?;
        let level =
            query.level.map(|level| parameter::between("level", level, 0.0, 1.0)).transpose()?;
        let uncertainty = level.and(self.uncertainty.as_ref());

        let (mut score, error) = self.scores(&source, count, uncertainty, context)?;
        if let Source::Table(expansion) = &source {
            expansion
                .offset(&|_| true, context)?
                .iter()
                .for_each(|offset| add_scaled(&mut score, 1.0, offset));
        }
        rows.offset.iter().for_each(|offset| add_scaled(&mut score, 1.0, &offset.to_vec(0..count)));
        let finished = self.finish(score, &error, query, uncertainty.zip(level));
        finished.map_err(|error| if rows.table.is_some() { error.moved_to("table") } else { error })
    }

    fn source<'a>(&'a self, rows: &'a TableQuery<'a>, context: &Context) -> Result<Source<'a>> {
        let Some(table) = &rows.table else {
            if self.formula.as_ref().is_some_and(|formula| !formula.is_plain()) {
                let problem = "is required, as the model's formula makes its features from one";
                return Err(Error::new(Reason::MissingField, "table", problem));
            }
            self.check_features(rows.query.features.as_ref())?;
            return Ok(Source::Matrix(rows.query.features.as_ref()));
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
        Ok(Source::Table(Expansion::of_new_rows(encoding, table, context)?.into()))
    }

    /// Each row's score with no offset and, if there is an `uncertainty`, its standard error.
    fn scores(
        &self,
        source: &Source<'_>,
        count: usize,
        uncertainty: Option<&Uncertainty>,
        context: &Context,
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        let (width, run) = (self.feature_count(), self.run_length());
        let (mut scores, mut errors) = (vec![0.0; count], vec![0.0; count]);
        let runs = izip!(chunks(count, run), scores.chunks_mut(run), errors.chunks_mut(run));
        context.map(runs, |(rows, scores, errors)| {
            let (all, mut scratch) = (source.features(rows, width)?, vec![0.0; width + 1]);
            for (place, score, error) in izip!(0.., scores, errors) {
                let features = &all[place * width..][..width];
                *score = self.score(features);
                *error =
                    uncertainty.map_or(0.0, |known| known.standard_error(features, &mut scratch));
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
        intervals: Option<(&Uncertainty, f64)>,
    ) -> Result<Prediction> {
        let count = score.len();
        let response = finite(score.iter().map(|&score| self.link.response(score)).collect())?;
        let mut result =
            Prediction { score: finite(score)?, response, confidence: None, prediction: None };
        if let Some((known, level)) = intervals {
            let spread = |row| {
                known.error_scale
                    / query.precision.as_ref().map_or(1.0, |precision| precision.get(row).sqrt())
            };
            let t = t_quantile(level, known.degrees_of_freedom);
            result.confidence =
                Some(Interval::around(count, |row| (result.score[row], t * error[row]))?);
            let t = t_quantile(level, known.error_degrees_of_freedom);
            let shift = |row| {
                known.error_center
                    / query.precision.as_ref().map_or(1.0, |precision| precision.get(row).sqrt())
            };
            result.prediction = Some(Interval::around(count, |row| {
                (result.score[row] + shift(row), t * error[row].hypot(spread(row)))
            })?);
        }
        Ok(result)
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

    fn check_per_row(&self, rows: &TableQuery<'_>) -> Result<()> {
        let (precision, offset) = (rows.query.precision.as_ref(), rows.offset.as_ref());
        require_rows(rows.rows(), [("precision", precision), ("offset", offset)])?;
        if self.needs_offset && offset.is_none() {
            let problem = "is required, as the model was fitted with one. For predictions without it, send zeros";
            return Err(Error::new(Reason::MissingField, "offset", problem));
        }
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

impl Uncertainty {
    fn standard_error(&self, features: &[f64], scratch: &mut [f64]) -> f64 {
        let (first, rest) = self.root.split_at(scratch.len());
        scratch.copy_from_slice(first);
        for (row, (x, center)) in
            rest.chunks_exact(first.len()).zip(features.iter().zip(&self.center))
        {
            add_scaled(scratch, x - center, row);
        }
        faer::ColRef::from_slice(scratch).norm_l2()
    }
}

impl Interval {
    /// From each row's middle and half-width.
    fn around(count: usize, at: impl Fn(usize) -> (f64, f64)) -> Result<Self> {
        let (lower, upper) =
            (0..count).map(at).map(|(middle, reach)| (middle - reach, middle + reach)).unzip();
        Ok(Self { lower: finite(lower)?, upper: finite(upper)? })
    }
}

fn finite(values: Vec<f64>) -> Result<Vec<f64>> {
    match values.iter().position(|value| !value.is_finite()) {
        Some(row) => Err(Error::new(
            Reason::Overflow,
            "features",
            "gives a prediction that overflows float64",
        )
        .at([row])),
        None => Ok(values),
    }
}
