//! Compares a point with the range of the earlier ones.

use bytemuck::{Pod, Zeroable};

const WARMUP: u64 = 48;
/// How far beyond the range a point alarms, as a share of that range.
const MARGIN: f64 = 0.1;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Detector {
    count: u64,
    last: f64,
    range: [f64; 2],
}

impl Detector {
    pub fn predict(&self, sensitivity: f64) -> (f64, Option<[f64; 2]>) {
        let [low, high] = self.range;
        let margin = (MARGIN * high - MARGIN * low) / sensitivity;
        (self.last, (self.count >= WARMUP).then_some([low - margin, high + margin]))
    }

    pub fn learn(&mut self, value: f64) {
        let [low, high] = if self.count == 0 { [value; 2] } else { self.range };
        let range = [low.min(value), high.max(value)];
        *self = Self { count: self.count.saturating_add(1), last: value, range };
    }
}
