//! Exponentials and logarithms of vectors, accurate over the whole range, subnormals included.
//!
//! The stated bounds hold with and without fused multiply-add. NaN in gives an unspecified result.

use std::f64::consts::{LN_2, LOG2_E};

use crate::numeric::{Float, Mask, Real};

/// ln 2 in two parts. The first is so short that its product with any exponent is exact.
const LN_2_HIGH: f64 = 0.693_145_751_953_125;
const LN_2_LOW: f64 = 1.428_606_820_309_417_3e-6;

/// For e^x with x <= 0, one power of two is enough if it is lifted by so many doublings, clear of the
/// subnormals, and lowered after.
const NEGATIVE_LIFT: f64 = 80.0;

/// 1/2!, 1/3!, ...
const EXP_SERIES: [f64; 12] = {
    let mut terms = [0.5; 12];
    let (mut index, mut factorial) = (1, 2.0);
    while index < terms.len() {
        factorial *= (index + 2) as f64;
        terms[index] = 1.0 / factorial;
        index += 1;
    }
    terms
};

/// 2/3, 2/5, ...: the series of 2 atanh, after its first term.
const ATANH_SERIES: [f64; 10] = {
    let mut terms = [0.0; 10];
    let mut index = 0;
    while index < terms.len() {
        terms[index] = 2.0 / (2 * index + 3) as f64;
        index += 1;
    }
    terms
};

/// Elementary functions of any [`Real`].
pub trait Elementary: Real {
    /// The range of [`Elementary::exp_remainder`].
    const NEAR_ZERO: f64 = LN_2 / 2.0;

    /// e^x, within 1.5 ulp.
    #[inline(always)]
    fn exp(self) -> Self {
        let (fraction, exponent, _) = reduce(self.clamp(-reach::<Self>(), reach::<Self>()), 0.0);
        scale(fraction + 1.0, exponent)
    }

    /// e^x for x <= 0, within 1.5 ulp, in fewer steps than [`Elementary::exp`].
    #[inline(always)]
    fn exp_negative(self) -> Self {
        let (fraction, _, power) = reduce(self.max(-reach::<Self>()), NEGATIVE_LIFT);
        fraction.mul_add(power, power) * (-NEGATIVE_LIFT).exp2()
    }

    /// e^x - 1 for x <= 0, within 2.5 ulp. Beside [`Elementary::exp_negative`] it takes three more steps.
    #[inline(always)]
    fn exp_m1_negative(self) -> Self {
        let (fraction, _, lifted) = reduce(self.max(-reach::<Self>()), NEGATIVE_LIFT);
        let power = lifted * (-NEGATIVE_LIFT).exp2();
        power.mul_add(fraction, power - 1.0)
    }

    /// e^x - 1, within 2.5 ulp.
    #[inline(always)]
    fn exp_m1(self) -> Self {
        let (fraction, exponent, _) = reduce(self.clamp(-reach::<Self>(), reach::<Self>()), 0.0);
        // Beyond this many doublings either the 1 or the exponential is lost in rounding.
        let most = f64::from(Self::Scalar::FRACTION_BITS + 3);
        let power = exp2_whole(exponent.clamp(-most, most));
        let (near, far) = (power.mul_add(fraction, power - 1.0), exponent.gt(most));
        if far.any() { Self::select(far, scale(fraction + 1.0, exponent), near) } else { near }
    }

    /// (e^x - 1 - x) / x^2, for |x| up to [`Elementary::NEAR_ZERO`].
    #[inline(always)]
    fn exp_remainder(self) -> Self {
        if is_single::<Self>() {
            polynomial(self, &EXP_SERIES[..6])
        } else {
            polynomial(self, &EXP_SERIES)
        }
    }

    /// The natural logarithm of x >= 0, within 1.5 ulp.
    #[inline(always)]
    fn ln(self) -> Self {
        const LIFT: u32 = 60;
        let subnormal = self.lt(Self::Scalar::MIN_POSITIVE);
        let lifted = Self::select(subnormal, self * (1_u64 << LIFT) as f64, self);
        let (fraction, exponent) = lifted.split_exponent();
        let exponent = exponent - Self::select(subnormal, f64::from(LIFT), 0.0);
        with_limits(self, logarithm(fraction - 1.0, exponent))
    }

    /// ln(1 + x) within 2 ulp, and 1 / (1 + x), for a finite x >= 0.
    #[inline(always)]
    fn ln_1p_and_slope(self) -> (Self, Self) {
        let sum = self + 1.0;
        let ((fraction, exponent), slope) = (sum.split_exponent(), sum.recip());
        let lost_in_rounding = self - (sum - 1.0);
        (lost_in_rounding.mul_add(slope, logarithm(fraction - 1.0, exponent)), slope)
    }

    /// ln((1 + x) / (1 - x)) for x in [0, 3 - sqrt 8], within 1.5 ulp. It needs no division.
    #[inline(always)]
    fn twice_atanh(self) -> Self {
        let square = self.square();
        (self * square).mul_add(atanh_series(square), self + self)
    }

