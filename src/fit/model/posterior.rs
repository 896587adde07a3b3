//! The draws that a Bayesian model keeps.

use itertools::chain;

use super::GroupEffects;
use super::check::numbers;
use crate::error::Result;
use crate::numeric::plain_quantile;

/// With so many independent draws, the ends of a 95% interval are good to about 2% of its width.
const MOST_DRAWS: usize = 1000;
/// A model with many parameters keeps fewer draws, so that it takes at most 8 MiB.
const MOST_NUMBERS: usize = 1 << 20;

/// Some of a posterior's draws. Each is given less the model's own value, which is the posterior mean.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Posterior {
    /// The draws of the intercept, and then those of each coefficient.
    pub coefficients: Vec<f64>,
    /// For each of the model's groups, the draws of each effect, and then those of a new level's.
    pub effects: Vec<f64>,
    /// The draws of a new observation's error at precision 1. Empty for counts and successes.
    pub errors: Vec<f64>,
}

impl Posterior {
    /// How many of the `available` draws are kept, if each is so many `numbers`.
    pub(in crate::fit) fn kept_draws(available: usize, numbers: usize) -> usize {
        available.min(MOST_DRAWS).min(MOST_NUMBERS / numbers)
    }

    /// How many draws it has, in a model of so many `features`.
    pub(super) fn draws(&self, features: usize) -> usize {
        self.coefficients.len() / (features + 1)
    }

    pub(in crate::fit) fn numbers(&self) -> impl Iterator<Item = f64> {
        chain!(&self.coefficients, &self.effects, &self.errors).copied()
    }

    pub(super) fn check(&self, features: usize, groups: &[GroupEffects]) -> Result<()> {
        let draws = self.draws(features).max(1);
        let effects: usize = groups.iter().map(|group| group.effects.len() + 1).sum();
        numbers("coefficients", &self.coefficients, (features + 1) * draws)?;
        numbers("effects", &self.effects, effects * draws)?;
        numbers("errors", &self.errors, if self.errors.is_empty() { 0 } else { draws })
    }
}

/// The ends of the middle fraction `level` of `draws`, which it reorders.
pub(in crate::fit) fn central_interval(draws: &mut [f64], level: f64) -> [f64; 2] {
    [1.0 - level, 1.0 + level].map(|twice| plain_quantile(draws, twice / 2.0))
}
