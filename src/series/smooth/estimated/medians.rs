//! A first trend and first seasons, from medians, which no wild point can move.

use std::ops::RangeInclusive;

use itertools::{Itertools, izip};

use super::cycle::Cycle;
use super::noise::NoiseScores;
use super::points::{FEWEST_LASTING, Points};
use super::profile::bridged;
use crate::error::Result;
use crate::fit::robust::{mad, median_of};
use crate::numeric::median;

/// Tukey's median polish settles in about so many sweeps.
const SWEEPS: usize = 2;
/// Five wild points among nine would pass for signal, so the first running median reaches at least this far.
const FIRST_REACH: usize = 12;
/// Values agree if they are within so many deviations of each other.
const AGREEMENT: f64 = 2.0;

pub struct MedianFit {
    /// For each cycle.
    pub profiles: Vec<Vec<f64>>,
    pub seasonal: Vec<f64>,
    /// The values without their seasons, and their running median.
    pub adjusted: Vec<f64>,
    pub trend: Vec<f64>,
}

impl MedianFit {
    pub fn new(points: &Points<'_>, cycles: &[Cycle]) -> Result<Self> {
        let mut profiles =
            cycles.iter().map(|cycle| vec![0.0; cycle.profile.values.len()]).collect_vec();
        let mut seasonal = vec![0.0; points.values.len()];
        for _ in 0..SWEEPS {
            for (cycle, profile) in izip!(cycles, &mut profiles) {
                points.context.proceed()?;
                let mut by_slot = vec![Vec::new(); profile.len()];
                for (point, deviation) in
                    detrended(&points.without(&seasonal), cycle.period, points)
                {
                    by_slot[cycle.slot(point)].push(deviation + profile[cycle.slot(point)]);
                }
                let last = std::mem::replace(profile, centers(by_slot));
                for (point, sum) in seasonal.iter_mut().enumerate() {
                    *sum += profile[cycle.slot(point)] - last[cycle.slot(point)];
                }
            }
        }
        let adjusted = points.without(&seasonal);
        let trend = running_median(
            &adjusted,
            points,
            (points.lasting / 2).max(FEWEST_LASTING - 1)..=points.lasting.max(FIRST_REACH),
        );
        Ok(Self { profiles, seasonal, adjusted, trend })
    }

    pub fn distances(&self) -> Vec<f64> {
        izip!(&self.adjusted, &self.trend).map(|(value, median)| value - median).collect()
    }

    /// Gives weight to the points that are not far from it. On a steep stretch a running median is the
    /// series itself, so the scale is at least the usual change from one point to the next. Where a
    /// steady climb ends it cuts the corner, so the scale is at least a part of that climb too.
    pub fn set_aside(&self, points: &mut Points<'_>, cycles: &[Cycle]) {
        let change = |lag: usize| {
            let pairs = izip!(points.observed(), points.observed().iter().skip(lag));
            pairs.map(|(&last, &next)| self.adjusted[next] - self.adjusted[last])
        };
        let corner = median_of(change(points.lasting)).abs() / 2.0;
        let change = median_of(change(1).map(f64::abs)).max(corner);
        let scores = NoiseScores::new(&self.distances(), points.floor.max(change), points, cycles);
        let observed = &points.sampling.observed;
        observed.iter().for_each(|&point| points.weights[point] = 1.0);
        scores.with_shoulders(observed).for_each(|point| points.weights[point] = 0.0);
    }
}

/// Each observed point, with its value less a broken line through the median of each turn of this `period`.
fn detrended(
    values: &[f64],
    period: f64,
    points: &Points<'_>,
) -> impl Iterator<Item = (usize, f64)> {
    let (observed, times) = (points.observed(), &points.sampling.times);
    let turn = |point: usize| ((times[point] - times[observed[0]] + 0.5) / period) as u64;
    let mut turns = observed.chunk_by(|&a, &b| turn(a) == turn(b)).collect_vec();
    // Part of a turn would have the level of its phases, so the last is filled up from the one before.
    if let [.., before, last] = &mut turns[..] {
        *last = &observed[observed.len() - last.len().max(before.len())..];
    }
    let knot = |turn: &[usize]| {
        let middle = times[turn[0]].midpoint(times[turn[turn.len() - 1]]);
        (middle, median_of(turn.iter().map(|&point| values[point])))
    };
    let (knots, mut next) = (turns.into_iter().map(knot).collect_vec(), 1);
    observed.iter().map(move |&point| {
        while next + 1 < knots.len() && knots[next].0 < times[point] {
            next += 1;
        }
        let ((from, start), (to, end)) = (knots[next - 1], knots[next.min(knots.len() - 1)]);
        (
            point,
            values[point] - start - (end - start) * (times[point] - from) / (to - from).max(1.0),
        )
    })
}

/// The median of each slot's values. But outliers can be a slot's majority, so the value that is
/// nearest to the neighbouring slots is taken if more agree with it.
fn centers(mut by_slot: Vec<Vec<f64>>) -> Vec<f64> {
    // One value cannot show that it recurs.
    by_slot.iter_mut().filter(|values| values.len() == 1).for_each(Vec::clear);
    let medians = by_slot.iter_mut().map(|values| (!values.is_empty()).then(|| median(values)));
    let (medians, slots) = (bridged(medians.collect()), by_slot.len());
    let deviations = izip!(&by_slot, &medians)
        .flat_map(|(values, median)| values.iter().map(move |value| value - median));
    let reach = AGREEMENT * mad(deviations);
    let each = izip!(0.., &by_slot, &medians).map(|(slot, values, &middle)| {
        let near = median(&mut [slots - 1, 0, 1].map(|by| medians[(slot + by) % slots]));
        let nearest =
            values.iter().copied().min_by(|a, b| (a - near).abs().total_cmp(&(b - near).abs()));
        let support =
            |center: f64| values.iter().filter(|&value| (value - center).abs() <= reach).count();
        nearest
            .filter(|&nearest| near != middle && support(nearest) > support(middle))
            .unwrap_or(middle)
    });
    each.collect()
}

/// The median of the `values` within a reach of each observed point. That is the greatest of the `reaches`,
/// but towards the ends it shrinks to the least, so that the window stays centred.
pub fn running_median(
    values: &[f64],
    points: &Points<'_>,
    reaches: RangeInclusive<usize>,
) -> Vec<f64> {
    let (observed, mut medians) = (points.observed(), vec![f64::NAN; values.len()]);
    let (count, mut window, mut sorted) = (observed.len(), 0..0, Vec::<f64>::new());
    let rank = |sorted: &[f64], value: f64| {
        sorted.partition_point(|other| other.total_cmp(&value).is_lt())
    };
    for (order, &point) in observed.iter().enumerate() {
        let reach = order.min(count - 1 - order).clamp(*reaches.start(), *reaches.end());
        let end = (order.max(reach) + reach + 1).min(count);
        let start = end.saturating_sub(2 * reach + 1);
        for &entering in &observed[window.end..end] {
            sorted.insert(rank(&sorted, values[entering]), values[entering]);
        }
        for &leaving in &observed[window.start..start] {
            sorted.remove(rank(&sorted, values[leaving]));
        }
        window = start..end;
        medians[point] = sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2]);
    }
    medians
}
