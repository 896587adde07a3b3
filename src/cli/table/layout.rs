//! Where a table's header and rows are.

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use itertools::{Itertools, iproduct};

use super::cells::is_number;
use super::rows::{Row, SPACES, rows};
use crate::cli::names::folded;

/// Of equally good ones the first is taken, so that one column of decimal commas stays whole.
const DELIMITERS: [u8; 5] = [b'\t', b';', b'|', b',', SPACES];
const ROWS_SEARCHED: usize = 50;
/// Consecutive whole numbers from here on are taken for years, which may name columns.
const FIRST_YEAR: i64 = 1000;

pub(super) struct Header {
    pub delimiter: u8,
    /// The byte from which rows are read.
    from: usize,
    /// 0 if the names were given.
    pub line: usize,
    pub names: Vec<String>,
    /// Whether lines above it are passed over that are not comments.
    pub has_title: bool,
    is_data: bool,
    ends_with_delimiter: bool,
}

/// The cells below the header.
pub(super) struct Body {
    cells: StringRecord,
    /// Where each row starts among `cells`, and where the last ends.
    starts: Vec<usize>,
    /// Each row's line in the file.
    pub lines: Vec<usize>,
}

impl Body {
    /// Empty beyond the row's end, as spreadsheets leave such cells out.
    pub fn cell(&self, row: usize, column: usize) -> &str {
        let place = self.starts[row] + column;
        if place < self.starts[row + 1] { &self.cells[place] } else { "" }
    }
}

/// Where the last of the leading comment lines starts, and where what follows them does.
fn comments(text: &str) -> (usize, usize) {
    let (mut last, mut end) = (0, 0);
    for line in text.split_inclusive(['\r', '\n']) {
        // A spreadsheet quotes a comment that holds its delimiter, and pads a blank line with it.
        match line
            .trim_start_matches(|c: char| c.is_whitespace() || "\",;".contains(c))
            .chars()
            .next()
        {
            Some('#') if line.trim_start_matches([' ', '"']).starts_with('#') => last = end,
            None => {}
            Some(_) => break,
        }
        end += line.len();
    }
    (last, end)
}

fn names_of(row: &Row, is_comment: bool) -> Vec<String> {
    let mut names = row.cells().map(str::to_owned).collect_vec();
    if is_comment && let Some(first) = names[0].strip_prefix('#') {
        names[0] = first.trim().to_owned();
    }
    names
}

fn has(names: &[String], landmark: &str) -> bool {
    let is_named = |wanted: &str| names.iter().map(|name| folded(name)).contains(&folded(wanted));
    is_named(landmark) || landmark.split(',').all(is_named)
}

/// Whether a row's cells are data. Numbers can name columns only if they count them, or are years.
fn is_data(names: &[String]) -> bool {
    let numbers = names.iter().filter(|name| is_number(name)).collect_vec();
    let whole: Vec<i64> = numbers.iter().flat_map(|name| name.parse()).collect();
    let counts = whole.len() == numbers.len()
        && whole.first().is_some_and(|&first| first == 0 || first >= FIRST_YEAR)
        && whole.iter().tuple_windows().all(|(a, b)| b.checked_sub(*a) == Some(1));
    numbers.len() == names.iter().filter(|name| !name.is_empty()).count() && !counts
}

impl Header {
    /// The first full row that has `landmark`. Failing that, the likeliest row, whose names can
    /// then be offered in its place. The last comment counts too, as NumPy writes its header so.
    pub fn find(text: &str, landmark: &str) -> Result<Self> {
        let (last_comment, after_comments) = comments(text);
        let starts = [(after_comments, ROWS_SEARCHED), (last_comment, 1), (0, ROWS_SEARCHED)];
        let starts = starts.into_iter().enumerate().take(if after_comments > 0 { 3 } else { 1 });
        let candidates =
            iproduct!(starts, DELIMITERS).flat_map(|((rank, (from, most)), delimiter)| {
                let top = rows(text, from, delimiter).take(most + 1).flatten().collect_vec();
                let judged = top.iter().take(most).enumerate().map(|(index, row)| {
                    let (mut names, below) = (names_of(row, rank == 1), top.get(index + 1));
                    // NumPy's mark stands apart from the first name, and a lone one names a column.
                    if rank == 1 && names[0].is_empty() && names.len() > 1 {
                        if delimiter == SPACES {
                            drop(names.remove(0))
                        } else {
                            names[0] = "#".to_owned()
                        }
                    }
                    let full = below.is_none_or(|below| names.len() >= below.width());
                    // A title may have the word too, but then so has the header below it.
                    let is_title = below.is_some_and(|below| {
                        has(&names_of(below, false), landmark) && below.width() >= names.len()
                    });
                    // Any sentence has spaces, so they separate names only above rows that fit them.
                    let fits = delimiter != SPACES
                        || below.is_some_and(|below| {
                            [0, 1].contains(&below.width().wrapping_sub(names.len()))
                        });
                    // A number that is found below a row of the same width is a cell, not a name.
                    let follows_data = is_number(landmark)
                        && top[..index].iter().any(|above| above.width() >= names.len());
                    let is_data = is_data(&names) || follows_data;
                    let named = has(&names, landmark) && !is_title && fits && !is_data;
                    let doubts = (
                        !named,
                        !fits,
                        names.len() < 2,
                        rank,
                        row.cells().next().is_some_and(|first| first.starts_with('#')),
                        !(named || full),
                        delimiter == SPACES,
                        row.line,
                    );
                    (
                        doubts,
                        Self {
                            delimiter,
                            from,
                            line: row.line,
                            names,
                            has_title: index > 0,
                            is_data,
                            ends_with_delimiter: row.padded_width > row.width(),
                        },
                    )
                });
                judged.collect_vec()
            });
        let header = candidates.min_by_key(|(doubts, _)| *doubts).context("the table is empty")?.1;
        if header.is_data {
            bail!(
                "there is no header: line {} holds only numbers. Name the columns in order, as in --columns x,y",
                header.line
            );
        }
        Ok(header)
    }

    /// For a table with no header, whose columns have these `names`.
    pub fn given(text: &str, names: &[String]) -> Result<Self> {
        let from = comments(text).1;
        let widest = |delimiter| {
            rows(text, from, delimiter).take(ROWS_SEARCHED).flatten().map(|row| row.width()).max()
        };
        let delimiter =
            DELIMITERS.into_iter().find(|&delimiter| widest(delimiter) == Some(names.len()));
        let delimiter = delimiter.with_context(|| {
            format!("--columns has {} names, but the rows do not have that many cells", names.len())
        })?;
        Ok(Self {
            delimiter,
            from,
            line: 0,
            names: names.to_vec(),
            has_title: false,
            is_data: false,
            ends_with_delimiter: false,
        })
    }

    /// Reads the rows below the header. If they start with names of their own, as R writes them,
    /// the header gains an empty name for those.
    pub fn body(&mut self, text: &str) -> Result<Body> {
        let (line, delimiter) = (self.line, self.delimiter);
        let below = || rows(text, self.from, delimiter).filter_ok(move |row| row.line > line);
        if self.has_row_names(below().flatten())? {
            self.names.insert(0, String::new());
        }
        let mut body = Body { cells: StringRecord::new(), starts: vec![0], lines: Vec::new() };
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
            body.cells.extend(row.cells());
            body.starts.push(body.cells.len());
            body.lines.push(row.line);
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
