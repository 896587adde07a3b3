//! What an estimator hands over to be reported.

use super::bayes::Sampled;
use super::curve::Bounds;
use super::{Component, Path};
use crate::fit::design::Problem;
use crate::fit::inference::{Assessment, Covariance, Errors, Evidence};
use crate::fit::model::Model;
use crate::fit::solve::convex::SubsetSearch;
use crate::fit::warning::{Concern, Warning};
use crate::numeric::Buffer;

/// What an estimator found. Rows are counted among the kept ones, and what does not apply is `None`.
pub struct Estimate {
    pub model: Model,
    pub objective: f64,
    /// A loss of counts or classes has no residuals to assess.
    pub assessment: Option<Assessment>,
    /// Whether the assessment is of the median's plane, and so claims nothing of this one.
    pub borrows_scale: bool,
    /// `None` if every row counts in full.
    pub robust_weights: Option<Buffer<f64>>,
    pub r_squared: Option<f64>,
    pub subset_search: Option<SubsetSearch>,
    pub warnings: Vec<Warning>,
    /// The estimate of each of the model's quantiles, if it has several.
    pub quantiles: Vec<Estimate>,
    pub path: Option<Path>,
    pub width_scale: Option<f64>,
    pub dispersion: Option<f64>,
    /// What each standard error is multiplied by, where the covariance understates it.
    pub error_factors: Option<Vec<f64>>,
    /// For a curve, what confines each parameter's interval.
    pub bounds: Vec<Bounds>,
    /// Whether the responses are probabilities, though the model has no link.
    pub is_probability: bool,
    pub evidence: Evidence,
    pub duality_gap: Option<f64>,
    /// Each row's, where that is not its target less its response.
    pub residuals: Option<Vec<f64>>,
    /// Whether a model's intercept, if it has one, is an estimate like its coefficients.
    pub reports_intercept: bool,
    pub components: Vec<Component>,
    pub clustered_by: Option<String>,
    pub sampled: Option<Sampled>,
}

impl Estimate {
    pub fn new(model: Model, objective: f64) -> Self {
        Self {
            model,
            objective,
            assessment: None,
            borrows_scale: false,
            robust_weights: None,
            r_squared: None,
            subset_search: None,
            warnings: Vec::new(),
            quantiles: Vec::new(),
            path: None,
            width_scale: None,
            dispersion: None,
            error_factors: None,
            bounds: Vec::new(),
            is_probability: false,
            evidence: Evidence::default(),
            duality_gap: None,
            residuals: None,
            reports_intercept: true,
            components: Vec::new(),
            clustered_by: None,
            sampled: None,
        }
    }
}

/// The model of these working `coefficients`, with its uncertainty. Without a `covariance` there is
/// a warning too, which says `why_not`.
pub fn model_with_errors(
    problem: &Problem,
    coefficients: &[f64],
    covariance: Option<Covariance>,
    errors: Errors,
    why_not: &str,
) -> (Model, Option<Warning>) {
    let uncertainty = covariance.and_then(|covariance| covariance.uncertainty(problem, errors));
    let warning = uncertainty.is_none().then(|| {
        Concern::NoStandardErrors
            .warning(format!("there are no standard errors or intervals, as {why_not}"))
    });
    (
        Model { uncertainty, ..Model::linear(problem.standardization.original(coefficients)) },
        warning,
    )
}
