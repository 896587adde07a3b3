//! IRLS and Newton's method, for every estimator that minimises a loss of residual over scale.
//!
//! A loss that is not convex has several solutions, and the estimate is defined as the one that
//! iteratively reweighted least squares (IRLS) reaches. So that runs until the solution is in sight,
//! and Newton's method, which needs far fewer passes, takes it from there. A fit ends only where the
//! estimating equations of the coefficients and of the scale both hold.

use faer::linalg::solvers::Solve;
use faer::{Col, ColRef};
use itertools::izip;

use super::line_search::{Line, search};
use super::newton::{Direction, Newton, Reuse, RowTerms, SecondOrder, StepTaken, Stop};
use super::{Iterate, Iterations};
use crate::error::Result;
use crate::fit::design::{Problem, too_wild};
use crate::fit::robust::{
    Alternation, Jets, NORMAL_MAD, NextScale, Round, ScaleRule, irls_weight, irls_weights,
    relative_gap,
};
use crate::loss::PointwiseLoss;
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::{Cholesky, add_scaled};
use crate::numeric::slices::every;

/// The equations hold when Newton's step on them is less than this many scales.
const TOLERANCE: f64 = 1e-9;
/// With many rows each step is far smaller than the last, so the tolerance grows by its own size for
/// each `ROWS_A_TOLERANCE` rows, up to `LOOSEST` times, and leaves as little to go.
const ROWS_A_TOLERANCE: f64 = 1e3;
const LOOSEST: f64 = 100.0;
/// A step this fraction of the one before shows quadratic convergence.
const SHRINKING_FAST: f64 = 0.01;
/// IRLS has chosen its solution when it moves by less than this many scales.
const IN_SIGHT: f64 = 1e-3;
/// On a tall table at a fixed scale, it has done so once no row moves by this many.
const IN_SIGHT_IF_TALL: f64 = 0.2;
/// An S-estimate is wanted for its scale, whose error is the square of the coefficients'. On a tall table,
/// where a step gains more than a digit, this is its tolerance.
const S_TOLERANCE_IF_TALL: f64 = 1e-4;
/// By then IRLS is creeping, and Newton's method takes over wherever it is.
const MOST_REWEIGHTINGS: usize = 200;
/// Below this the MAD is so uneven that a convex loss can have several solutions too.
const FEW_ROWS: usize = 500;
/// How many iterations one way of solving for the MAD gets, before the other is tried.
const PATIENCE: u32 = 300;
/// One rough step between the scale's moves is enough at first. Bisection closes any bracket in time.
const ALTERNATION: Alternation = Alternation {
    roughness: 0.5,
    largest_gap: f64::INFINITY,
    first_gap: f64::INFINITY,
    closing: 0.5,
    wide: f64::INFINITY,
    most_rounds: 200,
};
/// This much of the IRLS weights is added to the curvature, for a way to go where too few rows are curved.
const TRACE: f64 = 1e-6;
/// A scale may be on its way to 0, which iterating would only approach, once it is this fraction of
/// the targets' spread or within this many of their roundings.
const COLLAPSING_FRACTION: f64 = 1e-9;
const COLLAPSING_ROUNDINGS: f64 = 1e4;
/// As a scale collapses, rows on the plane stay within this many scales, and others do not.
const COLLAPSING_REACH: f64 = 100.0;
/// Each update rounds the residuals in proportion to its size, so after updates of this many scales
/// in all they are computed afresh.
const LONGEST_TRAVEL: f64 = 1e3;
/// Under a loss that is not convex, a step of more Newton steps than this could reach another basin.
const LONGEST_STEP: f64 = 16.0;
/// A step this fraction of Newton's shows that the hessian has a direction with no curvature.
const SHORT_STEP: f64 = 0.1;
/// An objective that rises by more than this fraction has risen by more than its rounding.
const UPHILL: f64 = 1e-12;
/// A hessian whose pivots keep less than this fraction of its diagonal is taken for indefinite.
const DEFINITE: f64 = 1e-12;
/// The sizes of steps are in scales.
const REUSE: Reuse = Reuse { pace: 0.3, settled: 0.01, after_first: true };
/// Newton's method on both equations at once converges in a few steps, or not at all.
const JOINT_STEPS: usize = 8;

