//! Losses for which each element of the prediction is one sample.
//!
//! A loss implements [`ScalarLoss`] if it is a function of the residual or the margin alone, and
//! [`Pointwise`] otherwise. Weights, reductions and checks live in the kernel and the driver.

mod asymmetric;
mod basic;
mod blockwise;
mod blurred;
mod driver;
mod erased;
mod generalized;
mod hinge;
mod huber;
mod kernel;
mod likelihood;
mod logistic;
mod redescending;
mod structure;
mod sum;
mod written;

pub(super) mod catalogue {
    pub use super::asymmetric::{Expectile, Quantile, QuantileHuber};
    pub use super::basic::{AbsoluteError, EpsilonInsensitive, SquaredError, SquaredLogError};
    pub use super::generalized::{Barron, GeneralizedHuber};
    pub use super::hinge::{
        Hinge, HingeEmbedding, HuberizedHinge, ModifiedHuber, SmoothHinge, SquaredHinge, ZeroOne,
    };
    pub use super::huber::{EpsilonHuber, Huber, LaplaceKl, LogCosh, PseudoHuber, SmoothL1};
    pub use super::likelihood::{Gamma, Poisson, PoissonOfRates, Tweedie, WithStirling};
    pub use super::logistic::{
        BinaryCrossEntropy, BinaryFocal, Exponential, ProbabilityCrossEntropy,
    };
    pub use super::redescending::{Cauchy, Hampel, TukeyBiweight, Welsch};
}

use std::fmt::Debug;

pub(crate) use blockwise::Composition;
pub(super) use driver::evaluate;
pub use erased::PointwiseLoss;
pub(crate) use kernel::Span;
pub(super) use logistic::LOG_FLOOR;
pub(crate) use logistic::Odds;
pub(crate) use redescending::Bisquare;
pub use structure::Link;
pub(crate) use structure::{Asymptote, Kink, Kinks, Ramp};

use super::domain::Domain;
use crate::numeric::Real;

/// A value with its first and second derivative.
#[derive(Clone, Copy, Debug)]
pub struct Jet<R> {
    pub value: R,
    pub slope: R,
    pub curvature: R,
}

impl<R: Real> Jet<R> {
    #[inline(always)]
    fn select(mask: R::Mask, set: Self, clear: Self) -> Self {
        Self {
            value: R::select(mask, set.value, clear.value),
            slope: R::select(mask, set.slope, clear.slope),
            curvature: R::select(mask, set.curvature, clear.curvature),
        }
    }

    #[inline(always)]
    fn times(self, factor: R) -> Self {
        Self {
            value: self.value * factor,
            slope: self.slope * factor,
            curvature: self.curvature * factor,
        }
    }
}

/// What a loss is a function of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossVariable {
    /// Prediction minus target.
    Residual,
    /// The prediction times the label as -1 or +1.
    Margin,
    /// Prediction and target apart, each in its own range.
    Both { prediction: Domain, target: Domain },
}

impl LossVariable {
    pub(crate) const fn prediction(self) -> Domain {
        match self {
            Self::Residual | Self::Margin => Domain::Any,
            Self::Both { prediction, .. } => prediction,
        }
    }

    pub(crate) const fn target(self) -> Domain {
        match self {
            Self::Residual => Domain::Any,
            Self::Margin => Domain::Label,
            Self::Both { target, .. } => target,
        }
    }
}

/// A loss of one prediction and one target.
pub trait Pointwise: Copy + Debug + Send + Sync + 'static {
    const NAME: &'static str;
    const VARIABLE: LossVariable;
    const LINK: Link = Link::Identity;
    /// Whether its formula is a few steps, with no exponential or logarithm. A longer one runs on more
    /// vectors at once.
    const IS_SHORT: bool = false;

    /// The loss and its derivatives by the prediction. Must be `#[inline(always)]`.
    fn at<R: Real>(&self, prediction: R, target: R) -> Jet<R>;

    fn is_convex(&self) -> bool;

    /// Must be given by a convex loss that is piecewise linear.
    fn kinks(&self) -> Option<Kinks> {
        None
    }

    /// Should be given by a smooth convex loss that grows linearly, or that is flat on one side.
    fn asymptote(&self) -> Option<Asymptote> {
        None
    }

    /// If it is piecewise quadratic in the residual or the margin, its shape where that is low and high.
    fn ramps(&self) -> Option<[Ramp; 2]> {
        None
    }

    /// The proximal operator at `point`, if it has a closed form.
    fn proximal(&self, _point: f64, _target: f64, _step: f64) -> Option<f64> {
        None
    }

    /// Whether `f32` can carry the parameters. If not, `f32` batches are computed in `f64`.
    fn suits_f32(&self) -> bool {
        true
    }
}

