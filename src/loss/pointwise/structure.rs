//! What solvers need to know of a loss beyond its derivatives.

use super::hinge::HuberizedHinge;
use super::huber::unit_huber;
use super::{Curve, Jet, PointwiseLoss, Variable, basic::beyond};
use crate::error::Result;
use crate::numeric::Real;

/// How a score becomes a mean or a probability.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Link {
    /// The response is the score.
    #[default]
    Identity,
    /// The mean is e^score.
    Log,
    /// The probability is the sigmoid of the score.
    Logit,
    /// The probability is the sigmoid of twice the score.
    HalfLogit,
}

impl Link {
    /// The response at `score`.
    pub fn response(self, score: f64) -> f64 {
        match self {
            Self::Identity => score,
            Self::Log => score.exp(),
            Self::Logit if score < 0.0 => score.exp() / (1.0 + score.exp()),
            Self::Logit => 1.0 / (1.0 + (-score).exp()),
            Self::HalfLogit => Self::Logit.response(2.0 * score),
        }
    }
}

/// The shape of a convex loss that is piecewise linear, on which Newton's method has no grip.
#[derive(Clone, Copy, Debug)]
pub enum Corners {
    /// Flat for residuals within `band` of 0, with slope `left` below that and `right` above.
    Residual {
        left: f64,
        right: f64,
        band: f64,
    },
    Hinge,
}

/// A function of the prediction with slope `left` below `at`, `right` above, and the value 0 there.
#[derive(Clone, Copy)]
pub(crate) struct Corner {
    pub at: f64,
    pub left: f64,
    pub right: f64,
}

impl Corners {
    pub(super) const ABSOLUTE: Self = Self::Residual { left: -1.0, right: 1.0, band: 0.0 };

    /// The one or two corners whose sum is the loss against `target`.
    pub(crate) fn against(self, target: f64) -> impl Iterator<Item = Corner> {
        let corner = |at, left, right| Some(Corner { at, left, right });
        let corners = match self {
            Self::Residual { left, right, band: 0.0 } => [corner(target, left, right), None],
            Self::Residual { left, right, band } => {
                [corner(target - band, left, 0.0), corner(target + band, 0.0, right)]
            }
            Self::Hinge if target > 0.0 => [corner(1.0, -1.0, 0.0), None],
            Self::Hinge => [corner(-1.0, 0.0, 1.0), None],
        };
        corners.into_iter().flatten()
    }

    /// The loss with each corner rounded over `width`. Its slopes stay within the corner's.
    pub(crate) fn rounded(self, width: f64) -> Result<PointwiseLoss> {
        Ok(match self {
            Self::Residual { left, right, band } => Rounded { left, right, band, width }.into(),
            Self::Hinge => HuberizedHinge::new(width)?.into(),
        })
    }
}

#[derive(Clone, Copy, Debug)]
struct Rounded {
    left: f64,
    right: f64,
    band: f64,
    width: f64,
}

impl Curve for Rounded {
    const NAME: &'static str = "rounded";
    const VARIABLE: Variable = Variable::Residual;

    #[inline(always)]
    fn jet<R: Real>(&self, residual: R) -> Jet<R> {
        let slope = R::select(residual.lt(0.0), -self.left, self.right);
        unit_huber(beyond(residual, self.band), self.width).times(R::select(
            residual.abs().lt(self.band),
            0.0,
            slope,
        ))
    }

    fn is_convex(&self) -> bool {
        true
    }
}
