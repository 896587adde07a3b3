//! Negative log-likelihoods of counts and amounts.

use std::f64::consts::TAU;

use super::{Jet, Link, LossVariable, Pointwise};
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
    const VARIABLE: LossVariable =
        LossVariable::Both { prediction: Domain::Any, target: Domain::NonNegative };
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

/// f - y ln f.
#[derive(Clone, Copy, Debug)]
pub struct PoissonOfRates;

impl Pointwise for PoissonOfRates {
    const NAME: &'static str = "poisson";
    const VARIABLE: LossVariable =
        LossVariable::Both { prediction: Domain::NonNegative, target: Domain::NonNegative };

    #[inline(always)]
    fn at<R: Real>(&self, rate: R, target: R) -> Jet<R> {
        // With a target of 0 the logarithm has no part, and any rate will do in it.
        let inner = R::select(target.eq(0.0), 1.0, rate);
        Jet {
            value: target.mul_add(-inner.ln(), rate),
            slope: (inner - target) / inner,
            curvature: target / inner / inner,
        }
    }

    fn is_convex(&self) -> bool {
        true
    }

    /// The larger root of f² + (step - point) f - step y, in the form that does not cancel.
    fn proximal(&self, point: f64, target: f64, step: f64) -> Option<f64> {
        let (middle, mean) = (point / 2.0 - step / 2.0, step.sqrt() * target.sqrt());
        let reach = middle.hypot(mean);
        Some(if middle >= 0.0 { middle + reach } else { mean * (mean / (reach - middle)) })
    }
}

/// A Poisson loss plus Stirling's approximation of ln y!, where y is above 1.
#[derive(Clone, Copy, Debug)]
pub struct WithStirling<L>(pub L);

impl<L: Pointwise> Pointwise for WithStirling<L> {
    const NAME: &'static str = L::NAME;
    const VARIABLE: LossVariable = L::VARIABLE;
    const LINK: Link = L::LINK;

    #[inline(always)]
    fn at<R: Real>(&self, prediction: R, target: R) -> Jet<R> {
        let jet = self.0.at(prediction, target);
        let stirling = (target + 0.5).mul_add(target.ln(), -target + TAU.ln() / 2.0);
        Jet { value: jet.value + R::select(target.gt(1.0), stirling, 0.0), ..jet }
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn proximal(&self, point: f64, target: f64, step: f64) -> Option<f64> {
        self.0.proximal(point, target, step)
    }

    /// The constant all but cancels the rest for a large count.
    fn suits_f32(&self) -> bool {
        false
    }
}

/// f + y e^-f.
#[derive(Clone, Copy, Debug)]
pub struct Gamma;

impl Pointwise for Gamma {
    const NAME: &'static str = "gamma";
    const VARIABLE: LossVariable =
        LossVariable::Both { prediction: Domain::Any, target: Domain::Positive };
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
    const VARIABLE: LossVariable =
        LossVariable::Both { prediction: Domain::Any, target: Domain::NonNegative };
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
