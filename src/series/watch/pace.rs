//! How often a series has a point, which turns its times into steps.

use bytemuck::{Pod, Zeroable};

/// This many points are needed to know the step of time, and to judge the next point.
pub const WARMUP: usize = 16;
/// The step follows the gaps between points by at most this factor a point, and so tracks their median.
const STEP_CHANGE: f64 = 1.01;
/// After missing more steps than this, means start again, as the series may have moved on.
const LONG_GAP: f64 = 16.0;
/// A leap is so many times the span of all the points, had they no gaps. A history that is sent again is shorter.
const LEAP: f64 = 10.0;
/// Ranges remember at least this many points, and this many cycles of the longest season.
const MEMORY: f64 = 4096.0;
const MEMORY_CYCLES: f64 = 4.0;
/// Errors are averaged over this many points, or over two cycles of the longest season.
const ERROR_WINDOW: f64 = 256.0;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Pace {
    /// How many points have had a value.
    count: f64,
    first_time: f64,
    last_time: f64,
    /// The usual time between points, or 0 during the warm-up.
    step: f64,
}

/// The way to the next point.
#[derive(Clone, Copy)]
pub struct Stride {
    /// The time since the first point.
    pub elapsed: f64,
    /// The usual time between points.
    pub usual: f64,
    /// The usual steps that have passed with no value.
    pub missed: f64,
    /// How many points ranges remember.
    pub memory: f64,
    /// How many points errors are averaged over.
    pub error_window: f64,
    /// The caller's, which divides every margin.
    pub sensitivity: f64,
}

impl Stride {
    pub fn is_long(&self) -> bool {
        self.missed > LONG_GAP
    }
}

impl Pace {
    pub fn count(&self) -> f64 {
        self.count
    }

    pub fn last_time(&self) -> Option<f64> {
        (self.count > 0.0).then_some(self.last_time)
    }

    /// Whether `time` is further before the last point than all the points together span, and yet after
    /// the first. The last point has then leapt over it.
    pub fn has_leapt_over(&self, time: f64) -> bool {
        self.step > 0.0
            && time >= self.first_time
            && self.last_time - time > LEAP * self.count * self.step
    }

    pub fn step_to(&self, time: f64, longest_period: f64, sensitivity: f64) -> Stride {
        let steps = |span: f64| if self.step > 0.0 { span / self.step } else { 0.0 };
        Stride {
            elapsed: time - self.first_time,
            usual: self.step,
            missed: (steps(time - self.last_time).round() - 1.0).clamp(0.0, 1.0 / f64::EPSILON),
            memory: MEMORY.max(MEMORY_CYCLES * steps(longest_period)),
            error_window: ERROR_WINDOW.max(2.0 * steps(longest_period)),
            sensitivity,
        }
    }

    pub fn learn(&mut self, time: f64) {
        if self.count == 0.0 {
            self.first_time = time;
        }
        let gap = time - self.last_time;
        self.step = gap.max(self.step / STEP_CHANGE).min(self.step * STEP_CHANGE);
        (self.count, self.last_time) = (self.count + 1.0, time);
    }

    /// Ends the warm-up. The step is the mean of the gaps near the median, in which jitter cancels.
    pub fn settle(&mut self, times: [f64; WARMUP]) {
        let mut gaps: [f64; WARMUP - 1] = std::array::from_fn(|at| times[at + 1] - times[at]);
        gaps.sort_unstable_by(f64::total_cmp);
        let median = gaps[gaps.len() / 2];
        let near = || gaps.iter().filter(|&gap| (gap - median).abs() <= median / 2.0);
        self.step = near().sum::<f64>() / near().count() as f64;
    }
}
