//! A table as people save it, read into numbers. What is in doubt is refused by line and column.

mod cells;
mod frame;
mod layout;

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use csv::StringRecord;
use encoding_rs::Encoding;
use itertools::Itertools;

use super::names;
use super::text::{counted_lines, quoted};
use cells::Mark;
pub(super) use frame::{Column, Frame, Group};
use layout::{Header, Row};

/// Room for several hundred thousand columns. A longer line means that the file is no table.
const LONGEST_LINE: usize = 8 << 20;

#[derive(Debug, clap::Args)]
pub(super) struct Source {
    /// A table with a header, separated by commas, semicolons or tabs; - reads standard input
    pub file: PathBuf,

    /// Leave out rows with an empty or NA cell in a chosen column, instead of stopping
    #[arg(long)]
    skip_missing: bool,

    /// The decimal mark, where the table leaves it in doubt
    #[arg(long, value_name = "MARK")]
    decimal: Option<Mark>,

    /// The file's encoding, such as windows-1252; a byte order mark overrides it
    #[arg(long, default_value = "utf-8", value_name = "NAME", value_parser = encoding)]
    encoding: &'static Encoding,
}

fn encoding(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .context("try utf-8, utf-16le or windows-1252")
}

/// Reads to the end, but no further than a line that is too long.
fn read_short_lines(mut source: impl Read) -> io::Result<Vec<u8>> {
    let (mut bytes, mut line_start) = (Vec::new(), 0);
    loop {
        let room = line_start + LONGEST_LINE + 1 - bytes.len();
        if source.by_ref().take(room as u64).read_to_end(&mut bytes)? < room {
            return Ok(bytes);
        }
        let Some(end) = bytes[line_start..].iter().rposition(|byte| b"\r\n".contains(byte)) else {
            let line = layout::line_breaks(&String::from_utf8_lossy(&bytes[..line_start])) + 1;
            return Err(io::Error::other(format!(
                "line {line} is longer than the limit of {} MiB; a table has one row on each line",
                LONGEST_LINE >> 20
            )));
        };
        line_start += end + 1;
    }
}

/// A table whose header has been found.
pub(super) struct Table<'a> {
    source: &'a Source,
    text: String,
    header: Header,
}

impl Source {
    /// Reads the file. Its header is the row that has the `landmark` column.
    pub fn open(&self, landmark: &str) -> Result<Table<'_>> {
        let bytes = match self.file.as_os_str() == "-" {
            true => read_short_lines(std::io::stdin()),
            false => std::fs::File::open(&self.file).and_then(read_short_lines),
        };
        let bytes = bytes.with_context(|| format!("cannot read {}", self.file.display()))?;
        let (text, encoding, malformed) = self.encoding.decode(&bytes);
        if let Some(at) = text.find(|c| c == '\0' || malformed && c == char::REPLACEMENT_CHARACTER)
        {
            bail!(
                "line {} is not {} text; save the table as UTF-8 CSV, or name its encoding, as in --encoding windows-1252",
                layout::line_breaks(&text[..at]) + 1,
                encoding.name()
            );
        }
        let header = Header::find(&text, landmark)?;
        Ok(Table { source: self, text: text.into_owned(), header })
    }
}

