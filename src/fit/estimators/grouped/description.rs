//! What a grouped fit reports: its model, its scale and its outliers.

use itertools::izip;

use super::covariance::GroupedErrors;
use super::{GroupedProblem, GroupedTask};
use crate::error::Result;
use crate::fit::estimators::Estimate;
use crate::fit::estimators::estimate::model_with_errors;
use crate::fit::inference::{Assessment, Errors, Yardstick};
use crate::fit::solve::mixed::{MixedScale, RowDerivatives, ScoreLoss, residuals};
use crate::fit::solve::{Iterate, ties};
use crate::loss::PointwiseLoss;
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::dot;

/// A residual that keeps less of its variance than this is judged as if it kept this much.
const LEAST_LEFT: f64 = 1e-8;

/// Each row's part in the estimating equations, without the row's own weight.
pub struct ScoreTerms {
    pub scores: Buffer<f64>,
    /// The variance and the curvature that each score is expected to have.
    pub variances: Buffer<f64>,
    pub information: Buffer<f64>,
    /// The curvature that each has, if the errors are to rest on that.
    pub observed: Option<Buffer<f64>>,
}

impl ScoreTerms {
    /// Those of `loss`, whose `rows` have this `dispersion`.
    pub fn new(
        loss: &ScoreLoss<'_>,
        own_weights: &[f64],
        rows: RowDerivatives,
        dispersion: f64,
    ) -> Self {
        let RowDerivatives { slopes: mut scores, mut information, .. } = rows;
        for (score, information, weight, &own) in
            izip!(&mut *scores, &mut *information, &*loss.weights, own_weights)
        {
            let factor = if own > 0.0 { weight / own } else { 0.0 };
            (*score, *information) = (*score * factor, *information * factor);
        }
        let variances =
            Buffer::collect(scores.len(), information.iter().map(|own| dispersion * own));
        Self { scores, variances, information, observed: None }
    }
}

impl GroupedProblem {
    /// The estimate under a loss of the residual. `noise` measures the errors, with this efficiency.
    /// The `solution` has the scale that the loss was taken at, unless it is in the target's units.
    pub fn describe_reweighted(
        &mut self,
        task: &GroupedTask<'_>,
        loss: &PointwiseLoss,
        (noise, efficiency): (MixedScale, f64),
        solution: Option<Iterate>,
    ) -> Result<Estimate> {
        let (degrees, dispersion) =
            self.fit.last_round().map(|round| (round.degrees, round.dispersion))?;
        self.problem.spent = degrees - self.problem.design.columns() as f64;
        let (problem, fit) = (&self.problem, &self.fit);
        let threshold =
            Yardstick::Unbiased.threshold(task.options, problem.count, degrees.min(problem.count));
        if let Some(exact) = solution.as_ref().filter(|solution| solution.scale == 0.0) {
            let assessment = Assessment::new(problem, exact, 0.0, threshold);
            let mut weights = vec![1.0; problem.design.rows()];
            assessment.outlying_rows().iter().for_each(|&row| weights[row] = 0.0);
            let estimate = self.describe(task, None, Errors::UNKNOWN, Some(0.0))?;
            return Ok(Estimate {
                assessment: Some(assessment),
                robust_weights: Some(weights.into()),
                ..estimate
            });
        }

        let loss = ScoreLoss::new(loss, problem);
        let rows = loss.derivatives(&fit.scores, fit.scale);
        let mut variances = fit.residual_variances(problem, &loss, &rows)?;
        variances.iter_mut().for_each(|own| *own = own.max(LEAST_LEFT));
        let found = noise.measure(problem, &fit.scores, Some(&variances), 0.0);
        let mut standardized = Iterate {
            coefficients: fit.coefficients().to_vec(),
            residuals: residuals(problem, &fit.scores, Some(&variances)),
            scale: found,
            duals: None,
        };
        let mut warning = None;
        if solution.is_none() {
            if found <= fit.collapsed_scale(problem) {
                standardized.scale = 0.0;
                standardized
                    .residuals
                    .iter_mut()
                    .filter(|own| own.abs() <= fit.collapsed_scale(problem))
                    .for_each(|own| *own = 0.0);
            }
            let floored = ties::with_floor(task.rows, problem, task.options, degrees, |floor| {
                Ok(standardized.floored(floor))
            })?;
            (standardized, warning) = (floored.solution, floored.warning);
        }
        let mut assessment = Assessment::new(problem, &standardized, standardized.scale, threshold);
        solution.iter().for_each(|own| assessment.scale = own.scale * problem.residual_unit);

        let (deviation, efficiency) = match loss.is_quadratic() {
            true => ((dispersion / dot(&rows.information, &loss.weights)).sqrt(), 1.0),
            false => (standardized.scale, efficiency),
        };
        let center = match loss.loss.is_symmetric() {
            true => 0.0,
            false => -problem.row_weights().quantile(standardized.residuals.iter().copied(), 0.5),
        };
        let heaviest = match solution {
            Some(_) => rows.efficiency,
            None => rows.most_information(),
        };
        let robust_weights = loss.is_reweighted().then(|| {
            problem.by_row(&rows.information, &rows.information, |own, _| {
                (own / heaviest).min(1.0) + 0.0
            })
        });
        let observed =
            (loss.is_reweighted() && !loss.is_quadratic()).then(|| rows.hessians.clone());
        let (objective, unit) = (rows.objective, problem.residual_unit);
        let terms =
            ScoreTerms { observed, ..ScoreTerms::new(&loss, &problem.weights, rows, dispersion) };
        let errors = Errors { center, deviation, inflation: 1.0, efficiency };
        let terms = Some(terms).filter(|_| !fit.has_penalty());
        let mut estimate = self.describe(task, terms, errors, Some(deviation * unit))?;
        estimate.warnings.splice(..0, warning);
        Ok(Estimate { assessment: Some(assessment), robust_weights, objective, ..estimate })
    }

