//! The values that a loss takes.

use crate::error::{Number, Result};
use crate::numeric::slices::every;
use crate::numeric::{Float, Real, Tensor};

/// The range of a prediction or a target. None holds NaN, and only a logit may be infinite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    Any,
    /// Finite, or -inf for a masked class.
    Logit,
    NonNegative,
    Positive,
    AboveMinusOne,
    Probability,
    /// 0/1 or -1/+1.
    Label,
    /// A label, or anything in [0, 1].
    SoftLabel,
}

impl Domain {
    /// The lanes that are out of range. NaN and infinity are left to the caller.
    #[inline(always)]
    pub(super) fn excludes_lanes<R: Real>(self, x: R) -> R::Mask {
        match self {
            Self::Any | Self::Logit => x.splat(0.0).lt(0.0),
            Self::NonNegative => x.lt(0.0),
            Self::Positive => x.le(0.0),
            Self::AboveMinusOne => x.le(-1.0),
            Self::Probability => x.lt(0.0) | x.gt(1.0),
            Self::Label => !(x.abs().eq(1.0) | x.eq(0.0)),
            Self::SoftLabel => (x.lt(0.0) | x.gt(1.0)) & !x.eq(-1.0),
        }
    }

    /// Whether all of `values` are in range.
    #[inline(always)]
    pub(super) fn covers<T: Float>(self, values: &[T]) -> bool {
        let (low, high) = match self {
            Self::Any => (-T::MAX, T::MAX),
            Self::Logit => (f64::NEG_INFINITY, T::MAX),
            Self::NonNegative | Self::Positive => (0.0, T::MAX),
            Self::AboveMinusOne => (-1.0, T::MAX),
            Self::Probability => (0.0, 1.0),
            Self::Label | Self::SoftLabel => (-1.0, 1.0),
        };
        let (low, high, zero) = (T::from_f64(low), T::from_f64(high), T::default());
        match self {
            Self::Positive | Self::AboveMinusOne => every(values, |x| (low < x) & (x <= high)),
            Self::Label => every(values, |x| (x == low) | (x == zero) | (x == high)),
            Self::SoftLabel => every(values, |x| (x == low) | ((zero <= x) & (x <= high))),
            _ => every(values, |x| (low <= x) & (x <= high)),
        }
    }

    pub(crate) const fn is_label(self) -> bool {
        matches!(self, Self::Label | Self::SoftLabel)
    }

    /// Refuses the element at `index` of the field `name` unless it is in range for `loss`.
    pub(crate) fn check(
        self,
        loss: &str,
        name: &str,
        tensor: &Tensor<'_>,
        index: usize,
    ) -> Result<()> {
        let value = tensor.get(index);
        if self.covers(&[value]) {
            return Ok(());
        }
        let allowed = match self {
            Self::Any => "finite numbers",
            Self::Logit => "finite numbers, or -inf for a masked class",
            Self::NonNegative => "finite numbers of at least 0",
            Self::Positive => "finite numbers above 0",
            Self::AboveMinusOne => "finite numbers above -1",
            Self::Probability => "probabilities in [0, 1]",
            Self::Label => "labels 0/1 or -1/+1",
            Self::SoftLabel => "labels 0/1 or -1/+1, or soft targets in [0, 1]",
        };
        let advice = if value.is_nan() && !["vector", "point"].contains(&name) {
            " (set skip_missing to drop such samples)"
        } else {
            ""
        };
        Err(tensor.refuse(name, index, format_args!("{loss} takes {allowed}{advice}")))
    }
}

/// Which ways of writing the negative class a batch has used.
#[derive(Clone, Copy, Debug, Default)]
pub struct Labels {
    pub minus_one: bool,
    /// 0, or a soft target.
    pub below_one: bool,
}

impl Labels {
    pub(crate) fn of(label: f64) -> Self {
        Self { minus_one: label == -1.0, below_one: (0.0..1.0).contains(&label) }
    }

    pub(crate) fn merge(self, other: Self) -> Self {
        Self {
            minus_one: self.minus_one | other.minus_one,
            below_one: self.below_one | other.below_one,
        }
    }

    pub(crate) fn are_mixed(self) -> bool {
        self.minus_one && self.below_one
    }

    /// Refuses the first of the `kept` elements at which `target` has used both ways.
    pub(crate) fn check(
        loss: &str,
        target: &Tensor<'_>,
        kept: impl Iterator<Item = usize>,
    ) -> Result<()> {
        let (mut seen, mut earlier) = (Self::default(), 0.0);
        for index in kept {
            let label = target.get(index);
            seen = seen.merge(Self::of(label));
            if seen.are_mixed() {
                let why = format_args!(
                    "an earlier one is {}, and {loss} takes labels 0/1 or -1/+1, not a mix",
                    Number(earlier)
                );
                return Err(target.refuse("target", index, why));
            }
            earlier = if label < 1.0 { label } else { earlier };
        }
        Ok(())
    }
}
