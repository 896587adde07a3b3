//! Where a table's header and rows are.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::cells::is_number;
use super::header_search::{HeaderCandidate, ROWS_SEARCHED, comments, likeliest_header};
use super::rows::{Row, SPACES, rows};

pub(super) struct Header {
    pub delimiter: u8,
    /// The byte from which rows are read.
    from: usize,
    /// 0 if the names were given.
    pub line: usize,
    pub names: Vec<String>,
    /// Whether lines above it are passed over that are not comments.
    pub has_title: bool,
    ends_with_delimiter: bool,
}

/// The cells below the header.
pub(super) struct Body {
    text: String,
    /// Where each cell starts in `text`, and where the last ends.
    bounds: Vec<usize>,
    /// Where each row starts among the cells, and where the last ends.
    starts: Vec<usize>,
    /// Each row's line in the file.
    pub lines: Vec<usize>,
}

impl Body {
    pub fn new() -> Self {
        Self { text: String::new(), bounds: vec![0], starts: vec![0], lines: Vec::new() }
    }

    pub fn push<'a>(&mut self, line: usize, cells: impl Iterator<Item = &'a str>) {
        for cell in cells {
            self.text.push_str(cell);
            self.bounds.push(self.text.len());
        }
        self.starts.push(self.bounds.len() - 1);
        self.lines.push(line);
    }

    /// Empty beyond the row's end, as spreadsheets leave such cells out.
    pub fn cell(&self, row: usize, column: usize) -> &str {
        let place = self.starts[row] + column;
        if place < self.starts[row + 1] {
            &self.text[self.bounds[place]..self.bounds[place + 1]]
        } else {
            ""
        }
    }
}

impl Header {
    /// The header of a table that should have a column named `landmark`.
    pub fn find(text: &str, delimiters: &[u8], landmark: &str) -> Result<Self> {
        let HeaderCandidate {
            delimiter,
            from,
            line,
            names,
            has_title,
            is_data,
            ends_with_delimiter,
            ..
        } = likeliest_header(text, delimiters, landmark).context("the table is empty")?;
        ensure!(
            !is_data,
            "there is no header: line {line} holds numbers or dates, as a row does. Name the columns in order, as in --columns x,y or, if they are names, give one as --target"
        );
        Ok(Self { delimiter, from, line, names, has_title, ends_with_delimiter })
    }

    /// For a table with no header, whose columns have these `names`.
    pub fn given(text: &str, delimiters: &[u8], names: &[String]) -> Result<Self> {
        let from = comments(text).1;
        let widest = |delimiter| {
            rows(text, from, delimiter).take(ROWS_SEARCHED).flatten().map(|row| row.width()).max()
        };
        let delimiter =
            delimiters.iter().copied().find(|&delimiter| widest(delimiter) == Some(names.len()));
        let delimiter = delimiter.with_context(|| {
            format!("--columns has {} names, but the rows do not have that many cells", names.len())
        })?;
        Ok(Self { delimiter, from, line: 0, ..Self::of_columns(names.to_vec()) })
    }

    /// For a file that keeps its `names` apart from its rows. They count as its first line.
    pub fn of_columns(names: Vec<String>) -> Self {
        Self {
            delimiter: b',',
            from: 0,
            line: 1,
            names,
            has_title: false,
            ends_with_delimiter: false,
        }
    }

    /// Reads the rows below the header. If they start with names of their own, as R writes them,
    /// the header gains an empty name for those.
    pub fn body(&mut self, text: &str) -> Result<Body> {
        let (line, delimiter) = (self.line, self.delimiter);
        let below = || rows(text, self.from, delimiter).filter_ok(move |row| row.line > line);
        if self.has_row_names(below().flatten())? {
            self.names.insert(0, String::new());
        }
        let mut body = Body::new();
        for row in below() {
            let row = row?;
            ensure!(!row.unclosed_quote, "line {} opens a quote that is never closed", row.line);
            // Between spaces an empty cell leaves no trace, and would shift those after it.
            if row.width() > self.names.len()
                || delimiter == SPACES && row.width() < self.names.len()
            {
                let header = if line == 0 {
                    "--columns".to_owned()
                } else {
                    format!("the header on line {line}")
                };
                let empty = if delimiter == SPACES { ", write NA in an empty cell" } else { "" };
                bail!(
                    "line {} has {} cells, but {header} has {}; name every column{empty}, and quote any cell that holds {:?}",
                    row.line,
                    row.width(),
                    self.names.len(),
                    char::from(delimiter)
                );
            }
            body.push(row.line, row.cells());
        }
        Ok(body)
    }

    /// Whether every row has one cell more than the header, and the first cells all differ. Under
    /// commas they must be quoted or be words, or the extra cell could be a decimal comma's work.
    fn has_row_names(&self, below: impl Iterator<Item = Row>) -> Result<bool> {
        let (width, mut seen) = (self.names.len() + 1, std::collections::HashSet::new());
        let (mut any_full, mut all_full, mut all_padded, mut all_counted) =
            (false, true, true, true);
        for row in below {
            let first = row.cells().next().unwrap_or_default();
            let may_be_name = row.starts_with_quote
                || !is_number(first)
                || self.delimiter != b',' && first.parse::<u64>().is_ok();
            any_full |= row.width() == width;
            all_full &= row.width() == width;
            all_padded &= row.padded_width == width && !self.ends_with_delimiter;
            all_counted &= row.starts_with_quote && first.parse() == Ok(seen.len() + 1);
            if !(self.line > 0
                && may_be_name
                && (all_full || all_padded)
                && seen.insert(first.to_owned()))
            {
                return Ok(false);
            }
        }
        ensure!(
            any_full || seen.is_empty() || !all_counted,
            "each row has an empty cell more than the header on line {}, so its first cell may be a row name; add an empty name at the start of the header if it is, and at the end if not",
            self.line
        );
        Ok(any_full)
    }
}
