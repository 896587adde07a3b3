//! The dense columns of a design, and their products.

use std::ops::Range;
use std::slice::Chunks;

use faer::{Mat, MatRef};
use itertools::Itertools;

use super::aligned::Aligned;
use super::kernels::{
    COLUMNS_A_TILE, add_blocked_gram, add_column_dots, add_gram, combine_columns, row_norms,
};
use crate::error::Result;
use crate::numeric::linear_algebra::add_scaled;
use crate::numeric::slices::sum_pairs;
use crate::numeric::{Buffer, Context, WIDEST, chunks, dispatch, empty_buffer};

/// A parallel task has at least about so many entries.
const TASK_ENTRIES: usize = 1 << 17;
/// With so many columns, a Gram matrix is quicker by faer's blocked product than by tiles.
const LEAST_BLOCKED: usize = 129;

/// A matrix in panels of a few hundred rows, each column-major and small enough to stay in cache.
///
/// Rows of zeros pad it to whole vectors. Slices with an entry for each row have that padded length.
pub(super) struct Panels {
    rows: usize,
    columns: usize,
    panel_height: usize,
    entries: Aligned,
    context: Context,
}

/// A wide matrix's panels are lower, and as equal as can be, since it may have only a few to share out.
fn panel_height(rows: usize, columns: usize) -> usize {
    const NARROW_HEIGHT: usize = 256;
    const WIDE_HEIGHT: usize = 128;
    match columns {
        ..LEAST_BLOCKED => NARROW_HEIGHT,
        _ => rows.div_ceil(rows.div_ceil(WIDE_HEIGHT).max(1)).max(1).next_multiple_of(WIDEST),
    }
}

