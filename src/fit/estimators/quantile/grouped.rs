//! A quantile beside absorbed factors.

use super::QuantileEstimator;
use crate::error::{Error, Reason, Result, refuse_if};
use crate::fit::data::Rows;
use crate::fit::design::Leverage;
use crate::fit::estimators::Estimate;
use crate::fit::estimators::grouped::{
    GroupedProblem, GroupedProcedure, GroupedTask, RowOptima, ScoreTerms, Setup,
};
use crate::fit::inference::{Assessment, Errors, Yardstick};
use crate::fit::robust::NORMAL_MAD;
use crate::fit::solve::ties::{self, Floored};
use crate::fit::solve::{Iterate, Iterations};
use crate::loss::Quantile;
use crate::numeric::Context;
use crate::numeric::linear_algebra::dot;

/// The barrier that smooths the loss for the errors is this many scales over the cube root of the
/// count. That is Hall and Sheather's rate. A wider kernel understates the density.
const BARRIER: f64 = 0.15;
/// The solver leaves the rows that the fit passes through within this fraction of the targets' spread.
const TOUCHING: f64 = 1e-7;

impl QuantileEstimator<'_> {
    fn only_tau(&self) -> Result<f64> {
        let problem = "is set, but absorbed factors have effects for one quantile. Fit each tau by itself, as in a batch";
        match *self {
            Self::One(tau) => Ok(tau),
            Self::Several(_) => Err(Error::new(Reason::InvalidParameter, "quantile.taus", problem)),
        }
    }
}

impl GroupedProcedure for QuantileEstimator<'_> {
    fn optima(&self, rows: &Rows<'_>, _: &Context) -> Result<RowOptima> {
        let problem = "has a random or smooth term, whose variance needs a smooth loss. Absorb the factor as in y ~ x | firm, write the curve as ns(x, df = 5), or use mm";
        refuse_if(rows.layout.has_components(), "formula", problem)?;
        self.only_tau().map(|_| RowOptima::of_residuals(rows))
    }

    fn solve_grouped(
        &self,
        task: &GroupedTask<'_>,
        iterations: &mut Iterations,
    ) -> Result<Estimate> {
        let (tau, setup) = (
            self.only_tau()?,
            Setup { must_be_factored: true, ..Setup::new(None, Leverage::Followed) },
        );
        let (mut grouped, ()) = GroupedProblem::new(task, setup, |_, _| Ok(()))?;
        let GroupedProblem { problem, fit, .. } = &mut grouped;
        let mut duals = fit.fit_quantile(problem, tau, iterations)?;
        let (weights, used) = (problem.row_weights(), fit.free_count());
        let mut solution = fit.iterate(problem);
        let objective =
            problem.jets(&Quantile::new(tau)?.into(), &fit.scores, &problem.target).mean
                * problem.residual_unit;

        // The fit passes through as many rows as it has unknowns, and those say nothing of the noise.
        let middle = weights.quantile(solution.residuals.iter().copied(), 0.5);
        for residual in &mut solution.residuals[..weights.rows] {
            *residual = Some(*residual - middle).filter(|own| own.abs() > TOUCHING).unwrap_or(0.0);
        }
        let scale = weights.quantile(
            solution.residuals.iter().map(|own| own.abs()),
            0.5 + 0.5 * used / problem.count,
        ) / NORMAL_MAD;
        let solution = Iterate { scale, ..solution };
        let Floored { solution, warning, .. } =
            ties::with_floor(task.rows, problem, task.options, used, |floor| {
                Ok(solution.floored(floor))
            })?;
        let threshold = Yardstick::Unbiased.threshold(task.options, problem.count, used);
        let assessment = Assessment::new(problem, &solution, solution.scale, threshold);

        let terms = (solution.scale > 0.0 && iterations.converged()).then(|| -> Result<_> {
            let barrier = BARRIER * solution.scale / problem.count.cbrt() * 4.0 * tau * (1.0 - tau);
            let densities =
                fit.smoothed_quantile(problem, tau, barrier)?.curvatures(&problem.weights);
            duals.resize(densities.len(), 0.0);
            let variance = tau * (1.0 - tau);
            let everywhere = |value: f64| vec![value; densities.len()].into();
            let (variances, information) =
                (everywhere(variance), everywhere(dot(&densities, &problem.weights)));
            Ok(ScoreTerms {
                scores: duals.into(),
                variances,
                information,
                observed: Some(densities.into()),
            })
        });
        let errors = Errors {
            center: -middle,
            deviation: solution.scale,
            inflation: 1.0,
            efficiency: Errors::MAD_EFFICIENCY,
        };
        let terms = terms.transpose()?;
        let mut estimate = grouped.describe(task, terms, errors, None)?;
        estimate.warnings.splice(..0, warning);
        Ok(Estimate { assessment: Some(assessment), objective, ..estimate })
    }
}
