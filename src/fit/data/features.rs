//! The features of a fit: a sparse matrix, or a dense one and, from a formula, its wide factors as codes.

use std::ops::Range;
use std::sync::Arc;

use super::{Coded, SentRow, SparseMatrix};
use crate::error::Result;
use crate::numeric::{Buffer, Context, Dtype, Isa, Tensor, chunks};

/// A sparse matrix is made dense in tasks of about so many cells.
const CELLS_A_TASK: usize = 1 << 17;

/// A row of features for each observation. It converts from a [`SparseMatrix`], and from a [`Tensor`]
/// of shape `[n, p]`, or `[n]` for one feature.
#[derive(Clone, Debug)]
pub struct Features<'a>(pub(in crate::fit) FeatureForm<'a>);

#[derive(Clone, Debug)]
pub enum FeatureForm<'a> {
    Dense(DenseFeatures<'a>),
    Sparse(SparseMatrix<'a>),
}

#[derive(Clone, Debug)]
pub struct DenseFeatures<'a> {
    /// The columns that are not `coded`.
    pub matrix: Tensor<'a>,
    pub coded: Option<Arc<Coded>>,
}

impl<'a> From<Tensor<'a>> for Features<'a> {
    fn from(matrix: Tensor<'a>) -> Self {
        Self(FeatureForm::Dense(DenseFeatures { matrix, coded: None }))
    }
}

impl<'a> From<SparseMatrix<'a>> for Features<'a> {
    fn from(matrix: SparseMatrix<'a>) -> Self {
        Self(FeatureForm::Sparse(matrix))
    }
}

impl<'a> Features<'a> {
    /// From row-major `cells`, which hold the columns that are not `coded`.
    pub(in crate::fit) fn of_cells(
        shape: [usize; 2],
        cells: Buffer<f64>,
        coded: Option<Coded>,
    ) -> Result<Self> {
        let matrix = Tensor::shared(&shape, Dtype::Float64, bytes::Bytes::from_owner(cells))?;
        Ok(Self(FeatureForm::Dense(DenseFeatures { matrix, coded: coded.map(Arc::new) })))
    }

    pub(in crate::fit) fn filled_in(sparse: &SparseMatrix<'_>, context: &Context) -> Result<Self> {
        let [count, width] = sparse.shape();
        let (mut cells, run) = (Buffer::stale(count * width), CELLS_A_TASK.div_ceil(width.max(1)));
        context.map(
            chunks(count, run).zip(cells.chunks_mut(run * width.max(1))),
            |(rows, out)| {
                sparse.write_dense(rows, out);
                Ok(())
            },
        )?;
        Self::of_cells([count, width], cells, None)
    }

