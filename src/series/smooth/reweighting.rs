//! Minimising Huber's loss by smoothing again and again, with less weight for far points.

use itertools::izip;

use crate::checks::overflow;
use crate::error::{Error, Reason, Result};
use crate::fit::robust::{FALSE_ALARMS, huber};
use crate::numeric::distributions::t_beyond;

/// A final fit has settled when no residual moves by more than this many scales.
const SETTLED: f64 = 1e-6;
/// Or when the objective falls by less than this fraction, as it does where the minimum is a ridge.
/// Only rounding can make it rise, so that counts too.
const STALLED: f64 = 1e-13;
/// Residuals are good to this fraction of their size.
const ROUNDING: f64 = 1e-12;
const MOST_ITERATIONS: usize = 2_000;

/// One smoothing with given weights.
pub struct Pass<T> {
    /// In scales. Those of points with no weight mean nothing.
    pub residuals: Vec<f64>,
    /// The sum of the state's squared standardised steps.
    pub roughness: f64,
    pub rest: T,
}

/// Returns the last pass and its objective, and leaves the `weights` that it used. A weight of 0 stays 0.
pub fn minimise<T>(
    weights: &mut [f64],
    delta: f64,
    smooth: impl FnMut(&[f64]) -> Result<Pass<T>>,
) -> Result<(Pass<T>, f64)> {
    minimise_within(SETTLED, weights, delta, smooth)
}

/// As [`minimise`], until no residual moves by more than `tolerance` scales.
pub fn minimise_within<T>(
    tolerance: f64,
    weights: &mut [f64],
    delta: f64,
    mut smooth: impl FnMut(&[f64]) -> Result<Pass<T>>,
) -> Result<(Pass<T>, f64)> {
    let mut iterations = MOST_ITERATIONS;
    let (mut earlier, mut last_objective) = (vec![f64::INFINITY; weights.len()], f64::INFINITY);
    loop {
        iterations -= 1;
        let pass = smooth(weights)?;
        let (mut objective, mut is_settled, mut is_quadratic) = (pass.roughness / 2.0, true, true);
        for (&weight, &residual, earlier) in izip!(&*weights, &pass.residuals, &earlier) {
            if weight > 0.0 {
                objective += huber(residual, delta).0;
                is_settled &= (residual - earlier).abs() <= tolerance + ROUNDING * residual.abs();
                is_quadratic &= weight == 1.0 && residual.abs() <= delta;
            }
        }
        // A wild point's loss would hide every other change.
        let ordinary = weights.len() as f64 + pass.roughness;
        let has_stalled = last_objective - objective <= STALLED * ordinary
            && objective * f64::EPSILON < STALLED * ordinary;
        if is_settled || is_quadratic || has_stalled {
            return Ok((pass, objective));
        } else if pass
            .residuals
            .iter()
            .zip(&*weights)
            .any(|(residual, &weight)| weight > 0.0 && !residual.is_finite())
        {
            return Err(overflow("series"));
        } else if iterations == 0 {
            let problem = format!(
                "did not settle in {MOST_ITERATIONS} iterations; its scale or delta may be far too small for it"
            );
            return Err(Error::new(Reason::NotConverged, "series", problem));
        }
        for (weight, &residual) in
            izip!(&mut *weights, &pass.residuals).filter(|(weight, _)| **weight > 0.0)
        {
            *weight = huber(residual, delta).1.max(f64::MIN_POSITIVE);
        }
        (earlier, last_objective) = (pass.residuals, objective);
    }
}

/// A point's distance from what the others predict, over its deviation. The smoother's `error` and
/// `precision` are in scales, and hold for a point of this `weight`.
pub fn score(error: f64, precision: f64, weight: f64) -> f64 {
    /// With less precision than this, the other points say nothing about the point.
    const UNINFORMED: f64 = 1e-12;
    if precision <= UNINFORMED * weight {
        return 0.0;
    }
    error / precision / ((precision.recip() - weight.recip()).max(0.0) + 1.0).sqrt()
}

/// The largest score that normal noise gives at `count` points: Bonferroni's bound, by Student's t as
/// the scale is seldom exact.
pub fn usual_threshold(count: f64) -> f64 {
    t_beyond(FALSE_ALARMS.tail(count), count / 2.0)
}
