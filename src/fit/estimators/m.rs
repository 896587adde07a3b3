//! M-estimates.

use super::cost::DesignSize;
use super::grouped::GroupedProcedure;
use super::reweighted::Reweighted;
use super::{Estimate, Footprint, Procedure};
use crate::error::{Error, Reason, Result};
use crate::fit::data::{Data, Rows};
use crate::fit::design::{Levels, Leverage, Problem};
use crate::fit::inference::{Dependence, Errors, Yardstick, asymptotic, mean_effect};
use crate::fit::options::Options;
use crate::fit::robust::{Moments, Norm, ScaleRule};
use crate::fit::solve::ties::Floored;
use crate::fit::solve::{Iterations, irls, ties};
use crate::numeric::{Context, Cost};

/// An M-estimate on residuals over a robust scale, from a least-squares start.
///
/// It resists outliers in the target, but not leverage points.
#[derive(Clone, Copy, Debug, Default)]
pub struct MEstimator {
    /// The loss, with constants in units of the scale.
    pub norm: Norm,
    /// How the scale is estimated.
    pub scale: Scale,
    /// If set, replaces the constants of `norm` by those with this efficiency at normal errors.
    pub efficiency: Option<f64>,
}

/// The scale of an M-estimate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scale {
    /// The MAD, renewed at each step, as statsmodels' `RLM`.
    #[default]
    Mad,
    /// Estimated with the coefficients, as scikit-learn's `HuberRegressor`. For Huber's loss only.
    Joint,
}

impl Procedure for MEstimator {
    fn check(&self, data: &Data<'_>, options: &Options) -> Result<()> {
        Dependence::check(data, options)
    }

    fn grouped(&self) -> Option<&dyn GroupedProcedure> {
        Some(self)
    }

    fn cost(&self, shape: DesignSize) -> Result<Cost> {
        shape.require_solvable()?;
        Ok(shape.cost(2e4 + 20.0 * shape.least_squares(), Footprint::IRLS))
    }

    fn solve(
        &self,
        rows: &Rows<'_>,
        options: &Options,
        iterations: &mut Iterations,
        context: &Context,
    ) -> Result<Estimate> {
        let (norm, rule) = self.tuned().map_err(|error| error.within("m"))?;
        let dependence = &Dependence::new(rows, options)?;
        let (loss, problem) =
            (&norm.loss(), &Problem::equivariant(rows, Leverage::Followed, context)?);
        let (start, columns) = (problem.least_squares()?, problem.design.columns() as f64);
        let floored = &ties::with_floor(rows, problem, options, columns, |floor| {
            irls::solve(problem, loss, rule, floor, start.clone(), iterations)
        })?;
        let deviation = match self.scale {
            Scale::Joint if floored.solution.scale > 0.0 => joint_deviation(rows, problem, floored),
            _ => floored.solution.scale,
        };
        let mut estimate = Reweighted {
            problem,
            loss,
            floored,
            initial: None,
            errors: Errors::about_zero(problem, deviation, Errors::MAD_EFFICIENCY),
            yardstick: Yardstick::of_mad(loss),
            levels: &Levels::find(rows, problem),
            layout: rows.layout,
            dependence,
        }
        .estimate(options, |influence| {
            Ok(asymptotic::huber(problem, influence, floored.solution.scale))
        })?;
        let mean = mean_effect::warning(rows, problem, &estimate.model, &floored.solution)?;
        estimate.warnings.extend(mean);
        Ok(estimate)
    }
}

impl MEstimator {
    /// The loss with its constants set, and the rule of its scale.
    pub(super) fn tuned(&self) -> Result<(Norm, ScaleRule)> {
        let mut norm = self.norm;
        if let Some(efficiency) = self.efficiency {
            let constant = norm.constant_for(efficiency)?;
            norm = norm.with_constant(constant)?;
            if self.scale == Scale::Joint {
                norm =
                    norm.with_constant(constant / Moments::of(&norm.loss(), 1.0).square.sqrt())?;
            }
        }
        match (self.scale, norm) {
            (Scale::Mad, _) => Ok((norm, ScaleRule::Mad)),
            (Scale::Joint, Norm::Huber(huber)) if huber.delta() > 1.0 => {
                Ok((norm, ScaleRule::Joint { delta: huber.delta() }))
            }
            (Scale::Joint, Norm::Huber(huber)) => Err(Error::parameter(
                "loss.huber.delta",
                huber.delta(),
                "above 1 under joint scale, or the scale is always 0",
            )),
            (Scale::Joint, _) => Err(Error::new(
                Reason::InvalidParameter,
                "scale",
                "is SCALE_JOINT, which is defined for huber only",
            )),
        }
    }
}

/// The joint scale is 0.68 of the standard deviation, so the MAD stands for that, unless ties have
/// taken the MAD to nothing.
fn joint_deviation(rows: &Rows<'_>, problem: &Problem, floored: &Floored) -> f64 {
    let solution = &floored.solution;
    let mad = problem.row_weights().mad(&solution.residuals).max(floored.floor);
    let lost = mad <= problem.noise(&solution.coefficients).total;
    let usable = if lost { solution.scale } else { mad };
    ties::untied_size(rows, problem, &solution.residuals, mad)
        .map_or(usable, |size| size.max(usable))
}
