//! A series in working units, and what has been decided about its points.

use itertools::{Itertools, izip};

use crate::numeric::Context;
use crate::series::smooth::filter::{Dynamics, FREE, TrendState};
use crate::series::smooth::reweighting::{Pass, usual_threshold};
use crate::series::smooth::smoother::{Smoother, TrendPath};
use crate::series::smooth::timeline::Timeline;

/// A shift needs at least so many points on each side. Fewer are outliers.
pub const FEWEST_LASTING: usize = 5;
/// A running median takes time in proportion to its width, so nothing need last for more points than this.
const MOST_LASTING: usize = 500;
/// A step this near to a whole number is one, so that the rounding of dates does not make each step unique.
const ROUNDING: f64 = 1e-6;

/// When a series was sampled, in steps.
pub struct Sampling {
    /// A step in the caller's unit: the mean of those near the median, which jitter does not bias.
    pub step: f64,
    /// Of each point and each forecast.
    pub times: Vec<f64>,
    /// For each point, the time since the one before.
    pub steps: Vec<f64>,
    /// The points that are no gaps.
    pub observed: Vec<usize>,
    /// Whether each point has the value of the last one that was observed.
    pub is_repeat: Vec<bool>,
    /// The largest score that normal noise gives at so many points.
    pub usual_threshold: f64,
}

impl Sampling {
    pub fn new(values: &[f64], timeline: &Timeline) -> Self {
        let gaps = || timeline.elapsed[..values.len()].iter().tuple_windows().map(|(a, b)| b - a);
        let usual = gaps().map(|gap| gap / timeline.step).filter(|gap| gap.round() == 1.0);
        let (sum, count) = usual.fold((0.0, 0.0), |(sum, count), gap| (sum + gap, count + 1.0));
        let step = timeline.step * if count > 0.0 { sum / count } else { 1.0 };
        let whole = |gap: f64| if (gap - gap.round()).abs() < ROUNDING { gap.round() } else { gap };
        let observed = values.iter().positions(|value| !value.is_nan()).collect_vec();
        let mut is_repeat = vec![false; values.len()];
        for (&last, &point) in observed.iter().tuple_windows() {
            is_repeat[point] = values[point] == values[last];
        }
        Self {
            step,
            times: timeline.elapsed.iter().map(|time| time / step).collect(),
            steps: std::iter::once(0.0).chain(gaps().map(|gap| whole(gap / step))).collect(),
            usual_threshold: usual_threshold(observed.len() as f64),
            observed,
            is_repeat,
        }
    }

    /// So many `steps` in the caller's unit, without the rounding that would keep 288 times five minutes from being a day.
    pub fn duration(&self, steps: f64) -> f64 {
        let duration = steps * self.step;
        let plain = [duration.round(), duration.recip().round().recip()];
        plain
            .into_iter()
            .find(|plain| (plain / duration - 1.0).abs() < ROUNDING)
            .unwrap_or(duration)
    }

    /// For how many points a new level must hold to be a shift, and not a run of outliers. A longer
    /// series has more runs by chance, and one odd turn of the `shortest` season is no new level.
    pub fn lasting(&self, shortest: Option<f64>) -> usize {
        let count = self.observed.len() as f64;
        let turn = shortest.map_or(0.0, |period| period.min(count / 10.0));
        (turn.max(count.sqrt() / 3.0) as usize).clamp(FEWEST_LASTING, MOST_LASTING)
    }
}

pub struct Points<'a> {
    pub sampling: &'a Sampling,
    /// NaN in a gap.
    pub values: Vec<f64>,
    /// 1, or 0 for a gap or an outlier.
    pub weights: Vec<f64>,
    /// The first point after each shift, in order. Each has weight.
    pub shifts: Vec<usize>,
    /// See [`Sampling::lasting`].
    pub lasting: usize,
    /// The least scale.
    pub floor: f64,
    pub context: &'a Context,
}

/// A point with weight, as a filter takes it.
#[derive(Clone, Copy)]
pub struct KeptPoint {
    pub place: usize,
    /// Since the last such point.
    pub time: f64,
    /// The variance of a shift just before it.
    pub jump: f64,
    pub value: f64,
}

impl Points<'_> {
    pub fn observed(&self) -> &[usize] {
        &self.sampling.observed
    }

    /// The values less a `part` of them.
    pub fn without(&self, part: &[f64]) -> Vec<f64> {
        izip!(&self.values, part).map(|(value, part)| value - part).collect()
    }

    /// The places of the points that have weight.
    pub fn kept_places(&self) -> impl Iterator<Item = usize> {
        self.weights.iter().positions(|&weight| weight > 0.0)
    }

    /// The points that have weight, with these `values`.
    pub fn kept(&self, values: &[f64]) -> Vec<KeptPoint> {
        let (mut kept, mut time) = (Vec::with_capacity(self.observed().len()), 0.0);
        let mut shifts = self.shifts.iter().peekable();
        for (place, step, &weight, &value) in
            izip!(0.., &self.sampling.steps, &self.weights, values)
        {
            time += step;
            if weight > 0.0 {
                let jump = shifts.next_if_eq(&&place).map_or(0.0, |_| FREE);
                kept.push(KeptPoint { place, time: std::mem::take(&mut time), jump, value });
            }
        }
        kept
    }

    /// The smoother under these `dynamics` and `weights`.
    pub fn smoother(&self, dynamics: &Dynamics, weights: &[f64]) -> Smoother {
        Smoother::new(dynamics, dynamics.vague_start(), &self.sampling.steps, weights, &self.shifts)
    }

    /// Runs a `smoother` on these `values`, from the level of the first one that is kept.
    pub fn smooth(&self, smoother: &Smoother, values: &[f64], scale: f64) -> Pass<TrendPath> {
        let first = self.kept_places().next().unwrap_or_default();
        smoother.smooth(values, TrendState::level(values[first]), scale)
    }
}
