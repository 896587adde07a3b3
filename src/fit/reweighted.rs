//! What `mm` and `m` report: the estimators that weigh each row by its residual over a scale.

use itertools::izip;

use super::estimate::{Errors, Estimate};
use super::inference::outliers::Yardstick;
use super::inference::{
    Covariance, Dependence, Influence, Sandwich, exact_covariance, local_breakdown,
};
use super::levels::Levels;
use super::norm::{Moments, Norm};
use super::problem::Problem;
use super::solution::Solution;
use super::ties::Floored;
use super::{Inference, Options};
use crate::error::Result;
use crate::loss::PointwiseLoss;

/// E[psi/u] / E[psi'] at normal errors, for Tukey's loss with its usual constant.
const TUKEY_CONSISTENCY: f64 = 1.2076;
const TOO_FEW_ACCEPTED: &str = "the rows that the fit accepts do not determine them";

/// A minimum of `loss` of residual over scale, with all that describing it takes.
pub(super) struct Reweighted<'a> {
    pub problem: &'a Problem,
    pub loss: &'a PointwiseLoss,
    pub floored: &'a Floored,
    /// The S-estimate of an MM fit, if the scale is its own.
    pub initial: Option<&'a Solution>,
    pub errors: Errors,
    pub yardstick: Yardstick,
    pub levels: &'a Levels,
    pub dependence: &'a Dependence,
}

impl Reweighted<'_> {
    /// `asymptotic` gives the estimator's covariance under [`Inference::Asymptotic`].
    pub fn estimate(
        &self,
        options: &Options,
        asymptotic: impl FnOnce(&Influence) -> Result<Option<Covariance>>,
    ) -> Result<Estimate> {
        let Self { problem, levels, dependence, errors, initial, .. } = *self;
        let Floored { solution, floor, warning, explains_nothing } = self.floored;
        let mut estimate = Estimate::new(problem, &solution.coefficients);
        let threshold =
            self.yardstick.threshold(options, problem.count, problem.design.columns() as f64);
        estimate.assess(problem, solution, errors.deviation, threshold);
        let warnings =
            [warning.clone(), local_breakdown(problem, levels, solution), dependence.warning()];
        estimate.fit.warnings.extend(warnings.into_iter().flatten());

        let covariance = if estimate.fit.exact_fit {
            estimate.robust_weights = vec![1.0; problem.design.rows()].into();
            estimate.fit.outliers.iter().for_each(|&row| estimate.robust_weights[row] = 0.0);
            estimate.fit.r_squared = Some(f64::from(!explains_nothing));
            Some(exact_covariance(problem, levels, solution))
        } else {
            let influence = Influence::new(problem, self.loss, solution);
            estimate.fit.objective = influence.objective;
            estimate.fit.r_squared = self.r_squared(&influence);
            let floored = solution.scale <= *floor;
            let covariance = match options.inference {
                Inference::Asymptotic => asymptotic(&influence)?,
                _ => Sandwich {
                    problem,
                    solution,
                    influence: &influence,
                    levels,
                    dependence,
                    initial,
                    floored,
                }
                .covariance()?,
            };
            estimate.robust_weights = influence.weights;
            covariance
        };
        estimate.set_uncertainty(problem, covariance, errors, TOO_FEW_ACCEPTED);
        Ok(estimate)
    }

    /// The consistent robust R² of Renaud and Victoria-Feser (2010), as R's `summary.lmrob`. A convex
    /// loss leaves one wild row enough weight to swamp it, so there Tukey's weights are used.
    fn r_squared(&self, influence: &Influence) -> Option<f64> {
        let (problem, solution) = (self.problem, &self.floored.solution);
        let (weights, consistency) = if self.loss.is_convex() {
            let factor = (Norm::TUKEY_C * self.errors.deviation).recip();
            let weights = problem.by_row(&solution.residuals, &problem.weights, |residual, own| {
                own * (1.0 - (residual * factor).powi(2).min(1.0)).powi(2)
            });
            (weights, TUKEY_CONSISTENCY)
        } else {
            let moments = Moments::of(self.loss, 1.0);
            let weights =
                problem.by_row(&influence.weights, &problem.weights, |weight, own| weight * own);
            (weights, moments.weight / moments.curvature)
        };
        let constant = problem.design.column(0);
        let rows = || {
            izip!(&weights, &constant, &problem.target, &solution.residuals)
                .filter(|row| *row.0 > 0.0)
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
}
