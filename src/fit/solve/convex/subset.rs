//! The best subset of the features: a local search with swaps, then an attempt at a proof.

use itertools::{Itertools, izip};

use super::{Objective, separation};
use crate::error::{Reason, Result};
use crate::fit::design::{Problem, SecondMoments};
use crate::fit::robust::Jets;
use crate::fit::solve::{Iterate, Iterations};
use crate::numeric::Buffer;

/// Objectives within this fraction of each other are equal, as far as the solvers converge.
const EQUAL: f64 = 1e-11;
/// With up to this many features, branch and bound prunes enough to be worth a try at any size.
const PRUNABLE: usize = 64;

/// How the subset of a fit with `max_nonzero` was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SubsetSearch {
    /// It is proven to be the best.
    Exact,
    /// It is the best that a local search with swaps found.
    Local,
}

/// What the swaps, and then the proof, may each spend, in estimated nanoseconds. It is counted and
/// not timed, so that the answer does not depend on the machine's load.
pub const SEARCH_BUDGET: f64 = 4e9;
/// With more features than this, only those that the rows' slopes call for most are tried.
pub const MOST_TRIED: usize = 32;

/// The ways to choose `size` of `features`.
pub fn subsets(features: usize, size: usize) -> f64 {
    (0..size.min(features - size))
        .fold(1.0, |ways, taken| ways * (features - taken) as f64 / (taken + 1) as f64)
}

pub fn best_subset(
    objective: Objective<'_>,
    size: usize,
    iterations: &mut Iterations,
) -> Result<(Iterate, SubsetSearch)> {
    separation::refuse_one_sided(objective)?;
    let (design, fixed) = (&objective.problem.design, objective.fixed_columns());
    let weights = &objective.problem.weights;
    let means =
        if fixed.is_empty() { objective.origin() } else { design.transposed_times(weights)? };
    let lengths = izip!(design.gram_diagonal(weights)?, means)
        .map(|(square, mean)| (square - mean * mean).max(0.0).sqrt());
    let condensed = condensed(objective)?;
    let searched =
        Objective { problem: condensed.as_ref().unwrap_or(objective.problem), ..objective };
    let mut search = SubsetTree {
        objective: searched,
        size: fixed.len() + size,
        lengths: lengths.collect(),
        spent: 0.0,
    };
    let mut best = search.grow(fixed.clone())?;
    search.swap(&mut best)?;
    search.spent = 0.0;
    let free = (fixed.len()..design.columns()).collect_vec();
    let ways = subsets(free.len(), size);
    let hopeful = free.len() <= PRUNABLE || ways * search.cost(search.size) < SEARCH_BUDGET;
    let proven = hopeful && search.branch(fixed, free, None, &mut best)?;
    let minimum = objective.minimise_over(&best.columns, &objective.origin(), iterations)?;
    Ok((minimum, if proven { SubsetSearch::Exact } else { SubsetSearch::Local }))
}

/// Under the squared error, a problem of few rows that has the same objective.
fn condensed(Objective { problem, loss, .. }: Objective<'_>) -> Result<Option<Problem>> {
    /// With fewer rows for each column, little is saved.
    const LEAST_ROWS_A_COLUMN: usize = 4;
    let (design, columns) = (&problem.design, problem.design.columns());
    if loss.name() != "squared_error"
        || problem.offset.is_some()
        || columns > PRUNABLE + 1
        || design.rows() < LEAST_ROWS_A_COLUMN * (columns + 1)
    {
        return Ok(None);
    }
    SecondMoments::of(problem)?.condensed(problem, problem.context())
}

#[derive(Clone)]
struct Subset {
    columns: Vec<usize>,
    coefficients: Vec<f64>,
    objective: f64,
    /// Each row's weight times its slope.
    slopes: Buffer<f64>,
}

impl Subset {
    fn beats(&self, other: &Self) -> bool {
        self.objective < other.objective - EQUAL * other.objective.abs()
    }
}

struct SubsetTree<'a> {
    objective: Objective<'a>,
    /// The most columns that a subset may have, the intercept included.
    size: usize,
    /// Each column's standard deviation.
    lengths: Vec<f64>,
    spent: f64,
}

