//! The flags that name a table, and reading its text.

use std::io::{self, Read};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::cells::Mark;
use super::dates::Order;
use super::missing::Missing;
use super::rows::line_breaks;

/// Room for several hundred thousand columns. A longer line means that the file is no table.
const LONGEST_LINE: usize = 8 << 20;

#[derive(Clone, Debug, clap::Args)]
pub(in crate::cli) struct Source {
    /// A table with a header, separated by commas, semicolons, tabs or spaces; - reads standard input
    pub file: PathBuf,

    /// The names of the columns, with commas between, for a table that has no header
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub(super) columns: Vec<String>,

    #[command(flatten)]
    pub(super) missing: Missing,

    /// The decimal mark, where the table leaves it in doubt
    #[arg(long, value_name = "MARK")]
    pub(super) decimal: Option<Mark>,

    /// The order of a date such as 01/02/2024, where the table leaves it in doubt
    #[arg(long, value_name = "ORDER")]
    pub(super) dates: Option<Order>,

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

impl Source {
    /// Another `file`, to be read by the same flags.
    pub fn with_file(&self, file: PathBuf) -> Self {
        Self { file, ..self.clone() }
    }

    /// The flags that only a table has a use for, and whether each was given.
    pub fn flags(&self) -> impl Iterator<Item = (&'static str, bool)> {
        let layout = [
            ("--columns", !self.columns.is_empty()),
            ("--decimal", self.decimal.is_some()),
            ("--dates", self.dates.is_some()),
        ];
        layout.into_iter().chain(self.missing.flags())
    }

    fn reader(&self) -> io::Result<Box<dyn Read>> {
        Ok(match self.file.as_os_str() == "-" {
            true => Box::new(io::stdin()),
            false => Box::new(std::fs::File::open(&self.file)?),
        })
    }

    /// The file as UTF-8, bit by bit. Bytes that should be UTF-8 already are passed on unchecked.
    pub fn decoded(&self) -> io::Result<impl Read + use<>> {
        Ok(DecodeReaderBytesBuilder::new()
            .encoding(Some(self.encoding).filter(|&named| named != encoding_rs::UTF_8))
            .bom_override(true)
            .build(self.reader()?))
    }

    pub fn text(&self) -> Result<String> {
        let bytes = self.reader().and_then(read_short_lines);
        let bytes = bytes.with_context(|| format!("cannot read {}", self.file.display()))?;
        let (text, encoding, malformed) = self.encoding.decode(&bytes);
        if let Some(at) = text.find(|c| c == '\0' || malformed && c == char::REPLACEMENT_CHARACTER)
        {
            bail!(
                "line {} is not {} text; save the table as UTF-8 CSV, or name its encoding, as in --encoding windows-1252",
                line_breaks(&text[..at]) + 1,
                encoding.name()
            );
        }
        Ok(text.into_owned())
    }
}
