//! The iteration behind every estimator that minimises a loss of residual over scale.
//!
//! A loss that is not convex has several solutions, and the estimate is defined as the one that
//! reweighted least squares reaches. So that runs until the solution is in sight, and Newton's
//! method, which needs far fewer passes, takes it from there.

use super::iterations::Iterations;
use super::line_search::{Line, search};
use super::problem::{Jets, Problem, too_wild};
use super::scale::ScaleRule;
use super::scale_search::ScaleSearch;
use super::solution::Solution;
use crate::error::Result;
use crate::loss::PointwiseLoss;
use crate::numeric::Buffer;
use crate::numeric::dense::{Cholesky, add_scaled, dot};

/// A fit has converged when it moves by less than this many scales. With many rows each step is far
/// smaller than the last, so up to a hundred times this leaves as little to go.
const TOLERANCE: f64 = 1e-9;
/// Reweighting has chosen its solution when it moves by less than this many scales.
const IN_SIGHT: f64 = 1e-3;
const MOST_REWEIGHTINGS: usize = 200;
/// Below this the MAD is so uneven that a convex loss can have several solutions too.
const FEW_ROWS: usize = 500;

/// Solves for the coefficients and the scale together, from `start`.
pub(super) fn solve(
    problem: &Problem,
    loss: &PointwiseLoss,
    rule: ScaleRule,
    start: Vec<f64>,
    iterations: &mut Iterations,
) -> Result<Solution> {
    let residuals = problem.residuals(&start)?;
    let mut solver = Solver {
        problem,
        loss,
        rule,
        zeros: vec![0.0; residuals.len()],
        at: Solution { coefficients: start, residuals, scale: 0.0 },
        hessian: problem.gram.clone().filter(|_| loss.is_convex()),
        last_move: f64::INFINITY,
        travelled: 0.0,
    };
    solver.at.scale = solver.residual_scale()?;
    let path_matters = match rule {
        ScaleRule::Mad => !loss.is_convex() || problem.design.rows() < FEW_ROWS,
        ScaleRule::Fixed(_) => !loss.is_convex(),
        // These minimise something, and any way down will do.
        ScaleRule::Joint { .. } | ScaleRule::Breakdown => false,
    };
    if path_matters {
        solver.reweight(iterations)?;
    }
    if solver.at.scale > 0.0 {
        solver.settle(iterations)?;
    }
    if solver.at.scale == 0.0 {
        solver.at.snap_to_plane(problem)?;
    }
    Ok(solver.at)
}

struct Solver<'a> {
    problem: &'a Problem,
    loss: &'a PointwiseLoss,
    rule: ScaleRule,
    zeros: Vec<f64>,
    at: Solution,
    /// Kept for as long as steps by it shrink fast: forming it costs several passes.
    hessian: Option<Cholesky>,
    last_move: f64,
    /// How far the residuals have been moved since they were last computed afresh.
    travelled: f64,
}

