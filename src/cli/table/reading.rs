//! Reading a table's chosen columns as numbers, dates or labels.

use anyhow::{Result, anyhow, bail, ensure};
use itertools::{Itertools, izip};

use super::cells::{self, Stored, Text};
use super::dates::{self, Compact};
use super::frame::{Frame, FrameColumn, Values};
use super::{FileTable, elapsed, map_rows, notes, place};
use crate::cli::text::{counted_lines, note, quoted};

/// What a column may hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::cli) enum Reading {
    /// Numbers, dates or booleans.
    Numbers,
    /// Those, of which a missing one is NaN and does not cost its row.
    WithGaps,
    /// Numbers or dates. Being times, cells such as 20241231 are dates.
    Times,
    /// Numbers or, if it is made of words, labels.
    Either,
    /// Numbers if every cell is one, and otherwise labels.
    Factor,
    Labels,
    /// Labels, in order of value if they are all numbers.
    Ids,
}

impl FileTable<'_> {
    /// Reads the `chosen` columns, and sorts the rows by the labels of the `group` column and the `clusters`'.
    pub fn read(
        &self,
        chosen: &[(usize, Reading)],
        group: Option<usize>,
        clusters: &[usize],
    ) -> Result<Frame> {
        let chosen = chosen.iter().copied().unique_by(|&(column, _)| column).collect_vec();
        let labelled = group.iter().chain(clusters).map(|&column| (column, Reading::Labels));
        let all = chosen.iter().copied().chain(labelled).collect_vec();
        let (rows, skipped) = self.complete_rows(&all)?;
        notes::refuse_total(self, &rows, &all)?;
        let lines = rows.iter().map(|&row| self.lines()[row]).collect_vec();
        let text = |column| self.text(column, &rows, &lines);

        // A column's decimal mark is the one given, else what its own cells show, else what the
        // other columns' show, else what goes with the delimiter.
        let shown = chosen.iter().map(|&(column, _)| match self.stored(column) {
            Stored::Numbers => None,
            _ => cells::shown_mark(rows.iter().map(|&row| self.cell(row, column))),
        });
        let shown = shown.collect_vec();
        let common = shown.iter().flatten().copied().all_equal_value().ok();
        let columns = chosen.iter().zip(shown).map(|(&(position, reading), shown)| {
            let values =
                self.values(&text(position), reading, self.source.decimal.or(shown).or(common))?;
            Ok(FrameColumn { position, name: self.names()[position].clone(), values })
        });
        let columns = columns.collect::<Result<_>>()?;
        let (group, clusters) = (group.map(text), clusters.iter().copied().map(text).collect_vec());
        Ok(Frame::new(columns, group, &clusters, rows, &lines, skipped))
    }

    /// The decimal mark that a flag has set.
    pub fn given_mark(&self) -> Option<cells::Mark> {
        self.source.decimal
    }

    /// One row of the column at `position`, which has a `cell` that was typed in a flag.
    pub fn constant(&self, position: usize, cell: &str, reading: Reading) -> Result<FrameColumn> {
        ensure!(!cell.is_empty(), "the value is missing");
        let name = self.names()[position].clone();
        let text = Text {
            name: &name,
            cells: vec![cell],
            lines: &[self.header.line],
            stored: Stored::Untyped,
        };
        let values = self.values(
            &text,
            reading,
            self.source.decimal.or(cells::shown_mark([cell].into_iter())),
        );
        // The reader's own message would blame a line of the file.
        let values = values.map_err(|_| {
            anyhow!("the value must be a plain number such as 1234.5, or a date such as 2024-12-31")
        })?;
        Ok(FrameColumn { position, name, values })
    }

    fn values(&self, text: &Text, reading: Reading, mark: Option<cells::Mark>) -> Result<Values> {
        let is_labels = match reading {
            Reading::Numbers | Reading::Times => false,
            Reading::WithGaps => return self.with_gaps(text, mark),
            Reading::Either => text.holds_labels(),
            Reading::Factor => {
                text.stored == Stored::Text || !text.cells.iter().all(|cell| cells::is_number(cell))
            }
            Reading::Labels => true,
            Reading::Ids => return Ok(Values::ids(text)),
        };
        if is_labels {
            if reading == Reading::Either && text.has_numbers_as_text() {
                note(format!(
                    "column {} has numbers that are stored as text, and is read as labels",
                    quoted(text.name)
                ));
            }
            return Ok(Values::labels(text));
        }
        let compact = self.source.compact.or((reading == Reading::Times).then_some(Compact::Dates));
        if let Some(days) = dates::parse(text, self.source.dates, compact)? {
            return Ok(Values::Dates(days));
        }
        if let Some(numbers) = text.booleans().or(elapsed::hours(text)?) {
            return Ok(Values::Numbers(numbers));
        }
        let mark = match text.stored {
            Stored::Numbers => text.typed_mark()?,
            _ => mark.map_or_else(|| text.usual_mark(self.header.delimiter), Ok)?,
        };
        text.numbers(mark, reading == Reading::Either).map(Values::Numbers)
    }

    fn with_gaps(&self, text: &Text, mark: Option<cells::Mark>) -> Result<Values> {
        let present = text.cells.iter().positions(|cell| !self.missing.covers(cell)).collect_vec();
        ensure!(!present.is_empty(), "column {} has no values", quoted(text.name));
        let (cells, lines): (Vec<_>, Vec<_>) =
            present.iter().map(|&row| (text.cells[row], text.lines[row])).unzip();
        let known = Text { cells, lines: &lines, ..*text };
        let Values::Numbers(numbers) = self.values(&known, Reading::Numbers, mark)? else {
            bail!("column {} holds dates, and not numbers", quoted(text.name));
        };
        let mut all = vec![f64::NAN; text.cells.len()];
        present.into_iter().zip(numbers).for_each(|(row, number)| all[row] = number);
        Ok(Values::Numbers(all))
    }

    /// The rows that have a value in each of `columns`, and the lines of the others if they may be skipped.
    fn complete_rows(&self, columns: &[(usize, Reading)]) -> Result<(Vec<usize>, Vec<usize>)> {
        let (missing, mut rows, mut skipped) = (&self.missing, Vec::new(), Vec::new());
        let mut doubts = notes::NaReadings::default();
        let first_gap = |row| {
            columns.iter().find(|(column, reading)| {
                *reading != Reading::WithGaps && missing.covers(self.cell(row, *column))
            })
        };
        for (row, &line, gap) in izip!(0.., self.lines(), map_rows(self.lines().len(), first_gap)) {
            let Some(&(column, reading)) = gap else {
                rows.push(row);
                continue;
            };
            let (cell, name) = (self.cell(row, column), &self.names()[column]);
            let doubt = missing
                .is_usual(cell)
                .then(|| doubts.first_in(self, column, reading, cell))
                .flatten();
            if !missing.skip_missing {
                let doubt = doubt.map_or(String::new(), |doubt| format!(". {doubt}"));
                bail!(
                    "{}: the value is missing ({}); fill it in, or pass --skip-missing to leave such rows out{doubt}",
                    place(line, name),
                    quoted(cell)
                );
            }
            doubt.iter().for_each(note);
            skipped.push(line);
        }
        ensure!(
            !rows.is_empty(),
            "there is no complete row below the header on line {}",
            self.header.line
        );
        if !skipped.is_empty() {
            note(format!("rows left out for missing values: {}", counted_lines(&skipped)));
        }
        Ok((rows, skipped))
    }
}
