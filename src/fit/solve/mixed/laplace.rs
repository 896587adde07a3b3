//! What Laplace's approximation adds to a likelihood with random terms.

use itertools::{Itertools, izip};

use super::leverage::observations;
use super::{LevelTerm, LevelWeights, MixedFit, MixedSystem, ScoreLoss};
use crate::error::Result;
use crate::loss::Link;
use crate::numeric::linear_algebra::{add_scaled, dot};

/// A round closes at least this fraction of the tilt's gap, and at most this many times the last round's.
const LEAST_RATE: f64 = 1e-3;
const MOST_GROWTH: f64 = 2.0;

/// The gradient of Laplace's term by the dense columns' coefficients, as a round holds it fixed.
///
/// Where a level has no events, the term can curve far more than the likelihood, and to follow it at
/// once would swing for ever. So it is followed at Aitken's rate (Irons and Tuck 1969).
pub(super) struct Tilt {
    pub pulls: Vec<f64>,
    /// The true gradient less `pulls`, before this round closed the fraction `rate` of that.
    gap: Vec<f64>,
    rate: f64,
    /// Newton's decrement of what is left of the gap.
    pub decrement: f64,
}

impl Tilt {
    /// The next after `last`, if a mean of all rows has this `variance`.
    pub fn new(last: Option<Self>, drifts: &[f64], variance: f64, system: &MixedSystem) -> Self {
        let wanted =
            system.reduce(drifts).into_iter().map(|drift| variance / 2.0 * drift).collect_vec();
        let Some(Self { mut pulls, gap: old, rate, .. }) = last else {
            return Self { gap: vec![0.0; wanted.len()], pulls: wanted, rate: 1.0, decrement: 0.0 };
        };
        let gap = izip!(wanted, &pulls).map(|(wanted, pull)| wanted - pull).collect_vec();
        let change = izip!(&old, &gap).map(|(old, new)| old - new).collect_vec();
        let along = system.factor.solve(change.clone());
        let growth = dot(&old, &along) / dot(&change, &along);
        let rate = (rate * if growth > 0.0 { growth.min(MOST_GROWTH) } else { 1.0 })
            .clamp(LEAST_RATE, 1.0);
        add_scaled(&mut pulls, rate, &gap);
        let decrement = (1.0 - rate) * dot(&gap, &system.factor.solve(gap.clone())).max(0.0).sqrt();
        Self { pulls, gap, rate, decrement }
    }
}

impl MixedFit {
    /// The gradient of the logarithm of the determinant of the random levels' equations. A likelihood's
    /// curvature changes with the effects, which Laplace's approximation allows for. Without that,
    /// the variances of rare events come out far too small.
    pub(super) fn drifts(
        &self,
        weights: LevelWeights<'_>,
        loss: &ScoreLoss<'_>,
    ) -> Result<Option<Vec<f64>>> {
        let is_random = |term: &&LevelTerm| self.terms.iter().any(|own| own.places == term.places);
        let random = self.columns.terms.iter().filter(is_random).collect_vec();
        if random.is_empty() || loss.loss.link() == Link::Identity {
            return Ok(None);
        }
        let (problem, left) = (weights.problem, weights.left(random.into_iter()));
        let by_row = izip!(&left, loss.curvature_rates(&self.scores), &problem.weights)
            .map(|(left, rate, &weight)| (1.0 - left) * observations(problem, weight) * rate);
        self.transposed_times(&problem.design, &by_row.collect_vec()).map(Some)
    }
}
