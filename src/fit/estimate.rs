//! Describing a solution: its model, outliers, weights and uncertainty.

use itertools::Itertools;

use super::inference::{Covariance, outliers};
use super::problem::Problem;
use super::solution::Solution;
use super::warning::Concern;
use super::{Fit, Uncertainty};
use crate::numeric::Buffer;

/// What an estimator found. Rows are counted among the kept ones.
#[derive(Default)]
pub(super) struct Estimate {
    pub fit: Fit,
    /// Empty if all are 1.
    pub robust_weights: Buffer<f64>,
    /// Target minus fitted, in the units of the threshold for outliers.
    pub outlier_scores: Option<Buffer<f64>>,
}

/// The errors of the rows that are not outliers, in working units.
#[derive(Clone, Copy)]
pub(super) struct Errors {
    pub center: f64,
    /// Of the residuals.
    pub deviation: f64,
    /// What `deviation` is multiplied by because residuals are smaller than errors.
    pub inflation: f64,
    /// Of `deviation`, against the sample standard deviation at normal errors.
    pub efficiency: f64,
}

impl Errors {
    pub const MAD_EFFICIENCY: f64 = 0.37;

    pub fn about_zero(problem: &Problem, deviation: f64, efficiency: f64) -> Self {
        let inflation = (problem.count / problem.residual_degrees()).sqrt();
        Self { center: 0.0, deviation, inflation, efficiency }
    }
}

impl Estimate {
    /// The model alone.
    pub fn new(problem: &Problem, coefficients: &[f64]) -> Self {
        let fit = Fit { model: problem.basis.model(coefficients), ..Fit::default() };
        Self { fit, ..Self::default() }
    }

    /// Adds the scale of `solution`, and the rows that are over `threshold` times `deviation` from it.
    pub fn assess(
        &mut self,
        problem: &Problem,
        solution: &Solution,
        deviation: f64,
        threshold: f64,
    ) {
        let rows = problem.design.rows();
        self.fit.scale = solution.scale * problem.residual_unit;
        self.fit.exact_fit = solution.scale == 0.0;
        if self.fit.exact_fit {
            self.fit.outliers =
                solution.on_plane(problem)[..rows].iter().positions(|on| !on).collect();
            self.fit.outlier_threshold = Some(threshold);
        } else {
            self.flag(&solution.residuals[..rows], deviation, threshold);
        }
    }

    /// Scores each row's fitted value minus its target, and flags those beyond `threshold`.
    pub fn flag(&mut self, residuals: &[f64], deviation: f64, threshold: f64) {
        let scores = residuals.iter().map(|r| (-r / deviation).clamp(f64::MIN, f64::MAX) + 0.0);
        let scores = Buffer::collect(residuals.len(), scores);
        self.fit.outliers = outliers::beyond(&scores, threshold);
        self.fit.outlier_threshold = Some(threshold);
        self.outlier_scores = Some(scores);
    }

    /// Adds standard errors and what intervals need or, without a `covariance`, says `why_not`.
    pub fn set_uncertainty(
        &mut self,
        problem: &Problem,
        covariance: Option<Covariance>,
        errors: Errors,
        why_not: &str,
    ) {
        let centered = covariance.map(|Covariance { root, degrees_of_freedom }| {
            (problem.basis.centered_root(root), degrees_of_freedom)
        });
        let Some((root, degrees_of_freedom)) = centered.filter(|(root, _)| root.is_all_finite())
        else {
            let message = format!("there are no standard errors or intervals, as {why_not}");
            return self.fit.warnings.push(Concern::NoStandardErrors.warning(message));
        };
        let (side, gap) = (problem.basis.features.len() + 1, usize::from(!problem.basis.intercept));
        let entry = |(i, j): (usize, usize)| {
            if i.min(j) < gap { 0.0 } else { root[(i - gap, j - gap)] + 0.0 }
        };
        let uncertainty = Uncertainty {
            center: problem.basis.features.iter().map(|axis| axis.center).collect(),
            root: (0..side).cartesian_product(0..side).map(entry).collect(),
            degrees_of_freedom,
            error_center: errors.center * problem.residual_unit,
            error_scale: errors.deviation * errors.inflation * problem.residual_unit,
            error_degrees_of_freedom: (problem.residual_degrees() * errors.efficiency).max(1.0),
        };
        self.fit.standard_errors =
            uncertainty.root_about_origin().row_iter().skip(gap).map(|row| row.norm_l2()).collect();
        self.fit.model.uncertainty = Some(uncertainty);
    }
}
