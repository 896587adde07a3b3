//! What a penalised fit reports: its scale, its outliers and, with no penalty, its errors.

use itertools::izip;

use crate::error::Result;
use crate::fit::data::Rows;
use crate::fit::estimators::Estimate;
use crate::fit::estimators::estimate::model_with_errors;
use crate::fit::inference::{
    Assessment, Dependence, Errors, NORMAL_DEGREES, ScoreEquations, Yardstick, with_trimmed_mad,
};
use crate::fit::options::{Inference, Options};
use crate::fit::robust::irls_weights;
use crate::fit::solve::convex::Objective;
use crate::fit::solve::ties;
use crate::fit::solve::ties::Floored;
use crate::fit::warning::Warning;
use crate::loss::Link;
use crate::loss::pointwise::{LossVariable, Span};
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::dot;
use crate::numeric::slices::sum_pairs;

/// Gives `estimate`, if its loss is of the residual, what the residuals at these `coefficients` show.
pub fn add_residuals(
    estimate: &mut Estimate,
    rows: &Rows<'_>,
    objective: Objective<'_>,
    coefficients: &[f64],
    options: &Options,
) -> Result<()> {
    if objective.loss.variable() == LossVariable::Residual {
        estimate.robust_weights =
            robust_weights(objective, &objective.problem.residuals(coefficients)?);
        let (assessment, ties) = assess(rows, objective, coefficients.to_vec(), options)?;
        estimate.assessment = Some(assessment);
        estimate.warnings.extend(ties);
    }
    Ok(())
}

/// The IRLS weights over the largest of them. A loss that may have a kink has no largest, and so has none.
fn robust_weights(objective: Objective<'_>, residuals: &[f64]) -> Option<Buffer<f64>> {
    let Objective { problem, loss, .. } = objective;
    if !loss.is_smooth_and_convex() {
        return None;
    }
    let jets = problem.residual_jets(loss, residuals);
    let mut weights = irls_weights(residuals, &jets);
    izip!(&mut *weights, &problem.weights)
        .for_each(|(weight, own)| *weight /= own.max(f64::MIN_POSITIVE));
    let heaviest = weights.iter().copied().fold(0.0, f64::max);
    weights.iter_mut().for_each(|weight| *weight = (*weight / heaviest).min(1.0) + 0.0);
    Some(weights)
}

/// The scale of the residuals and, unless the fit is free to pass through every row, the outliers.
/// Ties come with a warning.
pub fn assess(
    rows: &Rows<'_>,
    objective: Objective<'_>,
    coefficients: Vec<f64>,
    options: &Options,
) -> Result<(Assessment, Option<Warning>)> {
    let (problem, count) = (objective.problem, rows.observations());
    let used = objective.degrees_of_freedom(&coefficients)?;
    let saturated = count - used < 1.0;
    let trimmed = if saturated { 0.0 } else { used / count };
    let solution =
        with_trimmed_mad(problem, coefficients, trimmed, !objective.loss.is_symmetric())?;
    if saturated && options.min_scale.is_none_or(|floor| floor == 0.0) {
        let scale = solution.scale * problem.residual_unit;
        return Ok((Assessment { scale, exact_fit: false, outliers: None }, None));
    }
    let Floored { solution, warning, .. } =
        ties::with_floor(rows, problem, options, used, |floor| Ok(solution.floored(floor)))?;
    let threshold = Yardstick::Unbiased.threshold(options, count, used.min(count));
    Ok((Assessment::new(problem, &solution, solution.scale, threshold), warning))
}

/// Gives `estimate`, whose working `coefficients` minimise a smooth loss with no penalty, its errors.
pub fn add_errors(
    estimate: &mut Estimate,
    objective: Objective<'_>,
    coefficients: &[f64],
    dependence: &Dependence,
    options: &Options,
) -> Result<()> {
    let Objective { problem, loss, .. } = objective;
    let (fitted, rows) = (problem.scores(coefficients)?, problem.design.rows());
    let [mut scores, mut curvatures] = [(); 2].map(|()| Buffer::filled(fitted.len(), 0.0));
    let samples = Span::new(&fitted[..rows], &problem.target[..rows]);
    loss.run(
        problem.context().isa(),
        Span { gradient: &mut scores[..rows], hessian: &mut curvatures[..rows], ..samples },
    );

    if loss.composition().is_some_and(|composition| composition.has_branches) {
        // A kink's bend is in no row's curvature, so it is averaged over a window, as in Powell's sandwich.
        let reach = objective.scale_of_scores(coefficients)? * problem.count.powf(-1.0 / 3.0);
        let samples = Span::new(&fitted[..rows], &problem.target[..rows]);
        loss.blurred(2.0 * reach)
            .run(problem.context().isa(), Span { hessian: &mut curvatures[..rows], ..samples });
    }

    let (curvature, degrees) = (dot(&curvatures, &problem.weights), problem.residual_degrees());
    let asymptotic = options.inference == Inference::Asymptotic;
    if loss.link() == Link::Identity && !asymptotic {
        // Under Huber's loss a small level may have no curved row, and its error would be unbounded.
        let mix = 1.0 - degrees / problem.count;
        curvatures.iter_mut().for_each(|own| *own += mix * (curvature - *own));
    }
    let is_likelihood = asymptotic && ["poisson", "binary_cross_entropy"].contains(&loss.name());
    let mean_square = sum_pairs(&scores, &problem.weights, |score, own| own * score * score);
    let dispersion =
        if is_likelihood { 1.0 } else { mean_square / curvature * problem.count / degrees };
    let errors = estimate.assessment.as_ref().map_or(Errors::UNKNOWN, |assessment| {
        let residuals = izip!(&fitted, &problem.target).map(|(fitted, target)| target - fitted);
        Errors {
            center: if loss.is_symmetric() {
                0.0
            } else {
                problem.row_weights().quantile(residuals, 0.5)
            },
            deviation: assessment.scale / problem.residual_unit,
            inflation: 1.0,
            efficiency: Errors::MAD_EFFICIENCY,
        }
    });
    drop(fitted);
    let variances = &problem.by_row(&curvatures, &curvatures, |own, _| own * dispersion);
    let equations = ScoreEquations { problem, scores: &scores, curvatures: &curvatures, variances };
    let covariance = match asymptotic {
        true => equations.modelled(None, if is_likelihood { NORMAL_DEGREES } else { degrees })?,
        false => equations.covariance(dependence)?,
    };
    let why_not = "too few rows lie where the loss is curved";
    let (model, no_errors) = model_with_errors(problem, coefficients, covariance, errors, why_not);
    (estimate.model.uncertainty, estimate.evidence) =
        (model.uncertainty, dependence.evidence(problem)?);
    estimate.warnings.extend(no_errors.into_iter().chain(dependence.warning()));
    Ok(())
}
