//! Finding the lasting jumps of the level.
//!
//! A jump is a shift if it lasts, if it is large beside the moves that the level makes anyway, and if
//! it is too large for the model's noise.

use itertools::{Itertools, izip};

use super::candidates::{Trial, best, try_each};
use super::points::{FEWEST_LASTING, Points};
use super::trend::TrendFit;
use crate::error::Result;
use crate::fit::robust::{FALSE_ALARMS, mad, median_of};
use crate::numeric::distributions::normal_beyond;
use crate::series::smooth::filter::{Dynamics, FREE};

/// A shift inflates the level's noise, and so hides its own score. From this score on, it is judged without that.
const SUSPECT: f64 = 2.0;
/// Shifts are freed together if their scores are at least this fraction of the largest.
const COMPARABLE: f64 = 0.5;

/// Frees the level at each jump whose score leaves no doubt. Returns whether there was one.
pub fn free_clear_shifts(points: &mut Points<'_>, fit: &TrendFit) -> bool {
    let (usual_move, scores) = (usual_move(points, fit), &fit.diagnosis.jump_scores);
    let (mut least, known) = (points.sampling.usual_threshold, points.shifts.len());
    for peak in peaks(points, fit, usual_move) {
        if scores[peak].abs() < least {
            break;
        } else if let Some(point) = lasting_jump(points, fit, peak, usual_move) {
            free(points, point);
            least = least.max(COMPARABLE * scores[peak].abs());
        }
    }
    points.shifts.len() > known
}

/// Frees the level at the largest jump if that makes the best of the `models` much likelier. Returns whether it did.
pub fn free_hidden_shift(
    points: &mut Points<'_>,
    fit: &TrendFit,
    models: &[Dynamics],
) -> Result<bool> {
    let usual_move = usual_move(points, fit);
    let lasting = |peak| lasting_jump(points, fit, peak, usual_move);
    let Some(point) = peaks(points, fit, usual_move).into_iter().find_map(lasting) else {
        return Ok(false);
    };
    let mut kept = points.kept(&fit.adjusted);
    let fixed = try_each(models, &kept, points.context)?;
    let first = kept.partition_point(|kept| kept.place < point);
    kept[first].jump = FREE;
    // The shift's size counts as one more parameter, so it changes the errors but not their variances.
    let freed = izip!(&fixed, try_each(models, &kept, points.context)?)
        .map(|(fixed, freed)| Trial { squares: freed.squares, ..*fixed })
        .collect_vec();
    let deviance = |trials: &[Trial]| best(trials, points.floor).deviance(points.floor);
    let bound = normal_beyond(FALSE_ALARMS.tail(kept.len() as f64));
    let is_shift = deviance(&fixed) - deviance(&freed) > bound * bound;
    if is_shift {
        free(points, point);
    }
    Ok(is_shift)
}

fn free(points: &mut Points<'_>, point: usize) {
    points.shifts.insert(points.shifts.partition_point(|&shift| shift < point), point);
    points.weights[point] = 1.0;
}

/// How far the level usually moves, beyond its steady drift, in the time that a shift must last.
fn usual_move(points: &Points<'_>, fit: &TrendFit) -> f64 {
    let drift = median_of(fit.moves(points));
    mad(fit.moves(points).map(|change| change - drift))
}

/// The suspects that are at least the `usual_move`, and outscore their neighbours. The highest come first.
fn peaks(points: &Points<'_>, fit: &TrendFit, usual_move: f64) -> Vec<usize> {
    let score = |point: usize| fit.diagnosis.jump_scores[point].abs();
    let kept = points.kept_places().tuple_windows();
    let peaks = kept.filter_map(|(before, point, after)| {
        let is_peak = score(point) > score(before).max(SUSPECT) && score(point) >= score(after);
        // An event in a nearby cycle echoes in the drift, and what undoes that is no jump of the series.
        let jump = fit.diagnosis.jumps[point];
        let seen = jump + fit.drift[point] - fit.drift[before];
        (is_peak && jump.abs().min(seen * jump.signum()) >= usual_move).then_some(point)
    });
    peaks.sorted_by(|&a, &b| score(b).total_cmp(&score(a))).collect()
}

/// The first point after the jump at a `peak`, if the medians on its two sides differ by at least
/// half of it, and by twice the `usual_move`.
fn lasting_jump(
    points: &Points<'_>,
    fit: &TrendFit,
    peak: usize,
    usual_move: f64,
) -> Option<usize> {
    let (observed, times, lasting) = (points.observed(), &points.sampling.times, points.lasting);
    let order = |point: usize| observed.partition_point(|&other| other < point);
    let next = points.shifts.partition_point(|&shift| shift <= peak);
    let from = next.checked_sub(1).map_or(0, |last| order(points.shifts[last]));
    let to = points.shifts.get(next).map_or(observed.len(), |&shift| order(shift));
    let room = |is_end: bool| if is_end { FEWEST_LASTING.max(lasting / 2) } else { lasting };
    let has_room =
        |at: usize| at - from >= room(from == 0) && to - at >= room(to == observed.len());

    let (mut at, reach) = (order(peak), 2 * lasting - 1);
    if at - from < room(from == 0) {
        return None;
    }
    let sides =
        [&observed[from.max(at.saturating_sub(reach))..at], &observed[at..to.min(at + reach)]];
    let slope = median_of(sides.into_iter().flatten().map(|&point| fit.states[point].slope));
    let level = |point: usize| fit.adjusted[point] - slope * (times[point] - times[peak]);
    let [old, new] = sides.map(|side| median_of(side.iter().map(|&point| level(point))));
    // The first points of the new level may have been set aside.
    let is_new = |point: usize| {
        points.weights[point] == 0.0 && (level(point) - new).abs() < (new - old).abs() / 2.0
    };
    while at > from && is_new(observed[at - 1]) {
        at -= 1;
    }
    let has_lasted =
        (new - old) / fit.diagnosis.jumps[peak] >= 0.5 && (new - old).abs() >= 2.0 * usual_move;
    // A few wild points in a row can be a side's median, but not so many kept ones.
    let is_held = izip!(sides, [old - new, new - old]).all(|(side, direction)| {
        let is_there = |&&point: &&usize| {
            points.weights[point] > 0.0 && (level(point) - old.midpoint(new)) * direction > 0.0
        };
        side.iter().filter(is_there).count() >= FEWEST_LASTING
    });
    (has_room(at) && has_lasted && is_held).then(|| observed[at])
}
