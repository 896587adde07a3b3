//! M-estimates.

use faer::Mat;

use super::estimate::{Errors, Estimate};
use super::iterations::Iterations;
use super::norm::{Moments, Norm};
use super::problem::{Jets, Problem};
use super::rank::Leverage;
use super::robust;
use super::rows::Rows;
use super::scale::{ScaleRule, mad};
use crate::error::{Error, Reason, Result};
use crate::numeric::Context;
use crate::numeric::dense::invert_upper;
use crate::numeric::slices::{sum_pairs, total};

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

impl MEstimator {
    pub(super) fn fit(
        &self,
        rows: &Rows<'_>,
        iterations: &mut Iterations,
        context: &Context,
    ) -> Result<Estimate> {
        let (norm, rule) = self.tuned().map_err(|error| error.within("m"))?;
        let (loss, problem) =
            (norm.loss(), Problem::equivariant(rows, Leverage::Followed, context)?);
        let solution = robust::solve(&problem, &loss, rule, problem.least_squares()?, iterations)?;
        // The joint scale is 0.68 of the standard deviation, so it cannot be the yardstick.
        let deviation = if self.scale == Scale::Joint && solution.scale > 0.0 {
            mad(&problem, &solution.residuals)
        } else {
            solution.scale
        };
        let errors = Errors::about_zero(&problem, deviation, Errors::MAD_EFFICIENCY);
        Estimate::reweighted(&problem, &loss, &solution, errors, |jets| {
            Ok(covariance_root(&problem, jets, solution.scale))
        })
    }

    fn tuned(&self) -> Result<(Norm, ScaleRule)> {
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

/// Huber's first estimate for an M-estimate (statsmodels' `H1`), a multiple of (X'X)⁻¹, as a root.
/// `None` where the loss has no curvature on average, and the formula no meaning.
fn covariance_root(problem: &Problem, jets: &Jets, scale: f64) -> Option<Mat<f64>> {
    let (count, coefficients) = (problem.count, problem.design.columns() as f64);
    let mean_square = |weighted: &[f64]| {
        sum_pairs(weighted, &problem.weights, |value, weight| {
            if weight > 0.0 { value * (value / weight) } else { 0.0 }
        })
    };
    let curvature = total(&jets.curvatures);
    if curvature <= 0.0 {
        return None;
    }
    let correction =
        1.0 + coefficients / count * (mean_square(&jets.curvatures) / curvature.powi(2) - 1.0);
    let spread = correction * scale * (mean_square(&jets.slopes) / (count - coefficients)).sqrt()
        / curvature;
    Some(invert_upper(problem.gram.as_ref()?.lower().transpose()) * spread)
}
