//! The arithmetic that a formula may use, whatever the float type and vector width.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use super::Float;

/// The outcome of a comparison in each lane.
pub trait Mask: Copy + BitAnd<Output = Self> + BitOr<Output = Self> + Not<Output = Self> {
    /// Whether any lane is set. Lets a formula branch around work that few inputs need.
    fn any(self) -> bool;
}

/// Another vector, or an `f64` constant that stands for one.
pub trait Operand<R>: Copy {
    fn lanes(self, like: R) -> R;
}

impl<R: Real> Operand<R> for R {
    #[inline(always)]
    fn lanes(self, _: R) -> R {
        self
    }
}

impl<R: Real> Operand<R> for f64 {
    #[inline(always)]
    fn lanes(self, like: R) -> R {
        like.splat(self)
    }
}

/// A vector of floats. Constants mix in as `f64`, on the right of an operator.
pub trait Real:
    Copy
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Add<f64, Output = Self>
    + Sub<f64, Output = Self>
    + Mul<f64, Output = Self>
    + Div<f64, Output = Self>
{
    type Scalar: Float;
    type Mask: Mask;
    /// A running sum of such vectors, kept in `f64`.
    type Sum: Copy;
    const LANES: usize;

    /// `value` in every lane. It takes `self` as proof of the instruction set.
    fn splat(self, value: f64) -> Self;
    fn store(self, out: &mut [Self::Scalar]);

    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    /// `self * factor + term`, fused where the machine can.
    fn mul_add(self, factor: impl Operand<Self>, term: impl Operand<Self>) -> Self;
    /// Which operand a NaN gives differs between instruction sets.
    fn min(self, other: impl Operand<Self>) -> Self;
    /// Which operand a NaN gives differs between instruction sets.
    fn max(self, other: impl Operand<Self>) -> Self;

    fn eq(self, other: impl Operand<Self>) -> Self::Mask;
    fn lt(self, other: impl Operand<Self>) -> Self::Mask;
    fn le(self, other: impl Operand<Self>) -> Self::Mask;
    fn select(mask: Self::Mask, set: impl Operand<Self>, clear: impl Operand<Self>) -> Self;

    /// 2 to the power of `self`, a whole number in the exponent range of normal floats.
    fn exp2_whole(self) -> Self;
    /// `(m, k)` with `self = m * 2^k` and m in [sqrt(1/2), sqrt(2)), for a positive normal float.
    fn split_exponent(self) -> (Self, Self);

    fn empty_sum(self) -> Self::Sum;
    fn add_to(self, sum: Self::Sum) -> Self::Sum;
    fn total(sum: Self::Sum) -> f64;

    #[inline(always)]
    fn gt(self, other: impl Operand<Self>) -> Self::Mask {
        other.lanes(self).lt(self)
    }

    #[inline(always)]
    fn ge(self, other: impl Operand<Self>) -> Self::Mask {
        other.lanes(self).le(self)
    }

    #[inline(always)]
    fn clamp(self, low: f64, high: f64) -> Self {
        self.max(low).min(high)
    }

    #[inline(always)]
    fn recip(self) -> Self {
        self.splat(1.0) / self
    }

    #[inline(always)]
    fn square(self) -> Self {
        self * self
    }

    #[inline(always)]
    fn sum_lanes(self) -> f64 {
        Self::total(self.add_to(self.empty_sum()))
    }

    /// -1, 0 or 1.
    #[inline(always)]
    fn sign(self) -> Self {
        Self::select(self.eq(0.0), 0.0, self.splat(1.0).copysign(self))
    }
}
