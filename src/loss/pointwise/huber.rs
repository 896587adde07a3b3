//! Losses that are quadratic near zero and linear far from it.

use std::f64::consts::LN_2;

use super::basic::{AbsoluteError, EpsilonInsensitive, beyond};
use super::{Asymptote, Jet, Kinks, LossVariable, Ramp, ScalarLoss};
use crate::error::Result;
use crate::loss::parameter::{are_moderate, non_negative, positive};
use crate::numeric::{Elementary, Real};

/// Below this, cosh r is under sqrt 2.
const ASINH_1: f64 = 0.881_373_587_019_543;

#[inline(always)]
pub(super) fn huber<R: Real>(residual: R, delta: f64) -> Jet<R> {
    let slope = residual.clamp(-delta, delta);
    Jet {
        value: slope * slope.mul_add(-0.5, residual),
        slope,
        curvature: R::select(residual.abs().le(delta), 1.0, 0.0),
    }
}

/// The Huber loss over `delta`, divided early so that it overflows no sooner than the residual.
#[inline(always)]
pub(super) fn unit_huber<R: Real>(residual: R, delta: f64) -> Jet<R> {
    let clipped = residual.clamp(-delta, delta);
    let slope = clipped / delta;
    Jet {
        value: slope * clipped.mul_add(-0.5, residual),
        slope,
        curvature: R::select(residual.abs().le(delta), delta.recip(), 0.0),
    }
}

/// r²/2 within `delta`, and linear beyond (Huber 1964).
#[derive(Clone, Copy, Debug)]
pub struct Huber {
    delta: f64,
}

impl Huber {
    /// Where it turns linear.
    pub fn delta(self) -> f64 {
        self.delta
    }

    /// Takes `delta` above 0.
    pub fn new(delta: f64) -> Result<Self> {
        Ok(Self { delta: positive("delta", delta)? })
    }
}

impl ScalarLoss for Huber {
    const NAME: &'static str = "huber";
    const VARIABLE: LossVariable = LossVariable::Residual;

    #[inline(always)]
    fn jet<R: Real>(&self, residual: R) -> Jet<R> {
        huber(residual, self.delta)
    }

    fn ramp(&self, _: f64) -> Option<Ramp> {
        Ramp::new(1.0, self.delta)
    }

    fn asymptote(&self) -> Option<Asymptote> {
        Asymptote::absolute(self.delta, self.delta)
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn suits_f32(&self) -> bool {
        are_moderate(&[self.delta])
    }
}

/// The Huber loss scaled to slope 1; absolute error at `beta` 0.
#[derive(Clone, Copy, Debug)]
pub struct SmoothL1 {
    beta: f64,
}

impl SmoothL1 {
    /// Takes `beta` at least 0.
    pub fn new(beta: f64) -> Result<Self> {
        Ok(Self { beta: non_negative("beta", beta)? })
    }
}

impl ScalarLoss for SmoothL1 {
    const NAME: &'static str = "smooth_l1";
    const VARIABLE: LossVariable = LossVariable::Residual;

    #[inline(always)]
    fn jet<R: Real>(&self, residual: R) -> Jet<R> {
        if self.beta == 0.0 { AbsoluteError.jet(residual) } else { unit_huber(residual, self.beta) }
    }

    fn kinks(&self) -> Option<Kinks> {
        (self.beta == 0.0).then_some(Kinks::ABSOLUTE)
    }

    fn ramp(&self, _: f64) -> Option<Ramp> {
        Ramp::new(self.beta.abs().recip(), 1.0)
    }

    fn asymptote(&self) -> Option<Asymptote> {
        Asymptote::absolute(1.0, self.beta)
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn suits_f32(&self) -> bool {
        are_moderate(&[self.beta])
    }
}

/// The Huber loss of max(0, |r| - epsilon).
#[derive(Clone, Copy, Debug)]
pub struct EpsilonHuber {
    epsilon: f64,
    delta: f64,
}

impl EpsilonHuber {
    /// Takes `epsilon` at least 0 and `delta` above 0.
    pub fn new(epsilon: f64, delta: f64) -> Result<Self> {
        Ok(Self { epsilon: non_negative("epsilon", epsilon)?, delta: positive("delta", delta)? })
    }
}

impl ScalarLoss for EpsilonHuber {
    const NAME: &'static str = "epsilon_huber";
    const VARIABLE: LossVariable = LossVariable::Residual;

    #[inline(always)]
    fn jet<R: Real>(&self, residual: R) -> Jet<R> {
        let jet = huber(beyond(residual, self.epsilon), self.delta);
        Jet { curvature: R::select(residual.abs().lt(self.epsilon), 0.0, jet.curvature), ..jet }
    }

    fn ramp(&self, _: f64) -> Option<Ramp> {
        Ramp::new(1.0, self.delta)?.after(self.epsilon)
    }

