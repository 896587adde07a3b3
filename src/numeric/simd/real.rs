//! The arithmetic that a formula may use, whatever the float type and vector width.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use fearless_simd::Simd;

use crate::numeric::Float;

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
    /// Proof that the machine has the instruction set.
    type Simd: Simd;
    type Mask: Mask;
    /// One machine vector of `f64`, which sums are kept in.
    type Wide: Real<Scalar = f64, Simd = Self::Simd>;
    /// One machine vector of the same type.
    type Single: Real<Scalar = Self::Scalar, Simd = Self::Simd, Wide = Self::Wide>;
    const LANES: usize;
    const BYTES: usize = Self::LANES * size_of::<Self::Scalar>();

    /// `value` in every lane.
    fn new(simd: Self::Simd, value: f64) -> Self;
    /// Reads exactly [`Real::BYTES`], which need not be aligned.
    fn from_bytes(simd: Self::Simd, bytes: &[u8]) -> Self;
    fn simd(self) -> Self::Simd;
    /// Writes exactly [`Real::LANES`] elements.
    fn store(self, out: &mut [Self::Scalar]);

    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn copysign(self, sign: impl Operand<Self>) -> Self;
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

    /// The float whose exponent field is the lowest bits of `self`, and whose fraction is 0.
    fn low_bits_as_exponent(self) -> Self;
    /// `(m, k)` with `self = m * 2^k` and m in [sqrt(1/2), sqrt(2)), for a positive normal float.
    fn split_exponent(self) -> (Self, Self);

    /// Lanes that add up to the sum of these, with no rounding to `f32` on the way.
    fn partial_sums(self) -> Self::Wide;
    /// The sum of its machine vectors, in their own type.
    fn folded(self) -> Self::Single;
    fn sum_lanes(self) -> f64;
    fn max_lane(self) -> f64;

    /// Reads the first [`Real::LANES`] of `values`.
    #[inline(always)]
    fn load(simd: Self::Simd, values: &[Self::Scalar]) -> Self {
        Self::from_bytes(simd, bytemuck::cast_slice(&values[..Self::LANES]))
    }

    /// `value` in every lane of a vector like this one.
    #[inline(always)]
    fn splat(self, value: f64) -> Self {
        Self::new(self.simd(), value)
    }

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

    /// -1, 0 or 1.
    #[inline(always)]
    fn sign(self) -> Self {
        Self::select(self.eq(0.0), 0.0, self.splat(1.0).copysign(self))
    }
}
