//! Each row's density at a quantile, and the sandwich that rests on it.
//!
//! The density is read from how far apart the planes of two nearby quantiles are at the row
//! (Hendricks and Koenker 1992).

use itertools::{Itertools, izip};
use statrs::distribution::{Continuous, ContinuousCDF, Normal};

use super::{QuantileProblem, touching};
use crate::error::Result;
use crate::fit::design::Problem;
use crate::fit::inference::{Covariance, Dependence, ScoreEquations};
use crate::fit::solve::{Iterate, Iterations};
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::{dot, invert_upper};

/// Two planes touch where they are closer than this fraction of their usual distance, or than
/// `TOUCHING_ROUNDINGS` of a residual's.
const TOUCHING: f64 = 1e-7;
const TOUCHING_ROUNDINGS: f64 = 1e4;
/// A nearby quantile that takes more iterations than this says nothing of the density.
const MOST_NEARBY_ITERATIONS: u32 = 400;
/// The gap that all the residuals show counts for this many rows between the two planes. A gap that
/// rests on fewer is uncertain by half of itself.
const POOLED_ROWS: f64 = 5.0;
/// Planes may cross where the true quantiles do not, so no gap is less than this fraction of the pooled one.
const LEAST_GAP: f64 = 0.1;

pub struct Densities<'a> {
    pub problem: &'a Problem,
    pub solution: &'a Iterate,
    pub tau: f64,
    /// The share of the rows that lies between the two planes.
    share: f64,
    /// The distance between the planes at each row; 0 where they meet or cross.
    gaps: Buffer<f64>,
}

impl<'a> Densities<'a> {
    pub fn new(planes: &'a QuantileProblem, tau: f64, solution: &'a Iterate) -> Result<Self> {
        let problem = &planes.problem;
        let width = bandwidth(tau, problem.count);
        let nearby = |tau| -> Result<_> {
            let mut iterations = Iterations::inner(MOST_NEARBY_ITERATIONS, problem.context());
            let minimum = planes.solve(tau, solution.coefficients.clone(), &mut iterations)?;
            Ok(iterations.converged().then_some(minimum.coefficients))
        };
        let (low, high) = nearby(tau - width)?
            .zip(nearby(tau + width)?)
            .unwrap_or_else(|| (planes.origin(), planes.origin()));
        let mut gaps =
            problem.design.times(&izip!(&high, low).map(|(high, low)| high - low).collect_vec())?;
        let least = TOUCHING
            * problem.row_weights().quantile(gaps.iter().map(|gap| gap.abs()), 0.5)
            + TOUCHING_ROUNDINGS * problem.noise(&high).arithmetic;
        gaps.iter_mut().filter(|gap| **gap <= least).for_each(|gap| *gap = 0.0);
        Ok(Self { problem, solution, tau, share: 2.0 * width, gaps })
    }

    /// Draws each gap towards the one that all the residuals show, the more so the fewer rows it rests on.
    pub fn shrunk(mut self) -> Result<Self> {
        let Self { problem, solution, tau, share, .. } = self;
        let Some(gram) = &problem.gram else { return Ok(self) };
        // The fit puts as many residuals at 0 as it has coefficients, which fill part of any window.
        let on_plane = problem.design.columns() as f64 / problem.count;
        let [low, high] = [-0.5, 0.5].map(|side| (tau + side * (share + on_plane)).clamp(0.0, 1.0));
        let errors =
            || solution.residuals[..problem.design.rows()].iter().map(|residual| -residual);
        let at = |fraction| problem.row_weights().quantile(errors(), fraction);
        // Where the targets move in steps, no gap is known to less than one.
        let reach = touching(problem, solution);
        let step =
            errors().map(f64::abs).filter(|&size| size > reach).reduce(f64::min).unwrap_or(0.0);
        let pooled =
            ((at(high) - at(low)) * share / (high - low - on_plane).max(share / 2.0)).max(step);

        let norms =
            problem.design.row_norms_after(invert_upper(gram.lower().transpose()).as_ref())?;
        for (gap, norm) in izip!(&mut *self.gaps, &norms) {
            let trust = 1.0 / (1.0 + POOLED_ROWS * norm / (share * problem.count));
            *gap = (pooled + trust * (gap.max(step) - pooled)).max(LEAST_GAP * pooled);
        }
        Ok(self)
    }

    /// At each row. One where the planes meet has no say.
    pub fn values(&self) -> Buffer<f64> {
        self.problem.by_row(
            &self.gaps,
            &self.gaps,
            |gap, _| if gap > 0.0 { self.share / gap } else { 0.0 },
        )
    }

    /// The variance of one row's score.
    pub fn score_variance(&self) -> f64 {
        self.tau * (1.0 - self.tau)
    }

    /// As R's `rq` gives it under `se = "nid"`.
    pub fn asymptotic_covariance(&self) -> Result<Option<Covariance>> {
        self.with_equations(&[], |equations| {
            equations.modelled(None, self.problem.effective_degrees())
        })
    }

    pub fn covariance(&self, dependence: &Dependence) -> Result<Option<Covariance>> {
        if matches!(dependence, Dependence::None) {
            return self.asymptotic_covariance();
        }
        // The scores show how the rows depend on each other. Ties would hide part of their variance.
        let mut scores =
            self.scores(&self.solution.residuals, touching(self.problem, self.solution));
        let variance =
            dot(&self.problem.by_row(&scores, &scores, |a, b| a * b), &self.problem.weights);
        let factor = (self.score_variance() / variance.max(f64::EPSILON)).sqrt().max(1.0);
        scores.iter_mut().for_each(|score| *score *= factor);
        self.with_equations(&scores, |equations| equations.covariance(dependence))
    }

    fn with_equations<T>(&self, scores: &[f64], work: impl FnOnce(ScoreEquations<'_>) -> T) -> T {
        let (curvatures, variances) =
            (&self.values(), &Buffer::filled(self.gaps.len(), self.score_variance()));
        work(ScoreEquations { problem: self.problem, scores, curvatures, variances })
    }

    /// tau for a row above the plane of these `residuals`, and tau - 1 for one below. Those within `reach`
    /// of it share the score that makes the mean 0, which is the average over all ways to break their tie.
    pub fn scores(&self, residuals: &[f64], reach: f64) -> Buffer<f64> {
        let of_side = |residual: f64| self.tau - f64::from(residual > 0.0);
        let (mut sum, mut tied) = (0.0, f64::MIN_POSITIVE);
        for (&residual, own) in izip!(residuals, &self.problem.weights) {
            if residual.abs() <= reach { tied += own } else { sum += own * of_side(residual) }
        }
        let shared = (-sum / tied).clamp(self.tau - 1.0, self.tau);
        self.problem.by_row(residuals, residuals, |residual, _| {
            if residual.abs() <= reach { shared } else { of_side(residual) }
        })
    }
}

/// Hall and Sheather's (1988) bandwidth, halved until it fits between `tau` and both ends.
fn bandwidth(tau: f64, count: f64) -> f64 {
    let normal = Normal::standard();
    let z = normal.inverse_cdf(tau);
    let mut width = (normal.inverse_cdf(0.975).powi(2) * 1.5 * normal.pdf(z).powi(2)
        / (2.0 * z * z + 1.0)
        / count)
        .cbrt();
    while width > 0.0 && (tau - width <= 0.0 || tau + width >= 1.0) {
        width /= 2.0;
    }
    width
}
