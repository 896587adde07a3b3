//! The classical fit, by maximum likelihood, in which each row has as much say as it is given.

use itertools::{Itertools, izip};

use super::dispersion::Dispersion;
use super::family::{Count, FARTHEST_SCORE};
use super::solve::LEAST_DEVIATION;
use super::{Family, GlmTask};
use crate::error::Result;
use crate::fit::design::{Problem, too_wild};
use crate::fit::inference::{Covariance, NORMAL_DEGREES, ScoreEquations};
use crate::fit::options::Inference;
use crate::fit::robust::{NORMAL_MAD, PIECE};
use crate::fit::solve::Iterations;
use crate::fit::solve::convex::{Objective, Penalty};
use crate::fit::solve::mixed::{DispersionRule, MixedFit, MixedScale, ScoreLoss};
use crate::numeric::linear_algebra::{Cholesky, dot};
use crate::numeric::slices::sum_pairs;
use crate::numeric::{Buffer, chunks};

/// A row that the fit did not see in full is judged at the nearer end of its prediction's 95% interval.
const STANDARD_ERRORS: f64 = 2.0;

pub(super) struct Classical<'a> {
    task: &'a GlmTask<'a>,
    /// Its targets are means: amounts, rates or shares.
    pub problem: &'a mut Problem,
    /// With groups, the fit of their effects. It holds the last point that was solved for.
    mixed: Option<(&'a mut MixedFit, DispersionRule)>,
    /// The roots of the caller's precisions.
    roots: Option<Vec<f64>>,
    /// A target times its precision is a whole number of these, if it is a count.
    event: f64,
}

/// Coefficients, with what follows from them.
pub(super) struct GlmPoint {
    pub coefficients: Vec<f64>,
    pub predictors: Buffer<f64>,
    pub objective: f64,
}

impl GlmPoint {
    fn of(mixed: &MixedFit, objective: f64) -> Self {
        Self {
            coefficients: mixed.coefficients().to_vec(),
            predictors: mixed.scores.clone(),
            objective,
        }
    }
}

