//! A robust generalised linear model with groups.

use itertools::{Itertools, izip};

use super::classical::Classical;
use super::{Family, GlmEstimator, GlmTask, trimmed};
use crate::error::{Result, refuse_if};
use crate::fit::data::Rows;
use crate::fit::design::Leverage;
use crate::fit::estimators::grouped::{
    GroupedProblem, GroupedProcedure, GroupedTask, RowOptima, ScoreTerms, Setup,
};
use crate::fit::estimators::{Estimate, Procedure};
use crate::fit::inference::{Assessment, Dependence, Errors, Yardstick};
use crate::fit::options::Options;
use crate::fit::solve::Iterations;
use crate::fit::solve::mixed::{DispersionRule, ScoreLoss};
use crate::numeric::Context;

/// The kept rows' `trials`, or else their precisions.
fn precisions(rows: &Rows<'_>, trials: &[f64]) -> Vec<f64> {
    rows.data.per_row.precision.as_ref().map_or_else(|| trials.to_vec(), |own| rows.gather(own))
}

impl GroupedProcedure for GlmEstimator {
    fn optima(&self, rows: &Rows<'_>, context: &Context) -> Result<RowOptima> {
        refuse_if(
            self.delta.is_some(),
            "glm.delta",
            "is set, but its fit takes no groups or smooth terms. Leave it unset",
        )?;
        let (targets, trials) = self.family.targets(rows)?;
        let means = izip!(targets, &trials).map(|(target, trials)| target / trials).collect_vec();
        Ok(RowOptima::new(
            &self.family.loss(),
            rows,
            &means,
            Some(&precisions(rows, &trials)),
            context,
        ))
    }

    fn solve_grouped(
        &self,
        task: &GroupedTask<'_>,
        iterations: &mut Iterations,
    ) -> Result<Estimate> {
        let (rows, options, family) = (task.rows, task.options, self.family);
        let (targets, trials) = family.targets(rows)?;
        let rule = match family {
            Family::Binomial if trials.iter().all(|&own| own == 1.0) => DispersionRule::One,
            Family::Binomial | Family::Poisson if rows.data.per_row.precision.is_none() => {
                GroupedProblem::rule_of_counts(task)
            }
            _ => GroupedProblem::refuse_term_of_rows(rows).map(|()| DispersionRule::Estimated)?,
        };
        let (mut grouped, ()) = GroupedProblem::new(
            task,
            Setup::new(Some(self.variable()), Leverage::Resisted),
            |_, _| Ok(()),
        )?;
        let GroupedProblem { problem, fit, .. } = &mut grouped;
        let free = fit.free_count();
        let threshold =
            |options: &Options| Yardstick::Unbiased.threshold(options, rows.count, free);
        let dependence = &Dependence::None;
        let own = GlmTask {
            family,
            targets: &targets,
            trials: &trials,
            options,
            dependence,
            threshold: threshold(&Options::default()),
        };
        let found = trimmed::fit(
            &own,
            Classical::new(&own, rows.precision_roots(), problem, Some((fit, rule))),
            iterations,
        )?;

        let loss = family.loss();
        let row_loss = ScoreLoss::new(&loss, problem)
            .with_says(&found.weights)
            .with_precisions(&precisions(rows, &trials));
        let terms = ScoreTerms::new(
            &row_loss,
            &problem.weights,
            row_loss.derivatives(&fit.scores, 1.0),
            fit.last_round()?.dispersion,
        );
        let mut estimate = grouped.describe(task, Some(terms), Errors::UNKNOWN, None)?;
        estimate.model.link = loss.link();
        estimate.warnings.splice(..0, found.warnings);
        let outliers = Some(found.dispersion.outliers(threshold(options)));
        Ok(Estimate {
            assessment: Some(Assessment { scale: 0.0, exact_fit: found.is_exact, outliers }),
            robust_weights: Some(found.weights.into()),
            dispersion: Some(found.dispersion.ratio),
            objective: found.objective,
            ..estimate
        })
    }
}
