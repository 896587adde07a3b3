//! Generalisations of the Huber loss: by a shape parameter, and by a link.

use super::{Asymptote, FAR_SQUARE, Jet, LossVariable, PARABOLIC, Pointwise, ScalarLoss};
use crate::error::Result;
use crate::loss::domain::Domain;
use crate::loss::parameter::{are_moderate, finite, positive};
use crate::numeric::{Elementary, Mask, Real};

/// Below this `alpha`, Barron's loss equals its limit at 0 to the last bit.
const NEGLIGIBLE_ALPHA: f64 = 1e-20;

/// The general robust loss of Barron 2019, with its limits at `alpha` 0 and 2.
#[derive(Clone, Copy, Debug)]
pub struct Barron {
    alpha: f64,
    c: f64,
}

impl Barron {
    /// Takes `alpha` finite and `c` above 0.
    pub fn new(alpha: f64, c: f64) -> Result<Self> {
        Ok(Self { alpha: finite("alpha", alpha)?, c: positive("c", c)? })
    }

    fn b(&self) -> f64 {
        (self.alpha - 2.0).abs()
    }

    /// From `log`, which is ln(1 + z).
    #[inline(always)]
    fn value<R: Real>(&self, log: R) -> R {
        if self.alpha.abs() < NEGLIGIBLE_ALPHA {
            return log;
        }
        (log * (0.5 * self.alpha)).exp_m1() * (self.b() / self.alpha)
    }

    /// The loss where z is beyond [`FAR_SQUARE`], from logarithms.
    #[inline(always)]
    fn far<R: Real>(&self, residual: R) -> Jet<R> {
        let (Self { alpha, c }, root) = (*self, self.b().sqrt());
        let log = (residual.abs().ln() - (c.ln() + root.ln())) * 2.0;
        let cotangent = (residual.abs() / c * root.recip()).recip();
        let growth = (log * (0.5 * (alpha - 1.0))).exp();
        let bend = cotangent.square() + (alpha - 1.0);
        Jet {
            value: self.value(log),
            slope: growth * (residual.sign() * (root / c)),
            curvature: growth * (cotangent * c.recip()) * (bend * c.recip()),
        }
    }
}

impl ScalarLoss for Barron {
    const NAME: &'static str = "barron";
    const VARIABLE: LossVariable = LossVariable::Residual;
    const IS_SHORT: bool = false;

    #[inline(always)]
    fn jet<R: Real>(&self, residual: R) -> Jet<R> {
        let Self { alpha, c } = *self;
        let scaled = residual / c;
        let parabola = scaled * (scaled * 0.5);
        if alpha == 2.0 {
            return Jet {
                value: parabola,
                slope: scaled / c,
                curvature: scaled.splat(1.0 / c / c),
            };
        }
        // With z = (r/c)²/b, the loss is b/alpha (power - 1), where power = (1 + z)^(alpha/2).
        let z = (scaled * self.b().sqrt().recip()).square();
        let (log, inverse) = z.ln_1p_and_slope();
        let (value, power) = if alpha == 1.0 {
            let root = (z + 1.0).sqrt();
            (z / (root + 1.0), root)
        } else {
            (self.value(log), (log * (0.5 * alpha)).exp())
        };
        let (weight, bend) = (inverse * c.recip(), (z * inverse).mul_add(alpha - 1.0, inverse));
        let near = Jet {
            value: R::select((z * alpha.abs().max(1.0)).lt(PARABOLIC), parabola, value),
            slope: power * (scaled * weight),
            curvature: power * weight * (bend * c.recip()),
        };
        let is_far = z.gt(FAR_SQUARE);
        if is_far.any() { Jet::select(is_far, self.far(residual), near) } else { near }
    }

    fn asymptote(&self) -> Option<Asymptote> {
        Asymptote::absolute(self.c.recip(), self.c).filter(|_| self.alpha == 1.0)
    }

    fn is_convex(&self) -> bool {
        self.alpha >= 1.0
    }

    fn suits_f32(&self) -> bool {
        are_moderate(&[self.alpha, self.alpha - 2.0, self.c])
    }
}

/// The Huber loss of Draxler 2019, for a score under the link sign(x) ln(1 + |x|).
#[derive(Clone, Copy, Debug)]
pub struct GeneralizedHuber {
    /// e^delta - 1
    growth: f64,
}

impl GeneralizedHuber {
    /// Takes `delta` above 0.
    pub fn new(delta: f64) -> Result<Self> {
        Ok(Self { growth: positive("delta", delta)?.min(709.0).exp_m1() })
    }

    /// h(x + delta) - h(x) and its derivatives by x, given `level` = h(x), where h is the inverse
    /// link. On each side of 0, h is one exponential, so no other is needed and nothing cancels.
    #[inline(always)]
    fn rise<R: Real>(&self, level: R) -> Jet<R> {
        let (size, growth) = (level.abs(), self.growth);
        let (positive, negative) = (level.gt(0.0), level.le(-growth));
        let one_side = (size + 1.0) * R::select(positive, growth, growth / (1.0 + growth));
        let end = (-size + growth) / (size + 1.0);
        let crosses = !(positive | negative);
        Jet {
            value: R::select(crosses, end + size, one_side),
            slope: R::select(crosses, end - size, R::select(positive, one_side, -one_side)),
            curvature: R::select(crosses, (end + 1.0) - level.sign() * (size + 1.0), one_side),
        }
    }
}

impl Pointwise for GeneralizedHuber {
    const NAME: &'static str = "generalized_huber";
    const VARIABLE: LossVariable =
        LossVariable::Both { prediction: Domain::Any, target: Domain::Any };

    #[inline(always)]
    fn at<R: Real>(&self, score: R, target: R) -> Jet<R> {
        // The loss is even, so mirror it until the target lies above the fitted value.
        let fitted = score.abs().exp_m1().copysign(score);
        let mirror = R::select(target.lt(fitted), -1.0, 1.0);
        let (fitted, target) = (fitted * mirror, target * mirror);
        let error = target - fitted;
        let rate = fitted.abs() + 1.0;
        let bend = fitted.sign() * rate;
        let (a, b) = (self.rise(fitted), self.rise(-target).value);

        let (over_a, over_b) = (a.value.recip(), b.recip());
        let (relative_slope, relative_curvature) = (a.slope * over_a, a.curvature * over_a);
        let (part, parts) = (error * over_a, error * over_a + error * over_b);
        let inner_slope = rate * parts * -2.0 - error * part * relative_slope;
        let inner_curvature = (rate * (rate * over_a + rate * over_b) - bend * parts) * 2.0
            + part
                * (rate * relative_slope * 4.0
                    - error * (relative_curvature - relative_slope.square() * 2.0));

        let inner = error.le(a.value);
        Jet {
            value: R::select(inner, error * parts, (error - (a.value + b) * 0.25) * 4.0),
            slope: R::select(inner, inner_slope, rate * -4.0 - a.slope) * mirror,
            curvature: R::select(inner, inner_curvature, bend * -4.0 - a.curvature),
        }
    }

    fn is_convex(&self) -> bool {
        false
    }

    fn suits_f32(&self) -> bool {
        are_moderate(&[self.growth])
    }
}
