//! The point that every solver starts from, moves and returns.

use crate::error::Result;
use crate::fit::design::{Problem, too_wild};
use crate::fit::robust::ScaleRule;
use crate::numeric::Buffer;
use crate::numeric::linear_algebra::{Cholesky, add_scaled};

/// A row is on a plane if its residual is within this many times the noise, which is only an estimate.
const NOISE_MARGIN: f64 = 8.0;
/// A far target carries the roundings of however the caller computed it: about this many.
const TARGET_ROUNDINGS: f64 = 64.0;

/// Coefficients with what follows from them, in working units.
#[derive(Clone)]
pub struct Iterate {
    pub coefficients: Vec<f64>,
    /// Fitted minus target.
    pub residuals: Buffer<f64>,
    /// What the loss divides the residuals by. It is 0 for an exact fit, and 1 for a loss that is in
    /// the target's own units.
    pub scale: f64,
    /// Each row's weight times its slope, if the solver had to choose those. At a kink the loss
    /// allows a range of slopes, and the dual solution says which one balances the other rows.
    pub duals: Option<Buffer<f64>>,
}

impl Iterate {
    /// The iterate whose scale follows `rule`. A `guess` of it above 0 speeds that up.
    pub fn new(
        problem: &Problem,
        coefficients: Vec<f64>,
        rule: ScaleRule,
        guess: f64,
    ) -> Result<Self> {
        let residuals = problem.residuals(&coefficients)?;
        let scale = rule.apply(
            problem.row_weights(),
            &residuals,
            problem.noise(&coefficients).total,
            guess,
        );
        Ok(Self { coefficients, residuals, scale, duals: None })
    }

    /// The iterate for a loss that is in the target's own units.
    pub fn unscaled(problem: &Problem, coefficients: Vec<f64>) -> Result<Self> {
        Ok(Self {
            residuals: problem.residuals(&coefficients)?,
            coefficients,
            scale: 1.0,
            duals: None,
        })
    }

    /// A copy with a scale of at least `floor`.
    pub fn floored(&self, floor: f64) -> Self {
        Self { scale: self.scale.max(floor), ..self.clone() }
    }

    /// Residuals over the scale.
    pub fn standardized(&self, problem: &Problem) -> Buffer<f64> {
        self.in_units_of(problem, self.scale)
    }

    /// Residuals over `unit`.
    pub fn in_units_of(&self, problem: &Problem, unit: f64) -> Buffer<f64> {
        let factor = unit.recip();
        problem.by_row(&self.residuals, &self.residuals, |residual, _| {
            (residual * factor).clamp(-f64::MAX, f64::MAX)
        })
    }

    /// For an exact fit, which rows lie on the plane. A far row is allowed more rounding.
    pub fn on_plane(&self, problem: &Problem) -> Vec<bool> {
        let noise = NOISE_MARGIN * problem.noise(&self.coefficients).total;
        let rows = itertools::izip!(&self.residuals, problem.design.row_sizes(), &problem.target);
        rows.map(|(residual, size, target)| {
            residual.abs() <= noise * size.max(1.0) + TARGET_ROUNDINGS * f64::EPSILON * target.abs()
        })
        .collect()
    }

    /// The plane through the rows within `reach`, if its scale under `rule` is 0.
    pub fn exact_fit_within(
        &self,
        problem: &Problem,
        rule: ScaleRule,
        reach: f64,
    ) -> Result<Option<Self>> {
        let weights = problem.by_row(&self.residuals, &problem.weights, |residual, weight| {
            if residual.abs() <= reach { weight } else { 0.0 }
        });
        let Some(coefficients) = self.refitted(problem, &weights)? else { return Ok(None) };
        Ok(Some(Self::new(problem, coefficients, rule, reach)?).filter(|fit| fit.scale == 0.0))
    }

    /// Refits the rows that lie on the plane, to take out what is left of the others' influence.
    pub fn snap_to_plane(&mut self, problem: &Problem) -> Result<()> {
        self.residuals = problem.residuals(&self.coefficients)?;
        let weights: Vec<f64> = self
            .on_plane(problem)
            .iter()
            .zip(&problem.weights)
            .map(|(&on, &weight)| if on { weight } else { 0.0 })
            .collect();
        self.coefficients = self.refitted(problem, &weights)?.ok_or_else(too_wild)?;
        // Refitting rows whose targets are all 0 leaves rounding of the rounding, and not 0.
        let least = f64::EPSILON * problem.standardization.resolution;
        self.coefficients.iter_mut().filter(|own| own.abs() < least).for_each(|own| *own = 0.0);
        self.residuals = problem.residuals(&self.coefficients)?;
        Ok(())
    }

    /// Weighted least squares. What the weighted rows do not determine stays as it is.
    pub fn refitted(&self, problem: &Problem, weights: &[f64]) -> Result<Option<Vec<f64>>> {
        let Some(factor) = Cholesky::damped(problem.design.gram(weights)?) else { return Ok(None) };
        let weighted = problem.by_row(weights, &self.residuals, |weight, residual| {
            if weight > 0.0 { weight * residual } else { 0.0 }
        });
        let mut coefficients = self.coefficients.clone();
        add_scaled(
            &mut coefficients,
            -1.0,
            &factor.solve(problem.design.transposed_times(&weighted)?),
        );
        Ok(coefficients.iter().all(|coefficient| coefficient.is_finite()).then_some(coefficients))
    }
}