impl SubsetTree<'_> {
    fn cost(&self, columns: usize) -> f64 {
        let (rows, columns) = (self.objective.problem.design.rows() as f64, columns as f64);
        let solves = if self.objective.loss.kinks().is_some() { 40.0 } else { 5.0 };
        solves
            * (1_500.0 + rows * (5.0 + columns * (0.6 + 0.04 * columns)) + 0.05 * columns.powi(3))
    }

    fn solve(&self, columns: Vec<usize>, start: &[f64]) -> Result<Subset> {
        let mut iterations = Iterations::new(None, self.objective.problem.context())?;
        let Iterate { coefficients, duals, .. } =
            self.objective.minimise_over(&columns, start, &mut iterations)?;
        let Jets { mean, slopes, .. } = self.objective.jets(&coefficients)?;
        let objective = mean + self.objective.penalty.value(&coefficients);
        Ok(Subset { columns, coefficients, objective, slopes: duals.unwrap_or(slopes) })
    }

    /// The best of `base` with one more column, other than `barred`.
    fn extend(&mut self, base: &Subset, barred: &[usize]) -> Result<Option<Subset>> {
        let gradient = self.objective.problem.design.transposed_times(&base.slopes)?;
        let promise = |column: usize| {
            (gradient[column].abs() - self.objective.penalty.l1[column])
                / self.lengths[column].max(f64::MIN_POSITIVE)
        };
        let outside = (0..gradient.len()).filter(|column| !barred.contains(column));
        let cost = self.cost(base.columns.len() + 1);
        let count = if self.spent < SEARCH_BUDGET / 2.0 {
            ((SEARCH_BUDGET / (8.0 * cost * self.size as f64)) as usize).clamp(2, MOST_TRIED)
        } else {
            1
        };
        let tried =
            outside.k_largest_by(count, |&a, &b| promise(a).total_cmp(&promise(b))).collect_vec();
        self.spent += cost * tried.len() as f64 + (gradient.len() * base.slopes.len()) as f64;
        let found = self.objective.problem.context().map(tried, |column| {
            self.solve([&base.columns[..], &[column]].concat(), &base.coefficients)
        })?;
        Ok(found.into_iter().reduce(|best, other| if other.beats(&best) { other } else { best }))
    }

    /// Forward selection.
    fn grow(&mut self, fixed: Vec<usize>) -> Result<Subset> {
        let mut best = self.solve(fixed, &self.objective.origin())?;
        while best.columns.len() < self.size {
            match self.extend(&best, &best.columns)?.filter(|larger| larger.beats(&best)) {
                Some(larger) => best = larger,
                None => break,
            }
        }
        Ok(best)
    }

    /// Swaps one column at a time, until no swap helps.
    fn swap(&mut self, best: &mut Subset) -> Result<()> {
        let (first, mut in_vain) = (self.objective.fixed_columns().len(), 0);
        for place in (first..best.columns.len()).cycle() {
            if in_vain == best.columns.len() - first || self.spent > SEARCH_BUDGET {
                break;
            }
            let mut rest = best.columns.clone();
            rest.remove(place);
            self.spent += self.cost(rest.len());
            in_vain += 1;
            let rest = self.solve(rest, &self.objective.origin())?;
            if let Some(mut swapped) =
                self.extend(&rest, &best.columns)?.filter(|swapped| swapped.beats(best))
            {
                swapped.columns[place..].rotate_right(1);
                (*best, in_vain) = (swapped, 0);
            }
        }
        Ok(())
    }

    /// Branch and bound (Furnival and Wilson 1974) over the subsets that hold all of `held` and some of `free`, none of which
    /// can beat the fit on both together, `bound`. Returns whether the budget lasted.
    fn branch(
        &mut self,
        held: Vec<usize>,
        mut free: Vec<usize>,
        mut bound: Option<Subset>,
        best: &mut Subset,
    ) -> Result<bool> {
        let widest = self.objective.problem.design.rows().min(PRUNABLE + 2);
        loop {
            if held.len() == self.size {
                (free, bound) = (Vec::new(), None);
            }
            let (columns, origin) = ([&held[..], &free].concat(), self.objective.origin());
            let is_leaf = columns.len() <= self.size;
            if bound.is_none() && (is_leaf || columns.len() < widest) {
                self.spent += self.cost(columns.len());
                bound = match self.solve(columns, &origin) {
                    // Too many columns may separate the classes where no allowed subset does.
                    Err(error) if !is_leaf && error.reason() != Reason::Cancelled => None,
                    outcome => Some(outcome?),
                };
            }
            if self.spent > SEARCH_BUDGET {
                return Ok(false);
            }
            match &bound {
                Some(bound) if !bound.beats(best) => return Ok(true),
                Some(leaf) if is_leaf => {
                    best.clone_from(leaf);
                    return Ok(true);
                }
                _ => {}
            }
            // Leaving out the column that matters most raises the bound soonest.
            let effect = |column: usize| {
                bound
                    .as_ref()
                    .map_or(0.0, |bound| bound.coefficients[column].abs() * self.lengths[column])
            };
            let place = free.iter().position_max_by(|&&a, &&b| effect(a).total_cmp(&effect(b)));
            let with = [&held[..], &[free.swap_remove(place.unwrap_or(0))]].concat();
            if !self.branch(with, free.clone(), bound.take(), best)? {
                return Ok(false);
            }
        }
    }
}
