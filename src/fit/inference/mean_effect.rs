//! Noticing that a feature moves the mean otherwise than it moves the typical row.
//!
//! A change that lowers most customers' spending may raise a few by enough to raise the total. A
//! robust fit is right about the first, and its reader may well be asking about the second.

use itertools::{Itertools, izip};

use crate::error::{Result, rounded};
use crate::fit::data::Data;
use crate::fit::design::Problem;
use crate::fit::model::Model;
use crate::fit::solve::Iterate;
use crate::fit::warning::{Concern, Warning};
use crate::numeric::distributions::normal_beyond;
use crate::numeric::linear_algebra::{dot, invert_upper};

/// The chance of a false alarm that the slopes share. Their errors are combined as if the two fits
/// were independent, so the real chance is far less.
const FALSE_ALARMS: f64 = 0.005;
/// Skewed targets often move the mean somewhat more than the typical row. Beyond this factor, or in
/// the other direction, the two lead to different decisions.
const MATERIAL_RATIO: f64 = 2.0;

/// The warning with both figures, for the first slope on which least squares clearly disagrees with `model`.
pub fn warning(
    data: &Data<'_>,
    problem: &Problem,
    model: &Model,
    solution: &Iterate,
) -> Result<Option<Warning>> {
    let (design, standardization) = (&problem.design, &problem.standardization);
    let Some(gram) = problem.gram.as_ref().filter(|_| !model.coefficients.is_empty()) else {
        return Ok(None);
    };
    // Least squares is one step from any fit.
    let pulls =
        problem.by_row(&solution.residuals, &problem.weights, |residual, own| -residual * own);
    let moments = design.transposed_times(&pulls)?;
    let step = gram.solve(moments.clone());
    let variance =
        (-dot(&pulls, &solution.residuals) - dot(&step, &moments)) / problem.residual_degrees();
    let least_squares =
        izip!(&solution.coefficients, &step).map(|(own, by)| own + by).collect_vec();
    let (_, means) = standardization.original(&least_squares);

    let (errors, first) = (model.standard_errors(false), usize::from(standardization.intercept));
    let reach = normal_beyond(FALSE_ALARMS / 2.0 / means.len() as f64);
    let is_material = |feature: &usize| {
        let ratio = means[*feature] / model.coefficients[*feature];
        !(MATERIAL_RATIO.recip()..=MATERIAL_RATIO).contains(&ratio)
    };
    let is_clear = |feature: usize, error: f64| {
        let gap = (means[feature] - model.coefficients[feature]).abs();
        gap > reach * error.hypot(errors.get(feature).copied().unwrap_or(0.0))
    };
    let candidates =
        (0..means.len()).filter(is_material).filter(|&own| is_clear(own, 0.0)).collect_vec();
    if candidates.is_empty() {
        return Ok(None);
    }
    let (contrasts, units) = (standardization.contrasts(), standardization.units().collect_vec());
    let (mut jackknifed, rounding) = (None, problem.noise(&solution.coefficients).total.powi(2));
    for feature in candidates {
        let contrast = contrasts.row(first + feature).iter().copied().collect_vec();
        let (direction, unit) = (gram.solve(contrast.clone()), units[first + feature]);
        // The error under equal variances costs no pass over the rows, and rules most slopes out.
        if !is_clear(feature, unit * (variance.max(rounding) * dot(&contrast, &direction)).sqrt()) {
            continue;
        }
        if jackknifed.is_none() {
            let norms = design.row_norms_after(invert_upper(gram.lower().transpose()).as_ref())?;
            let (residuals, shares) =
                (problem.residuals(&least_squares)?, problem.variance_weights());
            let rows = izip!(&residuals, &norms, &problem.weights, &*shares)
                .map(|(residual, norm, &own, share)| {
                    let shown = 1.0 - norm * problem.say(own) / problem.count;
                    share * (residual / shown).powi(2) / problem.count
                })
                .collect_vec();
            jackknifed = Some(rows);
        }
        let sways = design.times(&direction)?;
        let parts = izip!(jackknifed.iter().flatten(), &sways).map(|(own, sway)| own * sway * sway);
        let error = unit * parts.sum::<f64>().sqrt();
        if is_clear(feature, error) {
            return Ok(Some(Concern::MeanDiffers.warning(format!(
                "{} moves the typical row by {}, but the mean by {} (standard error {}). If the mean or the total is what matters, and the far rows are real, use penalized with the loss squared_error",
                data.feature_name(feature),
                rounded(model.coefficients[feature]),
                rounded(means[feature]),
                rounded(error)
            ))));
        }
    }
    Ok(None)
}
