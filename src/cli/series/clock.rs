//! What a file's times measure, and periods in that unit.

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use jiff::{Span, SpanRelativeTo, Timestamp};

use crate::api::pb;
use crate::cli::plot::AxisScale;
use crate::cli::table::written_date;
use crate::cli::text::rounded;

const SECONDS_A_DAY: f64 = 86_400.0;
/// The mean over the Gregorian calendar's cycle.
const SECONDS_A_YEAR: f64 = 31_556_952.0;
/// Numbers pass for Unix times if they start after 1973, and end between 2000 and 2100.
const EARLIEST_START: f64 = 1e8;
const LIKELY_END: std::ops::Range<f64> = 946_684_800.0..4_102_444_800.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum UnixUnit {
    #[value(alias = "s")]
    Seconds,
    #[value(alias = "ms")]
    Milliseconds,
    #[value(alias = "us")]
    Microseconds,
    #[value(alias = "ns")]
    Nanoseconds,
}

impl UnixUnit {
    fn per_second(self) -> f64 {
        match self {
            Self::Seconds => 1.0,
            Self::Milliseconds => 1e3,
            Self::Microseconds => 1e6,
            Self::Nanoseconds => 1e9,
        }
    }

    /// The unit in which `times` are those of recent years, if there is one.
    pub fn suiting(times: &[f64]) -> Option<Self> {
        let (&first, &last) = times.iter().minmax().into_option()?;
        let suits = |unit: &&Self| {
            first / unit.per_second() >= EARLIEST_START
                && LIKELY_END.contains(&(last / unit.per_second()))
        };
        // An hour written as 2024123123 is of the same size. A few times may look so by chance.
        let is_hour = |time: &f64| {
            let digits = format!("{time}00");
            digits.len() == 12 && jiff::civil::DateTime::strptime("%Y%m%d%H%M", digits).is_ok()
        };
        let are_hours = times.len() > 3 && times.iter().all(is_hour);
        let units: &[Self] = clap::ValueEnum::value_variants();
        units.iter().find(suits).copied().filter(|_| !are_hours)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    /// There are no times, so the rows are counted from 0.
    Rows,
    /// Numbers in a unit that only the user knows.
    Numbers,
    /// Dates, as days since 1970.
    Days,
    Unix(UnixUnit),
}

impl Clock {
    /// So many of its units in seconds, if it tells dates.
    fn seconds(self, units: f64) -> Option<f64> {
        match self {
            Self::Rows | Self::Numbers => None,
            Self::Days => Some(units * SECONDS_A_DAY),
            Self::Unix(unit) => Some(units / unit.per_second()),
        }
    }

    /// Whether `time` is a date that no zone has reached yet.
    pub fn is_future(self, time: f64) -> bool {
        let tomorrow = Timestamp::now().as_second() as f64 + SECONDS_A_DAY;
        self.seconds(time).is_some_and(|seconds| seconds > tomorrow)
    }

    /// `time` as a date if it is one.
    pub fn written(self, time: f64) -> String {
        let date = match self {
            Self::Days => written_date(time),
            _ => self.seconds(time).and_then(|seconds| {
                let moment = Timestamp::from_microsecond((seconds * 1e6).round() as i64).ok()?;
                Some(moment.strftime("%Y-%m-%d %H:%M:%S%.fZ").to_string())
            }),
        };
        date.unwrap_or_else(|| time.to_string())
    }

    /// A `period` as `--period` would take it, to four digits.
    pub fn written_period(self, period: f64) -> String {
        /// Years of 365 and of 365.25 days are both this close to the calendar's.
        const CALENDAR_SLACK: f64 = 1e-3;
        let Some(seconds) = self.seconds(period) else { return rounded(period, 6) };
        let months = 12.0 * seconds / SECONDS_A_YEAR;
        if (months.round() / months - 1.0).abs() < CALENDAR_SLACK {
            return match months.round() {
                whole if whole % 12.0 == 0.0 => format!("{}y", whole / 12.0),
                whole => format!("{whole}mo"),
            };
        }
        let units = [(SECONDS_A_DAY, "d"), (3600.0, "h"), (60.0, "min")];
        // A day is better known as 24h.
        let suits = |&(length, name): &(f64, &str)| {
            seconds >= if name == "d" { 2.0 * length } else { length }
        };
        let (length, name) = units.into_iter().find(suits).unwrap_or((1.0, "s"));
        format!("{}{name}", rounded(seconds / length, 4))
    }

