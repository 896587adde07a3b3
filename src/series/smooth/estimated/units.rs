//! The working units: Box and Cox's power of the values, centred and scaled.

use itertools::Itertools;

use crate::fit::robust::median_of;
use crate::numeric::linear_algebra::binade;

/// The least change between values is the data's step if it occurs so often, to within this fraction.
const STEP_RECURRENCES: usize = 5;
const STEP_SLACK: f64 = 1e-4;
/// No scale is under this fraction of the median change, or a series with no noise would alarm on the fit's errors.
const RESOLUTION: f64 = 1e-3;
/// No scale can be told from less than this fraction of the values' size.
const ROUNDING: f64 = 1e-14;
/// Working values are clipped to this, so that the square of a wild one is still a number.
pub const LARGEST: f64 = 1e100;
/// Beyond so many times the largest value a forecast goes on in a straight line, and not exponentially.
const HEADROOM: f64 = 4.0;

#[derive(Clone, Copy)]
pub enum Power {
    Plain,
    Root,
    Logarithm,
}

impl Power {
    pub fn exponent(self) -> f64 {
        match self {
            Self::Plain => 1.0,
            Self::Root => 0.5,
            Self::Logarithm => 0.0,
        }
    }
}

/// Near the `center`, a working unit is `unit` of the caller's under any power.
#[derive(Clone, Copy)]
pub struct WorkingUnits {
    pub power: Power,
    center: f64,
    pub unit: f64,
    /// The least scale, in the caller's units.
    pub floor: f64,
    /// What the values move by, such as 1 for counts. It is 0 if they have no step, or the floor was given.
    step: f64,
    /// Whether the values never change, and no floor was given.
    pub is_exact: bool,
    lowest: f64,
    highest: f64,
}

impl WorkingUnits {
    /// Plain units for `values`, of which some must be no gaps.
    pub fn new(values: &[f64], min_scale: Option<f64>) -> Self {
        let values = values.iter().copied().filter(|value| !value.is_nan());
        let changes = values.clone().tuple_windows().map(|(last, next)| (next - last).abs());
        let changes = changes.filter(|&change| change > 0.0).collect_vec();
        let (center, change) = (median_of(values.clone()), median_of(changes.iter().copied()));
        let unit = if changes.is_empty() { 1.0 } else { binade(change.min(f64::MAX)) };
        let least = min_scale.unwrap_or(RESOLUTION * change);
        let (lowest, highest) = values.minmax().into_option().unwrap_or_default();
        Self {
            power: Power::Plain,
            center,
            unit,
            floor: least.max(ROUNDING * center.abs().max(unit)),
            step: if min_scale.is_some() { 0.0 } else { step_of(&changes) },
            is_exact: changes.is_empty() && least == 0.0,
            lowest,
            highest,
        }
    }

    /// A move of one step is noise if such moves are common, as among sparse counts, and news if they are
    /// rare. So the floor rises to the step as the working `distances` from a fit reach it more often.
    pub fn raise_floor(&mut self, distances: &[f64], count: usize) {
        let moves = distances
            .iter()
            .filter(|distance| distance.abs() * self.unit >= self.step / 2.0)
            .count();
        self.floor = self.floor.max(self.step * (moves as f64 / (count as f64).sqrt()).min(1.0));
    }

    /// The same under each other power that the values allow.
    pub fn alternatives(self) -> impl Iterator<Item = Self> {
        let powers = [(Power::Root, self.lowest >= 0.0), (Power::Logarithm, self.lowest > 0.0)];
        let allowed =
            powers.into_iter().filter(move |&(_, is_allowed)| is_allowed && self.center > 0.0);
        allowed.map(move |(power, _)| Self { power, ..self })
    }

    /// The powers are taken of the values plus the floor, so that a count of 0 is not far from one of 1.
    fn base(&self) -> f64 {
        self.center + self.floor
    }

    fn working(&self, value: f64) -> f64 {
        let (change, base) = (value - self.center, self.base());
        match self.power {
            Power::Plain => change / self.unit,
            Power::Root => {
                2.0 * (change / (((value + self.floor) / base).sqrt() + 1.0) / self.unit)
            }
            Power::Logarithm => (change / base).ln_1p() * (base / self.unit),
        }
    }

    pub fn all_working(&self, values: &[f64]) -> Vec<f64> {
        let clipped =
            |value: f64| if value.abs() < LARGEST { value } else { LARGEST.copysign(value) };
        values
            .iter()
            .map(|&value| if value.is_nan() { value } else { clipped(self.working(value)) })
            .collect()
    }

    pub fn original(&self, working: f64) -> f64 {
        let (change, base) = (working * self.unit, self.base());
        let change = match self.power {
            Power::Plain => change,
            Power::Root => change.max(-2.0 * base) * (1.0 + change.max(-2.0 * base) / base / 4.0),
            Power::Logarithm => base * (change / base).exp_m1(),
        };
        self.center + change
    }

    /// As [`Self::original`], but it neither explodes nor takes data that are never negative below 0.
    pub fn extrapolated(&self, working: f64) -> f64 {
        let (low, high) = (self.lowest / 2.0, HEADROOM * self.highest.abs());
        let value = match working - self.working(high) {
            excess if excess > 0.0 => high + excess * self.unit * self.stretch(high),
            _ => self.original(working),
        };
        if value < low && low >= 0.0 { low * (value / low.abs() - 1.0).exp() } else { value }
    }

    /// How many times as large the noise is at a `value` as at the centre.
    pub fn stretch(&self, value: f64) -> f64 {
        let ratio = || (value.max(self.lowest) + self.floor) / self.base();
        match self.power {
            Power::Plain => 1.0,
            Power::Root => ratio().sqrt(),
            Power::Logarithm => ratio(),
        }
    }
}

/// The step of values that have these nonzero `changes`, or 0.
fn step_of(changes: &[f64]) -> f64 {
    let least = changes.iter().copied().fold(f64::MAX, f64::min);
    let recurrences =
        changes.iter().filter(|&&change| change <= least * (1.0 + STEP_SLACK)).count();
    let are_counts = least == 1.0 && changes.iter().all(|change| change.fract() == 0.0);
    if are_counts || recurrences >= STEP_RECURRENCES { least } else { 0.0 }
}