impl<'a> Classical<'a> {
    pub fn new(
        task: &'a GlmTask<'a>,
        roots: Option<Vec<f64>>,
        problem: &'a mut Problem,
        mixed: Option<(&'a mut MixedFit, DispersionRule)>,
    ) -> Self {
        izip!(&mut problem.target, task.targets, task.trials)
            .for_each(|(own, target, trials)| *own = target / trials);
        // Precisions are known only up to a factor, so the least total that is not 0 is taken for one event.
        let event = roots.as_ref().map_or(1.0, |roots| {
            let totals = izip!(task.targets, roots).map(|(target, root)| target * root * root);
            totals.filter(|&total| total > 0.0).reduce(f64::min).unwrap_or(1.0)
        });
        Self { task, problem, mixed, roots, event }
    }

    /// How many values each target is the mean of, up to a common factor.
    pub fn precision(&self, row: usize) -> f64 {
        self.roots.as_ref().map_or(self.task.trials[row], |roots| roots[row].powi(2))
    }

    /// `value` at each row, padded as the design is.
    fn by_row(&self, value: impl Fn(usize) -> f64 + Sync) -> Buffer<f64> {
        let (rows, mut values) =
            (self.task.targets.len(), Buffer::stale(self.problem.design.padded_rows()));
        values[rows..].fill(0.0);
        self.problem.context().map_to_end(
            chunks(rows, PIECE).zip(values.chunks_mut(PIECE)),
            |(rows, out)| {
                izip!(out, rows).for_each(|(out, row)| *out = value(row));
            },
        );
        values
    }

    /// `value` times each row's weight and its say, and 0 for a row that has none.
    fn weighted(&self, says: &[f64], value: impl Fn(usize) -> f64 + Sync) -> Buffer<f64> {
        self.by_row(|row| {
            if says[row] > 0.0 { self.problem.weights[row] * says[row] * value(row) } else { 0.0 }
        })
    }

    /// Least squares on the logarithms, which no wild target moves far.
    pub fn start(&mut self, says: &[f64]) -> Result<GlmPoint> {
        let family = self.task.family;
        let nudge = if family == Family::Gamma { 0.0 } else { 0.5 * self.event };
        let logarithms = self.by_row(|row| {
            let (mean, nudge) = (self.problem.target[row], nudge / self.precision(row));
            (mean + nudge).ln()
                - if family == Family::Binomial { (1.0 - mean + nudge).ln() } else { 0.0 }
        });
        if let Some((mixed, _)) = &mut self.mixed {
            mixed.start_from(self.problem, &logarithms, says)?;
            return Ok(GlmPoint::of(mixed, 0.0));
        }
        let problem = &*self.problem;
        let mut coefficients = vec![0.0; problem.design.columns()];
        let factor = Cholesky::definite(&problem.design.gram(&self.weighted(says, |_| 1.0))?);
        let factor = factor
            .or_else(|| problem.gram.clone().filter(|_| !says.contains(&0.0)))
            .ok_or_else(too_wild)?;
        if family != Family::Binomial {
            let logarithms = problem.without_offset(&logarithms);
            coefficients = factor.solve(
                problem.design.transposed_times(&self.weighted(says, |row| logarithms[row]))?,
            );
        }
        Ok(GlmPoint { predictors: problem.scores(&coefficients)?, coefficients, objective: 0.0 })
    }

    /// As [`Classical::solve`], for a fit that may be the last. It frees a random term's wild levels.
    pub fn settle(
        &mut self,
        says: &[f64],
        start: &[f64],
        iterations: &mut Iterations,
    ) -> Result<GlmPoint> {
        match self.solve_mixed(says, MixedFit::fit_resisting_levels, iterations)? {
            Some(point) => Ok(point),
            None => self.solve(says, start, iterations),
        }
    }

    /// With groups, the point that `fit` reaches from the last one.
    fn solve_mixed(
        &mut self,
        says: &[f64],
        fit: fn(&mut MixedFit, &Problem, &ScoreLoss<'_>, MixedScale, &mut Iterations) -> Result<()>,
        iterations: &mut Iterations,
    ) -> Result<Option<GlmPoint>> {
        let precisions =
            self.mixed.as_ref().map(|_| self.by_row(|row| self.precision(row))).unwrap_or_default();
        let Some((mixed, dispersion)) = &mut self.mixed else { return Ok(None) };
        let family = self.task.family.loss();
        let loss = ScoreLoss { dispersion: *dispersion, ..ScoreLoss::new(&family, self.problem) }
            .with_says(says)
            .with_precisions(&precisions);
        fit(mixed, self.problem, &loss, MixedScale::NONE, iterations)?;
        let objective =
            loss.derivatives(&mixed.scores, 1.0).objective / loss.weights.iter().sum::<f64>();
        self.problem.spent = mixed.last_round()?.degrees.min(self.problem.count - 1.0)
            - self.problem.design.columns() as f64;
        Ok(Some(GlmPoint::of(mixed, objective)))
    }

    pub fn solve(
        &mut self,
        says: &[f64],
        start: &[f64],
        iterations: &mut Iterations,
    ) -> Result<GlmPoint> {
        if let Some(point) = self.solve_mixed(says, MixedFit::fit, iterations)? {
            return Ok(point);
        }
        let mut weights = self.weighted(says, |row| self.precision(row));
        let total = Some(weights.iter().sum::<f64>())
            .filter(|total| total.is_normal())
            .ok_or_else(too_wild)?;
        weights.iter_mut().for_each(|weight| *weight /= total);
        let (loss, coefficients) = (&self.task.family.loss(), start.to_vec());
        let minimise = |problem: &Problem| -> Result<_> {
            let penalty = &Penalty::new(&problem.standardization, 0.0, 0.0);
            let objective = Objective { problem, loss, penalty };
            let coefficients = objective.minimise(coefficients, iterations)?.coefficients;
            Ok((objective.value(&coefficients)?, coefficients))
        };
        let (objective, coefficients) = if says.contains(&0.0) {
            // A far row's mean may overflow, so a weight of 0 is not enough to leave it out.
            let rows = says.iter().positions(|&say| say > 0.0).collect_vec();
            let kept = self.problem.select_rows(&rows, rows.iter().map(|&row| weights[row]))?;
            drop((rows, weights));
            minimise(&kept)?
        } else {
            let own = std::mem::replace(&mut self.problem.weights, weights);
            let were_equal = std::mem::take(&mut self.problem.weights_are_equal);
            let found = minimise(self.problem);
            (self.problem.weights, self.problem.weights_are_equal) = (own, were_equal);
            found?
        };
        Ok(GlmPoint { predictors: self.problem.scores(&coefficients)?, coefficients, objective })
    }

    /// A row's count, where one event has the size `unit`.
    fn count(&self, row: usize, predictor: f64, unit: f64) -> Count {
        let count =
            self.task.family.count(predictor, self.task.targets[row], self.task.trials[row]);
        let exposure = self.roots.as_ref().map_or(1.0, |_| self.precision(row) / unit);
        Count { observed: count.observed * exposure, mean: count.mean * exposure, ..count }
    }

    fn log_ratio(&self, row: usize, predictor: f64) -> f64 {
        (self.task.targets[row].ln() - predictor).min(FARTHEST_SCORE)
    }

    /// The size of each row's deviance residual.
    pub fn deviances(&self, predictors: &[f64]) -> Buffer<f64> {
        self.by_row(|row| {
            let half = match self.task.family {
                Family::Gamma => {
                    let ratio = self.log_ratio(row, predictors[row]);
                    (ratio.exp_m1() - ratio).max(0.0) * self.precision(row)
                }
                _ => self.count(row, predictors[row], 1.0).half_deviance(self.task.trials[row]),
            };
            (2.0 * half).sqrt()
        })
    }

    /// A robust scale of those `deviances`. Counts are never taken to vary less than their steps make them.
    pub fn scale(&self, deviances: &[f64]) -> f64 {
        let least = match self.task.family {
            Family::Gamma => LEAST_DEVIATION * self.precision(0).sqrt(),
            _ if self.roots.is_none() || self.task.targets.contains(&0.0) => self.event.sqrt(),
            _ => LEAST_DEVIATION * self.event.sqrt(),
        };
        (self.problem.row_weights().quantile(deviances.iter().copied(), 0.5) / NORMAL_MAD)
            .max(least)
    }

    /// A row's score, and how fast that is expected to fall as its predictor rises.
    fn terms(&self, row: usize, predictor: f64) -> (f64, f64) {
        if self.task.family == Family::Gamma {
            return (
                self.precision(row) * self.log_ratio(row, predictor).exp_m1(),
                self.precision(row),
            );
        }
        let count = self.count(row, predictor, 1.0);
        (count.sign * (count.observed - count.mean), count.variance())
    }

    /// The variance of each row's predictor at `point`, times the count and over the dispersion.
    fn score_variances(&self, point: &GlmPoint, says: &[f64]) -> Result<Buffer<f64>> {
        let design = &self.problem.design;
        if let Some((mixed, _)) = &self.mixed {
            return mixed.score_variances(design);
        }
        let information = self.weighted(says, |row| self.terms(row, point.predictors[row]).1);
        let factor = Cholesky::damped(design.gram(&information)?).ok_or_else(too_wild)?;
        design.row_norms_after(factor.inverse_root().as_ref())
    }

    /// Each row's distance from the fit at `point`, in which the rows had these `says`.
    pub fn judge(&self, point: &GlmPoint, says: &[f64]) -> Result<Dispersion> {
        let (problem, task) = (&*self.problem, self.task);
        let is_partial = says.iter().any(|&say| say < 1.0);
        let needs_scale = is_partial || task.family == Family::Gamma || self.roots.is_some();
        let deviances = needs_scale.then(|| self.deviances(&point.predictors));
        let scale = deviances.as_ref().map_or(1.0, |deviances| self.scale(deviances));
        let deviances = deviances.filter(|_| task.family == Family::Gamma);
        let mut predictors = point.predictors.clone();
        if is_partial {
            let norms = self.score_variances(point, says)?;
            for row in says.iter().positions(|&say| say < 1.0) {
                let (reach, mean) = (
                    STANDARD_ERRORS * scale * (norms[row] / problem.count).sqrt(),
                    problem.target[row],
                );
                let observed =
                    if task.family == Family::Binomial { mean / (1.0 - mean) } else { mean }.ln();
                // A row so far out that its error overflows has no such excuse.
                if (reach + predictors[row]).is_finite() {
                    predictors[row] =
                        observed.clamp(predictors[row] - reach, predictors[row] + reach);
                }
            }
        }
        let Some(deviances) = deviances else {
            return Dispersion::of_counts(task, problem, &|row| {
                self.count(row, predictors[row], scale * scale)
            });
        };
        // Ties make a median small, so the scale is at least that of all the rows that have a say.
        let total =
            |value: &(dyn Fn(usize) -> f64 + Sync)| self.weighted(says, value).iter().sum::<f64>();
        let scale = scale.max((total(&|row| deviances[row].powi(2)) / total(&|_| 1.0)).sqrt());
        let ratios = self.by_row(|row| self.log_ratio(row, predictors[row]));
        Ok(Dispersion::of_gamma(task, problem, &ratios[..says.len()], self.roots.as_deref(), scale))
    }

    /// The covariance at `point` from the rows that have a say, unless there are groups, and their mean squared Pearson residual.
    pub fn covariance(&self, point: &GlmPoint, says: &[f64]) -> Result<(Option<Covariance>, f64)> {
        let (problem, task) = (&*self.problem, self.task);
        let terms = |row: usize| {
            if says[row] > 0.0 { self.terms(row, point.predictors[row]) } else { (0.0, 0.0) }
        };
        let (scores, curvatures) =
            (&self.by_row(|row| terms(row).0), &self.by_row(|row| terms(row).1));
        // One trial cannot be overdispersed.
        let can_vary = |row: usize| task.family != Family::Binomial || task.trials[row] > 1.0;
        let varying = self.weighted(says, |row| f64::from(can_vary(row)));
        let squares = self.by_row(|row| {
            if curvatures[row] > 0.0 { scores[row].powi(2) / curvatures[row] } else { 0.0 }
        });
        let kept = problem.count * self.weighted(says, |_| 1.0).iter().sum::<f64>();
        let degrees = kept - problem.design.columns() as f64 - problem.spent;
        let pearson = match varying.iter().sum::<f64>() {
            0.0 => 1.0,
            share => dot(&squares, &varying) / share * kept / degrees.max(1.0),
        };
        drop((varying, squares));
        if self.mixed.is_some() {
            return Ok((None, pearson));
        }

        let (is_asymptotic, is_free) = (
            task.options.inference == Inference::Asymptotic,
            task.family == Family::Gamma || self.roots.is_some(),
        );
        let dispersion = match (is_free, is_asymptotic) {
            (true, _) => pearson,
            (false, true) => 1.0,
            (false, false) => pearson.max(1.0),
        };
        let variances =
            &self.by_row(|row| curvatures[row] * if can_vary(row) { dispersion } else { 1.0 });
        let equations = ScoreEquations { problem, scores, curvatures, variances };
        let covariance = match is_asymptotic {
            true => {
                equations.modelled(None, if is_free { degrees.max(1.0) } else { NORMAL_DEGREES })?
            }
            false => equations.covariance(task.dependence)?,
        };
        Ok((covariance.filter(|_| degrees > 0.0), pearson))
    }

    pub fn has_precision(&self) -> bool {
        self.roots.is_some()
    }

    /// The weighted mean of the targets that have a say.
    pub fn mean(&self, says: &[f64]) -> f64 {
        let weights = self.weighted(says, |row| self.precision(row));
        let total: f64 = weights.iter().sum();
        sum_pairs(&weights, &self.problem.target, |weight, target| weight / total * target)
    }
}
