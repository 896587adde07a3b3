//! Quantiles of Student's t.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// From here on the incomplete beta function loses digits, and a first-order expansion is enough.
const NEARLY_NORMAL: f64 = 1e4;

/// The half-width of Student's t that holds `level` of it.
pub fn t_quantile(level: f64, degrees_of_freedom: f64) -> f64 {
    t_beyond((1.0 - level) / 2.0, degrees_of_freedom)
}

/// The value that Student's t exceeds with probability `tail`.
pub fn t_beyond(tail: f64, degrees_of_freedom: f64) -> f64 {
    match StudentsT::new(0.0, 1.0, degrees_of_freedom.max(1.0)) {
        Ok(t) if degrees_of_freedom < NEARLY_NORMAL => -t.inverse_cdf(tail),
        _ => {
            let z = -Normal::standard().inverse_cdf(tail);
            z * (1.0 + (z * z + 1.0) / (4.0 * degrees_of_freedom))
        }
    }
}
