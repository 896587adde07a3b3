//! Cantoni and Ronchetti's (2001) quasi-likelihood.
//!
//! Each row's Pearson residual is clipped, and its expectation under the fitted family is taken off
//! so that the fit aims at the mean if that family is right.

use itertools::Itertools;

use super::dispersion::Dispersion;
use super::solve::{self, Equations};
use super::{Family, Found, GlmTask, errors, mean_gap};
use crate::error::Result;
use crate::fit::design::Problem;
use crate::fit::options::Inference;
use crate::fit::solve::Iterations;
use crate::numeric::slices::sum_pairs;

pub(super) fn fit(
    task: &GlmTask<'_>,
    delta: f64,
    problem: &mut Problem,
    iterations: &mut Iterations,
) -> Result<Found> {
    let GlmTask { family, targets, trials, .. } = *task;
    let start = solve::start(problem, family, targets, trials)?;
    let equations = Equations { problem, family, delta, targets, trials };
    let (solution, ties) = equations.solve(start, iterations)?;
    let dispersion = match family {
        Family::Gamma => {
            let (ratios, deviation) = (equations.log_ratios(&solution), solution.deviation);
            let ratio = if solution.is_exact { 0.0 } else { deviation * deviation };
            Dispersion { ratio, ..Dispersion::of_gamma(task, problem, &ratios, None, deviation) }
        }
        _ => Dispersion::of_counts(task, problem, &|row| {
            equations.count(row, solution.predictors[row])
        })?,
    };
    let consequence = "The fit then follows the typical target and not the mean; its default errors are widened to take in both. For the mean, leave delta unset";
    let overdispersion = task.overdispersion(problem, dispersion.ratio, consequence);
    let covariance = match task.options.inference {
        Inference::Asymptotic => errors::asymptotic(&equations, &solution)?,
        _ => {
            let gap =
                overdispersion.as_ref().map(|_| mean_gap::gap(&equations, &solution, &dispersion));
            let covariance = errors::robust(&equations, &solution, &dispersion, task.dependence)?;
            let gap = gap.transpose()?.flatten();
            covariance.map(|known| known.widened_by(gap.as_deref()))
        }
    };
    let residuals = || solution.terms.iter().map(|term| term.residual);
    let clipped = residuals().map(|residual| residual.clamp(-delta, delta)).collect_vec();
    Ok(Found {
        covariance,
        dispersion,
        weights: residuals().map(|residual| (delta / residual.abs()).min(1.0)).collect(),
        objective: sum_pairs(&clipped, &problem.weights, |psi, own| own * psi * psi),
        is_exact: solution.is_exact,
        warnings: ties.into_iter().chain(overdispersion).collect(),
        coefficients: solution.coefficients,
    })
}
