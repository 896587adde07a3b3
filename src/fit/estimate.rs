//! Describing a solution: its model, outliers, weights and uncertainty.

use faer::Mat;
use itertools::{Itertools, izip};

use super::norm::Moments;
use super::problem::{Jets, Problem};
use super::robust::secant_weights;
use super::solution::Solution;
use super::{Fit, Uncertainty};
use crate::error::Result;
use crate::loss::PointwiseLoss;

/// A residual beyond this many standard deviations marks an outlier.
const OUTLIER_DEVIATIONS: f64 = 2.5;

/// What an estimator found. Rows are counted among the kept ones.
pub(super) struct Estimate {
    pub fit: Fit,
    /// Empty if all are 1.
    pub robust_weights: Vec<f64>,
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
        let inflation = (problem.count / (problem.count - problem.design.columns() as f64)).sqrt();
        Self { center: 0.0, deviation, inflation, efficiency }
    }
}

impl Estimate {
    /// The model alone.
    pub fn new(problem: &Problem, coefficients: &[f64]) -> Self {
        let fit = Fit { model: problem.basis.model(coefficients), ..Fit::default() };
        Self { fit, robust_weights: Vec::new() }
    }

    /// The model, its scale, and the rows that are far from it by the yardstick `deviation`.
    pub fn with_outliers(problem: &Problem, solution: &Solution, deviation: f64) -> Self {
        let mut estimate = Self::new(problem, &solution.coefficients);
        let (fit, rows) = (&mut estimate.fit, problem.design.rows());
        (fit.scale, fit.exact_fit) =
            (solution.scale * problem.residual_unit, solution.scale == 0.0);
        fit.outliers = if deviation > problem.basis.noise(&solution.coefficients).total {
            outliers(&solution.residuals[..rows], deviation)
        } else {
            solution.on_plane(problem)[..rows].iter().positions(|on| !on).collect()
        };
        estimate
    }

    /// For an estimator that minimised `loss` of residual over scale.
    pub fn reweighted(
        problem: &Problem,
        loss: &PointwiseLoss,
        solution: &Solution,
        errors: Errors,
        covariance_root: impl FnOnce(&Jets) -> Result<Option<Mat<f64>>>,
    ) -> Result<Self> {
        let mut estimate = Self::with_outliers(problem, solution, errors.deviation);
        if estimate.fit.exact_fit {
            estimate.robust_weights = vec![1.0; problem.design.rows()];
            for &row in &estimate.fit.outliers {
                estimate.robust_weights[row] = 0.0;
            }
            estimate.fit.r_squared = Some(1.0);
            let columns = problem.design.columns();
            return Ok(estimate.with_covariance(
                problem,
                Some(Mat::zeros(columns, columns)),
                errors,
            ));
        }
        let (jets, weighted) = {
            let standardized = solution.standardized(problem);
            let jets = problem.jets(loss, &standardized, &vec![0.0; standardized.len()]);
            let weighted = secant_weights(&standardized, &jets);
            (jets, weighted)
        };
        let moments =
            Moments::of(loss, errors.deviation.max(0.1 * solution.scale) / solution.scale);
        estimate.fit.objective = jets.mean;
        estimate.fit.r_squared =
            r_squared(problem, solution, &weighted, moments.weight / moments.curvature);
        estimate.set_robust_weights(problem, weighted, 1.0);
        Ok(estimate.with_covariance(problem, covariance_root(&jets)?, errors))
    }

    /// Takes the rows' own weights out of `weighted`, and divides by the weight of a `perfect` row.
    pub fn set_robust_weights(&mut self, problem: &Problem, mut weighted: Vec<f64>, perfect: f64) {
        for (weighted, weight) in izip!(&mut weighted, &problem.weights) {
            *weighted = (*weighted / (weight * perfect).max(f64::MIN_POSITIVE)).min(1.0) + 0.0;
        }
        self.robust_weights = weighted;
    }

    /// Adds standard errors and what intervals need, from a root F of the working covariance F F'.
    pub fn with_covariance(
        mut self,
        problem: &Problem,
        root: Option<Mat<f64>>,
        errors: Errors,
    ) -> Self {
        let Some(root) =
            root.map(|root| problem.basis.centered_root(root)).filter(|root| root.is_all_finite())
        else {
            return self;
        };
        let (side, gap) = (problem.basis.features.len() + 1, usize::from(!problem.basis.intercept));
        let entry = |(i, j): (usize, usize)| {
            if i.min(j) < gap { 0.0 } else { root[(i - gap, j - gap)] + 0.0 }
        };
        let degrees_of_freedom = problem.count - problem.design.columns() as f64;
        let uncertainty = Uncertainty {
            center: problem.basis.features.iter().map(|axis| axis.center).collect(),
            root: (0..side).cartesian_product(0..side).map(entry).collect(),
            degrees_of_freedom,
            error_center: errors.center * problem.residual_unit,
            error_scale: errors.deviation * errors.inflation * problem.residual_unit,
            error_degrees_of_freedom: (degrees_of_freedom * errors.efficiency).max(1.0),
        };
        self.fit.standard_errors =
            uncertainty.root_about_origin().row_iter().skip(gap).map(|row| row.norm_l2()).collect();
        self.fit.model.uncertainty = Some(uncertainty);
        self
    }
}

pub(super) fn outliers(residuals: &[f64], deviation: f64) -> Vec<usize> {
    let is_far = |residual: f64| residual.abs() > OUTLIER_DEVIATIONS * deviation;
    let count = residuals.iter().filter(|&&residual| is_far(residual)).count();
    // Every row is written and few are kept, as a branch here would be mispredicted.
    let (mut rows, mut found) = (vec![0; count + 1], 0);
    for (row, &residual) in residuals.iter().enumerate() {
        rows[found] = row;
        found += usize::from(is_far(residual));
    }
    rows.truncate(count);
    rows
}

/// The consistent robust R² of Renaud and Victoria-Feser (2010), as R's `summary.lmrob`.
fn r_squared(
    problem: &Problem,
    solution: &Solution,
    weights: &[f64],
    consistency: f64,
) -> Option<f64> {
    let constant = problem.design.column(0);
    let rows = || {
        izip!(weights, &constant, &problem.target, &solution.residuals).filter(|row| *row.0 > 0.0)
    };
    let (moment, mass) = rows().fold((0.0, 0.0), |sums, (weight, one, y, _)| {
        (sums.0 + weight * one * y, sums.1 + weight * one * one)
    });
    let mean = if problem.basis.intercept { moment / mass } else { 0.0 };
    let (total, left) = rows().fold((0.0, 0.0), |sums, (weight, one, y, residual)| {
        (
            sums.0 + weight * (y - mean * one) * (y - mean * one),
            sums.1 + weight * residual * residual,
        )
    });
    Some(((total - left) / (total + left * (consistency - 1.0))).max(0.0))
        .filter(|share| share.is_finite() && total.is_finite())
}