    /// The model and its errors, which it has if there are `terms`. `noise` is the residual's component.
    pub fn describe(
        &mut self,
        task: &GroupedTask<'_>,
        terms: Option<ScoreTerms>,
        errors: Errors,
        noise: Option<f64>,
    ) -> Result<Estimate> {
        let layout = task.rows.layout;
        self.problem.spent = self.fit.last_round()?.degrees - self.problem.design.columns() as f64;
        let (components, mut warnings) = self.components(task.rows, noise)?;
        let mut means = self.fit.last_round()?.system.means.clone();
        let found = terms.as_ref().map(|terms| self.covariance(task, terms, &mut means));
        let GroupedErrors { covariance, mut evidence, clustered_by, warning } =
            found.transpose()?.unwrap_or_default();
        warnings.extend(warning);
        let why_not = "the rows that the fit accepts do not determine them";
        let (mut model, no_errors) =
            model_with_errors(&self.problem, self.fit.coefficients(), covariance, errors, why_not);
        warnings.extend(no_errors.filter(|_| terms.is_some()));
        if let Some(known) = &mut model.uncertainty {
            let (first, most) = (
                usize::from(task.rows.data.intercept && !layout.absorbs()),
                known.degrees_of_freedom,
            );
            if evidence.cluster_degrees.is_some() || !evidence.mixed_degrees.is_empty() {
                known.feature_degrees = (0..known.center.len())
                    .map(|feature| evidence.degrees(first + feature, most).unwrap_or(1.0))
                    .collect();
            }
        }
        let known =
            terms.as_ref().filter(|_| model.uncertainty.is_some()).map(|terms| (terms, &means));
        self.add_effects(task.rows, &mut model, known)?;
        evidence.curve_tests = self.curve_tests(task.rows, &model)?;
        Ok(Estimate {
            components,
            warnings,
            evidence,
            clustered_by,
            reports_intercept: !layout.absorbs(),
            ..Estimate::new(model, 0.0)
        })
    }
}
