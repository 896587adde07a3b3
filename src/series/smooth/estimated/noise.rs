//! Where noise ends. It is the one test behind every outlier.
//!
//! The scale is a root mean square, since a median would collapse onto a gauge's commonest value. What is
//! common is no outlier, so the scale is raised in a restless stretch, at a restless phase of a season,
//! and in a series that is full of bursts.

use itertools::Itertools;

use super::cycle::Cycle;
use super::points::{FEWEST_LASTING, Points};
use crate::numeric::{plain_quantile, ranked};

/// The share of points that must be noise, and the deviations within which that share of a normal lies.
struct Bulk {
    share: f64,
    normal: f64,
}

/// A short series with a tenth of its points wild can have far more by chance, and a long stretch cannot.
const OF_SERIES: Bulk = Bulk { share: 0.8, normal: 1.28 };
const OF_STRETCH: Bulk = Bulk { share: 0.85, normal: 1.44 };

impl Bulk {
    fn scale(&self, sizes: &mut [f64]) -> f64 {
        plain_quantile(sizes, self.share) / self.normal
    }
}

/// A point that repeats the last value says nothing of the size of the noise. Such points only fill the
/// sample up to so many, or to this share of the series, so that a rare change still stands out.
const FEWEST: usize = 30;
const LEAST_SHARE: f64 = 0.05;
/// Heavy tails raise the threshold by at most this factor, which suits Student's t with five degrees.
const HEAVIEST: f64 = 1.6;
/// A stretch has at least so many points, so that scattered outliers stay below its bulk.
const SHORTEST_STRETCH: usize = 400;
/// Bursts are common if there are so many, and this share of the points continue one.
const MANY_BURSTS: f64 = 10.0;
const BURST_SHARE: f64 = 0.02;
/// An excursion reaches as far as its scores stay beyond this.
const SHOULDER: f64 = 2.0;
/// The trimmed scale settles in a few steps. This bounds the time where it creeps.
const MOST_STEPS: usize = 30;

pub struct NoiseScores {
    /// Each deviation over the scale at its point, and 0 in a gap.
    pub values: Vec<f64>,
    /// The scale of the series as a whole.
    pub scale: f64,
    pub threshold: f64,
}

impl NoiseScores {
    /// For a deviation at each of the `points`. The scale is at least `floor`.
    pub fn new(deviations: &[f64], floor: f64, points: &Points<'_>, cycles: &[Cycle]) -> Self {
        let (observed, usual) = (points.observed(), points.sampling.usual_threshold);
        let (scale, kurtosis) = trimmed(sample(deviations, points), floor, usual);
        let threshold = usual * (kurtosis / 3.0).max(1.0).powi(2).min(HEAVIEST);

        let mut scales = vec![scale; deviations.len()];
        raise_in_stretches(&mut scales, deviations, points);
        for cycle in cycles {
            raise_at_phases(&mut scales, deviations, cycle.by_phase(observed));
        }
        let mut least = scale;
        let is_far = |point: usize, least: f64| {
            deviations[point].abs() > threshold * scales[point].max(least)
        };
        while has_many_bursts(observed.iter().map(|&point| is_far(point, least))) {
            least *= 2.0;
        }
        let mut values = vec![0.0; deviations.len()];
        observed
            .iter()
            .for_each(|&point| values[point] = deviations[point] / scales[point].max(least));
        Self { values, scale: least, threshold }
    }

    pub fn is_far(&self, point: usize) -> bool {
        self.values[point].abs() > self.threshold
    }

    /// The far points among the `observed`, and the shoulders of each excursion, which a trend would follow into it.
    pub fn with_shoulders<'a>(&'a self, observed: &'a [usize]) -> impl Iterator<Item = usize> + 'a {
        let side = |point: usize| (self.values[point] / SHOULDER).trunc().clamp(-1.0, 1.0);
        observed.chunk_by(move |&a, &b| side(a) == side(b)).flat_map(move |run| {
            let is_excursion =
                run.iter().filter(|&&point| self.is_far(point)).count() >= FEWEST_LASTING;
            run.iter().copied().filter(move |&point| is_excursion || self.is_far(point))
        })
    }
}

