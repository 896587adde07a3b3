//! A design by its rows or by its columns, for solvers that take one at a time.

use std::borrow::Cow;

use faer::{MatMut, MatRef};
use itertools::izip;

use super::Design;
use super::kernels::add_combination;
use crate::error::Result;
use crate::numeric::linear_algebra::add_scaled;
use crate::numeric::slices::sum_pairs;
use crate::numeric::{Buffer, Claim, Compressed, SparseLine};

/// An entry with its place takes this many halves of a number.
const HALVES_AN_ENTRY: usize = 3;

pub struct DesignLines<'a> {
    storage: LineStorage<'a>,
    _memory: Option<Claim>,
}

enum LineStorage<'a> {
    Dense { entries: Buffer<f64>, length: usize },
    Sparse(Cow<'a, Compressed>),
}

/// One row or column.
#[derive(Clone, Copy)]
pub enum DesignLine<'a> {
    Dense(&'a [f64]),
    Sparse(SparseLine<'a>),
}

impl Design {
    pub fn by_rows(&self) -> Result<DesignLines<'_>> {
        if let Some(coded) = self.coded.as_ref().filter(|_| self.is_sparse()) {
            return Ok(DesignLines {
                storage: LineStorage::Sparse(Cow::Borrowed(&coded.rows)),
                _memory: None,
            });
        }
        let _memory = self.context().claim(self.entries() * HALVES_AN_ENTRY / 2)?;
        let Some(coded) = &self.coded else {
            let (length, mut entries) =
                (self.columns(), Buffer::stale(self.padded_rows() * self.columns()));
            let outs = entries.chunks_mut(self.panels.task_height() * length.max(1));
            self.context().map(self.panels.tasks().zip(outs), |(task, out)| {
                let mut reader = self.panels.reader();
                let outs = out.chunks_mut(self.panels.panel_height() * length.max(1));
                for (rows, out) in self.panels.among(task).zip(outs) {
                    let height = rows.len();
                    let panel = MatRef::from_column_major_slice(reader.read(&rows), height, length);
                    MatMut::from_row_major_slice_mut(out, height, length).copy_from(panel);
                }
                Ok(())
            })?;
            return Ok(DesignLines { storage: LineStorage::Dense { entries, length }, _memory });
        };
        let mut rows = Compressed::with_capacity(self.rows(), self.entries());
        for row in 0..self.rows() {
            let dense = izip!(coded.dense.iter().copied(), self.panels.row(row));
            rows.push(dense.chain(coded.rows.line(row).entries()));
        }
        Ok(DesignLines { storage: LineStorage::Sparse(Cow::Owned(rows)), _memory })
    }

    pub fn by_columns(&self) -> Result<DesignLines<'_>> {
        let _memory = self.context().claim(self.entries() * HALVES_AN_ENTRY / 2)?;
        if self.coded.is_some()
            && let LineStorage::Sparse(rows) = self.by_rows()?.storage
        {
            let columns = Cow::Owned(rows.transposed(self.columns()));
            return Ok(DesignLines { storage: LineStorage::Sparse(columns), _memory });
        }
        let (length, mut entries) =
            (self.padded_rows(), Buffer::stale(self.padded_rows() * self.columns()));
        let mut reader = self.panels.reader();
        for rows in self.panels.all() {
            self.context().proceed()?;
            let panel = reader.read(&rows);
            izip!(entries.chunks_exact_mut(length), panel.chunks_exact(rows.len()))
                .for_each(|(column, part)| column[rows.clone()].copy_from_slice(part));
        }
        Ok(DesignLines { storage: LineStorage::Dense { entries, length }, _memory })
    }
}

impl DesignLines<'_> {
    #[inline(always)]
    pub fn line(&self, line: usize) -> DesignLine<'_> {
        match &self.storage {
            LineStorage::Dense { entries, length } => {
                DesignLine::Dense(&entries[line * length..][..*length])
            }
            LineStorage::Sparse(lines) => DesignLine::Sparse(lines.line(line)),
        }
    }
}

impl DesignLine<'_> {
    #[inline(always)]
    pub fn entries(self) -> usize {
        match self {
            Self::Dense(values) | Self::Sparse(SparseLine { values, .. }) => values.len(),
        }
    }

    /// Brings a sparse line into the cache. These loads wait for nothing, so those of many lines overlap.
    #[inline(always)]
    pub fn fetch(self) {
        const CACHE_LINE: usize = 64;
        if let Self::Sparse(SparseLine { places, values }) = self {
            let places =
                places.iter().step_by(CACHE_LINE / size_of::<u32>()).map(|&place| u64::from(place));
            let values =
                values.iter().step_by(CACHE_LINE / size_of::<f64>()).map(|value| value.to_bits());
            std::hint::black_box(places.chain(values).fold(0, |all, bits| all | bits));
        }
    }

    /// The sum of `term` of each entry and its number in `vector`.
    #[inline(always)]
    pub fn sum(self, vector: &[f64], term: impl Fn(f64, f64) -> f64) -> f64 {
        match self {
            Self::Dense(values) => sum_pairs(values, vector, term),
            Self::Sparse(line) => line.sum(|place, value| term(value, vector[place])),
        }
    }

    #[inline(always)]
    pub fn dot(self, vector: &[f64]) -> f64 {
        self.sum(vector, |value, other| value * other)
    }

    /// Adds `factor` times the line to `sums`.
    #[inline(always)]
    pub fn add_to(self, sums: &mut [f64], factor: f64) {
        match self {
            Self::Dense(values) => add_scaled(sums, factor, values),
            Self::Sparse(line) => line.add_to(sums, factor),
        }
    }

    /// The same, with each entry times its number in `weights`.
    #[inline(always)]
    pub fn add_weighted_to(self, sums: &mut [f64], factor: f64, weights: &[f64]) {
        match self {
            Self::Dense(values) => {
                izip!(sums, values, weights).for_each(|(sum, x, by)| *sum += factor * x * by)
            }
            Self::Sparse(line) => {
                line.entries().for_each(|(place, x)| sums[place] += factor * x * weights[place])
            }
        }
    }

    /// Adds the line times the row-major `matrix` to `out`.
    #[inline(always)]
    pub fn add_product(self, matrix: &[f64], out: &mut [f64]) {
        match (self, out) {
            (_, [out]) => *out += self.dot(matrix),
            (Self::Sparse(line), out) => add_combination(line, matrix, out),
            (Self::Dense(values), out) => izip!(values, matrix.chunks_exact(out.len()))
                .for_each(|(&value, row)| add_scaled(out, value, row)),
        }
    }

    /// Adds each entry, times its number in `weights` and times `factors`, to its row of `matrix`.
    #[inline(always)]
    pub fn add_weighted_outer(self, matrix: &mut [f64], factors: &[f64], weights: &[f64]) {
        let width = factors.len();
        let mut add = |place: usize, value: f64| {
            add_scaled(&mut matrix[place * width..][..width], value * weights[place], factors);
        };
        match (self, factors) {
            (_, &[factor]) => self.add_weighted_to(matrix, factor, weights),
            (Self::Sparse(line), _) => line.entries().for_each(|(place, value)| add(place, value)),
            (Self::Dense(values), _) => {
                values.iter().enumerate().for_each(|(place, &value)| add(place, value))
            }
        }
    }
}
