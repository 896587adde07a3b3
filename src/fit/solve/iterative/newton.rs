//! Newton's method with inexact steps and a line search (Lin, Weng and Keerthi 2008).
//!
//! It does not run on `solve/newton.rs`. That driver forms and reuses a hessian, and stops on the size of a
//! step. This one never forms a hessian, stops on a duality gap, and may change the loss between steps.

use itertools::{Itertools, izip};

use super::preconditioner::preconditioner;
use super::terms::{Local, MeanLoss};
use super::{Ending, IterativeSolver, Solve, conjugate_gradients, lasso};
use crate::error::Result;
use crate::fit::design::{SUM_ROUNDINGS, too_wild};
use crate::fit::solve::convex::Penalty;
use crate::fit::solve::line_search::search;
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::{add_scaled, dot};

/// A step leaves at most this fraction of the gradient, and less as the gap closes.
const LOOSEST_FORCING: f64 = 0.1;
/// Rounding would keep it from leaving less than this.
const TIGHTEST_FORCING: f64 = 1e-10;
/// A step aims for this fraction of the gap that would do, so that another is seldom needed.
const SAFETY: f64 = 0.3;
/// An envelope counts as minimised once its own part of the gap is this fraction of the rows' part.
const ENVELOPE_GAP: f64 = 0.5;
/// The least damping, as a fraction of the curvature of a parabola with the rows' typical slope.
const LEAST_DAMPING: f64 = 1e-12;
/// A step that had to be cut below the first length adds `DAMPING_GAIN` of the curvature that it lacked.
/// One above the second leaves `DAMPING_DECAY` of the damping.
const SHORT_STEP: f64 = 0.3;
const FULL_STEP: f64 = 0.7;
const DAMPING_GAIN: f64 = 0.03;
const DAMPING_DECAY: f64 = 0.1;
/// An unpenalised fit has settled if one of so many more steps, with this forcing and damping, moves no
/// score by `SETTLED`. A score that is running away moves by about 1 in each.
const SETTLING_STEPS: usize = 5;
const SETTLING_FORCING: f64 = 1e-8;
const SETTLING_DAMPING: f64 = 1e-11;
const SETTLED: f64 = 1e-5;
/// A mean loss this near 0 is that of rows that have all been separated.
const VANISHED: f64 = 1e-9;

/// The loss at some coefficients.
pub struct Point {
    scores: Buffer<f64>,
    pub local: Local,
    pub gradient: Vec<f64>,
}

/// A change of the coefficients, with the change of the scores that it makes.
pub struct Step {
    pub coefficients: Vec<f64>,
    pub scores: Buffer<f64>,
}

/// The quadratic model that a step minimises, and how nearly.
#[derive(Clone, Copy)]
pub struct StepModel<'a> {
    pub point: &'a Point,
    pub penalty: &'a Penalty,
    /// Each column's curvature is raised by this times its mean square.
    pub damping: f64,
    /// The fraction of the gradient that may be left.
    pub forcing: f64,
    /// It may also stop once it expects the columns' part of the gap to be this fraction of the objective,
    /// which now has this `size`.
    pub gap: f64,
    pub size: f64,
}

