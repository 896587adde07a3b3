//! The scale of a grouped fit's residuals.

use itertools::izip;

use crate::fit::design::Problem;
use crate::fit::robust::{RowWeights, ScaleRule};
use crate::numeric::{Buffer, WIDEST};

/// How the scale follows the residuals.
#[derive(Clone, Copy)]
pub struct MixedScale {
    pub rule: ScaleRule,
    pub residuals: ScaledResiduals,
    pub floor: f64,
}

/// Which residuals a scale is of.
#[derive(Clone, Copy, PartialEq)]
pub enum ScaledResiduals {
    /// Each over the root of its own variance, as a multiple of its noise's. Their scale is the noise's.
    Standardized,
    /// As they are, and beside so many more that are 0: those of the fit with a column for each level.
    Raw { zeros: usize },
}

impl MixedScale {
    /// For a loss that is in the target's own units.
    pub const NONE: Self = Self {
        rule: ScaleRule::Fixed(1.0),
        residuals: ScaledResiduals::Raw { zeros: 0 },
        floor: 0.0,
    };

    pub fn is_fixed(self) -> bool {
        matches!(self.rule, ScaleRule::Fixed(_))
    }

    /// Whether it needs the variance of each residual.
    pub(super) fn is_standardized(self) -> bool {
        !self.is_fixed() && self.residuals == ScaledResiduals::Standardized
    }

    /// That of the residuals of `scores`, which have these `variances`.
    pub fn measure(
        self,
        problem: &Problem,
        scores: &[f64],
        variances: Option<&[f64]>,
        guess: f64,
    ) -> f64 {
        if self.is_fixed() {
            return 1.0;
        }
        let own = problem.row_weights();
        let found = match self.residuals {
            ScaledResiduals::Standardized => {
                self.rule.apply(own, &residuals(problem, scores, variances), 0.0, guess)
            }
            ScaledResiduals::Raw { zeros: 0 } => {
                self.rule.apply(own, &residuals(problem, scores, None), 0.0, guess)
            }
            ScaledResiduals::Raw { zeros } => {
                let (rows, count) = (own.rows + zeros, problem.count + zeros as f64);
                let mut all = residuals(problem, scores, None).into_vec();
                let mut values: Vec<f64> = own.values[..own.rows]
                    .iter()
                    .map(|weight| weight * problem.count / count)
                    .collect();
                values.resize(rows, count.recip());
                all.resize(rows.next_multiple_of(WIDEST), 0.0);
                values.resize(all.len(), 0.0);
                let are_equal = own.are_equal && problem.count == own.rows as f64;
                self.rule.apply(
                    RowWeights { values: &values, rows, are_equal, ..own },
                    &all,
                    0.0,
                    guess,
                )
            }
        };
        found.max(self.floor)
    }
}

/// Fitted minus target, over the root of its entry of `variances`.
pub fn residuals(problem: &Problem, scores: &[f64], variances: Option<&[f64]>) -> Buffer<f64> {
    let mut residuals = problem.by_row(scores, &problem.target, |score, target| score - target);
    izip!(&mut *residuals, variances.unwrap_or_default())
        .for_each(|(residual, own)| *residual /= own.sqrt());
    residuals
}

/// What a step towards a fixed point is multiplied by. It follows the secant wherever steps shrink
/// slowly, so it lengthens those that crawl and shortens those that swing.
#[derive(Clone, Copy)]
pub struct Relaxation {
    factor: f64,
    /// The most that the factor may be. Each swing lowers it, so no cycle can last.
    ceiling: f64,
    last: f64,
}

impl Default for Relaxation {
    fn default() -> Self {
        Self { factor: 1.0, ceiling: Self::LONGEST, last: 0.0 }
    }
}

impl Relaxation {
    /// Steps that shrink by at least this factor need no help.
    const QUICK: f64 = 0.2;
    /// A step that undoes this much of the last is a swing.
    const SWING: f64 = 0.7;
    const SHORTEST: f64 = 1.0 / 64.0;
    const LONGEST: f64 = 4.0;
    /// Far from the fixed point a secant misleads.
    const NEAR: f64 = 1.0;

    pub fn of(&mut self, step: f64) -> f64 {
        let ratio = step / std::mem::replace(&mut self.last, step);
        if ratio.is_finite()
            && ratio.abs() > Self::QUICK
            && (ratio < 0.0 || step.abs() < Self::NEAR)
        {
            let growth = if ratio < 1.0 { (1.0 - ratio).recip().clamp(0.25, 2.0) } else { 1.0 };
            if ratio < -Self::SWING {
                self.ceiling = (self.ceiling * Self::SWING).max(Self::SHORTEST);
            }
            self.factor = (self.factor * growth).clamp(Self::SHORTEST, self.ceiling);
        }
        self.factor * step
    }
}
