//! Cells to numbers: decimal marks, groups of thousands, and booleans.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::{dates, elapsed, map_rows, place};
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

/// Whether fewer than half of `cells` are like numbers. It reads no more of them than settles that.
fn are_mostly_words(cells: &[&str]) -> bool {
    let half = cells.len().div_ceil(2);
    cells.iter().filter(|cell| is_like_number(cell)).take(half).count() < half
}

fn boolean(cell: &str) -> Option<f64> {
    ["false", "true"]
        .iter()
        .position(|word| cell.eq_ignore_ascii_case(word))
        .map(|value| value as f64)
}

/// The mark of the first of `cells` that is a number under one mark only.
pub(super) fn shown_mark<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Mark> {
    cells.filter(|cell| cell.contains(['.', ','])).find_map(|cell| {
        let marks = [Mark::Point, Mark::Comma].into_iter();
        marks.filter(|&mark| number(cell, mark).is_some()).exactly_one().ok()
    })
}

/// What a file's own types say of a column.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Stored {
    /// Nothing that its cells' spelling does not show.
    #[default]
    Untyped,
    /// It has numbers, which are spelled with a decimal point.
    Numbers,
    /// Every cell is text, even if it looks like a number.
    Text,
}

/// One column's cells, none of them missing.
pub(super) struct Text<'a> {
    pub name: &'a str,
    pub cells: Vec<&'a str>,
    pub lines: &'a [usize],
    pub stored: Stored,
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
        let Some(first) = self.cells.first() else { return false };
        let is_worded = match self.stored {
            // Few writers give dates a type.
            Stored::Text => !dates::may_be_date(first) && !elapsed::is_elapsed(first),
            _ => {
                are_mostly_words(&self.cells)
                    && are_mostly_words(&self.cells.iter().copied().unique().collect_vec())
                    && !dates::is_date(first)
            }
        };
        is_worded && self.booleans().is_none()
    }

    pub fn has_numbers_as_text(&self) -> bool {
        self.stored == Stored::Text && self.cells.iter().all(|cell| is_number(cell))
    }

    pub fn booleans(&self) -> Option<Vec<f64>> {
        self.cells.iter().map(|cell| boolean(cell)).collect()
    }

    /// That of a column of typed numbers, among which only a cell of text can have a comma.
    pub fn typed_mark(&self) -> Result<Mark> {
        match self.each().find(|(cell, _)| cell.contains(',') && is_number(cell)) {
            Some((_, subject)) => {
                bail!("{} is stored as text among numbers; type it in as a number", subject())
            }
            None => Ok(Mark::Point),
        }
    }

    /// The mark of a column whose cells do not show one. It is a point, unless a cell may as well be in thousands.
    pub fn usual_mark(&self, delimiter: u8) -> Result<Mark> {
        // Beside 950, 1.026 is likelier a thousand than a number that alone has three decimals.
        let is_hundreds = |cell: &&str| {
            cell.parse().is_ok_and(|whole: i64| (100..1000).contains(&whole.unsigned_abs()))
        };
        let doubts_points = delimiter == b';' || self.cells.iter().any(is_hundreds);
        let is_in_doubt = |cell: &str| cell.contains(',') || doubts_points && cell.contains('.');
        for (cell, subject) in self.each().filter(|(cell, _)| is_in_doubt(cell)) {
            if let (Some(one), Some(another)) =
                (number(cell, Mark::Point), number(cell, Mark::Comma))
            {
                bail!(
                    "{} could be {one} or {another}; pass --decimal point or --decimal comma",
                    subject()
                );
            }
        }
        Ok(Mark::Point)
    }

    /// If it `may_be_labels`, a refusal says how to have it taken for a factor.
    pub fn numbers(&self, mark: Mark, may_be_labels: bool) -> Result<Vec<f64>> {
        let problem = |row: usize, cell: &str| {
            match mark {
            Mark::Point if number(cell, Mark::Comma).is_some() => {
                "has a decimal comma, but the column's mark is a point".to_owned()
            }
            Mark::Comma if number(cell, Mark::Point).is_some() => {
                "has a decimal point, but the column's mark is a comma".to_owned()
            }
            _ if dates::is_date(cell) => "is a date among numbers".to_owned(),
            _ if dates::has_short_year(cell) => {
                "may be a date with a year of two digits, which leaves its century and its order in doubt; save the dates with four".to_owned()
            }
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
        }
        };
        let numbers =
            map_rows(self.cells.len(), |row| number(self.cells[row], mark).unwrap_or(f64::NAN));
        if let Some(row) = numbers.iter().position(|number| number.is_nan()) {
            let cell = self.cells[row];
            bail!("{}: {} {}", place(self.lines[row], self.name), quoted(cell), problem(row, cell));
        }
        Ok(numbers)
    }
}

fn missing_flag(cell: &str) -> String {
    format!("--missing {} --skip-missing", quoted(cell))
}
