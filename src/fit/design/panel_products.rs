//! The products of a design's dense columns, a panel at a time.

use std::ops::Range;

use faer::{Mat, MatRef};
use itertools::Itertools;

use super::kernels::{
    COLUMNS_A_TILE, add_blocked_gram, add_column_dots, add_gram, combine_columns, row_norms,
};
use super::panels::{LEAST_BLOCKED, Panels};
use crate::error::Result;
use crate::numeric::linear_algebra::add_scaled;
use crate::numeric::slices::sum_pairs;
use crate::numeric::{Buffer, chunks, dispatch};

impl Panels {
    /// Each row's largest magnitude.
    pub fn row_sizes(&self) -> Vec<f64> {
        let mut sizes = vec![0.0_f64; self.padded_rows()];
        let tasks = self.tasks().zip(sizes.chunks_mut(self.task_height()));
        self.context().map_to_end(tasks, |(task, sizes)| {
            let mut reader = self.reader();
            for (rows, sizes) in self.among(task).zip(sizes.chunks_mut(self.panel_height())) {
                for column in reader.read(&rows).chunks_exact(sizes.len()) {
                    for (size, entry) in sizes.iter_mut().zip(column) {
                        *size = size.max(entry.abs());
                    }
                }
            }
        });
        sizes
    }

    /// X b.
    pub fn times(&self, coefficients: &[f64]) -> Result<Buffer<f64>> {
        if self.columns() == 0 {
            return Ok(vec![0.0; self.padded_rows()].into());
        }
        self.by_row(|panel, out| {
            dispatch!(self.context().isa(), simd => combine_columns(simd, panel, coefficients, out));
        })
    }

    /// A number for each row, which `write` finds for a panel at a time.
    fn by_row(&self, write: impl Fn(&[f64], &mut [f64]) + Sync) -> Result<Buffer<f64>> {
        let mut numbers = Buffer::stale(self.padded_rows());
        let tasks = self.tasks().zip(numbers.chunks_mut(self.task_height()));
        self.context().map(tasks, |(task, out)| {
            let mut reader = self.reader();
            for (rows, out) in self.among(task).zip(out.chunks_mut(self.panel_height())) {
                self.context().proceed()?;
                write(reader.read(&rows), out);
            }
            Ok(())
        })?;
        Ok(numbers)
    }

    /// Gives `visit` some rows at a time, with their entries of X b for each b of `several`, end to end.
    /// This reads X once for all of them, and holds no whole product.
    pub fn scan(
        &self,
        several: &[&[f64]],
        mut visit: impl FnMut(Range<usize>, &[f64]),
    ) -> Result<()> {
        let mut scratch = vec![0.0; several.len() * self.panel_height().min(self.padded_rows())];
        let mut reader = self.reader();
        for rows in self.all() {
            self.context().proceed()?;
            let panel = reader.read(&rows);
            let products = &mut scratch[..several.len() * rows.len()];
            for (coefficients, out) in several.iter().zip(products.chunks_mut(rows.len())) {
                dispatch!(self.context().isa(), simd => combine_columns(simd, panel, coefficients, out));
            }
            visit(rows, products);
        }
        Ok(())
    }

    /// X' v.
    pub fn transposed_times(&self, vector: &[f64]) -> Result<Vec<f64>> {
        self.sum_over_panels(self.columns(), vector, |panel, vector, sums| {
            dispatch!(self.context().isa(), simd => add_column_dots(simd, panel, vector, sums));
        })
    }

