//! Rows in the order of a code, by a counting sort.

use itertools::Itertools;

pub struct RowsByCode {
    rows: Vec<usize>,
    /// Where the rows of each code start, and where the last end.
    starts: Vec<usize>,
}

impl RowsByCode {
    /// Each of `codes` is below `count`.
    pub fn new(codes: &[u32], count: usize) -> Self {
        let mut starts = vec![0; count + 1];
        codes.iter().for_each(|&code| starts[code as usize + 1] += 1);
        (0..count).for_each(|code| starts[code + 1] += starts[code]);
        let (mut rows, mut next) = (vec![0; codes.len()], starts.clone());
        for (row, &code) in codes.iter().enumerate() {
            rows[next[code as usize]] = row;
            next[code as usize] += 1;
        }
        Self { rows, starts }
    }

    /// The rows that have `code`, ascending.
    pub fn of(&self, code: usize) -> &[usize] {
        &self.rows[self.starts[code]..self.starts[code + 1]]
    }

    /// Those of each code that some row has.
    pub fn used(&self) -> Vec<&[usize]> {
        self.groups().filter(|rows| !rows.is_empty()).collect()
    }

    /// Those of each code in turn.
    pub fn groups(&self) -> impl Iterator<Item = &[usize]> {
        self.starts.iter().tuple_windows().map(|(&start, &end)| &self.rows[start..end])
    }
}
