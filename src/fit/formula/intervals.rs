//! Sorting numbers into intervals, as R's `cut` does.

use itertools::Itertools;

use super::basis::MAX_SIZE;
use crate::error::{Number, rounded};

/// The outer breaks of equal intervals lie this fraction of the range beyond the rows, as in R.
const MARGIN: f64 = 1e-3;

/// Consecutive intervals.
#[derive(Clone, Debug, PartialEq)]
pub struct Intervals {
    /// Their ends, ascending. The largest float stands for infinity.
    pub breaks: Vec<f64>,
    /// Whether each is closed on the left, and not on the right.
    pub is_left_closed: bool,
    /// Whether the outermost open end is closed too.
    pub includes_lowest: bool,
}

impl Intervals {
    /// So many of equal length, from the least of `values` to the greatest.
    pub(super) fn spread_over(&self, values: impl Iterator<Item = f64>, count: usize) -> Self {
        let (low, high) = values.minmax().into_option().unwrap_or_default();
        let step = (high - low) / count as f64;
        let mut breaks = (0..=count).map(|place| low + place as f64 * step).collect_vec();
        (breaks[0], breaks[count]) = (low - MARGIN * (high - low), high + MARGIN * (high - low));
        Self { breaks, ..*self }
    }

    pub(super) fn is_sound(&self) -> bool {
        (2..=MAX_SIZE + 1).contains(&self.breaks.len())
            && self.breaks.iter().all(|end| end.is_finite())
            && self.breaks.is_sorted_by(|a, b| a < b)
    }

    /// The interval that holds `x`.
    pub(super) fn place(&self, x: f64) -> Option<usize> {
        let last = self.breaks.len() - 1;
        let below = self.breaks.partition_point(|&end| end < x || self.is_left_closed && end == x);
        match below {
            0 => (self.includes_lowest && x == self.breaks[0]).then_some(0),
            _ if below > last => {
                (self.includes_lowest && x == self.breaks[last]).then_some(last - 1)
            }
            _ => Some(below - 1),
        }
    }

    /// Such as `(0,10]`. The ends have four digits, unless that would make two alike.
    pub(super) fn labels(&self) -> Vec<String> {
        let spelled = |number: fn(f64) -> Number<f64>| {
            let each = |&end: &f64| match end {
                f64::MIN => "-Inf".to_owned(),
                f64::MAX => "Inf".to_owned(),
                _ if end.fract() == 0.0 => Number(end).to_string(),
                _ => number(end).to_string(),
            };
            self.breaks.iter().map(each).collect_vec()
        };
        let ends = Some(spelled(rounded)).filter(|ends| ends.iter().all_unique());
        let ends = ends.unwrap_or_else(|| spelled(Number));
        let label = |place: usize| {
            let is_closed = |is_outer: bool| self.includes_lowest && is_outer;
            let left = if self.is_left_closed || is_closed(place == 0) { '[' } else { '(' };
            let right =
                if !self.is_left_closed || is_closed(place + 2 == ends.len()) { ']' } else { ')' };
            format!("{left}{},{}{right}", ends[place], ends[place + 1])
        };
        (0..ends.len() - 1).map(label).collect()
    }
}
