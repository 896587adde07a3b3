//! What `mm` and `m` report: the estimators that weigh each row by its residual over a scale.

use super::Estimate;
use super::estimate::model_with_errors;
use crate::error::Result;
use crate::fit::data::Layout;
use crate::fit::design::{Levels, Problem};
use crate::fit::inference::{
    Assessment, Covariance, Dependence, Errors, Sandwich, Yardstick, aligned_scores,
    exact_covariance, local_breakdown,
};
use crate::fit::options::{Inference, Options};
use crate::fit::robust::{Influence, Moments, Norm};
use crate::fit::solve::Iterate;
use crate::fit::solve::ties::Floored;
use crate::loss::{PointwiseLoss, TukeyBiweight};
use crate::numeric::linear_algebra::dot;
use crate::numeric::slices::sum_pairs;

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
    /// The terms that the problem's columns make up.
    pub layout: &'a Layout,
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
            // Where ties alone make the fit exact, errors of 0 would claim what the rows do not show.
            let covariance = warning.is_none().then(|| exact_covariance(problem, levels, solution));
            (0.0, Some(f64::from(!explains_nothing)), weights.into(), covariance)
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
        let no_errors = no_errors.filter(|_| !assessment.exact_fit);
        let breakdown = local_breakdown(problem, levels, solution);
        let warnings = [warning.clone(), breakdown, dependence.warning(), no_errors];
        let mut evidence = dependence.evidence(problem)?;
        if matches!((dependence, options.inference), (Dependence::None, Inference::Default))
            && !assessment.exact_fit
        {
            evidence.second_tests = aligned_scores::statistics(problem, self.layout, solution)?;
        }
        Ok(Estimate {
            assessment: Some(assessment),
            robust_weights: Some(robust_weights),
            r_squared,
            evidence,
            warnings: warnings.into_iter().flatten().collect(),
            ..Estimate::new(model, objective)
        })
    }

    /// The consistent robust R² of Renaud and Victoria-Feser (2010), as R's `summary.lmrob`. A convex
    /// loss leaves one wild row enough weight to swamp it, so there Tukey's weights are used.
    fn r_squared(&self, influence: &Influence) -> Result<Option<f64>> {
        let (problem, solution) = (self.problem, &self.floored.solution);
        let convex = self.loss.is_convex().then(|| -> Result<_> {
            let tukey = TukeyBiweight::new(Norm::TUKEY_C)?.into();
            let standardized = solution.in_units_of(problem, self.errors.deviation);
            Ok(Influence::new(&tukey, standardized, problem.row_weights()).weights)
        });
        let convex = convex.transpose()?;
        let (weights, consistency) = match &convex {
            Some(weights) => (weights, TUKEY_CONSISTENCY),
            None => {
                let moments = Moments::of(self.loss, 1.0);
                (&influence.weights, moments.weight / moments.curvature)
            }
        };
        let weights = problem.by_row(weights, &problem.weights, |weight, own| weight * own);
        drop(convex);
        // A rejected row's square may overflow.
        let squares = |values: &[f64]| {
            sum_pairs(
                &weights,
                values,
                |weight, value| if weight > 0.0 { weight * value * value } else { 0.0 },
            )
        };
        let total = if problem.standardization.intercept {
            let constant = problem.design.column(0);
            let weighted = problem.by_row(&weights, &constant, |weight, one| weight * one);
            let mean = dot(&weighted, &problem.target) / dot(&weighted, &constant);
            drop(weighted);
            squares(&problem.by_row(&problem.target, &constant, |y, one| y - mean * one))
        } else {
            squares(&problem.target)
        };
        let left = squares(&solution.residuals);
        let r_squared = ((total - left) / (total + left * (consistency - 1.0))).max(0.0);
        Ok((r_squared.is_finite() && total.is_finite()).then_some(r_squared))
    }
}
