//! The jumps that recur in every cycle of a season, such as the start of office hours or of a nightly job.
//!
//! A few harmonics cannot draw them, so each would be an outlier or a shift. Each gets a column of
//! its own instead: a sawtooth that drops there.

use itertools::{Itertools, izip};
use statrs::distribution::{Binomial, DiscreteCDF};

use super::running_median::from_running_median;
use super::seasons::Season;
use crate::error::Result;
use crate::fit::robust::mad;
use crate::numeric::Context;

/// A jump is a change less the median of so many around it, which takes out the smooth shape.
const WINDOW: usize = 9;
/// Two points are neighbours if they are at most so many median steps apart.
const ADJACENT: f64 = 1.5;
/// A jump under so many of the jumps' deviations does no harm if it is left out.
const SLIGHT: f64 = 1.5;
/// Jumps are alike if they lie within so many deviations of each other, or within this fraction of their size.
/// An edge would not explain those that are further apart, and would make outliers of the cycles with none.
const ALIKE_DEVIATIONS: f64 = 4.0;
const ALIKE_FRACTION: f64 = 1.0 / 3.0;
/// The chance that unrelated jumps meet at any one phase of a season, and pass for an edge.
const FALSE_EDGES: f64 = 0.05;

/// A jump into one of a season's `phases`, which are about a step long.
#[derive(Clone, Copy, PartialEq)]
pub struct Edge {
    period: f64,
    phases: usize,
    phase: usize,
}

impl Edge {
    /// Its column's entry at a time since the first point.
    pub fn at(self, elapsed: f64) -> f64 {
        let start = (self.phase as f64 - 0.5) / self.phases as f64;
        (elapsed / self.period - start).rem_euclid(1.0) - 0.5
    }
}

/// The edges that the `values` have in each of the `seasons`, which must come shortest first.
pub fn find(
    seasons: &[Season],
    elapsed: &[f64],
    step: f64,
    values: &[f64],
    context: &Context,
) -> Result<Vec<Edge>> {
    let (times, changes): (Vec<f64>, Vec<f64>) = izip!(elapsed, values)
        .tuple_windows()
        .filter(|((before, _), (time, _))| *time - *before <= ADJACENT * step)
        .map(|((_, last), (&time, value))| (time, value - last))
        .filter(|(_, change)| change.is_finite())
        .unzip();
    let mut jumps = from_running_median(&changes, WINDOW).collect_vec();
    let mut edges = Vec::new();
    // A cycle with more phases than there are jumps has not come round twice.
    for &Season { period, .. } in
        seasons.iter().filter(|own| own.period / step < times.len() as f64)
    {
        context.proceed()?;
        let phases = (period / step).round() as usize;
        let phase_of =
            |time: f64| ((time / period).fract() * phases as f64).round() as usize % phases;
        let by_phase = izip!(&times, &jumps).map(|(&time, &jump)| (phase_of(time), jump));
        let found = recurring(by_phase.collect(), phases);
        // A day's edge is not one of the week too, unless some days lack it.
        let mut sizes = vec![0.0; phases];
        for (phase, size) in found {
            sizes[phase] = size;
            edges.push(Edge { period, phases, phase });
        }
        izip!(&times, &mut jumps).for_each(|(&time, jump)| *jump -= sizes[phase_of(time)]);
    }
    Ok(edges)
}

/// The phases at which most `jumps` are too large and too alike for chance, largest first, with their sizes.
fn recurring(mut jumps: Vec<(usize, f64)>, phases: usize) -> Vec<(usize, f64)> {
    let deviation = mad(jumps.iter().map(|jump| jump.1));
    jumps.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
    // How far at least `count` of a phase's jumps go to one side, with that side's sign.
    let shared = |own: &[(usize, f64)], count: usize| {
        own[own.len() - count].1.max(0.0) + own[count - 1].1.min(0.0)
    };
    let majority = |own: &[(usize, f64)]| own.len() / 2 + 1;
    let (suspects, others): (Vec<_>, Vec<_>) = jumps
        .chunk_by(|a, b| a.0 == b.0)
        .partition(|own| own.len() > 1 && shared(own, majority(own)).abs() > SLIGHT * deviation);
    if suspects.is_empty() {
        return Vec::new();
    }

    // The other phases show how often a jump of any size happens, outliers included.
    let usual = others.into_iter().flatten().map(|jump| jump.1.abs());
    let usual = usual.sorted_unstable_by(f64::total_cmp).collect_vec();
    let chance = |own: &[(usize, f64)], count: usize| {
        let size = shared(own, count).abs();
        let larger = usual.len() - usual.partition_point(|&other| other < size);
        let each = (larger as f64 / 2.0 + 1.0) / (usual.len() + 1) as f64;
        Binomial::new(each, own.len() as u64).map_or(1.0, |all| 2.0 * all.sf(count as u64 - 1))
    };
    let are_alike = |own: &&[(usize, f64)]| {
        let reach =
            (ALIKE_DEVIATIONS * deviation).max(ALIKE_FRACTION * shared(own, majority(own)).abs());
        own.windows(majority(own)).any(|most| most[most.len() - 1].1 - most[0].1 <= reach)
    };
    suspects
        .into_iter()
        .filter(are_alike)
        .filter(|own| {
            chance(own, majority(own)).min(chance(own, own.len())) * (phases as f64) < FALSE_EDGES
        })
        .map(|own| (own[0].0, shared(own, majority(own))))
        .sorted_by(|a, b| b.1.abs().total_cmp(&a.1.abs()))
        .collect()
}