    /// ln(1 + x) for x >= -1, within 2 ulp.
    #[inline(always)]
    fn ln_1p(self) -> Self {
        let sum = self + 1.0;
        let (fraction, exponent) = sum.split_exponent();
        // Rounding 1 + x loses x's low bits, so scale x and the 1 apart while the 1 still counts.
        let reach = f64::from(Self::Scalar::FRACTION_BITS);
        let shrink = exp2_whole(-exponent.min(reach));
        let apart = self.mul_add(shrink, shrink - 1.0);
        let offset = Self::select(exponent.abs().gt(reach), fraction - 1.0, apart);
        with_limits(sum, logarithm(offset, exponent))
    }

    /// ln(1 + x) for x in [0, 1], within 2 ulp, at about half the cost of [`Elementary::ln_1p`].
    #[inline(always)]
    fn ln_1p_unit(self) -> Self {
        let upper = self.gt(std::f64::consts::SQRT_2 - 1.0);
        let offset = Self::select(upper, self.mul_add(0.5, -0.5), self);
        logarithm(offset, Self::select(upper, 1.0, 0.0))
    }
}

impl<R: Real> Elementary for R {}

const fn is_single<R: Real>() -> bool {
    size_of::<R::Scalar>() == 4
}

/// Even and odd terms run as two chains, which halves the latency. `terms` has an even length.
#[inline(always)]
fn polynomial<R: Real>(x: R, terms: &[f64]) -> R {
    let square = x * x;
    let mut index = terms.len() - 2;
    let (mut even, mut odd) = (x.splat(terms[index]), x.splat(terms[index + 1]));
    while index > 0 {
        index -= 2;
        even = even.mul_add(square, terms[index]);
        odd = odd.mul_add(square, terms[index + 1]);
    }
    odd.mul_add(x, even)
}

/// Beyond this, e^x is 0 or infinite.
const fn reach<R: Real>() -> f64 {
    if is_single::<R>() { 110.0 } else { 760.0 }
}

/// Added to a small number, this leaves no bits for a fraction: the sum holds the nearest whole
/// number, as an exponent field, in its lowest bits.
const fn anchor<R: Real>() -> f64 {
    (3_u64 << (R::Scalar::FRACTION_BITS - 1)) as f64 + R::Scalar::EXPONENT_BIAS
}

/// 2^k, for a whole k in the exponent range of normal floats.
#[inline(always)]
fn exp2_whole<R: Real>(exponent: R) -> R {
    (exponent + anchor::<R>()).low_bits_as_exponent()
}

/// `(f, k, 2^(k + lift))` with e^x = (1 + f) 2^k. The last is meaningful only if it is normal.
#[inline(always)]
fn reduce<R: Real>(x: R, lift: f64) -> (R, R, R) {
    let anchored = x.mul_add(LOG2_E, anchor::<R>() + lift);
    let exponent = anchored - (anchor::<R>() + lift);
    let rest = exponent.mul_add(-LN_2_LOW, exponent.mul_add(-LN_2_HIGH, x));
    (rest.square().mul_add(rest.exp_remainder(), rest), exponent, anchored.low_bits_as_exponent())
}

/// x 2^k in two steps, so that it overflows and underflows as the exact product does.
#[inline(always)]
fn scale<R: Real>(x: R, exponent: R) -> R {
    let anchored = exponent.mul_add(0.5, anchor::<R>());
    x * anchored.low_bits_as_exponent() * exp2_whole(exponent - (anchored - anchor::<R>()))
}

/// ln((1 + f) 2^k), from ln(1 + f) = 2 atanh(s) with s = f / (2 + f), where 2s = f - sf.
#[inline(always)]
fn logarithm<R: Real>(offset: R, exponent: R) -> R {
    let ratio = offset / (offset + 2.0);
    let square = ratio.square();
    let small = ratio.mul_add(square.mul_add(atanh_series(square), -offset), exponent * LN_2_LOW);
    exponent.mul_add(LN_2_HIGH, small + offset)
}

/// (2 atanh(s) - 2s) / s³, from the `square` of s.
#[inline(always)]
fn atanh_series<R: Real>(square: R) -> R {
    if is_single::<R>() {
        polynomial(square, &ATANH_SERIES[..4])
    } else {
        polynomial(square, &ATANH_SERIES)
    }
}

/// Gives the logarithms of 0 and infinity their limits.
#[inline(always)]
fn with_limits<R: Real>(argument: R, logarithm: R) -> R {
    let (zero, infinite) = (argument.eq(0.0), argument.eq(f64::INFINITY));
    if (zero | infinite).any() {
        R::select(zero, f64::NEG_INFINITY, R::select(infinite, f64::INFINITY, logarithm))
    } else {
        logarithm
    }
}

#[cfg(test)]
mod tests;
