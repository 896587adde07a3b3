//! Minimising a convex loss plus penalties.

mod composed;
mod coordinate_descent;
mod derivatives;
mod elastic_net;
mod interior_point;
mod model;
mod newton;
mod path;
mod screening;
mod separation;
mod smooth;
mod subset;
mod wide;

use itertools::{Either, Itertools};

pub(super) use coordinate_descent::{Quadratic, soft_threshold};
pub(super) use path::PathSolver;
pub(super) use separation::refuse_one_sided;
pub use subset::SubsetSearch;
pub use subset::{MOST_TRIED, SEARCH_BUDGET, best_subset, subsets};
pub use wide::NARROW;

use super::{Iterate, Iterations};
use crate::error::Result;
use crate::fit::design::{Problem, Standardization};
use crate::fit::limits::require_solvable;
use crate::fit::robust::Jets;
use crate::loss::PointwiseLoss;
use crate::numeric::Buffer;

/// Heavier penalties hold a coefficient at 0 all the same, and could overflow.
const MOST_L1: f64 = 1e150;
const MOST_L2: f64 = 1e250;
/// A solve holds at most this many vectors with an entry a row, and this many square matrices.
const VECTORS: usize = 20;
const SQUARES: usize = 6;

/// The weights of |b| and of b²/2 on each working coefficient.
#[derive(Clone)]
pub struct Penalty {
    pub(super) l1: Vec<f64>,
    pub(super) l2: Vec<f64>,
}

impl Penalty {
    /// From the weights on the caller's coefficients. The intercept is free.
    pub fn new(standardization: &Standardization, l1: f64, l2: f64) -> Self {
        let free = standardization.intercept.then_some((0.0, 0.0));
        let scaled = standardization
            .features
            .iter()
            .map(|axis| ((l1 / axis.unit).min(MOST_L1), (l2 / axis.unit / axis.unit).min(MOST_L2)));
        let (l1, l2) = free.into_iter().chain(scaled).unzip();
        Self { l1, l2 }
    }

    /// From the weights on the coefficients of columns of variance 1. `deviations` are those of the
    /// working columns, and one of 0 leaves its coefficient free.
    pub fn standardized(deviations: &[f64], l1: f64, l2: f64) -> Self {
        let each = |deviation: &f64| {
            ((l1 * deviation).min(MOST_L1), (l2 * deviation * deviation).min(MOST_L2))
        };
        let (l1, l2) = deviations.iter().map(each).unzip();
        Self { l1, l2 }
    }

    fn select(&self, columns: &[usize]) -> Self {
        let (l1, l2) = columns.iter().map(|&column| (self.l1[column], self.l2[column])).unzip();
        Self { l1, l2 }
    }

    pub(super) fn times(&self, factor: f64) -> Self {
        let scaled = |weights: &[f64], most: f64| {
            weights.iter().map(|weight| (weight * factor).min(most)).collect()
        };
        Self { l1: scaled(&self.l1, MOST_L1), l2: scaled(&self.l2, MOST_L2) }
    }

    pub(super) fn has_l1(&self) -> bool {
        self.l1.iter().any(|&weight| weight > 0.0)
    }

    pub(super) fn has_l2(&self) -> bool {
        self.l2.iter().any(|&weight| weight > 0.0)
    }

    /// Both weights on each of a column's coefficients, of which it has one for each of the `outputs`.
    pub(super) fn weights(&self, outputs: usize) -> impl Iterator<Item = (f64, f64)> {
        let columns = itertools::izip!(&self.l1, &self.l2).map(|(&l1, &l2)| (l1, l2));
        match outputs {
            1 => Either::Left(columns),
            _ => Either::Right(columns.flat_map(move |own| std::iter::repeat_n(own, outputs))),
        }
    }

    pub fn value(&self, coefficients: &[f64]) -> f64 {
        itertools::izip!(coefficients, self.weights(coefficients.len() / self.l1.len().max(1)))
            .map(|(b, (l1, l2))| l1 * b.abs() + 0.5 * l2 * b * b)
            .sum()
    }

    /// The least multiple of its l1 weights that no penalised entry of `gradient` exceeds.
    pub(super) fn multiple_to_hold(&self, gradient: &[f64]) -> f64 {
        let demands = gradient.iter().zip(self.weights(gradient.len() / self.l1.len().max(1)));
        demands
            .filter(|(_, (l1, _))| *l1 > 0.0)
            .fold(0.0, |most, (slope, (l1, _))| (slope.abs() / l1).max(most))
    }
}

/// The mean of `loss` over the rows of `problem`, plus `penalty`.
#[derive(Clone, Copy)]
pub struct Objective<'a> {
    pub problem: &'a Problem,
    pub loss: &'a PointwiseLoss,
    pub penalty: &'a Penalty,
}

