//! The search with many coefficients, which takes one start at a time and vectorises over the rows.

use itertools::{Itertools, izip};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::basins::{SETTLED, are_apart, best, distinct};
use super::halves;
use super::ordered_rows::OrderedRows;
use super::schedule::{FORCE, LEFT_OUT, MARGIN, MOST_EXCHANGED, POOL, Schedule, Starts};
use super::strata::Strata;
use crate::error::Result;
use crate::fit::design::Problem;
use crate::fit::robust::{Chi, irls_weights, plane_through};
use crate::fit::solve::Iterate;
use crate::numeric::{Buffer, chunks};

/// The random starts. Beyond `FULL_WIDTH` coefficients next to none is free of outliers, so there
/// are only as many as take the same time.
const MOST_STARTS: usize = 500;
const FULL_WIDTH: usize = 24;
/// Random starts that share one generator, as one parallel task, and how many of them it keeps.
const STARTS_A_TASK: usize = 50;
const KEPT_A_TASK: usize = 4;
/// A sample has rows enough to show a plane that passes through an outlier, so there only the best one
/// in so many gets a step of IRLS.
const PLANES_A_STEPPED: usize = 3;
/// On a sample with no cells, random starts are judged on every other row, if that leaves so many for each
/// column. The best are then refined on the whole sample.
const JUDGING_ROWS_A_COLUMN: usize = 20;
/// How many of the best starts are refined until they settle.
const SHORTLIST: usize = 12;
/// A round tries this many exchanges, or fewer if that would take more than `ROUND_WORK` times n p².
const TRIES_A_ROUND: usize = 96;
const ROUND_WORK: usize = 30_000_000;
/// Exchanging ends after this many tries that found nothing better.
const TRIES_IN_VAIN: usize = 576;

/// The best minima, in order. Unless the table `is_sampled`, it goes on from them to their neighbours.
pub fn minima(
    problem: &Problem,
    strata: &Strata,
    is_sampled: bool,
    rng: &mut Xoshiro256PlusPlus,
) -> Result<Vec<Iterate>> {
    let (design, rows) = (&problem.design, OrderedRows::new(problem));
    let mut ranks = vec![0; rows.order.len()];
    rows.order.iter().enumerate().for_each(|(rank, &row)| ranks[row] = rank);
    let tries = (ROUND_WORK / (design.rows() * design.columns().pow(2))).min(TRIES_A_ROUND);
    let patience = if is_sampled { 0 } else { TRIES_IN_VAIN.div_ceil(tries.max(1)) };
    let strata = strata.ordered_by(&ranks);
    let may_thin = is_sampled
        && strata.is_empty()
        && design.rows() >= 2 * JUDGING_ROWS_A_COLUMN * design.columns();
    let search = &mut WideSearch { problem, rows, strata, tries, may_thin, is_sampled, rng };
    Schedule { with_halves: true, patience }.minima(problem, search)
}

struct WideSearch<'a> {
    problem: &'a Problem,
    rows: OrderedRows,
    strata: Strata,
    /// The exchanges in a round.
    tries: usize,
    /// Whether the rows are a sample of the table's, and whether half of them will do to judge a random start.
    is_sampled: bool,
    may_thin: bool,
    rng: &'a mut Xoshiro256PlusPlus,
}

impl Starts for WideSearch<'_> {
    type Start = Iterate;

    fn scale(start: &Iterate) -> f64 {
        start.scale
    }

    fn worst_fitted_first(&self, start: &Iterate) -> Result<Vec<f64>> {
        Ok(halves::worst_fitted_first(&start.residuals))
    }

    fn random(&mut self) -> Result<Vec<Iterate>> {
        if self.may_thin {
            return self.random_on_half();
        }
        let (context, columns) = (self.problem.context(), self.problem.design.columns());
        let starts =
            (MOST_STARTS * (FULL_WIDTH * FULL_WIDTH) / (columns * columns)).clamp(10, MOST_STARTS);
        let tasks = chunks(starts, STARTS_A_TASK)
            .map(|starts| (starts.len(), self.rng.random()))
            .collect_vec();
        Ok(context.map(tasks, |(starts, seed)| self.random_starts(starts, seed))?.concat())
    }

    fn halves(&mut self, orders: &[Vec<f64>], _: f64) -> Result<Vec<Iterate>> {
        let starts = self.problem.context().map(orders, |order| self.half_start(order))?;
        Ok(starts.into_iter().flatten().collect())
    }

    fn settle(&mut self, starts: Vec<Iterate>, mut known: Vec<Iterate>) -> Result<Vec<Iterate>> {
        let steps = if self.problem.design.columns() > 50 { 8 } else { 40 };
        let follow = |start| self.reweighted(start, steps);
        let shortlist = self.shortlist(starts);
        known.extend(best(self.problem.context().map(shortlist, follow)?, SHORTLIST));
        known.sort_by(|a, b| a.scale.total_cmp(&b.scale));
        Ok(known)
    }

    /// Where every good start has led to one minimum, there is nothing to look for.
    fn prepare_exchange(&self, minima: &mut Vec<Iterate>) -> bool {
        *minima = distinct(self.problem, std::mem::take(minima), MARGIN, false);
        minima.truncate(POOL);
        minima.len() > 1
    }

    fn exchange(&mut self, pool: Vec<Iterate>) -> Result<Vec<Iterate>> {
        let starts = pool.iter().cycle().take(self.tries);
        let tasks = starts.map(|start| (start, self.rng.random())).collect_vec();
        let moved =
            self.problem.context().map(tasks, |(start, seed)| self.exchanged(start, seed))?;
        // Most exchanges are undone at once, and would crowd out the rest.
        let moved = best(moved.into_iter().flatten().collect(), self.tries);
        let new = distinct(self.problem, [pool.clone(), moved].concat(), f64::MAX, false)
            .split_off(pool.len());
        Ok(best(self.settle(new, pool)?, usize::MAX))
    }
}

