//! Dual numbers over vectors: exact derivatives of a formula that is written once.
//!
//! They nest, so a dual of duals gives the derivative of a gradient along a direction. The crates
//! that do this are scalar, and have no one-sided derivatives at a tie.

use std::ops::{Add, Div, Mul, Sub};

use crate::numeric::{Mask, Real, WIDEST};

/// How a maximum or minimum takes derivatives where its operands are equal, and whether that has happened.
pub struct Ties {
    /// 1 for those from the right, -1 from the left, and 0 for the first operand's.
    pub side: f64,
    pub seen: bool,
}

/// What a dual number can be made of: an `f64`, a vector of them, or a dual number.
pub trait Arithmetic:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    /// `value`, as a number like this one.
    fn like(self, value: f64) -> Self;
}

impl Arithmetic for f64 {
    fn like(self, value: f64) -> f64 {
        value
    }
}

impl<R: Real<Scalar = f64>> Arithmetic for R {
    #[inline(always)]
    fn like(self, value: f64) -> R {
        self.splat(value)
    }
}

impl<N: Arithmetic, const K: usize> Arithmetic for Dual<N, K> {
    #[inline(always)]
    fn like(self, value: f64) -> Self {
        Self { value: self.value.like(value), slopes: [self.value.like(0.0); K] }
    }
}

/// A vector of `f64`, or a dual number over one.
pub trait Differentiable: Arithmetic {
    type Plain: Real<Scalar = f64>;

    fn constant(value: Self::Plain) -> Self;
    fn plain(self) -> Self::Plain;
    fn scaled(self, factor: Self::Plain) -> Self;
    fn choose(mask: <Self::Plain as Real>::Mask, set: Self, clear: Self) -> Self;
    /// The larger of the two if `LARGER`, and otherwise the smaller.
    fn extreme<const LARGER: bool>(self, other: Self, ties: &mut Ties) -> Self;
    /// The angle of the point (`run`, `self`), with derivatives 0 at the origin.
    fn angle(self, run: Self) -> Self;

    #[inline(always)]
    fn times(self, factor: f64) -> Self {
        self.scaled(self.plain().splat(factor))
    }

    #[inline(always)]
    fn larger(self, other: Self, ties: &mut Ties) -> Self {
        self.extreme::<true>(other, ties)
    }

    #[inline(always)]
    fn smaller(self, other: Self, ties: &mut Ties) -> Self {
        self.extreme::<false>(other, ties)
    }
}

impl<R: Real<Scalar = f64>> Differentiable for R {
    type Plain = R;

    #[inline(always)]
    fn constant(value: R) -> R {
        value
    }

    #[inline(always)]
    fn plain(self) -> R {
        self
    }

    #[inline(always)]
    fn scaled(self, factor: R) -> R {
        self * factor
    }

    #[inline(always)]
    fn choose(mask: R::Mask, set: R, clear: R) -> R {
        R::select(mask, set, clear)
    }

    #[inline(always)]
    fn extreme<const LARGER: bool>(self, other: R, _: &mut Ties) -> R {
        if LARGER { self.max(other) } else { self.min(other) }
    }

    #[inline(always)]
    fn angle(self, run: R) -> R {
        let (mut rises, mut runs) = ([0.0; WIDEST], [0.0; WIDEST]);
        self.store(&mut rises[..R::LANES]);
        run.store(&mut runs[..R::LANES]);
        for lane in 0..R::LANES {
            rises[lane] = f64::atan2(rises[lane], runs[lane] + 0.0);
        }
        R::load(self.simd(), &rises)
    }
}

/// A value with its derivatives along `K` directions.
#[derive(Clone, Copy)]
pub struct Dual<N, const K: usize> {
    pub value: N,
    pub slopes: [N; K],
}

/// A [`Dual`] from its value and an expression for slope `$k`. A closure here would not be inlined.
macro_rules! dual {
    ($value:expr, $k:ident => $slope:expr) => {{
        let value = $value;
        let mut slopes = [value; K];
        for ($k, slope) in slopes.iter_mut().enumerate() {
            *slope = $slope;
        }
        Dual { value, slopes }
    }};
}

impl<N: Differentiable, const K: usize> Dual<N, K> {
    /// The input along whose direction slope `index` is taken.
    #[inline(always)]
    pub fn variable(value: N, index: usize) -> Self {
        dual!(value, k => N::constant(value.plain().splat(f64::from(k == index))))
    }
}

impl<const K: usize> From<f64> for Dual<f64, K> {
    fn from(value: f64) -> Self {
        Self { value, slopes: [0.0; K] }
    }
}

impl<N: Arithmetic, const K: usize> Add for Dual<N, K> {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        dual!(self.value + other.value, k => self.slopes[k] + other.slopes[k])
    }
}

impl<N: Arithmetic, const K: usize> Sub for Dual<N, K> {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        dual!(self.value - other.value, k => self.slopes[k] - other.slopes[k])
    }
}

impl<N: Arithmetic, const K: usize> Mul for Dual<N, K> {
    type Output = Self;
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        dual!(self.value * other.value, k => {
            self.slopes[k] * other.value + self.value * other.slopes[k]
        })
    }
}

impl<N: Arithmetic, const K: usize> Div for Dual<N, K> {
    type Output = Self;
    #[inline(always)]
    fn div(self, other: Self) -> Self {
        let (quotient, inverse) = (self.value / other.value, other.value.like(1.0) / other.value);
        dual!(quotient, k => (self.slopes[k] - quotient * other.slopes[k]) * inverse)
    }
}

impl<N: Differentiable, const K: usize> Differentiable for Dual<N, K> {
    type Plain = N::Plain;

    #[inline(always)]
    fn constant(value: N::Plain) -> Self {
        Self { value: N::constant(value), slopes: [N::constant(value.splat(0.0)); K] }
    }

    #[inline(always)]
    fn plain(self) -> N::Plain {
        self.value.plain()
    }

    #[inline(always)]
    fn scaled(self, factor: N::Plain) -> Self {
        dual!(self.value.scaled(factor), k => self.slopes[k].scaled(factor))
    }

    #[inline(always)]
    fn choose(mask: <N::Plain as Real>::Mask, set: Self, clear: Self) -> Self {
        dual!(N::choose(mask, set.value, clear.value), k => {
            N::choose(mask, set.slopes[k], clear.slopes[k])
        })
    }

    #[inline(always)]
    fn extreme<const LARGER: bool>(self, other: Self, ties: &mut Ties) -> Self {
        let loses =
            if LARGER { self.plain().lt(other.plain()) } else { self.plain().gt(other.plain()) };
        let (chosen, tied) = (Self::choose(loses, other, self), self.plain().eq(other.plain()));
        if ties.side == 0.0 || !tied.any() {
            return chosen;
        }
        ties.seen = true;
        let side = if LARGER { ties.side } else { -ties.side };
        dual!(chosen.value, k => {
            let overtakes = tied & ((other.slopes[k] - self.slopes[k]).plain() * side).gt(0.0);
            N::choose(overtakes, other.slopes[k], chosen.slopes[k])
        })
    }

    #[inline(always)]
    fn angle(self, run: Self) -> Self {
        let (square, one) =
            (self.value * self.value + run.value * run.value, N::constant(self.plain().splat(1.0)));
        let inverse = N::choose(square.plain().gt(0.0), one / square, one.times(0.0));
        dual!(self.value.angle(run.value), k => {
            (run.value * self.slopes[k] - self.value * run.slopes[k]) * inverse
        })
    }
}
