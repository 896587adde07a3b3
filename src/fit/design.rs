//! The design matrix, and the three products that every estimator is made of.

use std::ops::Range;

use faer::{Mat, MatRef};
use fearless_simd::Simd;

use crate::error::Result;
use crate::numeric::dense::add_scaled;
use crate::numeric::{Context, F64s, Real, WIDEST, chunks, dispatch};

/// A matrix in panels of a few hundred rows, each column-major and small enough to stay in cache.
///
/// Rows of zeros pad it to whole vectors. Slices with an entry a row have that padded length.
#[derive(Clone)]
pub(super) struct Design {
    rows: usize,
    columns: usize,
    panel_height: usize,
    panels: Vec<Vec<f64>>,
    context: Context,
}

impl Design {
    /// Builds the matrix from `fill`, which writes the given rows to a row-major buffer.
    pub fn build(
        rows: usize,
        columns: usize,
        context: &Context,
        fill: impl Fn(Range<usize>, &mut [f64]) + Sync,
    ) -> Result<Self> {
        let mut design = Self {
            rows,
            columns,
            panel_height: if columns > 128 { 128 } else { 256 },
            panels: Vec::new(),
            context: context.clone(),
        };
        let height = design.panel_height;
        let tasks = context.map(chunks(rows, design.task_height()), |task| {
            let mut buffer = vec![0.0; height.min(task.len()) * columns];
            let panels = chunks(task.len(), height).map(|part| {
                let buffer = &mut buffer[..part.len() * columns];
                fill(task.start + part.start..task.start + part.end, buffer);
                let mut panel = Vec::with_capacity(part.len().next_multiple_of(WIDEST) * columns);
                for column in 0..columns {
                    panel.extend(buffer.chunks_exact(columns).map(|row| row[column]));
                    panel.resize(panel.len().next_multiple_of(WIDEST), 0.0);
                }
                panel
            });
            Ok(panels.collect::<Vec<_>>())
        })?;
        design.panels = tasks.into_iter().flatten().collect();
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

    /// Rows a parallel task. It grows with the width, so that the tasks' p-by-p sums stay small
    /// beside the matrix.
    fn task_height(&self) -> usize {
        ((1 << 17) / self.columns.max(8)).max(4 * self.columns).next_multiple_of(self.panel_height)
    }

    /// Each task's rows, with its panels.
    fn tasks(&self) -> impl ExactSizeIterator<Item = (Range<usize>, &[Vec<f64>])> {
        chunks(self.padded_rows(), self.task_height())
            .zip(self.panels.chunks(self.task_height() / self.panel_height))
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = f64> {
        let panel = &self.panels[row / self.panel_height];
        panel[row % self.panel_height..].iter().step_by(panel.len() / self.columns).copied()
    }

    pub fn column(&self, column: usize) -> Vec<f64> {
        self.select_columns(&[column]).panels.concat()
    }

    /// The matrix of these rows alone.
    pub fn select_rows(&self, rows: &[usize]) -> Result<Self> {
        Self::build(rows.len(), self.columns, &self.context, |range, buffer| {
            for (&row, out) in rows[range].iter().zip(buffer.chunks_exact_mut(self.columns)) {
                out.iter_mut().zip(self.row(row)).for_each(|(out, entry)| *out = entry);
            }
        })
    }

    /// The matrix of these columns alone.
    pub fn select_columns(&self, columns: &[usize]) -> Self {
        let panels = self.panels.iter().map(|panel| {
            let height = panel.len() / self.columns;
            columns
                .iter()
                .map(|column| &panel[column * height..][..height])
                .collect::<Vec<_>>()
                .concat()
        });
        Self {
            columns: columns.len(),
            panels: panels.collect(),
            context: self.context.clone(),
            ..*self
        }
    }

    /// Each row's largest magnitude.
    pub fn row_sizes(&self) -> Vec<f64> {
        let mut sizes = vec![0.0_f64; self.padded_rows()];
        for (panel, sizes) in self.panels.iter().zip(sizes.chunks_mut(self.panel_height)) {
            for column in panel.chunks_exact(sizes.len()) {
                for (size, entry) in sizes.iter_mut().zip(column) {
                    *size = size.max(entry.abs());
                }
            }
        }
        sizes
    }

    /// X b.
    pub fn times(&self, coefficients: &[f64]) -> Result<Vec<f64>> {
        let mut product = vec![0.0; self.padded_rows()];
        self.context.map(self.tasks().zip(product.chunks_mut(self.task_height())), |((_, panels), out)| {
            for (panel, out) in panels.iter().zip(out.chunks_mut(self.panel_height)) {
                dispatch!(self.context.isa(), simd => combine_columns(simd, panel, coefficients, out));
            }
            Ok(())
        })?;
        Ok(product)
    }

    /// X' v.
    pub fn transposed_times(&self, vector: &[f64]) -> Result<Vec<f64>> {
        self.sum_over_panels(self.columns, vector, |panel, vector, sums| {
            dispatch!(self.context.isa(), simd => add_column_dots(simd, panel, vector, sums));
        })
    }

    /// X' diag(w) X.
    pub fn gram(&self, weights: &[f64]) -> Result<Mat<f64>> {
        let size = self.columns;
        let lower = self.sum_over_panels(size * size, weights, |panel, weights, sums| {
            dispatch!(self.context.isa(), simd => add_gram(simd, panel, weights, sums));
        })?;
        Ok(Mat::from_fn(size, size, |i, j| lower[i.max(j) * size + i.min(j)]))
    }

    fn sum_over_panels(
        &self,
        length: usize,
        by_row: &[f64],
        add: impl Fn(&[f64], &[f64], &mut [f64]) + Sync,
    ) -> Result<Vec<f64>> {
        let parts = self.context.map(self.tasks(), |(rows, panels)| {
            let mut sums = vec![0.0; length];
            for (panel, by_row) in panels.iter().zip(by_row[rows].chunks(self.panel_height)) {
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

    /// R of the QR factorisation of diag(f) X. It resolves what X'X, with twice the digits lost, cannot.
    pub fn triangle(&self, row_factors: &[f64]) -> Result<Mat<f64>> {
        let size = self.columns;
        let mut upper = Mat::zeros(size, size);
        let panels_a_step = (2 * size).div_ceil(self.panel_height);
        for (panels, factors) in self
            .panels
            .chunks(panels_a_step)
            .zip(row_factors.chunks(panels_a_step * self.panel_height))
        {
            self.context.proceed()?;
            let stacked =
                Mat::from_fn(size + factors.len(), size, |i, j| match i.checked_sub(size) {
                    None => upper[(i, j)],
                    Some(row) => {
                        let panel = &panels[row / self.panel_height];
                        factors[row] * panel[j * (panel.len() / size) + row % self.panel_height]
                    }
                });
            upper = stacked.qr().thin_R().to_owned();
        }
        Ok(upper)
    }

    /// Replaces X by X T, for a square T.
    pub fn transform(&mut self, by: MatRef<'_, f64>) -> Result<()> {
        let columns: Vec<Vec<f64>> =
            by.col_iter().map(|column| column.iter().copied().collect()).collect();
        let isa = self.context.isa();
        self.context.map(&mut self.panels, |panel| {
            let old = panel.clone();
            for (out, column) in panel.chunks_exact_mut(old.len() / columns.len()).zip(&columns) {
                dispatch!(isa, simd => combine_columns(simd, &old, column, out));
            }
            Ok(())
        })?;
        Ok(())
    }
}

#[inline(always)]
fn combine_columns<S: Simd>(simd: S, panel: &[f64], coefficients: &[f64], out: &mut [f64]) {
    let (height, lanes) = (out.len(), F64s::<S>::LANES);
    out.fill(0.0);
    for (column, &coefficient) in panel.chunks_exact(height).zip(coefficients) {
        if coefficient != 0.0 {
            for (out, column) in out.chunks_exact_mut(lanes).zip(column.chunks_exact(lanes)) {
                F64s::load(simd, column).mul_add(coefficient, F64s::load(simd, out)).store(out);
            }
        }
    }
}

#[inline(always)]
fn add_column_dots<S: Simd>(simd: S, panel: &[f64], vector: &[f64], sums: &mut [f64]) {
    for (column, sum) in panel.chunks_exact(vector.len()).zip(sums) {
        // Independent sums hide the latency of the multiply-add.
        let mut parts = [F64s::new(simd, 0.0); WIDEST];
        let parts = &mut parts[..WIDEST / F64s::<S>::LANES];
        for (column, vector) in column.chunks_exact(WIDEST).zip(vector.chunks_exact(WIDEST)) {
            for (index, part) in parts.iter_mut().enumerate() {
                let at = index * F64s::<S>::LANES;
                *part =
                    F64s::load(simd, &column[at..]).mul_add(F64s::load(simd, &vector[at..]), *part);
            }
        }
        let mut total = parts[0];
        for &part in &parts[1..] {
            total = total + part;
        }
        *sum += total.sum_lanes();
    }
}

/// Adds to the lower triangle of the row-major `gram`, in tiles of 3 by 4: with their operands,
/// that fills the 16 vector registers of AVX2.
#[inline(always)]
fn add_gram<S: Simd>(simd: S, panel: &[f64], weights: &[f64], gram: &mut [f64]) {
    let (height, lanes) = (weights.len(), F64s::<S>::LANES);
    let size = panel.len() / height;
    // A tile that overhangs the edge repeats the last column, and those sums are dropped.
    let column = |index: usize| &panel[index.min(size - 1) * height..][..height];
    let mut weighted = vec![0.0; 3 * height];
    for top in (0..size).step_by(3) {
        for (offset, weighted) in weighted.chunks_exact_mut(height).enumerate() {
            for (out, (entry, weight)) in
                weighted.iter_mut().zip(column(top + offset).iter().zip(weights))
            {
                *out = entry * weight;
            }
        }
        for left in (0..size.min(top + 3)).step_by(4) {
            let mut tile = [[F64s::new(simd, 0.0); 4]; 3];
            let steps = itertools::izip!(
                weighted[..height].chunks_exact(lanes),
                weighted[height..2 * height].chunks_exact(lanes),
                weighted[2 * height..].chunks_exact(lanes),
                column(left).chunks_exact(lanes),
                column(left + 1).chunks_exact(lanes),
                column(left + 2).chunks_exact(lanes),
                column(left + 3).chunks_exact(lanes),
            );
            for (a0, a1, a2, b0, b1, b2, b3) in steps {
                let down = [F64s::load(simd, a0), F64s::load(simd, a1), F64s::load(simd, a2)];
                for (j, across) in [b0, b1, b2, b3].into_iter().enumerate() {
                    let across = F64s::load(simd, across);
                    for i in 0..3 {
                        tile[i][j] = down[i].mul_add(across, tile[i][j]);
                    }
                }
            }
            for (i, sums) in (top..).zip(tile) {
                for (j, sum) in (left..).zip(sums) {
                    if i < size && j <= i {
                        gram[i * size + j] += sum.sum_lanes();
                    }
                }
            }
        }
    }
}