    pub fn axis_scale(self) -> AxisScale {
        self.seconds(0.0).map_or(AxisScale::Numbers, |_| AxisScale::Dates)
    }

    /// Where `time` stands on an axis of [`Self::axis_scale`].
    pub fn position(self, time: f64) -> f64 {
        self.seconds(time).map_or(time, |seconds| seconds / SECONDS_A_DAY)
    }

    pub fn season(self, period: &Period) -> Result<pb::Season> {
        let length = match (period.length, self) {
            (PeriodLength::Plain(number), Self::Rows | Self::Numbers) => number,
            (PeriodLength::Seconds(seconds), Self::Days) => seconds / SECONDS_A_DAY,
            (PeriodLength::Seconds(seconds), Self::Unix(unit)) => seconds * unit.per_second(),
            // Beside dates, 24 could mean that many steps or that many days.
            (PeriodLength::Plain(_), _) => {
                bail!("the times are dates, so --period needs a unit, as in 24h, 7d or 1y")
            }
            (_, Self::Rows) => bail!(
                "no column of times was found; name it with --time, or give --period as a number of rows"
            ),
            (_, Self::Numbers) => bail!(
                "the times are not dates, so --period must be a plain number, in their unit; if they are Unix times, name their unit with --unix"
            ),
        };
        Ok(pb::Season { period: length, harmonics: period.harmonics })
    }
}

/// A value of `--period`.
#[derive(Clone, Debug)]
pub struct Period {
    length: PeriodLength,
    harmonics: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
enum PeriodLength {
    /// In the unit of the times.
    Plain(f64),
    Seconds(f64),
}

impl Period {
    pub fn parse(text: &str) -> Result<Self> {
        let (length, harmonics) = match text.split_once(':') {
            Some((length, count)) => {
                (length, Some(count.parse().context("the harmonics must be a count")?))
            }
            None => (text, None),
        };
        let length = match length.parse() {
            Ok(number) => PeriodLength::Plain(number),
            Err(_) => PeriodLength::Seconds(seconds_in(length)?),
        };
        Ok(Self { length, harmonics })
    }

    pub fn is_plain(&self) -> bool {
        matches!(self.length, PeriodLength::Plain(_))
    }
}

fn seconds_in(duration: &str) -> Result<f64> {
    // A span has no fractions of a day.
    if let Some(Ok(days)) = duration.strip_suffix('d').map(str::parse::<f64>) {
        return Ok(days * SECONDS_A_DAY);
    }
    let span: Span = duration
        .parse()
        .ok()
        .context("give a number, or a duration such as 30min, 24h, 7d or 1y")?;
    let months = 12.0 * f64::from(span.get_years()) + f64::from(span.get_months());
    let rest = span.years(0).months(0).to_duration(SpanRelativeTo::days_are_24_hours())?;
    Ok(months * SECONDS_A_YEAR / 12.0 + rest.as_secs_f64())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_is_written_as_it_would_be_given() {
        for clock in [Clock::Days, Clock::Unix(UnixUnit::Milliseconds)] {
            for text in
                ["15s", "5min", "1h", "1.5h", "24h", "7d", "29.53d", "364d", "3mo", "1y", "11y"]
            {
                let season = clock.season(&Period::parse(text).unwrap()).unwrap();
                assert_eq!(clock.written_period(season.period), text);
            }
        }
        assert_eq!(Clock::Days.written_period(365.25), "1y");
    }

    #[test]
    fn only_numbers_of_the_size_of_recent_times_pass_for_unix_times() {
        assert_eq!(UnixUnit::suiting(&[5e8, 1.7e9 + 0.5]), Some(UnixUnit::Seconds));
        assert_eq!(UnixUnit::suiting(&[1.7e12]), Some(UnixUnit::Milliseconds));
        let hours = [2024123122.0, 2024123123.0, 2025010100.0, 2025010101.0];
        for others in [&[0.0, 1.7e9][..], &[2e8, 3e8], &[20240101.0], &hours] {
            assert_eq!(UnixUnit::suiting(others), None, "{others:?}");
        }
    }
}
