//! How the dense columns of a design are held, read and changed.

use std::ops::Range;

use faer::MatRef;
use itertools::Itertools;

use super::aligned::Aligned;
use super::kernels::combine_columns;
use super::sent::SentRows;
use crate::error::Result;
use crate::numeric::{Buffer, Context, WIDEST, chunks, dispatch, empty_buffer};

/// A parallel task has at least about so many entries.
const TASK_ENTRIES: usize = 1 << 17;
/// With so many columns, a Gram matrix is quicker by faer's blocked product than by tiles.
pub(super) const LEAST_BLOCKED: usize = 129;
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
    /// One panel after another, unless they are made from `sent` as they are read.
    held: Aligned,
    sent: Option<SentRows<'static>>,
    context: Context,
}

/// Reads one panel at a time.
pub(super) struct PanelReader<'a> {
    panels: &'a Panels,
    scratch: Aligned,
}

impl PanelReader<'_> {
    /// The panel of these `rows`, as [`Panels::among`] gives them.
    pub fn read(&mut self, rows: &Range<usize>) -> &[f64] {
        let Panels { columns, held, sent, context, .. } = self.panels;
        let Some(sent) = sent else { return &held[rows.start * columns..rows.end * columns] };
        let panel = &mut self.scratch[..rows.len() * columns];
        sent.write(rows.clone(), panel, context.isa());
        panel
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
        Self::filled(rows, columns, context, |part, panel| {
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
            None => Self::copied(sent, context),
            sent => Ok(Self { sent, ..Self::unfilled(rows, columns, context) }),
        }
    }

    fn copied(sent: &SentRows<'_>, context: &Context) -> Result<Self> {
        let write = |rows, panel: &mut [f64]| sent.write(rows, panel, context.isa());
        Self::filled(sent.rows(), sent.columns(), context, write)
    }

    /// `write` is given each panel's rows, padding included, and overwrites that panel.
    fn filled(
        rows: usize,
        columns: usize,
        context: &Context,
        write: impl Fn(Range<usize>, &mut [f64]) + Sync,
    ) -> Result<Self> {
        let empty = Self::unfilled(rows, columns, context);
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
        Ok(Self { held: entries, ..empty })
    }

    fn unfilled(rows: usize, columns: usize, context: &Context) -> Self {
        let (panel_height, context) = (panel_height(rows, columns), context.clone());
        Self { rows, columns, panel_height, held: Aligned::default(), sent: None, context }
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
    pub fn task_height(&self) -> usize {
        (TASK_ENTRIES / self.columns.max(8))
            .max(4 * self.columns)
            .next_multiple_of(self.panel_height)
    }

    fn panel_length(&self) -> usize {
        self.panel_height * self.columns.max(1)
    }

    pub fn tasks(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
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
        let scratch = self.sent.as_ref().map(|_| Aligned::stale(self.panel_length()));
        PanelReader { panels: self, scratch: scratch.unwrap_or_default() }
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

    /// Gives the entry of `row` in any column. One closure for both kinds keeps a loop over it inlined.
    fn reader_of_row(&self, row: usize) -> impl Fn(usize) -> f64 {
        let (held, (first, stride)) = (&*self.held, self.place(row));
        move |column| match &self.sent {
            None => held[first + column * stride],
            Some(sent) => sent.get(row, column),
        }
    }

    /// Gives `visit` some rows of one column at a time.
    pub fn visit_column(&self, column: usize, mut visit: impl FnMut(Range<usize>, &[f64])) {
        let mut part = Vec::new();
        for rows in self.all() {
            if let Some(sent) = &self.sent {
                part.clear();
                part.extend(rows.clone().map(|row| sent.get(row, column)));
                visit(rows, &part);
            } else {
                let start = rows.start * self.columns + column * rows.len();
                visit(rows.clone(), &self.held[start..][..rows.len()]);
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
        if let Some(sent) = &self.sent {
            return Self::of(&sent.select(rows), context);
        }
        let entries = &*self.held;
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
        let context = self.context.clone();
        Self { columns: columns.len(), held: entries, sent: None, context, ..*self }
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
        if let Some(sent) = &self.sent {
            *self = Self::copied(sent, &self.context)?;
        }
        Ok(&mut self.held)
    }
}
