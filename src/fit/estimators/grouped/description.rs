//! What a grouped fit reports: its model, its covariance, its scale and its outliers.

use faer::Mat;
use itertools::izip;

use super::preparation::take_off;
use super::{GroupedProblem, GroupedTask};
use crate::error::Result;
use crate::fit::design::Problem;
use crate::fit::estimators::Estimate;
use crate::fit::estimators::estimate::model_with_errors;
use crate::fit::inference::{
    Assessment, Clusters, Covariance, Dependence, Errors, Evidence, ScoreEquations, Yardstick,
};
use crate::fit::options::Inference;
use crate::fit::solve::mixed::{
    CrossProducts, LevelTerm, MixedScale, RowDerivatives, RowLoss, residuals,
};
use crate::fit::solve::{Iterate, ties};
use crate::loss::PointwiseLoss;
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::dot;

/// An absorbed factor with at least so many levels gives the clusters, unless the caller does.
const LEAST_CLUSTERS: usize = 8;
/// Where a level's rows all lie where the loss is straight, this much of their expected curvature sets its mean.
const LENT_CURVATURE: f64 = 0.05;
/// A row's score is inflated for at most this much leverage, since at 1 that would divide 0 by 0.
const MOST_LEVERAGE: f64 = 0.75;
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
        loss: &RowLoss<'_>,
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
        mut self,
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

        let loss = RowLoss::new(loss, problem);
        let rows = loss.derivatives(&fit.scores, fit.scale);
        let mut left = fit.left(problem, &loss, &loss.weighted(|row| rows.information[row]))?;
        left.iter_mut().for_each(|own| *own = own.max(LEAST_LEFT));
        let found = noise.measure(problem, &fit.scores, Some(&left), 0.0);
        let mut standardized = Iterate {
            residuals: residuals(problem, &fit.scores, Some(&left)),
            scale: found,
            ..fit.iterate(problem)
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
            None => rows.information.iter().copied().fold(f64::MIN_POSITIVE, f64::max),
        };
        let robust_weights = loss.is_reweighted().then(|| {
            problem.by_row(&rows.information, &rows.information, |own, _| {
                (own / heaviest).min(1.0) + 0.0
            })
        });
        let observed = (loss.is_reweighted() && !loss.is_quadratic() && fit.terms.is_empty())
            .then(|| rows.hessians.clone());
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
        mut self,
        task: &GroupedTask<'_>,
        terms: Option<ScoreTerms>,
        errors: Errors,
        noise: Option<f64>,
    ) -> Result<Estimate> {
        let layout = task.rows.layout;
        self.problem.spent = self.fit.last_round()?.degrees - self.problem.design.columns() as f64;
        let (components, mut warnings) = self.components(task.rows, noise)?;
        let (dependence, clustered_by) = self.dependence(task, terms.is_some())?;
        let mut means = self.fit.last_round()?.system.means.clone();
        let (mut covariance, mut evidence) = (None, Evidence::default());
        if let Some(terms) = &terms {
            let is_asymptotic = task.options.inference == Inference::Asymptotic;
            if layout.has_random_terms() || is_asymptotic && layout.has_components() {
                let found = self.modelled_covariance(task.rows)?;
                (covariance, evidence.mixed_degrees) = (Some(found.0), found.1);
            } else {
                covariance = self.sandwich(terms, &dependence, is_asymptotic, &mut means)?;
                evidence = dependence.evidence(&self.problem)?;
                // Absorbed levels hold the intercept.
                if let Some(all) = evidence.cluster_degrees.as_mut().filter(|_| layout.absorbs()) {
                    all.remove(0);
                }
            }
            covariance = covariance
                .map(
                    |known| {
                        if is_asymptotic { Ok(known) } else { self.widened_for_variances(known) }
                    },
                )
                .transpose()?;
            warnings.extend(dependence.warning());
        }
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

    /// How the rows depend on each other, and the absorbed factor that stands in for a caller's clusters.
    /// A unit's rows are seldom independent even once its mean is gone (Bertrand, Duflo and Mullainathan 2004).
    fn dependence(
        &self,
        task: &GroupedTask<'_>,
        has_errors: bool,
    ) -> Result<(Dependence, Option<String>)> {
        let (rows, given) = (task.rows, Dependence::new(task.rows, task.options)?);
        let is_left_open =
            matches!(given, Dependence::None) && task.options.inference == Inference::Default;
        let largest = izip!(&rows.layout.groups, &self.fit.columns.terms)
            .rev()
            .max_by_key(|(_, term)| term.places.len());
        let Some((group, term)) =
            largest.filter(|_| has_errors && is_left_open && !rows.layout.has_random_terms())
        else {
            return Ok((given, None));
        };
        Ok(match Clusters::of_codes(term.codes.clone(), term.places.len()) {
            clusters if clusters.count() >= LEAST_CLUSTERS => {
                (Dependence::Clusters(clusters), Some(group.grouping.factor_names()))
            }
            _ => (given, None),
        })
    }

    /// The covariance from the rows' own scores. It takes the levels' `means` off the design, and
    /// renews them first if the terms have observed curvatures.
    fn sandwich(
        &mut self,
        terms: &ScoreTerms,
        dependence: &Dependence,
        is_asymptotic: bool,
        means: &mut Mat<f64>,
    ) -> Result<Option<Covariance>> {
        let Self { problem, fit, .. } = self;
        let (columns, width) = (&fit.columns, problem.design.columns());
        if width == 0 {
            return Ok(Some(Covariance::new(problem, Mat::zeros(0, 0))));
        }
        let weighted = |problem: &Problem, values: &[f64]| {
            problem.by_row(values, &problem.weights, |own, weight| own * weight)
        };
        let mut blended = None;
        if let Some(observed) = &terms.observed {
            let curvatures = problem.by_row(observed, &terms.information, |own, expected| {
                own.max(0.0) + LENT_CURVATURE * expected
            });
            let products =
                CrossProducts::new(columns, &problem.design, &weighted(problem, &curvatures))?;
            *means = products.level_means(columns, &vec![0.0; columns.count()])?.1;
            let mix = width as f64 / problem.count;
            blended = Some(problem.by_row(observed, &terms.information, |own, expected| {
                own + mix * (expected - own)
            }));
        }
        take_off(&mut problem.design, columns, means)?;
        let ridges = fit.ridges().split_off(columns.count());
        if matches!(dependence, Dependence::Clusters(_)) {
            problem.gram = problem.design.factor(&problem.weights, &ridges)?;
        }

        // A level's fit hides part of its rows' scores, but none of the sum over a cluster that holds the level.
        let hides = |term: &LevelTerm| match dependence {
            Dependence::Clusters(clusters) => ![clusters]
                .into_iter()
                .chain(clusters.other_kind())
                .any(|kind| term.is_nested_in(&kind.codes)),
            _ => true,
        };
        let expected = weighted(problem, &terms.information);
        let diagonal = columns.sums(&expected, |value, weight| weight * value * value);
        let left = fit.left_by_levels(problem, &expected, &diagonal, hides);
        let scores = &problem.by_row(&terms.scores, &left, |score, left| {
            score / left.max(1.0 - MOST_LEVERAGE).sqrt()
        });
        let dispersion = fit.last_round()?.dispersion;
        // Observed curvatures can sum to nothing over the rows of a rare feature.
        for curvatures in blended.iter().chain([&terms.information]) {
            let equations =
                ScoreEquations { problem, scores, curvatures, variances: &terms.variances };
            let found = match is_asymptotic {
                true => equations.modelled(None, problem.residual_degrees().max(1.0))?,
                false => equations.smoothed_covariance(dependence, &ridges, dispersion)?,
            };
            if let Some(known) = found.filter(|_| problem.residual_degrees() > 0.0) {
                return Ok(Some(known));
            }
        }
        Ok(None)
    }
}
