//! Likelihoods that have no minimum.

use itertools::izip;

use super::{MixedFit, ScoreLoss};
use crate::error::{Error, Reason, Result};
use crate::fit::design::Design;
use crate::loss::Link;
use crate::numeric::linear_algebra::dot;

/// With no minimum, steps that gain nothing still move some score by more than this.
const RUNAWAY_MOVE: f64 = 0.01;
/// Or some column keeps less than this fraction of the usual curvature.
const FLAT: f64 = 1e-12;

impl MixedFit {
    /// Refuses a likelihood that has settled only because it flattens as the coefficients run away.
    /// Levels may do so, as the coefficients then still have a limit.
    pub(super) fn refuse_runaway(
        &self,
        design: &Design,
        loss: &ScoreLoss<'_>,
        step: &[f64],
    ) -> Result<()> {
        if loss.loss.link() == Link::Identity {
            return Ok(());
        }
        let moves = design.times(step)?;
        let is_running = izip!(&moves, design.row_sizes(), &*loss.weights)
            .any(|(by, size, &weight)| weight > 0.0 && by.abs() > RUNAWAY_MOVE * size.max(1.0));
        let factor = self.last_round()?.system.factor.lower();
        let curvature = dot(&loss.derivatives(&self.scores, 1.0).information, &loss.weights);
        let lengths = design.gram_diagonal(&loss.shares)?;
        let is_flat = lengths.iter().enumerate().any(|(j, length)| {
            self.l1[j] == 0.0 && factor[(j, j)].powi(2) < FLAT * curvature * length.min(1.0)
        });
        if !is_running && !is_flat {
            return Ok(());
        }
        let problem = "is separable: within the levels, some features set its zeros or its classes apart. So the loss has no minimum, and the coefficients would grow without bound. Drop those features";
        Err(Error::new(Reason::NoMinimum, "target", problem))
    }
}
