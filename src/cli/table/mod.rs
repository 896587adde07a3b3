//! A table as people save it, read into numbers and labels. What is in doubt is refused by line and column.

mod cells;
mod dates;
mod elapsed;
mod expansion;
mod frame;
mod header_search;
mod layout;
mod missing;
mod notes;
mod parquet;
mod reading;
mod rows;
mod source;
mod spellings;
mod workbook;

use anyhow::{Result, anyhow, ensure};
use itertools::Itertools;
use rayon::prelude::*;

use super::libsvm::is_libsvm;
use super::names;
use super::text::{note, quoted};
use cells::{Stored, Text};
use dates::Compact;
pub(super) use dates::written as written_date;

pub(super) use frame::{Frame, FrameColumn, Group, column_of_numbers};
use header_search::DELIMITERS;
use layout::{Body, Header};
use missing::Missing;
pub(super) use reading::Reading;
pub(super) use source::{Contents, Source, is_json};

/// A column of labels only names the rows if more than this fraction of its cells differ.
const MOSTLY_DISTINCT: f64 = 0.75;

/// A table whose header and rows have been found.
pub(super) struct FileTable<'a> {
    source: &'a Source,
    header: Header,
    body: Body,
    /// How the file stores each column. Empty for text.
    stored: Vec<Stored>,
    missing: Missing,
}

impl Source {
    /// Reads the file. Its header is the row that has the `landmark` column, if one is named.
    pub fn open(&self, landmark: Option<&str>) -> Result<FileTable<'_>> {
        self.table(self.contents()?, landmark)
    }

    /// The same, given the file's `contents`.
    pub fn table(&self, contents: Contents, landmark: Option<&str>) -> Result<FileTable<'_>> {
        match contents {
            Contents::Text(text) => {
                ensure!(
                    !is_json(&text),
                    "the file is JSON, and not a table with a row on each line"
                );
                self.parse(&text, &DELIMITERS, landmark).map_err(|error| match is_libsvm(&text) {
                    true => anyhow!(
                        "the file is in LIBSVM's format, and has no named columns. Fit it with neither --target nor --formula, and predict from a model of that fit"
                    ),
                    false => error,
                })
            }
            Contents::Sheet(sheet) => {
                let table = self.parse(&sheet.text, &[workbook::DELIMITER], landmark)?;
                Ok(FileTable { stored: sheet.stored_below(table.header.line), ..table })
            }
            Contents::Parquet(parquet::ParquetTable { names, body, stored }) => {
                // It has nulls of its own, so its text NA is a label.
                let (header, missing) = (Header::of_columns(names), self.missing.keeping_na());
                Ok(FileTable { source: self, header, body, stored, missing })
            }
        }
    }

    fn parse(
        &self,
        text: &str,
        delimiters: &[u8],
        landmark: Option<&str>,
    ) -> Result<FileTable<'_>> {
        let mut header = match self.columns.is_empty() {
            true => Header::find(text, delimiters, landmark.unwrap_or_default())?,
            false => Header::given(text, delimiters, &self.columns)?,
        };
        // Rows that do not fit the wrong header would hide that it is the wrong one.
        landmark.map(|landmark| resolve(&header.names, landmark)).transpose()?;
        let body = header.body(text)?;
        if header.has_title {
            note(format!("the header is on line {}; the lines above it are not used", header.line));
        }
        Ok(FileTable {
            source: self,
            header,
            body,
            stored: Vec::new(),
            missing: self.missing.clone(),
        })
    }
}

/// The columns that `list` names: one, or else several with commas between.
fn resolve(known: &[String], list: &str) -> Result<Vec<usize>> {
    match names::find("column", list, known) {
        Ok(column) => Ok(vec![column]),
        Err(_) => list.split(',').map(|name| names::find("column", name, known)).collect(),
    }
}

