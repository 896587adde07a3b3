//! A logarithm that takes zeros and negative values, in which ratios are differences.

use super::band::Band;

/// Below this share of the usual high, differences count and not ratios, so that 0 is no trouble.
const KNEE_SHARE: f64 = 0.01;

/// Like a logarithm well above its knee, and like a straight line below.
#[derive(Clone, Copy)]
pub struct SoftLog {
    knee: f64,
}

impl SoftLog {
    /// A series that goes below 0 has no ratios, so its knee is high.
    pub fn new(usual: Band) -> Self {
        Self { knee: (KNEE_SHARE * usual.high.abs() - usual.low.min(0.0)).max(f64::MIN_POSITIVE) }
    }

    pub fn of(self, value: f64) -> f64 {
        // Further from the knee than float64 has digits, all values are alike.
        (value / self.knee).clamp(-1.0 / f64::EPSILON, 1.0 / f64::EPSILON).asinh()
    }

    pub fn undo(self, log: f64) -> f64 {
        Band::ALL.nearest(self.knee * log.sinh())
    }

    /// `value` times the exponential of `log`, if it is well above the knee.
    pub fn raise(self, value: f64, log: f64) -> f64 {
        if log == 0.0 { value } else { self.undo(self.of(value) + log) }
    }
}