impl Objective<'_> {
    /// Minimises over any number of columns. The nearer `start` is, the sooner that is done.
    pub fn minimise(self, start: Vec<f64>, iterations: &mut Iterations) -> Result<Iterate> {
        separation::refuse_one_sided(self)?;
        wide::minimise(self, start, iterations)
    }

    /// Minimises over all columns at once, at a cost that grows with the cube of their number.
    pub fn minimise_all(self, start: Vec<f64>, iterations: &mut Iterations) -> Result<Iterate> {
        require_solvable(start.len())?;
        match self.loss.kinks() {
            _ if start.is_empty() => Iterate::unscaled(self.problem, start),
            Some(kinks) => screening::minimise(self, kinks, start, iterations),
            None if self.loss.composition().is_some() => {
                composed::minimise(self, start, iterations)
            }
            None => smooth::minimise(self, start, iterations),
        }
    }

    /// Minimises over `columns` with the other coefficients 0, starting from `start`'s.
    fn minimise_over(
        self,
        columns: &[usize],
        start: &[f64],
        iterations: &mut Iterations,
    ) -> Result<Iterate> {
        require_solvable(columns.len())?;
        let rows = self.problem.design.padded_rows();
        // Under a lasso, Newton's method knows best whether it needs square matrices.
        let squares =
            if self.loss.kinks().is_none() && self.penalty.has_l1() { 0 } else { SQUARES };
        let _memory = self
            .problem
            .context()
            .claim(rows * (columns.len() * 5 / 4 + VECTORS) + squares * columns.len().pow(2))?;
        let (problem, penalty) =
            (self.problem.select_columns(columns), self.penalty.select(columns));
        let start = columns.iter().map(|&column| start[column]).collect();
        let mut minimum = Objective { problem: &problem, penalty: &penalty, ..self }
            .minimise_all(start, iterations)?;
        let few = std::mem::replace(&mut minimum.coefficients, self.origin());
        columns.iter().zip(few).for_each(|(&column, value)| minimum.coefficients[column] = value);
        Ok(minimum)
    }

    /// At most about how many coefficients the fit at `coefficients` is free to choose: those that
    /// are not 0, and fewer under a ridge.
    pub fn degrees_of_freedom(self, coefficients: &[f64]) -> Result<f64> {
        let (design, fixed) = (&self.problem.design, self.fixed_columns().len());
        let used = (fixed..coefficients.len()).filter(|&j| coefficients[j] != 0.0).collect_vec();
        let rank = used.len().min(design.rows() - fixed) as f64;
        if !self.penalty.has_l2() || used.is_empty() || !self.loss.is_smooth_and_convex() {
            return Ok(fixed as f64 + rank);
        }
        let curvatures = self.jets(coefficients)?.curvatures;
        // Each eigenvalue e of the hessian over the ridge counts e / (1 + e), which for a given trace
        // sums to the most when they are all equal.
        let diagonal = design.gram_diagonal(&curvatures)?;
        let trace: f64 = used.iter().map(|&j| diagonal[j] / self.penalty.l2[j]).sum();
        Ok(fixed as f64 + (rank / (1.0 + rank / trace)).min(rank))
    }

    /// The least multiple of its l1 penalty that holds every penalised coefficient at 0. Where the loss
    /// has a kink and rows tie on it, a smaller one may do too.
    pub fn zeroing_multiple(self) -> Result<f64> {
        separation::refuse_one_sided(self)?;
        let free = self.penalty.l1.iter().positions(|&l1| l1 == 0.0).collect_vec();
        let iterations = &mut Iterations::tentative(self.problem.context());
        let null = self.minimise_over(&free, &self.origin(), iterations)?;
        let gradient = self.problem.design.transposed_times(&self.slopes(&null)?)?;
        Ok(self.penalty.multiple_to_hold(&gradient))
    }

    pub fn origin(self) -> Vec<f64> {
        vec![0.0; self.problem.design.columns()]
    }

    /// The columns that are always in the model: the intercept, if there is one.
    fn fixed_columns(self) -> Vec<usize> {
        (0..usize::from(self.problem.standardization.intercept)).collect()
    }

    /// The mean loss at `coefficients`, with its derivatives at each row.
    fn jets(self, coefficients: &[f64]) -> Result<Jets> {
        let fitted = self.problem.scores(coefficients)?;
        Ok(self.problem.jets(self.loss, &fitted, &self.problem.target))
    }

    pub fn value(self, coefficients: &[f64]) -> Result<f64> {
        Ok(self.jets(coefficients)?.mean + self.penalty.value(coefficients))
    }

    /// Each row's weight times its slope at `minimum`.
    fn slopes(self, minimum: &Iterate) -> Result<Buffer<f64>> {
        match &minimum.duals {
            Some(duals) => Ok(duals.clone()),
            None => Ok(self.jets(&minimum.coefficients)?.slopes),
        }
    }
}
