//! What a Cox model reports besides its coefficients.

use faer::Mat;
use itertools::{Itertools, izip};

use crate::error::Result;
use crate::fit::design::Problem;
use crate::fit::estimators::Estimate;
use crate::fit::estimators::estimate::model_with_errors;
use crate::fit::inference::{Covariance, Dependence, Errors, NORMAL_DEGREES};
use crate::fit::solve::iterative::cohort;
use crate::loss::Cox;
use crate::loss::per_row::{Cohort, SampleDerivatives};
use crate::numeric::linear_algebra::{Cholesky, invert_upper};

/// Gives `estimate` its martingale residuals and, for a `dependence` of the rows, its errors.
pub fn describe(
    estimate: &mut Estimate,
    problem: &Problem,
    loss: Cox,
    coefficients: &[f64],
    dependence: Option<&Dependence>,
) -> Result<()> {
    let cohort = cohort(problem, loss, &problem.scores(coefficients)?);
    let mut slopes = vec![0.0; problem.design.rows()];
    cohort.gradient(&mut slopes);
    let residuals =
        izip!(slopes, &problem.weights).map(|(slope, weight)| -slope / (weight * problem.count));
    (estimate.residuals, estimate.reports_intercept) = (Some(residuals.collect()), false);
    if let Some(dependence) = dependence {
        let covariance = covariance(problem, &cohort, dependence)?;
        let why_not = "the events do not determine every coefficient";
        let (model, warning) =
            model_with_errors(problem, coefficients, covariance, Errors::UNKNOWN, why_not);
        estimate.model.uncertainty = model.uncertainty;
        estimate.warnings.extend(warning.into_iter().chain(dependence.warning()));
    }
    Ok(())
}

/// The inverse of the information or, for clusters or sampling weights, Lin and Wei's sandwich.
fn covariance(
    problem: &Problem,
    cohort: &Cohort,
    dependence: &Dependence,
) -> Result<Option<Covariance>> {
    let (design, first) = (&problem.design, usize::from(problem.standardization.intercept));
    let (size, mut by_row) = (design.columns() - first, vec![0.0; design.padded_rows()]);
    let mut information = Mat::zeros(size, size);
    for column in 0..size {
        cohort.product(&design.column(first + column), &mut by_row);
        information
            .col_as_slice_mut(column)
            .copy_from_slice(&design.transposed_times(&by_row)?[first..]);
    }
    let Some(factor) = Cholesky::definite(&information) else { return Ok(None) };

    let singles = (0..design.rows()).filter(|_| problem.is_sampled).collect_vec();
    let members = dependence.clusters();
    let clusters = members.as_ref().map_or_else(|| singles.chunks(1).collect(), |own| own.used());
    let (slopes_root, degrees_of_freedom) = if clusters.is_empty() {
        (invert_upper(factor.lower().transpose()), NORMAL_DEGREES)
    } else {
        let (count, _memory) =
            (clusters.len() as f64, problem.context().claim(2 * size * clusters.len())?);
        let mut scores = Mat::zeros(clusters.len().max(size), size);
        for column in 0..size {
            problem.context().proceed()?;
            cohort.score_residuals(&design.column(first + column), &mut by_row);
            for (score, rows) in izip!(scores.col_as_slice_mut(column), &clusters) {
                *score = rows.iter().map(|&row| by_row[row]).sum::<f64>()
                    * (count / (count - 1.0)).sqrt();
            }
        }
        (factor.solve_columns(scores.qr().thin_R().transpose()), count - 1.0)
    };

    // The intercept keeps the mean score at 0, and so follows the slopes.
    let means = design.transposed_times(&problem.weights)?;
    let entry = |row: usize, column: usize| match row.checked_sub(first) {
        _ if column < first => 0.0,
        Some(row) => slopes_root[(row, column - first)],
        None => {
            -izip!(&means[1..], slopes_root.col(column - 1).iter())
                .map(|(mean, own)| mean * own)
                .sum::<f64>()
                / means[0]
        }
    };
    Ok(Some(Covariance {
        root: Mat::from_fn(design.columns(), design.columns(), entry),
        degrees_of_freedom,
    }))
}
