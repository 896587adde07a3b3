//! Negative log-likelihoods under a log link, without their constants.

use super::{Jet, Link, Pointwise, Variable};
use crate::error::Result;
use crate::loss::domain::Domain;
use crate::loss::parameter::{are_moderate, between};
use crate::numeric::{Elementary, Real};

/// y e^x, which overflows only if the product does, and is 0 for y = 0.
#[inline(always)]
fn times_exp<R: Real>(y: R, x: R) -> R {
    let root = (x * 0.5).exp();
    R::select(y.eq(0.0), 0.0, y * root * root)
}

/// A slope of the form factor (e^f - y). Near f = 0 it replaces `plain`, in which e^f was rounded.
#[inline(always)]
fn mean_error<R: Real>(log_mean: R, target: R, factor: R, plain: R) -> R {
    let excess = log_mean.square().mul_add(log_mean.exp_remainder(), log_mean);
    R::select(log_mean.abs().lt(R::NEAR_ZERO), (excess - (target - 1.0)) * factor, plain)
}

/// e^f - y f.
#[derive(Clone, Copy, Debug)]
pub struct Poisson;

impl Pointwise for Poisson {
    const NAME: &'static str = "poisson";
    const VARIABLE: Variable =
        Variable::Both { prediction: Domain::Any, target: Domain::NonNegative };
    const LINK: Link = Link::Log;

    #[inline(always)]
    fn at<R: Real>(&self, log_mean: R, target: R) -> Jet<R> {
        let mean = log_mean.exp();
        Jet {
            value: target.mul_add(-log_mean, mean),
            slope: mean_error(log_mean, target, mean.splat(1.0), mean - target),
            curvature: mean,
        }
    }

    fn is_convex(&self) -> bool {
        true
    }
}

/// f + y e^-f.
#[derive(Clone, Copy, Debug)]
pub struct Gamma;

impl Pointwise for Gamma {
    const NAME: &'static str = "gamma";
    const VARIABLE: Variable = Variable::Both { prediction: Domain::Any, target: Domain::Positive };
    const LINK: Link = Link::Log;

    #[inline(always)]
    fn at<R: Real>(&self, log_mean: R, target: R) -> Jet<R> {
        let ratio = times_exp(target, -log_mean);
        let inverse_mean = (-log_mean * 0.5).exp().square();
        Jet {
            value: log_mean + ratio,
            slope: mean_error(log_mean, target, inverse_mean, -ratio + 1.0),
            curvature: ratio,
        }
    }

    fn is_convex(&self) -> bool {
        true
    }
}

/// The compound Poisson-gamma loss, between [`Poisson`] and [`Gamma`].
#[derive(Clone, Copy, Debug)]
pub struct Tweedie {
    power: f64,
}

impl Tweedie {
    /// Takes `power` strictly between 1 and 2.
    pub fn new(power: f64) -> Result<Self> {
        Ok(Self { power: between("power", power, 1.0, 2.0)? })
    }
}

impl Pointwise for Tweedie {
    const NAME: &'static str = "tweedie";
    const VARIABLE: Variable =
        Variable::Both { prediction: Domain::Any, target: Domain::NonNegative };
    const LINK: Link = Link::Log;

    #[inline(always)]
    fn at<R: Real>(&self, log_mean: R, target: R) -> Jet<R> {
        let (up, down) = (2.0 - self.power, self.power - 1.0);
        let rising = (log_mean * up).exp();
        let falling = times_exp(target, log_mean * -down);
        let factor = (log_mean * -down * 0.5).exp().square();
        Jet {
            value: rising.mul_add(up.recip(), falling * down.recip()),
            slope: mean_error(log_mean, target, factor, rising - falling),
            curvature: rising.mul_add(up, falling * down),
        }
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn suits_f32(&self) -> bool {
        are_moderate(&[2.0 - self.power, self.power - 1.0])
    }
}