    /// X' v and a sum, where `terms` is given some rows and their entries of X b. It overwrites those
    /// with their entries of v, and returns their part of the sum. This reads X once, and not twice.
    pub fn round_trip(
        &self,
        coefficients: &[f64],
        terms: impl Fn(Range<usize>, &mut [f64]) -> f64 + Sync,
    ) -> Result<(Vec<f64>, f64)> {
        let isa = self.context().isa();
        let parts = self.context().map(self.tasks(), |task| {
            let (mut sums, mut total, mut scratch) =
                (vec![0.0; self.columns()], 0.0, vec![0.0; self.panel_height()]);
            let mut reader = self.reader();
            for rows in self.among(task) {
                let (panel, by_row) = (reader.read(&rows), &mut scratch[..rows.len()]);
                dispatch!(isa, simd => combine_columns(simd, panel, coefficients, by_row));
                total += terms(rows, by_row);
                dispatch!(isa, simd => add_column_dots(simd, panel, by_row, &mut sums));
            }
            Ok((sums, total))
        })?;
        let mut sums = vec![0.0; self.columns()];
        parts.iter().for_each(|(part, _)| add_scaled(&mut sums, 1.0, part));
        Ok((sums, parts.iter().map(|(_, total)| total).sum()))
    }

    /// For each column, the sum of `term` of its entries times their `weights`.
    pub fn column_sums(
        &self,
        weights: &[f64],
        term: impl Fn(f64) -> f64 + Sync,
    ) -> Result<Vec<f64>> {
        self.sum_over_panels(self.columns(), weights, |panel, weights, sums| {
            dispatch!(self.context().isa(), _simd => {
                for (column, sum) in panel.chunks_exact(weights.len()).zip(sums) {
                    *sum += sum_pairs(column, weights, |entry, weight| term(entry) * weight);
                }
            });
        })
    }

    /// The squared length of each row of X U, for an upper triangular U.
    pub fn row_norms_after(&self, upper: MatRef<'_, f64>) -> Result<Buffer<f64>> {
        let tiles: Vec<Vec<[f64; COLUMNS_A_TILE]>> = chunks(self.columns(), COLUMNS_A_TILE)
            .map(|tile| {
                let entry = |i, j| if j < tile.end { upper[(i, j)] } else { 0.0 };
                (0..tile.end).map(|i| std::array::from_fn(|j| entry(i, tile.start + j))).collect()
            })
            .collect();
        self.by_row(|panel, out| {
            dispatch!(self.context().isa(), simd => row_norms(simd, panel, &tiles, out));
        })
    }

    /// Z' diag(w) Z, where each row of Z is that of X plus `discount` times the next row of Z.
    pub fn discounted_gram(&self, discount: f64, weights: &[f64]) -> Result<Mat<f64>> {
        let (mut lower, mut carried) =
            (vec![0.0; self.columns().pow(2)], vec![0.0; self.columns()]);
        let mut reader = self.reader();
        for rows in self.all().collect_vec().into_iter().rev() {
            self.context().proceed()?;
            let (mut panel, weights) = (reader.read(&rows).to_vec(), &weights[rows]);
            for (column, next) in panel.chunks_exact_mut(weights.len()).zip(&mut carried) {
                for entry in column.iter_mut().rev() {
                    *entry += discount * *next;
                    *next = *entry;
                }
            }
            dispatch!(self.context().isa(), simd => add_gram(simd, &panel, weights, &mut lower));
        }
        Ok(self.symmetric(&lower))
    }

    /// The symmetric matrix with this row-major lower triangle.
    fn symmetric(&self, lower: &[f64]) -> Mat<f64> {
        Mat::from_fn(self.columns(), self.columns(), |i, j| {
            lower[i.max(j) * self.columns() + i.min(j)]
        })
    }

    /// X' diag(w) X.
    pub fn gram(&self, weights: &[f64]) -> Result<Mat<f64>> {
        let size = self.columns();
        let lower = self.sum_over_panels(size * size, weights, |panel, weights, sums| {
            if size < LEAST_BLOCKED {
                return dispatch!(self.context().isa(), simd => add_gram(simd, panel, weights, sums));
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
        let parts = self.context().map(self.tasks(), |task| {
            let (mut sums, mut reader) = (vec![0.0; length], self.reader());
            for rows in self.among(task) {
                self.context().proceed()?;
                add(reader.read(&rows), &by_row[rows], &mut sums);
            }
            Ok(sums)
        })?;
        let total = parts.into_iter().reduce(|mut total, part| {
            add_scaled(&mut total, 1.0, &part);
            total
        });
        Ok(total.unwrap_or_else(|| vec![0.0; length]))
    }
}
