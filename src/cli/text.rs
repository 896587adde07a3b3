//! Numbers, users' text and tables, as they are shown.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use comfy_table::{CellAlignment, Table, presets::NOTHING};
use itertools::Itertools;

pub(super) use crate::error::printable;

static NOTES_ARE_MUTED: AtomicBool = AtomicBool::new(false);

/// Tells the user how the input was read.
pub(super) fn note(text: impl Display) {
    if !NOTES_ARE_MUTED.load(Ordering::Relaxed) {
        eprintln!("note: {text}");
    }
}

/// For the rest of the process.
pub(super) fn mute_notes() {
    NOTES_ARE_MUTED.store(true, Ordering::Relaxed);
}

/// A name or a cell within a message.
pub(super) fn quoted(text: &str) -> String {
    printable(&crate::error::quoted(text))
}

/// `value` to `digits` significant digits.
pub(super) fn rounded(value: f64, digits: usize) -> String {
    let value: f64 = format!("{value:.*e}", digits - 1).parse().unwrap_or(value);
    if value == 0.0 || (1e-4..1e9).contains(&value.abs()) {
        (value + 0.0).to_string()
    } else {
        format!("{value:e}")
    }
}

/// Such as "2 (lines 5, 9)".
pub(super) fn counted_lines(lines: &[usize]) -> String {
    const SHOWN: usize = 30;
    let list = lines.iter().take(SHOWN).join(", ");
    match lines.len() {
        0 => "none".to_owned(),
        1 => format!("1 (line {list})"),
        count => format!("{count} (lines {list}{})", if count > SHOWN { ", …" } else { "" }),
    }
}

/// Writes `rows` in columns: the first `left` flush left, and the rest flush right.
pub(super) fn aligned(rows: &[Vec<String>], left: usize, out: &mut dyn Write) -> io::Result<()> {
    let mut table = Table::new();
    table.load_preset(NOTHING).add_rows(rows);
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
        if column.index >= left {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.lines().try_for_each(|line| writeln!(out, "{}", line.trim_end()))
}
