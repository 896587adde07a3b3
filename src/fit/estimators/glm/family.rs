//! The distributions of a generalised linear model's target.

use crate::error::{Number, Result};
use crate::fit::data::Rows;
use crate::loss::{BinaryCrossEntropy, Gamma, Link, PointwiseLoss, Poisson};

/// A score is taken to be within this of 0, so that a variance and its inverse stay finite.
pub const FARTHEST_SCORE: f64 = 300.0;
/// Up to here a float64 holds every whole number.
const LARGEST_COUNT: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// The distribution of the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Counts, with the log link.
    Poisson,
    /// Successes out of [`Data::trials`](crate::fit::Data::trials), with the logit link.
    Binomial,
    /// Amounts above 0 whose spread is in proportion to their mean, with the log link.
    Gamma,
}

/// A row's count under the fit. Of a binomial it is that of the rarer outcome, which keeps its digits.
#[derive(Clone, Copy, Default)]
pub struct Count {
    pub observed: f64,
    pub mean: f64,
    /// The chance of each trial, which is 0 for a Poisson.
    pub chance: f64,
    /// -1 if it counts the failures, and otherwise 1.
    pub sign: f64,
}

impl Count {
    pub fn variance(self) -> f64 {
        self.mean * (1.0 - self.chance)
    }

    /// Half of its deviance, out of so many `trials`.
    pub fn half_deviance(self, trials: f64) -> f64 {
        let failures =
            (self.chance > 0.0).then(|| half_deviance(trials - self.observed, trials - self.mean));
        half_deviance(self.observed, self.mean) + failures.unwrap_or(0.0)
    }
}

impl Family {
    /// Its negative log-likelihood.
    pub(in crate::fit::estimators) fn loss(self) -> PointwiseLoss {
        match self {
            Self::Poisson => Poisson.into(),
            Self::Binomial => BinaryCrossEntropy::default().into(),
            Self::Gamma => Gamma.into(),
        }
    }

    pub(super) fn count(self, score: f64, target: f64, trials: f64) -> Count {
        let score = score.clamp(-FARTHEST_SCORE, FARTHEST_SCORE);
        if self != Self::Binomial {
            return Count { observed: target, mean: score.exp(), chance: 0.0, sign: 1.0 };
        }
        let chance = Link::Logit.response(-score.abs());
        let (observed, sign) = if score > 0.0 { (trials - target, -1.0) } else { (target, 1.0) };
        Count { observed, mean: trials * chance, chance, sign }
    }

    /// The kept rows' targets and trials. Refuses any that the family cannot have.
    pub(in crate::fit::estimators) fn targets(
        self,
        rows: &Rows<'_>,
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        let (targets, given) = (rows.gather(&rows.target), rows.data.per_row.trials.as_ref());
        let trials = given.map_or_else(|| vec![1.0; targets.len()], |given| rows.gather(given));
        let has_precision = rows.data.per_row.precision.is_some();
        for (&row, &target, &trials) in itertools::izip!(&rows.kept, &targets, &trials) {
            if let Some(given) = given.filter(|_| !is_count(trials)) {
                return Err(given.refuse("trials", row, "it must be a whole number"));
            }
            let allowed = match self {
                Self::Poisson if has_precision && target < 0.0 => "the Poisson family takes rates of at least 0".to_owned(),
                Self::Poisson if !has_precision && !is_count(target) => {
                    "the Poisson family takes whole counts of at least 0. For a rate, give its exposure as precision; or give its count, with the log of its exposure as an offset".to_owned()
                }
                Self::Binomial if given.is_none() && target != 0.0 && target != 1.0 => {
                    "with no trials, the binomial family takes 0 or 1. For a proportion, give its successes, and set trials".to_owned()
                }
                Self::Binomial if !is_count(target) || target > trials => {
                    format!("it must be a whole number of successes, from 0 to the row's {} trials", Number(trials))
                }
                Self::Gamma if target <= 0.0 => "the gamma family takes amounts above 0".to_owned(),
                _ => continue,
            };
            return Err(rows.target.refuse("target", row, allowed));
        }
        Ok((targets, trials))
    }
}

pub fn is_count(value: f64) -> bool {
    (0.0..=LARGEST_COUNT).contains(&value) && value.fract() == 0.0
}

/// y ln(y / mean) - (y - mean), which keeps its digits where the two are close.
pub fn half_deviance(y: f64, mean: f64) -> f64 {
    if y == 0.0 {
        return mean;
    }
    let logarithm = if y > mean / 2.0 { ((y - mean) / mean).ln_1p() } else { (y / mean).ln() };
    (y * logarithm - (y - mean)).max(0.0)
}