/// Solves for the coefficients and a scale of at least `floor` together, from `start`.
pub fn solve(
    problem: &Problem,
    loss: &PointwiseLoss,
    rule: ScaleRule,
    floor: f64,
    start: Vec<f64>,
    iterations: &mut Iterations,
) -> Result<Iterate> {
    let at = Iterate { scale: 0.0, ..Iterate::unscaled(problem, start)? };
    let mut solver = IrlsSolver { problem, loss, rule, floor, at, travelled: 0.0 };
    solver.at.scale = solver.residual_scale()?;
    let path_matters = match rule {
        ScaleRule::Mad => !loss.is_convex() || problem.design.rows() < FEW_ROWS,
        ScaleRule::Fixed(_) => !loss.is_convex(),
        // These minimise something, and any way down will do.
        ScaleRule::Joint { .. } | ScaleRule::Bisquare { .. } => false,
    };
    if path_matters {
        solver.reweight(iterations)?;
    }
    // In a small table the MAD can hold IRLS at a point that is no minimum at its own scale.
    let uneven =
        matches!(rule, ScaleRule::Mad) && !loss.is_convex() && problem.design.rows() < FEW_ROWS;
    let in_sight = solver.at.coefficients.clone();
    let solved = solver.at.scale == 0.0
        || (uneven && solver.solve_together(PATIENCE, iterations)?)
        || solver.alternate(iterations)?;
    match rule {
        _ if solved => {}
        ScaleRule::Mad => {
            solver.move_to(in_sight)?;
            solver.solve_together(u32::MAX, iterations)?;
        }
        _ => iterations.give_up("the scale had not settled")?,
    }
    if solver.at.scale == 0.0 {
        solver.at.snap_to_plane(problem)?;
    }
    Ok(solver.at)
}

struct IrlsSolver<'a> {
    problem: &'a Problem,
    loss: &'a PointwiseLoss,
    rule: ScaleRule,
    floor: f64,
    at: Iterate,
    /// How far the residuals have been moved since they were last computed afresh.
    travelled: f64,
}

