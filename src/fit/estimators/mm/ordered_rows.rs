//! The rows in order of their values. Random draws go by it, and so ignore the table's own order.

use std::cmp::Ordering;

use itertools::{Itertools, izip};
use rand::RngExt;
use rand::rngs::Xoshiro256PlusPlus;

use crate::fit::design::Problem;
use crate::fit::robust::WeightedDraw;

/// A rejected row keeps this fraction of its weight: too little to matter beside an accepted one.
const TRACE: f64 = 1e-4;

pub struct OrderedRows {
    /// The design, row-major and in the table's order.
    entries: Vec<f64>,
    columns: usize,
    /// The table's row at each place.
    pub order: Vec<usize>,
    /// Picks places, unless the weights are equal.
    draw: Option<WeightedDraw>,
    /// The weight that each of the table's rows keeps if it is rejected. Where every row that bears
    /// on a coefficient is rejected, it pulls the coefficient to their median.
    pub traces: Vec<f64>,
}

impl OrderedRows {
    pub fn new(problem: &Problem) -> Self {
        let (design, columns) = (&problem.design, problem.design.columns());
        let mut entries = Vec::with_capacity(design.rows() * columns);
        (0..design.rows()).for_each(|row| entries.extend(design.row(row)));
        let values = |row: usize| (problem.target[row], &entries[row * columns..][..columns]);
        let order = (0..design.rows())
            .sorted_unstable_by(|&a, &b| {
                values(a).partial_cmp(&values(b)).unwrap_or(Ordering::Equal)
            })
            .collect_vec();
        Self {
            entries,
            columns,
            draw: (!problem.weights_are_equal)
                .then(|| WeightedDraw::new(order.iter().map(|&row| problem.weights[row]))),
            order,
            traces: izip!(design.row_sizes(), &problem.weights)
                .map(|(size, weight)| TRACE * weight / size.max(1.0).powi(2))
                .collect(),
        }
    }

    #[inline(always)]
    pub fn features(&self, row: usize) -> &[f64] {
        &self.entries[row * self.columns..][..self.columns]
    }

    /// A row, with a chance in proportion to its weight.
    #[inline(always)]
    pub fn draw(&self, rng: &mut Xoshiro256PlusPlus) -> usize {
        let fraction: f64 = rng.random();
        self.order[match &self.draw {
            Some(draw) => draw.at(fraction),
            None => (fraction * self.order.len() as f64) as usize,
        }]
    }

    /// A row, with the same chance for each.
    #[inline(always)]
    pub fn any(&self, rng: &mut Xoshiro256PlusPlus) -> usize {
        self.order[rng.random_range(0..self.order.len())]
    }

    /// Every row, from a random place on. It finds a level that random rows keep missing.
    pub fn sweep(&self, rng: &mut Xoshiro256PlusPlus) -> impl Iterator<Item = usize> + use<'_> {
        let (before, after) = self.order.split_at(rng.random_range(0..self.order.len()));
        after.iter().chain(before).copied()
    }
}
