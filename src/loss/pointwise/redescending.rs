//! Losses whose slope, psi, falls back towards 0 for large residuals.

use super::huber::huber;
use super::{FAR_SQUARE, Jet, LossVariable, PARABOLIC, ScalarLoss};
use crate::error::{Error, Number, Result};
use crate::loss::parameter::{are_moderate, positive};
use crate::numeric::{Elementary, Mask, Real};

/// The bisquare's polynomials at 1 - u², for a residual u in units of `c` and clipped to [-1, 1].
#[derive(Clone, Copy)]
pub(crate) struct Bisquare<R>(pub R);

impl<R: Real> Bisquare<R> {
    /// rho(u) / u², for the rho that rises to 1: 1 - (1 - u²)³.
    #[inline(always)]
    pub fn rho_over_square(self) -> R {
        self.0.mul_add(self.0 + 1.0, 1.0)
    }

    /// psi(u) / u, for the psi whose slope at 0 is 1.
    #[inline(always)]
    pub fn weight(self) -> R {
        self.0.square()
    }

    /// psi'(u).
    #[inline(always)]
    fn curvature(self) -> R {
        self.0 * self.0.mul_add(5.0, -4.0)
    }
}

/// Tukey's bisquare, flat beyond `c`.
#[derive(Clone, Copy, Debug)]
pub struct TukeyBiweight {
    c: f64,
}

impl TukeyBiweight {
    /// Takes `c` above 0.
    pub fn new(c: f64) -> Result<Self> {
        Ok(Self { c: positive("c", c)? })
    }
}

impl ScalarLoss for TukeyBiweight {
    const NAME: &'static str = "tukey_biweight";
    const VARIABLE: LossVariable = LossVariable::Residual;

    #[inline(always)]
    fn jet<R: Real>(&self, residual: R) -> Jet<R> {
        let clipped = residual.clamp(-self.c, self.c);
        // 1 - (r/c)², factored so that it stays accurate near c.
        let gap = (-clipped.abs() + self.c) / self.c;
        let bisquare = Bisquare(gap * (-gap + 2.0));
        Jet {
            value: clipped * (clipped * (bisquare.rho_over_square() * (1.0 / 6.0))),
            slope: clipped * bisquare.weight(),
            curvature: bisquare.curvature(),
        }
    }

    fn is_convex(&self) -> bool {
        false
    }

    fn suits_f32(&self) -> bool {
        are_moderate(&[self.c])
    }
}

/// Hampel's loss, whose slope rises to `a`, holds until `b` and falls to 0 at `c`.
#[derive(Clone, Copy, Debug)]
pub struct Hampel {
    a: f64,
    b: f64,
    c: f64,
}

impl Hampel {
    /// Takes 0 < `a` <= `b` < `c`.
    pub fn new(a: f64, b: f64, c: f64) -> Result<Self> {
        let (a, b, c) = (positive("a", a)?, positive("b", b)?, positive("c", c)?);
        if a > b {
            return Err(Error::parameter(
                "a",
                a,
                format_args!("at most b, which is {}", Number(b)),
            ));
        }
        if b >= c {
            return Err(Error::parameter("b", b, format_args!("below c, which is {}", Number(c))));
        }
        Ok(Self { a, b, c })
    }
}

impl ScalarLoss for Hampel {
    const NAME: &'static str = "hampel";
    const VARIABLE: LossVariable = LossVariable::Residual;

    #[inline(always)]
    fn jet<R: Real>(&self, residual: R) -> Jet<R> {
        let Self { a, b, c } = *self;
        let size = residual.abs();
        let rising = huber(size.min(b), a);
        let descent = size.clamp(b, c);
        let falling_slope = (-descent + c) * (a / (c - b));
        let falls = size.ge(b) & size.le(c) & size.gt(a);
        Jet {
            value: ((descent - b) * 0.5).mul_add(falling_slope + a, rising.value),
            slope: R::select(size.le(b), rising.slope, falling_slope).copysign(residual),
            curvature: R::select(falls, -a / (c - b), R::select(size.le(a), 1.0, 0.0)),
        }
    }

    fn is_convex(&self) -> bool {
        false
    }

    fn suits_f32(&self) -> bool {
        are_moderate(&[self.a, self.b, self.c]) && self.c - self.b > 0.01 * self.c
    }
}

/// c²/2 ln(1 + (r/c)²).
#[derive(Clone, Copy, Debug)]
pub struct Cauchy {
    c: f64,
}

impl Cauchy {
    /// Takes `c` above 0.
    pub fn new(c: f64) -> Result<Self> {
        Ok(Self { c: positive("c", c)? })
    }
}

impl ScalarLoss for Cauchy {
    const NAME: &'static str = "cauchy";
    const VARIABLE: LossVariable = LossVariable::Residual;
    const IS_SHORT: bool = false;

    #[inline(always)]
    fn jet<R: Real>(&self, residual: R) -> Jet<R> {
        let c = self.c;
        let square = (residual / c).square();
        let (log, weight) = square.ln_1p_and_slope();
        let near = Jet {
            value: R::select(
                square.lt(PARABOLIC),
                residual * (residual * 0.5),
                log * (0.5 * c) * c,
            ),
            slope: residual * weight,
            curvature: weight * weight.mul_add(2.0, -1.0),
        };
        let is_far = square.gt(FAR_SQUARE);
        if !is_far.any() {
            return near;
        }
        let ratio = residual.splat(c) / residual;
        let far = Jet {
            value: (residual.abs().ln() - c.ln()) * c * c,
            slope: ratio * c,
            curvature: -ratio.square(),
        };
        Jet::select(is_far, far, near)
    }

    fn is_convex(&self) -> bool {
        false
    }

    fn suits_f32(&self) -> bool {
        are_moderate(&[self.c])
    }
}

/// c²/2 (1 - exp(-(r/c)²)).
#[derive(Clone, Copy, Debug)]
pub struct Welsch {
    c: f64,
}

impl Welsch {
    /// Takes `c` above 0.
    pub fn new(c: f64) -> Result<Self> {
        Ok(Self { c: positive("c", c)? })
    }
}

impl ScalarLoss for Welsch {
    const NAME: &'static str = "welsch";
    const VARIABLE: LossVariable = LossVariable::Residual;
    const IS_SHORT: bool = false;

    #[inline(always)]
    fn jet<R: Real>(&self, residual: R) -> Jet<R> {
        let c = self.c;
        // Beyond 40 c the exponential is 0 in any type.
        let clipped = residual.clamp(-40.0 * c, 40.0 * c);
        let square = (clipped / c).square();
        let weight = (-square).exp_negative();
        Jet {
            value: R::select(
                square.lt(PARABOLIC),
                clipped * (clipped * 0.5),
                (-square).exp_m1_negative() * (-0.5 * c) * c,
            ),
            slope: clipped * weight,
            curvature: weight * square.mul_add(-2.0, 1.0),
        }
    }

    fn is_convex(&self) -> bool {
        false
    }

    fn suits_f32(&self) -> bool {
        are_moderate(&[self.c])
    }
}
