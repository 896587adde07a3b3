//! Two vectors that act as one.
//!
//! A formula is one long chain of dependent operations, which leaves most of a core idle. Running
//! it on a pair, or a pair of pairs, interleaves independent chains.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use super::real::{Mask, Operand, Real};

#[derive(Clone, Copy)]
pub struct Pair<R>(R, R);

macro_rules! binary {
    ($bound:ident: $($op:ident $method:ident),*) => {$(
        impl<R: $bound> $op for Pair<R> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0), self.1.$method(other.1))
            }
        }
    )*};
}
binary!(Real: Add add, Sub sub, Mul mul, Div div);
binary!(Mask: BitAnd bitand, BitOr bitor);

macro_rules! with_constant {
    ($($op:ident $method:ident),*) => {$(
        impl<R: Real> $op<f64> for Pair<R> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                Self(self.0.$method(other), self.1.$method(other))
            }
        }
    )*};
}
with_constant!(Add add, Sub sub, Mul mul, Div div);

macro_rules! on_each {
    ($($method:ident($($operand:ident),*) -> $output:ty;)*) => {$(
        #[inline(always)]
        fn $method(self $(, $operand: impl Operand<Self>)*) -> $output {
            $(let $operand = $operand.lanes(self);)*
            Pair(self.0.$method($($operand.0),*), self.1.$method($($operand.1),*))
        }
    )*};
}

impl<R: Real> Neg for Pair<R> {
    type Output = Self;
    on_each! { neg() -> Self; }
}

impl<R: Mask> Not for Pair<R> {
    type Output = Self;
    on_each! { not() -> Self; }
}

impl<R: Mask> Mask for Pair<R> {
    #[inline(always)]
    fn any(self) -> bool {
        (self.0 | self.1).any()
    }
}

impl<R: Real> Real for Pair<R> {
    type Scalar = R::Scalar;
    type Simd = R::Simd;
    type Mask = Pair<R::Mask>;
    type Wide = R::Wide;
    type Single = R::Single;
    const LANES: usize = 2 * R::LANES;

    on_each! {
        abs() -> Self;
        sqrt() -> Self;
        copysign(sign) -> Self;
        mul_add(factor, term) -> Self;
        min(other) -> Self;
        max(other) -> Self;
        eq(other) -> Self::Mask;
        lt(other) -> Self::Mask;
        le(other) -> Self::Mask;
        low_bits_as_exponent() -> Self;
    }

    #[inline(always)]
    fn new(simd: R::Simd, value: f64) -> Self {
        Self(R::new(simd, value), R::new(simd, value))
    }

    #[inline(always)]
    fn from_bytes(simd: R::Simd, bytes: &[u8]) -> Self {
        let (first, second) = bytes.split_at(R::BYTES);
        Self(R::from_bytes(simd, first), R::from_bytes(simd, second))
    }

    #[inline(always)]
    fn simd(self) -> R::Simd {
        self.0.simd()
    }

    #[inline(always)]
    fn store(self, out: &mut [R::Scalar]) {
        let (first, second) = out.split_at_mut(R::LANES);
        self.0.store(first);
        self.1.store(second);
    }

    #[inline(always)]
    fn select(mask: Self::Mask, set: impl Operand<Self>, clear: impl Operand<Self>) -> Self {
        let like = Self(R::select(mask.0, 0.0, 0.0), R::select(mask.1, 0.0, 0.0));
        let (set, clear) = (set.lanes(like), clear.lanes(like));
        Self(R::select(mask.0, set.0, clear.0), R::select(mask.1, set.1, clear.1))
    }

    #[inline(always)]
    fn split_exponent(self) -> (Self, Self) {
        let (first, second) = (self.0.split_exponent(), self.1.split_exponent());
        (Self(first.0, second.0), Self(first.1, second.1))
    }

    #[inline(always)]
    fn partial_sums(self) -> R::Wide {
        self.0.partial_sums() + self.1.partial_sums()
    }

    #[inline(always)]
    fn folded(self) -> R::Single {
        (self.0 + self.1).folded()
    }

    #[inline(always)]
    fn sum_lanes(self) -> f64 {
        self.partial_sums().sum_lanes()
    }

    #[inline(always)]
    fn max_lane(self) -> f64 {
        self.0.max(self.1).max_lane()
    }
}
