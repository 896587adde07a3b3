//! A local search among the S-estimate's minima, for tables with few rows a coefficient.
//!
//! There the minima are many and nearly equal, and differ in a few of the rows that they reject.
//! Random starts land in any of them. Exchanging a few accepted and rejected rows leads from one to
//! its neighbours, and so to the least.

use itertools::Itertools;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::basins::{best, distinct};
use super::wide::WideSearch;
use crate::error::Result;
use crate::fit::robust::BREAKDOWN_C;
use crate::fit::solve::Iterate;

/// Minima within this factor of the least scale are explored from, up to `POOL` of them.
pub const MARGIN: f64 = 1.15;
pub const POOL: usize = 8;
/// A round tries this many exchanges, or fewer if that would take more than `ROUND_WORK` times n p².
const TRIES_A_ROUND: usize = 96;
const ROUND_WORK: usize = 30_000_000;
/// The search ends after this many tries that found nothing better, or `MOST_ROUNDS` rounds.
const PATIENCE: usize = 576;
pub const MOST_ROUNDS: usize = 40;
/// A scale must fall by more than settling leaves in doubt, to count as a better minimum's.
pub const IMPROVEMENT: f64 = 1e-4;
pub const MOST_EXCHANGED: usize = 6;
/// A row that is taken in weighs this many times its own weight, so that the fit comes to it.
pub const FORCE: f64 = 30.0;
/// A row this many scales from the fit counts as left out.
pub const LEFT_OUT: f64 = 0.5 * BREAKDOWN_C;

/// The best minima that can be reached from `found`, which are settled and in order of scale.
pub fn explore(
    search: &WideSearch<'_>,
    found: Vec<Iterate>,
    rng: &mut Xoshiro256PlusPlus,
) -> Result<Vec<Iterate>> {
    let design = &search.problem.design;
    let tries = (ROUND_WORK / (design.rows() * design.columns().pow(2))).min(TRIES_A_ROUND);
    let (mut pool, mut in_vain) = (distinct(search.problem, found, MARGIN, false), 0);
    for _ in 0..MOST_ROUNDS {
        // Where every good start has led to one minimum, there is nothing to look for. With two
        // coefficients, the random starts have been everywhere.
        if pool.len() < 2 || design.columns() <= 2 || in_vain >= PATIENCE {
            break;
        }
        pool.truncate(POOL);
        let tasks =
            pool.iter().cycle().take(tries).map(|start| (start, rng.random())).collect_vec();
        let moved =
            search.problem.context().map(tasks, |(start, seed)| exchanged(search, start, seed))?;
        let least = pool[0].scale;
        // Most exchanges are undone at once, and would crowd out the rest.
        let moved = best(moved.into_iter().flatten().collect(), tries);
        let known = pool.len();
        let new = distinct(search.problem, [pool.clone(), moved].concat(), f64::MAX, false)
            .split_off(known);
        pool.extend(search.settled(new)?);
        pool = distinct(search.problem, best(pool, usize::MAX), MARGIN, false);
        in_vain =
            if pool[0].scale < least * (1.0 - IMPROVEMENT) { 0 } else { in_vain + tries.max(1) };
    }
    Ok(pool)
}

/// `start` with a few random rows taken in or left out, after a few steps of IRLS.
fn exchanged(search: &WideSearch<'_>, start: &Iterate, seed: u64) -> Result<Option<Iterate>> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut weights = search.irls_weights(start);
    for _ in 0..rng.random_range(1..=MOST_EXCHANGED) {
        let row = search.rows.any(&mut rng);
        let rejected = start.residuals[row].abs() > LEFT_OUT * start.scale;
        weights[row] = search.problem.weights[row] * if rejected { FORCE } else { 0.0 };
    }
    search.refitted(start, &weights)?.map(|moved| search.reweighted(moved, 5)).transpose()
}
