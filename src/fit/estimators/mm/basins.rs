//! Telling the S-estimate's minima apart.

use itertools::izip;

use crate::fit::design::Problem;
use crate::fit::robust::BREAKDOWN_C;
use crate::fit::solve::Iterate;

/// A start has settled when a step of IRLS lowers its scale by less than this fraction.
pub const SETTLED: f64 = 1e-5;
/// Starts whose scales agree to this fraction are the same one.
const SAME_SCALE: f64 = 1e-9;
/// On a sample, starts are in one basin if their residuals agree within this many scales, but for
/// the fraction `MAY_DISAGREE` of the rows.
const SAME_BASIN_SAMPLED: f64 = 1.4;
const MAY_DISAGREE: f64 = 0.1;
/// On all the rows, they are if every residual that either accepts agrees within this many.
const SAME_BASIN: f64 = 0.25;

/// Of `starts`, best first, one from each basin whose scale is within `margin` times the least.
pub fn distinct(
    problem: &Problem,
    starts: Vec<Iterate>,
    margin: f64,
    sampled: bool,
) -> Vec<Iterate> {
    let mut distinct: Vec<Iterate> = Vec::new();
    for start in starts {
        if distinct.first().is_none_or(|best| start.scale < margin * best.scale)
            && distinct.iter().all(|other| are_apart(problem, &start, other, sampled))
        {
            distinct.push(start);
        }
    }
    distinct
}

/// Whether `start` is in another basin than a `better` one.
pub fn are_apart(problem: &Problem, start: &Iterate, better: &Iterate, sampled: bool) -> bool {
    let distances = izip!(&start.residuals, &better.residuals).map(|(a, b)| (a - b).abs());
    if sampled {
        // On a sample, starts that end close together are one basin seen through noise.
        let is_far = |distance: f64| f64::from(distance > SAME_BASIN_SAMPLED * better.scale);
        let far = izip!(distances, &problem.weights).map(|(distance, own)| own * is_far(distance));
        return far.sum::<f64>() > MAY_DISAGREE;
    }
    // A row that one of them rejects may be anywhere, so only the others count.
    izip!(distances, &start.residuals, &better.residuals).any(|(distance, a, b)| {
        distance > SAME_BASIN * better.scale && a.abs().min(b.abs()) < BREAKDOWN_C * better.scale
    })
}

/// The `count` of least scale, in order and without repeats.
pub fn best(mut starts: Vec<Iterate>, count: usize) -> Vec<Iterate> {
    starts.sort_by(|a, b| a.scale.total_cmp(&b.scale));
    starts.dedup_by(|a, b| a.scale <= b.scale * (1.0 + SAME_SCALE));
    starts.truncate(count);
    starts
}
