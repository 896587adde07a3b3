//! The losses that an M-estimate can use, with constants in units of the scale.

use crate::loss::{Hampel, Huber, PointwiseLoss, TukeyBiweight};

/// The loss of an M-estimate.
#[derive(Clone, Copy, Debug)]
pub enum Norm {
    /// Convex, so it has one solution.
    Huber(Huber),
    /// Rejects far residuals entirely.
    TukeyBiweight(TukeyBiweight),
    /// Huber's in the middle, and rejects far residuals.
    Hampel(Hampel),
}

impl Norm {
    /// Huber's `delta` for 95% efficiency at normal errors.
    pub const HUBER_DELTA: f64 = 1.345;
    /// Tukey's `c` for 95% efficiency at normal errors.
    pub const TUKEY_C: f64 = 4.685;

    pub(super) fn loss(self) -> PointwiseLoss {
        match self {
            Self::Huber(loss) => loss.into(),
            Self::TukeyBiweight(loss) => loss.into(),
            Self::Hampel(loss) => loss.into(),
        }
    }
}

impl Default for Norm {
    fn default() -> Self {
        Self::Huber(Huber::new(Self::HUBER_DELTA).expect("the constant is positive"))
    }
}
