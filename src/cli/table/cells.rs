//! Cells to numbers: decimal marks, groups of thousands, and dates.

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use itertools::Itertools;
use jiff::{Timestamp, civil};

use super::{Column, place};
use crate::cli::text::quoted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Mark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

pub(super) fn is_missing(cell: &str) -> bool {
    ["", "na", "n/a", "#n/a", "nan", "null"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}

fn number(cell: &str, mark: Mark) -> Option<f64> {
    let (decimal, thousands) = if mark == Mark::Point { ('.', ',') } else { (',', '.') };
    if !cell.contains(thousands)
        && let Ok(value) = cell.parse::<f64>()
    {
        return value.is_finite().then_some(value);
    }
    let cell = cell.replace('−', "-");
    let (whole, fraction) = cell.split_once(decimal).unwrap_or((&cell, ""));
    let groups = whole.split([thousands, ' ', '\u{a0}', '\u{202f}', '\'', '’']).collect_vec();
    let digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let lead = groups[0].trim_start_matches(['-', '+']);
    let grouped = (1..=3).contains(&lead.len())
        && digits(lead)
        && !lead.starts_with('0')
        && groups[1..].iter().all(|group| group.len() == 3 && digits(group));
    let plain = groups.concat() + if fraction.is_empty() { "" } else { "." } + fraction;
    plain.parse().ok().filter(|value: &f64| value.is_finite() && (groups.len() == 1 || grouped))
}

/// An ISO date or time as days since 1970, and whether it names its offset from UTC.
fn date(cell: &str) -> Option<(f64, bool)> {
    if cell.as_bytes().get(4) != Some(&b'-') {
        return None;
    }
    let (since, zoned) = match cell.parse::<Timestamp>() {
        Ok(moment) => (moment.as_duration(), true),
        Err(_) => (
            cell.parse::<civil::DateTime>().ok()?.duration_since(civil::date(1970, 1, 1).into()),
            false,
        ),
    };
    Some((since.as_secs_f64() / 86_400.0, zoned))
}

/// One column's cells, none of them missing.
pub(super) struct Text<'a> {
    pub position: usize,
    pub name: &'a str,
    pub cells: &'a StringRecord,
    pub lines: &'a [usize],
}

/// A column's decimal mark is the one `given`, else what its own cells show, else what the other
/// columns' show, else what goes with the delimiter.
pub(super) fn parse(columns: &[Text], given: Option<Mark>, delimiter: u8) -> Result<Vec<Column>> {
    let shown = columns.iter().map(Text::shown_mark).collect_vec();
    let common = shown.iter().flatten().copied().all_equal_value().ok();
    let parsed = columns.iter().zip(shown).map(|(text, shown)| {
        let first_date = text.cells.get(0).and_then(date);
        let values = match first_date {
            Some((_, zoned)) => text.dates(zoned)?,
            None => text.numbers(
                given.or(shown).or(common).map_or_else(|| text.usual_mark(delimiter), Ok)?,
            )?,
        };
        Ok(Column {
            position: text.position,
            name: text.name.to_owned(),
            is_date: first_date.is_some(),
            values,
        })
    });
    parsed.collect()
}

impl Text<'_> {
    fn each(&self) -> impl Iterator<Item = (&str, impl Fn() -> String)> {
        self.cells.iter().zip(self.lines).map(move |(cell, &line)| {
            (cell, move || format!("{}: {}", place(line, self.name), quoted(cell)))
        })
    }

    /// By the first cell that is a number under one mark only.
    fn shown_mark(&self) -> Option<Mark> {
        self.cells.iter().filter(|cell| cell.contains(['.', ','])).find_map(|cell| {
            [Mark::Point, Mark::Comma]
                .into_iter()
                .filter(|&mark| number(cell, mark).is_some())
                .exactly_one()
                .ok()
        })
    }

    fn usual_mark(&self, delimiter: u8) -> Result<Mark> {
        let (mark, other) = if delimiter == b';' { (Mark::Comma, '.') } else { (Mark::Point, ',') };
        for (cell, subject) in self.each().filter(|(cell, _)| cell.contains(other)) {
            if let (Some(one), Some(another)) =
                (number(cell, Mark::Point), number(cell, Mark::Comma))
            {
                bail!(
                    "{} could be {one} or {another}; pass --decimal point or --decimal comma",
                    subject()
                );
            }
        }
        Ok(mark)
    }

    fn numbers(&self, mark: Mark) -> Result<Vec<f64>> {
        let problem = |cell| match mark {
            Mark::Point if number(cell, Mark::Comma).is_some() => {
                "has a decimal comma, but the column's mark is a point"
            }
            Mark::Comma if number(cell, Mark::Point).is_some() => {
                "has a decimal point, but the column's mark is a comma"
            }
            _ if date(cell).is_some() => "is a date among numbers",
            _ => {
                "is not a finite number or an ISO date (2024-12-31); \
                correct it, or choose other columns"
            }
        };
        let parsed = self.each().map(|(cell, subject)| {
            number(cell, mark).with_context(|| format!("{} {}", subject(), problem(cell)))
        });
        parsed.collect()
    }

    fn dates(&self, zoned: bool) -> Result<Vec<f64>> {
        let parsed = self.each().map(|(cell, subject)| {
            let (days, has_offset) = date(cell).with_context(|| {
                format!("{} is not an ISO date (2024-12-31), as the cells above it are", subject())
            })?;
            ensure!(
                has_offset == zoned,
                "{}: give every time an offset from UTC, or none",
                subject()
            );
            Ok(days)
        });
        parsed.collect()
    }
}
