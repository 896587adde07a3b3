//! Squared and absolute errors, and their plain variants.

use super::{Jet, Kinks, LossVariable, Pointwise, Ramp, ScalarLoss};
use crate::error::Result;
use crate::loss::domain::Domain;
use crate::loss::parameter::{are_moderate, non_negative};
use crate::numeric::{Elementary, Mask, Real};

/// r², not halved.
#[derive(Clone, Copy, Debug)]
pub struct SquaredError;

impl ScalarLoss for SquaredError {
    const NAME: &'static str = "squared_error";
    const VARIABLE: LossVariable = LossVariable::Residual;

    #[inline(always)]
    fn jet<R: Real>(&self, residual: R) -> Jet<R> {
        Jet { value: residual.square(), slope: residual * 2.0, curvature: residual.splat(2.0) }
    }

    fn ramp(&self, _: f64) -> Option<Ramp> {
        Ramp::new(2.0, f64::INFINITY)
    }

    fn is_convex(&self) -> bool {
        true
    }
}

/// |r|.
#[derive(Clone, Copy, Debug)]
pub struct AbsoluteError;

impl ScalarLoss for AbsoluteError {
    const NAME: &'static str = "absolute_error";
    const VARIABLE: LossVariable = LossVariable::Residual;

    #[inline(always)]
    fn jet<R: Real>(&self, residual: R) -> Jet<R> {
        Jet { value: residual.abs(), slope: residual.sign(), curvature: residual.splat(0.0) }
    }

    fn kinks(&self) -> Option<Kinks> {
        Some(Kinks::ABSOLUTE)
    }

    fn ramp(&self, _: f64) -> Option<Ramp> {
        Ramp::new(f64::INFINITY, 1.0)
    }

    fn is_convex(&self) -> bool {
        true
    }
}

/// max(0, |r| - epsilon): the loss of support vector regression.
#[derive(Clone, Copy, Debug)]
pub struct EpsilonInsensitive {
    epsilon: f64,
}

impl EpsilonInsensitive {
    /// Takes `epsilon` at least 0.
    pub fn new(epsilon: f64) -> Result<Self> {
        Ok(Self { epsilon: non_negative("epsilon", epsilon)? })
    }
}

impl ScalarLoss for EpsilonInsensitive {
    const NAME: &'static str = "epsilon_insensitive";
    const VARIABLE: LossVariable = LossVariable::Residual;

    #[inline(always)]
    fn jet<R: Real>(&self, residual: R) -> Jet<R> {
        AbsoluteError.jet(beyond(residual, self.epsilon))
    }

    fn kinks(&self) -> Option<Kinks> {
        Some(Kinks::Residual { left: -1.0, right: 1.0, band: self.epsilon })
    }

    fn ramp(&self, _: f64) -> Option<Ramp> {
        Ramp::new(f64::INFINITY, 1.0)?.after(self.epsilon)
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn suits_f32(&self) -> bool {
        are_moderate(&[self.epsilon])
    }
}

/// The part of a residual that lies outside [-epsilon, epsilon].
#[inline(always)]
pub(super) fn beyond<R: Real>(residual: R, epsilon: f64) -> R {
    residual - residual.clamp(-epsilon, epsilon)
}

/// (ln(1 + f) - ln(1 + y))².
#[derive(Clone, Copy, Debug)]
pub struct SquaredLogError;

impl Pointwise for SquaredLogError {
    const NAME: &'static str = "squared_log_error";
    const VARIABLE: LossVariable =
        LossVariable::Both { prediction: Domain::AboveMinusOne, target: Domain::AboveMinusOne };

    #[inline(always)]
    fn at<R: Real>(&self, prediction: R, target: R) -> Jet<R> {
        // The log of the ratio keeps its accuracy where the two logs would cancel.
        let residual = prediction - target;
        let ratio = residual.abs() / (prediction.min(target) + 1.0);
        let mut distance = ratio.ln_1p().copysign(residual);
        let overflowed = ratio.eq(f64::INFINITY);
        if overflowed.any() {
            distance = R::select(overflowed, prediction.ln_1p() - target.ln_1p(), distance);
        }
        let rate = (prediction + 1.0).recip();
        Jet {
            value: distance.square(),
            slope: distance * 2.0 * rate,
            curvature: distance.mul_add(-2.0, 2.0) * rate * rate,
        }
    }

    fn is_convex(&self) -> bool {
        false
    }
}
