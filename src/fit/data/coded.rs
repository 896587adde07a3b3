//! The columns that are mostly 0: those of a wide factor, or of a sparse matrix.

use crate::numeric::Compressed;

/// One row's value in one column.
#[derive(Clone, Copy, Debug, Default)]
pub struct Entry {
    pub column: usize,
    pub value: f64,
}

/// Some of a matrix's columns, as a few entries a row. The matrix holds its other columns densely.
#[derive(Clone, Debug)]
pub struct Coded {
    /// How many columns the whole matrix has, and which of them are dense, ascending.
    pub columns: usize,
    pub dense: Vec<usize>,
    pub rows: Compressed,
}

/// A [`Coded`] in the making. Every row has as many entries, so that threads can write them apart.
pub struct Slots {
    pub columns: usize,
    pub dense: Vec<usize>,
    /// At least 1. Any two of a row's entries that are not 0 are in different columns.
    pub a_row: usize,
    pub entries: Vec<Entry>,
}

impl From<Slots> for Coded {
    fn from(Slots { columns, dense, a_row, entries }: Slots) -> Self {
        let mut rows = Compressed::with_capacity(entries.len() / a_row, entries.len());
        for row in entries.chunks_exact(a_row) {
            rows.push(row.iter().map(|entry| (entry.column, entry.value)));
        }
        Self { columns, dense, rows }
    }
}

impl Coded {
    /// The entries of `row` that are not 0. A row beyond the last has none.
    #[inline(always)]
    pub fn row(&self, row: usize) -> impl Iterator<Item = Entry> + Clone {
        self.rows.line(row).entries().map(|(column, value)| Entry { column, value })
    }

    /// Where `column` is among the dense ones, if it is one.
    pub fn dense_place(&self, column: usize) -> Option<usize> {
        self.dense.binary_search(&column).ok()
    }

    /// The value in a column that is not dense.
    pub fn get(&self, row: usize, column: usize) -> f64 {
        self.row(row).find(|entry| entry.column == column).map_or(0.0, |entry| entry.value)
    }

    /// Of `values` for all columns, those for the dense ones.
    pub fn of_dense(&self, values: &[f64]) -> Vec<f64> {
        self.dense.iter().map(|&column| values[column]).collect()
    }

    /// Writes `values` for the dense columns among those for all, with 0 for the others.
    pub fn spread(&self, values: impl IntoIterator<Item = f64>, out: &mut [f64]) {
        out.fill(0.0);
        self.dense.iter().zip(values).for_each(|(&column, value)| out[column] = value);
    }

    /// Writes the whole of `row`, given its `dense` values.
    pub fn write_row(&self, row: usize, dense: impl IntoIterator<Item = f64>, out: &mut [f64]) {
        self.spread(dense, out);
        self.row(row).for_each(|entry| out[entry.column] = entry.value);
    }

    /// The same columns at these `rows`.
    pub fn select_rows(&self, rows: &[usize]) -> Self {
        Self { dense: self.dense.clone(), rows: self.rows.select(rows), ..*self }
    }
}
