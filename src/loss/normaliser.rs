//! Turning a weighted sum into a mean.

use super::Reduction;
use crate::error::{Error, Reason, Result};
use crate::numeric::Float;
use crate::numeric::linear_algebra::binade;

/// Division by the total weight, in two steps so that no sum overflows or underflows on the way:
/// each weight is multiplied by `unit`, and the result is divided by `divisor`.
#[derive(Clone, Copy)]
pub(crate) struct Normaliser {
    /// A power of two, so that multiplying by it rounds nothing.
    pub unit: f64,
    pub divisor: f64,
}

impl Normaliser {
    pub const NONE: Self = Self { unit: 1.0, divisor: 1.0 };

    pub fn new<T: Float>(reduction: Reduction, total_weight: f64) -> Self {
        if reduction != Reduction::Mean || total_weight == 0.0 {
            return Self::NONE;
        }
        // Sums of f32 are kept in f64 and cannot overflow, so shrinking their terms only loses bits.
        let least = if size_of::<T>() < size_of::<f64>() { 1.0 } else { f64::MIN_POSITIVE };
        let unit = (0.5 / binade(total_weight)).max(least);
        Self { unit, divisor: total_weight * unit }
    }

    /// The reduced loss, from a sum over weights that were multiplied by `unit`.
    pub fn finish(self, sum: f64) -> Result<f64> {
        let loss = sum / self.divisor;
        if loss.is_finite() {
            return Ok(loss);
        }
        Err(Error::new(Reason::Overflow, "prediction", "gives losses whose sum overflows float64"))
    }
}
