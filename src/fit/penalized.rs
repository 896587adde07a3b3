//! Any convex pointwise loss, with l1 and l2 penalties or a limit on the features used.

use itertools::izip;

use super::basis::Basis;
use super::convex::{Objective, Penalty, SubsetSearch, best_subset};
use super::estimate::Estimate;
use super::inference::outliers::{Yardstick, with_trimmed_mad};
use super::iterations::Iterations;
use super::problem::{Problem, precision_roots};
use super::rank::Leverage;
use super::robust::secant_weights;
use super::rows::Rows;
use super::{Options, ties};
use crate::error::{Error, Reason, Result};
use crate::loss::domain::{Domain, Labels};
use crate::loss::pointwise::Variable;
use crate::loss::{PointwiseLoss, parameter};
use crate::numeric::{Buffer, Context};

/// Minimises mean loss + `l1` |b| + `l2`/2 b² on the features as they are. The intercept is free.
#[derive(Clone, Debug)]
pub struct PenalizedEstimator {
    /// A convex loss, with its parameters in the target's units.
    pub loss: PointwiseLoss,
    /// The lasso penalty.
    pub l1: f64,
    /// The ridge penalty.
    pub l2: f64,
    /// If set, the best subset of at most this many features is chosen.
    pub max_nonzero: Option<usize>,
}

impl PenalizedEstimator {
    pub(super) fn fit(
        &self,
        rows: &Rows<'_>,
        options: &Options,
        iterations: &mut Iterations,
        context: &Context,
    ) -> Result<Estimate> {
        self.check().map_err(|error| error.within("penalized"))?;
        check_targets(&self.loss, rows)?;
        let (loss, residual) = (&self.loss, self.loss.variable() == Variable::Residual);
        let (free, subset) = (
            self.l1 == 0.0 && self.l2 == 0.0,
            self.max_nonzero.filter(|&size| size < rows.data.feature_count()),
        );
        if free {
            rows.require_enough_for(
                subset.map_or(rows.coefficient_count(), |size| {
                    size + usize::from(rows.data.intercept)
                }),
            )?;
        }
        let basis = Basis::measure(rows).with_target_unscaled(residual);
        let mut problem = Problem::new(rows, basis, precision_roots(rows).as_deref(), context)?;
        if free && subset.is_none() {
            problem = problem.conditioned(if residual {
                Leverage::Followed
            } else {
                Leverage::Resisted
            })?;
        }

        let objective = Objective {
            problem: &problem,
            loss,
            penalty: &Penalty::new(&problem.basis, self.l1, self.l2),
        };
        let (minimum, search) = match subset {
            Some(size) => best_subset(objective, size, iterations)?,
            None => (objective.minimise(iterations)?, SubsetSearch::Exact),
        };
        let mut estimate = Estimate::new(&problem, &minimum.coefficients);
        if residual {
            estimate.robust_weights = self.robust_weights(&problem, &minimum.coefficients)?;
            assess(&mut estimate, rows, objective, minimum.coefficients, options)?;
        }
        estimate.fit.model.link = loss.link();
        estimate.fit.objective = minimum.value;
        estimate.fit.subset_search = self.max_nonzero.and(Some(search));
        Ok(estimate)
    }

    fn check(&self) -> Result<()> {
        parameter::non_negative("l1", self.l1)?;
        parameter::non_negative("l2", self.l2)?;
        let why = match self.loss.variable().prediction() {
            Domain::Any if self.loss.is_convex() => return Ok(()),
            Domain::Probability => {
                "a linear score is not a probability; leave from_probabilities unset"
            }
            _ => "penalized takes convex losses; for a redescending one, use mm or m",
        };
        Err(Error::unsuitable(why).within(self.loss.name()).within("loss"))
    }

    /// The IRLS weights over the largest of them; none for a loss with a kink, which has no largest.
    fn robust_weights(&self, problem: &Problem, coefficients: &[f64]) -> Result<Buffer<f64>> {
        if self.loss.kinks().is_some() {
            return Ok(Buffer::default());
        }
        let residuals = problem.residuals(coefficients)?;
        let jets = problem.jets(&self.loss, &residuals, &vec![0.0; residuals.len()]);
        let mut weights = secant_weights(&residuals, &jets);
        izip!(&mut weights, &problem.weights)
            .for_each(|(weight, own)| *weight /= own.max(f64::MIN_POSITIVE));
        let heaviest = weights.iter().copied().fold(0.0, f64::max);
        weights.iter_mut().for_each(|weight| *weight = (*weight / heaviest).min(1.0) + 0.0);
        Ok(weights.into())
    }
}

/// Adds the scale of the residuals and, unless the fit is free to pass through every row, the outliers.
fn assess(
    estimate: &mut Estimate,
    rows: &Rows<'_>,
    objective: Objective<'_>,
    coefficients: Vec<f64>,
    options: &Options,
) -> Result<()> {
    let (problem, count) = (objective.problem, rows.observations());
    let used = objective.degrees_of_freedom(&coefficients)?;
    let saturated = count - used < 1.0;
    let trimmed = if saturated { 0.0 } else { used / count };
    let solution =
        with_trimmed_mad(problem, coefficients, trimmed, !objective.loss.is_symmetric())?;
    if saturated && options.min_scale.is_none_or(|floor| floor == 0.0) {
        estimate.fit.scale = solution.scale * problem.residual_unit;
        return Ok(());
    }
    let floored =
        ties::with_floor(rows, problem, options, used, |floor| Ok(solution.floored(floor)))?;
    let threshold = Yardstick::Unbiased.threshold(options, count, used.min(count));
    estimate.assess(problem, &floored.solution, floored.solution.scale, threshold);
    estimate.fit.warnings.extend(floored.warning);
    Ok(())
}

/// Refuses targets that `loss` does not take, and a precision that it has no use for.
fn check_targets(loss: &PointwiseLoss, rows: &Rows<'_>) -> Result<()> {
    let (data, domain) = (rows.data, loss.variable().target());
    if loss.variable() == Variable::Residual {
        return Ok(());
    }
    if data.precision.is_some() {
        let problem = format!(
            "scales residuals, and {} is not a function of the residual; use weight",
            loss.name()
        );
        return Err(Error::new(Reason::InvalidParameter, "precision", problem));
    }
    rows.kept.iter().try_for_each(|&row| domain.check(loss.name(), "target", &data.target, row))?;
    if domain.is_label() {
        Labels::check(loss.name(), &data.target, rows.kept.iter().copied())
    } else {
        Ok(())
    }
}
