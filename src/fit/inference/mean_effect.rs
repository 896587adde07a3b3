//! Noticing that a feature moves the mean otherwise than it moves the typical row.
//!
//! A change that lowers most customers' spending may raise a few by enough to raise the total. A
//! robust fit is right about the first, and its reader may well be asking about the second.

use itertools::{Itertools, izip};

use crate::error::{Result, rounded};
use crate::fit::data::Rows;
use crate::fit::design::{Design, Problem};
use crate::fit::model::Model;
use crate::fit::solve::Iterate;
use crate::fit::warning::{Concern, Warning};
use crate::numeric::Buffer;
use crate::numeric::distributions::normal_beyond;
use crate::numeric::linear_algebra::{Cholesky, dot};

/// The chance of a false alarm that the slopes share. Their errors are combined as if the two fits
/// were independent, so the real chance is far less.
const FALSE_ALARMS: f64 = 0.005;
/// Skewed targets often move the mean somewhat more than the typical row. Beyond this factor, or in
/// the other direction, the two lead to different decisions.
const MATERIAL_RATIO: f64 = 2.0;

/// The normal equations of least squares. Their unknowns end with those of the design's columns.
pub trait LeastSquares {
    /// Each row's score.
    fn times(&self, unknowns: &[f64]) -> Result<Buffer<f64>>;

    /// Each unknown's part of the right side, from the rows' weighted `errors` at the robust fit.
    fn moments(&self, errors: &[f64]) -> Result<Vec<f64>>;

    fn solve(&self, moments: &[f64]) -> Result<Vec<f64>>;

    /// Each row's leverage, times the number of observations.
    fn leverages(&self) -> Result<Buffer<f64>>;
}

impl LeastSquares for (&Design, &Cholesky) {
    fn times(&self, unknowns: &[f64]) -> Result<Buffer<f64>> {
        self.0.times(unknowns)
    }

    fn moments(&self, errors: &[f64]) -> Result<Vec<f64>> {
        self.0.transposed_times(errors)
    }

    fn solve(&self, moments: &[f64]) -> Result<Vec<f64>> {
        Ok(self.1.solve(moments.to_vec()))
    }

    fn leverages(&self) -> Result<Buffer<f64>> {
        self.0.row_norms_after(self.1.inverse_root().as_ref())
    }
}

/// [`warning_by`] the problem's own columns.
pub fn warning(
    rows: &Rows<'_>,
    problem: &Problem,
    model: &Model,
    solution: &Iterate,
) -> Result<Option<Warning>> {
    let Some(gram) = &problem.gram else { return Ok(None) };
    warning_by(&(&problem.design, gram), rows, problem, model, solution)
}

/// The warning with both figures, for the first slope on which least squares clearly disagrees with `model`.
pub fn warning_by(
    equations: &dyn LeastSquares,
    rows: &Rows<'_>,
    problem: &Problem,
    model: &Model,
    solution: &Iterate,
) -> Result<Option<Warning>> {
    if model.coefficients.is_empty() {
        return Ok(None);
    }
    // Least squares is one step from any fit.
    let pulls =
        problem.by_row(&solution.residuals, &problem.weights, |residual, own| -residual * own);
    let moments = equations.moments(&pulls)?;
    let step = equations.solve(&moments)?;
    let variance =
        (-dot(&pulls, &solution.residuals) - dot(&step, &moments)) / problem.residual_degrees();
    let (standardization, levels) =
        (&problem.standardization, step.len() - problem.design.columns());
    let least_squares =
        izip!(&solution.coefficients, &step[levels..]).map(|(own, by)| own + by).collect_vec();
    let (_, means) = standardization.original(&least_squares);

    let (errors, first) = (model.standard_errors(false), usize::from(standardization.intercept));
    let reach = normal_beyond(FALSE_ALARMS / 2.0 / means.len() as f64);
    let is_material = |feature: &usize| {
        let ratio = means[*feature] / model.coefficients[*feature];
        // A smooth term's coefficients mean nothing one by one.
        !(MATERIAL_RATIO.recip()..=MATERIAL_RATIO).contains(&ratio)
            && rows.layout.block_of(*feature).is_none_or(|block| !block.is_smooth)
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
        let of_columns = contrasts.row(first + feature).iter().copied();
        let contrast = std::iter::repeat_n(0.0, levels).chain(of_columns).collect_vec();
        let (direction, unit) = (equations.solve(&contrast)?, units[first + feature]);
        // The error under equal variances costs no pass over the rows, and rules most slopes out.
        if !is_clear(feature, unit * (variance.max(rounding) * dot(&contrast, &direction)).sqrt()) {
            continue;
        }
        if jackknifed.is_none() {
            let (norms, mut residuals) = (equations.leverages()?, equations.times(&step)?);
            problem.add_scaled(&mut residuals, 1.0, &solution.residuals);
            let shares = problem.variance_weights();
            let variances = izip!(&residuals, &norms, &problem.weights, &*shares)
                .map(|(residual, norm, &own, share)| {
                    let shown = 1.0 - norm * problem.say(own) / problem.count;
                    share * (residual / shown).powi(2) / problem.count
                })
                .collect_vec();
            jackknifed = Some(variances);
        }
        let sways = equations.times(&direction)?;
        let parts = izip!(jackknifed.iter().flatten(), &sways).map(|(own, sway)| own * sway * sway);
        let error = unit * parts.sum::<f64>().sqrt();
        if is_clear(feature, error) {
            return Ok(Some(Concern::MeanDiffers.warning(format!(
                "{} moves the typical row by {}, but the mean by {} (standard error {}). If the mean or the total is what matters, and the far rows are real, use penalized with the loss squared_error",
                rows.data.feature_name(feature),
                rounded(model.coefficients[feature]),
                rounded(means[feature]),
                rounded(error)
            ))));
        }
    }
    Ok(None)
}
