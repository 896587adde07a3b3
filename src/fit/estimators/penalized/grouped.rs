//! A smooth loss with groups. Beside absorbed factors it may have a penalty.

use itertools::{Itertools, izip};

use super::PenalizedEstimator;
use super::standardized::{deviations, plain_units};
use crate::error::{Error, Reason, Result, refuse_if};
use crate::fit::data::Rows;
use crate::fit::design::Leverage;
use crate::fit::estimators::Estimate;
use crate::fit::estimators::grouped::{
    GroupedProblem, GroupedProcedure, GroupedTask, RowOptima, ScoreTerms, Setup,
};
use crate::fit::inference::Errors;
use crate::fit::robust::ScaleRule;
use crate::fit::solve::Iterations;
use crate::fit::solve::convex::Penalty;
use crate::fit::solve::mixed::{DispersionRule, MixedScale, ScaledResiduals, ScoreLoss};
use crate::fit::warning::Concern;
use crate::loss::pointwise::LossVariable;
use crate::loss::{Link, PointwiseLoss};
use crate::numeric::Context;

/// For a start, a mean is moved this far from a bound: half an event for a count, or a quarter for a chance.
const HALF_AN_EVENT: f64 = 0.5;
const INSIDE: f64 = 0.25;

impl PenalizedEstimator {
    /// Its loss, unless that or a setting cannot go with groups.
    fn smooth_loss(&self, rows: &Rows<'_>) -> Result<&PointwiseLoss> {
        let settings = [
            ("penalized.cross_validation", self.cross_validation.is_some()),
            ("penalized.max_nonzero", self.max_nonzero.is_some()),
            ("penalized.tolerance", self.tolerance.is_some()),
        ];
        settings.into_iter().try_for_each(|(field, is_set)| {
            refuse_if(
                is_set,
                field,
                "is set, but a fit with groups or smooth terms does not take it",
            )
        })?;
        let problem = "is set, but random and smooth terms choose their own penalties. Only absorbed factors can go with it";
        refuse_if(
            rows.layout.has_components() && self.is_penalized(),
            if self.l1 > 0.0 { "penalized.l1" } else { "penalized.l2" },
            problem,
        )?;
        refuse_if(
            self.scaled_loss.is_some(),
            "penalized.loss",
            "needs its width with groups or smooth terms. For a width that follows the scale, use m",
        )?;
        let is_smooth = |loss: &&PointwiseLoss| {
            loss.kinks().is_none() && loss.composition().is_none_or(|own| !own.has_branches)
        };
        self.loss.as_pointwise().filter(is_smooth).ok_or_else(|| {
            let problem = "must be pointwise and smooth to go with groups or smooth terms. For a median or a quantile beside absorbed factors, use the estimator quantile";
            Error::new(Reason::InvalidParameter, "penalized.loss", problem)
        })
    }
}

impl GroupedProcedure for PenalizedEstimator {
    fn optima(&self, rows: &Rows<'_>, context: &Context) -> Result<RowOptima> {
        let loss = self.smooth_loss(rows)?;
        rows.check_targets(loss)?;
        Ok(RowOptima::new(loss, rows, &rows.gather(&rows.target), None, context))
    }

    fn solve_grouped(
        &self,
        task: &GroupedTask<'_>,
        iterations: &mut Iterations,
    ) -> Result<Estimate> {
        let (rows, loss) = (task.rows, self.smooth_loss(task.rows)?);
        let is_of_residual = loss.variable() == LossVariable::Residual;
        let leverage = if is_of_residual { Leverage::Followed } else { Leverage::Resisted };
        let setup = Setup {
            is_penalized: self.is_penalized(),
            ..Setup::new(Some(loss.variable()), leverage)
        };
        let (mut grouped, units) = GroupedProblem::new(task, setup, |problem, roots| {
            match self.standardize && self.is_penalized() {
                true => deviations(problem, roots),
                false => Ok(plain_units(rows, problem)),
            }
        })?;
        let GroupedProblem { problem, fit, .. } = &mut grouped;
        // With a penalty there are absorbed factors alone, and the columns are the features.
        let penalty = Penalty::standardized(
            &units[units.len() - fit.coefficients().len()..],
            self.l1,
            self.l2,
        );
        fit.set_penalty(&penalty);

        let targets = &problem.target[..problem.design.rows()];
        let are_counts =
            loss.name() == "poisson" && targets.iter().all(|target| target.fract() == 0.0);
        let dispersion = match loss.name() {
            "binary_cross_entropy" if targets.iter().all(|target| target.fract() == 0.0) => {
                DispersionRule::One
            }
            _ if are_counts => GroupedProblem::rule_of_counts(task),
            _ => GroupedProblem::refuse_term_of_rows(rows).map(|()| DispersionRule::Estimated)?,
        };
        if loss.link() != Link::Identity {
            let least = if are_counts {
                1.0
            } else {
                targets
                    .iter()
                    .copied()
                    .filter(|&target| target > 0.0)
                    .reduce(f64::min)
                    .unwrap_or(1.0)
            };
            let guess = |&target: &f64| match loss.link() {
                Link::Log => (target + HALF_AN_EVENT * least).ln(),
                link => link.score(target.clamp(INSIDE, 1.0 - INSIDE)),
            };
            fit.start_from(problem, &problem.target.iter().map(guess).collect_vec(), &[])?;
        }
        let row_loss = ScoreLoss { dispersion, ..ScoreLoss::new(loss, problem) };
        fit.fit(problem, &row_loss, MixedScale::NONE, iterations)?;

        let derivatives =
            (!row_loss.is_reweighted()).then(|| row_loss.derivatives(&fit.scores, 1.0));
        let is_concave = derivatives.iter().any(|rows| {
            izip!(&rows.hessians, &problem.weights).any(|(&own, &weight)| own < 0.0 && weight > 0.0)
        });
        let cost = penalty.value(fit.coefficients());
        let mut estimate = match derivatives.filter(|_| !is_of_residual) {
            Some(derivatives) => {
                let (objective, found) = (derivatives.objective, fit.last_round()?.dispersion);
                let terms = ScoreTerms::new(&row_loss, &problem.weights, derivatives, found);
                let mut estimate = grouped.describe(
                    task,
                    self.has_errors().then_some(terms),
                    Errors::UNKNOWN,
                    None,
                )?;
                estimate.model.link = loss.link();
                Estimate {
                    objective,
                    dispersion: (loss.link() != Link::Identity).then_some(found),
                    ..estimate
                }
            }
            None => {
                let noise = MixedScale {
                    rule: ScaleRule::Mad,
                    residuals: ScaledResiduals::Standardized,
                    floor: 0.0,
                };
                grouped.describe_reweighted(task, loss, (noise, Errors::MAD_EFFICIENCY), None)?
            }
        };
        estimate.objective += cost;
        estimate.warnings.extend(is_concave.then(|| Concern::NotConvex.warning(super::NOT_CONVEX)));
        Ok(estimate)
    }
}
