//! Cells to dates, counted in days since 1970.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use jiff::{Timestamp, civil, fmt::strtime, tz::Offset};

use super::cells::Text;
use crate::cli::text::{note, quoted};

/// Dates that can be read in only one way, apart from ISO's own.
const PLAIN: [&str; 12] = [
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y-%m-%d",
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d. %B %Y",
    "%d%b%Y",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%B %d %Y",
];
const DAY_FIRST: [&str; 3] = ["%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"];
const MONTH_FIRST: [&str; 3] = ["%m/%d/%Y", "%m.%d.%Y", "%m-%d-%Y"];
/// A whole month stands for its first day.
const MONTHS: [&str; 3] = ["%Y-%m", "%Y/%m", "%m/%Y"];
const SHORT_YEARS: [&str; 3] = ["%d-%b-%y", "%d %b %y", "%b-%y"];
/// Dates and times with no separators. One that ends in its hour has the length of a Unix time, and is not among them.
const COMPACT: [(usize, &str); 3] = [(8, "%Y%m%d"), (12, "%Y%m%d%H%M"), (14, "%Y%m%d%H%M%S")];
const COMPACT_YEARS: std::ops::Range<i16> = 1800..2200;
const TIMES: [&str; 5] = ["", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p"];
/// An earlier year is one that was written with two digits, whose century is unknown.
const FIRST_YEAR: i16 = 1000;
const SECONDS_A_DAY: f64 = 86_400.0;

/// Which comes first in a date such as 01/02/2024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Order {
    /// 31/12/2024
    DayFirst,
    /// 12/31/2024
    MonthFirst,
}

/// What cells such as 20241231 are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Compact {
    Dates,
    Numbers,
}

fn since_1970(moment: civil::DateTime) -> f64 {
    moment.duration_since(civil::date(1970, 1, 1).into()).as_secs_f64() / SECONDS_A_DAY
}

fn compact_date(cell: &str) -> Option<civil::DateTime> {
    let (_, format) = COMPACT.iter().find(|(length, _)| cell.len() == *length)?;
    let is_digits = cell.bytes().all(|byte| byte.is_ascii_digit());
    let moment = is_digits.then(|| civil::DateTime::strptime(format, cell).ok())??;
    COMPACT_YEARS.contains(&moment.year()).then_some(moment)
}

pub(super) fn are_compact(cells: &[&str]) -> bool {
    !cells.is_empty() && cells.iter().all(|cell| compact_date(cell).is_some())
}

fn month(cell: &str) -> Option<civil::Date> {
    let parsed = MONTHS.iter().find_map(|format| strtime::parse(format, cell).ok())?;
    civil::Date::new(parsed.year().filter(|&year| year >= FIRST_YEAR)?, parsed.month()?, 1).ok()
}

/// Each of the `dates`, with each form of the time of day.
fn with_times(dates: impl Iterator<Item = impl std::fmt::Display>) -> Vec<String> {
    dates.flat_map(|date| TIMES.map(|time| format!("{date}{time}"))).collect()
}

/// Reads dates. The format that worked last is tried first, as a column seldom changes it.
struct DateReader {
    formats: Vec<&'static str>,
}

impl DateReader {
    fn new(order: Option<Order>) -> Self {
        // The search for a header makes a reader for every cell, so the formats are made only once.
        static FORMATS: LazyLock<[Vec<String>; 3]> = LazyLock::new(|| {
            [&PLAIN[..], &DAY_FIRST, &MONTH_FIRST].map(|dates| with_times(dates.iter()))
        });
        let [plain, day_first, month_first] = &*FORMATS;
        let ordered: &[String] = match order {
            None => &[],
            Some(Order::DayFirst) => day_first,
            Some(Order::MonthFirst) => month_first,
        };
        Self { formats: ordered.iter().chain(plain).map(String::as_str).collect() }
    }

    /// The days, and whether the cell names its offset from UTC.
    fn read(&mut self, cell: &str) -> Option<(f64, bool)> {
        if let Some(first) = (cell.len() <= "2024-12".len()).then(|| month(cell)).flatten() {
            return Some((since_1970(first.into()), false));
        }
        if cell.as_bytes().get(4) == Some(&b'-') {
            if let Ok(moment) = cell.parse::<Timestamp>() {
                return Some((moment.as_duration().as_secs_f64() / SECONDS_A_DAY, true));
            } else if let Ok(moment) = cell.parse() {
                return Some((since_1970(moment), false));
            }
        }
        let (place, moment) = self.formats.iter().enumerate().find_map(|(place, format)| {
            let moment = strtime::parse(format, cell).ok()?.to_datetime().ok()?;
            (moment.year() >= FIRST_YEAR).then_some((place, moment))
        })?;
        self.formats.swap(0, place);
        Some((since_1970(moment), false))
    }
}

