//! How a season's shape drifts. Each point's drift comes from the other cycles, so no point explains itself.

use itertools::{Itertools, izip};

use super::cycle::Cycle;
use crate::fit::robust::mad;

/// The weights that the nearest cycle may have. The others' fall geometrically.
const RATES: [f64; 3] = [0.15, 0.4, 0.8];
/// A drift is used if it is so many standard errors from none.
const CLEAR: f64 = 3.0;
/// Where the cycles before and after a point differ by so many deviations, the shape changed at once,
/// and the point may lie anywhere between the two.
const ABRUPT: f64 = 10.0;
/// A stretch with no kept point is bridged if it is shorter than so many cycles.
const BRIDGED_CYCLES: usize = 2;

/// A weighted sum, and the sum of its weights.
type DecayedSum = [f64; 2];

/// The drift at each point, at the rate that predicts the `kept` points' `deviations` from the profile best.
pub fn drift(cycle: &Cycle, deviations: &[f64], kept: &[usize]) -> Vec<f64> {
    let dot = |a: &[f64], b: &[f64]| kept.iter().map(|&point| a[point] * b[point]).sum::<f64>();
    let (count, lent) =
        (deviations.len(), bridged(deviations, kept, BRIDGED_CYCLES * cycle.phases));
    let (mut most, mut best) =
        (CLEAR * CLEAR * dot(deviations, deviations) / kept.len() as f64, None);
    for rate in RATES {
        let before = running_sums(cycle, 0..count, &lent, rate);
        let after = running_sums(cycle, (0..count).rev(), &lent, rate);
        let around = izip!(&before, &after)
            .map(|(a, b)| (a[0] + b[0]) / (a[1] + b[1]).max(f64::MIN_POSITIVE));
        let around = around.collect_vec();
        let (product, squares) = (dot(&around, deviations), dot(&around, &around));
        let share = (product / squares).min(1.0);
        let explained = share * (2.0 * product - share * squares);
        if product > 0.0 && explained > most {
            (most, best) = (explained, Some((share, around, before, after)));
        }
    }
    let Some((share, around, before, after)) = best else { return vec![0.0; count] };
    let abrupt = ABRUPT * mad(kept.iter().map(|&point| deviations[point] - around[point]));
    let each = izip!(deviations, around, before, after).map(|(deviation, mean, before, after)| {
        let (drift, [before, after]) =
            (share * mean, [before, after].map(|[sum, total]| sum / total));
        if (after - before).abs() > abrupt && !deviation.is_nan() {
            // It sets in gradually, since a jump of the season would pass for one of the level.
            let between = deviation.clamp(before.min(after), before.max(after));
            drift + (between - drift) * ((after - before).abs() / abrupt - 1.0).min(1.0)
        } else {
            drift
        }
    });
    each.collect()
}

/// The `kept` points' `values`, with a line through each stretch between them that is shorter than
/// `longest`, and NaN elsewhere. If one phase skipped a cycle that the next did not, the drift would jump.
fn bridged(values: &[f64], kept: &[usize], longest: usize) -> Vec<f64> {
    let mut bridged = vec![f64::NAN; values.len()];
    kept.iter().for_each(|&point| bridged[point] = values[point]);
    for (&from, &to) in kept.iter().tuple_windows().filter(|&(from, to)| to - from < longest) {
        for (along, value) in izip!(1.., &mut bridged[from + 1..to]) {
            *value =
                values[from] + (values[to] - values[from]) * f64::from(along) / (to - from) as f64;
        }
    }
    bridged
}

/// For each point, the `values` that come before it in this `order` and at its phase, weighted by the `rate`.
fn running_sums(
    cycle: &Cycle,
    order: impl Iterator<Item = usize>,
    values: &[f64],
    rate: f64,
) -> Vec<DecayedSum> {
    let (mut sums, mut running) = (vec![[0.0; 2]; values.len()], vec![[0.0; 2]; cycle.phases]);
    for point in order {
        let [sum, total] = &mut running[cycle.phase(point)];
        sums[point] = [*sum, *total];
        if !values[point].is_nan() {
            (*sum, *total) = (*sum + rate * (values[point] - *sum), *total + rate * (1.0 - *total));
        }
    }
    sums
}