impl IrlsSolver<'_> {
    /// The scale of the present residuals. If it is collapsing, this moves onto the exact fit.
    fn residual_scale(&mut self) -> Result<f64> {
        let Self { problem, rule, .. } = *self;
        let noise = problem.noise(&self.at.coefficients).total;
        let mut scale = rule.apply(problem.row_weights(), &self.at.residuals, noise, self.at.scale);
        if self.travelled > LONGEST_TRAVEL * scale.max(self.floor) {
            (self.at.residuals, self.travelled) = (problem.residuals(&self.at.coefficients)?, 0.0);
            scale = rule.apply(problem.row_weights(), &self.at.residuals, noise, scale);
        }
        if !scale.is_finite() {
            return Err(too_wild());
        }
        let collapsing = scale
            < (COLLAPSING_FRACTION * problem.standardization.resolution)
                .max(COLLAPSING_ROUNDINGS * noise);
        if collapsing
            && scale > 0.0
            && self.floor == 0.0
            && !matches!(rule, ScaleRule::Fixed(_))
            && let Some(exact) =
                self.at.exact_fit_within(problem, rule, COLLAPSING_REACH * scale)?
        {
            (self.at.coefficients, self.at.residuals) = (exact.coefficients, exact.residuals);
            return Ok(0.0);
        }
        Ok(scale.max(self.floor))
    }

    /// Convergence can be asked for no more closely than residuals can be computed.
    fn tolerance(&self) -> f64 {
        let rows = self.problem.design.rows() as f64;
        let wanted = match self.rule {
            ScaleRule::Bisquare { .. } if self.problem.is_tall() => S_TOLERANCE_IF_TALL,
            _ => TOLERANCE * (rows / ROWS_A_TOLERANCE).clamp(1.0, LOOSEST),
        };
        wanted + self.problem.noise(&self.at.coefficients).arithmetic / self.at.scale
    }

    fn jets(&self) -> (Buffer<f64>, Jets) {
        let standardized = self.at.standardized(self.problem);
        let jets = self.problem.residual_jets(self.loss, &standardized);
        (standardized, jets)
    }

    fn irls_step(&self, standardized: &[f64], jets: &Jets) -> Result<Direction> {
        self.step(&self.factor(&irls_weights(standardized, jets))?, jets)
    }

    /// Plain IRLS (Beaton and Tukey 1974), until the solution is in sight.
    fn reweight(&mut self, iterations: &mut Iterations) -> Result<()> {
        for _ in 0..MOST_REWEIGHTINGS {
            if self.at.scale == 0.0 || !iterations.take()? {
                break;
            }
            let (standardized, jets) = self.jets();
            let (step, before) = (self.irls_step(&standardized, &jets)?, self.at.scale);
            self.advance(&step, 1.0);
            self.at.scale = self.residual_scale()?;
            let is_gentle = self.problem.is_tall()
                && self.at.scale == before
                && every(&step.scores, |by| by.abs() < IN_SIGHT_IF_TALL);
            if is_gentle || step.decrement().max((self.at.scale / before - 1.0).abs()) < IN_SIGHT {
                break;
            }
        }
        Ok(())
    }

    /// Alternates between minimising at a fixed scale and moving the scale. Returns false if no
    /// scale was found that reproduces itself.
    fn alternate(&mut self, iterations: &mut Iterations) -> Result<bool> {
        let give_up_at = iterations.taken()
            + if matches!(self.rule, ScaleRule::Mad) { PATIENCE } else { u32::MAX / 2 };
        let mut newton =
            Newton::new(REUSE, self.problem.gram.clone().filter(|_| self.loss.is_convex()));
        let outcome = ALTERNATION.run(self.at.scale, self.floor, |scale, slack| {
            self.at.scale = scale;
            let tolerance = self.tolerance();
            let (terms, steps) = (
                &mut AtScale { solver: self, enough: slack.max(tolerance).min(1.0) },
                give_up_at.saturating_sub(iterations.taken()),
            );
            let (decrement, before) = match newton.run(terms, steps, iterations)? {
                Stop::Final { size, before } => (size, before),
                Stop::OutOfSteps => return Ok(Round::Done(false)),
                Stop::Capped => {
                    self.at.scale = self.residual_scale()?;
                    return Ok(Round::Done(true));
                }
            };
            let found = self.residual_scale()?;
            // Where steps shrink this fast, one more would only confirm that nothing is left.
            let shrinking_fast = before.is_finite() && decrement < SHRINKING_FAST * before;
            let is_exact = decrement <= tolerance;
            let solved = is_exact || (shrinking_fast && decrement <= LOOSEST * TOLERANCE);
            let moves = relative_gap(found, scale) > tolerance;
            if found == 0.0 || (solved && !moves) {
                self.at.scale = found;
                return Ok(Round::Done(true));
            }
            let next = if moves { NextScale::Searched { is_exact } } else { NextScale::Same };
            Ok(Round::Left { scale, found, next })
        })?;
        Ok(outcome.unwrap_or(false))
    }

    /// How far to go along `step`, and the objective at the last length that was tried, if any was.
    fn line_search(&self, standardized: &[f64], step: &Direction) -> (f64, Option<f64>) {
        if step.slope >= 0.0 {
            return (0.0, None);
        }
        // The slope of so short a step is mostly rounding.
        if step.decrement() < self.tolerance() {
            return (1.0, None);
        }
        let line = Line {
            weights: self.problem.row_weights(),
            loss: self.loss,
            start: standardized,
            direction: &step.scores,
            targets: None,
        };
        let longest = if self.loss.is_convex() { f64::MAX } else { LONGEST_STEP };
        let mut last_value = None;
        let length = search(step.slope, longest, |t| {
            let (value, slope) = line.at(t);
            last_value = Some(value);
            slope
        });
        (length, last_value)
    }

    /// IRLS, with Newton's method on both equations at once tried along the way. Unlike alternating,
    /// it can stop at a saddle point of the loss. Returns false if `most_rounds` were not enough.
    fn solve_together(&mut self, most_rounds: u32, iterations: &mut Iterations) -> Result<bool> {
        for round in 0..most_rounds {
            if self.at.scale == 0.0 || !iterations.take()? {
                return Ok(true);
            }
            if round % 4 == 0 {
                let before = self.at.clone();
                if self.joint_newton()? {
                    return Ok(true);
                }
                self.at = before;
            }
            let (standardized, jets) = self.jets();
            // Shorter steps, in turn, break the cycles that whole ones can fall into.
            self.advance(
                &self.irls_step(&standardized, &jets)?,
                1.0 / f64::from(1 + round / 100 % 4),
            );
            self.at.scale = self.residual_scale()?;
        }
        Ok(false)
    }

    fn move_to(&mut self, coefficients: Vec<f64>) -> Result<()> {
        self.at.residuals = self.problem.residuals(&coefficients)?;
        self.at.coefficients = coefficients;
        self.at.scale = self.residual_scale()?;
        Ok(())
    }

    /// Newton's method on X' psi(r / s) = 0, with s the MAD of r. Returns whether it found a solution
    /// with a positive scale.
    fn joint_newton(&mut self) -> Result<bool> {
        let (problem, first_scale) = (self.problem, self.at.scale);
        for _ in 0..JOINT_STEPS {
            let (standardized, jets) = self.jets();
            if self.irls_step(&standardized, &jets)?.decrement() <= 0.1 * self.tolerance() {
                return Ok(true);
            }
            let gradient = problem.design.transposed_times(&jets.slopes)?;
            let mut jacobian = problem.design.gram(&blended_curvatures(&standardized, &jets))?;
            if self.at.scale > self.floor {
                let by_scale =
                    problem.by_row(&jets.curvatures, &standardized, |curvature, u| curvature * u);
                let by_scale = Col::from_iter(problem.design.transposed_times(&by_scale)?);
                let mad_gradient = mad_gradient(problem, &self.at.residuals);
                jacobian -= by_scale * ColRef::from_slice(&mad_gradient).transpose();
            }
            let step = jacobian.partial_piv_lu().solve(ColRef::from_slice(&gradient));
            let next =
                izip!(&self.at.coefficients, step.iter()).map(|(b, step)| b - self.at.scale * step);
            // A leap to a far scale would be another solution than the one in sight.
            let stayed = step.is_all_finite()
                && self.move_to(next.collect()).is_ok()
                && (0.25..4.0).contains(&(self.at.scale / first_scale));
            if !stayed {
                break;
            }
        }
        Ok(false)
    }

    fn newton_factor(&self, standardized: &[f64], jets: &Jets) -> Result<Cholesky> {
        let blended = blended_curvatures(standardized, jets);
        if self.loss.is_convex() {
            return self.factor(&blended);
        }
        let definite = Cholesky::new(self.problem.design.gram(&blended)?.as_ref(), DEFINITE);
        drop(blended);
        definite.map_or_else(|| self.factor(&irls_weights(standardized, jets)), Ok)
    }

    fn factor(&self, weights: &[f64]) -> Result<Cholesky> {
        Cholesky::damped(self.problem.design.gram(weights)?).ok_or_else(too_wild)
    }

    fn step(&self, factor: &Cholesky, jets: &Jets) -> Result<Direction> {
        let design = &self.problem.design;
        Direction::by(design, &design.transposed_times(&jets.slopes)?, factor)
    }

    fn advance(&mut self, step: &Direction, length: f64) {
        add_scaled(&mut self.at.coefficients, length * self.at.scale, &step.coefficients);
        self.problem.add_scaled(&mut self.at.residuals, length * self.at.scale, &step.scores);
        self.travelled += step.decrement() * length.sqrt() * self.at.scale;
    }
}

