//! M-estimates.

use super::data::Rows;
use super::inference::huber_covariance_root;
use super::iterations::Iterations;
use super::norm::Norm;
use super::problem::Problem;
use super::rank::Leverage;
use super::report::Estimate;
use super::robust;
use super::scale::ScaleRule;
use crate::error::Result;
use crate::numeric::Context;

/// An M-estimate on residuals over their MAD, from a least-squares start, as statsmodels' `RLM`.
///
/// It resists outliers in the target, but not leverage points.
#[derive(Clone, Copy, Debug, Default)]
pub struct MEstimator {
    /// The loss, with constants in units of the scale.
    pub norm: Norm,
}

impl MEstimator {
    pub(super) fn fit(
        &self,
        rows: &Rows<'_>,
        iterations: &mut Iterations,
        context: &Context,
    ) -> Result<Estimate> {
        let problem = Problem::unpenalized(rows, Leverage::Followed, context)?;
        let loss = self.norm.loss();
        let solution =
            robust::solve(&problem, &loss, ScaleRule::Mad, problem.least_squares()?, iterations)?;
        Estimate::robust(&problem, &loss, &solution, |jets| {
            Ok(huber_covariance_root(&problem, jets, solution.scale))
        })
    }
}
