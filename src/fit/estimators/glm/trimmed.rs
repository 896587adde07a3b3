//! The classical fit to the rows that a robust start keeps.
//!
//! Clipping every residual aims at the mean only if the family is exactly right, and real amounts and
//! counts have longer tails. So the robust fit only finds the outliers. It gives no say to rows that
//! are far out in the features, where one row can bend any fit to itself.

use itertools::{Itertools, izip};

use super::classical::{Classical, GlmPoint};
use super::dispersion::Dispersion;
use super::solve::{LEAST_DEVIATION, SPREAD, without_penalty};
use super::{Family, Found, GlmTask};
use crate::error::{Reason, Result, rounded};
use crate::fit::design::{Problem, spread_sample};
use crate::fit::solve::Iterations;
use crate::fit::solve::ties::Spread;
use crate::fit::warning::{Concern, Warning};
use crate::numeric::linear_algebra::dot;
use crate::numeric::{Buffer, weighted_quantile};

/// Beside an exact fit, two rows that are left out are still wild values.
const LEFT_OUT: Spread = Spread { rows: 2.5, ..SPREAD };
/// A feature is far out if it lies this many times the span of its first and last deciles beyond
/// them, which is nine standard deviations of a normal.
const FENCE: f64 = 3.0;
/// The deciles are read from so many rows.
const SAMPLE: usize = 512;
/// In the start, a row's say falls as the square of its deviance residual beyond this many scales.
/// That bounds its pull, and leaves 99% of normal rows their whole say.
const CLIP: f64 = 2.5;
/// The start has settled when no residual changes by this fraction of itself, or of where it is clipped.
const SETTLED: f64 = 0.05;
/// The most rounds of reweighting, and the Newton steps in each. The start need only be rough.
const MOST_ROUNDS: usize = 12;
const STEPS_A_ROUND: u32 = 2;
/// The most times that rows are let back in.
const MOST_REFITS: usize = 5;
/// More of the rows than this are no outliers, but a sign that the family is wrong.
const MOST_LEFT_OUT: f64 = 0.25;
/// Leaving rows out is remarked on if it moves the mean by more than this fraction.
const REMARKABLE_SHIFT: f64 = 0.1;

/// A classical fit, with each row's say in it and its distance from it.
struct Trimmed {
    point: GlmPoint,
    says: Vec<f64>,
    dispersion: Dispersion,
    iterations: Iterations,
}

pub(super) fn fit(
    task: &GlmTask<'_>,
    mut model: Classical<'_>,
    iterations: &mut Iterations,
) -> Result<Found> {
    let everyone = || Buffer::filled(task.targets.len(), 1.0).into_vec();
    let trimmed = match without_outliers(task, &mut model, iterations) {
        Ok(trimmed) => trimmed,
        // The rows that are left may have no minimum, as when they are all 0, while all of them have one.
        Err(error)
            if matches!(
                error.reason(),
                Reason::NoMinimum | Reason::NotConverged | Reason::Overflow
            ) =>
        {
            None
        }
        Err(error) => return Err(error),
    };
    let Trimmed { point, says, dispersion, iterations: taken } = match trimmed {
        Some(trimmed) => trimmed,
        None => {
            let start = model.start(&everyone())?.coefficients;
            refit(&mut model, everyone(), &start, iterations).map_err(without_penalty)?
        }
    };
    iterations.absorb(&taken);

    let (covariance, ratio) = model.covariance(&point, &says)?;
    let is_exact = is_exact(task, &model, &point, &says);
    let consequence = "The fit still estimates the mean, and its default errors allow for that";
    let overdispersion =
        task.overdispersion(model.problem, ratio, consequence).filter(|_| !model.has_precision());
    let shift = shift_of_mean(task, &says, [model.mean(&says), model.mean(&everyone())]);
    Ok(Found {
        coefficients: point.coefficients,
        covariance,
        dispersion: Dispersion { ratio: if is_exact { 0.0 } else { ratio }, ..dispersion },
        weights: says,
        objective: point.objective,
        is_exact,
        warnings: overdispersion.into_iter().chain(shift).collect(),
    })
}

/// `None` if the rows that would be left out are too many to be outliers.
fn without_outliers(
    task: &GlmTask<'_>,
    model: &mut Classical<'_>,
    iterations: &Iterations,
) -> Result<Option<Trimmed>> {
    let mut trimmed = {
        let (start, mut says) = robust_start(task, model)?;
        let dispersion = model.judge(&start, &says)?;
        izip!(0.., &mut says).for_each(|(row, say)| *say = dispersion.is_within(row).into());
        drop((dispersion, start.predictors));
        refit(model, says, &start.coefficients, iterations)?
    };
    // A row stays out only if the fit to the others rejects it too. That fit follows the mean, which
    // in a long tail lies above the start.
    for _ in 0..MOST_REFITS {
        let within = |(row, say): (usize, &f64)| say.max(trimmed.dispersion.is_within(row).into());
        let says = trimmed.says.iter().enumerate().map(within);
        let says = Buffer::collect(says.len(), says).into_vec();
        if says == trimmed.says {
            break;
        }
        drop((trimmed.says, trimmed.dispersion, trimmed.point.predictors));
        trimmed = refit(model, says, &trimmed.point.coefficients, iterations)?;
    }
    let left_out = 1.0 - dot(&trimmed.says, &model.problem.weights);
    // Where most amounts tie, the others are their spread. One wild value beside an exact curve is not.
    let is_tied = || {
        LEFT_OUT.is_shown_by(left_out * model.problem.count, model.problem.count)
            && is_exact(task, model, &trimmed.point, &trimmed.says)
    };
    Ok((left_out <= MOST_LEFT_OUT && !is_tied()).then_some(trimmed))
}