/// A loss of the residual or the margin alone.
pub trait ScalarLoss: Copy + Debug + Send + Sync + 'static {
    const NAME: &'static str;
    const VARIABLE: LossVariable;
    const LINK: Link = Link::Identity;
    /// See [`Pointwise::IS_SHORT`].
    const IS_SHORT: bool = true;

    /// The loss and its derivatives by the variable. Must be `#[inline(always)]`.
    fn jet<R: Real>(&self, variable: R) -> Jet<R>;

    fn is_convex(&self) -> bool;

    /// See [`Pointwise::kinks`].
    fn kinks(&self) -> Option<Kinks> {
        None
    }

    /// See [`Pointwise::asymptote`].
    fn asymptote(&self) -> Option<Asymptote> {
        None
    }

    /// If the loss is piecewise quadratic, its shape on the side of its minimum where `variable` is.
    fn ramp(&self, _variable: f64) -> Option<Ramp> {
        None
    }

    /// See [`Pointwise::suits_f32`].
    fn suits_f32(&self) -> bool {
        true
    }
}

impl<L: ScalarLoss> Pointwise for L {
    const NAME: &'static str = <L as ScalarLoss>::NAME;
    const VARIABLE: LossVariable = <L as ScalarLoss>::VARIABLE;
    const LINK: Link = <L as ScalarLoss>::LINK;
    const IS_SHORT: bool = <L as ScalarLoss>::IS_SHORT;

    #[inline(always)]
    fn at<R: Real>(&self, prediction: R, target: R) -> Jet<R> {
        if const { matches!(<L as ScalarLoss>::VARIABLE, LossVariable::Residual) } {
            return self.jet(prediction - target);
        }
        let sign = label_sign(target);
        let jet = self.jet(prediction * sign);
        Jet { slope: jet.slope * sign, ..jet }
    }

    fn is_convex(&self) -> bool {
        ScalarLoss::is_convex(self)
    }

    fn kinks(&self) -> Option<Kinks> {
        ScalarLoss::kinks(self)
    }

    fn asymptote(&self) -> Option<Asymptote> {
        ScalarLoss::asymptote(self)
    }

    fn ramps(&self) -> Option<[Ramp; 2]> {
        Some([self.ramp(-1.0)?, self.ramp(1.0)?])
    }

    fn proximal(&self, point: f64, target: f64, step: f64) -> Option<f64> {
        if <L as ScalarLoss>::VARIABLE == LossVariable::Residual {
            return Some(self.ramp(point - target)?.proximal(point, target, step));
        }
        let sign = if target > 0.0 { 1.0 } else { -1.0 };
        let margin = point * sign;
        self.ramp(margin)
            .map(|ramp| if margin < 1.0 { sign * ramp.proximal(margin, 1.0, step) } else { point })
    }

    fn suits_f32(&self) -> bool {
        ScalarLoss::suits_f32(self)
    }
}

/// A label, 0/1 or -1/+1, as -1 or +1.
#[inline(always)]
fn label_sign<R: Real>(label: R) -> R {
    R::select(label.gt(0.0), 1.0, -1.0)
}

/// Below this square of a scaled residual, a smooth loss equals its parabola to the last bit.
const PARABOLIC: f64 = 1e-18;
/// Beyond this one, adding 1 is lost in rounding, and the square may soon overflow a float32.
const FAR_SQUARE: f64 = 1e30;