impl Solver<'_> {
    fn residual_scale(&mut self) -> Result<f64> {
        let noise = self.problem.basis.noise(&self.at.coefficients).total;
        let mut scale = self.rule.apply(self.problem, &self.at.residuals, noise, self.at.scale);
        // Each update rounds the residuals, by an amount in proportion to its size.
        if self.travelled > 1e3 * scale {
            (self.at.residuals, self.travelled) =
                (self.problem.residuals(&self.at.coefficients)?, 0.0);
            scale = self.rule.apply(self.problem, &self.at.residuals, noise, scale);
        }
        if scale.is_finite() { Ok(scale) } else { Err(too_wild()) }
    }

    /// Convergence can be asked for no more closely than residuals can be computed.
    fn tolerance(&self) -> f64 {
        TOLERANCE * (self.problem.design.rows() as f64 / 1e3).clamp(1.0, 100.0)
            + self.problem.basis.noise(&self.at.coefficients).arithmetic / self.at.scale
    }

    fn reweight(&mut self, iterations: &mut Iterations) -> Result<()> {
        for _ in 0..MOST_REWEIGHTINGS {
            if self.at.scale == 0.0 || !iterations.take()? {
                break;
            }
            let standardized = self.at.standardized(self.problem);
            let jets = self.problem.jets(self.loss, &standardized, &self.zeros);
            let factor = self.factor(&secant_weights(&standardized, &jets))?;
            let step = self.step(&factor, &jets)?;
            let (moved, before) = (self.advance(&step, 1.0), self.at.scale);
            self.at.scale = self.residual_scale()?;
            if moved.max((self.at.scale / before - 1.0).abs()) < IN_SIGHT {
                break;
            }
        }
        Ok(())
    }

    /// Alternates between minimising at a fixed scale and moving the scale.
    fn settle(&mut self, iterations: &mut Iterations) -> Result<()> {
        let mut scales = ScaleSearch::new();
        // While the scale closes in fast, one rough step between its moves is enough.
        let (mut gap, mut rough) = (f64::INFINITY, true);
        loop {
            let tolerance = self.tolerance();
            let enough = if rough { 0.5 * gap } else { 0.0 }.max(tolerance);
            let (moved, before) = loop {
                if !iterations.take()? {
                    self.at.scale = self.residual_scale()?;
                    return Ok(());
                }
                let (before, moved) = (self.last_move, self.descend()?);
                if moved <= enough.min(1.0) {
                    break (moved, before);
                }
            };
            let (scale, found) = (self.at.scale, self.residual_scale()?);
            let last_gap = std::mem::replace(&mut gap, (found / scale - 1.0).abs());
            // Where steps shrink this fast, one more would only confirm that nothing is left.
            let shrinking_fast = before.is_finite() && moved < 0.01 * before;
            let settled = moved <= tolerance || (shrinking_fast && moved <= 100.0 * TOLERANCE);
            if found == 0.0 || (gap <= tolerance && settled) {
                self.at.scale = found;
                return Ok(());
            }
            rough &= gap < 0.5 * last_gap;
            if gap > tolerance {
                match scales.next(scale, found, moved <= tolerance) {
                    Some(next) => self.at.scale = next,
                    None => {
                        return iterations.give_up("the scale still jumped between two solutions");
                    }
                }
            }
        }
    }

    /// One Newton step at the present scale. Returns how far it moved, in scales.
    fn descend(&mut self) -> Result<f64> {
        let standardized = self.at.standardized(self.problem);
        let jets = self.problem.jets(self.loss, &standardized, &self.zeros);
        let factor = match self.hessian.take() {
            Some(factor) => factor,
            None => self.newton_factor(&standardized, &jets)?,
        };
        let mut step = self.step(&factor, &jets)?;
        let line = Line {
            problem: self.problem,
            loss: self.loss,
            start: &standardized,
            direction: &step.residuals,
            targets: &self.zeros,
        };
        let (mut value, longest) = (jets.mean, if self.loss.is_convex() { f64::MAX } else { 16.0 });
        let mut length = 0.0;
        if step.slope < 0.0 {
            let slope_at = |t| {
                let slope;
                (value, slope) = line.at(t);
                slope
            };
            // The slope of so short a step is mostly rounding.
            length = if -step.slope < self.tolerance().powi(2) {
                1.0
            } else {
                search(step.slope, longest, slope_at)
            };
        }
        if !self.loss.is_convex() && value > jets.mean * (1.0 + 1e-12) {
            // Newton's step crossed a ridge. A reweighted one always goes down.
            (step, length) =
                (self.step(&self.factor(&secant_weights(&standardized, &jets))?, &jets)?, 1.0);
        }
        let moved = self.advance(&step, length);
        // A narrow one is cheap, so it is kept only once it has all but stopped changing.
        let costly = self.problem.design.columns() > 6;
        let worth_keeping = (costly || moved < 0.01) && moved < 0.3 * self.last_move;
        (self.hessian, self.last_move) = (worth_keeping.then_some(factor), moved);
        Ok(moved)
    }

    fn newton_factor(&self, standardized: &[f64], jets: &Jets) -> Result<Cholesky> {
        // A trace of the secant weights gives a way to go where too few rows are curved.
        let mut blended = secant_weights(standardized, jets);
        blended
            .iter_mut()
            .zip(&jets.curvatures)
            .for_each(|(weight, curvature)| *weight = curvature + 1e-6 * *weight);
        if self.loss.is_convex() {
            return self.factor(&blended);
        }
        let definite = Cholesky::new(self.problem.design.gram(&blended)?.as_ref(), 1e-12);
        drop(blended);
        definite.map_or_else(|| self.factor(&secant_weights(standardized, jets)), Ok)
    }

    fn factor(&self, weights: &[f64]) -> Result<Cholesky> {
        Cholesky::damped(self.problem.design.gram(weights)?).ok_or_else(too_wild)
    }

    fn step(&self, factor: &Cholesky, jets: &Jets) -> Result<Step> {
        let gradient = self.problem.design.transposed_times(&jets.slopes)?;
        let coefficients = factor.solve(gradient.iter().map(|slope| -slope).collect());
        let slope = dot(&gradient, &coefficients);
        if !slope.is_finite() {
            return Err(too_wild());
        }
        Ok(Step { residuals: self.problem.design.times(&coefficients)?, coefficients, slope })
    }

    /// Takes `length` times `step`, and returns the root mean square move of the rows that count.
    fn advance(&mut self, step: &Step, length: f64) -> f64 {
        add_scaled(&mut self.at.coefficients, length * self.at.scale, &step.coefficients);
        self.problem.add_scaled(&mut self.at.residuals, length * self.at.scale, &step.residuals);
        let moved = (length * step.slope).abs().sqrt();
        self.travelled += moved * self.at.scale;
        moved
    }
}

/// A direction, in units of the scale.
struct Step {
    coefficients: Vec<f64>,
    residuals: Buffer<f64>,
    /// Of the mean loss along it.
    slope: f64,
}

/// psi(u) / u times each row's weight: the weights of reweighted least squares.
pub(super) fn secant_weights(standardized: &[f64], jets: &Jets) -> Vec<f64> {
    let rows = itertools::izip!(standardized, &jets.slopes, &jets.curvatures);
    rows.map(|(&u, &slope, &curvature)| if u.abs() > 1e-100 { slope / u } else { curvature })
        .collect()
}
