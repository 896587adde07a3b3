//! A statistic that rises with the newest value, so that its limits are limits on that value.

use super::band::Band;
use super::envelope::Envelope;
use super::means::{Means, Window, average};
use super::pace::{Stride, WARMUP};

/// How far beyond its range a mean alarms, as a share of that range.
const MARGIN: f64 = 0.1;

/// A mean that ends with the newest value, less a reference, as it stands before that value comes.
#[derive(Clone, Copy)]
pub struct Statistic {
    mean: f64,
    window: f64,
    reference: f64,
    /// What the difference is divided by.
    unit: f64,
    /// Its limits at a sensitivity of 1. Learning uses these, so that it depends on no option.
    standard: Band,
    /// Its limits at the caller's sensitivity.
    asked: Band,
    /// Whether the mean has its whole window.
    is_defined: bool,
}

/// What sets one statistic apart from another.
#[derive(Clone, Copy)]
pub struct Definition {
    pub window: Window,
    pub reference: f64,
    pub unit: f64,
    /// How far beyond its range it alarms, as a share of that range.
    pub margin: f64,
}

impl Definition {
    /// A plain mean.
    pub fn mean(window: Window) -> Self {
        Self { window, reference: 0.0, unit: 1.0, margin: MARGIN }
    }
}

impl Statistic {
    /// `envelopes` has its own at `place`, and that of the values themselves first.
    pub fn new(
        definition: Definition,
        means: &Means,
        envelopes: &[Envelope],
        place: usize,
        step: &Stride,
    ) -> Self {
        let Definition { window, reference, unit, margin } = definition;
        let envelope = &envelopes[place];
        let is_defined = means.fills(window) && (window.length() == 1.0 || !step.is_long());
        let is_ready = envelope.count() >= (WARMUP as f64).max(window.length());
        let [standard, asked] = if is_defined && is_ready {
            let mut ranges = envelope.ranges(step.missed);
            if window.length() > 1.0 {
                ranges = ranges.following(&envelopes[0]);
            }
            let limits = |sensitivity| ranges.limits(margin, window.length(), sensitivity);
            let standard = limits(1.0);
            [standard, if step.sensitivity == 1.0 { standard } else { limits(step.sensitivity) }]
        } else {
            [Band::ALL; 2]
        };
        let (mean, window) = (means.of(window), window.length());
        Self { mean, window, reference, unit, standard, asked, is_defined }
    }

    /// The values that raise no alarm. One that draws the mean back to its limits never does.
    pub fn band(&self) -> Band {
        let limits = self.asked.map(|limit| self.reference + self.unit * limit);
        limits.hull(limits.map(|limit| limit + (self.window - 1.0) * (limit - self.mean)))
    }

    /// For the newest value itself: `value`, or the limit that it passes.
    pub fn tamed(&self, value: f64) -> f64 {
        self.standard.nearest(value)
    }

    /// Adds what it comes to with `value`, and says whether that was outside its limits.
    pub fn teach(&self, envelope: &mut Envelope, value: f64, step: &Stride) -> bool {
        envelope.miss(step.missed);
        if self.is_defined {
            let mut mean = self.mean;
            average(&mut mean, value, self.window);
            let statistic = (mean - self.reference) / self.unit;
            let is_outside = !self.standard.holds(statistic);
            envelope.learn(statistic, is_outside, step.memory);
            return is_outside;
        }
        false
    }
}
