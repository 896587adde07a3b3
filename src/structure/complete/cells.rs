//! The known cells of a matrix, sorted by row and again by column.

use std::ops::Range;

/// A run of lines that one task takes has about so many cells.
const TASK_CELLS: usize = 1 << 15;

#[derive(Clone, Copy)]
pub struct KnownCell {
    /// Its row and its column.
    pub place: [u32; 2],
    pub value: f64,
}

/// The cells of each line: of each row, or of each column.
pub struct Lines {
    starts: Vec<usize>,
    /// Each cell's place along its line.
    others: Vec<u32>,
    values: Vec<f64>,
}

/// The rows, and the columns.
pub struct Cells(pub [Lines; 2]);

impl Cells {
    pub fn new<'a>(sides: [usize; 2], cells: impl Iterator<Item = &'a KnownCell> + Clone) -> Self {
        Self([0, 1].map(|axis| {
            let mut starts = vec![0; sides[axis] + 1];
            cells.clone().for_each(|cell| starts[cell.place[axis] as usize + 1] += 1);
            (0..sides[axis]).for_each(|line| starts[line + 1] += starts[line]);
            let (mut next, count) = (starts.clone(), starts[sides[axis]]);
            let (mut others, mut values) = (vec![0; count], vec![0.0; count]);
            for cell in cells.clone() {
                let next = &mut next[cell.place[axis] as usize];
                (others[*next], values[*next]) = (cell.place[1 - axis], cell.value);
                *next += 1;
            }
            Lines { starts, others, values }
        }))
    }

    pub fn count(&self) -> usize {
        self.0[0].values.len()
    }
}

impl Lines {
    /// The places of a `line`'s cells among all of them.
    #[inline(always)]
    pub fn span(&self, line: usize) -> Range<usize> {
        self.starts[line]..self.starts[line + 1]
    }

    /// A `line`'s cells: their places along it, and their values.
    #[inline(always)]
    pub fn of(&self, line: usize) -> (&[u32], &[f64]) {
        (&self.others[self.span(line)], &self.values[self.span(line)])
    }

    /// The lines in runs, which depend on the cells alone.
    pub fn runs(&self) -> Vec<Range<usize>> {
        let (mut runs, mut first) = (Vec::new(), 0);
        for end in 1..self.starts.len() {
            if self.starts[end] - self.starts[first] + (end - first) >= TASK_CELLS
                || end + 1 == self.starts.len()
            {
                runs.push(std::mem::replace(&mut first, end)..end);
            }
        }
        runs
    }
}