    fn asymptote(&self) -> Option<Asymptote> {
        let loss = EpsilonInsensitive::new(self.epsilon).ok()?.into();
        Some(Asymptote { loss, slope: self.delta, width: self.delta })
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn suits_f32(&self) -> bool {
        are_moderate(&[self.epsilon, self.delta])
    }
}

/// delta² (sqrt(1 + (r/delta)²) - 1).
#[derive(Clone, Copy, Debug)]
pub struct PseudoHuber {
    delta: f64,
}

impl PseudoHuber {
    /// Takes `delta` above 0.
    pub fn new(delta: f64) -> Result<Self> {
        Ok(Self { delta: positive("delta", delta)? })
    }
}

impl ScalarLoss for PseudoHuber {
    const NAME: &'static str = "pseudo_huber";
    const VARIABLE: LossVariable = LossVariable::Residual;

    #[inline(always)]
    fn jet<R: Real>(&self, residual: R) -> Jet<R> {
        // In units of the larger of |r| and delta, no square overflows.
        let size = residual.abs();
        let smaller = size.min(self.delta);
        let ratio = smaller / size.max(self.delta);
        let hypotenuse = ratio.mul_add(ratio, 1.0).sqrt();
        let delta = R::select(size.gt(self.delta), ratio, 1.0);
        let shrink = hypotenuse.recip();
        let cosine = delta * shrink;
        Jet {
            value: size * (smaller / (hypotenuse + delta)),
            slope: (smaller * shrink).copysign(residual),
            curvature: cosine.square() * cosine,
        }
    }

    fn asymptote(&self) -> Option<Asymptote> {
        Asymptote::absolute(self.delta, self.delta)
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn suits_f32(&self) -> bool {
        are_moderate(&[self.delta])
    }
}

/// ln cosh r.
#[derive(Clone, Copy, Debug)]
pub struct LogCosh;

impl ScalarLoss for LogCosh {
    const NAME: &'static str = "log_cosh";
    const VARIABLE: LossVariable = LossVariable::Residual;
    const IS_SHORT: bool = false;

    #[inline(always)]
    fn jet<R: Real>(&self, residual: R) -> Jet<R> {
        let size = residual.abs();
        let (tail, tail_m1) = ((-size).exp_negative(), (-size).exp_m1_negative());
        let (square, sum, is_near) = (tail.square(), tail + 1.0, size.lt(ASINH_1));
        // Near 0 the loss is 2 atanh(tanh²(r/2)), in which nothing cancels. Further out it is
        // |r| - ln 2 + ln(1 + tail²), and that logarithm is such an atanh too.
        let ratio = R::select(is_near, tail_m1.square(), square)
            / R::select(is_near, sum.square(), square + 2.0);
        let sigmoid = (square + 1.0).recip();
        Jet {
            value: ratio.twice_atanh() + R::select(is_near, 0.0, size - LN_2),
            slope: (tail_m1 * sum * sigmoid).copysign(residual),
            curvature: (tail * 2.0 * sigmoid).square(),
        }
    }

    fn asymptote(&self) -> Option<Asymptote> {
        Asymptote::absolute(1.0, 1.0)
    }

    fn is_convex(&self) -> bool {
        true
    }
}

/// (alpha exp(-|r|/alpha) + |r| - alpha) / beta (Meyer 2021).
#[derive(Clone, Copy, Debug)]
pub struct LaplaceKl {
    alpha: f64,
    beta: f64,
}

impl LaplaceKl {
    /// Takes `alpha` above 0 and `beta` above 0.
    pub fn new(alpha: f64, beta: f64) -> Result<Self> {
        Ok(Self { alpha: positive("alpha", alpha)?, beta: positive("beta", beta)? })
    }
}

impl ScalarLoss for LaplaceKl {
    const NAME: &'static str = "laplace_kl";
    const VARIABLE: LossVariable = LossVariable::Residual;
    const IS_SHORT: bool = false;

    #[inline(always)]
    fn jet<R: Real>(&self, residual: R) -> Jet<R> {
        let size = residual.abs();
        let scaled = size / self.alpha;
        let tail_m1 = (-scaled).exp_m1_negative();
        // Near 0 the terms cancel to second order, so take that order from the series.
        let near = size * scaled * (-scaled).exp_remainder();
        let value = R::select(scaled.lt(R::NEAR_ZERO), near, tail_m1.mul_add(self.alpha, size));
        let jet = Jet {
            value,
            slope: tail_m1.copysign(residual),
            curvature: (-scaled).exp_negative() * self.alpha.recip(),
        };
        jet.times(residual.splat(self.beta.recip()))
    }

    fn asymptote(&self) -> Option<Asymptote> {
        Asymptote::absolute(self.beta.recip(), self.alpha)
    }

    fn is_convex(&self) -> bool {
        true
    }

    fn suits_f32(&self) -> bool {
        are_moderate(&[self.alpha, self.beta])
    }
}
