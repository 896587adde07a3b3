//! Robust generalised linear models. docs/fitting.md has the definitions.

mod classical;
mod clipped;
mod dispersion;
mod errors;
mod expectations;
mod family;
mod grouped;
mod mean_gap;
mod solve;
mod trimmed;

pub use family::Family;
pub(super) use family::is_count;

use super::cost::DesignSize;
use super::estimate::model_with_errors;
use super::grouped::GroupedProcedure;
use super::{Estimate, Footprint, Procedure};
use crate::error::{Number, Result, refuse_if};
use crate::fit::data::{Data, Rows};
use crate::fit::design::{Leverage, Problem, Standardization};
use crate::fit::inference::{Assessment, Covariance, Dependence, Errors, Yardstick};
use crate::fit::model::Model;
use crate::fit::options::Options;
use crate::fit::solve::Iterations;
use crate::fit::warning::{Concern, Warning};
use crate::loss::parameter;
use crate::loss::pointwise::LossVariable;
use crate::numeric::{Context, Cost};
use classical::Classical;
use dispersion::Dispersion;

/// Overdispersion is reported from this ratio on, if it is also this many standard errors above 1.
const OVERDISPERSED: f64 = 1.5;
const SIGNIFICANT: f64 = 4.0;

/// A generalised linear model that resists outliers.
#[derive(Clone, Copy, Debug)]
pub struct GlmEstimator {
    /// The target's distribution.
    pub family: Family,
    /// Unset, the fit is the classical one to the rows that a robust start keeps. Set, it is Cantoni and
    /// Ronchetti's, with Pearson residuals clipped here; 1.345 loses about 5% of efficiency.
    pub delta: Option<f64>,
}

/// The rows of a fit, with what it is asked for.
struct GlmTask<'a> {
    family: Family,
    targets: &'a [f64],
    trials: &'a [f64],
    options: &'a Options,
    dependence: &'a Dependence,
    /// The score beyond which a row takes no part in the dispersion, whatever the caller has flagged.
    threshold: f64,
}

/// What either kind of fit finds.
struct Found {
    coefficients: Vec<f64>,
    covariance: Option<Covariance>,
    dispersion: Dispersion,
    /// How much each row counted.
    weights: Vec<f64>,
    objective: f64,
    is_exact: bool,
    warnings: Vec<Warning>,
}

impl Procedure for GlmEstimator {
    fn check(&self, data: &Data<'_>, options: &Options) -> Result<()> {
        self.delta.map(|delta| parameter::positive("glm.delta", delta)).transpose()?;
        let has_precision = data.per_row.precision.is_some();
        let problem = "is set, but a share's precision is its number of trials; give its successes, and set trials";
        refuse_if(has_precision && self.family == Family::Binomial, "precision", problem)?;
        let problem =
            "is set together with delta, whose fit has no place for it; leave delta unset";
        refuse_if(has_precision && self.delta.is_some(), "precision", problem)?;
        refuse_if(
            options.min_scale.is_some(),
            "min_scale",
            "is set, but glm has no scale in the target's units",
        )?;
        Dependence::check(data, options)
    }

    fn variable(&self) -> LossVariable {
        self.family.loss().variable()
    }

    fn takes_trials(&self) -> bool {
        self.family == Family::Binomial
    }

    fn grouped(&self) -> Option<&dyn GroupedProcedure> {
        Some(self)
    }

    fn cost(&self, shape: DesignSize) -> Result<Cost> {
        /// The expectations of one row, in all the iterations.
        const NANOSECONDS_A_ROW: f64 = 800.0;
        shape.require_solvable()?;
        let nanoseconds = 1e5 + 30.0 * shape.least_squares() + NANOSECONDS_A_ROW * shape.rows;
        // The rows that are kept are copied.
        let designs = if self.delta.is_some() { 1.0 } else { 2.0 } * Footprint::ONE_DESIGN;
        Ok(shape.cost(nanoseconds, Footprint { designs, vectors: 32.0, ..Footprint::IRLS }))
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
        let threshold = |options: &Options| {
            Yardstick::Unbiased.threshold(options, rows.count, rows.coefficient_count() as f64)
        };
        let task = GlmTask {
            family: self.family,
            targets: &targets,
            trials: &trials,
            options,
            dependence: &dependence,
            threshold: threshold(&Options::default()),
        };
        let found = match self.delta {
            Some(delta) => clipped::fit(&task, delta, &mut problem, iterations)?,
            None => trimmed::fit(
                &task,
                Classical::new(&task, rows.precision_roots(), &mut problem, None),
                iterations,
            )?,
        };
        let why_not = "the rows that the fit accepts do not determine them";
        let (model, no_errors) = model_with_errors(
            &problem,
            &found.coefficients,
            found.covariance,
            Errors::UNKNOWN,
            why_not,
        );
        let warnings = found.warnings.into_iter().chain(dependence.warning()).chain(no_errors);
        Ok(Estimate {
            assessment: Some(Assessment {
                scale: 0.0,
                exact_fit: found.is_exact,
                outliers: Some(found.dispersion.outliers(threshold(options))),
            }),
            robust_weights: Some(found.weights.into()),
            dispersion: Some(found.dispersion.ratio),
            warnings: warnings.collect(),
            evidence: dependence.evidence(&problem)?,
            ..Estimate::new(Model { link: self.family.loss().link(), ..model }, found.objective)
        })
    }
}

impl GlmTask<'_> {
    fn overdispersion(&self, problem: &Problem, ratio: f64, consequence: &str) -> Option<Warning> {
        overdispersion(ratio, problem.effective_degrees(), consequence)
            .filter(|_| self.family != Family::Gamma)
    }
}

/// The warning that counts have `ratio` times their family's variance, with its `consequence`.
pub(super) fn overdispersion(ratio: f64, degrees: f64, consequence: &str) -> Option<Warning> {
    let least = OVERDISPERSED.max(1.0 + SIGNIFICANT * (2.0 / degrees).sqrt());
    (ratio > least).then(|| {
        Concern::Overdispersion.warning(format!(
            "the targets have {} times the variance that their family allows. {consequence}",
            Number((ratio * 10.0).round() / 10.0),
        ))
    })
}
