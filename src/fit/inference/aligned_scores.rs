//! A score test of a factor, which holds where Wald's is too bold.
//!
//! A robust fit lets a small level settle on whichever of its rows agree. Where the target is flat or
//! has two humps, the levels then differ by more than their residuals admit. This test takes the factor
//! out of the fit, and asks by an analysis of variance whether the residuals still differ by level.

use std::ops::Range;

use faer::MatRef;

use crate::error::Result;
use crate::fit::data::Layout;
use crate::fit::design::Problem;
use crate::fit::solve::Iterate;
use crate::numeric::linear_algebra::{Cholesky, dot, times};
use crate::numeric::slices::sum_pairs;

/// Residuals are clipped this many scales beyond the factor's largest effect, which is Huber's
/// constant. So a level that lies far off counts in full, and a wild row counts for no more than that.
const CLIP: f64 = 1.345;

/// For each tested term, its statistic on the scale of Wald's, if it has only factors and several columns.
pub fn statistics(
    problem: &Problem,
    layout: &Layout,
    solution: &Iterate,
) -> Result<Vec<Option<f64>>> {
    let Some(gram) = problem.gram.as_ref().filter(|_| !layout.factors.is_empty()) else {
        return Ok(Vec::new());
    };
    let contrasts = problem.standardization.contrasts();
    let first = usize::from(problem.standardization.intercept);
    let each = layout.tested_blocks().map(|block| match (block.slopes, &block.columns) {
        (None, Range { start, end }) if end - start > 1 => {
            statistic(problem, gram, contrasts.subrows(first + start, end - start), solution)
        }
        _ => Ok(None),
    });
    each.collect()
}

/// Of the hypothesis that these `contrasts` of the coefficients are all 0.
fn statistic(
    problem: &Problem,
    gram: &Cholesky,
    contrasts: MatRef<'_, f64>,
    solution: &Iterate,
) -> Result<Option<f64>> {
    let projections = gram.solve_columns(contrasts.transpose());
    let Some(spread) = Cholesky::definite(&(contrasts * &projections)) else { return Ok(None) };
    let step = times(projections.as_ref(), &spread.solve(times(contrasts, &solution.coefficients)));
    let effects = problem.design.times(&step)?;
    let reach = effects.iter().fold(0.0, |most, own| own.abs().max(most)) + CLIP * solution.scale;
    let scores = problem.by_row(&effects, &solution.residuals, |effect, residual| {
        ((effect - residual) / reach).clamp(-1.0, 1.0)
    });
    let weighted = problem.by_row(&scores, &problem.weights, |score, own| score * own);
    let fitted = gram.solve(problem.design.transposed_times(&weighted)?);
    let of_term = times(contrasts, &fitted);
    let between = dot(&of_term, &spread.solve(of_term.clone()));
    let left = problem.by_row(&scores, &problem.design.times(&fitted)?, |score, fit| score - fit);
    let within = sum_pairs(&left, &problem.weights, |left, own| own * left * left);
    Ok(Some(between / within * problem.effective_degrees()).filter(|own| own.is_finite()))
}
