//! Choosing the row that is a table's header, and with it the delimiter.

use itertools::{Itertools, iproduct, izip};

use super::cells::is_number;
use super::dates::{has_short_year, may_be_date};
use super::elapsed::is_elapsed;
use super::rows::{Row, SPACES, rows};
use crate::cli::names::folded;

/// Of equally good ones the first is taken, so that one column of decimal commas stays whole.
pub(super) const DELIMITERS: [u8; 5] = [b'\t', b';', b'|', b',', SPACES];
pub(super) const ROWS_SEARCHED: usize = 50;
/// Consecutive whole numbers from here on are taken for years, which may name columns.
const FIRST_YEAR: i64 = 1000;

/// One row, read with one delimiter.
pub(super) struct HeaderCandidate {
    pub delimiter: u8,
    /// The byte from which rows are read.
    pub from: usize,
    pub line: usize,
    pub names: Vec<String>,
    /// Whether lines above it are passed over that are not comments.
    pub has_title: bool,
    pub is_data: bool,
    pub ends_with_delimiter: bool,
    reading: Comments,
    has_landmark: bool,
    fits_row_below: bool,
    covers_row_below: bool,
    starts_as_comment: bool,
}

/// What the leading comment lines are taken for, the likeliest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Comments {
    Skipped,
    /// NumPy writes its header as the last of them.
    LastIsHeader,
    /// A column's name may start with #.
    AreRows,
}

/// What a header is like, the weightiest first. Each rule keeps the candidates that meet it, if any do.
const RULES: [fn(&HeaderCandidate) -> bool; 6] = [
    names_the_landmark,
    splits_into_columns,
    fits_its_rows,
    follows_the_comments,
    is_no_comment,
    is_whole,
];

fn names_the_landmark(row: &HeaderCandidate) -> bool {
    row.has_landmark && row.fits_row_below && !row.is_data
}

fn splits_into_columns(row: &HeaderCandidate) -> bool {
    row.fits_row_below && row.names.len() > 1
}

/// A table of one column is not split at the spaces in its name.
fn fits_its_rows(row: &HeaderCandidate) -> bool {
    row.fits_row_below
}

fn follows_the_comments(row: &HeaderCandidate) -> bool {
    row.reading == Comments::Skipped
}

fn is_no_comment(row: &HeaderCandidate) -> bool {
    row.reading == Comments::LastIsHeader || !row.starts_as_comment
}

/// A title is shorter than the rows below it.
fn is_whole(row: &HeaderCandidate) -> bool {
    row.covers_row_below || names_the_landmark(row)
}

/// The first full row that has `landmark`. Failing that, the likeliest row, whose names can then be
/// offered in its place.
pub(super) fn likeliest_header(
    text: &str,
    delimiters: &[u8],
    landmark: &str,
) -> Option<HeaderCandidate> {
    let (last_comment, after_comments) = comments(text);
    let readings = [
        (Comments::Skipped, after_comments, ROWS_SEARCHED),
        (Comments::LastIsHeader, last_comment, 1),
        (Comments::AreRows, 0, ROWS_SEARCHED),
    ];
    let readings = readings.into_iter().take(if after_comments > 0 { 3 } else { 1 });
    let mut candidates = Vec::new();
    for ((reading, from, most), &delimiter) in iproduct!(readings, delimiters) {
        let top = rows(text, from, delimiter).take(most + 1).flatten().collect_vec();
        let each = (0..top.len().min(most))
            .map(|index| HeaderCandidate::new(&top, index, reading, from, delimiter, landmark));
        candidates.extend(each);
    }
    for rule in RULES {
        if candidates.iter().any(rule) {
            candidates.retain(rule);
        }
    }
    // Any sentence has spaces, so they come last among delimiters.
    candidates.into_iter().min_by_key(|row| (row.reading, row.delimiter == SPACES, row.line))
}

impl HeaderCandidate {
    /// The row at `index` of the `top` ones.
    fn new(
        top: &[Row],
        index: usize,
        reading: Comments,
        from: usize,
        delimiter: u8,
        landmark: &str,
    ) -> Self {
        let (row, below, is_comment) =
            (&top[index], top.get(index + 1), reading == Comments::LastIsHeader);
        let mut names = names_of(row, is_comment);
        // NumPy's mark stands apart from the first name, and a lone one names a column.
        if is_comment && names[0].is_empty() && names.len() > 1 {
            if delimiter == SPACES {
                names.remove(0);
            } else {
                names[0] = "#".to_owned();
            }
        }
        // A title may have the word too, but then so has the header below it. In the same column of
        // another row, the word is one of that column's labels.
        let is_title = below.is_some_and(|below| {
            let cells = names_of(below, false);
            let is_label = cells.len() == names.len()
                && cells != names
                && izip!(names.chunks(1), cells.chunks(1))
                    .any(|(name, cell)| has(name, landmark) && has(cell, landmark));
            has(&cells, landmark) && below.width() >= names.len() && !is_label
        });
        // A number that is found below a row of the same width is a cell, not a name.
        let follows_data =
            is_number(landmark) && top[..index].iter().any(|above| above.width() >= names.len());
        // With no name to look for, only a word above a value shows that a row is the header.
        let is_like_below = landmark.is_empty()
            && below.is_some_and(|below| {
                let mut above_values =
                    names.iter().zip(below.cells()).filter(|(_, cell)| is_value(cell)).peekable();
                above_values.peek().is_some() && above_values.all(|(name, _)| is_value(name))
            });
        Self {
            delimiter,
            from,
            line: row.line,
            has_title: index > 0,
            is_data: is_data(&names) || follows_data || is_like_below,
            ends_with_delimiter: row.padded_width > row.width(),
            reading,
            has_landmark: has(&names, landmark) && !is_title,
            // Spaces separate names only above rows that fit them.
            fits_row_below: delimiter != SPACES
                || below
                    .is_some_and(|below| [0, 1].contains(&below.width().wrapping_sub(names.len()))),
            covers_row_below: below.is_none_or(|below| names.len() >= below.width()),
            starts_as_comment: row.cells().next().is_some_and(|first| first.starts_with('#')),
            names,
        }
    }
}

/// Where the last of the leading comment lines starts, and where what follows them does.
pub(super) fn comments(text: &str) -> (usize, usize) {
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
    // With no landmark, a row that has an empty cell must not pass for the header.
    !landmark.is_empty() && (is_named(landmark) || landmark.split(',').all(is_named))
}

fn is_value(cell: &str) -> bool {
    let has_digit = || cell.contains(|c: char| c.is_ascii_digit());
    is_number(cell)
        || is_elapsed(cell)
        || has_digit() && (may_be_date(cell) || has_short_year(cell))
}

/// Whether a row's cells are data. Numbers can name columns only if they count them, or are years.
fn is_data(names: &[String]) -> bool {
    let numbers = names.iter().filter(|name| is_number(name)).collect_vec();
    let whole: Vec<i64> = numbers.iter().flat_map(|name| name.parse()).collect();
    let counts = whole.len() == numbers.len()
        && whole.first().is_some_and(|&first| first == 0 || first >= FIRST_YEAR)
        && whole.iter().tuple_windows().all(|(a, b)| b.checked_sub(*a) == Some(1));
    let filled = names.iter().filter(|name| !name.is_empty());
    // A date beside numbers is the time of a series' first point.
    let is_dated = |name: &String| !numbers.is_empty() && may_be_date(name);
    let others = filled.filter(|name| !is_number(name)).collect_vec();
    match others[..] {
        [] => !counts,
        [only] => is_dated(only),
        _ => false,
    }
}
