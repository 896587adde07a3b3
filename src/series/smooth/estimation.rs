//! Estimating a series' noises, while setting its outliers aside and freeing its level at shifts.
//!
//! Each of the three would spoil the others, so they take turns from a start that a running median gives.

use itertools::{Itertools, izip};

use super::likelihood::Likelihood;
use super::reweighting::approach;
use super::running_median::from_running_median;
use super::shifts::{LASTING, advance_shifts, free_shifts};
use super::tails::usual_threshold;
use super::trend::{Ratios, TrendData};
use crate::error::Result;
use crate::fit::robust::{mad, median_of};
use crate::numeric::distributions::t_beyond;

/// The trend under which seasons are first estimated. It follows all but fast changes.
const PILOT: Ratios = Ratios { level: 0.1, slope: 0.0 };
/// At first, points are set aside that are so many deviations from the median of so many around them.
const FAR_FROM_MEDIAN: f64 = 4.0;
const WINDOW: usize = 9;
/// Five wild points among nine would pass for signal, so a wider median has its say too.
const WIDE_WINDOW: usize = 27;
/// Later, those whose score has less than this in its tail: beyond 3.5, or more in a short series.
const FAR_TAIL: f64 = 2.3e-4;
/// An edge is kept if it is so many standard errors high. Noise or a steep but smooth shape can look
/// like a lower one, which is too small to raise an alarm anyway.
const CLEAR_EDGE: f64 = 4.0;
const MOST_ROUNDS: usize = 8;
/// It bounds the time, which would otherwise grow with the number of shifts.
const MOST_SHIFT_ROUNDS: usize = 24;

pub struct NoiseEstimate {
    pub ratios: Ratios,
    pub scale: f64,
    /// 0 in gaps and for the points that are set aside.
    pub weights: Vec<f64>,
    /// Of the scale.
    pub degrees: f64,
    /// A factor for the variance of each forecast.
    pub widening: Vec<f64>,
}

/// It marks the shifts in `series`, and drops the edges that are not clear. The last `horizon` points are
/// forecasts. The scale is held above `floor`.
pub fn estimate(
    series: &mut TrendData<'_>,
    delta: f64,
    floor: f64,
    horizon: usize,
) -> Result<NoiseEstimate> {
    let (mut seasonal, mut weights, scale) = start(series, delta, floor)?;
    if !series.edges.is_empty() {
        let heights = series.smooth(PILOT, scale, &weights)?.rest.standardized_coefficients(scale);
        let first = series.width - series.edges.len();
        let is_kept = heights.iter().enumerate();
        let is_kept = is_kept.map(|(column, own)| column < first || own.abs() >= CLEAR_EDGE);
        let is_kept = is_kept.collect_vec();
        if is_kept.contains(&false) {
            series.retain_columns(&is_kept);
            (seasonal, weights, _) = start(series, delta, floor)?;
        }
    }
    let (mut rounds, mut shift_rounds) = (0, 0);
    loop {
        let likelihood = Likelihood::new(series, &seasonal, &weights, floor);
        let (best, grid) = likelihood.maximise()?;
        let (ratios, scale, degrees) = (best.ratios, likelihood.scale(&best), likelihood.degrees);
        let pass = series.smooth(ratios, scale, &weights)?.rest;
        let diagnosis = series.diagnose(&pass, scale, &weights)?;
        let last_kept = weights.iter().rposition(|&weight| weight > 0.0).unwrap_or_default();
        let ahead = series.steps[last_kept + 1..].iter().scan(0.0, |time, step| {
            *time += step;
            Some(*time)
        });
        let widening =
            likelihood.widening(&best, &grid, ahead.skip(weights.len() - horizon - last_kept - 1));
        let has_advanced = shift_rounds < MOST_SHIFT_ROUNDS
            && advance_shifts(series, &pass, ratios, scale, &mut weights);
        seasonal = pass.into_seasonal();

        if has_advanced
            || shift_rounds < MOST_SHIFT_ROUNDS
                && free_shifts(series, &seasonal, &weights, &diagnosis.jumps, &best, floor)?
        {
            shift_rounds += 1;
            continue;
        }
        rounds += 1;
        // Seasons from the pilot trend have yet to be tried under this one.
        let is_first = rounds == 1 && series.width > series.starts();
        if rounds > MOST_ROUNDS || !(set_aside(series, &diagnosis.scores, &mut weights) || is_first)
        {
            return Ok(NoiseEstimate { ratios, scale, weights, degrees, widening });
        }
    }
}

