//! The order of the search for the S-estimate, however its starts are computed.
//!
//! With few rows a coefficient the minima are many and nearly equal, and differ in a few of the rows
//! that they reject. Random starts land in any of them. Exchanging a few accepted and rejected rows
//! leads from one to its neighbours, and so to the least.

use super::halves;
use crate::error::Result;
use crate::fit::design::Problem;
use crate::fit::robust::BREAKDOWN_C;

/// Minima within this factor of the least scale are explored from, up to `POOL` of them.
pub const MARGIN: f64 = 1.15;
pub const POOL: usize = 8;
/// Exchanging ends after this many rounds, even if each has found a better minimum.
const MOST_ROUNDS: usize = 40;
/// A scale must fall by more than settling leaves in doubt, to count as a better minimum's.
pub const IMPROVEMENT: f64 = 1e-4;
pub const MOST_EXCHANGED: usize = 6;
/// A row that is taken in weighs this many times its own weight, so that the fit comes to it.
pub const FORCE: f64 = 30.0;
/// A row this many scales from the fit counts as left out.
pub const LEFT_OUT: f64 = 0.5 * BREAKDOWN_C;
/// With up to this many coefficients, the random starts have been everywhere.
const SEARCHED_THROUGH: usize = 2;

/// A way to make starts and to follow them. A list of minima is in order of scale.
pub trait Starts {
    type Start;

    fn scale(start: &Self::Start) -> f64;

    /// An order of the rows in which those that `start` fits worst come first.
    fn worst_fitted_first(&self, start: &Self::Start) -> Result<Vec<f64>>;

    /// The most promising of many planes through random rows.
    fn random(&mut self) -> Result<Vec<Self::Start>>;

    /// Least squares on the lower half of the rows by each of `orders`. Their scales are near `guess`.
    fn halves(&mut self, orders: &[Vec<f64>], guess: f64) -> Result<Vec<Self::Start>>;

    /// The minima that the best of `starts` lead to, merged with the `known` ones.
    fn settle(
        &mut self,
        starts: Vec<Self::Start>,
        known: Vec<Self::Start>,
    ) -> Result<Vec<Self::Start>>;

    /// Makes `minima` the pool of a round of exchanges, or returns false if they leave nothing to look for.
    fn prepare_exchange(&self, minima: &mut Vec<Self::Start>) -> bool;

    /// The minima after one round of exchanges.
    fn exchange(&mut self, pool: Vec<Self::Start>) -> Result<Vec<Self::Start>>;
}

pub struct Schedule {
    /// Whether halves of the rows are tried beside the random planes.
    pub with_halves: bool,
    /// Exchanging ends after this many rounds that found nothing better. With 0 there is none.
    pub patience: usize,
}

impl Schedule {
    /// The best minima that are found, in order.
    pub fn minima<S: Starts>(&self, problem: &Problem, search: &mut S) -> Result<Vec<S::Start>> {
        let mut starts = search.random()?;
        if self.with_halves {
            let least = starts.iter().map(S::scale).fold(f64::INFINITY, f64::min);
            starts.extend(search.halves(&halves::cuts(problem), least)?);
        }
        let mut minima = search.settle(starts, Vec::new())?;
        if let Some(best) = minima.first().filter(|best| self.with_halves && S::scale(best) > 0.0) {
            let others = search.halves(&[search.worst_fitted_first(best)?], S::scale(best))?;
            minima = search.settle(others, minima)?;
        }
        let (mut in_vain, is_open) = (0, problem.design.columns() > SEARCHED_THROUGH);
        for _ in 0..MOST_ROUNDS {
            if !(is_open && in_vain < self.patience && search.prepare_exchange(&mut minima)) {
                break;
            }
            let least = S::scale(&minima[0]);
            minima = search.exchange(minima)?;
            let has_improved = S::scale(&minima[0]) < least * (1.0 - IMPROVEMENT);
            in_vain = if has_improved { 0 } else { in_vain + 1 };
        }
        Ok(minima)
    }
}
