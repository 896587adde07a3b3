//! The features of a fit: a matrix and, from a formula, its wide factors as codes.

use std::ops::Range;
use std::sync::Arc;

use super::Coded;
use crate::numeric::{Isa, Tensor};

/// A row of features for each observation. It converts from a [`Tensor`] of shape `[n, p]`, or `[n]`
/// for one feature.
#[derive(Clone, Debug)]
pub struct Features<'a> {
    /// The columns that are not `coded`.
    pub(in crate::fit) matrix: Tensor<'a>,
    pub(in crate::fit) coded: Option<Arc<Coded>>,
}

impl<'a> From<Tensor<'a>> for Features<'a> {
    fn from(matrix: Tensor<'a>) -> Self {
        Self { matrix, coded: None }
    }
}

impl Features<'_> {
    pub(in crate::fit) fn width(&self) -> usize {
        self.coded.as_ref().map_or(self.matrix_width(), |coded| coded.columns)
    }

    pub(in crate::fit) fn matrix_width(&self) -> usize {
        self.matrix.shape().get(1).copied().unwrap_or(1)
    }

    /// Where `column` is in the matrix, unless it is coded.
    pub(in crate::fit) fn matrix_place(&self, column: usize) -> Option<usize> {
        self.coded.as_ref().map_or(Some(column), |coded| coded.dense_place(column))
    }

    pub(super) fn read_row(&self, row: usize, out: &mut [f64]) {
        let width = self.matrix_width();
        match &self.coded {
            None => self.matrix.copy_to(row * width, out),
            Some(coded) => {
                coded.write_row(row, self.matrix.to_vec(row * width..(row + 1) * width), out);
            }
        }
    }

    /// These ascending rows of the matrix as row-major float64, in place where they already are so.
    pub(in crate::fit) fn matrix_bytes<'s>(
        &'s self,
        rows: &[usize],
        scratch: &'s mut Vec<f64>,
    ) -> &'s [u8] {
        let width = self.matrix_width();
        if width == 0 || rows[rows.len() - 1] - rows[0] == rows.len() - 1 {
            return self.matrix.bytes_as(rows[0] * width..(rows[0] + rows.len()) * width, scratch);
        }
        filled(rows, width, scratch, |row, out| self.matrix.copy_to(row * width, out))
    }

    /// The same, of all columns.
    pub(super) fn bytes<'s>(&'s self, rows: &[usize], scratch: &'s mut Vec<f64>) -> &'s [u8] {
        match &self.coded {
            None => self.matrix_bytes(rows, scratch),
            Some(coded) => filled(rows, coded.columns, scratch, |row, out| self.read_row(row, out)),
        }
    }

    pub(super) fn are_finite(&self, rows: Range<usize>, isa: Isa) -> bool {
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
