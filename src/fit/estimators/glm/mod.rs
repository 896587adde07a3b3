//! Robust generalised linear models, by Cantoni and Ronchetti's (2001) quasi-likelihood.
//!
//! Each row's Pearson residual is clipped, and its expectation under the fitted family is taken off
//! so that the fit still aims at the mean. docs/fitting.md has the equations.

mod dispersion;
mod errors;
mod expectations;
mod family;
mod mean_gap;
mod solve;

pub use family::Family;

use super::cost::Shape;
use super::estimate::model_with_errors;
use super::{Estimate, Footprint, Method};
use crate::error::{Number, Result};
use crate::fit::data::{Data, Rows};
use crate::fit::design::{Leverage, Problem, Standardization};
use crate::fit::inference::{Assessment, Dependence, Errors, Yardstick};
use crate::fit::model::Model;
use crate::fit::options::{Inference, Options, refuse_if};
use crate::fit::solve::Iterations;
use crate::fit::warning::{Concern, Warning};
use crate::loss::parameter;
use crate::loss::pointwise::Variable;
use crate::numeric::slices::sum_pairs;
use crate::numeric::{Context, Cost};
use dispersion::Dispersion;
use solve::Equations;

/// Overdispersion is reported from this ratio on, if it is also this many standard errors above 1.
const OVERDISPERSED: f64 = 1.5;
const SIGNIFICANT: f64 = 4.0;

/// A generalised linear model that resists outliers in the target, but not leverage points.
#[derive(Clone, Copy, Debug)]
pub struct GlmEstimator {
    /// The target's distribution.
    pub family: Family,
    /// Pearson residuals are clipped here. 1.345 loses about 5% of efficiency.
    pub delta: f64,
}

impl Method for GlmEstimator {
    fn check(&self, data: &Data<'_>, options: &Options) -> Result<()> {
        parameter::positive("glm.delta", self.delta)?;
        let problem =
            "scales residuals, and glm's follow its family; use weight, trials or an offset";
        refuse_if(data.precision.is_some(), "precision", problem)?;
        refuse_if(
            options.min_scale.is_some(),
            "min_scale",
            "is set, but glm has no scale in the target's units",
        )?;
        Dependence::check(data, options)
    }

    fn variable(&self) -> Variable {
        self.family.loss().variable()
    }

    fn takes_trials(&self) -> bool {
        self.family == Family::Binomial
    }

    fn cost(&self, shape: Shape) -> Result<Cost> {
        /// The expectations of one row, in all the iterations.
        const NANOSECONDS_A_ROW: f64 = 800.0;
        shape.require_solvable()?;
        let nanoseconds = 1e5 + 30.0 * shape.least_squares() + NANOSECONDS_A_ROW * shape.rows;
        Ok(shape.cost(nanoseconds, Footprint { vectors: 32.0, ..Footprint::IRLS }))
    }

    fn solve(
        &self,
        rows: &Rows<'_>,
        options: &Options,
        iterations: &mut Iterations,
        context: &Context,
    ) -> Result<Estimate> {
        let (targets, trials) = self.family.targets(rows)?;
        rows.require_enough()?;
        let dependence = Dependence::new(rows, options)?;
        let standardization = Standardization::measure(rows).with_target_unscaled(false);
        let mut problem = Problem::new(rows, standardization, None, context)?
            .conditioned(rows, Leverage::Resisted)?;
        let start = solve::start(&mut problem, self.family, &targets, &trials)?;

        let problem = &problem;
        let equations = Equations {
            problem,
            family: self.family,
            delta: self.delta,
            targets: &targets,
            trials: &trials,
        };
        let (solution, ties) = equations.solve(start, iterations)?;
        let threshold = |options| {
            Yardstick::Unbiased.threshold(options, problem.count, problem.design.columns() as f64)
        };
        let usual = Options::default();
        let dispersion = Dispersion::new(&equations, &solution, threshold(&usual))?;
        let overdispersion = self.overdispersion(problem, dispersion.ratio);
        let covariance = match options.inference {
            Inference::Asymptotic => errors::asymptotic(&equations, &solution)?,
            _ => {
                let gap = overdispersion
                    .as_ref()
                    .map(|_| mean_gap::gap(&equations, &solution, &dispersion));
                let covariance = errors::robust(&equations, &solution, &dispersion, &dependence)?;
                let gap = gap.transpose()?.flatten();
                covariance.map(|known| known.widened_by(gap.as_deref()))
            }
        };
        let why_not = "the rows that the fit accepts do not determine them";
        let (model, no_errors) = model_with_errors(
            problem,
            &solution.coefficients,
            covariance,
            Errors::UNKNOWN,
            why_not,
        );

        let terms = &solution.terms;
        let weights = terms
            .iter()
            .map(|term| (self.delta / term.residual.abs()).min(1.0))
            .collect::<Vec<_>>();
        let clipped = terms
            .iter()
            .map(|term| term.residual.clamp(-self.delta, self.delta))
            .collect::<Vec<_>>();
        let objective = sum_pairs(&clipped, &problem.weights, |psi, own| own * psi * psi);
        let warnings = [ties, overdispersion, dependence.warning(), no_errors];
        Ok(Estimate {
            assessment: Some(Assessment {
                scale: 0.0,
                exact_fit: solution.is_exact,
                outliers: Some(dispersion.outliers(threshold(options))),
            }),
            robust_weights: Some(weights.into()),
            dispersion: Some(dispersion.ratio),
            warnings: warnings.into_iter().flatten().collect(),
            ..Estimate::new(Model { link: self.family.loss().link(), ..model }, objective)
        })
    }
}

impl GlmEstimator {
    fn overdispersion(&self, problem: &Problem, ratio: f64) -> Option<Warning> {
        let least =
            OVERDISPERSED.max(1.0 + SIGNIFICANT * (2.0 / problem.residual_degrees()).sqrt());
        (self.family != Family::Gamma && ratio > least).then(|| {
            Concern::Overdispersion.warning(format!(
                "the targets have {} times the variance that their family allows. The fit then follows the typical target and not the mean; its default errors are widened to take in both. For a closer estimate of the mean, use penalized with the loss {}",
                Number((ratio * 10.0).round() / 10.0),
                self.family.loss().name()
            ))
        })
    }
}
