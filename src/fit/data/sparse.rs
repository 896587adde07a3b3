//! The caller's sparse matrix.

use std::ops::Range;
use std::sync::Arc;

use itertools::izip;

use crate::error::{Error, Reason, Result};
use crate::fit::limits::MAX_SPARSE_FEATURES;
use crate::numeric::{Compressed, Isa, Tensor, chunks};

/// Columns are checked so many at a time, which stay in the nearest cache.
const CHECKED_RUN: usize = 1 << 11;

/// A matrix in compressed sparse row form. A row's columns may be in any order, and repeats add up.
#[derive(Clone, Debug)]
pub struct SparseMatrix<'a> {
    width: usize,
    row_starts: Arc<[usize]>,
    columns: Tensor<'a>,
    values: Tensor<'a>,
}

/// One row's entries as they were sent.
#[derive(Default)]
pub struct SentRow {
    columns: Vec<i64>,
    values: Vec<f64>,
}

impl<'a> SparseMatrix<'a> {
    /// Row i has the entries from `row_starts[i]` up to `row_starts[i + 1]`. It refuses arrays that do
    /// not make a matrix of this `shape`.
    pub fn new(
        shape: [usize; 2],
        row_starts: &Tensor<'_>,
        columns: Tensor<'a>,
        values: Tensor<'a>,
    ) -> Result<Self> {
        let ([rows, width], entries) = (shape, columns.len());
        if width > MAX_SPARSE_FEATURES {
            let problem = format!("has {width} columns; the limit is {MAX_SPARSE_FEATURES}");
            return Err(Error::new(Reason::LimitExceeded, "shape", problem));
        }
        let bounds = rows.saturating_add(1);
        if !row_starts.has_shape(&[bounds]) {
            let must = format_args!("be [{bounds}], one more than the rows of the shape");
            return Err(row_starts.refuse_shape("row_starts", must));
        }
        if !columns.has_shape(&[entries]) {
            return Err(columns.refuse_shape("columns", "have one axis"));
        }
        if !values.has_shape(&[entries]) {
            return Err(
                values.refuse_shape("values", format_args!("be [{entries}], as columns is"))
            );
        }
        check_columns(&columns, width)?;
        Ok(Self { width, row_starts: checked_starts(row_starts, entries)?, columns, values })
    }

    /// The number of rows, and of columns.
    pub fn shape(&self) -> [usize; 2] {
        [self.row_starts.len() - 1, self.width]
    }

    /// How many entries it has, repeats and zeros included.
    pub fn entries(&self) -> usize {
        self.values.len()
    }

    pub(in crate::fit) fn values(&self) -> &Tensor<'a> {
        &self.values
    }

    /// Where the entries of `rows` are among all.
    pub(in crate::fit) fn span(&self, rows: Range<usize>) -> Range<usize> {
        self.row_starts[rows.start]..self.row_starts[rows.end]
    }

    /// The column and the value of each of `row`'s entries.
    pub(in crate::fit) fn row<'s>(
        &self,
        row: usize,
        scratch: &'s mut SentRow,
    ) -> impl Iterator<Item = (usize, f64)> + use<'s> {
        let (span, SentRow { columns, values }) = (self.span(row..row + 1), scratch);
        columns.resize(span.len(), 0);
        values.resize(span.len(), 0.0);
        self.columns.copy_integers(span.start, columns);
        self.values.copy_to(span.start, values);
        izip!(&*columns, &*values).map(|(&column, &value)| (column as usize, value))
    }

    /// These rows, with any repeats still apart.
    pub(in crate::fit) fn compressed(&self, rows: Range<usize>) -> Compressed {
        let mut compressed = Compressed::with_capacity(rows.len(), self.span(rows.clone()).len());
        let scratch = &mut SentRow::default();
        rows.for_each(|row| compressed.push(self.row(row, scratch)));
        compressed
    }

    /// Writes `rows` in full, row-major.
    pub(in crate::fit) fn write_dense(&self, rows: Range<usize>, out: &mut [f64]) {
        out.fill(0.0);
        let scratch = &mut SentRow::default();
        for (row, out) in izip!(rows, out.chunks_exact_mut(self.width.max(1))) {
            self.row(row, scratch).for_each(|(column, value)| out[column] += value);
        }
    }

    pub(in crate::fit) fn are_finite(&self, rows: Range<usize>, isa: Isa) -> bool {
        self.values.is_finite(self.span(rows), isa)
    }
}

fn check_columns(columns: &Tensor<'_>, width: usize) -> Result<()> {
    let (mut run, allowed) = ([0; CHECKED_RUN], 0..width as i64);
    for mut places in chunks(columns.len(), CHECKED_RUN) {
        let run = &mut run[..places.len()];
        if columns.copy_integers(places.start, run) && run.iter().all(|at| allowed.contains(at)) {
            continue;
        }
        let is_wrong =
            |&place: &usize| columns.integer(place).is_none_or(|at| !allowed.contains(&at));
        if let Some(place) = places.find(is_wrong) {
            let allowed =
                format!("a column is a whole number from 0, and below the shape's {width}");
            return Err(columns.refuse("columns", place, &allowed));
        }
    }
    Ok(())
}

fn checked_starts(given: &Tensor<'_>, entries: usize) -> Result<Arc<[usize]>> {
    let (last, mut before) = (given.len() - 1, 0);
    let check = |place: usize| {
        let start = given.integer(place).and_then(|start| usize::try_from(start).ok());
        let allowed = match start {
            None => "it must be a whole number of at least 0".to_owned(),
            Some(1..) if place == 0 => "the first row starts at 0".to_owned(),
            Some(start) if start < before => {
                format!("it must not be below the one before, {before}")
            }
            Some(start) if start > entries || place == last && start < entries => {
                format!("the last row ends at the number of entries, {entries}")
            }
            Some(start) => {
                before = start;
                return Ok(start);
            }
        };
        Err(given.refuse("row_starts", place, &allowed))
    };
    (0..=last).map(check).collect()
}
