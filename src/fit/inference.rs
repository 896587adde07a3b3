//! The covariance of an estimate, in working coordinates, as a root F of F F'.

use faer::Mat;

use super::problem::{Jets, Problem};
use crate::numeric::dense::invert_upper;

/// Huber's first estimate for an M-estimate (statsmodels' `H1`): a multiple of (X'X)⁻¹.
/// `None` where the loss has no curvature on average, and the formula no meaning.
pub(super) fn huber_covariance_root(
    problem: &Problem,
    jets: &Jets,
    scale: f64,
) -> Option<Mat<f64>> {
    let (count, coefficients) = (problem.count, problem.design.columns() as f64);
    let mean_square = |weighted: &[f64]| -> f64 {
        weighted
            .iter()
            .zip(&problem.weights)
            .filter(|(_, weight)| **weight > 0.0)
            .map(|(value, weight)| value * (value / weight))
            .sum()
    };
    let curvature: f64 = jets.curvatures.iter().sum();
    if curvature <= 0.0 {
        return None;
    }
    let correction =
        1.0 + coefficients / count * (mean_square(&jets.curvatures) / curvature.powi(2) - 1.0);
    let spread = correction * scale * (mean_square(&jets.slopes) / (count - coefficients)).sqrt()
        / curvature;
    Some(invert_upper(problem.gram.as_ref()?.lower().transpose()) * spread)
}
