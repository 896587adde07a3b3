//! The columns of a wide factor, of which each row marks at most one.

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
    /// The entries of each row, at least 1. Any two that are not 0 are in different columns.
    pub slots: usize,
    pub entries: Vec<Entry>,
}

impl Coded {
    /// The entries of `row` that are not 0. A row beyond the last has none.
    pub fn row(&self, row: usize) -> impl Iterator<Item = Entry> + Clone {
        let entries = self.entries.get(row * self.slots..(row + 1) * self.slots);
        entries.unwrap_or_default().iter().copied().filter(|entry| entry.value != 0.0)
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

    /// The product of `row`'s entries with `coefficients` for all columns.
    pub fn dot(&self, row: usize, coefficients: &[f64]) -> f64 {
        self.row(row).fold(0.0, |sum, entry| sum + entry.value * coefficients[entry.column])
    }

    /// The same columns at these `rows`.
    pub fn select_rows(&self, rows: &[usize]) -> Self {
        let entries = rows.iter().flat_map(|row| &self.entries[row * self.slots..][..self.slots]);
        Self { dense: self.dense.clone(), entries: entries.copied().collect(), ..*self }
    }
}