pub(super) fn minimise(
    solver: &mut IterativeSolver<'_>,
    terms: &mut dyn MeanLoss,
    solve: &mut Solve<'_>,
) -> Result<Ending> {
    let (penalty, resolution) = (solve.penalty, solver.problem.standardization.resolution);
    let _memory = solver
        .problem
        .context()
        .claim(conjugate_gradients::MOST_KEPT.min(solver.coefficients.len().pow(2)))?;
    // On a wide design, damping would scatter the eigenvalues that a ridge holds equal.
    let may_damp =
        !penalty.has_l2() || solver.problem.design.columns() < solver.problem.design.rows();
    let mut point = solver.take_point(terms)?;
    let (mut damping, mut steps, mut is_stuck) = (0.0_f64, 0, false);
    let ending = loop {
        let gap = solver.gap(penalty, &point.local, &point.gradient);
        if !(point.local.value + gap.size).is_finite() || gap.relative().is_nan() {
            return Err(too_wild());
        }
        let is_separated = gap.size < VANISHED && !penalty.has_l1() && !penalty.has_l2();
        if solve.goal.is_met(gap.relative(), solver.work) || is_separated {
            break Ending::Done;
        }
        if is_stuck && gap.rows <= ENVELOPE_GAP * gap.columns() {
            // Only a loss with slopes of its own is known to be at its minimum when nothing moves.
            break if gap.rows == 0.0 || solve.goal.is_near() {
                Ending::Done
            } else {
                Ending::Unfinished
            };
        }
        let wanted = izip!(&solver.coefficients, &point.gradient, penalty.weights(solver.outputs))
            .filter(|&(&b, slope, (l1, _))| b != 0.0 || slope.abs() > l1);
        if solver.work > (solve.patience)(wanted.count()) {
            break Ending::Unfinished;
        }
        if !solve.iterations.take()? {
            break Ending::Done;
        }
        if std::mem::take(&mut is_stuck) || gap.columns() <= ENVELOPE_GAP * gap.rows {
            terms.tighten(&point.local, std::mem::take(&mut steps));
            point = solver.point_at(terms.at(&point.scores), point.scores)?;
            continue;
        }

        let goal = SAFETY * solve.goal.next().max(ENVELOPE_GAP * gap.rows / gap.size);
        let useful =
            if terms.is_quadratic() { 0.0 } else { gap.relative().sqrt().min(LOOSEST_FORCING) };
        damping = damping.max(LEAST_DAMPING * solver.pulls(&point.local.slopes).1 / resolution);
        let enough = if penalty.has_l1() { gap.shrinkage_for(goal * gap.size) } else { 0.0 };
        let forcing = enough.clamp(useful.max(TIGHTEST_FORCING), SAFETY);
        let model =
            StepModel { point: &point, penalty, damping, forcing, gap: goal, size: gap.size };
        let step = if penalty.has_l1() {
            lasso::step(solver, model)?
        } else {
            solver.ridge_step(model)?
        };
        let (length, descent, scores, local) = solver.search_along(terms, model, &step);
        if length < SHORT_STEP && length > 0.0 && may_damp {
            let squares =
                izip!(step.coefficients.chunks_exact(solver.outputs), &solver.mean_squares);
            let square: f64 = squares.map(|(changes, square)| square * dot(changes, changes)).sum();
            damping += DAMPING_GAIN * descent / (length * square);
        } else if length > FULL_STEP {
            damping *= DAMPING_DECAY;
        }
        let moves = izip!(&step.scores, &scores);
        is_stuck = moves.into_iter().all(|(by, score)| {
            (length * by).abs() <= SUM_ROUNDINGS * f64::EPSILON * (resolution + score.abs())
        });
        add_scaled(&mut solver.coefficients, length, &step.coefficients);
        (point, steps) = (solver.point_at(local, scores)?, steps + 1);
    };
    solver.point = Some(point);
    Ok(ending)
}

/// See [`IterativeSolver::settle`].
pub fn settle(
    solver: &mut IterativeSolver<'_>,
    terms: &dyn MeanLoss,
    penalty: &Penalty,
) -> Result<bool> {
    for _ in 0..SETTLING_STEPS {
        let point = &solver.take_point(terms)?;
        if point.local.value.abs() < VANISHED {
            break;
        }
        let step = solver.ridge_step(StepModel {
            point,
            penalty,
            damping: SETTLING_DAMPING,
            forcing: SETTLING_FORCING,
            gap: 0.0,
            size: 0.0,
        })?;
        add_scaled(&mut solver.coefficients, 1.0, &step.coefficients);
        // Only differences count: those of a row's classes, or else those of all rows.
        let moves = &step.scores[..solver.problem.design.rows() * solver.outputs];
        let mut groups =
            moves.chunks(if solver.outputs > 1 { solver.outputs } else { moves.len() });
        if groups.all(|group| group.iter().all(|by| (by - group[0]).abs() < SETTLED)) {
            return Ok(true);
        }
    }
    Ok(false)
}

