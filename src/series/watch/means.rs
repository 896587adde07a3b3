//! Exponentially weighted means of a series. Each is a forecast, and the least wrong one is used.

use bytemuck::{Pod, Zeroable};

use super::band::Band;
use super::pace::Stride;

/// The newest value's weight in each mean is 1 over this.
const WINDOWS: [f64; 5] = [1.0, 2.0, 4.0, 16.0, 64.0];

/// The means, and the last value moved along the slope.
const FORECASTS: usize = WINDOWS.len() + 1;

/// One of the means that are judged, by its window. Its number is its place in `WINDOWS`.
#[derive(Clone, Copy)]
pub enum Window {
    Of1 = 0,
    Of4 = 2,
    Of16,
    Of64,
}

impl Window {
    pub fn length(self) -> f64 {
        WINDOWS[self as usize]
    }
}

/// Moves `mean` towards `value`, which is one of `count`.
pub fn average(mean: &mut f64, value: f64, count: f64) {
    *mean = if count > 1.0 { *mean + (value - *mean) / count } else { value };
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Means {
    means: [f64; WINDOWS.len()],
    /// The mean change in a step of time.
    slope: f64,
    /// The mean absolute error of each forecast.
    errors: [f64; FORECASTS],
    /// The values since the means last started again, and in all.
    count: f64,
    total: f64,
}

impl Means {
    pub fn of(&self, window: Window) -> f64 {
        self.means[window as usize]
    }

    /// Whether the next value fills the `window`.
    pub fn fills(&self, window: Window) -> bool {
        self.count + 1.0 >= window.length()
    }

    fn forecasts(&self, step: &Stride) -> [f64; FORECASTS] {
        let moved = self.means[0] + self.slope * (1.0 + step.missed);
        std::array::from_fn(|place| self.means.get(place).copied().unwrap_or(moved))
    }

    /// The forecast that has erred least.
    pub fn forecast(&self, step: &Stride) -> f64 {
        let pairs = self.forecasts(step).into_iter().zip(self.errors);
        pairs.min_by(|a, b| a.1.total_cmp(&b.1)).expect("there are windows").0
    }

    /// The mean absolute error of that forecast.
    pub fn error(&self) -> f64 {
        self.errors.into_iter().fold(f64::MAX, f64::min)
    }

    /// Holds them to the `usual` range, or an absurd value would take for ever to fade.
    pub fn confine(&mut self, usual: Band) {
        self.means = self.means.map(|mean| usual.nearest(mean));
        self.slope = Band::at(0.0).widened(usual.width()).nearest(self.slope);
        self.cap_errors(usual.width());
    }

    pub fn cap_errors(&mut self, most: f64) {
        self.errors = self.errors.map(|error| error.min(most));
    }

    /// `tamed` is `value`, held to its limits. `error_of` measures a forecast against `value`.
    pub fn learn(&mut self, value: f64, tamed: f64, step: &Stride, error_of: impl Fn(f64) -> f64) {
        if self.total > 0.0 {
            // Errors in an incident would favour whichever forecast follows it fastest.
            if tamed == value {
                let (forecasts, count) = (self.forecasts(step), self.total.min(step.error_window));
                for (error, forecast) in self.errors.iter_mut().zip(forecasts) {
                    average(error, error_of(forecast), count);
                }
            }
            let change = (tamed - self.means[0]) / (1.0 + step.missed);
            average(&mut self.slope, change, self.total.min(Window::Of64.length()));
        }
        self.count = if step.is_long() { 1.0 } else { self.count + 1.0 };
        self.total += 1.0;
        for (mean, window) in self.means.iter_mut().zip(WINDOWS) {
            // An incident stays out of the longer means, or the points after it would alarm too.
            if tamed == value || window < Window::Of4.length() || self.count == 1.0 {
                average(mean, tamed, window.min(self.count));
            }
        }
    }
}
