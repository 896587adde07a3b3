//! The search with many coefficients, which takes one start at a time and vectorises over the rows.

use itertools::{Itertools, izip};
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::basins::{SETTLED, best};
use super::halves;
use super::ordered_rows::OrderedRows;
use super::strata::Strata;
use crate::error::Result;
use crate::fit::design::Problem;
use crate::fit::robust::{Chi, irls_weights, plane_through};
use crate::fit::solve::Iterate;
use crate::numeric::chunks;

/// The random starts. Beyond `FULL_WIDTH` coefficients next to none is free of outliers, so there
/// are only as many as take the same time.
const MOST_STARTS: usize = 500;
const FULL_WIDTH: usize = 24;
/// Random starts that share one generator, as one parallel task.
const STARTS_A_TASK: usize = 50;
/// How many of the best starts are refined until they settle.
const SHORTLIST: usize = 12;

pub struct WideSearch<'a> {
    pub problem: &'a Problem,
    pub rows: OrderedRows,
    strata: Strata,
    zeros: Vec<f64>,
}

impl<'a> WideSearch<'a> {
    pub fn new(problem: &'a Problem, strata: &Strata) -> Self {
        let rows = OrderedRows::new(problem);
        let mut ranks = vec![0; rows.order.len()];
        rows.order.iter().enumerate().for_each(|(rank, &row)| ranks[row] = rank);
        let zeros = vec![0.0; problem.design.padded_rows()];
        Self { problem, strata: strata.ordered_by(&ranks), rows, zeros }
    }

    /// The minima that random planes and halves lead to, best first.
    pub fn minima(&self, rng: &mut Xoshiro256PlusPlus) -> Result<Vec<Iterate>> {
        let (context, columns) = (self.problem.context(), self.problem.design.columns());
        let starts =
            (MOST_STARTS * (FULL_WIDTH * FULL_WIDTH) / (columns * columns)).clamp(10, MOST_STARTS);
        let tasks =
            chunks(starts, STARTS_A_TASK).map(|starts| (starts.len(), rng.random())).collect_vec();
        let mut found =
            context.map(tasks, |(starts, seed)| self.random_starts(starts, seed))?.concat();
        let cuts = halves::cuts(self.problem);
        found.extend(context.map(cuts, |cut| self.half_start(&cut))?.into_iter().flatten());
        let mut found = self.settled(found)?;
        if let Some(best) = found.first().filter(|best| best.scale > 0.0) {
            let others = self.half_start(&halves::worst_fitted_first(&best.residuals))?;
            found.extend(self.settled(others.into_iter().collect())?);
            found.sort_by(|a, b| a.scale.total_cmp(&b.scale));
        }
        Ok(found)
    }

    fn scored(&self, coefficients: Vec<f64>, guess: f64) -> Result<Option<Iterate>> {
        Ok(Some(Iterate::new(self.problem, coefficients, self.problem.s_scale(), guess)?)
            .filter(|start| start.scale.is_finite()))
    }

    /// Each row's weight in a step of IRLS from `start`.
    pub fn irls_weights(&self, start: &Iterate) -> Vec<f64> {
        let standardized = start.standardized(self.problem);
        let jets = self.problem.jets(Chi::loss(), &standardized, &self.zeros);
        let mut weights = irls_weights(&standardized, &jets);
        for (weight, trace, u) in izip!(&mut weights, &self.rows.traces, &standardized) {
            *weight += trace / u.abs().max(1.0);
        }
        weights
    }

    /// Weighted least squares from `start`, unless it overflows.
    pub fn refitted(&self, start: &Iterate, weights: &[f64]) -> Result<Option<Iterate>> {
        let Some(coefficients) = start.refitted(self.problem, weights)? else { return Ok(None) };
        self.scored(coefficients, start.scale)
    }

    /// Up to `steps` of IRLS.
    pub fn reweighted(&self, mut start: Iterate, steps: usize) -> Result<Iterate> {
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
            let plane = plane_through(
                columns,
                drawn.map(|row| (self.rows.features(row), self.problem.target[row])),
            );
            let Some(start) = self.scored(plane, guess)? else { continue };
            let start = self.reweighted(start, if rows <= 200 { 2 } else { 1 })?;
            guess = 2.0 * if guess > 0.0 { start.scale.min(guess) } else { start.scale };
            found.push(start);
            if guess == 0.0 {
                break;
            }
        }
        Ok(best(found, 4))
    }

    /// Least squares on the half of the rows that are lowest in `order`, then a few robust steps.
    fn half_start(&self, order: &[f64]) -> Result<Option<Iterate>> {
        let weights = halves::lower_half(self.problem, order);
        let origin = Iterate::unscaled(self.problem, vec![0.0; self.problem.design.columns()])?;
        let Some(coefficients) = origin.refitted(self.problem, &weights)? else { return Ok(None) };
        self.scored(coefficients, 0.0)?.map(|start| self.reweighted(start, 3)).transpose()
    }

    /// The best of `starts`, each refined until it settles, best first.
    pub fn settled(&self, starts: Vec<Iterate>) -> Result<Vec<Iterate>> {
        let steps = if self.problem.design.columns() > 50 { 8 } else { 40 };
        Ok(best(
            self.problem
                .context()
                .map(best(starts, SHORTLIST), |start| self.reweighted(start, steps))?,
            SHORTLIST,
        ))
    }
}
