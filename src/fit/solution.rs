//! Coefficients with what follows from them.

use super::problem::{Problem, too_wild};
use super::scale::ScaleRule;
use crate::error::Result;
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::{Cholesky, add_scaled};

/// Coefficients with their residuals and scale, in working units. Scale 0 is an exact fit.
#[derive(Clone)]
pub(super) struct Solution {
    pub coefficients: Vec<f64>,
    pub residuals: Buffer<f64>,
    pub scale: f64,
}

impl Solution {
    /// A `guess` of the scale above 0 speeds up `rule`.
    pub fn new(
        problem: &Problem,
        coefficients: Vec<f64>,
        rule: ScaleRule,
        guess: f64,
    ) -> Result<Self> {
        let residuals = problem.residuals(&coefficients)?;
        let scale =
            rule.apply(problem, &residuals, problem.basis.noise(&coefficients).total, guess);
        Ok(Self { coefficients, residuals, scale })
    }

    /// The same, with a scale of at least `floor`.
    pub fn floored(&self, floor: f64) -> Self {
        Self { scale: self.scale.max(floor), ..self.clone() }
    }

    /// Residuals over the scale.
    pub fn standardized(&self, problem: &Problem) -> Buffer<f64> {
        let factor = self.scale.recip();
        problem.by_row(&self.residuals, &self.residuals, |residual, _| {
            (residual * factor).clamp(-f64::MAX, f64::MAX)
        })
    }

    /// For an exact fit, which rows lie on the plane. A far row is allowed more rounding.
    pub fn on_plane(&self, problem: &Problem) -> Vec<bool> {
        let noise = 8.0 * problem.basis.noise(&self.coefficients).total;
        let rows = itertools::izip!(&self.residuals, problem.design.row_sizes(), &problem.target);
        rows.map(|(residual, size, target)| {
            residual.abs() <= noise * size.max(1.0) + 64.0 * f64::EPSILON * target.abs()
        })
        .collect()
    }

    /// The plane through the rows within some multiple of `scale`, if its scale under `rule` is 0.
    pub fn exact_fit_nearby(
        &self,
        problem: &Problem,
        rule: ScaleRule,
        scale: f64,
    ) -> Result<Option<Self>> {
        /// As a scale collapses, rows on the plane stay within this many scales, and others do not.
        const REACH: f64 = 100.0;
        let weights = problem.by_row(&self.residuals, &problem.weights, |residual, weight| {
            if residual.abs() <= REACH * scale { weight } else { 0.0 }
        });
        let Some(coefficients) = self.refitted(problem, &weights)? else { return Ok(None) };
        Ok(Some(Self::new(problem, coefficients, rule, scale)?).filter(|fit| fit.scale == 0.0))
    }

    /// Refits the rows that lie on the plane, to take out what is left of the others' pull.
    pub fn snap_to_plane(&mut self, problem: &Problem) -> Result<()> {
        self.residuals = problem.residuals(&self.coefficients)?;
        let weights: Vec<f64> = self
            .on_plane(problem)
            .iter()
            .zip(&problem.weights)
            .map(|(&on, &weight)| if on { weight } else { 0.0 })
            .collect();
        self.coefficients = self.refitted(problem, &weights)?.ok_or_else(too_wild)?;
        self.residuals = problem.residuals(&self.coefficients)?;
        Ok(())
    }

    /// Weighted least squares. What the weighted rows do not determine stays as it is.
    pub fn refitted(&self, problem: &Problem, weights: &[f64]) -> Result<Option<Vec<f64>>> {
        let Some(factor) = Cholesky::damped(problem.design.gram(weights)?) else { return Ok(None) };
        let pulls = problem.by_row(weights, &self.residuals, |weight, residual| {
            if weight > 0.0 { weight * residual } else { 0.0 }
        });
        let mut coefficients = self.coefficients.clone();
        add_scaled(
            &mut coefficients,
            -1.0,
            &factor.solve(problem.design.transposed_times(&pulls)?),
        );
        Ok(coefficients.iter().all(|coefficient| coefficient.is_finite()).then_some(coefficients))
    }
}
