//! Cells to numbers: decimal marks, groups of thousands, and booleans.

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use super::{dates, place};
use crate::cli::text::quoted;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(in crate::cli) enum Mark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

pub(super) fn number(cell: &str, mark: Mark) -> Option<f64> {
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

/// Under whichever mark reads it.
pub(super) fn any_number(cell: &str) -> Option<f64> {
    number(cell, Mark::Point).or_else(|| number(cell, Mark::Comma))
}

pub(super) fn is_number(cell: &str) -> bool {
    any_number(cell).is_some()
}

/// Whether `cell` is a number, or may be one with a unit, a currency or a bound, as `5 kg` and `<0.1`.
fn is_like_number(cell: &str) -> bool {
    cell.trim_start_matches(|c: char| !c.is_alphanumeric())
        .starts_with(|c: char| c.is_ascii_digit())
}

fn boolean(cell: &str) -> Option<f64> {
    ["false", "true"]
        .iter()
        .position(|word| cell.eq_ignore_ascii_case(word))
        .map(|value| value as f64)
}

/// One column's cells, none of them missing.
pub(super) struct Text<'a> {
    pub name: &'a str,
    pub cells: Vec<&'a str>,
    pub lines: &'a [usize],
}

impl Text<'_> {
    /// Each cell, with the words that name it in a message.
    pub fn each(&self) -> impl Iterator<Item = (&str, impl Fn() -> String)> {
        self.cells.iter().zip(self.lines).map(move |(&cell, &line)| {
            (cell, move || format!("{}: {}", place(line, self.name), quoted(cell)))
        })
    }

    /// Whether it is made of words. A few stray ones among numbers do not make it so, however often
    /// they come: most of its rows, and most of its distinct cells, must be words.
    pub fn holds_labels(&self) -> bool {
        let is_mostly_words = |cells: &[&str]| {
            2 * cells.iter().filter(|cell| is_like_number(cell)).count() < cells.len()
        };
        is_mostly_words(&self.cells)
            && is_mostly_words(&self.cells.iter().copied().unique().collect_vec())
            && self.booleans().is_none()
            && !dates::is_date(self.cells[0])
    }

    pub fn booleans(&self) -> Option<Vec<f64>> {
        self.cells.iter().map(|cell| boolean(cell)).collect()
    }

    /// The mark of the first cell that is a number under one mark only.
    pub fn shown_mark(&self) -> Option<Mark> {
        self.cells.iter().filter(|cell| cell.contains(['.', ','])).find_map(|cell| {
            [Mark::Point, Mark::Comma]
                .into_iter()
                .filter(|&mark| number(cell, mark).is_some())
                .exactly_one()
                .ok()
        })
    }

    /// The mark that goes with `delimiter`, unless a cell would be another number under the other.
    pub fn usual_mark(&self, delimiter: u8) -> Result<Mark> {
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

    /// If it `may_be_labels`, a refusal says how to have it taken for a factor.
    pub fn numbers(&self, mark: Mark, may_be_labels: bool) -> Result<Vec<f64>> {
        let problem = |row: usize, cell: &str| match mark {
            Mark::Point if number(cell, Mark::Comma).is_some() => {
                "has a decimal comma, but the column's mark is a point".to_owned()
            }
            Mark::Comma if number(cell, Mark::Point).is_some() => {
                "has a decimal point, but the column's mark is a comma".to_owned()
            }
            _ if dates::is_date(cell) => "is a date among numbers".to_owned(),
            _ if row == 0
                && !cell.contains(|c: char| c.is_ascii_digit() || c == '#')
                && cell.parse::<f64>().is_err()
                && self.cells.len() > 1
                && self.cells[1..].iter().all(|cell| is_number(cell)) =>
            {
                format!(
                    "is not a number, and the line looks like units; if so, delete it. If the cell marks a missing value, pass {}",
                    missing_flag(cell)
                )
            }
            _ => format!(
                "is not a finite number or a date such as 2024-12-31; correct it or, if it marks a missing value, pass {}{}",
                missing_flag(cell),
                if may_be_labels
                    && self.cells.iter().filter(|cell| !is_number(cell)).nth(1).is_some()
                {
                    ". For a column of labels, put its name in factor() in --formula"
                } else {
                    ""
                }
            ),
        };
        let parsed = self.each().enumerate().map(|(row, (cell, subject))| {
            number(cell, mark).with_context(|| format!("{} {}", subject(), problem(row, cell)))
        });
        parsed.collect()
    }
}

fn missing_flag(cell: &str) -> String {
    format!("--missing {} --skip-missing", quoted(cell))
}