pub(super) fn is_date(cell: &str) -> bool {
    DateReader::new(None).read(cell).is_some()
}

/// Whether `cell` is a date with its day and month in either order.
pub(super) fn may_be_date(cell: &str) -> bool {
    [Order::DayFirst, Order::MonthFirst]
        .into_iter()
        .any(|order| DateReader::new(Some(order)).read(cell).is_some())
}

/// Whether `cell` would be a date if its year had four digits.
pub(super) fn has_short_year(cell: &str) -> bool {
    static FORMATS: LazyLock<Vec<String>> = LazyLock::new(|| {
        let numeric = DAY_FIRST.iter().chain(&MONTH_FIRST).map(|format| format.replace("%Y", "%y"));
        with_times(numeric.chain(SHORT_YEARS.map(str::to_owned)))
    });
    FORMATS.iter().any(|format| strtime::parse(format, cell).is_ok())
}

/// A `moment` as ISO writes it. It has the time of day unless that is midnight.
pub(super) fn spelled(moment: civil::DateTime) -> String {
    moment.strftime("%Y-%m-%d %H:%M:%S%.f").to_string().trim_end_matches(" 00:00:00").to_owned()
}

/// The moment so many `days` after 1970, as ISO writes it.
pub(in crate::cli) fn written(days: f64) -> Option<String> {
    let moment = Timestamp::from_millisecond((days * SECONDS_A_DAY * 1e3).round() as i64).ok()?;
    Some(spelled(Offset::UTC.to_datetime(moment)))
}

/// The column as days, if it holds dates. With no order `given`, day and month are told apart only
/// if just one order reads every cell.
pub(super) fn parse(
    text: &Text,
    given: Option<Order>,
    compact: Option<Compact>,
) -> Result<Option<Vec<f64>>> {
    let (first, subject) = text.each().next().context("the column is empty")?;
    if compact != Some(Compact::Numbers) && are_compact(&text.cells) {
        ensure!(
            compact.is_some(),
            "{} looks like a date, as does every cell of its column; pass --compact dates, or --compact numbers",
            subject()
        );
        return Ok(text.cells.iter().map(|cell| compact_date(cell).map(since_1970)).collect());
    }
    // Most columns are plain numbers, and trying every format on each of thousands takes long.
    if first.parse::<f64>().is_ok() || !first.contains(|c: char| c.is_ascii_digit()) {
        return Ok(None);
    }
    let is_season = |cell: &&str| {
        month(cell).is_some_and(|first| (first.year() + 1) % 100 == i16::from(first.month()))
    };
    ensure!(
        !text.cells.iter().all(is_season) || text.cells.iter().all_equal(),
        "{} could be a month, or a season that spans two years; for labels, put the column in factor() in --formula",
        subject()
    );
    if DateReader::new(given).read(first).is_some() {
        return read_all(text, given).map(Some);
    }
    if given.is_some() {
        return Ok(None);
    }
    let (order, days) = match [Order::DayFirst, Order::MonthFirst]
        .map(|order| read_all(text, Some(order)))
    {
        [Ok(one), Ok(other)] if one != other => bail!(
            "{} could have the day or the month first; pass --dates day-first or --dates month-first",
            subject()
        ),
        [Ok(days), _] => ("day", days),
        [_, Ok(days)] => ("month", days),
        _ => return Ok(None),
    };
    note(format!("the dates of {} were read with the {order} first", quoted(text.name)));
    Ok(Some(days))
}

fn read_all(text: &Text, order: Option<Order>) -> Result<Vec<f64>> {
    let (mut reader, mut zoned) = (DateReader::new(order), None);
    let parsed = text.each().map(|(cell, subject)| {
        let (days, has_offset) = reader.read(cell).with_context(|| {
            format!("{} is not an ISO date (2024-12-31) or another that can be read, as the cells above it are", subject())
        })?;
        ensure!(has_offset == *zoned.get_or_insert(has_offset), "{}: give every time an offset from UTC, or none", subject());
        Ok(days)
    });
    parsed.collect()
}
