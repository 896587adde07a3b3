//! The rare cells of a formula's factors, which random rows would miss.
//!
//! A cell's coefficients rest on its own rows alone. So a sample of the table must hold enough of
//! them to outvote their outliers, and each elemental subsample as many as the cell has coefficients.

use std::collections::BTreeMap;

use itertools::Itertools;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::IndexedRandom;

use crate::fit::data::Rows;
use crate::fit::design::Problem;

/// A sample holds this many of a cell's rows for each of its coefficients, or all that there are.
const ROWS_A_COEFFICIENT: usize = 12;

#[derive(Default)]
pub struct Strata(Vec<Stratum>);

pub struct Stratum {
    pub rows: Vec<usize>,
    pub coefficients: usize,
}

impl Strata {
    /// The cells that hold at most half of the rows, smallest first.
    pub fn new(rows: &Rows<'_>) -> Self {
        let cells = rows.layout.blocks_with_cells().flat_map(|block| {
            let coefficients = 1 + block.slopes.unwrap_or(0);
            let cells = rows.layout.cells(block, &rows.kept).into_iter();
            cells.map(move |cell| Stratum { rows: cell.rows, coefficients })
        });
        let rare =
            cells.filter(|cell| !cell.rows.is_empty() && 2 * cell.rows.len() <= rows.kept.len());
        Self(rare.sorted_by_key(|cell| (cell.rows.len(), usize::MAX - cell.coefficients)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The cells that have slopes of their own.
    pub fn with_slopes(&self) -> impl Iterator<Item = &Stratum> {
        self.0.iter().filter(|cell| cell.coefficients > 1)
    }

    /// Adds rows of each cell that is short of them to `sample`, a map from row to weight. A cell
    /// keeps the fraction of the weight that it has in `problem`.
    pub fn top_up(
        &self,
        sample: &mut BTreeMap<usize, f64>,
        problem: &Problem,
        rng: &mut Xoshiro256PlusPlus,
    ) {
        let mut room = sample.len();
        for Stratum { rows, coefficients } in &self.0 {
            let wanted = (ROWS_A_COEFFICIENT * coefficients).min(rows.len());
            if wanted > room
                || rows.iter().filter(|row| sample.contains_key(row)).nth(wanted - 1).is_some()
            {
                continue;
            }
            let chosen = rows.sample(rng, wanted).copied().collect_vec();
            let factor = problem.weight_of(rows) / problem.weight_of(&chosen);
            sample.retain(|row, _| rows.binary_search(row).is_err());
            sample.extend(chosen.into_iter().map(|row| (row, factor * problem.weights[row])));
            room -= wanted;
        }
        if !self.0.is_empty() {
            let total: f64 = sample.values().sum();
            sample.values_mut().for_each(|weight| *weight /= total);
        }
    }

    /// The same cells within the ascending `sample` of the rows.
    pub fn within(&self, sample: &[usize]) -> Self {
        let cells = self.0.iter().map(|cell| {
            let rows = cell.rows.iter().filter_map(|row| sample.binary_search(row).ok()).collect();
            Stratum { rows, ..*cell }
        });
        Self(cells.collect())
    }

    /// The same cells with each one's rows in the order of `ranks`, so that draws ignore the table's.
    pub fn ordered_by(&self, ranks: &[usize]) -> Self {
        let cells = self.0.iter().map(|cell| Stratum {
            rows: cell.rows.iter().copied().sorted_by_key(|&row| ranks[row]).collect(),
            ..*cell
        });
        Self(cells.collect())
    }

    /// Random rows of each cell, as many as it has coefficients.
    pub fn draw(&self, rng: &mut Xoshiro256PlusPlus) -> Vec<usize> {
        self.0.iter().flat_map(|cell| cell.rows.sample(rng, cell.coefficients).copied()).collect()
    }
}
