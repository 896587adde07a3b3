//! Grouped fits that pass through most of their rows, so that the scale is 0.

use super::{MixedFit, MixedScale, ScoreLoss, residuals};
use crate::error::Result;
use crate::fit::design::{Problem, SUM_ROUNDINGS};
use crate::fit::solve::{Iterate, Iterations};
use crate::loss::SquaredError;
use crate::numeric::slices::sum_pairs;

/// A scale has collapsed when it is no more than this many roundings of a score.
const COLLAPSED: f64 = 100.0;
/// Or this fraction of the target's spread, which the least ridge of a random term leaves.
const REMNANT: f64 = 1e-9;
/// An exact fit passes within this fraction of the target's spread of its rows.
pub const EXACT_WITHIN: f64 = COLLAPSED * REMNANT;
/// The rows within so many scales are those that an imploding fit is closing in on.
const CLOSE: f64 = 3.0;
/// The others keep this much say, which fixes the levels that have no other rows and moves nothing else.
const TRACE_OF_A_SAY: f64 = 1e-30;
/// Enough rounds for a variance to cross its whole range.
const EXACT_ROUNDS: u32 = 14;

impl MixedFit {
    /// The residuals as they stand. Those of an exact fit that are all but 0 are made so.
    pub fn iterate(&self, problem: &Problem) -> Iterate {
        let mut residuals = residuals(problem, &self.scores, None);
        if self.scale == 0.0 {
            let reach = COLLAPSED * self.collapsed_scale(problem);
            residuals.iter_mut().filter(|own| own.abs() <= reach).for_each(|own| *own = 0.0);
        }
        Iterate {
            coefficients: self.coefficients().to_vec(),
            residuals,
            scale: self.scale,
            duals: None,
        }
    }

    /// Whether least squares on the rows that are close already passes through most rows. If not, nothing
    /// changes. The scale would get to 0 by itself, but at a rate that may be arbitrarily near 1.
    pub(super) fn reaches_exact_fit(
        &mut self,
        problem: &Problem,
        scale: MixedScale,
    ) -> Result<bool> {
        let before = (self.unknowns.clone(), self.scores.clone(), self.terms.clone(), self.scale);
        let (last, squares) = (self.last.take(), SquaredError.into());
        let says = problem.by_row(&self.scores, &problem.target, |score, target| {
            if (score - target).abs() <= CLOSE * self.scale { 1.0 } else { TRACE_OF_A_SAY }
        });
        let loss = ScoreLoss::new(&squares, problem).with_says(&says);
        self.fit(
            problem,
            &loss,
            MixedScale::NONE,
            &mut Iterations::inner(EXACT_ROUNDS, problem.context()),
        )?;
        let is_exact =
            scale.measure(problem, &self.scores, None, 0.0) <= self.collapsed_scale(problem);
        if !is_exact {
            (self.unknowns, self.scores, self.terms, self.scale) = before;
            self.last = last;
        }
        Ok(is_exact)
    }

    /// A scale this small is rounding.
    pub fn collapsed_scale(&self, problem: &Problem) -> f64 {
        COLLAPSED * self.rounding(problem) + REMNANT * problem.standardization.resolution
    }

    /// That of a typical score.
    pub(super) fn rounding(&self, problem: &Problem) -> f64 {
        let typical =
            sum_pairs(&self.scores, &problem.weights, |score, weight| weight * score.abs());
        SUM_ROUNDINGS * f64::EPSILON * (problem.standardization.resolution + typical)
    }
}
