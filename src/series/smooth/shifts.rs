//! Finding the lasting jumps of a series' level.

use itertools::Itertools;

use super::likelihood::{Candidate, Likelihood};
use super::tails::usual_threshold;
use super::trend::{Ratios, Smooth, TrendData};
use crate::error::Result;

/// A shift needs so many kept points on each side. Fewer are outliers.
pub const LASTING: usize = 5;
/// A shift inflates the level's noise, and so its own score. From this score on, it is judged without that.
const SUSPECT: f64 = 3.0;
/// Shifts are freed together if their scores are at least this fraction of the largest.
const COMPARABLE: f64 = 0.6;
/// A point within so many deviations of a level may lie on it.
const NEAR: f64 = 4.0;

/// Frees the level where its `jumps` are too large for its noise. Returns whether there was such a place.
pub fn free_shifts(
    series: &mut TrendData<'_>,
    seasonal: &[f64],
    weights: &[f64],
    jumps: &[f64],
    best: &Candidate,
    floor: f64,
) -> Result<bool> {
    let kept = weights.iter().positions(|&weight| weight > 0.0).collect_vec();
    let threshold = usual_threshold(kept.len() as f64);
    // The largest jump of each run of suspects, if enough points lie between it and any shift or end.
    let runs = (0..kept.len()).chunk_by(|&place| jumps[kept[place]].abs() > SUSPECT);
    let peaks = runs.into_iter().filter(|run| run.0).filter_map(|(_, run)| {
        run.max_by(|&a, &b| jumps[kept[a]].abs().total_cmp(&jumps[kept[b]].abs()))
    });
    let lasts = |series: &TrendData<'_>, place: usize| {
        (LASTING..=kept.len().saturating_sub(LASTING)).contains(&place)
            && kept[place + 1 - LASTING..place + LASTING]
                .iter()
                .all(|&point| !series.is_shift[point])
    };
    let size = |place: usize| jumps[kept[place]].abs();
    let peaks = peaks
        .filter(|&place| lasts(series, place))
        .sorted_by(|&a, &b| size(b).total_cmp(&size(a)))
        .collect_vec();
    let Some(&largest) = peaks.first() else { return Ok(false) };
    if size(largest) > threshold {
        for &place in peaks
            .iter()
            .take_while(|&&place| size(place) > threshold.max(COMPARABLE * size(largest)))
        {
            series.is_shift[kept[place]] = lasts(series, place);
        }
        return Ok(true);
    }

    // A test of likelihood ratio, in which the shift's size is one more parameter.
    let point = kept[largest];
    series.is_shift[point] = true;
    let (with_shift, _) = Likelihood::new(series, seasonal, weights, floor).maximise()?;
    series.is_shift[point] = false;
    let without = Likelihood::new(series, seasonal, weights, floor);
    // The seasons have moved since `best` was found, and that gain is not the shift's.
    let fixed = without.at(&[with_shift.ratios, best.ratios])?;
    let freed = Candidate { squares: with_shift.squares, ..fixed[0] };
    let least = without.deviance(&fixed[0]).min(without.deviance(&fixed[1]));
    let is_shift = least - without.deviance(&freed) > threshold * threshold;
    series.is_shift[point] = is_shift;
    Ok(is_shift)
}

/// Moves each shift back over the points just before it that were set aside, but lie on its new level.
/// Returns whether there was one.
pub fn advance_shifts(
    series: &mut TrendData<'_>,
    smooth: &Smooth,
    ratios: Ratios,
    scale: f64,
    weights: &mut [f64],
) -> bool {
    let mut has_moved = false;
    for mut shift in series.is_shift.iter().positions(|&is_shift| is_shift).collect_vec() {
        let ([level, slope], mut elapsed) = (smooth.states[shift], 0.0);
        for point in (0..shift).rev() {
            elapsed += series.steps[point + 1];
            let value = series.values[point] - smooth.seasonal[point];
            if value.is_nan() {
                continue;
            }
            let distance = (value - (level - slope * elapsed)).abs();
            let reach = NEAR * scale * (1.0 + ratios.over(elapsed)[0]).sqrt();
            if weights[point] > 0.0 || distance > reach.min((value - smooth.states[point][0]).abs())
            {
                break;
            }
            (series.is_shift[shift], series.is_shift[point]) = (false, true);
            (weights[point], shift, has_moved) = (1.0, point, true);
        }
    }
    has_moved
}
