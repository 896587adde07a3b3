//! Scoring the points, and choosing those that the fit leaves out.

use itertools::{Itertools, izip};

use super::cycle::Cycle;
use super::noise::NoiseScores;
use super::points::Points;
use super::trend::TrendFit;
use crate::fit::robust::median_of;

/// What recurs like this is the season's new shape, as after a change to summer time.
const NEW_SHAPE: Recurrence = Recurrence { cycles: 4, width: 1, least_ratio: 0.75 };

/// Outliers that come back at one phase of a season.
pub struct Recurrence {
    /// In so many cycles running,
    pub cycles: usize,
    /// each time in a run of at least so many,
    pub width: usize,
    /// and on one side, at no less than this share of their largest size.
    pub least_ratio: f64,
}

/// The scores of the points, and the weights that follow from them.
///
/// A spike is far from what its neighbours predict. A slow excursion is not, since the trend follows it, but
/// it is far from the running median. A point has the larger of the two scores.
pub fn judge(fit: &TrendFit, points: &Points<'_>, cycles: &[Cycle]) -> (NoiseScores, Vec<f64>) {
    let mut scores =
        NoiseScores::new(&fit.diagnosis.scores, points.floor / fit.scale, points, cycles);
    // A running median cuts the corner where a ramp turns, by up to half of its move.
    let corner = median_of(fit.moves(points).map(f64::abs)) / 2.0;
    let excursions = NoiseScores::new(&fit.distances, points.floor.max(corner), points, cycles);

    let mut weights = vec![0.0; points.values.len()];
    points.observed().iter().for_each(|&point| weights[point] = f64::from(!scores.is_far(point)));
    let kept = points.kept_places().collect_vec();
    for (order, &point) in kept.iter().enumerate() {
        // A wild point raises its neighbours' scores too, so only the worst of them goes.
        let neighbours = &kept[order.saturating_sub(1)..kept.len().min(order + 2)];
        if neighbours.iter().any(|&other| scores.values[other].abs() > scores.values[point].abs()) {
            weights[point] = 1.0;
        }
    }
    excursions.with_shoulders(points.observed()).for_each(|point| weights[point] = 0.0);
    for (score, other) in izip!(&mut scores.values, &excursions.values) {
        let other = other * (scores.threshold / excursions.threshold);
        *score = if other.abs() > score.abs() { other } else { *score };
    }
    NEW_SHAPE.take_back(&mut weights, &fit.distances, points, cycles);
    points.shifts.iter().for_each(|&shift| weights[shift] = 1.0);
    (scores, weights)
}

impl Recurrence {
    /// Gives weight to the outliers whose `distances` from the trend recur at one phase.
    pub fn take_back(
        &self,
        weights: &mut [f64],
        distances: &[f64],
        points: &Points<'_>,
        cycles: &[Cycle],
    ) {
        let mut is_suspect = vec![false; weights.len()];
        for run in points.observed().chunk_by(|&a, &b| weights[a] == weights[b]) {
            run.iter().for_each(|&point| {
                is_suspect[point] = weights[point] == 0.0 && run.len() >= self.width
            });
        }
        for cycle in cycles.iter().filter(|cycle| cycle.harmonics.is_none()) {
            // One excursion can fill several turns of a short cycle.
            let length = self.cycles.max(1 + points.lasting.div_ceil(cycle.phases));
            for phase in cycle.by_phase(points.observed()) {
                for run in
                    phase.windows(length).filter(|run| run.iter().all(|&point| is_suspect[point]))
                {
                    let ratios = run.iter().map(|&point| distances[point] / distances[run[0]]);
                    if ratios
                        .minmax()
                        .into_option()
                        .is_some_and(|(low, high)| low >= self.least_ratio * high)
                    {
                        run.iter().for_each(|&point| weights[point] = 1.0);
                    }
                }
            }
        }
    }
}
