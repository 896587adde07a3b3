//! Dual coordinate descent, for a piecewise loss under a ridge (Hsieh et al. 2008).
//!
//! The coefficients follow from a multiplier for each row, which is its slope at the minimum. Rows
//! take turns at setting theirs, and one that stays put is left out for a while. A coefficient with
//! no penalty gets a ridge about its last value, and that centre moves after each epoch.

use itertools::{Itertools, izip};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;

use super::curvature::ScoreHessian;
use super::gap::Gap;
use super::piecewise::Piecewise;
use super::terms::Local;
use super::{Ending, IterativeSolver, Solve};
use crate::error::Result;
use crate::fit::design::{DesignLines, Problem};
use crate::numeric::{chunks, dispatch};

/// After the work of so many products with the design, each doubling of the work must leave at most
/// `PACE` of the gap. Otherwise Newton's method is likely to be quicker.
const FIRST_PASSES: f64 = 25.0;
const PACE: f64 = 0.1;
/// A free coefficient's ridge lets it take this share of a typical row's step.
const FREE_SHARE: f64 = 0.1;
/// A row is left out once it has stayed put so many times running.
const IDLE_VISITS: u8 = 2;
/// Epochs go on until the slack that they meet is this fraction of the last gap and they have taken about
/// as long as a review, or until they have read the design `PASSES_A_ROUND` times.
const ROUND_SHRINKAGE: f64 = 0.1;
const PASSES_A_ROUND: usize = 10;
/// A review and its gap take about this many nanoseconds for each coefficient and each score.
const REVIEW_TIME: f64 = 6.0;
/// A task that measures rows has about so many entries.
const TASK_ENTRIES: usize = 1 << 18;
/// So many rows are fetched from memory at once.
const FETCHED: usize = 32;
/// A row of zeros has a step of this many typical residuals, so that it can be divided by.
const LEAST_STEP: f64 = 1e-12;

struct Descent<'a> {
    problem: &'a Problem,
    loss: Piecewise,
    rows: DesignLines<'a>,
    /// One over each column's ridge.
    looseness: Vec<f64>,
    /// How far each row's score falls when its multiplier rises by 1.
    steps: Vec<f64>,
    multipliers: Vec<f64>,
    /// The place of each free coefficient, and the centre of its ridge.
    centres: Vec<(usize, f64)>,
    /// The rows that take turns, and how many times running each row has stayed put.
    active: Vec<u32>,
    idle: Vec<u8>,
    rng: Xoshiro256PlusPlus,
}

pub(super) fn minimise(
    solver: &mut IterativeSolver<'_>,
    loss: Piecewise,
    solve: &mut Solve<'_>,
) -> Result<Ending> {
    let mut descent = Descent::new(solver, loss, solve)?;
    let (mut due, mut allowed) = (FIRST_PASSES * solver.pass_time(), f64::INFINITY);
    let pass = solver.problem.design.entries();
    let ending = loop {
        let local = descent.review(&solver.scores()?);
        let gap = descent.gap(solver, solve, &local)?;
        solver.work += REVIEW_TIME * (solver.coefficients.len() + local.slopes.len()) as f64;
        if solve.goal.is_met(gap.relative(), solver.work) {
            break Ending::Done;
        }
        let is_slow = solver.work > due && gap.relative() > allowed;
        if solver.work > due {
            (due, allowed) = (2.0 * solver.work, PACE * gap.relative());
        }
        if is_slow
            || solver.work > (solve.patience)(solver.coefficients.len())
            || !gap.relative().is_finite()
        {
            break Ending::Unfinished;
        }
        if !solve.iterations.take()? {
            break Ending::Done;
        }
        let [progress, enough] = [ROUND_SHRINKAGE * gap.relative(), solve.goal.next() / 2.0]
            .map(|share| share * gap.size);
        let mut entries = 0;
        while entries < PASSES_A_ROUND * pass {
            let (slack, read) = descent.epoch(&mut solver.coefficients)?;
            entries += read;
            if slack <= enough || slack <= progress && entries >= pass / 2 {
                break;
            }
        }
        solver.work += (2 * entries * solver.outputs) as f64 * solver.entry_time();
    };
    if solver.coefficients.iter().all(|b| b.is_finite()) {
        solver.multipliers = Some(descent.multipliers);
    } else {
        solver.coefficients.fill(0.0);
    }
    Ok(ending)
}

