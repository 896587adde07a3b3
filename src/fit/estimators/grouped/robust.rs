//! `m` and `mm` with groups.
//!
//! A search through random subsets of rows cannot cover thousands of levels. So `mm` starts from a
//! convex fit in which rows that are far out in the features have little say (Hubert and Rousseeuw 1997).

use itertools::{Itertools, izip};

use super::{GroupedProblem, GroupedProcedure, GroupedTask, RowOptima, Setup};
use crate::error::Result;
use crate::fit::data::Rows;
use crate::fit::design::{Design, Leverage};
use crate::fit::estimators::mm::{EFFICIENT_C, MmEstimator, SCALE_EFFICIENCY};
use crate::fit::estimators::{Estimate, MEstimator};
use crate::fit::inference::Errors;
use crate::fit::robust::{Norm, ScaleRule};
use crate::fit::solve::mixed::{MixedScale, ScaledResiduals, ScoreLoss};
use crate::fit::solve::{Iterations, ties};
use crate::loss::{PointwiseLoss, TukeyBiweight};
use crate::numeric::Context;
use crate::numeric::linear_algebra::Cholesky;

/// A start is fitted this many times less tightly.
const ROUGH_START: f64 = 1e5;
/// The shape of the features' bulk is that of this fraction of the rows, which is found in so many rounds.
const BULK: f64 = 0.75;
const CONCENTRATIONS: usize = 3;
/// A row has its whole say within this many times the median squared distance.
const NEAR: f64 = 3.0;
/// The rows of levels that were set aside count towards the scale of `m`, as residuals of 0, up to
/// this fraction of the other rows. Many more would take the scale to 0.
const MOST_ZEROS: f64 = 0.1;

impl GroupedProcedure for MEstimator {
    fn optima(&self, rows: &Rows<'_>, _: &Context) -> Result<RowOptima> {
        Ok(RowOptima::of_residuals(rows))
    }

    fn solve_grouped(
        &self,
        task: &GroupedTask<'_>,
        iterations: &mut Iterations,
    ) -> Result<Estimate> {
        let (norm, rule) = self.tuned().map_err(|error| error.within("m"))?;
        let residuals = match task.rows.layout.has_components() {
            true => ScaledResiduals::Standardized,
            false => ScaledResiduals::Raw {
                zeros: task.set_aside.min((MOST_ZEROS * task.rows.kept.len() as f64) as usize),
            },
        };
        let scale = MixedScale { rule, residuals, floor: 0.0 };
        solve(task, &norm.loss(), scale, Leverage::Followed, iterations)
    }
}

impl GroupedProcedure for MmEstimator {
    fn optima(&self, rows: &Rows<'_>, _: &Context) -> Result<RowOptima> {
        Ok(RowOptima::of_residuals(rows))
    }

    fn solve_grouped(
        &self,
        task: &GroupedTask<'_>,
        iterations: &mut Iterations,
    ) -> Result<Estimate> {
        let scale = MixedScale {
            rule: ScaleRule::Bisquare { mean: 0.5 },
            residuals: ScaledResiduals::Standardized,
            floor: 0.0,
        };
        solve(task, &TukeyBiweight::new(EFFICIENT_C)?.into(), scale, Leverage::Resisted, iterations)
    }
}

fn solve(
    task: &GroupedTask<'_>,
    loss: &PointwiseLoss,
    scale: MixedScale,
    leverage: Leverage,
    iterations: &mut Iterations,
) -> Result<Estimate> {
    GroupedProblem::refuse_term_of_rows(task.rows)?;
    let (mut grouped, ()) = GroupedProblem::new(task, Setup::new(None, leverage), |_, _| Ok(()))?;
    let says =
        if leverage == Leverage::Resisted { grouped.nearness(task.rows)? } else { Vec::new() };
    let (GroupedProblem { problem, fit, .. }, huber) = (&mut grouped, &Norm::default().loss());
    let floored = ties::with_floor(task.rows, problem, task.options, fit.free_count(), |floor| {
        let scale = MixedScale { floor, ..scale };
        if loss.is_convex() {
            fit.fit_resisting_levels(problem, &ScoreLoss::new(loss, problem), scale, iterations)?;
        } else {
            fit.slack = ROUGH_START;
            fit.fit_resisting_levels(
                problem,
                &ScoreLoss::new(huber, problem).with_says(&says),
                scale,
                iterations,
            )?;
            fit.slack = 1.0;
            if fit.scale > 0.0 {
                fit.fit(problem, &ScoreLoss::new(loss, problem), scale, iterations)?;
            }
        }
        Ok(fit.iterate(problem))
    })?;
    let (rule, efficiency) = match scale.rule {
        ScaleRule::Bisquare { .. } => (scale.rule, SCALE_EFFICIENCY),
        _ => (ScaleRule::Mad, Errors::MAD_EFFICIENCY),
    };
    let noise = MixedScale { rule, residuals: ScaledResiduals::Standardized, floor: floored.floor };
    let mut estimate =
        grouped.describe_reweighted(task, loss, (noise, efficiency), Some(floored.solution))?;
    estimate.warnings.splice(..0, floored.warning);
    estimate.warnings.extend(grouped.doubt_of_mean(task, &estimate.model)?);
    Ok(estimate)
}

impl GroupedProblem {
    /// Each row's say in the start, which falls as the square of its robust distance in the features
    /// that are plain numbers. That bounds the pull of a row however far out it is.
    fn nearness(&self, rows: &Rows<'_>) -> Result<Vec<f64>> {
        let problem = &self.problem;
        let is_continuous = |feature: usize| {
            let is_plain = rows
                .layout
                .block_of(feature)
                .is_some_and(|block| block.factors.is_empty() && !block.is_smooth);
            is_plain && problem.standardization.features[feature].spread > 0.0
        };
        let chosen =
            self.free.iter().positions(|feature| feature.is_some_and(is_continuous)).collect_vec();
        if chosen.is_empty() {
            return Ok(Vec::new());
        }
        let (weights, mut features): (_, Design) =
            (problem.row_weights(), problem.design.select_columns(&chosen));
        let middles = (0..chosen.len()).map(|column| {
            let values = features.column(column);
            let center = weights.quantile(values.iter().copied(), 0.5);
            (center, weights.quantile(values.iter().map(|value| (value - center).abs()), BULK))
        });
        let middles = middles.collect_vec();
        // A column that is mostly one value has no spread to be far by.
        features.update(|_, column, entries| {
            let (center, spread) = middles[column];
            entries.iter_mut().for_each(|entry| {
                *entry = if spread > 0.0 { (*entry - center) / spread } else { 0.0 }
            });
        })?;
        let mut distances =
            features.row_norms_after(faer::Mat::identity(chosen.len(), chosen.len()).as_ref())?;
        for _ in 0..CONCENTRATIONS * usize::from(chosen.len() > 1) {
            let reach = weights.quantile(distances.iter().copied(), BULK);
            let bulk = problem.by_row(&distances, &problem.weights, |distance, weight| {
                if distance <= reach { weight } else { 0.0 }
            });
            let Some(factor) = Cholesky::damped(features.gram(&bulk)?) else { break };
            distances = features.row_norms_after(factor.inverse_root().as_ref())?;
        }
        let reach = NEAR * weights.quantile(distances.iter().copied(), 0.5);
        let say = |(distance, _): (&f64, _)| {
            if *distance <= reach || reach == 0.0 { 1.0 } else { (reach / distance).max(0.0) }
        };
        Ok(izip!(&distances, 0..problem.design.rows()).map(say).collect())
    }
}
