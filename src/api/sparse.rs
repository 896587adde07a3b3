//! Sparse matrices from the wire.

use super::pb;
use super::tensor::{Form, decoded_bytes};
use crate::error::{Error, Reason, Result};
use crate::fit::SparseMatrix;
use crate::numeric::Tensor;

/// Takes over the field `sparse_features`, if it is set.
pub(super) fn sparse_features(
    matrix: Option<pb::SparseMatrix>,
) -> Result<Option<SparseMatrix<'static>>> {
    let convert = |pb::SparseMatrix { shape, row_starts, columns, values }| {
        checked(
            &shape,
            [row_starts, columns, values].map(|tensor| tensor.unwrap_or_default().into_domain()),
        )
    };
    matrix.map(convert).transpose().map_err(|error| error.within("sparse_features"))
}

/// JSON leaves out an empty array, so a tensor that is unset has no elements.
fn checked<'a>(
    shape: &[u32],
    [row_starts, columns, values]: [Result<Tensor<'a>>; 3],
) -> Result<SparseMatrix<'a>> {
    let &[rows, width] = shape else {
        let problem =
            format!("has {} entries; it must be the number of rows, and of columns", shape.len());
        return Err(Error::new(Reason::MalformedTensor, "shape", problem));
    };
    let named = |name, tensor: Result<Tensor<'a>>| tensor.map_err(|error| error.within(name));
    SparseMatrix::new(
        [rows as usize, width as usize],
        &named("row_starts", row_starts)?,
        named("columns", columns)?,
        named("values", values)?,
    )
}

impl pb::SparseMatrix {
    /// A checked view of the matrix.
    pub fn view(&self) -> Result<SparseMatrix<'_>> {
        let empty = || Ok(Tensor::from(&[0.0_f64; 0][..]));
        let tensors = [&self.row_starts, &self.columns, &self.values];
        checked(
            &self.shape,
            tensors.map(|tensor| tensor.as_ref().map_or_else(empty, pb::Tensor::view)),
        )
    }

    /// The memory that decoding and checking it take beyond its own bytes.
    pub(super) fn decoded_bytes(&self) -> f64 {
        let starts =
            self.row_starts.as_ref().map_or(0, |starts| starts.values.len().max(starts.data.len()));
        let rows = starts.min(self.shape.first().map_or(0, |&rows| rows as usize));
        decoded_bytes([&self.row_starts, &self.columns, &self.values])
            + (2 * size_of::<usize>() * rows) as f64
    }

    pub(super) fn form(&self) -> Form {
        Form::of(&self.values)
    }
}
