//! The MM-estimate (Yohai 1987): an S-estimate for its breakdown point, then an M-step for efficiency.

mod basins;
mod cell_slopes;
mod halves;
mod narrow;
mod ordered_rows;
mod rare_levels;
mod schedule;
mod search;
mod strata;
mod wide;

use itertools::{Itertools, izip};

use super::cost::DesignSize;
use super::grouped::GroupedProcedure;
use super::reweighted::Reweighted;
use super::{Estimate, Footprint, Procedure};
use crate::error::Result;
use crate::fit::data::{Data, Rows};
use crate::fit::design::{Levels, Leverage, Problem, too_wild};
use crate::fit::inference::{Dependence, Errors, Yardstick, asymptotic, mean_effect};
use crate::fit::model::Model;
use crate::fit::options::Options;
use crate::fit::robust::{Chi, ScaleRule};
use crate::fit::solve::{Iterate, Iterations, irls, ties};
use crate::fit::warning::{Concern, Warning};
use crate::loss::{PointwiseLoss, TukeyBiweight};
use crate::numeric::{Context, Cost};
use strata::Strata;

/// The bisquare constant for 95% efficiency at normal errors.
pub const EFFICIENT_C: f64 = 4.685_061;
/// The efficiency of the S-scale, against the standard deviation at normal errors.
pub const SCALE_EFFICIENCY: f64 = 0.54;
/// Each round moves every level that gains by it, so a few rounds are the most that is seen.
const MOST_LEVEL_ROUNDS: usize = 16;
/// A minimum is a rival if its scale is within this fraction of the least, and within about two of
/// the scale's own standard errors.
const RIVAL_MARGIN: f64 = 0.03;
/// The search can leave a minimum's scale too high by about this fraction.
const UNSETTLED: f64 = 0.01;
/// A rival is reported if it moves a coefficient by this many standard errors, out of its interval.
const RIVAL_DISTANCE: f64 = 2.0;

pub struct MmEstimator;

impl Procedure for MmEstimator {
    fn check(&self, data: &Data<'_>, options: &Options) -> Result<()> {
        Dependence::check(data, options)
    }

    fn grouped(&self) -> Option<&dyn GroupedProcedure> {
        Some(self)
    }

    fn cost(&self, shape: DesignSize) -> Result<Cost> {
        shape.require_solvable()?;
        let DesignSize { rows, columns } = shape;
        let nanoseconds = 40.0 * shape.least_squares() + search::nanoseconds(shape);
        // It holds its sample and its candidates' residuals, and each task a part of that.
        let sample = rows.min(search::sample_size(columns as usize) as f64);
        let bytes = |vectors| 8.0 * sample * (Footprint::ONE_DESIGN * columns + vectors);
        let cost = shape
            .cost(nanoseconds, Footprint::IRLS)
            .plus_bytes(bytes(200.0) + narrow::bytes(shape));
        Ok(Cost { bytes_a_thread: bytes(60.0), ..cost })
    }

    fn solve(
        &self,
        rows: &Rows<'_>,
        options: &Options,
        iterations: &mut Iterations,
        context: &Context,
    ) -> Result<Estimate> {
        let dependence = &Dependence::new(rows, options)?;
        let problem = &Problem::equivariant(rows, Leverage::Resisted, context)?;
        let (loss, levels) =
            (&TukeyBiweight::new(EFFICIENT_C)?.into(), &Levels::find(rows, problem));
        let (initial, rivals) =
            s_estimate(problem, levels, &Strata::new(rows), options.seed, iterations)?;
        let columns = problem.design.columns() as f64;
        let floored = &ties::with_floor(rows, problem, options, columns, |floor| {
            match initial.scale.max(floor) {
                0.0 => Ok(initial.clone()),
                scale => m_step(problem, loss, initial.coefficients.clone(), scale, iterations),
            }
        })?;
        let solution = &floored.solution;
        let initial = Some(&initial).filter(|initial| initial.scale == solution.scale);
        // The S-scale's own equation allows for the degrees of freedom.
        let errors = Errors {
            center: 0.0,
            deviation: solution.scale,
            inflation: 1.0,
            efficiency: SCALE_EFFICIENCY,
        };
        let yardstick = Yardstick::SScale;
        let mut estimate = Reweighted {
            problem,
            loss,
            floored,
            initial,
            errors,
            yardstick,
            levels,
            layout: rows.layout,
            dependence,
        }
        .estimate(options, |influence| asymptotic::croux(problem, influence, solution, initial))?;
        for rival in rivals {
            let (scale, mut count) =
                (rival.scale.max(floored.floor), Iterations::tentative(context));
            let Ok(other) = m_step(problem, loss, rival.coefficients, scale, &mut count) else {
                continue;
            };
            if let Some(warning) = rivalry(problem, &estimate.model, solution, &other) {
                estimate.warnings.push(warning);
                break;
            }
        }
        let mean = mean_effect::warning(rows, problem, &estimate.model, solution)?;
        estimate.warnings.extend(mean);
        context.proceed()?;
        Ok(estimate)
    }
}

