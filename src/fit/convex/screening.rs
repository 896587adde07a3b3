//! Exact minima of piecewise linear losses, from the few rows that decide them.
//!
//! Only rows near a kink have a slope in doubt (Portnoy and Koenker 1997). With many rows, Newton's
//! method on a rounded loss shows which those are. The interior-point method gets just them, and
//! the rest are checked afterwards.

use itertools::{Itertools, izip};

use super::interior_point::Program;
use super::{Minimum, Objective, newton};
use crate::error::Result;
use crate::fit::iterations::Iterations;
use crate::loss::pointwise::Kinks;
use crate::numeric::{Buffer, median, ranked};

pub(super) fn minimise(
    objective: Objective<'_>,
    kinks: Kinks,
    mut start: Vec<f64>,
    iterations: &mut Iterations,
) -> Result<Minimum> {
    let Objective { problem, penalty, .. } = objective;
    let (rows, columns) = (problem.design.rows(), problem.design.columns());
    let band = (60 * columns).max(rows / 64).max(400);
    if rows > 4 * band
        && let Some(minimum) = screened(objective, kinks, &mut start, band, iterations)?
    {
        return Ok(minimum);
    }
    let size = median(&mut distances(objective, kinks, &start)?).max(problem.basis.resolution);
    let outcome = Program { problem, kinks, penalty, tilt: &objective.origin() }
        .solve(start, size, iterations)?;
    if !outcome.solved && iterations.converged() {
        iterations
            .give_up("the duality gap had not closed; the features may be too badly conditioned")?;
    }
    Ok(Minimum { slopes: outcome.slopes.into(), ..objective.at(outcome.coefficients)? })
}

/// How far each row's fitted value is from its nearest kink.
fn distances(objective: Objective<'_>, kinks: Kinks, coefficients: &[f64]) -> Result<Buffer<f64>> {
    let problem = objective.problem;
    let fitted = problem.design.times(coefficients)?;
    Ok(problem.by_row(&fitted[..problem.design.rows()], &problem.target, |fitted, target| {
        kinks.against(target).fold(f64::INFINITY, |least, kink| least.min((fitted - kink.at).abs()))
    }))
}

/// About the distance within which `count` of the rows lie, from a sample of them.
fn reach(distances: &[f64], count: usize) -> f64 {
    let stride = (count / 200) | 1;
    let mut sample = distances.iter().step_by(stride).copied().collect_vec();
    let rank = (count / stride).min(sample.len() - 1);
    ranked(&mut sample, rank)
}

/// `None` if the rows could not be narrowed down, as when most of them tie.
fn screened(
    objective: Objective<'_>,
    kinks: Kinks,
    start: &mut Vec<f64>,
    band: usize,
    iterations: &mut Iterations,
) -> Result<Option<Minimum>> {
    let Objective { problem, penalty, .. } = objective;
    let (design, rows) = (&problem.design, problem.design.rows());
    let (mut near, mut width) = (distances(objective, kinks, start)?, f64::INFINITY);
    // A start other than the origin is the minimum of a similar problem, and needs less rounding.
    let mut share = if start.iter().all(|&b| b == 0.0) { rows / 2 } else { (rows / 12).max(band) };
    // The rounding narrows until it holds about `band` rows.
    for _ in 0..40 {
        let next = reach(&near, share);
        if next <= 1e3 * problem.basis.noise(start).arithmetic {
            return Ok(None);
        }
        if share == band && next > 0.7 * width {
            break;
        }
        width = next;
        drop(near);
        let tolerance = share as f64 / rows as f64 * if share == band { 0.1 } else { 0.5 };
        let rounded = Objective { loss: &kinks.rounded(width)?, ..objective };
        *start = newton::minimise(
            rounded,
            start.clone(),
            tolerance,
            30,
            &mut Iterations::tentative(problem.context()),
        )?
        .0;
        near = distances(objective, kinks, start)?;
        if reach(&near, share) > 0.3 * width {
            share = (share / 6).max(band);
        }
    }

    let slopes = objective.at(start.clone())?.slopes;
    let (mut doubtful, mut limit) = (vec![false; rows], reach(&near, band + band / 4));
    for _ in 0..6 {
        izip!(&mut doubtful, &near)
            .for_each(|(doubtful, distance)| *doubtful |= *distance <= limit);
        let chosen = doubtful.iter().positions(|&doubtful| doubtful).collect_vec();
        if chosen.len() > rows / 2 {
            break;
        }
        let mut held = slopes.clone();
        chosen.iter().for_each(|&row| held[row] = 0.0);
        let few = problem
            .select_rows(&chosen, chosen.iter().map(|&row| problem.weights[row]).collect())?;
        let program =
            Program { problem: &few, kinks, penalty, tilt: &design.transposed_times(&held)? };
        // With too few rows the program is unbounded, and fails. That is no failure of the fit.
        let outcome = program.solve(
            start.clone(),
            limit / 2.0,
            &mut Iterations::inner(50, problem.context()),
        );
        problem.context().proceed()?;
        let Some(outcome) = outcome.ok().filter(|outcome| outcome.solved) else {
            limit = reach(&near, 3 * chosen.len());
            continue;
        };
        let mut minimum = objective.at(outcome.coefficients)?;
        if !iterations.take()? {
            return Ok(Some(minimum));
        }
        let crossed = (0..rows)
            .filter(|&row| !doubtful[row] && minimum.slopes[row] != slopes[row])
            .collect_vec();
        if crossed.is_empty() {
            izip!(chosen, outcome.slopes).for_each(|(row, slope)| minimum.slopes[row] = slope);
            return Ok(Some(minimum));
        }
        crossed.into_iter().for_each(|row| doubtful[row] = true);
    }
    Ok(None)
}