impl FileTable<'_> {
    pub fn names(&self) -> &[String] {
        &self.header.names
    }

    /// Each row's line in the file.
    pub fn lines(&self) -> &[usize] {
        &self.body.lines
    }

    pub fn cell(&self, row: usize, column: usize) -> &str {
        self.body.cell(row, column)
    }

    pub fn column(&self, name: &str) -> Result<usize> {
        names::find("column", name, self.names())
    }

    pub fn optional(&self, name: &Option<String>) -> Result<Option<usize>> {
        name.as_deref().map(|name| self.column(name)).transpose()
    }

    /// Each of `lists` is a column's name, or else several with commas between.
    pub fn columns(&self, lists: &[String]) -> Result<Vec<usize>> {
        lists.iter().map(|list| resolve(self.names(), list)).flatten_ok().collect()
    }

    /// The columns that are not `taken`, without those that can explain nothing.
    pub fn other_columns(&self, taken: &[usize]) -> Vec<usize> {
        let is_used = |&column: &usize| {
            let Some(reason) = self.reason_to_leave_out(column) else { return true };
            match self.names()[column].as_str() {
                "" => note(format!("column {} has no name, and is not used", column + 1)),
                name => note(format!("column {} {reason}, and is not used", quoted(name))),
            }
            false
        };
        (0..self.names().len()).filter(|column| !taken.contains(column)).filter(is_used).collect()
    }

    fn reason_to_leave_out(&self, column: usize) -> Option<&'static str> {
        match (0..self.lines().len()).map(|row| self.cell(row, column)).all_equal_value() {
            Ok("") => Some("is empty"),
            Ok(_) if self.text(column, &[0], &[]).holds_labels() => Some("has only one label"),
            _ if !self.names_rows(column) => None,
            _ if self.present(column).has_numbers_as_text() => {
                Some("has numbers that are stored as text")
            }
            _ => Some("only names the rows"),
        }
    }

    /// Whether `column` is the index that R or pandas wrote, or has a word of its own for most rows.
    fn names_rows(&self, column: usize) -> bool {
        let name = self.names()[column].to_lowercase();
        let numbered =
            |prefix| name.strip_prefix(prefix).is_some_and(|rest| rest.parse::<f64>().is_ok());
        ["", "rownames", "row.names", "__index_level_0__"].contains(&name.as_str())
            || numbered("unnamed: ")
            || numbered("...")
            || self.has_distinct_words(column)
    }

    fn has_distinct_words(&self, column: usize) -> bool {
        let text = self.present(column);
        text.holds_labels()
            && text.cells.iter().unique().count() as f64
                > MOSTLY_DISTINCT * self.lines().len() as f64
    }

    /// Whether `column` starts with a date, or holds only dates that have no separators.
    pub fn is_dated(&self, column: usize) -> bool {
        let cells = self.present(column).cells;
        cells.first().is_some_and(|first| dates::may_be_date(first) || dates::has_short_year(first))
            || self.source.compact != Some(Compact::Numbers) && dates::are_compact(&cells)
    }

    /// The last cell of `column` that is a number.
    pub fn last_number(&self, column: usize) -> Option<f64> {
        (0..self.lines().len()).rev().find_map(|row| cells::any_number(self.cell(row, column)))
    }

    pub fn holds_labels(&self, column: usize) -> bool {
        self.present(column).holds_labels()
    }

    /// The cells of `column` that are not missing, without their lines.
    fn present(&self, column: usize) -> Text<'_> {
        let cell = |row| Some(self.cell(row, column)).filter(|cell| !self.missing.covers(cell));
        let cells = map_rows(self.lines().len(), cell).into_iter().flatten().collect();
        Text { cells, ..self.text(column, &[], &[]) }
    }

    /// The first column that has a word of its own for most rows.
    pub fn row_names(&self) -> Option<usize> {
        (0..self.names().len()).find(|&column| self.has_distinct_words(column))
    }

    fn text<'t>(&'t self, column: usize, rows: &[usize], lines: &'t [usize]) -> Text<'t> {
        Text {
            name: &self.names()[column],
            cells: map_rows(rows.len(), |place| self.cell(rows[place], column)),
            lines,
            stored: self.stored(column),
        }
    }

    fn stored(&self, column: usize) -> Stored {
        self.stored.get(column).copied().unwrap_or_default()
    }
}

/// `work` on each of so many rows, on all cores if they are many.
fn map_rows<T: Send>(count: usize, work: impl Fn(usize) -> T + Send + Sync) -> Vec<T> {
    /// Fewer are done sooner than a thread wakes.
    const ROWS_A_TASK: usize = 1 << 13;
    match count < 2 * ROWS_A_TASK {
        true => (0..count).map(work).collect(),
        false => (0..count).into_par_iter().with_min_len(ROWS_A_TASK).map(work).collect(),
    }
}

fn place(line: usize, column: &str) -> String {
    format!("line {line}, column {}", quoted(column))
}
