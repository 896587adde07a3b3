//! From the text of a LIBSVM file to its rows. What is wrong is refused by line and token.

use anyhow::{Result, anyhow, bail, ensure};
use itertools::Itertools;

use super::LibsvmFile;
use crate::cli::text::quoted;

/// Far longer than any number, so a longer token means that the file is of another kind.
const LONGEST_TOKEN: usize = 1 << 12;

/// Takes text in blocks, which may end anywhere.
#[derive(Default)]
pub(super) struct LibsvmParser {
    pub file: LibsvmFile,
    /// Whether any line has had `qid:`.
    pub has_queries: bool,
    /// How many lines have ended.
    ended_lines: usize,
    /// Whether the last byte was a carriage return, which makes one break with a line feed.
    follows_return: bool,
    is_in_comment: bool,
}

fn ends_token(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r' | b'\n' | b'#')
}

fn finite(text: &str) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

impl LibsvmParser {
    /// Parses the whole tokens of `block`. Returns how many bytes that used; the rest must come again.
    pub fn feed(&mut self, block: &[u8]) -> Result<usize> {
        let mut rest = block;
        while let Some(length) = rest.iter().position(ends_token) {
            let (token, end) = (&rest[..length], rest[length]);
            if !token.is_empty() && !self.is_in_comment {
                self.token(token).map_err(|error| anyhow!("line {}: {error}", self.line()))?;
            }
            let is_second_half = self.follows_return && token.is_empty() && end == b'\n';
            match end {
                b'\r' | b'\n' if !is_second_half => self.end_line()?,
                b'#' => self.is_in_comment = true,
                _ => {}
            }
            self.follows_return = end == b'\r';
            rest = &rest[length + 1..];
        }
        if self.is_in_comment {
            return Ok(block.len());
        }
        ensure!(
            rest.len() <= LONGEST_TOKEN,
            "line {}: {} is too long to be a label or an index:value pair",
            self.line(),
            quoted(&String::from_utf8_lossy(rest))
        );
        Ok(block.len() - rest.len())
    }

    fn line(&self) -> usize {
        self.ended_lines + 1
    }

    fn is_in_row(&self) -> bool {
        self.file.lines.len() > self.file.row_ends.len()
    }

    fn token(&mut self, token: &[u8]) -> Result<()> {
        let Ok(mut token) = str::from_utf8(token) else {
            bail!("the text is not UTF-8; name its encoding with --encoding");
        };
        if !self.is_in_row() {
            // Files that were joined keep their byte order marks.
            token = token.trim_start_matches('\u{feff}');
            if token.is_empty() {
                return Ok(());
            }
            let has_label = !token.contains(':');
            self.file.labels.push(if has_label { label(token)? } else { f64::NAN });
            self.file.lines.push(self.line());
            if has_label {
                return Ok(());
            }
        }
        self.pair(token)
    }

    fn pair(&mut self, token: &str) -> Result<()> {
        let Some(colon) = token.bytes().position(|byte| byte == b':') else {
            bail!("{} is not index:value, as in 3:0.5", quoted(token));
        };
        let (index, value, line) = (&token[..colon], &token[colon + 1..], self.line());
        let index = match index.parse::<i32>() {
            Ok(index @ 0..) => index,
            _ if index == "qid" && !value.is_empty() => {
                self.has_queries = true;
                return Ok(());
            }
            _ if index == "cost" => {
                bail!("{} is a weight, which only a table may have", quoted(token))
            }
            _ => {
                bail!("the index in {} is not a whole number from 0 to {}", quoted(token), i32::MAX)
            }
        };
        let Some(value) = finite(value) else {
            let mark = if value.contains(',') { "; a decimal mark is a point here" } else { "" };
            bail!("the value in {} is not a finite number{mark}", quoted(token));
        };
        let file = &mut self.file;
        if index == 0 {
            file.line_of_zero.get_or_insert(line);
        }
        if file.highest.is_none_or(|(highest, _)| index as usize > highest) {
            file.highest = Some((index as usize, line));
        }
        file.indices.push(index);
        file.values.push(value);
        Ok(())
    }

    fn end_line(&mut self) -> Result<()> {
        if self.is_in_row() {
            let start = self.file.row_ends.last().map_or(0, |&end| end as usize);
            let row = &self.file.indices[start..];
            if !row.is_sorted_by(|a, b| a < b)
                && let Some(twice) = row.iter().duplicates().next()
            {
                bail!("line {} has the index {twice} twice", self.line());
            }
            self.file.row_ends.push(self.file.indices.len() as i64);
        }
        (self.ended_lines, self.is_in_comment) = (self.line(), false);
        Ok(())
    }
}

fn label(token: &str) -> Result<f64> {
    let is_list = || token.trim_end_matches(',').split(',').all(|own| own.parse::<i64>().is_ok());
    match finite(token) {
        // Adding 0 makes -0 the same label as 0.
        Some(label) => Ok(label + 0.0),
        None if is_list() => bail!(
            "{} is a list of labels, and multi-label files cannot be fitted; give each row one label",
            quoted(token)
        ),
        None => bail!("the label {} is not a finite number", quoted(token)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_may_end_at_any_byte() {
        let text = b"# a:b\r\n+1 qid:7 10:0.5\t2:-1e3 #c 4:4\r\n\r-1\r3 0:2\n";
        for cut in 0..text.len() {
            let mut parser = LibsvmParser::default();
            let used = parser.feed(&text[..cut]).unwrap();
            parser.feed(&text[used..]).unwrap();
            let LibsvmFile { lines, labels, row_ends, indices, values, .. } = parser.file;
            assert_eq!(
                (lines, labels, row_ends),
                (vec![2, 4, 5], vec![1.0, -1.0, 3.0], vec![2, 2, 3])
            );
            assert_eq!((indices, values), (vec![10, 2, 0], vec![0.5, -1e3, 2.0]));
        }
    }
}
