//! From an estimator's result to what the caller is told.

use ndarray::Array2;

use super::estimate::Estimate;
use super::iterations::Iterations;
use super::problem::too_wild;
use super::rows::Rows;
use super::{Model, Options, SubsetSearch};
use crate::error::Result;
use crate::loss::Link;
use crate::numeric::Context;

/// A fit. Row indices refer to the caller's table, and every number is finite.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Fit {
    /// The model.
    pub model: Model,
    /// The robust scale of the residuals.
    pub scale: f64,
    /// The intercept's, if there is one, then the coefficients'. Empty if there is no covariance.
    pub standard_errors: Vec<f64>,
    /// The weighted mean loss, plus penalties.
    pub objective: f64,
    /// The rows beyond 2.5 scales or, for an exact fit, off the plane.
    pub outliers: Vec<usize>,
    /// Whether so many rows lie on one plane that the scale is 0.
    pub exact_fit: bool,
    /// How many iterations were taken.
    pub iterations: u32,
    /// False only if [`Options::max_iterations`] stopped the fit.
    pub converged: bool,
    /// A robust share of the variation explained, for the estimators that have one.
    pub r_squared: Option<f64>,
    /// How the subset was found, if one was asked for.
    pub subset_search: Option<SubsetSearch>,
    /// If asked for.
    pub diagnostics: Option<Diagnostics>,
    /// The rows left out for holding NaN.
    pub skipped_rows: Vec<usize>,
}

/// The larger parts of a fit. Vectors have an entry for each row that was not skipped, in order.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Diagnostics {
    /// The model's response.
    pub fitted: Vec<f64>,
    /// Target minus fitted.
    pub residuals: Vec<f64>,
    /// How much the row counted, from 0 to 1.
    pub robust_weights: Vec<f64>,
    /// In the order of the standard errors, if there is one and it does not overflow.
    pub covariance: Option<Array2<f64>>,
}

pub(super) fn finish(
    estimate: Estimate,
    rows: &Rows<'_>,
    iterations: &Iterations,
    options: &Options,
    context: &Context,
) -> Result<Fit> {
    let Estimate { mut fit, robust_weights } = estimate;
    (fit.iterations, fit.converged) = (iterations.taken(), iterations.converged());
    fit.outliers.iter_mut().for_each(|row| *row = rows.kept[*row]);
    fit.skipped_rows = rows.skipped.clone();
    let numbers = [fit.model.intercept, fit.scale, fit.objective];
    let spread = fit
        .model
        .uncertainty
        .as_ref()
        .map_or([0.0; 2], |known| [known.error_center, known.error_scale]);
    if !numbers
        .iter()
        .chain(&spread)
        .chain(&fit.model.coefficients)
        .chain(&fit.standard_errors)
        .all(|number| number.is_finite())
    {
        return Err(too_wild());
    }
    if options.diagnostics {
        context.proceed()?;
        fit.diagnostics = Some(diagnose(&fit.model, rows, &robust_weights, &mut fit.skipped_rows)?);
    }
    Ok(fit)
}

fn diagnose(
    model: &Model,
    rows: &Rows<'_>,
    robust_weights: &[f64],
    skipped: &mut Vec<usize>,
) -> Result<Diagnostics> {
    let (data, mut diagnostics) = (rows.data, Diagnostics::default());
    let mut features = vec![0.0; data.feature_count()];
    let mut kept =
        rows.kept.iter().zip(robust_weights.iter().chain(std::iter::repeat(&1.0))).peekable();
    diagnostics.covariance = model.uncertainty.as_ref().and_then(|uncertainty| {
        let root = uncertainty.root_about_origin();
        let root = root.get(usize::from(!data.intercept).., ..);
        let covariance = root * root.transpose();
        covariance
            .is_all_finite()
            .then(|| Array2::from_shape_fn(covariance.shape(), |index| covariance[index]))
    });
    skipped.clear();
    for row in 0..data.target.len() {
        data.read_row(row, &mut features);
        let fitted = model.link.response(model.score(&features));
        // The label -1 is the probability 0.
        let least = if matches!(model.link, Link::Logit | Link::HalfLogit) {
            0.0
        } else {
            f64::NEG_INFINITY
        };
        let residual = data.target.get(row).clamp(least, f64::INFINITY) - fitted;
        let weight = kept.next_if(|(kept, _)| **kept == row).map(|(_, weight)| *weight);
        match (residual.is_finite() && features.iter().all(|x| x.is_finite()), weight) {
            (false, Some(_)) => return Err(too_wild()),
            (false, None) => skipped.push(row),
            (true, _) => {
                diagnostics.fitted.push(fitted);
                diagnostics.residuals.push(residual);
                diagnostics.robust_weights.push(weight.unwrap_or(0.0));
            }
        }
    }
    Ok(diagnostics)
}
