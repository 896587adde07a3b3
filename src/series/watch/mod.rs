//! Judges each point of a series by the earlier ones alone. docs/watch.md has the definitions.

mod band;
mod cycle;
mod detector;
mod envelope;
mod events;
mod means;
mod pace;
mod soft_log;
mod state;
mod statistic;

pub use events::Event;
pub use state::Sealed;

use crate::checks::require_positive;
use crate::error::{Error, Number, Reason, Result};
use crate::loss::parameter;
use crate::numeric::{Context, Cost, Tensor};
use band::Band;
use detector::{LARGEST, MAX_SEASONS};
use state::State;

/// The most points in one call.
const MAX_POINTS: usize = 10_000_000;
/// How many points are judged between looks at whether the call is still wanted.
const POINTS_A_CHUNK: usize = 4096;

/// A side of what was expected.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Below,
    Above,
}

impl Side {
    /// That of a value which is this much more than was expected.
    fn of(departure: f64) -> Self {
        if departure > 0.0 { Self::Above } else { Self::Below }
    }
}

/// The newest points of a series, and what was learnt from the earlier ones.
#[derive(Clone)]
pub struct Watching {
    pub series: Option<Tensor<'static>>,
    pub time: Option<Tensor<'static>>,
    pub periods: Vec<f64>,
    pub state: Option<Sealed>,
    /// The only side on which points alarm, if there is only one.
    pub side: Option<Side>,
    pub min_change: Option<f64>,
    pub sensitivity: Option<f64>,
}

/// The verdict on each point, in the request's order.
#[derive(Default)]
pub struct Watched {
    pub expected: Vec<f64>,
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
    pub alarms: Vec<usize>,
    pub warmup: Vec<usize>,
    pub skipped: Vec<usize>,
    pub events: Vec<Event>,
    /// Those of the seasons in use.
    pub periods: Vec<f64>,
    pub state: Sealed,
}

impl Watching {
    fn series(&self) -> Result<&Tensor<'static>> {
        self.series.as_ref().ok_or_else(|| Error::missing("series"))
    }

    /// Its cost, and the memory of its result.
    pub fn cost(&self) -> Result<(Cost, f64)> {
        let series = self.series()?;
        let count = series.shape()[0];
        if !series.has_shape(&[count]) {
            return Err(series.refuse_shape("series", "be [T]. Send several series as a batch"));
        } else if let Some(time) = self.time.as_ref().filter(|time| !time.has_shape(&[count])) {
            return Err(time.refuse_shape("time", format_args!("be [{count}], as series is")));
        }
        for (name, unit, count, most) in [
            ("series", "points", count, MAX_POINTS),
            ("seasons", "entries", self.periods.len(), MAX_SEASONS),
        ] {
            if count > most {
                let problem = format!("has {count} {unit}; the limit is {most}");
                return Err(Error::new(Reason::LimitExceeded, name, problem));
            }
        }
        for (place, &period) in self.periods.iter().enumerate() {
            let name = format!("seasons[{place}].period");
            parameter::positive(&name, period)?;
            if self.periods[..place].contains(&period) {
                return Err(Error::parameter(&name, period, "different from the others"));
            }
        }
        require_positive([("sensitivity", self.sensitivity)])?;
        self.min_change.map(|least| parameter::non_negative("min_change", least)).transpose()?;
        // A state brings its seasons, which a request need not repeat.
        let stored = self.state.as_ref().map_or(0, Sealed::most_seasons);
        let (points, seasons) = (count as f64, self.periods.len().max(stored));
        let state = state::most_bytes(seasons) as f64;
        let (held, working) = (40.0 * points + state, 48.0 * points + state);
        let nanoseconds = 5e3 + 700.0 * points * (1 + seasons) as f64;
        Ok((Cost { nanoseconds, bytes: held + working, ..Cost::default() }, held))
    }

    pub fn solve(&self, context: &Context) -> Result<Watched> {
        let values = moderate("series", self.series()?, true)?;
        let given = self.time.as_ref().map(|time| moderate("time", time, false)).transpose()?;
        let mut state = State::new(self.state.as_ref(), &self.periods)?;
        let times = state.times(given, values.len())?;
        let mut order: Vec<usize> = (0..values.len()).collect();
        order.sort_by(|&a, &b| times[a].total_cmp(&times[b]));

        let zeros = || vec![0.0; values.len()];
        let mut result =
            Watched { expected: zeros(), lower: zeros(), upper: zeros(), ..Watched::default() };
        for chunk in order.chunks(POINTS_A_CHUNK) {
            context.proceed()?;
            for &place in chunk {
                self.judge(&mut state, place, times[place], values[place], &mut result);
            }
        }
        for places in [&mut result.alarms, &mut result.warmup, &mut result.skipped] {
            places.sort_unstable();
        }
        result.events.extend(state.run.event());
        result.periods = state.detector.periods_in_use();
        result.state = state.seal();
        Ok(result)
    }

    /// Writes the verdict on one point, and learns from it.
    fn judge(&self, state: &mut State, place: usize, time: f64, value: f64, result: &mut Watched) {
        let last_time = state.detector.last_time();
        let is_seen = last_time.is_some_and(|last| time <= last);
        let outlook = state.detector.outlook(time, self.sensitivity.unwrap_or(1.0));
        let has_past = last_time.is_some() && !is_seen;
        let expected = if has_past || value.is_nan() { outlook.expected } else { value };
        let band = match outlook.band.filter(|_| !is_seen) {
            Some(band) => band.hull(Band::at(expected).widened(self.min_change.unwrap_or(0.0))),
            None => Band::at(expected).hull(Band::at(value)),
        };
        let band = band.intersection(Band::ALL);
        (result.expected[place], result.lower[place], result.upper[place]) =
            (expected, band.low, band.high);
        if is_seen {
            return result.skipped.push(place);
        } else if outlook.band.is_none() {
            result.warmup.push(place);
        }
        if value.is_nan() {
            return;
        }
        if !band.holds(value) && self.side.is_none_or(|side| side == Side::of(value - expected)) {
            result.alarms.push(place);
            state.run.alarm(time, value - expected);
        } else {
            result.events.extend(state.run.pass());
        }
        state.detector.learn(&outlook, value);
    }
}

/// The elements of the field `name`, of which none may be beyond [`LARGEST`].
fn moderate(name: &str, tensor: &Tensor<'_>, takes_gaps: bool) -> Result<Vec<f64>> {
    let values: Vec<f64> = tensor.to_vec(0..tensor.len());
    let is_allowed = |value: &f64| value.abs() <= LARGEST || (takes_gaps && value.is_nan());
    let Some(place) = values.iter().position(|value| !is_allowed(value)) else { return Ok(values) };
    let gaps = if takes_gaps { ", or NaN for a gap" } else { "" };
    Err(tensor.refuse(name, place, format_args!("it must be within ±{}{gaps}", Number(LARGEST))))
}
