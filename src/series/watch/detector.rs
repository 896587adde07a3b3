//! Predicts the next point of a series, and says which of its values would alarm.

use bytemuck::{Pod, Zeroable};

use super::band::Band;
use super::cycle::{CycleOutlook, LearntCycle};
use super::envelope::Envelope;
use super::means::{Means, Window};
use super::pace::{Pace, Stride, WARMUP};
use super::soft_log::SoftLog;
use super::statistic::{Definition, Statistic};

pub const MAX_SEASONS: usize = 4;
/// The largest size of a value or a time. The difference of any two is then finite.
pub const LARGEST: f64 = 1e307;
/// The margin of a point's distance from what was expected, which has the heaviest tails.
const SURPRISE_MARGIN: f64 = 0.5;
/// A season is used while its errors are below this share of those without it.
const SEASON_GAIN: f64 = 0.8;
/// A change that is below this share of the values is only rounding.
const ROUNDING: f64 = 1e-12;
/// The value, three of its means, and its distance from what was expected.
const STATISTICS: usize = 5;

#[derive(Clone)]
pub struct Detector {
    pub head: DetectorHead,
    /// The shortest first.
    pub cycles: Vec<LearntCycle>,
}

/// The part of a [`Detector`] whose size is fixed.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct DetectorHead {
    pace: Pace,
    /// The points of the warm-up, which the seasons learn once the step of time is known.
    first_times: [f64; WARMUP],
    first_values: [f64; WARMUP],
    means: Means,
    /// One for each statistic. The first is that of the value itself.
    envelopes: [Envelope; STATISTICS],
}

/// What the past says of the next point.
pub struct Outlook {
    pub expected: f64,
    /// The values that raise no alarm. `None` during the warm-up.
    pub band: Option<Band>,
    time: f64,
    step: Stride,
    usual: Band,
    statistics: [Statistic; STATISTICS],
    cycles: [Option<CycleOutlook>; MAX_SEASONS],
}

impl Detector {
    /// `periods` must rise.
    pub fn new(periods: &[f64]) -> Self {
        Self {
            head: DetectorHead { envelopes: [Envelope::new(); STATISTICS], ..Zeroable::zeroed() },
            cycles: periods.iter().copied().map(LearntCycle::new).collect(),
        }
    }

    pub fn last_time(&self) -> Option<f64> {
        self.head.pace.last_time()
    }

    /// See [`Pace::has_leapt_over`].
    pub fn has_leapt_over(&self, time: f64) -> bool {
        self.head.pace.has_leapt_over(time)
    }

    fn step_to(&self, time: f64, sensitivity: f64) -> Stride {
        let longest = self.cycles.last().map_or(0.0, |cycle| cycle.head.period);
        self.head.pace.step_to(time, longest, sensitivity)
    }

    /// The places of the seasons that predict better than none, and than the shorter ones.
    fn useful(&self, elapsed: f64) -> impl Iterator<Item = usize> {
        let (mut shape, mut forecast) = (f64::MAX, self.head.means.error());
        (0..self.cycles.len()).filter(move |&place| {
            let Some(errors) = self.cycles[place].errors(elapsed) else { return false };
            let is_useful = errors.shape < SEASON_GAIN * shape.min(errors.flat)
                || errors.forecast < SEASON_GAIN * forecast.min(errors.flat);
            if is_useful {
                (shape, forecast) = (shape.min(errors.shape), forecast.min(errors.forecast));
            }
            is_useful
        })
    }

    /// The periods of the seasons that are in use.
    pub fn periods_in_use(&self) -> Vec<f64> {
        let useful = self.useful(self.step_to(self.last_time().unwrap_or(0.0), 1.0).elapsed);
        useful.map(|place| self.cycles[place].head.period).collect()
    }

    pub fn outlook(&self, time: f64, sensitivity: f64) -> Outlook {
        let DetectorHead { pace, means, envelopes, .. } = &self.head;
        let (step, usual) = (self.step_to(time, sensitivity), envelopes[0].usual());
        let soft_log = SoftLog::new(usual);
        let cycles: [_; MAX_SEASONS] =
            std::array::from_fn(|place| self.cycles.get(place)?.outlook(&step, soft_log));

        let (mut expected, mut least_error) = (means.forecast(&step), means.error());
        let mut band = Band::ALL;
        for place in self.useful(step.elapsed) {
            let Some(outlook) = &cycles[place] else { continue };
            let error = self.cycles[place].forecast_error();
            if error < least_error {
                (expected, least_error) = (outlook.expected(), error);
            }
            band = band.intersection(outlook.band());
        }
        let expected = Band::at(0.0).widened(LARGEST).nearest(expected);

        let definitions = [
            Definition::mean(Window::Of1),
            Definition::mean(Window::Of4),
            Definition::mean(Window::Of16),
            Definition::mean(Window::Of64),
            Definition {
                reference: expected,
                unit: 1.0 + step.missed,
                margin: SURPRISE_MARGIN,
                window: Window::Of1,
            },
        ];
        let statistics: [_; STATISTICS] = std::array::from_fn(|place| {
            Statistic::new(definitions[place], means, envelopes, place, &step)
        });
        let [value, running @ .., surprise] = statistics.map(|statistic| statistic.band());
        // A peak that a season foretells is not judged by the rest of the cycle.
        let is_foretold = least_error < means.error() && statistics[0].tamed(expected) != expected;
        if !is_foretold {
            band = band.intersection(value);
            // Means that mostly follow a season would blame its low points for an earlier incident.
            if least_error >= SEASON_GAIN * means.error() {
                band = running.into_iter().fold(band, Band::intersection);
            }
        }
        let band = band.intersection(surprise);
        let band = band.hull(Band::at(expected)).widened(ROUNDING * expected.abs());
        let band = (pace.count() >= WARMUP as f64).then_some(band);
        Outlook { expected, band, time, step, usual, statistics, cycles }
    }

    pub fn learn(&mut self, outlook: &Outlook, value: f64) {
        let Outlook { time, ref step, usual, ref statistics, .. } = *outlook;
        let DetectorHead { pace, first_times, first_values, means, envelopes } = &mut self.head;
        let count = pace.count();
        // The first point has nothing to differ from.
        let taught = if count > 0.0 { STATISTICS } else { 1 };
        for (statistic, envelope) in statistics.iter().zip(envelopes.iter_mut()).take(taught) {
            statistic.teach(envelope, value, step);
        }
        let error_of = |forecast: f64| (value - forecast).abs().min(usual.width());
        means.learn(value, statistics[0].tamed(value), step, error_of);
        let latest = envelopes[0].usual();
        means.confine(latest);
        for (cycle, outlook) in self.cycles.iter_mut().zip(outlook.cycles) {
            cycle.learn(value, step, usual, outlook);
        }
        pace.learn(time);
        let place = count as usize;
        if place < WARMUP {
            (first_times[place], first_values[place]) = (time, value);
        }
        if place == WARMUP - 1 {
            self.end_warmup(latest);
        }
    }

    fn end_warmup(&mut self, usual: Band) {
        let DetectorHead { first_times, first_values, .. } = self.head;
        self.head.pace.settle(first_times);
        let steps = first_times.map(|time| self.step_to(time, 1.0));
        for cycle in &mut self.cycles {
            cycle.divide(steps[0].usual);
            for (step, value) in steps.iter().zip(first_values) {
                cycle.learn(value, step, usual, cycle.outlook(step, SoftLog::new(usual)));
            }
        }
    }
}
