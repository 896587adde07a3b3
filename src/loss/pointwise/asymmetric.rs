//! Losses that weigh targets above the prediction by tau, and the rest by 1 - tau.

use super::basic::AbsoluteError;
use super::huber::unit_huber;
use super::{Asymptote, Jet, Kinks, LossVariable, Ramp, ScalarLoss};
use crate::error::Result;
use crate::loss::parameter::{are_moderate, between, positive};
use crate::numeric::Real;

#[inline(always)]
fn side_weight<R: Real>(residual: R, tau: f64) -> R {
    R::select(residual.lt(0.0), tau, 1.0 - tau)
}

fn side(residual: f64, tau: f64) -> f64 {
    if residual < 0.0 { tau } else { 1.0 - tau }
}

/// The pinball loss.
#[derive(Clone, Copy, Debug)]
pub struct Quantile {
    tau: f64,
}

impl Quantile {
    /// Takes `tau` strictly between 0 and 1.
    pub fn new(tau: f64) -> Result<Self> {
        Ok(Self { tau: between("tau", tau, 0.0, 1.0)? })
    }
}

impl ScalarLoss for Quantile {
    const NAME: &'static str = "quantile";
    const VARIABLE: LossVariable = LossVariable::Residual;

    #[inline(always)]
    fn jet<R: Real>(&self, residual: R) -> Jet<R> {
        AbsoluteError.jet(residual).times(side_weight(residual, self.tau))
    }

    fn kinks(&self) -> Option<Kinks> {
        Some(Kinks::Residual { left: -self.tau, right: 1.0 - self.tau, band: 0.0 })
    }

    fn ramp(&self, residual: f64) -> Option<Ramp> {
        Ramp::new(f64::INFINITY, side(residual, self.tau))
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn suits_f32(&self) -> bool {
        are_moderate(&[self.tau])
    }
}

/// The pinball loss with its kink rounded (Dabney et al. 2018).
#[derive(Clone, Copy, Debug)]
pub struct QuantileHuber {
    tau: f64,
    delta: f64,
}

impl QuantileHuber {
    /// Takes `tau` strictly between 0 and 1 and `delta` above 0.
    pub fn new(tau: f64, delta: f64) -> Result<Self> {
        Ok(Self { tau: between("tau", tau, 0.0, 1.0)?, delta: positive("delta", delta)? })
    }
}

impl ScalarLoss for QuantileHuber {
    const NAME: &'static str = "quantile_huber";
    const VARIABLE: LossVariable = LossVariable::Residual;

    #[inline(always)]
    fn jet<R: Real>(&self, residual: R) -> Jet<R> {
        unit_huber(residual, self.delta).times(side_weight(residual, self.tau))
    }

    fn ramp(&self, residual: f64) -> Option<Ramp> {
        Ramp::new(side(residual, self.tau) / self.delta, side(residual, self.tau))
    }

    fn asymptote(&self) -> Option<Asymptote> {
        Some(Asymptote { loss: Quantile { tau: self.tau }.into(), slope: 1.0, width: self.delta })
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn suits_f32(&self) -> bool {
        are_moderate(&[self.tau, self.delta])
    }
}

/// Asymmetric least squares (Newey and Powell 1987).
#[derive(Clone, Copy, Debug)]
pub struct Expectile {
    tau: f64,
}

impl Expectile {
    /// Takes `tau` strictly between 0 and 1.
    pub fn new(tau: f64) -> Result<Self> {
        Ok(Self { tau: between("tau", tau, 0.0, 1.0)? })
    }
}

impl ScalarLoss for Expectile {
    const NAME: &'static str = "expectile";
    const VARIABLE: LossVariable = LossVariable::Residual;

    #[inline(always)]
    fn jet<R: Real>(&self, residual: R) -> Jet<R> {
        let weight = side_weight(residual, self.tau);
        let weighted = weight * residual;
        Jet { value: weighted * residual, slope: weighted * 2.0, curvature: weight * 2.0 }
    }

    fn ramp(&self, residual: f64) -> Option<Ramp> {
        Ramp::new(2.0 * side(residual, self.tau), f64::INFINITY)
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn suits_f32(&self) -> bool {
        are_moderate(&[self.tau])
    }
}
