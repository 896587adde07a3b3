//! Newton's method for a loss with a continuous slope. With an l1 penalty it is the proximal Newton
//! method (Lee, Sun and Saunders 2014).

use itertools::{Itertools, izip};

use super::derivatives::Derivatives;
use super::model::LocalModel;
use super::{Objective, separation};
use crate::error::Result;
use crate::fit::design::too_wild;
use crate::fit::solve::Iterations;
use crate::fit::solve::line_search::{Line, search};
use crate::loss::Link;
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::{add_scaled, dot};

/// A fit has converged when a step is this small beside the spread of the rows' own slopes.
pub const TOLERANCE: f64 = 1e-10;
/// The slopes balance when what is left of them is below this many tolerances of their sizes' sum.
const BALANCE: f64 = 100.0;
/// Steps have stalled on rounding when the decrement is within `ROUNDINGS` of its own noise or is
/// the fraction `STALLED` of the spread, and is still `NO_PROGRESS` of the one before.
const ROUNDINGS: f64 = 1e4;
const STALLED: f64 = 1e-12;
const NO_PROGRESS: f64 = 0.9;
/// Under a link, a step has settled only if it moves no score by more than this.
const SETTLED_SCORES: f64 = 1e-3;
/// Under a link, a line search lengthens a step only until it moves some score by this much.
const LONGEST_MOVE: f64 = 4.0;
/// A step this short has run into a row at the edge of a flat stretch of the loss.
const BLOCKED: f64 = 1e-5;
/// The damping is multiplied by this after a step of at least half of Newton's, as in Levenberg and Marquardt's method.
const EASING: f64 = 0.03;
/// And by this after a shorter one.
const STIFFENING: f64 = 10.0;
/// The least damping, which still gives a direction where no row is curved.
const LEAST_DAMPING: f64 = 1e-12;
/// From this tolerance up a fit is only a start for another, and its hessians may be sampled.
const ROUGH: f64 = 1e-4;
/// A step this short shows that the sample has missed some column's rows.
const SAMPLE_MISLED: f64 = 0.05;
/// Along a direction that is flat up to rounding, steps never get small. A point that has balanced
/// for this many of them is a minimum all the same.
const MANY_STEPS: u32 = 30;
/// Updates round the fitted values, so they are computed afresh at this interval.
const REFRESH_INTERVAL: u32 = 16;
/// Forming the hessian of more than `CHEAP_COLUMNS` costs several passes, so it is kept while each
/// decrement is under the fraction `KEEPING_PACE` of the last.
const CHEAP_COLUMNS: usize = 6;
const KEEPING_PACE: f64 = 0.01;

/// The coefficients after at most `most_steps`, and whether they are the minimum.
pub fn minimise(
    objective: Objective<'_>,
    start: Vec<f64>,
    tolerance: f64,
    most_steps: u32,
    iterations: &mut Iterations,
) -> Result<(Vec<f64>, bool)> {
    let mut newton = Newton::new(objective, start, tolerance)?;
    let mut kept_model = None;
    while newton.steps < most_steps && iterations.take()? {
        let rows = newton.derivatives();
        let gradient = newton.gradient(&rows)?;
        let mut model = match kept_model.take() {
            Some(model) => model,
            None => LocalModel::new(objective, &rows, &newton.coefficients, newton.may_sample)?,
        };
        let step = newton.step(&mut model, &rows, &gradient)?;
        if newton.has_converged(&step, &rows, &gradient)? {
            let last = if newton.is_harmless(&step) { step.goal } else { newton.coefficients };
            return Ok((last, true));
        }
        kept_model = newton.keeps_pace(&step).then_some(model);
        let refresh =
            step.decrement > rows.spread || iterations.taken().is_multiple_of(REFRESH_INTERVAL);
        newton.advance(newton.line_search(&step), step, refresh)?;
    }
    Ok((newton.coefficients, false))
}

struct Newton<'a> {
    objective: Objective<'a>,
    tolerance: f64,
    has_link: bool,
    separation: separation::Watch,
    coefficients: Vec<f64>,
    fitted: Buffer<f64>,
    /// How much of the secant curvature rows on a linear piece are given: all of it far from the
    /// minimum, where few rows are curved, and next to none near it.
    damping: f64,
    last_decrement: f64,
    steps: u32,
    /// How many steps in a row the optimality conditions have held.
    balanced_steps: u32,
    /// Whether a row at the edge of a flat stretch has held a step back.
    blocked: bool,
    /// Whether an estimate of the hessian will do.
    may_sample: bool,
}

