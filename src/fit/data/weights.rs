//! What the weights stand for.

use super::Rows;
use crate::error::{Result, refuse_if, rounded};
use crate::fit::warning::{Concern, Warning};

/// Taking whole weights for counts is remarked on if it makes the errors this many times smaller.
const REMARKABLE_RATIO: f64 = 3.0;

/// What a fit's weights stand for, which decides how much data there is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WeightKind {
    /// A weight of 2 is the row twice.
    Counts,
    /// Each row is one observation, which stands for that many in a population.
    Sampling,
}

impl Rows<'_> {
    /// The same rows, whose weights are of this `kind`. A fraction cannot be a count.
    pub fn with_weights_as(self, kind: Option<WeightKind>) -> Result<Self> {
        let Some(weight) = &self.data.per_row.weight else {
            return refuse_if(kind.is_some(), "weight_kind", "is set, but there is no weight")
                .map(|()| self);
        };
        let are_counts = match kind {
            Some(kind) => kind == WeightKind::Counts,
            None => self.kept.iter().all(|&row| weight.get(row).fract() == 0.0),
        };
        let count = self.kept.len() as f64;
        Ok(if are_counts {
            self
        } else {
            Self { mean_weight: Some(self.count / count), count, ..self }
        })
    }

    /// What to say of a fit with standard errors whose caller did not name the kind of its weights.
    pub fn doubt_of_counts(&self) -> Option<Warning> {
        let counts = self.counts().filter(|_| self.mean_weight.is_none())?;
        let ratio = counts.iter().map(|own| own * (own / self.count)).sum::<f64>().sqrt();
        (ratio >= REMARKABLE_RATIO).then(|| {
            Concern::WeightsAsCounts.warning(format!(
                "the weights are whole numbers, and were taken for counts of {} observations in all. As a survey's weights they would give errors about {} times as large. Set weight_kind to counts or to sampling",
                rounded(self.count),
                rounded(ratio.round())
            )).naming("weight_kind")
        })
    }
}
