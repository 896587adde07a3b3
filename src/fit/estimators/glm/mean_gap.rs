//! How far overdispersed counts' mean lies from the fit.
//!
//! The fit corrects for the skew of its own family. Counts that vary more are more skewed, so it ends
//! up nearer their median, and the more so the larger they are. Its errors must take that gap in, or
//! with enough rows its intervals would never hold the mean.

use itertools::{Itertools, izip};

use super::dispersion::Dispersion;
use super::solve::{Equations, Solution};
use crate::error::Result;
use crate::numeric::linear_algebra::{add_scaled, dot};

/// Fisher's scoring from so near a start has converged well within this many steps.
const STEPS: usize = 6;
/// No step shifts the linear predictors by more than about this.
const LONGEST_STEP: f64 = 1.0;

/// The change of the coefficients that takes the fit to the mean of the rows that are not outliers.
/// It only shifts and stretches the linear predictor, and each as far as chance cannot explain.
pub fn gap(
    equations: &Equations<'_>,
    solution: &Solution,
    dispersion: &Dispersion,
) -> Result<Option<Vec<f64>>> {
    let (problem, coefficients) = (equations.problem, &solution.coefficients);
    let Some(gram) = &problem.gram else { return Ok(None) };
    let raise_all = gram.solve(problem.design.transposed_times(&problem.weights)?);
    let (ones, mut linear) =
        (problem.design.times(&raise_all)?, problem.design.times(coefficients)?);
    let rows = (0..equations.targets.len()).filter(|&row| dispersion.is_within(row)).collect_vec();
    let weight = |row: usize| problem.count * problem.weights[row] / dispersion.inflations[row];

    // The stretch is about the point at which it is uncorrelated with the shift.
    let informations = rows
        .iter()
        .map(|&row| weight(row) * solution.terms[row].factor.powi(2) * ones[row])
        .collect_vec();
    let total =
        |values: &[f64]| dot(&informations, &rows.iter().map(|&row| values[row]).collect_vec());
    let pivot = total(&linear) / total(&ones);
    add_scaled(&mut linear, -pivot, &ones);

    let (mut amounts, mut variances) = ([0.0; 2], [f64::INFINITY; 2]);
    for _ in 0..STEPS {
        problem.context().proceed()?;
        let (mut scores, mut informations) = ([0.0; 2], [0.0; 2]);
        for &row in &rows {
            let along = [ones[row], linear[row]];
            let count = equations.count(row, solution.predictors[row] + dot(&amounts, &along));
            for (score, information, x) in izip!(&mut scores, &mut informations, along) {
                *score += weight(row) * x * count.sign * (count.observed - count.mean);
                *information += weight(row) * x * x * count.variance();
            }
        }
        for (amount, variance, score, information) in
            izip!(&mut amounts, &mut variances, scores, informations)
        {
            *variance = information.recip();
            *amount += if information > 0.0 {
                (score / information).clamp(-LONGEST_STEP, LONGEST_STEP)
            } else {
                0.0
            };
        }
    }
    let [shift, stretch] =
        [0, 1].map(|j| (amounts[j].powi(2) - variances[j]).max(0.0).sqrt().copysign(amounts[j]));
    let gap = izip!(coefficients, raise_all)
        .map(|(b, one)| stretch * b + (shift - stretch * pivot) * one);
    Ok(Some(gap.collect_vec()).filter(|gap| gap.iter().all(|part| part.is_finite())))
}