/// The way to the minimum of the second-order model.
struct NewtonStep {
    goal: Vec<f64>,
    /// The change in the coefficients, and in the fitted values.
    coefficients: Vec<f64>,
    fitted: Buffer<f64>,
    /// The change in the l1 penalty. Its chord bounds it from above, and keeps the line smooth.
    chord: f64,
    /// The squared Newton decrement: how fast the objective falls at the start of the step.
    decrement: f64,
    /// The decrement that rounding alone can give.
    noise: f64,
    /// Under a link, the largest change in the score of a row that has any curvature.
    largest_move: f64,
}

impl<'a> Newton<'a> {
    fn new(objective: Objective<'a>, coefficients: Vec<f64>, tolerance: f64) -> Result<Self> {
        Ok(Self {
            objective,
            tolerance,
            has_link: objective.loss.link() != Link::Identity,
            separation: separation::Watch::new(objective),
            fitted: objective.problem.scores(&coefficients)?,
            coefficients,
            damping: 1.0,
            last_decrement: f64::INFINITY,
            steps: 0,
            balanced_steps: 0,
            blocked: false,
            may_sample: tolerance >= ROUGH,
        })
    }

    fn rounding(&self) -> f64 {
        self.objective.problem.noise(&self.coefficients).arithmetic
    }

    fn derivatives(&self) -> Derivatives {
        let damping = if self.has_link { 0.0 } else { self.damping };
        let mut rows = Derivatives::at(self.objective, &self.fitted, damping);
        if self.blocked {
            rows.include_edges(self.objective, &self.fitted, self.rounding(), damping);
        }
        rows
    }

    /// The gradient of the loss and the ridge.
    fn gradient(&self, rows: &Derivatives) -> Result<Vec<f64>> {
        let mut gradient = self.objective.problem.design.transposed_times(&rows.slopes)?;
        izip!(&mut gradient, &self.objective.penalty.l2, &self.coefficients)
            .for_each(|(slope, l2, b)| *slope += l2 * b);
        Ok(gradient)
    }

    /// The step to the minimum of `model`. Refuses the fit if that shows it to have no minimum.
    fn step(
        &self,
        model: &mut LocalModel,
        rows: &Derivatives,
        gradient: &[f64],
    ) -> Result<NewtonStep> {
        let Objective { problem, penalty, .. } = self.objective;
        let goal = model.minimise(self.objective, gradient, &self.coefficients)?;
        let coefficients = izip!(&goal, &self.coefficients).map(|(goal, b)| goal - b).collect_vec();
        let fitted = problem.design.times(&coefficients)?;
        let chord = izip!(&penalty.l1, &goal, &self.coefficients)
            .map(|(l1, goal, b)| l1 * (goal.abs() - b.abs()))
            .sum::<f64>();
        let decrement = -(dot(gradient, &coefficients) + chord);
        if !decrement.is_finite() {
            return Err(too_wild());
        }
        self.separation.check(&fitted)?;
        self.separation.check(&problem.without_offset(&self.fitted))?;
        let largest_move = if self.has_link { self.largest_move(&fitted, rows, 0.0) } else { 0.0 };
        let noise = self.rounding().powi(2) * rows.curvature;
        Ok(NewtonStep { goal, coefficients, fitted, chord, decrement, noise, largest_move })
    }

    /// The largest of `moves` among the rows whose curvature is above `least`.
    fn largest_move(&self, moves: &[f64], rows: &Derivatives, least: f64) -> f64 {
        izip!(moves, &rows.curvatures, &self.objective.problem.weights)
            .filter(|&(_, curvature, weight)| *curvature > least * weight)
            .fold(0.0, |largest, (by, ..)| by.abs().max(largest))
    }

