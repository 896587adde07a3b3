//! Applying a model to new rows.

use itertools::izip;

use super::new_rows::{FeatureSource, NewRows};
use super::scores::ErrorRoot;
use super::{LevelDifference, Model, Query, TableQuery, Uncertainty};
use crate::error::{Error, Reason, Result};
use crate::fit::warning::Warning;
use crate::loss::parameter;
use crate::numeric::distributions::t_quantile;
use crate::numeric::{Context, chunks};

/// A run of rows has about so many features. A wide model's has at least `LEAST_RUN` rows, as long as
/// those have no more than `MOST_RUN_FEATURES`.
const RUN_FEATURES: usize = 1 << 14;
const LEAST_RUN: usize = 192;
const MOST_RUN_FEATURES: usize = 1 << 19;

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
        rows.require_one_mode()?;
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

    pub(super) fn add_offset(&self, scores: &mut [f64], offset: &[f64]) {
        for (row, offset) in scores.chunks_mut(self.scores_a_row()).zip(offset) {
            row.iter_mut().for_each(|score| *score += offset);
        }
    }

    /// That of each of a row's scores.
    pub(super) fn uncertainties(&self) -> impl Iterator<Item = Option<&Uncertainty>> {
        let own = self.quantiles().is_empty().then_some(self.uncertainty.as_ref());
        self.quantiles().iter().map(|plane| plane.uncertainty.as_ref()).chain(own)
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
}