impl<'a> Descent<'a> {
    /// It sets the solver's penalised coefficients to those of its multipliers.
    fn new(solver: &mut IterativeSolver<'a>, loss: Piecewise, solve: &Solve<'_>) -> Result<Self> {
        let (problem, outputs, ridges) = (solver.problem, solver.outputs, &solve.penalty.l2);
        let (design, context) = (&problem.design, problem.context());
        let held = izip!(ridges, &solver.mean_squares).filter(|column| *column.0 > 0.0);
        let typical_step: f64 = held.map(|(l2, square)| square / l2).sum();
        let looseness = izip!(ridges, &solver.mean_squares).map(|(&l2, square)| match l2 {
            0.0 => FREE_SHARE * typical_step / square.max(f64::MIN_POSITIVE),
            l2 => l2.recip(),
        });
        let (looseness, rows) = (looseness.collect_vec(), design.by_rows()?);
        let least = LEAST_STEP * problem.standardization.resolution;
        let steps = context.map(
            chunks(design.rows(), TASK_ENTRIES.div_ceil(design.entries() / design.rows() + 1)),
            |run| {
                let step =
                    |row| problem.weights[row] * rows.line(row).sum(&looseness, |x, by| x * x * by);
                Ok(run.map(|row| step(row).max(least)).collect_vec())
            },
        )?;

        let multipliers = solver.multipliers.take();
        let gradient = match &multipliers {
            Some(multipliers) => solver.transposed_times(&solver.weighted(multipliers))?,
            None => vec![0.0; solver.coefficients.len()],
        };
        let mut centres = Vec::new();
        for (place, b, slope) in izip!(0.., &mut solver.coefficients, gradient) {
            let pulled = -slope * looseness[place / outputs];
            match ridges[place / outputs] {
                0.0 => centres.push((place, *b - pulled)),
                _ => *b = pulled,
            }
        }
        Ok(Self {
            problem,
            loss,
            rows,
            looseness,
            steps: steps.concat(),
            multipliers: multipliers.unwrap_or_else(|| vec![0.0; design.padded_rows() * outputs]),
            centres,
            active: Vec::new(),
            idle: vec![0; design.rows()],
            rng: Xoshiro256PlusPlus::seed_from_u64(0),
        })
    }

    /// The loss at `scores` under the multipliers. Each row that has slack there takes turns again.
    fn review(&mut self, scores: &[f64]) -> Local {
        let (problem, outputs) = (self.problem, self.loss.outputs());
        let (mut value, mut slack, mut slopes) = (0.0, 0.0, self.multipliers.clone());
        self.active.clear();
        for (row, idle, scores, slopes) in izip!(
            0..,
            &mut self.idle,
            scores.chunks_exact(outputs),
            slopes.chunks_exact_mut(outputs)
        ) {
            let (weight, parts) = (
                problem.weights[row],
                self.loss.value_and_slack(problem.target[row], scores, slopes),
            );
            (value, slack) = (value + weight * parts.0, slack + weight * parts.1);
            slopes.iter_mut().for_each(|slope| *slope *= weight);
            if parts.1 > 0.0 {
                *idle = 0;
            }
            self.active.extend((*idle < IDLE_VISITS).then_some(row as u32));
        }
        Local {
            value,
            slack,
            slopes: slopes.into(),
            curvature: ScoreHessian::Diagonal(Vec::new().into()),
        }
    }

    /// The gradient follows from the coefficients but for rounding. It is computed anew only for a gap
    /// that may be the last.
    fn gap(
        &self,
        solver: &mut IterativeSolver<'_>,
        solve: &Solve<'_>,
        local: &Local,
    ) -> Result<Gap> {
        let implied = izip!(&solver.coefficients, solve.penalty.weights(solver.outputs))
            .map(|(b, (_, l2))| -l2 * b);
        let mut gradient = implied.collect_vec();
        for &(place, centre) in &self.centres {
            gradient[place] =
                (centre - solver.coefficients[place]) / self.looseness[place / solver.outputs];
        }
        let (gap, mut trial) = (solver.gap(solve.penalty, local, &gradient), solve.goal);
        if !trial.is_met(gap.relative(), solver.work) {
            return Ok(gap);
        }
        let gradient = solver.transposed_times(&local.slopes)?;
        Ok(solver.gap(solve.penalty, local, &gradient))
    }

    /// Gives each active row a turn. Returns the slack that it met, and how many entries it read.
    fn epoch(&mut self, coefficients: &mut [f64]) -> Result<(f64, usize)> {
        let (problem, loss, outputs) = (self.problem, self.loss, self.loss.outputs());
        for (place, centre) in &mut self.centres {
            let value = coefficients[*place];
            coefficients[*place] += value - std::mem::replace(centre, value);
        }
        self.active.shuffle(&mut self.rng);
        let [mut scores, mut changes, mut unused] = [(); 3].map(|()| vec![0.0; outputs]);
        let (mut slack, mut entries) = (0.0, self.centres.len() + 1);
        for run in self.active.chunks(FETCHED) {
            problem.context().proceed()?;
            let lines = run.iter().map(|&row| self.rows.line(row as usize)).collect_vec();
            lines.into_iter().for_each(|line| line.fetch());
            dispatch!(problem.context().isa(), _simd => for &row in run {
                let row = row as usize;
                let (line, multipliers) = (self.rows.line(row), &mut self.multipliers[row * outputs..][..outputs]);
                let (target, weight, step) = (problem.target[row], problem.weights[row], self.steps[row]);
                let offset = problem.offset.as_ref().map_or(0.0, |offset| offset[row]);
                scores.iter_mut().for_each(|score| *score = offset);
                line.add_product(coefficients, &mut scores);
                slack += weight * loss.value_and_slack(target, &scores, multipliers).1;
                izip!(&mut scores, &*multipliers).for_each(|(point, multiplier)| *point += step * multiplier);
                loss.envelope(target, step, &mut scores, &mut unused);
                let mut has_moved = false;
                for (change, multiplier, &new) in izip!(&mut changes, multipliers, &scores) {
                    *change = weight * (std::mem::replace(multiplier, new) - new);
                    has_moved |= *change != 0.0;
                }
                if has_moved {
                    line.add_weighted_outer(coefficients, &changes, &self.looseness);
                }
                self.idle[row] = if has_moved { 0 } else { self.idle[row] + 1 };
                entries += line.entries() + 1;
            });
        }
        self.active.retain(|&row| self.idle[row as usize] < IDLE_VISITS);
        Ok((slack, entries))
    }
}