    /// Whether `step` is too small to matter.
    fn has_settled(&self, step: &NewtonStep, rows: &Derivatives) -> bool {
        let small = step.decrement <= self.tolerance.powi(2) * rows.spread + step.noise;
        let stalled = step.decrement <= STALLED * rows.spread + ROUNDINGS * step.noise
            && step.decrement >= NO_PROGRESS * self.last_decrement;
        // Under a link curvature fades, so a step can lower the loss by little and still go far.
        (small || stalled)
            && (step.largest_move < SETTLED_SCORES
                || self.largest_move(&step.fitted, rows, separation::FADED * rows.curvature)
                    < SETTLED_SCORES)
    }

    /// Whether steps have settled, and the Karush-Kuhn-Tucker conditions certify the minimum.
    fn has_converged(
        &mut self,
        step: &NewtonStep,
        rows: &Derivatives,
        gradient: &[f64],
    ) -> Result<bool> {
        let (settled, tolerance) = (self.has_settled(step, rows), BALANCE * self.tolerance);
        let balanced = (settled || self.steps >= MANY_STEPS)
            && rows.balance(
                self.objective,
                &self.coefficients,
                &self.fitted,
                gradient,
                tolerance,
            )?;
        if balanced {
            let problem = self.objective.problem;
            self.separation.check_faded(
                problem,
                &problem.without_offset(&self.fitted),
                &rows.curvatures,
            )?;
        }
        self.balanced_steps = if balanced { self.balanced_steps + 1 } else { 0 };
        Ok(balanced && settled || self.balanced_steps == MANY_STEPS)
    }

    /// The objective's slope at the fraction `t` of `step`.
    fn slope_along(&self, step: &NewtonStep, t: f64) -> f64 {
        let Objective { problem, loss, penalty } = self.objective;
        let line = Line {
            weights: problem.row_weights(),
            loss,
            start: &self.fitted,
            direction: &step.fitted,
            targets: &problem.target,
        };
        let ridge = izip!(&penalty.l2, &self.coefficients, &step.coefficients)
            .map(|(l2, b, change)| l2 * (b + t * change) * change);
        line.at(t).1 + ridge.sum::<f64>() + step.chord
    }

    /// A step that promises next to nothing adds digits, unless it runs off the end of a flat stretch.
    fn is_harmless(&self, step: &NewtonStep) -> bool {
        self.slope_along(step, 1.0) <= step.decrement.max(0.0) + ROUNDINGS * step.noise
    }

    /// How far to go along `step`. It is lengthened no further than takes a coefficient to 0.
    fn line_search(&self, step: &NewtonStep) -> f64 {
        if step.decrement <= 0.0 {
            return f64::from(self.is_harmless(step));
        }
        let unblocked = if self.has_link { LONGEST_MOVE / step.largest_move } else { f64::MAX };
        let longest = izip!(&self.objective.penalty.l1, &self.coefficients, &step.coefficients)
            .filter(|&(&l1, b, change)| l1 > 0.0 && b * change < 0.0)
            .fold(unblocked, |longest, (_, b, change)| longest.min(-b / change));
        search(-step.decrement, longest.max(1.0), |t| self.slope_along(step, t))
    }

    /// Whether the model that gave `step` is worth using again.
    fn keeps_pace(&self, step: &NewtonStep) -> bool {
        self.coefficients.len() > CHEAP_COLUMNS
            && self.last_decrement.is_finite()
            && step.decrement < KEEPING_PACE * self.last_decrement
    }

    /// Takes `length` of `step`, and adapts the damping to how much that was.
    fn advance(&mut self, length: f64, step: NewtonStep, refresh: bool) -> Result<()> {
        let problem = self.objective.problem;
        if length == 1.0 {
            self.coefficients = step.goal;
        } else {
            add_scaled(&mut self.coefficients, length, &step.coefficients);
        }
        if refresh {
            self.fitted = problem.scores(&self.coefficients)?;
        } else {
            problem.add_scaled(&mut self.fitted, length, &step.fitted);
        }
        let factor = if length >= 0.5 { EASING } else { STIFFENING };
        self.damping = (self.damping * factor).clamp(LEAST_DAMPING, 1.0);
        self.blocked |= !self.has_link && (length < BLOCKED || self.steps >= MANY_STEPS);
        self.may_sample &= length >= SAMPLE_MISLED;
        self.last_decrement = step.decrement;
        self.steps += 1;
        Ok(())
    }
}
