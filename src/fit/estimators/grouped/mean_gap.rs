//! Least squares on the same levels and variances as a robust fit, to tell whether the mean differs.

use itertools::izip;

use super::{GroupedProblem, GroupedTask};
use crate::error::Result;
use crate::fit::design::Problem;
use crate::fit::inference::mean_effect::{self, LeastSquares};
use crate::fit::model::Model;
use crate::fit::solve::mixed::{CrossProducts, MixedFit, MixedSystem};
use crate::fit::warning::Warning;
use crate::numeric::Buffer;

struct MixedSquares<'a> {
    problem: &'a Problem,
    fit: &'a MixedFit,
    system: MixedSystem,
}

impl LeastSquares for MixedSquares<'_> {
    fn times(&self, unknowns: &[f64]) -> Result<Buffer<f64>> {
        self.fit.times(&self.problem.design, unknowns)
    }

    fn moments(&self, errors: &[f64]) -> Result<Vec<f64>> {
        let mut sums = self.fit.transposed_times(&self.problem.design, errors)?;
        izip!(&mut sums, self.fit.ridges(), &self.fit.unknowns)
            .for_each(|(sum, ridge, unknown)| *sum -= ridge * unknown);
        Ok(sums)
    }

    fn solve(&self, moments: &[f64]) -> Result<Vec<f64>> {
        self.system.solve(&self.fit.columns, moments)
    }

    /// Every row is given the mean.
    fn leverages(&self) -> Result<Buffer<f64>> {
        let Problem { count, design, .. } = self.problem;
        Ok(vec![count - self.problem.residual_degrees(); design.padded_rows()].into())
    }
}

impl GroupedProblem {
    /// See [`mean_effect::warning`]. Wild targets may overflow least squares, which then has nothing to say.
    pub(super) fn doubt_of_mean(
        &self,
        task: &GroupedTask<'_>,
        model: &Model,
    ) -> Result<Option<Warning>> {
        let Self { problem, fit, .. } = self;
        let find = || {
            fit.announce_round(problem)?;
            let products = CrossProducts::new(&fit.columns, &problem.design, &problem.weights)?;
            let system = MixedSystem::new(&fit.columns, &products, &fit.ridges())?;
            let equations = &MixedSquares { problem, fit, system };
            mean_effect::warning_by(equations, task.rows, problem, model, &fit.iterate(problem))
        };
        if fit.scale == 0.0 || model.coefficients.is_empty() {
            return Ok(None);
        }
        find().or_else(|_| task.context.proceed().map(|()| None))
    }
}
