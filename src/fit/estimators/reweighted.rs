//! What `mm` and `m` report: the estimators that weigh each row by its residual over a scale.

use itertools::izip;

use super::Estimate;
use super::estimate::model_with_errors;
use crate::error::Result;
use crate::fit::design::{Levels, Problem};
use crate::fit::inference::{
    Assessment, Covariance, Dependence, Errors, Sandwich, Yardstick, exact_covariance,
    local_breakdown,
};
use crate::fit::options::{Inference, Options};
use crate::fit::robust::{Influence, Moments, Norm};
use crate::fit::solve::Iterate;
use crate::fit::solve::ties::Floored;
use crate::loss::{PointwiseLoss, TukeyBiweight};

/// E[psi/u] / E[psi'] at normal errors, for Tukey's loss with its usual constant.
const TUKEY_CONSISTENCY: f64 = 1.2076;
const TOO_FEW_ACCEPTED: &str = "the rows that the fit accepts do not determine them";

/// A minimum of `loss` of residual over scale, with all that describing it takes.
pub struct Reweighted<'a> {
    pub problem: &'a Problem,
    pub loss: &'a PointwiseLoss,
    pub floored: &'a Floored,
    /// The S-estimate of an MM fit, if the scale is its own.
    pub initial: Option<&'a Iterate>,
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
        let threshold =
            self.yardstick.threshold(options, problem.count, problem.design.columns() as f64);
        let assessment = Assessment::new(problem, solution, errors.deviation, threshold);
        let (objective, r_squared, robust_weights, covariance) = if assessment.exact_fit {
            let mut weights = vec![1.0; problem.design.rows()];
            assessment.outlying_rows().iter().for_each(|&row| weights[row] = 0.0);
            let covariance = exact_covariance(problem, levels, solution);
            (0.0, Some(f64::from(!explains_nothing)), weights.into(), Some(covariance))
        } else {
            let influence =
                Influence::new(self.loss, solution.standardized(problem), problem.row_weights());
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
            (influence.objective, self.r_squared(&influence)?, influence.weights, covariance)
        };
        let (model, no_errors) = model_with_errors(
            problem,
            &solution.coefficients,
            covariance,
            errors,
            TOO_FEW_ACCEPTED,
        );
        let breakdown = local_breakdown(problem, levels, solution);
        let warnings = [warning.clone(), breakdown, dependence.warning(), no_errors];
        Ok(Estimate {
            assessment: Some(assessment),
            robust_weights: Some(robust_weights),
            r_squared,
            warnings: warnings.into_iter().flatten().collect(),
            ..Estimate::new(model, objective)
        })
    }

    /// The consistent robust R² of Renaud and Victoria-Feser (2010), as R's `summary.lmrob`. A convex
    /// loss leaves one wild row enough weight to swamp it, so there Tukey's weights are used.
    fn r_squared(&self, influence: &Influence) -> Result<Option<f64>> {
        let (problem, solution) = (self.problem, &self.floored.solution);
        let own =
            |weights: &[f64]| problem.by_row(weights, &problem.weights, |weight, own| weight * own);
        let (weights, consistency) = if self.loss.is_convex() {
            let tukey = TukeyBiweight::new(Norm::TUKEY_C)?.into();
            let standardized = solution.in_units_of(problem, self.errors.deviation);
            (
                own(&Influence::new(&tukey, standardized, problem.row_weights()).weights),
                TUKEY_CONSISTENCY,
            )
        } else {
            let moments = Moments::of(self.loss, 1.0);
            (own(&influence.weights), moments.weight / moments.curvature)
        };
        let constant = problem.design.column(0);
        let rows = || {
            izip!(&weights, &constant, &problem.target, &solution.residuals)
                .filter(|row| *row.0 > 0.0)
        };
        let (moment, mass) = rows().fold((0.0, 0.0), |sums, (weight, one, y, _)| {
            (sums.0 + weight * one * y, sums.1 + weight * one * one)
        });
        let mean = if problem.standardization.intercept { moment / mass } else { 0.0 };
        let (total, left) = rows().fold((0.0, 0.0), |sums, (weight, one, y, residual)| {
            (
                sums.0 + weight * (y - mean * one) * (y - mean * one),
                sums.1 + weight * residual * residual,
            )
        });
        let r_squared = ((total - left) / (total + left * (consistency - 1.0))).max(0.0);
        Ok((r_squared.is_finite() && total.is_finite()).then_some(r_squared))
    }
}
