//! Quantiles and tails of the distributions behind intervals and tests.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};
use statrs::function::{beta::checked_beta_reg, gamma::checked_gamma_ur};

use super::{float_at, float_rank};

/// From here on the incomplete beta function loses digits, and a first-order expansion is enough.
const NEARLY_NORMAL: f64 = 1e4;

/// The chance that clean data have any point beyond a threshold, on each side.
#[derive(Clone, Copy)]
pub struct FalseAlarms {
    pub each_side: f64,
}

impl FalseAlarms {
    /// The tail that each of `count` points is allowed on one side, by Bonferroni's bound.
    pub fn tail(self, count: f64) -> f64 {
        self.each_side / count.max(1.0)
    }
}

/// The half-width of Student's t that holds `level` of it.
pub fn t_quantile(level: f64, degrees_of_freedom: f64) -> f64 {
    t_beyond((1.0 - level) / 2.0, degrees_of_freedom)
}

/// The value that Student's t exceeds with probability `tail`.
pub fn t_beyond(tail: f64, degrees_of_freedom: f64) -> f64 {
    match StudentsT::new(0.0, 1.0, degrees_of_freedom.max(1.0)) {
        Ok(t) if degrees_of_freedom < NEARLY_NORMAL => -t.inverse_cdf(tail),
        _ => {
            let z = normal_beyond(tail);
            z * (1.0 + (z * z + 1.0) / (4.0 * degrees_of_freedom))
        }
    }
}

/// The p-value of a Wald `statistic` of so many `constraints`: the upper tail of F at their ratio.
/// With one constraint, that is both tails of Student's t at the statistic's root.
pub fn wald_tail(statistic: f64, constraints: f64, degrees_of_freedom: f64) -> f64 {
    let degrees = degrees_of_freedom.max(1.0);
    let tail = if degrees < NEARLY_NORMAL {
        checked_beta_reg(degrees / 2.0, constraints / 2.0, degrees / (degrees + statistic)).ok()
    } else {
        // Bartlett's (1938) transformation of F to chi-squared.
        let chi_squared = (degrees + constraints / 2.0 - 1.0) * (statistic / degrees).ln_1p();
        checked_gamma_ur(constraints / 2.0, chi_squared / 2.0).ok()
    };
    // Only a statistic of 0 or infinity is outside the functions' domains.
    tail.unwrap_or(f64::from(statistic < 1.0)).clamp(0.0, 1.0)
}

/// The value that a standard normal exceeds with probability `tail`.
pub fn normal_beyond(tail: f64) -> f64 {
    -Normal::standard().inverse_cdf(tail)
}

/// The statistic at which [`wald_tail`] is `tail`.
pub fn wald_beyond(tail: f64, constraints: f64, degrees_of_freedom: f64) -> f64 {
    let (mut low, mut high) = (0, float_rank(f64::MAX));
    while high - low > 1 {
        let middle = low.midpoint(high);
        let is_short = wald_tail(float_at(middle), constraints, degrees_of_freedom) > tail;
        *(if is_short { &mut low } else { &mut high }) = middle;
    }
    float_at(high)
}