    /// Its name in a request.
    pub(crate) fn field(&self) -> &'static str {
        match self.0 {
            FeatureForm::Dense(_) => "features",
            FeatureForm::Sparse(_) => "sparse_features",
        }
    }

    pub(in crate::fit) fn rows(&self) -> usize {
        match &self.0 {
            FeatureForm::Dense(dense) => dense.matrix.shape()[0],
            FeatureForm::Sparse(sparse) => sparse.shape()[0],
        }
    }

    pub(in crate::fit) fn width(&self) -> usize {
        match &self.0 {
            FeatureForm::Dense(DenseFeatures { coded: Some(coded), .. }) => coded.columns,
            FeatureForm::Dense(dense) => dense.matrix_width(),
            FeatureForm::Sparse(sparse) => sparse.shape()[1],
        }
    }

    pub(super) fn read_row(&self, row: usize, out: &mut [f64]) {
        match &self.0 {
            FeatureForm::Dense(dense) => dense.read_row(row, out),
            FeatureForm::Sparse(sparse) => sparse.write_dense(row..row + 1, out),
        }
    }

    /// Gives `visit` columns and values that add up to `row`.
    pub(super) fn visit_row(&self, row: usize, mut visit: impl FnMut(usize, f64)) {
        match &self.0 {
            FeatureForm::Dense(dense @ DenseFeatures { matrix, coded }) => {
                let width = dense.matrix_width();
                let column = |place| coded.as_ref().map_or(place, |coded| coded.dense[place]);
                let values = matrix.to_vec(row * width..(row + 1) * width);
                values
                    .into_iter()
                    .enumerate()
                    .for_each(|(place, value)| visit(column(place), value));
                let entries = coded.iter().flat_map(|coded| coded.row(row));
                entries.for_each(|entry| visit(entry.column, entry.value));
            }
            FeatureForm::Sparse(sparse) => {
                sparse.row(row, &mut SentRow::default()).for_each(|(column, x)| visit(column, x));
            }
        }
    }

    /// These ascending rows as row-major float64, in place where they already are so.
    pub(super) fn bytes<'s>(&'s self, rows: &[usize], scratch: &'s mut Vec<f64>) -> &'s [u8] {
        match &self.0 {
            FeatureForm::Dense(dense) if dense.coded.is_none() => dense.matrix_bytes(rows, scratch),
            _ => filled(rows, self.width(), scratch, |row, out| self.read_row(row, out)),
        }
    }

    /// The field that holds `row`'s values, its tensor, and their places in it.
    pub(super) fn cells(&self, row: usize) -> (&'static str, &Tensor<'a>, Range<usize>) {
        match &self.0 {
            FeatureForm::Dense(dense) => {
                let width = dense.matrix_width();
                ("features", &dense.matrix, row * width..(row + 1) * width)
            }
            FeatureForm::Sparse(sparse) => {
                ("sparse_features.values", sparse.values(), sparse.span(row..row + 1))
            }
        }
    }

    pub(super) fn are_finite(&self, rows: Range<usize>, isa: Isa) -> bool {
        match &self.0 {
            FeatureForm::Dense(dense) => dense.are_finite(rows, isa),
            FeatureForm::Sparse(sparse) => sparse.are_finite(rows, isa),
        }
    }
}

impl DenseFeatures<'_> {
    pub fn matrix_width(&self) -> usize {
        self.matrix.shape().get(1).copied().unwrap_or(1)
    }

    /// Where `column` is in the matrix, unless it is coded.
    pub fn matrix_place(&self, column: usize) -> Option<usize> {
        self.coded.as_ref().map_or(Some(column), |coded| coded.dense_place(column))
    }

    fn read_row(&self, row: usize, out: &mut [f64]) {
        let width = self.matrix_width();
        match &self.coded {
            None => self.matrix.copy_to(row * width, out),
            Some(coded) => {
                coded.write_row(row, self.matrix.to_vec(row * width..(row + 1) * width), out);
            }
        }
    }

    /// These rows of the matrix as row-major float64, in place where they already are so.
    pub fn matrix_bytes<'s>(&'s self, rows: &[usize], scratch: &'s mut Vec<f64>) -> &'s [u8] {
        let width = self.matrix_width();
        if width == 0 || rows.is_sorted_by(|above, below| above + 1 == *below) {
            return self.matrix.bytes_as(rows[0] * width..(rows[0] + rows.len()) * width, scratch);
        }
        filled(rows, width, scratch, |row, out| self.matrix.copy_to(row * width, out))
    }

    fn are_finite(&self, rows: Range<usize>, isa: Isa) -> bool {
        let width = self.matrix_width();
        let mut entries =
            self.coded.iter().flat_map(|coded| rows.clone().flat_map(|row| coded.row(row)));
        self.matrix.is_finite(rows.start * width..rows.end * width, isa)
            && entries.all(|entry| entry.value.is_finite())
    }
}

fn filled<'s>(
    rows: &[usize],
    width: usize,
    scratch: &'s mut Vec<f64>,
    read: impl Fn(usize, &mut [f64]),
) -> &'s [u8] {
    scratch.resize(rows.len() * width, 0.0);
    rows.iter().zip(scratch.chunks_exact_mut(width)).for_each(|(&row, out)| read(row, out));
    bytemuck::cast_slice(scratch)
}
