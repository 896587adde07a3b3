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
use crate::fit::solve::newton::{Direction, Newton, Reuse, RowTerms, SecondOrder, StepTaken, Stop};
use crate::loss::Link;
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::add_scaled;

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
/// The sizes of steps are squared decrements.
const REUSE: Reuse = Reuse { pace: 0.01, ..Reuse::NEVER };

/// The coefficients after at most `most_steps`, and whether they are the minimum.
pub fn minimise(
    objective: Objective<'_>,
    start: Vec<f64>,
    tolerance: f64,
    most_steps: u32,
    iterations: &mut Iterations,
) -> Result<(Vec<f64>, bool)> {
    let mut terms = ConvexTerms::new(objective, start, tolerance)?;
    let stop = Newton::new(REUSE, None).run(&mut terms, most_steps, iterations)?;
    Ok((terms.coefficients, matches!(stop, Stop::Final { .. })))
}

struct ConvexTerms<'a> {
    objective: Objective<'a>,
    tolerance: f64,
    has_link: bool,
    separation: separation::Watch,
    coefficients: Vec<f64>,
    fitted: Buffer<f64>,
    /// How much of the secant curvature rows on a linear piece are given: all of it far from the
    /// minimum, where few rows are curved, and next to none near it.
    damping: f64,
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

impl RowTerms for ConvexTerms<'_> {
    type Derivatives = Derivatives;
    type Hessian = LocalModel;

    /// The gradient is of the loss and the ridge.
    fn derivatives(&self) -> Result<(Derivatives, Vec<f64>)> {
        let damping = if self.has_link { 0.0 } else { self.damping };
        let mut rows = Derivatives::at(self.objective, &self.fitted, damping);
        if self.blocked {
            rows.include_edges(self.objective, &self.fitted, self.rounding(), damping);
        }
        let mut gradient = self.objective.problem.design.transposed_times(&rows.slopes)?;
        izip!(&mut gradient, &self.objective.penalty.l2, &self.coefficients)
            .for_each(|(slope, l2, b)| *slope += l2 * b);
        Ok((rows, gradient))
    }

    fn hessian(&self, rows: &Derivatives) -> Result<LocalModel> {
        LocalModel::new(self.objective, rows, &self.coefficients, self.may_sample)
    }

    fn advance(&mut self, at: SecondOrder<'_, Self>) -> Result<StepTaken> {
        let step = self.step(at.hessian, at.rows, at.gradient)?;
        let (size, is_final) = (step.decrement, self.has_converged(&step, &at)?);
        if !is_final {
            let refresh = size > at.rows.spread || at.iteration.is_multiple_of(REFRESH_INTERVAL);
            self.take(self.line_search(&step), step, refresh)?;
        } else if self.is_harmless(&step) {
            self.coefficients = step.goal;
        }
        Ok(StepTaken { size, is_final })
    }
}

impl<'a> ConvexTerms<'a> {
    fn new(objective: Objective<'a>, coefficients: Vec<f64>, tolerance: f64) -> Result<Self> {
        Ok(Self {
            objective,
            tolerance,
            has_link: objective.loss.link() != Link::Identity,
            separation: separation::Watch::new(objective),
            fitted: objective.problem.scores(&coefficients)?,
            coefficients,
            damping: 1.0,
            steps: 0,
            balanced_steps: 0,
            blocked: false,
            may_sample: tolerance >= ROUGH,
        })
    }

    fn rounding(&self) -> f64 {
        self.objective.problem.noise(&self.coefficients).arithmetic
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
        let Direction { coefficients, scores: fitted, slope } =
            Direction::new(&problem.design, gradient, coefficients)?;
        let chord = izip!(&penalty.l1, &goal, &self.coefficients)
            .map(|(l1, goal, b)| l1 * (goal.abs() - b.abs()))
            .sum::<f64>();
        let decrement = -(slope + chord);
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
    fn has_settled(&self, step: &NewtonStep, rows: &Derivatives, last_decrement: f64) -> bool {
        let small = step.decrement <= self.tolerance.powi(2) * rows.spread + step.noise;
        let stalled = step.decrement <= STALLED * rows.spread + ROUNDINGS * step.noise
            && step.decrement >= NO_PROGRESS * last_decrement;
        // Under a link curvature fades, so a step can lower the loss by little and still go far.
        (small || stalled)
            && (step.largest_move < SETTLED_SCORES
                || self.largest_move(&step.fitted, rows, separation::FADED * rows.curvature)
                    < SETTLED_SCORES)
    }

    /// Whether steps have settled, and the Karush-Kuhn-Tucker conditions certify the minimum.
    fn has_converged(&mut self, step: &NewtonStep, at: &SecondOrder<'_, Self>) -> Result<bool> {
        let SecondOrder { rows, gradient, last_size, .. } = *at;
        let settled = self.has_settled(step, rows, last_size);
        let balanced =
            (settled || self.steps >= MANY_STEPS) && self.slopes_balance(rows, gradient)?;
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

    /// Whether what is left of the `gradient` is within the tolerance, or is rounding.
    fn slopes_balance(&self, rows: &Derivatives, gradient: &[f64]) -> Result<bool> {
        // A written loss may have a kink. Damping lends a row there a curvature with no bound, which would
        // excuse any imbalance as rounding. So such a loss is judged without damping.
        let is_written = self.objective.loss.composition().is_some();
        let undamped = is_written.then(|| Derivatives::at(self.objective, &self.fitted, 0.0));
        let (rows, tolerance) = (undamped.as_ref().unwrap_or(rows), BALANCE * self.tolerance);
        rows.balance(self.objective, &self.coefficients, &self.fitted, gradient, tolerance)
    }

    /// The objective's slope at the fraction `t` of `step`.
    fn slope_along(&self, step: &NewtonStep, t: f64) -> f64 {
        let Objective { problem, loss, penalty } = self.objective;
        let line = Line {
            weights: problem.row_weights(),
            loss,
            start: &self.fitted,
            direction: &step.fitted,
            targets: Some(&problem.target),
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

    /// Takes `length` of `step`, and adapts the damping to how much that was.
    fn take(&mut self, length: f64, step: NewtonStep, refresh: bool) -> Result<()> {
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
        self.steps += 1;
        Ok(())
    }
}
