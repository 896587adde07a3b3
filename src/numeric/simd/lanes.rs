//! [`Real`] for the machine's own vectors of `f32` and `f64`.

use std::fmt::Debug;
use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use fearless_simd::prelude::*;

use super::real::{Mask, Operand, Real};
use crate::numeric::Element;

/// The most lanes that any vector has. A slice of a multiple of this has no tail.
pub const WIDEST: usize = 32;

/// A type that losses are computed in: `f32` or `f64`.
pub trait Float:
    Element
    + Debug
    + Default
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    #[doc(hidden)]
    type Lanes<S: Simd>: Real<Scalar = Self, Simd = S>;
    /// The bits of the significand that are stored.
    const FRACTION_BITS: u32;
    /// What the exponent field of 1 holds.
    const EXPONENT_BIAS: f64;
    /// The largest finite value.
    const MAX: f64;
    /// The smallest positive normal value.
    const MIN_POSITIVE: f64;

    /// The nearest value.
    fn from_f64(value: f64) -> Self;
}

macro_rules! operators {
    ($name:ident: $($op:ident $method:ident),*) => {$(
        impl<S: Simd> $op for $name<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }
    )*};
}

macro_rules! operators_with_constant {
    ($name:ident: $($op:ident $method:ident),*) => {$(
        impl<S: Simd> $op<f64> for $name<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.$method(self.splat(other))
            }
        }
    )*};
}

macro_rules! lanes {
    ($name:ident($vector:ident), $mask:ident($mask_vector:ident), $float:ident, $widen:expr) => {
        #[derive(Clone, Copy)]
        pub struct $name<S: Simd>(S::$vector);

        #[derive(Clone, Copy)]
        pub struct $mask<S: Simd>(S::$mask_vector);

        operators!($name: Add add, Sub sub, Mul mul, Div div);
        operators_with_constant!($name: Add add, Sub sub, Mul mul, Div div);
        operators!($mask: BitAnd bitand, BitOr bitor);

        impl<S: Simd> Neg for $name<S> {
            type Output = Self;
            #[inline(always)]
            fn neg(self) -> Self {
                Self(-self.0)
            }
        }

        impl<S: Simd> Not for $mask<S> {
            type Output = Self;
            #[inline(always)]
            fn not(self) -> Self {
                Self(!self.0)
            }
        }

        impl<S: Simd> Mask for $mask<S> {
            #[inline(always)]
            fn any(self) -> bool {
                self.0.any_true()
            }
        }

        impl Float for $float {
            type Lanes<S: Simd> = $name<S>;
            const FRACTION_BITS: u32 = $float::MANTISSA_DIGITS - 1;
            const EXPONENT_BIAS: f64 = ($float::MAX_EXP - 1) as f64;
            const MAX: f64 = $float::MAX as f64;
            const MIN_POSITIVE: f64 = $float::MIN_POSITIVE as f64;

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as $float
            }
        }

        impl<S: Simd> Real for $name<S> {
            type Scalar = $float;
            type Simd = S;
            type Mask = $mask<S>;
            type Wide = F64s<S>;
            type Single = Self;
            const LANES: usize = S::$vector::LEN;

            #[inline(always)]
            fn new(simd: S, value: f64) -> Self {
                Self(S::$vector::splat(simd, value as $float))
            }

            #[inline(always)]
            fn from_bytes(simd: S, bytes: &[u8]) -> Self {
                Self(S::u8s::from_slice(simd, bytes).bitcast())
            }

            #[inline(always)]
            fn simd(self) -> S {
                self.0.token()
            }

            #[inline(always)]
            fn store(self, out: &mut [$float]) {
                self.0.store_slice(out);
            }

            #[inline(always)]
            fn abs(self) -> Self {
                Self(self.0.abs())
            }

            #[inline(always)]
            fn sqrt(self) -> Self {
                Self(self.0.sqrt())
            }

            #[inline(always)]
            fn copysign(self, sign: impl Operand<Self>) -> Self {
                Self(self.0.copysign(sign.lanes(self).0))
            }

            #[inline(always)]
            fn mul_add(self, factor: impl Operand<Self>, term: impl Operand<Self>) -> Self {
                Self(self.0.mul_add(factor.lanes(self).0, term.lanes(self).0))
            }

            #[inline(always)]
            fn min(self, other: impl Operand<Self>) -> Self {
                Self(self.0.min(other.lanes(self).0))
            }

            #[inline(always)]
            fn max(self, other: impl Operand<Self>) -> Self {
                Self(self.0.max(other.lanes(self).0))
            }

            #[inline(always)]
            fn eq(self, other: impl Operand<Self>) -> $mask<S> {
                $mask(self.0.simd_eq(other.lanes(self).0))
            }

            #[inline(always)]
            fn lt(self, other: impl Operand<Self>) -> $mask<S> {
                $mask(self.0.simd_lt(other.lanes(self).0))
            }

            #[inline(always)]
            fn le(self, other: impl Operand<Self>) -> $mask<S> {
                $mask(self.0.simd_le(other.lanes(self).0))
            }

            #[inline(always)]
            fn select(mask: $mask<S>, set: impl Operand<Self>, clear: impl Operand<Self>) -> Self {
                let like = Self::new(mask.0.token(), 0.0);
                Self(mask.0.select(set.lanes(like).0, clear.lanes(like).0))
            }

            #[inline(always)]
            fn low_bits_as_exponent(self) -> Self {
                Self(S::$vector::from_bits(self.0.to_bits() << $float::FRACTION_BITS))
            }

            #[inline(always)]
            fn split_exponent(self) -> (Self, Self) {
                let low = (std::f64::consts::FRAC_1_SQRT_2 as $float).to_bits();
                let shifted = self.0.to_bits() + ((1.0 as $float).to_bits() - low);
                let fraction = (shifted & ((1 << $float::FRACTION_BITS) - 1)) + low;
                let anchor = (1_u64 << $float::FRACTION_BITS) as $float;
                let biased = (shifted >> $float::FRACTION_BITS) | anchor.to_bits();
                let bias = anchor + ($float::MAX_EXP - 1) as $float;
                let exponent = S::$vector::from_bits(biased) - bias;
                (Self(S::$vector::from_bits(fraction)), Self(exponent))
            }

            #[inline(always)]
            fn partial_sums(self) -> F64s<S> {
                F64s($widen(self.0))
            }

            #[inline(always)]
            fn folded(self) -> Self {
                self
            }

            #[inline(always)]
            fn sum_lanes(self) -> f64 {
                self.partial_sums().0.reduce_sum()
            }

            #[inline(always)]
            fn max_lane(self) -> f64 {
                self.0.reduce_max().into()
            }
        }
    };
}

#[inline(always)]
fn add_halves<S: Simd>(vector: S::f32s) -> S::f64s {
    let (low, high) = vector.widen();
    low + high
}

lanes!(F32s(f32s), Mask32s(mask32s), f32, add_halves::<S>);
lanes!(F64s(f64s), Mask64s(mask64s), f64, std::convert::identity);

impl<S: Simd> F64s<S> {
    /// The lanes of the two in turn, as two vectors.
    #[inline(always)]
    pub fn interleave(self, other: Self) -> (Self, Self) {
        let (low, high) = self.0.interleave(other.0);
        (Self(low), Self(high))
    }
}