impl Panels {
    /// Builds the matrix from `fill`, which is given some rows and writes each column's entries there.
    pub fn build(
        rows: usize,
        columns: usize,
        context: &Context,
        fill: impl Fn(Range<usize>, &mut dyn Iterator<Item = &mut [f64]>) + Sync,
    ) -> Result<Self> {
        let mut design = Self {
            rows,
            columns,
            panel_height: panel_height(rows, columns),
            entries: Aligned::default(),
            context: context.clone(),
        };
        let mut entries = Aligned::stale(design.padded_rows() * columns);
        let height = (TASK_ENTRIES / columns.max(8)).max(1).next_multiple_of(design.panel_height);
        context.map(
            chunks(rows, height).zip(entries.chunks_mut(height * columns.max(1))),
            |(task, entries)| {
                for (part, panel) in chunks(task.len(), design.panel_height)
                    .zip(entries.chunks_mut(design.panel_length()))
                {
                    let mut columns =
                        panel.chunks_exact_mut(part.len().next_multiple_of(WIDEST)).map(|column| {
                            column[part.len()..].fill(0.0);
                            &mut column[..part.len()]
                        });
                    fill(task.start + part.start..task.start + part.end, &mut columns);
                }
                Ok(())
            },
        )?;
        design.entries = entries;
        Ok(design)
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn padded_rows(&self) -> usize {
        self.rows.next_multiple_of(WIDEST)
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The rows in one parallel task. It grows with the width, so that the tasks' p-by-p sums stay small
    /// beside the matrix.
    fn task_height(&self) -> usize {
        (TASK_ENTRIES / self.columns.max(8))
            .max(4 * self.columns)
            .next_multiple_of(self.panel_height)
    }

    fn panel_length(&self) -> usize {
        self.panel_height * self.columns.max(1)
    }

    fn task_length(&self) -> usize {
        self.task_height() * self.columns.max(1)
    }

    /// Each task's rows, with its panels.
    fn tasks(&self) -> impl ExactSizeIterator<Item = (Range<usize>, Chunks<'_, f64>)> {
        let panels =
            self.entries.chunks(self.task_length()).map(|task| task.chunks(self.panel_length()));
        chunks(self.padded_rows(), self.task_height()).zip(panels)
    }

    /// The rows of each panel among `rows`, which start and end between panels, with its entries.
    pub fn among(&self, rows: Range<usize>) -> impl Iterator<Item = (Range<usize>, &[f64])> {
        chunks(rows.len(), self.panel_height).map(move |part| {
            let part = rows.start + part.start..rows.start + part.end;
            (part.clone(), &self.entries[part.start * self.columns..part.end * self.columns])
        })
    }

    pub fn panel_height(&self) -> usize {
        self.panel_height
    }

    /// Where a row's first entry is, and how far apart its entries are.
    fn place(&self, row: usize) -> (usize, usize) {
        let top = row - row % self.panel_height;
        (top * self.columns + row - top, self.panel_height.min(self.padded_rows() - top))
    }

    pub fn get(&self, row: usize, column: usize) -> f64 {
        let (first, stride) = self.place(row);
        self.entries[first + column * stride]
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = f64> {
        let ((first, stride), entries) = (self.place(row), &*self.entries);
        (0..self.columns).map(move |column| entries[first + column * stride])
    }

    pub fn column(&self, column: usize) -> Buffer<f64> {
        let mut entries = empty_buffer(self.padded_rows());
        for panel in self.entries.chunks(self.panel_length()) {
            let height = panel.len() / self.columns;
            entries.extend_from_slice(&panel[column * height..][..height]);
        }
        entries.into()
    }

    /// The matrix of these rows alone.
    pub fn select_rows(&self, rows: &[usize], context: &Context) -> Result<Self> {
        Self::build(rows.len(), self.columns, context, |range, columns| {
            let places = rows[range].iter().map(|&row| self.place(row)).collect_vec();
            for (column, out) in columns.enumerate() {
                for (out, (first, stride)) in out.iter_mut().zip(&places) {
                    *out = self.entries[first + column * stride];
                }
            }
        })
    }

    /// The matrix of these columns alone.
    pub fn select_columns(&self, columns: &[usize]) -> Self {
        let mut entries = Aligned::stale(self.padded_rows() * columns.len());
        let outs = entries.chunks_mut(self.panel_height * columns.len().max(1));
        for (panel, out) in self.entries.chunks(self.panel_length()).zip(outs) {
            let height = panel.len() / self.columns;
            for (column, out) in columns.iter().zip(out.chunks_exact_mut(height)) {
                out.copy_from_slice(&panel[column * height..][..height]);
            }
        }
        Self { columns: columns.len(), entries, context: self.context.clone(), ..*self }
    }

    /// Each row's largest magnitude.
    pub fn row_sizes(&self) -> Vec<f64> {
        let mut sizes = vec![0.0_f64; self.padded_rows()];
        self.context.map_to_end(
            self.tasks().zip(sizes.chunks_mut(self.task_height())),
            |((_, panels), sizes)| {
                for (panel, sizes) in panels.zip(sizes.chunks_mut(self.panel_height)) {
                    for column in panel.chunks_exact(sizes.len()) {
                        for (size, entry) in sizes.iter_mut().zip(column) {
                            *size = size.max(entry.abs());
                        }
                    }
                }
            },
        );
        sizes
    }

    /// X b.
    pub fn times(&self, coefficients: &[f64]) -> Result<Buffer<f64>> {
        if self.columns == 0 {
            return Ok(vec![0.0; self.padded_rows()].into());
        }
        let mut product = Buffer::stale(self.padded_rows());
        let (isa, outs) = (self.context.isa(), product.chunks_mut(self.task_height()));
        self.context.map(self.tasks().zip(outs), |((_, panels), out)| {
            for (panel, out) in panels.zip(out.chunks_mut(self.panel_height)) {
                dispatch!(isa, simd => combine_columns(simd, panel, coefficients, out));
            }
            Ok(())
        })?;
        Ok(product)
    }

    /// Gives `visit` some rows at a time, with their entries of X b for each b of `several`, end to end.
    /// This reads X once for all of them, and holds no whole product.
    pub fn scan(
        &self,
        several: &[&[f64]],
        mut visit: impl FnMut(Range<usize>, &[f64]),
    ) -> Result<()> {
        let mut scratch = vec![0.0; several.len() * self.panel_height.min(self.padded_rows())];
        let panels = self.entries.chunks(self.panel_length());
        for (panel, rows) in panels.zip(chunks(self.padded_rows(), self.panel_height)) {
            self.context.proceed()?;
            let products = &mut scratch[..several.len() * rows.len()];
            for (coefficients, out) in several.iter().zip(products.chunks_mut(rows.len())) {
                dispatch!(self.context.isa(), simd => combine_columns(simd, panel, coefficients, out));
            }
            visit(rows, products);
        }
        Ok(())
    }

    /// X' v.
    pub fn transposed_times(&self, vector: &[f64]) -> Result<Vec<f64>> {
        self.sum_over_panels(self.columns, vector, |panel, vector, sums| {
            dispatch!(self.context.isa(), simd => add_column_dots(simd, panel, vector, sums));
        })
    }

    /// X' v and a sum, where `terms` is given some rows and their entries of X b. It overwrites those
    /// with their entries of v, and returns their part of the sum. This reads X once, and not twice.
    pub fn round_trip(
        &self,
        coefficients: &[f64],
        terms: impl Fn(Range<usize>, &mut [f64]) -> f64 + Sync,
    ) -> Result<(Vec<f64>, f64)> {
        let isa = self.context.isa();
        let parts = self.context.map(self.tasks(), |(task, panels)| {
            let (mut sums, mut total, mut scratch) =
                (vec![0.0; self.columns], 0.0, vec![0.0; self.panel_height]);
            for (panel, rows) in panels.zip(chunks(task.len(), self.panel_height)) {
                let by_row = &mut scratch[..rows.len()];
                dispatch!(isa, simd => combine_columns(simd, panel, coefficients, by_row));
                total += terms(task.start + rows.start..task.start + rows.end, by_row);
                dispatch!(isa, simd => add_column_dots(simd, panel, by_row, &mut sums));
            }
            Ok((sums, total))
        })?;
        let mut sums = vec![0.0; self.columns];
        parts.iter().for_each(|(part, _)| add_scaled(&mut sums, 1.0, part));
        Ok((sums, parts.iter().map(|(_, total)| total).sum()))
    }

    /// For each column, the sum of `term` of its entries times their `weights`.
    pub fn column_sums(
        &self,
        weights: &[f64],
        term: impl Fn(f64) -> f64 + Sync,
    ) -> Result<Vec<f64>> {
        self.sum_over_panels(self.columns, weights, |panel, weights, sums| {
            dispatch!(self.context.isa(), _simd => {
                for (column, sum) in panel.chunks_exact(weights.len()).zip(sums) {
                    *sum += sum_pairs(column, weights, |entry, weight| term(entry) * weight);
                }
            });
        })
    }

    /// The squared length of each row of X U, for an upper triangular U.
    pub fn row_norms_after(&self, upper: MatRef<'_, f64>) -> Result<Buffer<f64>> {
        let tiles: Vec<Vec<[f64; COLUMNS_A_TILE]>> = chunks(self.columns, COLUMNS_A_TILE)
            .map(|tile| {
                let entry = |i, j| if j < tile.end { upper[(i, j)] } else { 0.0 };
                (0..tile.end).map(|i| std::array::from_fn(|j| entry(i, tile.start + j))).collect()
            })
            .collect();
        let mut norms = Buffer::stale(self.padded_rows());
        let (isa, outs) = (self.context.isa(), norms.chunks_mut(self.task_height()));
        self.context.map(self.tasks().zip(outs), |((_, panels), out)| {
            for (panel, out) in panels.zip(out.chunks_mut(self.panel_height)) {
                self.context.proceed()?;
                dispatch!(isa, simd => row_norms(simd, panel, &tiles, out));
            }
            Ok(())
        })?;
        Ok(norms)
    }

    /// Z' diag(w) Z, where each row of Z is that of X plus `discount` times the next row of Z.
    pub fn discounted_gram(&self, discount: f64, weights: &[f64]) -> Result<Mat<f64>> {
        let (mut lower, mut carried) = (vec![0.0; self.columns.pow(2)], vec![0.0; self.columns]);
        let panels =
            self.entries.chunks(self.panel_length()).zip(weights.chunks(self.panel_height));
        for (panel, weights) in panels.rev() {
            self.context.proceed()?;
            let mut panel = panel.to_vec();
            for (column, next) in panel.chunks_exact_mut(weights.len()).zip(&mut carried) {
                for entry in column.iter_mut().rev() {
                    *entry += discount * *next;
                    *next = *entry;
                }
            }
            dispatch!(self.context.isa(), simd => add_gram(simd, &panel, weights, &mut lower));
        }
        Ok(self.symmetric(&lower))
    }

    /// The symmetric matrix with this row-major lower triangle.
    fn symmetric(&self, lower: &[f64]) -> Mat<f64> {
        Mat::from_fn(self.columns, self.columns, |i, j| lower[i.max(j) * self.columns + i.min(j)])
    }

    /// X' diag(w) X.
    pub fn gram(&self, weights: &[f64]) -> Result<Mat<f64>> {
        let size = self.columns;
        let lower = self.sum_over_panels(size * size, weights, |panel, weights, sums| {
            if size < LEAST_BLOCKED {
                return dispatch!(self.context.isa(), simd => add_gram(simd, panel, weights, sums));
            }
            add_blocked_gram(panel, weights, sums);
        })?;
        Ok(self.symmetric(&lower))
    }

    fn sum_over_panels(
        &self,
        length: usize,
        by_row: &[f64],
        add: impl Fn(&[f64], &[f64], &mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        let parts = self.context.map(self.tasks(), |(rows, panels)| {
            let mut sums = vec![0.0; length];
            for (panel, by_row) in panels.zip(by_row[rows].chunks(self.panel_height)) {
                self.context.proceed()?;
                add(panel, by_row, &mut sums);
            }
            Ok(sums)
        })?;
        let total = parts.into_iter().reduce(|mut total, part| {
            add_scaled(&mut total, 1.0, &part);
            total
        });
        Ok(total.unwrap_or_else(|| vec![0.0; length]))
    }

    /// Gives `change` some rows of one column at a time, with that column's place.
    pub fn update(
        &mut self,
        change: impl Fn(Range<usize>, usize, &mut [f64]) + Sync,
    ) -> Result<()> {
        let (rows, length) = (chunks(self.rows, self.panel_height), self.panel_length());
        self.context.map(rows.zip(self.entries.chunks_mut(length.max(1))), |(rows, panel)| {
            for (column, entries) in
                panel.chunks_exact_mut(rows.len().next_multiple_of(WIDEST)).enumerate()
            {
                change(rows.clone(), column, &mut entries[..rows.len()]);
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Replaces X by X T, for a square T.
    pub fn transform(&mut self, by: MatRef<'_, f64>) -> Result<()> {
        let columns: Vec<Vec<f64>> =
            by.col_iter().map(|column| column.iter().copied().collect()).collect();
        let (isa, length) = (self.context.isa(), self.panel_length());
        self.context.map(self.entries.chunks_mut(length), |panel| {
            let old = panel.to_vec();
            for (out, column) in panel.chunks_exact_mut(old.len() / columns.len()).zip(&columns) {
                dispatch!(isa, simd => combine_columns(simd, &old, column, out));
            }
            Ok(())
        })?;
        Ok(())
    }
}
