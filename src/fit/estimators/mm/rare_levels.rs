//! Getting the rare levels of a factor right.
//!
//! A level's few rows barely move the S-estimate's objective, so the search may leave its
//! coefficient on one of its outliers, or miss its rows altogether. Each level is tried on its own.

use itertools::{Itertools, izip};

use crate::fit::design::{Levels, Problem};
use crate::fit::robust::{BREAKDOWN_C, Chi};
use crate::fit::solve::Iterate;
use crate::loss::pointwise::Span;
use crate::numeric::linear_algebra::add_scaled;

/// Under an exact fit, a row this many times the noise from it counts as rejected.
const NOISE_MARGIN: f64 = 64.0;
/// How many of a level's rejected rows it is moved onto. They are spread over their range.
const MOST_TRIES: usize = 24;
/// Losses that differ by less than this fraction are equal, as far as the solver has converged.
pub const EQUAL: f64 = 1e-6;

/// The scale that rows are judged by, which is positive under an exact fit too.
pub fn judging_scale(problem: &Problem, solution: &Iterate) -> f64 {
    solution.scale.max(NOISE_MARGIN * problem.noise(&solution.coefficients).total)
}

/// What rows with these `residuals` add to the S-estimate's loss.
pub fn loss_of(problem: &Problem, residuals: &[f64], weights: &[f64], scale: f64) -> f64 {
    let (zeros, factor) = (vec![0.0; weights.len()], scale.recip());
    let scaled = residuals.iter().map(|r| r * factor).collect_vec();
    let span = Span { weight: bytemuck::cast_slice(weights), ..Span::new(&scaled, &zeros) };
    Chi::loss().run(problem.context().isa(), span).sum
}

/// Coefficients with some levels moved onto rows that `solution` rejects, if that lowers the loss.
/// Of equally good places a level takes the lowest, so that the order of the rows does not decide.
pub fn improve(problem: &Problem, levels: &Levels, solution: &Iterate) -> Option<Vec<f64>> {
    let scale = judging_scale(problem, solution);
    let mut moved: Option<Iterate> = None;
    for level in &levels.all {
        let at = moved.as_ref().unwrap_or(solution);
        let members = level.rows.ones().map(|row| (row, levels.effect(row))).collect_vec();
        let (residuals, effects, own): (Vec<_>, Vec<_>, Vec<_>) = members
            .iter()
            .map(|&(row, effect)| (at.residuals[row], effect, problem.weights[row]))
            .collect();
        let loss = |step: f64| {
            let moved = izip!(&residuals, &effects).map(|(r, effect)| r + step * effect);
            loss_of(problem, &moved.collect_vec(), &own, scale)
        };
        let steps = members
            .iter()
            .filter(|&&(row, _)| at.residuals[row].abs() > BREAKDOWN_C * scale)
            .map(|&(row, effect)| -at.residuals[row] / effect)
            .sorted_by(f64::total_cmp)
            .collect_vec();
        let tries = steps
            .iter()
            .step_by(steps.len().div_ceil(MOST_TRIES).max(1))
            .map(|&step| (loss(step), step));
        let lower = |a: (f64, f64), b: (f64, f64)| if b.0 < a.0 * (1.0 - EQUAL) { b } else { a };
        let gains = |&(there, step): &(f64, f64)| {
            there < loss(0.0) * if step < 0.0 { 1.0 + EQUAL } else { 1.0 - EQUAL }
        };
        if let Some((_, step)) = tries.reduce(lower).filter(gains) {
            let at = moved.get_or_insert_with(|| solution.clone());
            add_scaled(&mut at.coefficients, step, &level.direction);
            members.iter().for_each(|&(row, effect)| at.residuals[row] += step * effect);
        }
    }
    moved.map(|moved| moved.coefficients)
}
