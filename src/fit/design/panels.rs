//! The dense columns of a design, and their products.

use std::ops::Range;

use faer::{Mat, MatRef};
use itertools::Itertools;

use super::aligned::Aligned;
use super::kernels::{
    COLUMNS_A_TILE, add_blocked_gram, add_column_dots, add_gram, combine_columns, row_norms,
};
use super::sent::SentRows;
use crate::error::{Error, Result};
use crate::numeric::linear_algebra::add_scaled;
use crate::numeric::slices::sum_pairs;
use crate::numeric::{Buffer, Context, WIDEST, chunks, dispatch, empty_buffer};

/// A parallel task has at least about so many entries.
const TASK_ENTRIES: usize = 1 << 17;
/// With so many columns, a Gram matrix is quicker by faer's blocked product than by tiles.
const LEAST_BLOCKED: usize = 129;
/// A matrix of so many entries is beyond the caches, where reading a copy is little quicker than making
/// each panel again from the caller's rows. So it is not copied, unless one panel is beyond them too.
const LEAST_UNCOPIED: usize = 1 << 22;
const WIDEST_UNCOPIED: usize = 1 << 10;

/// A matrix in panels of a few hundred rows, each column-major and small enough to stay in cache.
///
/// Rows of zeros pad it to whole vectors. Slices with an entry for each row have that padded length.
pub(super) struct Panels {
    rows: usize,
    columns: usize,
    panel_height: usize,
    entries: PanelEntries,
    context: Context,
}

enum PanelEntries {
    /// One panel after another.
    Held(Aligned),
    Sent(SentRows<'static>),
}

/// Reads one panel at a time.
pub(super) struct PanelReader<'a> {
    panels: &'a Panels,
    scratch: Aligned,
}

