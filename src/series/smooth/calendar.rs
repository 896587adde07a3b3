//! Monthly, quarterly and yearly dates, which are evenly spaced on the calendar but not on the clock.

use itertools::Itertools;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use jiff::{SignedDuration, Span, Timestamp};

const SECONDS_A_DAY: f64 = 86_400.0;
/// The mean over the Gregorian calendar's cycle.
const SECONDS_A_MONTH: f64 = 365.2425 / 12.0 * SECONDS_A_DAY;
/// The seconds in each unit that dates are counted in since 1970: days, seconds, and down to nanoseconds.
const UNITS: [f64; 5] = [SECONDS_A_DAY, 1.0, 1e-3, 1e-6, 1e-9];
/// Summer time moves a local midnight by an hour, and in a few places by two.
const CLOCK_CHANGE: f64 = 2.0 * 3600.0;
/// A length is a whole number of months if it is within this many of one. February is 0.08 short.
const NEARLY_WHOLE: f64 = 0.1;
/// Fewer steps than this could be a month long by chance.
const FEWEST_STEPS: usize = 4;

/// Times that all fall on one day of the month, or on the last day of a month that is too short for it.
pub struct Months {
    /// In the times' unit.
    pub length: f64,
    /// The time of each since the first, in mean months of that `length`.
    pub elapsed: Vec<f64>,
    /// The seconds in the times' unit.
    unit: f64,
    /// The date with the latest day of the month, from which the others are counted.
    anchor: DateTime,
    anchor_elapsed: f64,
}

impl Months {
    /// For sorted `times` of this median `step`.
    pub fn find(times: &[f64], step: f64) -> Option<Self> {
        let is_monthly = |unit: f64| {
            let months = step * unit / SECONDS_A_MONTH;
            (months - months.round().clamp(1.0, 12.0)).abs() < NEARLY_WHOLE
        };
        let unit = UNITS.into_iter().find(|&unit| is_monthly(unit))?;
        let date = |time: f64| {
            let since_1970 = SignedDuration::try_from_secs_f64((time * unit).round()).ok()?;
            Some(Offset::UTC.to_datetime(Timestamp::from_duration(since_1970).ok()?))
        };
        let dates: Vec<_> = times.iter().map(|&time| date(time)).collect::<Option<_>>()?;
        let latest = dates.iter().position_max_by_key(|date| date.day())?;
        let length = SECONDS_A_MONTH / unit;
        let whole = |time: &f64| ((time - times[0]) / length).round() * length;
        let elapsed = times.iter().map(whole).collect_vec();
        let months =
            Self { length, unit, anchor: dates[latest], anchor_elapsed: elapsed[latest], elapsed };
        let is_on_its_day = |(time, &elapsed): (&f64, &f64)| {
            months.time_at(elapsed).is_some_and(|due| (time - due).abs() * unit <= CLOCK_CHANGE)
        };
        let steps = months.elapsed.iter().dedup().count() - 1;
        (steps >= FEWEST_STEPS && times.iter().zip(&months.elapsed).all(is_on_its_day))
            .then_some(months)
    }

    /// The time that is `elapsed` after the first, if the calendar reaches that far.
    pub fn time_at(&self, elapsed: f64) -> Option<f64> {
        let months = ((elapsed - self.anchor_elapsed) / self.length).round() as i64;
        let date = self.anchor.checked_add(Span::new().try_months(months).ok()?).ok()?;
        Some(Offset::UTC.to_timestamp(date).ok()?.as_second() as f64 / self.unit)
    }

    /// The nearest whole number of months of this `length`, if the `period` is near one.
    pub fn whole(period: f64, length: f64) -> f64 {
        let months = period / length;
        if (months - months.round()).abs() < NEARLY_WHOLE {
            months.round() * length
        } else {
            period
        }
    }
}