impl Table<'_> {
    pub fn column(&self, name: &str) -> Result<usize> {
        names::find("column", name, &self.header.names)
    }

    pub fn optional(&self, name: &Option<String>) -> Result<Option<usize>> {
        name.as_deref().map(|name| self.column(name)).transpose()
    }

    /// Each of `lists` is a column's name, or else several with commas between.
    pub fn columns(&self, lists: &[String]) -> Result<Vec<usize>> {
        let each = lists.iter().flat_map(|list| match self.column(list) {
            Ok(column) => vec![Ok(column)],
            Err(_) => list.split(',').map(|name| self.column(name)).collect(),
        });
        each.collect()
    }

    /// The named columns that are not `taken`.
    pub fn other_columns(&self, taken: &[usize]) -> Vec<usize> {
        let others = (0..self.header.names.len()).filter(|column| !taken.contains(column));
        let (unnamed, named): (Vec<_>, _) =
            others.partition(|&column| self.header.names[column].is_empty());
        for column in unnamed {
            eprintln!("note: column {} has no name, and is not used", column + 1);
        }
        named
    }

    /// Reads the `numeric` columns, and sorts the rows by the labels of the `group` and `cluster` columns.
    pub fn read(
        self,
        numeric: &[usize],
        group: Option<usize>,
        cluster: Option<usize>,
    ) -> Result<Frame> {
        let chosen = numeric.iter().copied().chain(group).chain(cluster).unique().collect_vec();
        let mut cells = vec![StringRecord::new(); self.header.names.len()];
        let (mut lines, mut skipped, mut last) = (Vec::new(), Vec::new(), None);
        for row in self.header.body(&self.text) {
            let row = row?;
            match chosen.iter().find(|&&column| cells::is_missing(row.cell(column))) {
                Some(_) if self.source.skip_missing => skipped.push(row.line),
                Some(&column) => bail!(
                    "{}: the value is missing ({}); fill it in, or pass --skip-missing to leave such rows out",
                    place(row.line, &self.header.names[column]),
                    quoted(row.cell(column))
                ),
                None => {
                    chosen.iter().for_each(|&column| cells[column].push_field(row.cell(column)));
                    lines.push(row.line);
                    last = Some(row);
                }
            }
        }
        let last = last.with_context(|| {
            format!("there is no complete row below the header on line {}", self.header.line)
        })?;
        refuse_total(&last, &cells, [group, cluster])?;
        if self.header.has_title {
            eprintln!(
                "note: the header is on line {}; the lines above it are not used",
                self.header.line
            );
        }
        if !skipped.is_empty() {
            eprintln!("note: rows left out for missing values: {}", counted_lines(&skipped));
        }
        let texts = numeric.iter().unique().map(|&position| cells::Text {
            position,
            name: &self.header.names[position],
            cells: &cells[position],
            lines: &lines,
        });
        let columns =
            cells::parse(&texts.collect_vec(), self.source.decimal, self.header.delimiter)?;
        let labels = group.map(|column| (&*self.header.names[column], &cells[column]));
        let clusters = cluster.map(|column| Group::by_label(&cells[column]));
        let frame = Frame::new(columns, labels, clusters.as_deref(), lines, skipped);
        note_lookalikes(&frame.groups, &frame.lines);
        note_lookalikes(&clusters.unwrap_or_default(), &frame.lines);
        Ok(frame)
    }
}

/// A spreadsheet's closing row of sums would otherwise pass for data.
fn refuse_total(last: &Row, cells: &[StringRecord], labelled: [Option<usize>; 2]) -> Result<()> {
    for (column, cell) in last.cells.iter().enumerate() {
        let is_label = labelled.contains(&Some(column))
            && cells[column].iter().filter(|label| *label == cell).count() > 1;
        let says_total = ["total", "totals", "grand total", "sum"]
            .contains(&names::folded(cell).trim_end_matches(':'));
        ensure!(
            is_label || !says_total,
            "line {} says {}, so it may be a sum and not data; delete the line, or reword that cell",
            last.line,
            quoted(cell)
        );
    }
    Ok(())
}

/// `North` and `NORTH` may be a slip, or two real groups.
fn note_lookalikes(groups: &[Group], lines: &[usize]) {
    let labels =
        groups.iter().filter_map(|group| Some((group.label.as_deref()?, lines[group.rows[0]])));
    let mut seen = HashMap::new();
    for (label, line) in labels {
        if let Some(other) = seen.insert(names::folded(label.trim_end_matches('.')), label) {
            eprintln!(
                "note: {} on line {line} looks like {}, but is a group of its own",
                quoted(label),
                quoted(other)
            );
        }
    }
}

fn place(line: usize, column: &str) -> String {
    format!("line {line}, column {}", quoted(column))
}
