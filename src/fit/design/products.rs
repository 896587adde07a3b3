//! A design times coefficients, and its transpose times numbers by row, for any number of outputs.
//!
//! Coefficients have a row for each column of the design, and scores one for each of its rows. Both
//! are row-major, so one entry of the design meets neighbouring numbers.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use itertools::izip;

use super::Design;
use super::kernels::{add_column_dots, add_combination, add_outer_product, combine_columns};
use crate::error::Result;
use crate::numeric::linear_algebra::add_scaled;
use crate::numeric::{Buffer, chunks, dispatch};

/// A task has sums of its own for every column. It reads at least this many entries for each of them,
/// and `LEAST_TASK` in all.
const ENTRIES_A_SUM: usize = 16;
const LEAST_TASK: usize = 1 << 16;
const MOST_TASKS: usize = 16;

#[derive(Clone, Copy)]
pub struct Products<'a> {
    design: &'a Design,
    outputs: usize,
}

/// Numbers for each column of the design, and again for its dense columns alone.
struct ByColumn<T> {
    all: T,
    dense: Vec<f64>,
}

impl Design {
    pub fn products(&self, outputs: usize) -> Products<'_> {
        Products { design: self, outputs }
    }
}

impl Products<'_> {
    /// X B.
    pub fn times(self, coefficients: &[f64]) -> Result<Buffer<f64>> {
        let Self { design, outputs } = self;
        if self.is_plain() {
            return design.panels.times(coefficients);
        }
        let (coefficients, height) = (self.split(coefficients), self.task_height());
        let mut scores = Buffer::stale(design.padded_rows() * outputs);
        let tasks = chunks(design.padded_rows(), height).zip(scores.chunks_mut(height * outputs));
        design.context().map(tasks, |(task, scores)| {
            let outs = scores.chunks_mut(design.panels.panel_height() * outputs);
            let mut reader = design.panels.reader();
            for (rows, out) in design.panels.among(task).zip(outs) {
                design.context().proceed()?;
                self.write_scores(rows.clone(), reader.read(&rows), &coefficients, out);
            }
            Ok(())
        })?;
        Ok(scores)
    }

    /// X' V.
    pub fn transposed_times(self, by_row: &[f64]) -> Result<Vec<f64>> {
        if self.is_plain() {
            return self.design.panels.transposed_times(by_row);
        }
        let (sums, _) = self.sum_over_panels(&|rows, _, out| {
            out.copy_from_slice(&by_row[rows.start * self.outputs..rows.end * self.outputs]);
            0.0
        })?;
        Ok(sums)
    }

    /// X' V and a sum, where `terms` is given some rows and their entries of X B. It overwrites those
    /// with their entries of V, and returns their part of the sum. This reads X once, and not twice.
    pub fn round_trip(
        self,
        coefficients: &[f64],
        terms: impl Fn(Range<usize>, &mut [f64]) -> f64 + Sync,
    ) -> Result<(Vec<f64>, f64)> {
        if self.is_plain() {
            return self.design.panels.round_trip(coefficients, terms);
        }
        let coefficients = self.split(coefficients);
        self.sum_over_panels(&|rows, panel, out| {
            self.write_scores(rows.clone(), panel, &coefficients, out);
            terms(rows, out)
        })
    }

    /// The panels' own tasks grow with their width, and so leave a wide design to one thread.
    fn is_plain(self) -> bool {
        let Self { design, outputs } = self;
        outputs == 1 && design.coded.is_none() && design.columns() < design.rows()
    }

    fn task_height(self) -> usize {
        let design = self.design;
        let tasks = (design.entries() / (ENTRIES_A_SUM * design.columns()).max(1))
            .min(design.entries() * self.outputs / LEAST_TASK)
            .clamp(1, MOST_TASKS);
        // A power of two divides evenly among the usual numbers of threads.
        let height = design.padded_rows().div_ceil(1 << tasks.ilog2());
        height.max(1).next_multiple_of(design.panels.panel_height())
    }

    fn split(self, all: &[f64]) -> ByColumn<&[f64]> {
        let dense = match &self.design.coded {
            Some(coded) => (coded.dense.iter())
                .flat_map(|column| &all[column * self.outputs..][..self.outputs])
                .copied()
                .collect(),
            None => all.to_vec(),
        };
        ByColumn { all, dense }
    }

    /// X' V and a sum. `write` is given a panel's rows and entries, writes V there, and returns its part.
    fn sum_over_panels(
        self,
        write: &(impl Fn(Range<usize>, &[f64], &mut [f64]) -> f64 + Sync),
    ) -> Result<(Vec<f64>, f64)> {
        let Self { design, outputs } = self;
        let parts =
            design.context().map(chunks(design.padded_rows(), self.task_height()), |task| {
                let coded_columns = design.coded.as_ref().map_or(0, |coded| coded.columns);
                let mut sums = ByColumn {
                    all: vec![0.0; coded_columns * outputs],
                    dense: vec![0.0; design.panels.columns() * outputs],
                };
                let mut scratch = vec![0.0; design.panels.panel_height().min(task.len()) * outputs];
                let (mut total, mut reader) = (0.0, design.panels.reader());
                for rows in design.panels.among(task) {
                    design.context().proceed()?;
                    let panel = reader.read(&rows);
                    let by_row = &mut scratch[..rows.len() * outputs];
                    total += write(rows.clone(), panel, by_row);
                    self.add_sums(rows, panel, by_row, &mut sums);
                }
                let Some(coded) = &design.coded else { return Ok((sums.dense, total)) };
                for (column, dense) in izip!(&coded.dense, sums.dense.chunks_exact(outputs)) {
                    sums.all[column * outputs..][..outputs].copy_from_slice(dense);
                }
                Ok((sums.all, total))
            })?;
        let whole = parts.into_iter().reduce(|(mut sums, total), part| {
            add_scaled(&mut sums, 1.0, &part.0);
            (sums, total + part.1)
        });
        Ok(whole.unwrap_or_else(|| (vec![0.0; design.columns() * outputs], 0.0)))
    }

    fn write_scores(
        self,
        rows: Range<usize>,
        panel: &[f64],
        coefficients: &ByColumn<&[f64]>,
        out: &mut [f64],
    ) {
        let (Self { design, outputs }, ByColumn { all, dense }) = (self, coefficients);
        let (isa, width) = (design.context().isa(), design.panels.columns());
        if width == 0 {
            out.fill(0.0);
        } else if outputs == 1 {
            dispatch!(isa, simd => combine_columns(simd, panel, dense, out));
        } else {
            matmul(
                MatMut::from_row_major_slice_mut(out, rows.len(), outputs),
                Accum::Replace,
                MatRef::from_column_major_slice(panel, rows.len(), width),
                MatRef::from_row_major_slice(dense, width, outputs),
                1.0,
                Par::Seq,
            );
        }
        let Some(coded) = &design.coded else { return };
        if outputs == 1 {
            return izip!(rows, out).for_each(|(row, out)| *out += coded.rows.line(row).dot(all));
        }
        dispatch!(isa, _simd => for (row, out) in izip!(rows, out.chunks_exact_mut(outputs)) {
            add_combination(coded.rows.line(row), all, out);
        });
    }

    fn add_sums(
        self,
        rows: Range<usize>,
        panel: &[f64],
        by_row: &[f64],
        sums: &mut ByColumn<Vec<f64>>,
    ) {
        let (Self { design, outputs }, ByColumn { all, dense }) = (self, sums);
        let (isa, width) = (design.context().isa(), design.panels.columns());
        if outputs == 1 {
            dispatch!(isa, simd => add_column_dots(simd, panel, by_row, dense));
        } else if width > 0 {
            matmul(
                MatMut::from_row_major_slice_mut(dense, width, outputs),
                Accum::Add,
                MatRef::from_row_major_slice(panel, width, rows.len()),
                MatRef::from_row_major_slice(by_row, rows.len(), outputs),
                1.0,
                Par::Seq,
            );
        }
        let Some(coded) = &design.coded else { return };
        if outputs == 1 {
            let moving = izip!(rows, by_row).filter(|row| *row.1 != 0.0);
            return moving.for_each(|(row, &factor)| coded.rows.line(row).add_to(all, factor));
        }
        dispatch!(isa, _simd => for (row, factors) in izip!(rows, by_row.chunks_exact(outputs)) {
            add_outer_product(coded.rows.line(row), factors, all);
        });
    }
}
