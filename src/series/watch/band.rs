//! Closed intervals.

use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Band {
    pub low: f64,
    pub high: f64,
}

impl Band {
    pub const ALL: Self = Self { low: f64::MIN, high: f64::MAX };
    pub const EMPTY: Self = Self { low: f64::MAX, high: f64::MIN };

    pub fn at(value: f64) -> Self {
        Self { low: value, high: value }
    }

    pub fn width(self) -> f64 {
        self.high - self.low
    }

    pub fn holds(self, value: f64) -> bool {
        self.low <= value && value <= self.high
    }

    /// The value within it that is nearest to `value`. Unlike `f64::clamp`, it never panics.
    pub fn nearest(self, value: f64) -> f64 {
        value.max(self.low).min(self.high)
    }

    pub fn widened(self, by: f64) -> Self {
        Self { low: self.low - by, high: self.high + by }
    }

    /// Its image under a rising function.
    pub fn map(self, rising: impl Fn(f64) -> f64) -> Self {
        Self { low: rising(self.low), high: rising(self.high) }
    }

    /// The least that holds both. An end that is NaN is left out, as it is in `intersection`.
    pub fn hull(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub fn intersection(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }
}
