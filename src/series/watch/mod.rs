//! Judges each point of a series by the earlier ones alone. docs/watch.md has the definitions.

mod detector;
mod events;
mod state;

pub use events::Event;
pub use state::Sealed;

use crate::checks::{finite_values, require_positive};
use crate::error::{Error, Reason, Result};
use crate::loss::parameter;
use crate::numeric::{Context, Cost, Tensor};
use state::State;

/// The most points in one call.
const MAX_POINTS: usize = 10_000_000;
const MAX_SEASONS: usize = 4;
/// How many points are judged between looks at whether the call is still wanted.
const POINTS_A_CHUNK: usize = 4096;

/// A side of what was expected.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Below,
    Above,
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
        let points = count as f64;
        let held = 48.0 * points + state::MOST_BYTES as f64;
        let working = 32.0 * points + state::MOST_BYTES as f64;
        let nanoseconds = 5e3 + 500.0 * points;
        Ok((Cost { nanoseconds, bytes: held + working, ..Cost::default() }, held))
    }

    pub fn solve(&self, context: &Context) -> Result<Watched> {
        let series = self.series()?;
        let values: Vec<f64> = series.to_vec(0..series.len());
        if let Some(place) = values.iter().position(|value| value.is_infinite()) {
            return Err(series.refuse("series", place, "it must be finite, or NaN for a gap"));
        }
        let mut state = match &self.state {
            Some(sealed) => sealed.open()?,
            None => State::new(&self.periods),
        };
        state.require_seasons(&self.periods)?;
        let given = self.time.as_ref().map(|time| finite_values("time", time)).transpose()?;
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
        result.events.extend(state.head.run.event());
        result.state = state.seal();
        Ok(result)
    }

    fn judge(&self, state: &mut State, place: usize, time: f64, value: f64, result: &mut Watched) {
        let is_seen = state.last_time.is_some_and(|last| time <= last);
        let (mut expected, band) = state.head.detector.predict(self.sensitivity.unwrap_or(1.0));
        if !value.is_nan() && (is_seen || state.last_time.is_none()) {
            expected = value;
        }
        let least = self.min_change.unwrap_or(0.0);
        let [lower, upper] = match band {
            _ if is_seen => [expected; 2],
            Some([lower, upper]) => [lower.min(expected - least), upper.max(expected + least)],
            None => [expected.min(value), expected.max(value)],
        };
        result.expected[place] = expected;
        (result.lower[place], result.upper[place]) = (lower.max(f64::MIN), upper.min(f64::MAX));
        if is_seen {
            return result.skipped.push(place);
        } else if value.is_nan() {
            return;
        } else if band.is_none() {
            result.warmup.push(place);
        }
        let side = if value > expected { Side::Above } else { Side::Below };
        if (value < lower || value > upper) && self.side.is_none_or(|asked| asked == side) {
            result.alarms.push(place);
            state.head.run.alarm(time, (value - expected).clamp(f64::MIN, f64::MAX));
        } else {
            result.events.extend(state.head.run.pass());
        }
        state.head.detector.learn(value);
        state.last_time = Some(time);
    }
}