/// The first seasons, the first points to keep, and the first scale.
fn start(series: &TrendData<'_>, delta: f64, floor: f64) -> Result<(Vec<f64>, Vec<f64>, f64)> {
    let mut weights = series.values.iter().map(|value| f64::from(!value.is_nan())).collect_vec();
    let observed = weights.iter().positions(|&weight| weight > 0.0).collect_vec();
    let mut seasonal = vec![0.0; weights.len()];
    // Seasons inflate the first scale, so they are fitted a second time.
    for _ in 0..if series.width > series.starts() { 2 } else { 0 } {
        let (adjusted, scale) = detrended(series, &observed, &seasonal, floor);
        let mut own = weights.clone();
        // A start from the running median keeps a wild point from ever pulling the seasons over.
        for (&point, distance) in izip!(&observed, from_running_median(&adjusted, WINDOW)) {
            own[point] = (FAR_FROM_MEDIAN * scale / distance.abs()).clamp(f64::MIN_POSITIVE, 1.0);
        }
        let pass = approach(&mut own, delta, |weights| series.smooth(PILOT, scale, weights))?;
        seasonal = pass.rest.into_seasonal();
    }
    let (adjusted, scale) = detrended(series, &observed, &seasonal, floor);
    let far = izip!(
        &observed,
        from_running_median(&adjusted, WINDOW),
        brief_excursions(&adjusted, scale)
    )
    .filter(|(_, distance, is_brief)| *is_brief || distance.abs() > FAR_FROM_MEDIAN * scale)
    .collect_vec();
    if leaves_enough(series, observed.len(), far.len()) {
        far.iter().for_each(|(point, ..)| weights[**point] = 0.0);
    }
    Ok((seasonal, weights, scale))
}

fn leaves_enough(series: &TrendData<'_>, observed: usize, set_aside: usize) -> bool {
    2 * set_aside < observed && observed - set_aside > series.width + 1
}

/// The `observed` values without their seasons and their typical slope, and the noise that their changes show.
fn detrended(
    series: &TrendData<'_>,
    observed: &[usize],
    seasonal: &[f64],
    floor: f64,
) -> (Vec<f64>, f64) {
    let mut values =
        observed.iter().map(|&point| series.values[point] - seasonal[point]).collect_vec();
    if series.has_slope {
        let times =
            observed.iter().map(|&point| series.columns[point * series.width + 1]).collect_vec();
        // Over several steps, since the noise of single ones would tilt a short series.
        let lag = (values.len() / 4).clamp(1, WINDOW);
        let slope = median_of(
            (lag..values.len())
                .map(|at| (values[at] - values[at - lag]) / (times[at] - times[at - lag])),
        );
        izip!(&mut values, times).for_each(|(value, time)| *value -= slope * time);
    }
    let scale = mad(values.iter().tuple_windows().map(|(last, next)| next - last))
        / std::f64::consts::SQRT_2;
    (values, scale.max(floor))
}

/// Which `values` lie far from the wide running median, in a run too short for a shift.
fn brief_excursions(values: &[f64], scale: f64) -> Vec<bool> {
    let distances = from_running_median(values, WIDE_WINDOW).collect_vec();
    let reach = FAR_FROM_MEDIAN * mad(distances.iter().copied()).max(scale);
    let sides =
        distances.iter().map(|&distance| i8::from(distance > reach) - i8::from(distance < -reach));
    let runs = sides.dedup_with_count();
    runs.flat_map(|(length, side)| std::iter::repeat_n(side != 0 && length < LASTING, length))
        .collect()
}

/// Takes back the points whose `scores` are plausible, and sets aside those that are not. Returns whether any moved.
fn set_aside(series: &TrendData<'_>, scores: &[f64], weights: &mut Vec<f64>) -> bool {
    let observed = series.values.iter().filter(|value| !value.is_nan()).count();
    let far = t_beyond(FAR_TAIL, observed as f64 / 2.0).min(usual_threshold(observed as f64));
    let mut next = izip!(&series.values, scores)
        .map(|(value, score)| f64::from(!value.is_nan() && score.abs() <= far))
        .collect_vec();
    let kept = weights.iter().positions(|&weight| weight > 0.0).collect_vec();
    for (place, &point) in kept.iter().enumerate() {
        // A wild point raises its neighbours' scores too, so only the worst of them goes.
        let neighbours = &kept[place.saturating_sub(1)..kept.len().min(place + 2)];
        if series.is_shift[point]
            || neighbours.iter().any(|&other| scores[other].abs() > scores[point].abs())
        {
            next[point] = 1.0;
        }
    }
    let has_moved = next != *weights
        && leaves_enough(series, observed, observed - next.iter().sum::<f64>() as usize);
    if has_moved {
        *weights = next;
    }
    has_moved
}
