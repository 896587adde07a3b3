//! Writing CSV that a spreadsheet shows as it is meant.

use std::collections::HashSet;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

use super::text::printable;

/// Quotes keep a label whole in spreadsheets that would split it at a semicolon.
pub(super) fn writer<W: Write>(out: W) -> csv::Writer<W> {
    csv::WriterBuilder::new().quote_style(csv::QuoteStyle::NonNumeric).from_writer(out)
}

/// A user's `text` in a form that a spreadsheet does not take for a formula.
pub(super) fn inert(text: &str) -> String {
    let starts_formula =
        text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let is_number = text.replace(',', "").parse::<f64>().is_ok_and(f64::is_finite);
    format!("{}{}", if starts_formula && !is_number { "'" } else { "" }, printable(text))
}

/// Every digit of `number`, or nothing.
pub(super) fn number(number: impl Into<Option<f64>>) -> String {
    number.into().map_or(String::new(), |number| format!("{number:?}"))
}

/// The heading of an input's column. One that is `taken` by a result gets a suffix.
pub(super) fn heading(name: &str, taken: &HashSet<&str>) -> String {
    inert(&if taken.contains(name) { format!("{name}_input") } else { name.to_owned() })
}

pub(super) fn save(path: &Path, contents: &[u8]) -> Result<()> {
    std::fs::write(path, contents).with_context(|| format!("cannot write {}", path.display()))
}