/// The loss at the solver's present scale, until a step's decrement is at most `enough`. Directions
/// are in units of that scale.
struct AtScale<'s, 'a> {
    solver: &'s mut IrlsSolver<'a>,
    enough: f64,
}

impl RowTerms for AtScale<'_, '_> {
    /// With the residuals over the scale.
    type Derivatives = (Buffer<f64>, Jets);
    type Hessian = Cholesky;

    fn derivatives(&self) -> Result<(Self::Derivatives, Vec<f64>)> {
        let (standardized, jets) = self.solver.jets();
        let gradient = self.solver.problem.design.transposed_times(&jets.slopes)?;
        Ok(((standardized, jets), gradient))
    }

    fn hessian(&self, (standardized, jets): &Self::Derivatives) -> Result<Cholesky> {
        self.solver.newton_factor(standardized, jets)
    }

    /// Its size is how far the equations were from holding before it, in scales.
    fn advance(&mut self, at: SecondOrder<'_, Self>) -> Result<StepTaken> {
        let (solver, (standardized, jets)) = (&mut *self.solver, at.rows);
        let (design, gram) = (&solver.problem.design, solver.problem.gram.as_ref());
        let mut step = Direction::by(design, at.gradient, at.hessian)?;
        let (mut length, value) = solver.line_search(standardized, &step);
        let mut size = step.decrement() * length.max(1.0).sqrt();
        if solver.loss.is_convex() {
            // Where no row is curved, rounding alone can ask for a long step. X'X has no such gaps.
            if let Some(gram) = gram.filter(|_| length < SHORT_STEP) {
                let plain = Direction::by(design, at.gradient, gram)?.decrement();
                size = size.min(plain.max(step.decrement() * length.sqrt()));
            }
        } else if value.is_some_and(|value| value > jets.mean * (1.0 + UPHILL)) || length == 0.0 {
            // Newton's step crossed a ridge. An IRLS step always goes down.
            (step, length) = (solver.irls_step(standardized, jets)?, 1.0);
            size = step.decrement();
        }
        solver.advance(&step, length);
        Ok(StepTaken { size, is_final: size <= self.enough })
    }
}

/// The gradient of the MAD by the coefficients, which comes from the one or two middle rows.
fn mad_gradient(problem: &Problem, residuals: &[f64]) -> Vec<f64> {
    let (rows, size) = (0..problem.design.rows(), |row: usize| residuals[row].abs());
    let middle = problem.row_weights().quantile(rows.clone().map(size), 0.5);
    let by_size = |a: &usize, b: &usize| size(*a).total_cmp(&size(*b));
    let below = rows.clone().filter(|&row| size(row) <= middle).max_by(by_size);
    let above = rows.filter(|&row| size(row) >= middle).min_by(by_size);
    let mut gradient = vec![0.0; problem.design.columns()];
    for row in below.into_iter().chain(above) {
        let factor = (0.5 / NORMAL_MAD).copysign(residuals[row]);
        problem.design.add_row(&mut gradient, factor, row);
    }
    gradient
}

fn blended_curvatures(standardized: &[f64], jets: &Jets) -> Buffer<f64> {
    let blended = izip!(standardized, &jets.slopes, &jets.curvatures)
        .map(|(&u, &slope, &curvature)| curvature + TRACE * irls_weight(u, slope, curvature));
    Buffer::collect(standardized.len(), blended)
}