fn refit(
    model: &mut Classical<'_>,
    says: Vec<f64>,
    start: &[f64],
    iterations: &Iterations,
) -> Result<Trimmed> {
    let mut iterations = iterations.sibling();
    let point = model.settle(&says, start, &mut iterations)?;
    Ok(Trimmed { dispersion: model.judge(&point, &says)?, point, says, iterations })
}

/// An M-estimate on the deviance, with each row's say in it.
fn robust_start(task: &GlmTask<'_>, model: &mut Classical<'_>) -> Result<(GlmPoint, Vec<f64>)> {
    let (context, mut near) = (model.problem.context().clone(), near_rows(model.problem));
    // The far rows may be all that sets some columns apart.
    let mut point = model.start(&near).or_else(|_| {
        near.fill(1.0);
        model.start(&near)
    })?;
    if task.family == Family::Binomial {
        point = model.solve(&near, &point.coefficients, &mut Iterations::tentative(&context))?;
        // A 0 or a 1 has a bounded pull already. With less say for the surprising ones, a rare event
        // would soon have none.
        if task.trials.iter().all(|&trials| trials == 1.0) {
            return Ok((point, near));
        }
    }
    let (mut says, mut deviances) = (near.clone(), model.deviances(&point.predictors));
    for _ in 0..MOST_ROUNDS {
        let scale = model.scale(&deviances);
        for (say, near, deviance) in izip!(&mut says, &near, &deviances) {
            *say = near * (CLIP * scale / deviance).powi(2).min(1.0);
        }
        drop(point.predictors);
        let steps = &mut Iterations::inner(STEPS_A_ROUND, &context);
        point = model.solve(&says, &point.coefficients, steps)?;
        let before = std::mem::replace(&mut deviances, model.deviances(&point.predictors));
        let mut moves = izip!(&says, &before, &deviances).filter(|(say, ..)| **say > 0.0);
        if moves.all(|(_, old, new)| (new - old).abs() <= SETTLED * (CLIP * scale).max(*new)) {
            break;
        }
    }
    Ok((point, says))
}

/// 0 for each row that is far out in some feature, and 1 for the others.
fn near_rows(problem: &Problem) -> Vec<f64> {
    let design = &problem.design;
    let fences = (0..design.columns()).map(|column| {
        let sample = spread_sample(design.rows(), SAMPLE)
            .map(|row| (design.get(row, column), problem.weights[row]));
        let mut sample = sample.collect_vec();
        let [low, high] = [0.1, 0.9].map(|fraction| weighted_quantile(&mut sample, fraction));
        // A column that is mostly one value, such as a rare level's, has no scale to be far by.
        let reach = if high > low { FENCE * (high - low) } else { f64::INFINITY };
        low - reach..=high + reach
    });
    let (fences, mut near) = (fences.collect_vec(), vec![1.0; design.rows()]);
    design.visit_columns(|rows, column, entries| {
        izip!(&mut near[rows.start..], entries)
            .for_each(|(near, x)| *near *= f64::from(fences[column].contains(x)));
    });
    near
}

/// Whether the amounts that have a say lie on the fit, up to rounding.
fn is_exact(task: &GlmTask<'_>, model: &Classical<'_>, point: &GlmPoint, says: &[f64]) -> bool {
    let rounding = LEAST_DEVIATION + model.problem.noise(&point.coefficients).total;
    let is_on = |(target, predictor, say): (&f64, &f64, &f64)| {
        *say == 0.0 || (target.ln() - predictor).abs() <= rounding
    };
    task.family == Family::Gamma && izip!(task.targets, &point.predictors, says).all(is_on)
}

/// The warning that the rows with no say hold much of the total, from the mean without them and with them.
fn shift_of_mean(task: &GlmTask<'_>, says: &[f64], [kept, all]: [f64; 2]) -> Option<Warning> {
    ((all - kept).abs() > REMARKABLE_SHIFT * kept).then(|| {
        let rows = says.iter().positions(|&say| say == 0.0).collect_vec();
        let message = format!(
            "the targets' mean is {} with the outliers, and {} without them, which is what the fit estimates. If they are real, use penalized with the loss {}",
            rounded(all),
            rounded(kept),
            task.family.loss().name()
        );
        Warning { rows, ..Concern::MeanDiffers.warning(message) }
    })
}
