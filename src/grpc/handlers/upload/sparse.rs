//! The rows of a sparse matrix, as chunks add to them.

use super::columns::Numbers;
use super::memory::Memory;
use crate::error::{Error, Reason, Result};
use crate::grpc::pb;

/// No header says how many entries there will be. So room grows by this factor, which keeps the time
/// spent on copies in proportion to the entries.
const GROWTH: f64 = 1.5;

/// A matrix in CSR form.
pub struct UploadedMatrix {
    /// How many rows there will be in the end.
    rows: usize,
    pub width: usize,
    pub entries: usize,
    /// How many entries there is room for.
    pub room: usize,
    row_starts: Vec<i64>,
    columns: Numbers,
    values: Numbers,
}

impl UploadedMatrix {
    /// An empty matrix with the width and the types of the `first` chunk's, and room for the starts
    /// of all its `rows`.
    pub fn like(first: &pb::SparseMatrix, rows: usize, memory: &mut Memory) -> Result<Self> {
        let numbers = |tensor: &Option<pb::Tensor>| match tensor.as_ref().map(pb::Tensor::dtype) {
            // The raw form saves a copy at the end.
            None | Some(pb::Dtype::Unspecified) => Numbers::new(pb::Dtype::Float64, 1),
            Some(dtype) => Numbers::new(dtype, 1),
        };
        memory.grow((rows + 1) * size_of::<i64>())?;
        let mut row_starts = Vec::with_capacity(rows + 1);
        row_starts.push(0);
        Ok(Self {
            rows,
            width: shape(first)[1],
            entries: 0,
            room: 0,
            row_starts,
            columns: numbers(&first.columns),
            values: numbers(&first.values),
        })
    }

    /// Adds a chunk's `matrix`, which is well formed and should have `count` rows.
    pub fn append(
        &mut self,
        matrix: &pb::SparseMatrix,
        count: usize,
        memory: &mut Memory,
    ) -> Result<()> {
        if shape(matrix) != [count, self.width] {
            let problem = format!(
                "is {:?}; it must be [{count}, {}], with this chunk's rows and the first chunk's columns",
                matrix.shape, self.width
            );
            return Err(Error::new(Reason::ShapeMismatch, "sparse_features.shape", problem));
        }
        let unset = pb::Tensor::default();
        let [starts, columns, values] = [&matrix.row_starts, &matrix.columns, &matrix.values]
            .map(|tensor| tensor.as_ref().unwrap_or(&unset));
        let (starts, earlier) = (starts.view()?, self.entries as i64);
        self.row_starts.extend((1..starts.len()).map(|row| earlier + starts.get(row) as i64));
        let added = values.view()?.len();
        // An empty list has no type worth widening the others for.
        if added == 0 {
            return Ok(());
        }
        self.entries += added;
        if self.entries > self.room {
            let is_last = self.row_starts.len() > self.rows;
            self.room =
                if is_last { self.entries } else { (GROWTH * self.entries as f64) as usize };
        }
        self.columns.append(&columns.view()?, columns, self.room, memory)?;
        self.values.append(&values.view()?, values, self.room, memory)
    }

    pub fn into_message(self) -> pb::SparseMatrix {
        pb::SparseMatrix {
            shape: vec![self.rows as u32, self.width as u32],
            row_starts: Some(pb::Tensor::raw(&[self.row_starts.len()], self.row_starts)),
            columns: Some(self.columns.into_tensor(self.entries)),
            values: Some(self.values.into_tensor(self.entries)),
        }
    }
}

/// The rows and columns that `matrix` declares.
pub fn shape(matrix: &pb::SparseMatrix) -> [usize; 2] {
    [0, 1].map(|axis| matrix.shape.get(axis).map_or(0, |&length| length as usize))
}
