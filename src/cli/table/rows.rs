//! Cutting text into rows of cells.

use csv::{ReaderBuilder, StringRecord};
use itertools::Itertools;
use memchr::memchr2_iter;

/// Stands for any run of spaces and tabs.
pub(super) const SPACES: u8 = b' ';

/// A row that is not blank.
pub(super) struct Row {
    /// Where it starts, as an editor counts.
    pub line: usize,
    /// Up to the last that is filled.
    cells: StringRecord,
    /// How many cells it has, with the empty ones at its end.
    pub padded_width: usize,
    pub starts_with_quote: bool,
    pub unclosed_quote: bool,
}

impl Row {
    pub fn width(&self) -> usize {
        self.cells.len()
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        // A space after the delimiter hides the quotes from the parser.
        self.cells.iter().map(|cell| {
            cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
        })
    }
}

pub(super) fn line_breaks(text: &str) -> usize {
    let bytes = text.as_bytes();
    let is_break = |&place: &usize| !bytes[place..].starts_with(b"\r\n");
    memchr2_iter(b'\r', b'\n', bytes).filter(is_break).count()
}

/// The rows of `text` from the byte `from` on, which starts a line.
pub(super) fn rows(
    text: &str,
    from: usize,
    delimiter: u8,
) -> impl Iterator<Item = csv::Result<Row>> {
    let (mut line, mut counted, text) = (1 + line_breaks(&text[..from]), 0, &text[from..]);
    let mut reader = ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter)
        .from_reader(text.as_bytes());
    let mut record = StringRecord::new();
    let all = std::iter::from_fn(move || {
        let rest = &text[reader.position().byte() as usize..];
        // The parser's own count stands before the empty lines that it passes over.
        let start = text.len() - rest.trim_start_matches(['\r', '\n']).len();
        (line, counted) = (line + line_breaks(&text[counted..start]), start);
        let read = reader.read_record(&mut record).map(|more| {
            let raw = text.get(start..reader.position().byte() as usize).unwrap_or_default().trim();
            let mut cells = StringRecord::with_capacity(record.as_slice().len(), record.len());
            let trimmed = record.iter().map(str::trim);
            match delimiter {
                SPACES => cells.extend(
                    trimmed.flat_map(|cell| cell.split('\t')).filter(|cell| !cell.is_empty()),
                ),
                _ => cells.extend(trimmed),
            }
            let padded_width = cells.len();
            cells.truncate(
                cells.len() - cells.iter().rev().take_while(|cell| cell.is_empty()).count(),
            );
            more.then(|| Row {
                line,
                cells,
                padded_width,
                starts_with_quote: raw.starts_with('"'),
                unclosed_quote: raw.contains('"')
                    && raw.matches('"').count() % 2 == 1
                    && raw.contains(['\r', '\n']),
            })
        });
        read.transpose()
    });
    all.filter_ok(|row| row.width() > 0)
}
