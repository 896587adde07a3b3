//! Newton's equations of the interior-point method.

use itertools::{Itertools, izip};

use super::QuadraticProgram;
use super::term::{Change, KinkTerm};
use crate::error::Result;
use crate::numeric::linear_algebra::{Cholesky, add_scaled};

/// Each solve gains as many digits as the first, so a few make up for the worst conditioning.
const REFINED_SOLVES: u32 = 4;

/// The linearised optimality conditions at one iterate.
pub struct NewtonSystem<'a> {
    pub program: &'a QuadraticProgram<'a>,
    pub terms: &'a [KinkTerm],
    pub residuals: &'a [f64],
    pub barrier_weights: &'a [f64],
    pub factor: Cholesky,
    pub coefficients: &'a [f64],
    /// Whether to solve again, for what rounding left of the slopes' imbalance.
    pub refine: bool,
}

impl NewtonSystem<'_> {
    /// The Newton direction that takes term k's two products to `aims(k)`.
    pub fn direction(&self, aims: impl Fn(usize) -> (f64, f64)) -> Result<(Vec<f64>, Vec<Change>)> {
        let program = self.program;
        let parts = self
            .terms
            .iter()
            .enumerate()
            .map(|(k, term)| (aims(k).0 / term.upper_slack, aims(k).1 / term.lower_slack))
            .collect_vec();
        let drifts = izip!(self.barrier_weights, self.residuals, &parts)
            .map(|(barrier_weight, residual, parts)| {
                barrier_weight * (residual - parts.0 + parts.1)
            })
            .collect_vec();
        let (mut step, mut changes) = (vec![0.0; self.coefficients.len()], drifts);
        for _ in 0..if self.refine { REFINED_SOLVES } else { 1 } {
            let slopes = izip!(self.terms, &changes).map(|(term, change)| term.slope() + change);
            let moved = izip!(self.coefficients, &step).map(|(b, step)| b + step).collect_vec();
            let gradient = program.gradient(self.terms, slopes, &moved)?;
            let correction = self.factor.solve(gradient.into_iter().map(|slope| -slope).collect());
            let moves = program.values(&correction)?;
            add_scaled(&mut step, 1.0, &correction);
            for (change, term, barrier_weight) in
                izip!(&mut changes, self.terms, self.barrier_weights)
            {
                *change += barrier_weight * moves[term.place];
            }
        }
        let changes = izip!(self.terms, changes, parts).map(|(term, slope, parts)| Change {
            slope,
            above: parts.0 + term.above * (slope / term.upper_slack - 1.0),
            below: parts.1 - term.below * (slope / term.lower_slack + 1.0),
        });
        Ok((step, changes.collect()))
    }
}
