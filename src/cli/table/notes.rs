//! Cells that may not mean what they seem to.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, ensure};

use super::{FileTable, Group, Reading};
use crate::cli::names::folded;
use crate::cli::text::{note, quoted};

/// Refuses a spreadsheet's closing row of sums, which would otherwise pass for data.
pub(super) fn refuse_total(
    table: &FileTable,
    rows: &[usize],
    columns: &[(usize, Reading)],
) -> Result<()> {
    let Some((&last, above)) = rows.split_last() else { return Ok(()) };
    for column in 0..table.names().len() {
        let cell = table.cell(last, column);
        let says_total =
            ["total", "totals", "grand total", "sum"].contains(&folded(cell).trim_end_matches(':'));
        let is_label = || {
            columns.iter().any(|chosen| chosen.0 == column)
                && above.iter().any(|&row| table.cell(row, column) == cell)
        };
        ensure!(
            !says_total || is_label(),
            "line {} says {}, so it may be a sum and not data; delete the line, or reword that cell",
            table.lines()[last],
            quoted(cell)
        );
    }
    Ok(())
}

/// `North` and `NORTH` may be a slip, or two real groups. `kind` is what each is taken for.
pub(super) fn note_lookalikes(groups: &[Group], lines: &[usize], kind: &str) {
    let labels =
        groups.iter().filter_map(|group| Some((group.label.as_deref()?, lines[group.rows[0]])));
    let mut seen = HashMap::new();
    for (label, line) in labels {
        if let Some(other) = seen.insert(folded(label.trim_end_matches('.')), label) {
            note(format!(
                "{} on line {line} looks like {}, but is a {kind} of its own",
                quoted(label),
                quoted(other)
            ));
        }
    }
}

/// The columns in which NA has been met. Among labels it may be Namibia, or sodium.
#[derive(Default)]
pub(super) struct NaReadings(HashSet<usize>);

impl NaReadings {
    /// What to say of `cell`, if it is the first of its kind in a column of labels.
    pub fn first_in(
        &mut self,
        table: &FileTable,
        column: usize,
        reading: Reading,
        cell: &str,
    ) -> Option<String> {
        let holds_labels = || {
            matches!(reading, Reading::Labels | Reading::Ids | Reading::Factor)
                || table.holds_labels(column)
        };
        (self.0.insert(column) && holds_labels()).then(|| {
            format!(
                "{} in column {} was read as missing; if it is a real label, pass --keep-na",
                quoted(cell),
                quoted(&table.names()[column])
            )
        })
    }
}
