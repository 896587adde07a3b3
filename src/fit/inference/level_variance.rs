//! The variance of a factor's small levels, which a sandwich cannot see.
//!
//! A sandwich goes by the rows that the fit accepts. In a small level those may agree by chance,
//! while the rejected ones show how little is known.

use faer::Mat;
use fixedbitset::FixedBitSet;
use itertools::Itertools;

use super::covariance::{Covariance, widened};
use crate::error::listed;
use crate::fit::design::{Level, Levels, Problem};
use crate::fit::robust::{Influence, NORMAL_MAD};
use crate::fit::solve::Iterate;
use crate::fit::warning::{Concern, Warning};
use crate::numeric::weighted_quantile;

/// A half, less the rounding of a sum of weights.
const HALF: f64 = 0.5 - 1e-9;
/// A row this many scales out has next to no say in any of the fits.
const REJECTED: f64 = 4.0;
/// A level of m rows that has lost the fraction f of them gains this times f/m of the variance of
/// its mean, and at most `MOST_GAIN` times it. Set by the coverage of a noisier group of 10 rows.
const GAIN: f64 = 60.0;
const MOST_GAIN: f64 = 2.0;
/// A smaller gain is not worth the median that it takes.
const NEGLIGIBLE_GAIN: f64 = 0.005;

/// Keeps a level's summed curvature above its own sampling noise, which is about sqrt(m)/2. Two rows
/// on either side of Huber's fit have none at all, and the level's error would be unbounded.
pub fn floor_curvatures(problem: &Problem, levels: &Levels, curvatures: &mut [f64]) {
    for level in &levels.all {
        let mean = level.rows.ones().map(|row| problem.weights[row] * curvatures[row]).sum::<f64>()
            * (problem.count / level.count);
        let lacking = 0.5 / level.size.max(1.0).sqrt() - mean;
        if lacking > 0.0 {
            level.rows.ones().for_each(|row| curvatures[row] += lacking);
        }
    }
}

/// The rows that are far from the fit or, if it is exact, off its plane.
pub fn rejected_rows(problem: &Problem, levels: &Levels, solution: &Iterate) -> FixedBitSet {
    if levels.all.is_empty() {
        FixedBitSet::new()
    } else if solution.scale == 0.0 {
        solution.on_plane(problem).iter().positions(|on| !on).collect()
    } else {
        solution.residuals.iter().positions(|r| r.abs() > REJECTED * solution.scale).collect()
    }
}

/// Whether half or more of `level` is among the `rejected` rows.
fn has_broken_down(problem: &Problem, level: &Level, rejected: &FixedBitSet) -> bool {
    let weight: f64 = rejected.intersection(&level.rows).map(|row| problem.weights[row]).sum();
    level.size > 1.0 && weight * problem.count >= HALF * level.count
}

fn broken<'a>(problem: &Problem, levels: &'a Levels, solution: &Iterate) -> Vec<&'a Level> {
    let rejected = rejected_rows(problem, levels, solution);
    levels.all.iter().filter(|level| has_broken_down(problem, level, &rejected)).collect()
}

/// The warning that the fit rejects half or more of some level, if it does.
pub fn local_breakdown(problem: &Problem, levels: &Levels, solution: &Iterate) -> Option<Warning> {
    let broken = broken(problem, levels, solution);
    let which = match broken.len() {
        0 => return None,
        1 => "one level of a factor".to_owned(),
        count => format!("each of {count} factor levels"),
    };
    let names = broken
        .iter()
        .filter_map(|level| level.name.as_ref())
        .map(|name| format!("where {name}"))
        .collect_vec();
    let which =
        if names.is_empty() { which } else { format!("{which} ({})", listed(names.into_iter())) };
    let rows = broken.iter().flat_map(|level| level.rows.ones()).sorted_unstable().dedup();
    let message = format!(
        "half or more of the rows of {which} lie far from the fit, so the data do not settle where the level is. Check those rows, or merge the level with another"
    );
    Some(Warning { rows: rows.collect(), ..Concern::LocalBreakdown.warning(message) })
}

/// The standard error of a level's plain mean, with its residuals taken about the fit.
fn error_of_mean(problem: &Problem, levels: &Levels, level: &Level, solution: &Iterate) -> f64 {
    let length = level.rows.ones().fold(0.0_f64, |length, row| {
        length.hypot(problem.weights[row].sqrt() * solution.residuals[row] / levels.effect(row))
    });
    length * (problem.count / level.count / (level.size - 1.0)).sqrt()
}

/// The standard deviation that a level gains from the rows of it that the fit has set aside.
pub fn of_rejected_rows(
    problem: &Problem,
    levels: &Levels,
    level: &Level,
    solution: &Iterate,
    influence: &Influence,
    rejected: &FixedBitSet,
) -> f64 {
    if has_broken_down(problem, level, rejected) {
        return error_of_mean(problem, levels, level, solution);
    }
    let lost = level
        .rows
        .ones()
        .map(|row| problem.weights[row] * (1.0 - 2.0 * influence.weights[row]).max(0.0));
    let lost = lost.sum::<f64>() * problem.count / level.count;
    let gain = (GAIN * lost / level.size).min(MOST_GAIN);
    if gain < NEGLIGIBLE_GAIN || level.size <= 1.0 {
        return 0.0;
    }
    let mut sizes = (level.rows.ones())
        .map(|row| (solution.residuals[row].abs() / levels.effect(row), problem.weights[row]))
        .collect_vec();
    let deviation = weighted_quantile(&mut sizes, 0.5) / NORMAL_MAD;
    deviation * (gain / (level.size - 1.0)).sqrt()
}

/// The covariance of an exact fit: 0, but for any level that has broken down.
pub fn exact_covariance(problem: &Problem, levels: &Levels, solution: &Iterate) -> Covariance {
    let columns = problem.design.columns();
    let deviations = broken(problem, levels, solution)
        .into_iter()
        .map(|level| (&level.direction[..], error_of_mean(problem, levels, level, solution)));
    Covariance::new(problem, widened(Mat::zeros(columns, columns), deviations))
}
