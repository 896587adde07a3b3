//! The Gram matrix and the like, of a design that has coded columns beside its panels.
//!
//! Their time follows the entries of a row, however many levels a factor has.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef, Par};
use itertools::{Itertools, izip};

use super::panels::Panels;
use crate::error::Result;
use crate::fit::data::{Coded, Entry};
use crate::numeric::linear_algebra::{add_scaled, dot};
use crate::numeric::{Buffer, Compressed, chunks};

/// Rows are multiplied by a square matrix so many at a time, which repays reading it.
const RUN: usize = 64;
/// A long pass looks for cancellation at this interval.
pub(super) const WATCHED_ROWS: usize = 1 << 12;

impl Coded {
    /// Sums for all columns: the `dense` ones given, and for the others `term` of each entry times its
    /// row's number in `by_row`.
    pub(super) fn column_sums(
        &self,
        dense: Vec<f64>,
        by_row: &[f64],
        term: impl Fn(f64) -> f64,
    ) -> Vec<f64> {
        let mut sums = vec![0.0; self.columns];
        self.spread(dense, &mut sums);
        for (row, factor) in by_row.iter().enumerate() {
            self.row(row).for_each(|entry| sums[entry.column] += term(entry.value) * factor);
        }
        sums
    }

    /// X' diag(w) X.
    pub(super) fn gram(&self, panels: &Panels, weights: &[f64]) -> Result<Mat<f64>> {
        let mut gram = Mat::zeros(self.columns, self.columns);
        for rows in chunks(panels.rows(), WATCHED_ROWS) {
            panels.context().proceed()?;
            for row in rows {
                for Entry { column, value } in self.row(row) {
                    let (sums, weighted) = (gram.col_as_slice_mut(column), weights[row] * value);
                    izip!(&self.dense, panels.row(row))
                        .for_each(|(&other, entry)| sums[other] += weighted * entry);
                    self.row(row).for_each(|other| sums[other.column] += weighted * other.value);
                }
            }
        }
        let among_dense = panels.gram(weights)?;
        for (place, &column) in self.dense.iter().enumerate() {
            (0..self.columns).for_each(|other| gram[(other, column)] = gram[(column, other)]);
            izip!(&self.dense, among_dense.col_as_slice(place))
                .for_each(|(&other, &sum)| gram[(other, column)] = sum);
        }
        Ok(gram)
    }

    /// The squared length of each row of X U.
    pub(super) fn row_norms_after(
        &self,
        panels: &Panels,
        upper: MatRef<'_, f64>,
    ) -> Result<Buffer<f64>> {
        let (context, width) = (panels.context(), self.dense.len());
        let _memory = context.claim(self.columns * (self.columns + width))?;
        let transposed = upper.transpose().to_owned();
        let of_dense = Mat::from_fn(self.columns, width, |i, j| transposed[(i, self.dense[j])]);
        let mut norms = Buffer::stale(panels.padded_rows());
        context.map(izip!((0..).step_by(RUN), norms.chunks_mut(RUN)), |(first, norms)| {
            let rows = (first..first + norms.len()).flat_map(|row| panels.row(row)).collect_vec();
            let rows = MatRef::from_column_major_slice(&rows, width, norms.len());
            let mut products = Mat::zeros(self.columns, norms.len());
            matmul(&mut products, Accum::Replace, &of_dense, rows, 1.0, Par::Seq);
            for (place, norm) in norms.iter_mut().enumerate() {
                let product = products.col_as_slice_mut(place);
                for Entry { column, value } in self.row(first + place) {
                    add_scaled(product, value, transposed.col_as_slice(column));
                }
                *norm = dot(product, product);
            }
            Ok(())
        })?;
        Ok(norms)
    }

    /// These `columns` of the whole matrix, with the places of the dense ones among its panels'.
    pub(super) fn select_columns(&self, columns: &[usize]) -> (Self, Vec<usize>) {
        let mut places = vec![None; self.columns];
        columns.iter().enumerate().for_each(|(place, &column)| places[column] = Some(place));
        let mut rows = Compressed::with_capacity(self.rows.lines(), 0);
        for row in 0..self.rows.lines() {
            rows.push(self.row(row).filter_map(|entry| Some((places[entry.column]?, entry.value))));
        }
        let (dense, in_panels) = (columns.iter().enumerate())
            .filter_map(|(place, &column)| Some((place, self.dense_place(column)?)))
            .unzip();
        (Self { columns: columns.len(), dense, rows }, in_panels)
    }

    /// The whole matrix as panels.
    pub(super) fn with_dense(&self, panels: &Panels) -> Result<Panels> {
        Panels::build(panels.rows(), self.columns, panels.context(), |rows, columns| {
            let mut columns = columns.collect_vec();
            columns.iter_mut().for_each(|column| column.fill(0.0));
            for (place, row) in rows.enumerate() {
                izip!(&self.dense, panels.row(row))
                    .for_each(|(&column, entry)| columns[column][place] = entry);
                self.row(row).for_each(|entry| columns[entry.column][place] = entry.value);
            }
        })
    }
}
