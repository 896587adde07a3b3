//! The flags that name a table, and reading its file by the format that its first bytes show.

use std::io::{self, Cursor, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::cells::Mark;
use super::dates::{Compact, Order};
use super::expansion::ExpansionLimit;
use super::missing::Missing;
use super::parquet::ParquetTable;
use super::rows::line_breaks;
use super::workbook::Sheet;

/// Room for several hundred thousand columns. A longer line means that the file is no table.
const LONGEST_LINE: usize = 8 << 20;

const GZIP: &[u8] = b"\x1f\x8b";
const PARQUET: &[u8] = b"PAR1";
const ZIP: &[u8] = b"PK\x03\x04";
/// How the formats that are not read begin, and what to do about each.
const UNREAD: [(&[u8], &str); 5] = [
    (b"BZh", "is compressed; pipe it through bzcat, and give - as its name"),
    (b"\xfd7zXZ", "is compressed; pipe it through xzcat, and give - as its name"),
    (b"\x28\xb5\x2f\xfd", "is compressed; pipe it through zstdcat, and give - as its name"),
    (b"\xd0\xcf\x11\xe0", "is an .xls workbook, or has a password; save it as plain .xlsx or CSV"),
    (b"ARROW1\0", "is in Arrow's Feather format; save it as Parquet or CSV"),
];
/// Enough of a file to tell its format.
const START_BYTES: u64 = 8;

pub(in crate::cli) enum Contents {
    Text(String),
    Sheet(Sheet),
    Parquet(ParquetTable),
}

#[derive(Clone, Debug, clap::Args)]
pub(in crate::cli) struct Source {
    /// A table with a header: CSV or other separated text, xlsx or Parquet, in gzip or not; - reads standard input
    pub file: PathBuf,

    /// The names of the columns, with commas between, for a table that has no header
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub(super) columns: Vec<String>,

    /// The sheet of an xlsx workbook, by its name or its place from 1 [default: the first]
    #[arg(long, value_name = "SHEET")]
    sheet: Option<String>,

    #[command(flatten)]
    pub(super) missing: Missing,

    /// The decimal mark, where the table leaves it in doubt
    #[arg(long, value_name = "MARK")]
    pub(super) decimal: Option<Mark>,

    /// The order of a date such as 01/02/2024, where the table leaves it in doubt
    #[arg(long, value_name = "ORDER")]
    pub(super) dates: Option<Order>,

    /// What a column of cells such as 20241231 holds
    #[arg(long, value_name = "KIND")]
    pub(super) compact: Option<Compact>,

    /// The most that a gzip, xlsx or Parquet file may expand to
    #[arg(long, default_value_t = 1024, value_name = "MIB")]
    max_expanded_mib: u32,

    /// The file's encoding, such as windows-1252; a byte order mark overrides it
    #[arg(long, default_value = "utf-8", value_name = "NAME", value_parser = encoding)]
    encoding: &'static Encoding,
}

fn encoding(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .context("try utf-8, utf-16le or windows-1252")
}

/// Whether `text` starts as a JSON object or a list of them does. No header of a table does.
pub(in crate::cli) fn is_json(text: &str) -> bool {
    let start: String = text.chars().filter(|c| !c.is_whitespace()).take(3).collect();
    start.starts_with("{\"") || ["{}", "[]", "[{\""].contains(&start.as_str())
}

/// Reads to the end, but no further than a line that is too long. JSON may be one line of any length.
fn read_short_lines(mut source: impl Read) -> io::Result<Vec<u8>> {
    let (mut bytes, mut line_start) = (Vec::new(), 0);
    loop {
        let room = line_start + LONGEST_LINE + 1 - bytes.len();
        if source.by_ref().take(room as u64).read_to_end(&mut bytes)? < room {
            return Ok(bytes);
        }
        if line_start == 0 && is_json(&encoding_rs::UTF_8.decode(&bytes).0) {
            return source.read_to_end(&mut bytes).map(|_| bytes);
        }
        let Some(end) = bytes[line_start..].iter().rposition(|byte| b"\r\n".contains(byte)) else {
            let line = line_breaks(&String::from_utf8_lossy(&bytes[..line_start])) + 1;
            return Err(io::Error::other(format!(
                "line {line} is longer than the limit of {} MiB; a table has one row on each line",
                LONGEST_LINE >> 20
            )));
        };
        line_start += end + 1;
    }
}

/// The first bytes of `source`, and the whole of it.
fn peek(mut source: impl Read) -> io::Result<(Vec<u8>, impl Read)> {
    let mut start = Vec::new();
    source.by_ref().take(START_BYTES).read_to_end(&mut start)?;
    Ok((start.clone(), Cursor::new(start).chain(source)))
}

impl Source {
    /// Another `file`, to be read by the same flags. Of a workbook, that is its first sheet.
    pub fn with_file(&self, file: PathBuf) -> Self {
        Self { file, sheet: None, ..self.clone() }
    }

    /// The flags that only a table has a use for, and whether each was given.
    pub fn flags(&self) -> impl Iterator<Item = (&'static str, bool)> {
        let layout = [
            ("--columns", !self.columns.is_empty()),
            ("--sheet", self.sheet.is_some()),
            ("--decimal", self.decimal.is_some()),
            ("--dates", self.dates.is_some()),
            ("--compact", self.compact.is_some()),
        ];
        layout.into_iter().chain(self.missing.flags())
    }

    fn expansion(&self) -> ExpansionLimit {
        ExpansionLimit::new(self.max_expanded_mib)
    }

    /// The file's first bytes and the whole of it, both out of any gzip.
    fn unpacked(&self) -> Result<(Vec<u8>, impl Read + use<>)> {
        let file: Box<dyn Read> = match self.file.as_os_str() == "-" {
            true => Box::new(io::stdin()),
            false => Box::new(std::fs::File::open(&self.file)?),
        };
        let (start, whole) = peek(file)?;
        let (start, whole) = peek(match start.starts_with(GZIP) {
            true => Box::new(self.expansion().limiting(MultiGzDecoder::new(whole))),
            false => Box::new(whole) as Box<dyn Read>,
        })?;
        match UNREAD.iter().find(|(magic, _)| start.starts_with(magic)) {
            Some((_, advice)) => bail!("the file {advice}"),
            None => Ok((start, whole)),
        }
    }

    /// The file as UTF-8, bit by bit. Bytes that should be UTF-8 already are passed on unchecked.
    pub fn decoded(&self) -> Result<impl Read + use<>> {
        let (start, whole) = self.unpacked()?;
        ensure!(
            !start.starts_with(ZIP) && !is_parquet(&start),
            "the file is a table, and not LIBSVM's text; name a column with --target, or give --formula"
        );
        Ok(DecodeReaderBytesBuilder::new()
            .encoding(Some(self.encoding).filter(|&named| named != encoding_rs::UTF_8))
            .bom_override(true)
            .build(whole))
    }

    pub fn contents(&self) -> Result<Contents> {
        let cannot_read = || format!("cannot read {}", self.file.display());
        let (start, mut whole) = self.unpacked().with_context(cannot_read)?;
        let is_workbook = start.starts_with(ZIP);
        ensure!(is_workbook || self.sheet.is_none(), "--sheet is for xlsx workbooks");
        if !is_workbook && !is_parquet(&start) {
            let bytes = read_short_lines(whole).with_context(cannot_read)?;
            return self.text(&bytes).map(Contents::Text);
        }
        ensure!(
            self.encoding == encoding_rs::UTF_8,
            "--encoding is for text, and not for xlsx or Parquet"
        );
        ensure!(
            is_workbook || self.columns.is_empty(),
            "--columns is not for Parquet, which names its own"
        );
        let mut bytes = Vec::new();
        whole.read_to_end(&mut bytes).with_context(cannot_read)?;
        match is_workbook {
            true => {
                Sheet::read(&bytes, self.sheet.as_deref(), self.expansion()).map(Contents::Sheet)
            }
            false => ParquetTable::read(bytes.into(), self.expansion()).map(Contents::Parquet),
        }
        .with_context(cannot_read)
    }

    fn text(&self, bytes: &[u8]) -> Result<String> {
        let (text, encoding, malformed) = self.encoding.decode(bytes);
        let replaced = malformed.then(|| text.find(char::REPLACEMENT_CHARACTER)).flatten();
        if let Some(at) = text.find('\0').into_iter().chain(replaced).min() {
            bail!(
                "line {} is not {} text; save the table as UTF-8 CSV, or name its encoding, as in --encoding windows-1252",
                line_breaks(&text[..at]) + 1,
                encoding.name()
            );
        }
        Ok(text.into_owned())
    }
}

/// A header may also start with PAR1, which is a gene. In Parquet a control character follows it.
fn is_parquet(start: &[u8]) -> bool {
    matches!(start.strip_prefix(PARQUET), Some([next, ..]) if next.is_ascii_control() && !next.is_ascii_whitespace())
}
