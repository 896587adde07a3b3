//! Getting the rare levels of a factor right.
//!
//! A level's few rows barely move the S-estimate's objective, so the search may leave its
//! coefficient on one of its outliers, or miss its rows altogether. Each level is tried on its own.

use itertools::{Itertools, izip};

use super::bisquare;
use crate::error::Result;
use crate::fit::basis::Basis;
use crate::fit::problem::Problem;
use crate::fit::rows::Rows;
use crate::fit::scale::BREAKDOWN_C;
use crate::fit::solution::Solution;
use crate::numeric::dense::add_scaled;

/// For each level, the working coefficients that raise its rows and no others.
///
/// A level is the rarer value of a column that has two. The level that a factor's columns leave out
/// is the rows at which a run of mutually exclusive columns are all low.
pub(super) fn directions(rows: &Rows<'_>, basis: &Basis) -> Vec<Vec<f64>> {
    let Some(features) = &rows.data.features else { return Vec::new() };
    let (width, columns, first) =
        (basis.features.len(), rows.coefficient_count(), usize::from(basis.intercept));
    let unit_vector = |index: usize, value: f64| {
        (0..columns).map(|column| if column == index { value } else { 0.0 }).collect_vec()
    };
    let mut directions = Vec::new();
    let (mut covered, mut left_out, mut run) =
        (vec![false; rows.kept.len()], unit_vector(0, 1.0), 0);
    for (column, axis) in basis.features.iter().enumerate() {
        let values = || rows.kept.iter().map(|row| features.get(row * width + column));
        let Ok(other) = values().filter(|&value| value != axis.center).all_equal_value() else {
            continue;
        };
        directions.push(unit_vector(first + column, 1.0));
        if !basis.intercept {
            continue;
        }
        let (low, high) = (other.min(axis.center), other.max(axis.center));
        if izip!(values(), &covered).any(|(value, &covered)| covered && value == high) {
            directions.extend((run > 1).then_some(left_out));
            (covered, left_out, run) = (vec![false; rows.kept.len()], unit_vector(0, 1.0), 0);
        }
        izip!(values(), &mut covered).for_each(|(value, covered)| *covered |= value == high);
        left_out[0] -= (axis.center - low) / (high - low);
        left_out[first + column] -= axis.unit / (high - low);
        run += 1;
    }
    directions.extend((run > 1).then_some(left_out));
    directions.into_iter().map(|direction| basis.whitened(direction)).collect()
}

/// Coefficients with some levels moved onto rows that `solution` rejects, if that lowers the loss.
pub(super) fn improve(
    problem: &Problem,
    directions: &[Vec<f64>],
    solution: &Solution,
) -> Result<Option<Vec<f64>>> {
    const MOST_TRIES: usize = 24;
    let scale = solution.scale.max(64.0 * problem.basis.noise(&solution.coefficients).total);
    let mut moved: Option<Solution> = None;
    for direction in directions {
        let (effects, at) = (problem.design.times(direction)?, moved.as_ref().unwrap_or(solution));
        let level = effects.iter().positions(|effect| effect.abs() > 1e-6).collect_vec();
        let loss = |step: f64| {
            level
                .iter()
                .map(|&row| {
                    problem.weights[row]
                        * bisquare((at.residuals[row] + step * effects[row]) / scale)
                })
                .sum::<f64>()
        };
        let rejected = level.iter().filter(|&&row| at.residuals[row].abs() > BREAKDOWN_C * scale);
        let steps = rejected
            .map(|&row| -at.residuals[row] / effects[row])
            .sorted_by(f64::total_cmp)
            .collect_vec();
        let tries = steps
            .iter()
            .step_by(steps.len().div_ceil(MOST_TRIES).max(1))
            .map(|&step| (loss(step), step));
        if let Some((_, step)) = tries
            .min_by(|a, b| a.0.total_cmp(&b.0))
            .filter(|best| best.0 < loss(0.0) * (1.0 - 1e-6))
        {
            let at = moved.get_or_insert_with(|| solution.clone());
            add_scaled(&mut at.coefficients, step, direction);
            at.residuals = problem.residuals(&at.coefficients)?;
        }
    }
    Ok(moved.map(|moved| moved.coefficients))
}
