//! Robust summaries of unweighted values, for solvers that have no design matrix.

use super::NORMAL_MAD;
use crate::numeric::distributions::FalseAlarms;
use crate::numeric::median;

/// Under a default threshold, one clean table in a hundred has an outlier.
pub const FALSE_ALARMS: FalseAlarms = FalseAlarms { each_side: 0.005 };

/// The median, or 0 if there are no `values`.
pub fn median_of(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    if values.is_empty() { 0.0 } else { median(&mut values) }
}

/// The median size of `residuals`, scaled to estimate a normal standard deviation.
pub fn mad(residuals: impl IntoIterator<Item = f64>) -> f64 {
    median_of(residuals.into_iter().map(f64::abs)) / NORMAL_MAD
}

/// Huber's loss of one residual, and its IRLS weight. These solvers meet residuals one at a time.
#[inline(always)]
pub fn huber(residual: f64, delta: f64) -> (f64, f64) {
    let (size, clipped) = (residual.abs(), residual.abs().min(delta));
    (clipped * (size - clipped / 2.0), delta / size.max(delta))
}