impl PanelReader<'_> {
    /// The panel of these `rows`, as [`Panels::among`] gives them.
    pub fn read(&mut self, rows: &Range<usize>) -> &[f64] {
        let Panels { columns, entries, context, .. } = self.panels;
        match entries {
            PanelEntries::Held(entries) => &entries[rows.start * columns..rows.end * columns],
            PanelEntries::Sent(sent) => {
                let panel = &mut self.scratch[..rows.len() * columns];
                sent.write(rows.clone(), panel, context.isa());
                panel
            }
        }
    }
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
        Self::held(rows, columns, context, |part, panel| {
            let (height, part) = (part.len(), part.start..part.end.min(rows));
            let mut columns = panel.chunks_exact_mut(height).map(|column| {
                column[part.len()..].fill(0.0);
                &mut column[..part.len()]
            });
            fill(part.clone(), &mut columns);
        })
    }

    /// The matrix of the caller's rows.
    pub fn of(sent: &SentRows<'_>, context: &Context) -> Result<Self> {
        let (rows, columns) = (sent.rows(), sent.columns());
        let is_large = rows * columns >= LEAST_UNCOPIED && columns <= WIDEST_UNCOPIED;
        match is_large.then(|| sent.shared()).flatten() {
            Some(sent) => Ok(Self::new(rows, columns, PanelEntries::Sent(sent), context)),
            None => Self::copied(sent, context),
        }
    }

    fn copied(sent: &SentRows<'_>, context: &Context) -> Result<Self> {
        let write = |rows, panel: &mut [f64]| sent.write(rows, panel, context.isa());
        Self::held(sent.rows(), sent.columns(), context, write)
    }

    /// `write` is given each panel's rows, padding included, and overwrites that panel.
    fn held(
        rows: usize,
        columns: usize,
        context: &Context,
        write: impl Fn(Range<usize>, &mut [f64]) + Sync,
    ) -> Result<Self> {
        let empty = Self::new(rows, columns, PanelEntries::Held(Aligned::default()), context);
        let mut entries = Aligned::stale(empty.padded_rows() * columns);
        let height = (TASK_ENTRIES / columns.max(8)).max(1).next_multiple_of(empty.panel_height);
        context.map(
            chunks(empty.padded_rows(), height).zip(entries.chunks_mut(height * columns.max(1))),
            |(task, entries)| {
                let panels = entries.chunks_mut(empty.panel_length());
                empty.among(task).zip(panels).for_each(|(rows, panel)| write(rows, panel));
                Ok(())
            },
        )?;
        Ok(Self { entries: PanelEntries::Held(entries), ..empty })
    }

    fn new(rows: usize, columns: usize, entries: PanelEntries, context: &Context) -> Self {
        let panel_height = panel_height(rows, columns);
        Self { rows, columns, panel_height, entries, context: context.clone() }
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

    fn tasks(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        chunks(self.padded_rows(), self.task_height())
    }

    /// The rows of each panel among `rows`, which start and end between panels.
    pub fn among(&self, rows: Range<usize>) -> impl Iterator<Item = Range<usize>> + use<> {
        chunks(rows.len(), self.panel_height)
            .map(move |part| rows.start + part.start..rows.start + part.end)
    }

    /// The rows of each panel.
    pub fn all(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        self.among(0..self.padded_rows())
    }

    pub fn reader(&self) -> PanelReader<'_> {
        let scratch = match self.entries {
            PanelEntries::Held(_) => Aligned::default(),
            PanelEntries::Sent(_) => Aligned::stale(self.panel_length()),
        };
        PanelReader { panels: self, scratch }
    }

    pub fn panel_height(&self) -> usize {
        self.panel_height
    }

    /// Where a row's first entry is held, and how far apart its entries are.
    fn place(&self, row: usize) -> (usize, usize) {
        let top = row - row % self.panel_height;
        (top * self.columns + row - top, self.panel_height.min(self.padded_rows() - top))
    }

    pub fn get(&self, row: usize, column: usize) -> f64 {
        self.reader_of_row(row)(column)
    }

    pub fn row(&self, row: usize) -> impl Iterator<Item = f64> {
        (0..self.columns).map(self.reader_of_row(row))
    }

    /// Gives the entry of `row` in any column.
    fn reader_of_row(&self, row: usize) -> impl Fn(usize) -> f64 {
        let (first, stride) = self.place(row);
        move |column| match &self.entries {
            PanelEntries::Held(entries) => entries[first + column * stride],
            PanelEntries::Sent(sent) => sent.get(row, column),
        }
    }

    /// Gives `visit` some rows of one column at a time.
    pub fn visit_column(&self, column: usize, mut visit: impl FnMut(Range<usize>, &[f64])) {
        let mut part = Vec::new();
        for rows in self.all() {
            match &self.entries {
                PanelEntries::Held(entries) => {
                    let start = rows.start * self.columns + column * rows.len();
                    visit(rows.clone(), &entries[start..][..rows.len()]);
                }
                PanelEntries::Sent(sent) => {
                    part.clear();
                    part.extend(rows.clone().map(|row| sent.get(row, column)));
                    visit(rows, &part);
                }
            }
        }
    }

    pub fn column(&self, column: usize) -> Buffer<f64> {
        let mut entries = empty_buffer(self.padded_rows());
        self.visit_column(column, |_, part| entries.extend_from_slice(part));
        entries.into()
    }

    /// The matrix of these rows alone.
    pub fn select_rows(&self, rows: &[usize], context: &Context) -> Result<Self> {
        let entries = match &self.entries {
            PanelEntries::Held(entries) => entries,
            PanelEntries::Sent(sent) => return Self::of(&sent.select(rows), context),
        };
        Self::build(rows.len(), self.columns, context, |range, columns| {
            let places = rows[range].iter().map(|&row| self.place(row)).collect_vec();
            for (column, out) in columns.enumerate() {
                for (out, (first, stride)) in out.iter_mut().zip(&places) {
                    *out = entries[first + column * stride];
                }
            }
        })
    }

    /// The matrix of these columns alone.
    pub fn select_columns(&self, columns: &[usize]) -> Self {
        let (mut entries, mut reader) =
            (Aligned::stale(self.padded_rows() * columns.len()), self.reader());
        let outs = entries.chunks_mut(self.panel_height * columns.len().max(1));
        for (rows, out) in self.all().zip(outs) {
            let (panel, height) = (reader.read(&rows), rows.len());
            for (column, out) in columns.iter().zip(out.chunks_exact_mut(height)) {
                out.copy_from_slice(&panel[column * height..][..height]);
            }
        }
        let entries = PanelEntries::Held(entries);
        Self { columns: columns.len(), entries, context: self.context.clone(), ..*self }
    }

    /// Each row's largest magnitude.
    pub fn row_sizes(&self) -> Vec<f64> {
        let mut sizes = vec![0.0_f64; self.padded_rows()];
        let tasks = self.tasks().zip(sizes.chunks_mut(self.task_height()));
        self.context.map_to_end(tasks, |(task, sizes)| {
            let mut reader = self.reader();
            for (rows, sizes) in self.among(task).zip(sizes.chunks_mut(self.panel_height)) {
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
        if self.columns == 0 {
            return Ok(vec![0.0; self.padded_rows()].into());
        }
        self.by_row(|panel, out| {
            dispatch!(self.context.isa(), simd => combine_columns(simd, panel, coefficients, out));
        })
    }

    /// A number for each row, which `write` finds for a panel at a time.
    fn by_row(&self, write: impl Fn(&[f64], &mut [f64]) + Sync) -> Result<Buffer<f64>> {
        let mut numbers = Buffer::stale(self.padded_rows());
        let tasks = self.tasks().zip(numbers.chunks_mut(self.task_height()));
        self.context.map(tasks, |(task, out)| {
            let mut reader = self.reader();
            for (rows, out) in self.among(task).zip(out.chunks_mut(self.panel_height)) {
                self.context.proceed()?;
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
        let mut scratch = vec![0.0; several.len() * self.panel_height.min(self.padded_rows())];
        let mut reader = self.reader();
        for rows in self.all() {
            self.context.proceed()?;
            let panel = reader.read(&rows);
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
        let parts = self.context.map(self.tasks(), |task| {
            let (mut sums, mut total, mut scratch) =
                (vec![0.0; self.columns], 0.0, vec![0.0; self.panel_height]);
            let mut reader = self.reader();
            for rows in self.among(task) {
                let (panel, by_row) = (reader.read(&rows), &mut scratch[..rows.len()]);
                dispatch!(isa, simd => combine_columns(simd, panel, coefficients, by_row));
                total += terms(rows, by_row);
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
        self.by_row(|panel, out| {
            dispatch!(self.context.isa(), simd => row_norms(simd, panel, &tiles, out));
        })
    }

    /// Z' diag(w) Z, where each row of Z is that of X plus `discount` times the next row of Z.
    pub fn discounted_gram(&self, discount: f64, weights: &[f64]) -> Result<Mat<f64>> {
        let (mut lower, mut carried) = (vec![0.0; self.columns.pow(2)], vec![0.0; self.columns]);
        let mut reader = self.reader();
        for rows in self.all().collect_vec().into_iter().rev() {
            self.context.proceed()?;
            let (mut panel, weights) = (reader.read(&rows).to_vec(), &weights[rows]);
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
        let parts = self.context.map(self.tasks(), |task| {
            let (mut sums, mut reader) = (vec![0.0; length], self.reader());
            for rows in self.among(task) {
                self.context.proceed()?;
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

    /// Gives `change` some rows of one column at a time, with that column's place.
    pub fn update(
        &mut self,
        change: impl Fn(Range<usize>, usize, &mut [f64]) + Sync,
    ) -> Result<()> {
        let count = self.rows;
        self.change_panels(|rows, panel| {
            let real = rows.start..rows.end.min(count);
            for (column, entries) in panel.chunks_exact_mut(rows.len()).enumerate() {
                change(real.clone(), column, &mut entries[..real.len()]);
            }
        })
    }

    /// Replaces X by X T, for a square T.
    pub fn transform(&mut self, by: MatRef<'_, f64>) -> Result<()> {
        let columns: Vec<Vec<f64>> =
            by.col_iter().map(|column| column.iter().copied().collect()).collect();
        let isa = self.context.isa();
        self.change_panels(|rows, panel| {
            let old = panel.to_vec();
            for (out, column) in panel.chunks_exact_mut(rows.len()).zip(&columns) {
                dispatch!(isa, simd => combine_columns(simd, &old, column, out));
            }
        })
    }

    fn change_panels(&mut self, change: impl Fn(Range<usize>, &mut [f64]) + Sync) -> Result<()> {
        let (all, length, context) = (self.all(), self.panel_length(), self.context.clone());
        context.map(all.zip(self.hold()?.chunks_mut(length)), |(rows, panel)| {
            change(rows, panel);
            Ok(())
        })?;
        Ok(())
    }

    /// Its entries, which are copied from the caller's rows if they have not been.
    pub fn hold(&mut self) -> Result<&mut [f64]> {
        if let PanelEntries::Sent(sent) = &self.entries {
            *self = Self::copied(sent, &self.context)?;
        }
        match &mut self.entries {
            PanelEntries::Held(entries) => Ok(entries),
            PanelEntries::Sent(_) => Err(Error::internal()),
        }
    }
}