/// The sizes of the `deviations` that tell of the noise.
fn sample(deviations: &[f64], points: &Points<'_>) -> Vec<f64> {
    let (repeats, mut sample): (Vec<usize>, Vec<usize>) =
        points.observed().iter().partition(|&&point| points.sampling.is_repeat[point]);
    let wanted = FEWEST.max((LEAST_SHARE * points.observed().len() as f64) as usize);
    let lacking = wanted.saturating_sub(sample.len());
    sample.extend(repeats.iter().step_by((repeats.len() / lacking.max(1)).max(1)).take(lacking));
    sample.iter().map(|&point| deviations[point].abs()).collect()
}

/// The root mean square of the `sizes` that are within `bound` times it, and their kurtosis. Outliers
/// take no part in either, so they cannot hide themselves.
fn trimmed(mut sizes: Vec<f64>, floor: f64, bound: f64) -> (f64, f64) {
    let mut scale = OF_SERIES.scale(&mut sizes).max(floor);
    let (mut last_members, mut kurtosis) = (0.0, 0.0);
    for _ in 0..MOST_STEPS {
        let (mut members, mut squares, mut fourths) = (0.0, 0.0, 0.0);
        for size in sizes.iter().filter(|&&size| size <= bound * scale) {
            let square = (size / scale).powi(2);
            (members, squares, fourths) =
                (members + 1.0, squares + square, fourths + square * square);
        }
        if members == std::mem::replace(&mut last_members, members) {
            break;
        }
        let variance = (squares / members).max((floor / scale).powi(2));
        // Less one standard error, so that chance seldom raises the threshold of normal noise.
        kurtosis = fourths / members / variance.powi(2) - (24.0 / members).sqrt();
        scale = (scale * variance.sqrt()).max(floor);
    }
    (scale, kurtosis)
}

/// The stretches overlap by half. Each is so long that one run of outliers is a small part of it.
fn raise_in_stretches(scales: &mut [f64], deviations: &[f64], points: &Points<'_>) {
    let observed = points.observed();
    let halves = 2 * observed.len() / SHORTEST_STRETCH.max(4 * points.lasting);
    for (from, _, to) in
        (0..=halves).map(|half| half * observed.len() / halves.max(1)).tuple_windows()
    {
        // A smooth excursion is far from the trend, but not from the point before.
        let pairs = observed[from..to].iter().map(|&point| deviations[point]).tuple_windows();
        let mut sizes = pairs.map(|(last, next)| next.abs().min((next - last).abs())).collect_vec();
        let scale = OF_STRETCH.scale(&mut sizes);
        observed[from..to].iter().for_each(|&point| scales[point] = scales[point].max(scale));
    }
}

/// The scale is at least the lower quartile of a phase's sizes, which only the likes of a nightly job of varying size reach.
fn raise_at_phases(scales: &mut [f64], deviations: &[f64], phases: Vec<Vec<usize>>) {
    for phase in phases.iter().filter(|phase| phase.len() >= 4) {
        let mut sizes = phase.iter().map(|&point| deviations[point].abs()).collect_vec();
        let scale = ranked(&mut sizes, (phase.len() - 1) / 4);
        phase.iter().for_each(|&point| scales[point] = scales[point].max(scale));
    }
}

/// Whether far points follow each other more than they would by chance, and not in a few long runs only.
fn has_many_bursts(are_far: impl ExactSizeIterator<Item = bool>) -> bool {
    let count = are_far.len() as f64;
    let runs =
        are_far.dedup_with_count().filter(|&(_, is_far)| is_far).map(|(length, _)| length as f64);
    let allowed = (BURST_SHARE * count).max(FEWEST as f64);
    let (far, continued) = runs.fold((0.0, 0.0), |(far, continued), length| {
        (far + length, continued + (length - 1.0).min(allowed / MANY_BURSTS))
    });
    continued > allowed + far * far / count
}