impl IterativeSolver<'_> {
    fn take_point(&mut self, terms: &dyn MeanLoss) -> Result<Point> {
        if let Some(point) = self.point.take() {
            return Ok(point);
        }
        let scores = self.scores()?;
        self.point_at(terms.at(&scores), scores)
    }

    fn point_at(&mut self, local: Local, scores: Buffer<f64>) -> Result<Point> {
        Ok(Point { gradient: self.transposed_times(&local.slopes)?, scores, local })
    }

    /// The step under no l1 penalty, by conjugate gradients.
    fn ridge_step(
        &mut self,
        StepModel { point, penalty, damping, forcing, gap, size }: StepModel<'_>,
    ) -> Result<Step> {
        let (whole, outputs) = (&self.problem.design, self.outputs);
        let few = point.local.curvature.curved_part(whole, outputs)?;
        let (design, curvature) = few
            .as_ref()
            .map_or((whole, &point.local.curvature), |few| (&few.design, &few.curvature));
        // One preconditioner for all classes keeps their coefficients summing to 0.
        let diagonal = curvature.mean_diagonal(outputs);
        let ridges = izip!(&penalty.l2, &self.mean_squares)
            .map(|(l2, square)| l2 + damping * square)
            .collect_vec();
        let preconditioner = &preconditioner(design, outputs, diagonal, penalty, &ridges)?;
        let downhill = izip!(&point.gradient, &self.coefficients, penalty.weights(outputs))
            .map(|(slope, b, (_, l2))| -(slope + l2 * b));
        let (entries, mut products) = ((design.entries() + design.columns()) * outputs, 1);
        let coefficients = conjugate_gradients::solve(
            downhill.collect(),
            preconditioner,
            (forcing, conjugate_gradients::MOST_STEPS),
            |left, fall| self.ridge_gap(penalty, left) <= gap * (size - fall),
            entries,
            |vector| {
                products += 1;
                let mut image = curvature.between(design, outputs, vector)?;
                match outputs {
                    1 => izip!(&mut image, vector, &ridges)
                        .for_each(|(out, entry, ridge)| *out += ridge * entry),
                    _ => izip!(
                        image.chunks_exact_mut(outputs),
                        vector.chunks_exact(outputs),
                        &ridges
                    )
                    .for_each(|(out, entries, &ridge)| add_scaled(out, ridge, entries)),
                }
                Ok(image)
            },
        )?;
        self.work += (2 * products * entries) as f64 * self.entry_time() + self.pass_time();
        Ok(Step { scores: whole.products(outputs).times(&coefficients)?, coefficients })
    }

    /// The length of `step` that about minimises the objective, how steeply that first falls, and the
    /// scores and the loss at that length.
    fn search_along(
        &mut self,
        terms: &dyn MeanLoss,
        model: StepModel<'_>,
        step: &Step,
    ) -> (f64, f64, Buffer<f64>, Local) {
        /// Evaluating the loss of one score takes about this many nanoseconds.
        const SCORE_TIME: f64 = 4.0;
        let StepModel { point, penalty, .. } = model;
        let (mut ridge_slope, mut ridge_curvature, mut lasso) = (0.0, 0.0, Vec::new());
        for (&b, &by, (l1, l2)) in
            izip!(&self.coefficients, &step.coefficients, penalty.weights(self.outputs))
        {
            (ridge_slope, ridge_curvature) =
                (ridge_slope + l2 * b * by, ridge_curvature + l2 * by * by);
            lasso.extend((l1 > 0.0 && by != 0.0).then_some((b, by, l1)));
        }
        let slope = |local: &Local, length: f64| {
            // At 0 a coefficient's slope is the one on the side that the step has been on.
            let side = |b: f64, by: f64| {
                [b + length * by, b, by]
                    .into_iter()
                    .find(|&own| own != 0.0)
                    .map_or(0.0, f64::signum)
            };
            let lasso: f64 = lasso.iter().map(|&(b, by, l1)| l1 * by * side(b, by)).sum();
            dot(&local.slopes, &step.scores) + ridge_slope + length * ridge_curvature + lasso
        };
        let mut evaluations = 0;
        let mut at = |length: f64| {
            let scores =
                self.problem.by_row(&point.scores, &step.scores, |score, by| score + length * by);
            evaluations += 1;
            (terms.at(&scores), scores)
        };

        let (initial, mut last) = (slope(&point.local, 0.0), None);
        let mut slope_at = |length: f64| {
            let (_, (local, _)) = match last.take_if(|(tried, _)| *tried == length) {
                Some(known) => last.insert(known),
                None => last.insert((length, at(length))),
            };
            if local.value.is_finite() { slope(local, length) } else { f64::NAN }
        };
        let length = match penalty.has_l1() {
            _ if initial >= 0.0 || initial.is_nan() => 0.0,
            // Only a whole step puts coefficients at exactly 0. By convexity, these slopes prove it downhill.
            true => match slope_at(1.0) {
                end if end <= 0.0 || end + slope_at(0.5) < 0.0 => 1.0,
                _ => search(initial, 1.0, slope_at),
            },
            false => search(initial, f64::INFINITY, slope_at),
        };
        let (local, scores) = last
            .filter(|(tried, _)| *tried == length)
            .map_or_else(|| at(length), |(_, found)| found);
        self.work += (evaluations * scores.len()) as f64 * SCORE_TIME;
        (length, -initial, scores, local)
    }
}
