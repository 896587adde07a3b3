//! The hinge loss and its relatives, as functions of the margin z.

use super::huber::unit_huber;
use super::{Asymptote, Jet, Kinks, LossVariable, Pointwise, Ramp, ScalarLoss};
use crate::error::Result;
use crate::loss::domain::Domain;
use crate::loss::parameter::{are_moderate, finite, positive};
use crate::numeric::Real;

/// How far the margin falls short of 1, as a number of at most 0.
#[inline(always)]
fn shortfall<R: Real>(margin: R) -> R {
    (margin - 1.0).min(0.0)
}

/// The hinge loss with its kink rounded over `width`.
#[inline(always)]
fn rounded_hinge<R: Real>(margin: R, width: f64) -> Jet<R> {
    let jet = unit_huber(shortfall(margin), width);
    Jet { curvature: R::select(margin.le(1.0), jet.curvature, 0.0), ..jet }
}

/// 1 where z <= 0, else 0.
#[derive(Clone, Copy, Debug)]
pub struct ZeroOne;

impl ScalarLoss for ZeroOne {
    const NAME: &'static str = "zero_one";
    const VARIABLE: LossVariable = LossVariable::Margin;

    #[inline(always)]
    fn jet<R: Real>(&self, margin: R) -> Jet<R> {
        let flat = margin.splat(0.0);
        Jet { value: R::select(margin.le(0.0), 1.0, 0.0), slope: flat, curvature: flat }
    }

    fn is_convex(&self) -> bool {
        false
    }
}

/// max(0, 1 - z).
#[derive(Clone, Copy, Debug)]
pub struct Hinge;

impl ScalarLoss for Hinge {
    const NAME: &'static str = "hinge";
    const VARIABLE: LossVariable = LossVariable::Margin;

    #[inline(always)]
    fn jet<R: Real>(&self, margin: R) -> Jet<R> {
        Jet {
            value: -shortfall(margin),
            slope: R::select(margin.lt(1.0), -1.0, 0.0),
            curvature: margin.splat(0.0),
        }
    }

    fn kinks(&self) -> Option<Kinks> {
        Some(Kinks::Hinge)
    }

    fn ramp(&self, _: f64) -> Option<Ramp> {
        Ramp::new(f64::INFINITY, 1.0)
    }

    fn is_convex(&self) -> bool {
        true
    }
}

/// max(0, 1 - z)².
#[derive(Clone, Copy, Debug)]
pub struct SquaredHinge;

impl ScalarLoss for SquaredHinge {
    const NAME: &'static str = "squared_hinge";
    const VARIABLE: LossVariable = LossVariable::Margin;

    #[inline(always)]
    fn jet<R: Real>(&self, margin: R) -> Jet<R> {
        let shortfall = shortfall(margin);
        Jet {
            value: shortfall.square(),
            slope: shortfall * 2.0,
            curvature: R::select(margin.le(1.0), 2.0, 0.0),
        }
    }

    fn ramp(&self, _: f64) -> Option<Ramp> {
        Ramp::new(2.0, f64::INFINITY)
    }

    fn asymptote(&self) -> Option<Asymptote> {
        Asymptote::hinge(0.5)
    }

    fn is_convex(&self) -> bool {
        true
    }
}

/// The hinge loss, rounded between margins 0 and 1 (Rennie and Srebro 2005).
#[derive(Clone, Copy, Debug)]
pub struct SmoothHinge;

impl ScalarLoss for SmoothHinge {
    const NAME: &'static str = "smooth_hinge";
    const VARIABLE: LossVariable = LossVariable::Margin;

    #[inline(always)]
    fn jet<R: Real>(&self, margin: R) -> Jet<R> {
        // A margin just below 0 rounds to a shortfall of exactly 1, so the margin itself decides.
        Jet {
            curvature: R::select(margin.ge(0.0) & margin.le(1.0), 1.0, 0.0),
            ..rounded_hinge(margin, 1.0)
        }
    }

    fn ramp(&self, _: f64) -> Option<Ramp> {
        Ramp::new(1.0, 1.0)
    }

    fn asymptote(&self) -> Option<Asymptote> {
        Asymptote::hinge(1.0)
    }

    fn is_convex(&self) -> bool {
        true
    }
}

/// The hinge loss, rounded over a width of `delta` (Wang et al. 2008).
#[derive(Clone, Copy, Debug)]
pub struct HuberizedHinge {
    delta: f64,
}

impl HuberizedHinge {
    /// Takes `delta` above 0.
    pub fn new(delta: f64) -> Result<Self> {
        Ok(Self { delta: positive("delta", delta)? })
    }
}

impl ScalarLoss for HuberizedHinge {
    const NAME: &'static str = "huberized_hinge";
    const VARIABLE: LossVariable = LossVariable::Margin;

    #[inline(always)]
    fn jet<R: Real>(&self, margin: R) -> Jet<R> {
        rounded_hinge(margin, self.delta)
    }

    fn ramp(&self, _: f64) -> Option<Ramp> {
        Ramp::new(self.delta.recip(), 1.0)
    }

    fn asymptote(&self) -> Option<Asymptote> {
        Asymptote::hinge(self.delta)
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn suits_f32(&self) -> bool {
        are_moderate(&[self.delta])
    }
}

/// The squared hinge loss, turned linear below a margin of -1 (Zhang 2004).
#[derive(Clone, Copy, Debug)]
pub struct ModifiedHuber;

impl ScalarLoss for ModifiedHuber {
    const NAME: &'static str = "modified_huber";
    const VARIABLE: LossVariable = LossVariable::Margin;

    #[inline(always)]
    fn jet<R: Real>(&self, margin: R) -> Jet<R> {
        rounded_hinge(margin, 2.0).times(margin.splat(4.0))
    }

    fn ramp(&self, _: f64) -> Option<Ramp> {
        Ramp::new(2.0, 4.0)
    }

    fn asymptote(&self) -> Option<Asymptote> {
        Asymptote::hinge(0.5)
    }

    fn is_convex(&self) -> bool {
        true
    }
}

/// A distance itself for a similar pair, and how far it falls short of a margin for any other.
///
/// It has no minimum, so no fit or booster can use it.
#[derive(Clone, Copy, Debug)]
pub struct HingeEmbedding {
    margin: f64,
}

impl HingeEmbedding {
    /// Takes any finite `margin`.
    pub fn new(margin: f64) -> Result<Self> {
        Ok(Self { margin: finite("margin", margin)? })
    }
}

impl Pointwise for HingeEmbedding {
    const NAME: &'static str = "hinge_embedding";
    const VARIABLE: LossVariable =
        LossVariable::Both { prediction: Domain::Any, target: Domain::Label };

    #[inline(always)]
    fn at<R: Real>(&self, distance: R, label: R) -> Jet<R> {
        let (is_similar, slack) = (label.gt(0.0), -distance + self.margin);
        Jet {
            value: R::select(is_similar, distance, slack.max(0.0)),
            slope: R::select(is_similar, 1.0, R::select(slack.ge(0.0), -1.0, 0.0)),
            curvature: distance.splat(0.0),
        }
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn suits_f32(&self) -> bool {
        self.margin == 0.0 || (self.margin as f32).is_normal()
    }
}
