//! Choosing the working units: the least scale, and the power that evens out the noise.

use itertools::Itertools;

use super::cycle::Cycle;
use super::medians::MedianFit;
use super::points::Points;
use super::units::{LARGEST, WorkingUnits};
use crate::error::Result;
use crate::fit::robust::median_of;
use crate::numeric::median;

/// The logarithm must lower the deviance by this much, and the root by half of it.
const PRICE: f64 = 6.0;
/// The errors are taken to have Student's t with so many degrees of freedom, so that outliers have little say.
const DEGREES: f64 = 3.0;
/// Its scale is found in so many steps, of which each halves the error.
const SCALE_STEPS: usize = 10;

/// Puts the `points`, which come in `plain` units, in the best units for the caller's `values`. Returns
/// those, and a first fit in them.
pub fn choose(
    values: &[f64],
    mut plain: WorkingUnits,
    points: &mut Points<'_>,
    cycles: &[Cycle],
    may_transform: bool,
) -> Result<(WorkingUnits, MedianFit)> {
    let fit = MedianFit::new(points, cycles)?;
    plain.raise_floor(&fit.distances(), points.observed().len());
    let mut best = (deviance(values, &plain, &fit, points), plain, fit);
    for units in plain.alternatives().filter(|_| may_transform) {
        points.values = units.all_working(values);
        let fit = MedianFit::new(points, cycles)?;
        let deviance =
            deviance(values, &units, &fit, points) + PRICE * (1.0 - units.power.exponent());
        if deviance < best.0 {
            best = (deviance, units, fit);
        }
    }
    let (_, units, fit) = best;
    (points.values, points.floor) = (units.all_working(values), units.floor / units.unit);
    Ok((units, fit))
}

/// That of each value given the one before. The errors are in the caller's units, and only their
/// scale follows the power. So a power is not chosen merely for skewed noise, whose mean it would lose.
fn deviance(values: &[f64], units: &WorkingUnits, fit: &MedianFit, points: &Points<'_>) -> f64 {
    let pairs = || points.observed().iter().copied().tuple_windows();
    let drift = median_of(pairs().map(|(last, point)| fit.adjusted[point] - fit.adjusted[last]));
    let (mut sizes, mut log_stretches) = (Vec::new(), 0.0);
    for (last, point) in pairs().filter(|&(_, point)| !points.sampling.is_repeat[point]) {
        let expected = units.original(fit.adjusted[last] + drift + fit.seasonal[point]);
        let stretch = units.stretch(units.original(fit.trend[point] + fit.seasonal[point]));
        // An error that is lost in the rounding of the data is no evidence.
        sizes.push(((values[point] - expected).abs() / stretch).max(units.floor / 4.0));
        log_stretches += stretch.ln();
    }
    if sizes.is_empty() {
        return 0.0;
    }
    let (count, median) = (sizes.len() as f64, median(&mut sizes));
    let squares = sizes.iter().map(|size| (size / median).min(LARGEST).powi(2)).collect_vec();
    let mut variance = 1.0;
    for _ in 0..SCALE_STEPS {
        variance = squares
            .iter()
            .map(|square| square * (DEGREES + 1.0) / (DEGREES + square / variance))
            .sum::<f64>()
            / count;
    }
    let misfit: f64 = squares.iter().map(|square| (square / variance / DEGREES).ln_1p()).sum();
    (DEGREES + 1.0) * misfit + count * (variance.ln() + 2.0 * median.ln()) + 2.0 * log_stretches
}
