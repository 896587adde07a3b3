//! What solvers need to know of a loss beyond its derivatives.

use std::f64::consts::TAU;

use super::basic::{AbsoluteError, beyond};
use super::hinge::{Hinge, HuberizedHinge};
use super::huber::unit_huber;
use super::{Jet, LossVariable, PointwiseLoss, ScalarLoss};
use crate::error::Result;
use crate::numeric::Real;
use crate::numeric::distributions::normal_beyond;
use crate::numeric::special::pnorm;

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
    /// The probability is the normal distribution function of the score.
    Probit,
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
            Self::Probit => pnorm(score),
        }
    }

    /// The derivative of the response by the score.
    pub(crate) fn slope(self, score: f64) -> f64 {
        match self {
            Self::Identity => 1.0,
            Self::Log => score.exp(),
            Self::Logit => self.response(score) * self.response(-score),
            Self::HalfLogit => 2.0 * Self::Logit.slope(2.0 * score),
            Self::Probit => (-0.5 * score * score).exp() / TAU.sqrt(),
        }
    }

    /// The score at `response`. It is not finite if there is none.
    pub(crate) fn score(self, response: f64) -> f64 {
        match self {
            Self::Identity => response,
            Self::Log => response.ln(),
            Self::Logit => response.ln() - (-response).ln_1p(),
            Self::HalfLogit => Self::Logit.score(response) / 2.0,
            Self::Probit if (0.0..=1.0).contains(&response) => -normal_beyond(response),
            Self::Probit => f64::NAN,
        }
    }
}

/// The shape of a convex loss that is piecewise linear, on which Newton's method has no grip.
#[derive(Clone, Copy, Debug)]
pub enum Kinks {
    /// Flat for residuals within `band` of 0, with slope `left` below that and `right` above.
    Residual {
        left: f64,
        right: f64,
        band: f64,
    },
    Hinge,
}

/// The piecewise linear loss that a smooth one resembles on a scale far above `width`, which is about
/// how far from its minimum it reaches that loss's slope.
pub struct Asymptote {
    pub loss: PointwiseLoss,
    /// What `loss` is multiplied by.
    pub slope: f64,
    pub width: f64,
}

impl Asymptote {
    pub(super) fn hinge(width: f64) -> Option<Self> {
        Some(Self { loss: Hinge.into(), slope: 1.0, width })
    }

    pub(super) fn absolute(slope: f64, width: f64) -> Option<Self> {
        Some(Self { loss: AbsoluteError.into(), slope, width })
    }
}

/// A function of the prediction with slope `left` below `at`, `right` above, and the value 0 there.
#[derive(Clone, Copy)]
pub(crate) struct Kink {
    pub at: f64,
    pub left: f64,
    pub right: f64,
}

impl Kinks {
    pub(super) const ABSOLUTE: Self = Self::Residual { left: -1.0, right: 1.0, band: 0.0 };

    /// The one or two kinks whose sum is the loss against `target`.
    pub(crate) fn against(self, target: f64) -> impl Iterator<Item = Kink> {
        let kink = |at, left, right| Some(Kink { at, left, right });
        let kinks = match self {
            Self::Residual { left, right, band: 0.0 } => [kink(target, left, right), None],
            Self::Residual { left, right, band } => {
                [kink(target - band, left, 0.0), kink(target + band, 0.0, right)]
            }
            Self::Hinge if target > 0.0 => [kink(1.0, -1.0, 0.0), None],
            Self::Hinge => [kink(-1.0, 0.0, 1.0), None],
        };
        kinks.into_iter().flatten()
    }

    /// The loss with each kink rounded over `width`. Its slopes stay within the kink's.
    pub(crate) fn rounded(self, width: f64) -> Result<PointwiseLoss> {
        Ok(match self {
            Self::Residual { left, right, band } => Rounded { left, right, band, width }.into(),
            Self::Hinge => HuberizedHinge::new(width)?.into(),
        })
    }
}

/// One side of a piecewise quadratic loss: flat for `band`, then of constant `curvature` until its
/// slope reaches `cap`. Either may be infinite.
#[derive(Clone, Copy)]
pub struct Ramp {
    pub band: f64,
    pub curvature: f64,
    pub cap: f64,
}

impl Ramp {
    pub(super) fn new(curvature: f64, cap: f64) -> Option<Self> {
        Some(Self { band: 0.0, curvature, cap })
    }

    pub(super) fn after(self, band: f64) -> Option<Self> {
        Some(Self { band, ..self })
    }

    /// The proximal operator of the ramp that rises from `center` towards `point`.
    pub(super) fn proximal(self, point: f64, center: f64, step: f64) -> f64 {
        let foot = point.clamp(center - self.band, center + self.band);
        let (excess, shrinkage) = (point - foot, step * self.curvature);
        // The part of the way to the foot that is gone, and the part that is left.
        let (gone, left) = (excess / (1.0 + shrinkage.recip()), excess / (1.0 + shrinkage));
        match gone.abs() > step * self.cap {
            true => point - (step * self.cap).copysign(excess),
            false if shrinkage < 1.0 => point - gone,
            false => foot + left,
        }
    }
}

#[derive(Clone, Copy, Debug)]
struct Rounded {
    left: f64,
    right: f64,
    band: f64,
    width: f64,
}

impl ScalarLoss for Rounded {
    const NAME: &'static str = "rounded";
    const VARIABLE: LossVariable = LossVariable::Residual;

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
