//! How large a score must be to mark an outlier.
//!
//! Noise with heavy tails passes the usual threshold all the time. Its moderate scores give it away:
//! they are more peaked than a normal's. Outliers take no part in that test, so they cannot hide themselves.

use itertools::Itertools;
use statrs::distribution::{Continuous, ContinuousCDF, StudentsT};

use crate::fit::robust::FALSE_ALARMS;
use crate::numeric::distributions::t_beyond;

/// The degrees of freedom of Student's t that are tried, from all but normal to heavy.
const DEGREES: [f64; 8] = [200.0, 30.0, 16.0, 11.0, 8.0, 6.5, 5.0, 4.0];
/// Tails count as heavy if that lowers the deviance by this much, as it does for one normal series in twenty.
const HEAVY: f64 = 2.7;
/// The lightest tails are then taken whose deviance is within this of the least.
const PLAUSIBLE: f64 = 0.5;
/// A score this many times the next lower one is no part of the tail. Under t(5), one series in thirty has such a gap.
const GAP: f64 = 2.0;
/// The scores are counted in so many bins, so that the test takes no longer for a long series.
const BINS: usize = 48;
/// The width of each t is found in so many steps, of which each closes most of the gap.
const STEPS: usize = 10;
/// Fewer scores than this say nothing about tails.
const FEWEST: f64 = 40.0;

/// For normal noise at `count` points: Bonferroni's bound, by Student's t as the scale is estimated.
pub fn usual_threshold(count: f64) -> f64 {
    t_beyond(FALSE_ALARMS.tail(count), count / 2.0)
}

/// The threshold for noise whose tails are like those of the `scores`.
pub fn threshold(scores: impl Iterator<Item = f64> + Clone, count: f64) -> f64 {
    let usual = usual_threshold(count);
    let mut bins = [(0.0, 0.0); BINS];
    for size in scores.clone().map(f64::abs).filter(|&size| size < usual) {
        let (members, squares) = &mut bins[((size / usual * BINS as f64) as usize).min(BINS - 1)];
        (*members, *squares) = (*members + 1.0, *squares + size * size);
    }
    let bins = bins
        .iter()
        .filter(|bin| bin.0 > 0.0)
        .map(|&(members, squares)| (members, squares / members))
        .collect_vec();
    let members: f64 = bins.iter().map(|bin| bin.0).sum();
    if members < FEWEST {
        return usual;
    }
    let fits = DEGREES.map(|degrees| truncated_fit(&bins, members, degrees, usual));
    let least = fits.iter().map(|fit| fit.0).fold(f64::INFINITY, f64::min);
    match fits.iter().position(|fit| fit.0 <= least + PLAUSIBLE) {
        Some(place) if fits[0].0 > least + HEAVY => {
            let extrapolated = fits[place].1 * t_beyond(FALSE_ALARMS.tail(count), DEGREES[place]);
            extrapolated.min(GAP * end_of_tail(scores, usual)).max(usual)
        }
        _ => usual,
    }
}

/// The largest score that the ones below `usual` lead up to without a gap. Noise whose size follows the
/// season is as peaked as a t, but has no such tail.
fn end_of_tail(scores: impl Iterator<Item = f64>, usual: f64) -> f64 {
    let large = scores.map(f64::abs).filter(|&size| size > usual / GAP).sorted_by(f64::total_cmp);
    large.fold(usual / GAP, |end, size| if size <= GAP * end { size } else { end })
}

/// The deviance and the width of a t that is cut off at `end`. Each bin has its members and their mean square.
fn truncated_fit(bins: &[(f64, f64)], members: f64, degrees: f64, end: f64) -> (f64, f64) {
    let Ok(t) = StudentsT::new(0.0, 1.0, degrees) else { return (f64::INFINITY, 1.0) };
    let total = |term: &dyn Fn(f64) -> f64| {
        bins.iter().map(|&(members, square)| members * term(square)).sum::<f64>()
    };
    let mut variance = total(&|square| square) / members;
    for _ in 0..STEPS {
        let weighted = total(&|square| square * (degrees + 1.0) / (degrees + square / variance));
        let edge = end / variance.sqrt();
        variance = weighted / members / (1.0 - 2.0 * edge * t.pdf(edge));
    }
    if !variance.is_normal() {
        return (f64::INFINITY, 1.0);
    }
    let inside = 1.0 - 2.0 * t.sf(end / variance.sqrt());
    let spread = (degrees + 1.0) * total(&|square| (square / variance / degrees).ln_1p());
    (spread + members * (variance.ln() + 2.0 * (inside.ln() - t.ln_pdf(0.0))), variance.sqrt())
}
