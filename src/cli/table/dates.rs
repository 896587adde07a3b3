//! Cells to dates, counted in days since 1970.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use itertools::iproduct;
use jiff::{Timestamp, civil, fmt::strtime};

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

/// Reads dates. The format that worked last is tried first, as a column seldom changes it.
struct DateReader {
    formats: Vec<String>,
}

impl DateReader {
    fn new(order: Option<Order>) -> Self {
        let ordered: &[&str] = match order {
            None => &[],
            Some(Order::DayFirst) => &DAY_FIRST,
            Some(Order::MonthFirst) => &MONTH_FIRST,
        };
        Self {
            formats: iproduct!(ordered.iter().chain(&PLAIN), TIMES)
                .map(|(date, time)| format!("{date}{time}"))
                .collect(),
        }
    }

    /// The days, and whether the cell names its offset from UTC.
    fn read(&mut self, cell: &str) -> Option<(f64, bool)> {
        let since_1970 = |moment: civil::DateTime| {
            moment.duration_since(civil::date(1970, 1, 1).into()).as_secs_f64() / SECONDS_A_DAY
        };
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

/// A month such as 2024-12 as its first day. Any other cell stays as it is.
pub(super) fn with_day(cell: &str) -> Cow<'_, str> {
    match cell.as_bytes() {
        [_, _, _, b'0'..=b'9', b'-', _, _] => format!("{cell}-01").into(),
        _ => cell.into(),
    }
}

/// The moment so many `days` after 1970, as ISO writes it. It has the time of day unless that is midnight.
pub(in crate::cli) fn written(days: f64) -> Option<String> {
    let moment = Timestamp::from_millisecond((days * SECONDS_A_DAY * 1e3).round() as i64).ok()?;
    let text = moment.strftime("%Y-%m-%d %H:%M:%S%.f").to_string();
    Some(text.trim_end_matches(" 00:00:00").to_owned())
}

/// The column as days, if it holds dates. With no order `given`, day and month are told apart only
/// if just one order reads every cell.
pub(super) fn parse(text: &Text, given: Option<Order>) -> Result<Option<Vec<f64>>> {
    let (first, subject) = text.each().next().context("the column is empty")?;
    // Most columns are plain numbers, and building the formats for each of thousands takes long.
    if first.parse::<f64>().is_ok() || !first.contains(|c: char| c.is_ascii_digit()) {
        return Ok(None);
    }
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