impl WideSearch<'_> {
    /// The starts that are worth following. A sample's scales may rank two basins wrongly, so there each
    /// basin has a place before any has two.
    fn shortlist(&self, starts: Vec<Iterate>) -> Vec<Iterate> {
        if !self.is_sampled {
            return best(starts, SHORTLIST);
        }
        let (mut firsts, mut others) = (Vec::<Iterate>::new(), Vec::new());
        for start in best(starts, usize::MAX) {
            let is_new = |first| are_apart(self.problem, &start, first, true);
            let has_place = firsts.len() < SHORTLIST && firsts.iter().all(is_new);
            if has_place { firsts.push(start) } else { others.push(start) }
        }
        firsts.into_iter().chain(others).take(SHORTLIST).collect()
    }

    /// [`Starts::random`] on every other row, with the scales that those starts have on all.
    fn random_on_half(&mut self) -> Result<Vec<Iterate>> {
        let places = self.rows.order.iter().step_by(2).copied().collect_vec();
        let half = self.problem.part(&places, self.problem.context())?;
        // The scale's equation stays that of the whole table.
        let problem = &Problem { count: self.problem.count, ..half };
        let mut half = WideSearch {
            problem,
            rows: OrderedRows::new(problem),
            strata: Strata::default(),
            tries: 0,
            may_thin: false,
            is_sampled: true,
            rng: self.rng,
        };
        let found = half.random()?.into_iter();
        found.flat_map(|start| self.scored(start.coefficients, start.scale).transpose()).collect()
    }

    /// `start` with a few random rows taken in or left out, after a few steps of IRLS.
    fn exchanged(&self, start: &Iterate, seed: u64) -> Result<Option<Iterate>> {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut weights = self.irls_weights(start);
        for _ in 0..rng.random_range(1..=MOST_EXCHANGED) {
            let row = self.rows.any(&mut rng);
            let rejected = start.residuals[row].abs() > LEFT_OUT * start.scale;
            weights[row] = self.problem.weights[row] * if rejected { FORCE } else { 0.0 };
        }
        self.refitted(start, &weights)?.map(|moved| self.reweighted(moved, 5)).transpose()
    }

    fn scored(&self, coefficients: Vec<f64>, guess: f64) -> Result<Option<Iterate>> {
        Ok(Some(Iterate::new(self.problem, coefficients, self.problem.s_scale(), guess)?)
            .filter(|start| start.scale.is_finite()))
    }

    /// Each row's weight in a step of IRLS from `start`.
    fn irls_weights(&self, start: &Iterate) -> Buffer<f64> {
        let standardized = start.standardized(self.problem);
        let jets = self.problem.residual_jets(Chi::loss(), &standardized);
        let mut weights = irls_weights(&standardized, &jets);
        for (weight, trace, u) in izip!(&mut *weights, &self.rows.traces, &standardized) {
            *weight += trace / u.abs().max(1.0);
        }
        weights
    }

    /// Weighted least squares from `start`, unless it overflows.
    fn refitted(&self, start: &Iterate, weights: &[f64]) -> Result<Option<Iterate>> {
        let Some(coefficients) = start.refitted(self.problem, weights)? else { return Ok(None) };
        self.scored(coefficients, start.scale)
    }

    /// Up to `steps` of IRLS.
    fn reweighted(&self, mut start: Iterate, steps: usize) -> Result<Iterate> {
        for _ in 0..if start.scale > 0.0 { steps } else { 0 } {
            let Some(next) = self.refitted(&start, &self.irls_weights(&start))? else { break };
            let settled = next.scale == 0.0 || next.scale > start.scale * (1.0 - SETTLED);
            start = next;
            if settled {
                break;
            }
        }
        Ok(start)
    }

    /// The best few of `count` planes through random rows.
    fn random_starts(&self, count: usize, seed: u64) -> Result<Vec<Iterate>> {
        let (columns, rows) = (self.problem.design.columns(), self.problem.design.rows());
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let (mut found, mut guess) = (Vec::with_capacity(count), 0.0);
        for _ in 0..count {
            let sweep = self.rows.sweep(&mut rng);
            let of_cells = self.strata.draw(&mut rng);
            let drawn =
                (0..3 * columns).map(|_| self.rows.draw(&mut rng)).chain(of_cells).chain(sweep);
            let drawn = drawn.map(|row| (self.rows.features(row), self.problem.target[row]));
            let plane = plane_through(columns, drawn);
            let Some(start) = self.scored(plane, guess)? else { continue };
            guess = 2.0 * if guess > 0.0 { start.scale.min(guess) } else { start.scale };
            found.push(start);
            if guess == 0.0 {
                break;
            }
        }
        let stepped =
            if self.is_sampled { (count / PLANES_A_STEPPED).max(KEPT_A_TASK) } else { count };
        let steps = if rows <= 200 { 2 } else { 1 };
        let found = best(found, stepped).into_iter().map(|start| self.reweighted(start, steps));
        Ok(best(found.try_collect()?, KEPT_A_TASK))
    }

    /// Least squares on the half of the rows that are lowest in `order`, then a few robust steps.
    fn half_start(&self, order: &[f64]) -> Result<Option<Iterate>> {
        let weights = halves::lower_half(self.problem, order);
        let origin = Iterate::unscaled(self.problem, vec![0.0; self.problem.design.columns()])?;
        let Some(coefficients) = origin.refitted(self.problem, &weights)? else { return Ok(None) };
        self.scored(coefficients, 0.0)?.map(|start| self.reweighted(start, 3)).transpose()
    }
}
