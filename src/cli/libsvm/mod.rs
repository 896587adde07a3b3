//! Files in the format of LIBSVM and SVMlight: on each line a label, and then `index:value` pairs.

mod parser;

use std::io::Read;

use anyhow::{Context, Result, bail};
use serde_derive::{Deserialize, Serialize};

use super::flags::{explain, fault};
use super::table::Source;
use super::text::note;
use crate::api::{pb, rpc::Status};
use parser::LibsvmParser;

/// The file is parsed in blocks of this many bytes, so its text is never held whole.
const BLOCK_BYTES: u64 = 1 << 18;

/// What a model must remember of the file that it was fitted to.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub(super) struct LibsvmCoding {
    /// The index that stands for the model's first feature.
    pub first_index: u8,
    /// For a model of two classes and one score: the negative class's label, and the positive one's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub labels: Option<[i64; 2]>,
}

/// A file's rows, with their indices as they are written.
#[derive(Default)]
pub(super) struct LibsvmFile {
    /// Each row's line, as an editor counts.
    pub lines: Vec<usize>,
    /// NaN where a line has none.
    pub labels: Vec<f64>,
    /// Where each row's entries end.
    row_ends: Vec<i64>,
    indices: Vec<i32>,
    values: Vec<f64>,
    /// The first line that has the index 0.
    pub line_of_zero: Option<usize>,
    /// The highest index, and the first line that has it.
    pub highest: Option<(usize, usize)>,
}

impl LibsvmFile {
    /// Reads `source`. If its first row is at fault it may be no such file, and the error ends with `advice`.
    pub fn read(source: &Source, advice: &str) -> Result<Self> {
        let cannot_read = || format!("cannot read {}", source.file.display());
        let (mut reader, mut parser) =
            (source.decoded().with_context(cannot_read)?, LibsvmParser::default());
        let mut block = Vec::new();
        loop {
            let read = reader.by_ref().take(BLOCK_BYTES).read_to_end(&mut block);
            let is_end = read.with_context(cannot_read)? == 0;
            if is_end {
                block.push(b'\n');
            }
            match parser.feed(&block) {
                Ok(used) => drop(block.drain(..used)),
                Err(error) if parser.file.row_ends.is_empty() => bail!("{error}. {advice}"),
                Err(error) => return Err(error),
            }
            if is_end {
                break;
            }
        }
        if parser.file.lines.is_empty() {
            bail!("the file has no rows");
        }
        if parser.has_queries {
            note("qid is not used; every row stands alone");
        }
        Ok(parser.file)
    }

    /// Takes out the entries as a matrix of so many `columns`, of which the first has the index
    /// `first`. No index may be lower. Also returns how many entries lay beyond the last column.
    pub fn take_matrix(&mut self, first: u8, columns: usize) -> (pb::SparseMatrix, usize) {
        let (mut indices, mut values) =
            (std::mem::take(&mut self.indices), std::mem::take(&mut self.values));
        let (mut row_starts, mut start, mut kept) = (vec![0_i64], 0, 0);
        for end in std::mem::take(&mut self.row_ends) {
            for entry in start..end as usize {
                let column = indices[entry] - i32::from(first);
                (indices[kept], values[kept]) = (column, values[entry]);
                kept += usize::from((column as usize) < columns);
            }
            row_starts.push(kept as i64);
            start = end as usize;
        }
        indices.truncate(kept);
        values.truncate(kept);
        let matrix = pb::SparseMatrix {
            shape: vec![self.lines.len() as u32, columns as u32],
            row_starts: Some(pb::Tensor::raw(&[row_starts.len()], row_starts)),
            columns: Some(pb::Tensor::raw(&[kept], indices)),
            values: Some(pb::Tensor::raw(&[kept], values)),
        };
        (matrix, start - kept)
    }

    /// The message of a refusal of the rows from `first_row` on, with a line for its index.
    pub fn explain(&self, refusal: &Status, first_row: usize) -> String {
        let pb::Fault { field, index, problem, .. } = fault(refusal);
        let line = index.first().and_then(|&row| self.lines.get(first_row + row as usize));
        match (field.trim_start_matches("chunk."), line) {
            ("target", Some(line)) => format!("line {line}: the label {problem}"),
            ("sparse_features.shape", _) if let Some((highest, line)) = self.highest => {
                format!("line {line} has the index {highest}, so the file {problem}")
            }
            ("target", None) => format!("the column of labels {problem}"),
            ("features" | "sparse_features", Some(line)) => format!("line {line} {problem}"),
            ("features" | "sparse_features", None) => format!("the file {problem}"),
            _ => explain(refusal),
        }
    }
}

/// Whether the first row of `text` is a label and then pairs, which no header of a table is.
pub(super) fn is_libsvm(text: &str) -> bool {
    let mut rows =
        text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let mut parser = LibsvmParser::default();
    let row = format!("{}\n", rows.next().unwrap_or_default());
    parser.feed(row.as_bytes()).is_ok()
        && parser.file.highest.is_some()
        && parser.file.labels.iter().all(|label| label.is_finite())
}
