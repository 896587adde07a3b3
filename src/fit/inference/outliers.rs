//! Which rows are too far from the fit to be chance.

use crate::error::Result;
use crate::fit::Options;
use crate::fit::predict::t_beyond;
use crate::fit::problem::Problem;
use crate::fit::scale::{NORMAL_MAD, quantile};
use crate::fit::solution::Solution;

/// The chance that a clean table has a row beyond the threshold on one side. Both sides make 3%,
/// which leaves room for the approximations below to stay under 5%.
const FALSE_ALARMS: f64 = 0.015;

/// How the scale was found, which decides how far it tends to fall short when p is not small.
#[derive(Clone, Copy)]
pub(in crate::fit) enum Yardstick {
    /// An S-scale, whose equation allows for p.
    SScale,
    /// The MAD of a convex M-estimate's residuals.
    ConvexMad,
    /// The MAD of a redescending M-estimate's residuals, which it can shrink by rejecting rows.
    RedescendingMad,
    /// One that leaves out the rows that the fit passes through.
    Unbiased,
}

impl Yardstick {
    /// The request's threshold or else Bonferroni's for `count` rows, by Student's t, as the scale is
    /// estimated. A robust scale has about half the degrees of freedom of a standard deviation.
    pub fn threshold(self, options: &Options, count: f64, coefficients: f64) -> f64 {
        options.outlier_threshold.unwrap_or_else(|| {
            let spare = count - coefficients;
            let crowding = ((coefficients - 1.0).max(0.0) / count).powi(2);
            // The constants are from simulations of clean normal tables.
            let shortfall = match self {
                Self::SScale => 1.0 + 6.0 * crowding,
                Self::ConvexMad => (1.0 + 2.0 * crowding) * (count / spare).sqrt(),
                Self::RedescendingMad => (1.0 + 6.0 * crowding) * (count / spare).sqrt(),
                Self::Unbiased => 1.0,
            };
            shortfall * t_beyond(FALSE_ALARMS / count.max(1.0), 2.0 + spare / 2.0)
        })
    }
}

/// The rows whose score is beyond `threshold`.
pub(in crate::fit) fn beyond(scores: &[f64], threshold: f64) -> Vec<usize> {
    (0..scores.len()).filter(|&row| scores[row].abs() > threshold).collect()
}

/// `coefficients` with their residuals, about their median if `centred`, and the MAD of all but the
/// smallest `fraction` of those. A fit with p coefficients can make p residuals 0 whatever the noise.
pub(in crate::fit) fn with_trimmed_mad(
    problem: &Problem,
    coefficients: Vec<f64>,
    fraction: f64,
    centred: bool,
) -> Result<Solution> {
    let mut residuals = problem.residuals(&coefficients)?;
    if centred {
        let center = quantile(problem, residuals.iter().copied(), 0.5);
        residuals[..problem.design.rows()].iter_mut().for_each(|residual| *residual -= center);
    }
    let sizes = residuals.iter().map(|residual| residual.abs());
    let scale = quantile(problem, sizes, 0.5 + 0.5 * fraction) / NORMAL_MAD;
    let scale = if scale <= problem.basis.noise(&coefficients).total { 0.0 } else { scale };
    Ok(Solution { coefficients, residuals, scale })
}
