//! Telling the S-estimate's minima apart.

use itertools::izip;

use crate::fit::design::Problem;
use crate::fit::robust::BREAKDOWN_C;
use crate::fit::solve::Iterate;

/// A start has settled when a step of IRLS lowers its scale by less than this fraction.
pub const SETTLED: f64 = 1e-5;
/// Starts whose scales agree to this fraction are the same one.
const SAME_SCALE: f64 = 1e-9;
/// On a sample, starts are in one basin if nine in ten residuals agree within this many scales.
const SAME_BASIN_SAMPLED: f64 = 1.4;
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
        let differs = |other: &Iterate| {
            let distances = izip!(&start.residuals, &other.residuals).map(|(a, b)| (a - b).abs());
            match sampled {
                // On a sample, starts that end close together are one basin seen through noise.
                true => {
                    problem.row_weights().quantile(distances, 0.9)
                        > SAME_BASIN_SAMPLED * other.scale
                }
                // A row that one of them rejects may be anywhere, so only the others count.
                false => {
                    izip!(distances, &start.residuals, &other.residuals).any(|(distance, a, b)| {
                        distance > SAME_BASIN * other.scale
                            && a.abs().min(b.abs()) < BREAKDOWN_C * other.scale
                    })
                }
            }
        };
        if distinct.first().is_none_or(|best| start.scale < margin * best.scale)
            && distinct.iter().all(differs)
        {
            distinct.push(start);
        }
    }
    distinct
}

/// The `count` of least scale, in order and without repeats.
pub fn best(mut starts: Vec<Iterate>, count: usize) -> Vec<Iterate> {
    starts.sort_by(|a, b| a.scale.total_cmp(&b.scale));
    starts.dedup_by(|a, b| a.scale <= b.scale * (1.0 + SAME_SCALE));
    starts.truncate(count);
    starts
}
