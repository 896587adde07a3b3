//! Ticks that fall on whole years, months, days, hours or minutes.

use itertools::Itertools;
use jiff::civil::{DateTime, Time, date};
use jiff::{SignedDuration, Span, Unit};

const SECONDS_A_DAY: f64 = 86_400.0;

/// A unit that ticks may fall on.
struct TickUnit {
    unit: Unit,
    days: f64,
    /// The multiples of it that make round steps.
    counts: &'static [i64],
    format: &'static str,
}

const STEPS: [TickUnit; 6] = [
    TickUnit {
        unit: Unit::Second,
        days: 1.0 / SECONDS_A_DAY,
        counts: &[1, 5, 15, 30],
        format: "%H:%M:%S",
    },
    TickUnit {
        unit: Unit::Minute,
        days: 1.0 / 1440.0,
        counts: &[1, 2, 5, 15, 30],
        format: "%H:%M",
    },
    TickUnit { unit: Unit::Hour, days: 1.0 / 24.0, counts: &[1, 2, 3, 6, 12], format: "%H:%M" },
    TickUnit { unit: Unit::Day, days: 1.0, counts: &[1, 2, 7, 14], format: "%-d %b %Y" },
    TickUnit { unit: Unit::Month, days: 30.4, counts: &[1, 2, 3, 6], format: "%b %Y" },
    TickUnit {
        unit: Unit::Year,
        days: 365.25,
        counts: &[1, 2, 5, 10, 20, 50, 100, 200, 500],
        format: "%Y",
    },
];

/// Each tick between `low` and `high`, which are days since 1970, with its label. They are at
/// `most` so many steps apart. `None` if they are beyond the calendar.
pub fn ticks(low: f64, high: f64, most: u32) -> Option<Vec<(f64, String)>> {
    let epoch = DateTime::from(date(1970, 1, 1));
    let moment = |days: f64| {
        epoch.checked_add(SignedDuration::try_from_secs_f64(days * SECONDS_A_DAY).ok()?).ok()
    };
    let (first, last) = (moment(low)?, moment(high)?);
    let (unit, count, format) =
        STEPS.iter().find_map(|&TickUnit { unit, days, counts, format }| {
            let count = counts
                .iter()
                .find(|&&count| (high - low) / (days * count as f64) <= most.into())?;
            Some((unit, *count, format))
        })?;
    let year = first.date().first_of_year();
    let (start, step) = match unit {
        Unit::Year => (
            year.with()
                .year(year.year() - year.year().rem_euclid(count as i16))
                .build()
                .ok()?
                .into(),
            Span::new().years(count),
        ),
        Unit::Month => (year.into(), Span::new().months(count)),
        Unit::Day => (first.start_of_day(), Span::new().days(count)),
        Unit::Hour => (first.start_of_day(), Span::new().hours(count)),
        Unit::Minute => (first.start_of_day(), Span::new().minutes(count)),
        _ => (first.date().at(first.hour(), first.minute(), 0, 0), Span::new().seconds(count)),
    };
    let moments =
        start.series(step).skip_while(|&tick| tick < first).take_while(|&tick| tick <= last);
    let ticks = moments.enumerate().map(|(place, tick)| {
        // Among times of day, the first tick and each midnight say which day it is.
        let day = (unit < Unit::Day && (place == 0 || tick.time() == Time::midnight()))
            .then(|| tick.strftime("%-d %b").to_string());
        let label = day.into_iter().chain([tick.strftime(format).to_string()]).join(" ");
        (tick.duration_since(epoch).as_secs_f64() / SECONDS_A_DAY, label)
    });
    Some(ticks.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ticks_fall_on_round_moments_of_the_calendar() {
        // 2024-01-01 is day 19,723.
        let labels = |from: f64, to: f64| {
            ticks(19_723.0 + from, 19_723.0 + to, 7)
                .unwrap()
                .into_iter()
                .map(|tick| tick.1)
                .join(", ")
        };
        assert_eq!(labels(-400.0, 3000.0), "2024, 2026, 2028, 2030, 2032");
        assert_eq!(labels(10.0, 130.0), "Feb 2024, Mar 2024, Apr 2024, May 2024");
        assert_eq!(labels(0.4, 1.4), "1 Jan 12:00, 18:00, 2 Jan 00:00, 06:00");
        assert_eq!(ticks(1e9, 2e9, 7), None);
    }
}
