//! Where a table's header and rows are.

use anyhow::{Context, Result, ensure};
use csv::{ReaderBuilder, StringRecord, Trim};
use itertools::Itertools;

use crate::cli::names::folded;

/// Of equally good ones the first is taken, so that one column of decimal commas stays whole.
const DELIMITERS: [u8; 4] = *b"\t;|,";
const ROWS_SEARCHED: usize = 50;

/// A row that is not blank.
pub(super) struct Row {
    /// Where it starts, as an editor counts.
    pub line: usize,
    pub cells: StringRecord,
    unclosed_quote: bool,
}

impl Row {
    /// Empty beyond the row's end, as spreadsheets leave such cells out.
    pub fn cell(&self, column: usize) -> &str {
        let cell = self.cells.get(column).unwrap_or_default();
        // A space after the delimiter hides the quotes from the parser.
        cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
    }

    /// Up to the last cell that is filled.
    fn width(&self) -> usize {
        self.cells.len() - self.cells.iter().rev().take_while(|cell| cell.is_empty()).count()
    }

    fn has(&self, landmark: &str) -> bool {
        let is_named = |name: &str| {
            (0..self.cells.len()).any(|column| folded(self.cell(column)) == folded(name))
        };
        is_named(landmark) || landmark.split(',').all(is_named)
    }
}

pub(super) fn line_breaks(text: &str) -> usize {
    text.bytes().filter(|byte| b"\r\n".contains(byte)).count() - text.matches("\r\n").count()
}

fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = csv::Result<Row>> {
    let mut reader = ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .delimiter(delimiter)
        .from_reader(text.as_bytes());
    let (mut line, mut counted) = (1, 0);
    let all = std::iter::from_fn(move || {
        let (rest, mut cells) = (&text[reader.position().byte() as usize..], StringRecord::new());
        // The parser's own count stands before the empty lines that it passes over.
        let start = text.len() - rest.trim_start_matches(['\r', '\n']).len();
        (line, counted) = (line + line_breaks(&text[counted..start]), start);
        let read = reader.read_record(&mut cells).map(|more| {
            let raw =
                text.get(start..reader.position().byte() as usize).unwrap_or_default().trim_end();
            more.then(|| Row {
                line,
                cells,
                unclosed_quote: raw.contains(['\r', '\n']) && raw.matches('"').count() % 2 == 1,
            })
        });
        read.transpose()
    });
    all.filter_ok(|row| row.width() > 0)
}

pub(super) struct Header {
    pub delimiter: u8,
    pub line: usize,
    pub names: Vec<String>,
    pub has_title: bool,
}

impl Header {
    /// The first full row that has `landmark`. Failing that, the likeliest row, whose names can
    /// then be offered in its place.
    pub fn find(text: &str, landmark: &str) -> Result<Self> {
        let candidates = DELIMITERS.into_iter().flat_map(|delimiter| {
            let top = rows(text, delimiter).take(ROWS_SEARCHED).flatten().collect_vec();
            let judged = top.iter().enumerate().map(|(index, row)| {
                let below = top.get(index + 1);
                // A title may have the word too, but then so has the header below it.
                let named = row.has(landmark)
                    && !below
                        .is_some_and(|below| below.has(landmark) && below.width() >= row.width());
                let full = below.is_none_or(|below| row.width() >= below.width());
                let names = (0..row.width()).map(|column| row.cell(column).to_owned()).collect();
                (
                    (!named, row.width() < 2, !(named || full), row.line),
                    Self { delimiter, line: row.line, names, has_title: index > 0 },
                )
            });
            judged.collect_vec()
        });
        Ok(candidates.min_by_key(|(doubts, _)| *doubts).context("the table is empty")?.1)
    }

    /// The rows below the header.
    pub fn body(&self, text: &str) -> impl Iterator<Item = Result<Row>> {
        rows(text, self.delimiter).filter_ok(|row| row.line > self.line).map(|row| {
            let row = row?;
            ensure!(!row.unclosed_quote, "line {} opens a quote that is never closed", row.line);
            ensure!(
                row.width() <= self.names.len(),
                "line {} has {} cells, but the header on line {} has {}; name every column, and quote any cell that holds {:?}",
                row.line, row.width(), self.line, self.names.len(), char::from(self.delimiter)
            );
            Ok(row)
        })
    }
}
