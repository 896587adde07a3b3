//! Seasons, trend, shifts and outliers. Each would spoil the others, so they are found in turn.

use itertools::izip;

use super::candidates::{candidates, shortlist};
use super::cycle::Cycle;
use super::medians::MedianFit;
use super::noise::NoiseScores;
use super::outliers::judge;
use super::points::Points;
use super::shifts::{free_clear_shifts, free_hidden_shift};
use super::trend::TrendFit;
use crate::error::Result;

/// These bound the time, which would otherwise grow with the number of outliers and of shifts.
const OUTLIER_ROUNDS: usize = 4;
const SHIFT_ROUNDS: usize = 12;
/// The outliers have settled once fewer than this share of the points come or go.
const SETTLED: f64 = 1e-3;

/// Fits the `cycles`, and marks the shifts and the outliers in `points`. Returns the last fit and its scores.
pub fn settle(
    points: &mut Points<'_>,
    cycles: &mut [Cycle],
    start: MedianFit,
    has_slope: bool,
) -> Result<(TrendFit, NoiseScores)> {
    start.set_aside(points, cycles);
    izip!(&mut *cycles, start.profiles).for_each(|(cycle, values)| cycle.profile.values = values);

    let all = candidates(has_slope);
    let (mut models, mut outlier_rounds, mut shift_rounds) = (all.clone(), 0, 0);
    loop {
        let fit = TrendFit::new(points, cycles, &models)?;
        let may_shift = shift_rounds < SHIFT_ROUNDS;
        if !(may_shift && free_clear_shifts(points, &fit)) {
            let (scores, weights) = judge(&fit, points, cycles);
            let moved = izip!(&weights, &points.weights).filter(|(new, old)| new != old).count();
            points.weights = weights;
            if outlier_rounds < OUTLIER_ROUNDS
                && moved as f64 > SETTLED * points.weights.len() as f64
            {
                (models, outlier_rounds) =
                    (shortlist(&fit.trials, points.floor), outlier_rounds + 1);
                continue;
            } else if !(may_shift && free_hidden_shift(points, &fit, &all)?) {
                return Ok((fit, scores));
            }
        }
        // A shift can make a very different model the best.
        (models, shift_rounds) = (all.clone(), shift_rounds + 1);
    }
}