fn m_step(
    problem: &Problem,
    loss: &PointwiseLoss,
    start: Vec<f64>,
    scale: f64,
    iterations: &mut Iterations,
) -> Result<Iterate> {
    irls::solve(problem, loss, ScaleRule::Fixed(scale), 0.0, start, iterations)
}

/// The coefficients whose residuals have the least scale, and other minima that come close to it.
fn s_estimate(
    problem: &Problem,
    levels: &Levels,
    strata: &Strata,
    seed: u64,
    iterations: &mut Iterations,
) -> Result<(Iterate, Vec<Iterate>)> {
    let chi = Chi::loss();
    let refine = |start| -> Result<(Iterate, bool)> {
        let mut count = Iterations::tentative(problem.context());
        let mut solution = irls::solve(problem, chi, problem.s_scale(), 0.0, start, &mut count)?;
        for _ in 0..MOST_LEVEL_ROUNDS {
            let better = cell_slopes::improve(problem, strata, &solution)
                .or_else(|| rare_levels::improve(problem, levels, &solution));
            let Some(better) = better else { break };
            count = Iterations::tentative(problem.context());
            solution = irls::solve(problem, chi, problem.s_scale(), 0.0, better, &mut count)?;
        }
        // With just half of the rows on a plane, every scale below the others' distance solves its
        // equation there, and iterating only creeps towards the least, which is 0.
        if !count.converged()
            && let Some(exact) =
                solution.exact_fit_within(problem, problem.s_scale(), solution.scale)?
        {
            return Ok((exact, true));
        }
        Ok((solution, count.converged()))
    };
    let mut starts = search::promising_starts(problem, strata, seed)?;
    let is_final = problem.design.rows() <= search::sample_size(problem.design.columns())
        && levels.all.is_empty()
        && strata.with_slopes().next().is_none();
    if let Some(least) = starts.first().map(|best| best.scale).filter(|_| is_final) {
        starts.retain(|start| start.scale <= least * (1.0 + RIVAL_MARGIN + UNSETTLED));
    }
    // A start that follows rows near the limits of float64 overflows, and is simply not the answer.
    let finalists = starts.into_iter().flat_map(|start| refine(start.coefficients));
    let mut finalists = finalists.sorted_by(|a, b| a.0.scale.total_cmp(&b.0.scale));
    problem.context().proceed()?;
    let (best, converged) = finalists.next().ok_or_else(too_wild)?;
    if !converged {
        iterations.give_up("the S-estimate that starts it was still moving")?;
    }
    let most = best.scale * (1.0 + RIVAL_MARGIN.min(2.0 / problem.count.sqrt()));
    let rivals = finalists.map(|(rival, _)| rival).filter(|rival| rival.scale < most).collect();
    Ok((best, rivals))
}

/// The warning that `other` would lead to a different conclusion from `chosen`, if it would.
fn rivalry(problem: &Problem, ours: &Model, chosen: &Iterate, other: &Iterate) -> Option<Warning> {
    let theirs = Model::linear(problem.standardization.original(&other.coefficients));
    let intercept = problem.standardization.intercept.then_some(ours.intercept - theirs.intercept);
    let slopes =
        izip!(&ours.coefficients, &theirs.coefficients).map(|(ours, theirs)| ours - theirs);
    let distance =
        izip!(intercept.into_iter().chain(slopes), ours.standard_errors(intercept.is_some()))
            .fold(0.0, |most, (change, error)| (change.abs() / error).max(most));
    (distance > RIVAL_DISTANCE).then(|| {
        let rejects = |solution: &Iterate, row: usize| {
            solution.residuals[row].abs() > EFFICIENT_C * solution.scale
        };
        let disputed =
            (0..problem.design.rows()).filter(|&row| rejects(chosen, row) != rejects(other, row));
        let message = format!(
            "another fit is nearly as good, with a scale {:.1}% larger, yet it differs by {distance:.1} standard errors in a coefficient. The data do not settle which rows are the outliers",
            100.0 * (other.scale / chosen.scale - 1.0)
        );
        Warning { rows: disputed.collect(), ..Concern::RivalMinimum.warning(message) }
    })
}
