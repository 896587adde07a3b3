//! How much more the targets vary than their family allows, and which are outliers even so.
//!
//! Extra variance may be in proportion to the mean or to its square, and a small table cannot tell
//! which. Both are fitted, and each row is judged by the larger. Fitting starts from no extra variance
//! and takes in rows as they become plausible, so outliers never hide themselves by inflating it.

use itertools::{Itertools, izip};

use super::GlmTask;
use super::family::{Count, Family, half_deviance};
use crate::error::Result;
use crate::fit::design::Problem;
use crate::fit::inference::Outliers;
use crate::fit::robust::{NORMAL_MAD, PIECE};
use crate::numeric::{Buffer, chunks};

/// Each round multiplies the variance by several, so this reaches any that counts can have.
const MOST_ROUNDS: usize = 40;
/// The variance has settled when a round adds less than this fraction.
const SETTLED: f64 = 0.01;
/// With less extra variance than this fraction, a negative binomial is a Poisson but for rounding.
const SLIGHT: f64 = 1e-4;
/// Within this many deviations of the mean, a correction to a residual would be mostly rounding.
const CENTRAL: f64 = 1e-3;

pub struct Dispersion {
    /// The mean squared Pearson residual of the rows that are not outliers. For a gamma, the
    /// squared coefficient of variation.
    pub ratio: f64,
    /// Each row's variance over its family's, by a blend of the two fits.
    pub inflations: Buffer<f64>,
    /// Each row's residual, on the scale of a standard normal with about the same tail.
    pub scores: Buffer<f64>,
    /// Rows whose scores are beyond it took no part.
    pub threshold: f64,
}

/// Extra variance as a multiple of the family's: a constant, or a rate times the row's `size`.
#[derive(Clone, Copy, Default)]
struct Excess {
    constant: f64,
    rate: f64,
}

impl Dispersion {
    /// From each row's `count` under the fit.
    pub(super) fn of_counts(
        task: &GlmTask<'_>,
        problem: &Problem,
        count: &(dyn Fn(usize) -> Count + Sync),
    ) -> Result<Self> {
        let (rows, threshold) = (task.targets.len(), task.threshold);
        // Successes share one chance, which varies (Williams 1982). One trial cannot be overdispersed.
        let size = |row: usize, count: Count| match task.family {
            Family::Binomial => task.trials[row] - 1.0,
            _ => count.mean,
        };
        let both = |excess: Excess, size: f64| {
            [if size > 0.0 { excess.constant } else { 0.0 }, excess.rate * size]
        };

        let (mut excess, mut scores, mut ratio) = (Excess::default(), Buffer::stale(rows), 1.0);
        let (mut sizes, mut squares) = (Buffer::stale(rows), Buffer::stale(rows));
        for _ in 0..MOST_ROUNDS {
            let [of_scores, of_sizes, of_squares] =
                [&mut scores, &mut sizes, &mut squares].map(|all| all.chunks_mut(PIECE));
            let pieces = izip!(chunks(rows, PIECE), of_scores, of_sizes, of_squares);
            problem.context().map(pieces, |(rows, scores, sizes, squares)| {
                for (row, score, own_size, square) in izip!(rows, scores, sizes, squares) {
                    let count = count(row);
                    *own_size = size(row, count);
                    *square = (count.observed - count.mean).powi(2) / count.variance();
                    let [constant, proportional] = both(excess, *own_size);
                    *score = count_score(count, task.trials[row], constant.max(proportional));
                }
                Ok(())
            })?;
            let (mut weight, mut total_square, mut total_size) = (0.0, 0.0, 0.0);
            // The nearer half is always taken in, however far it is.
            let reach = threshold
                .max(problem.row_weights().quantile(scores.iter().map(|score| score.abs()), 0.5));
            for (score, square, size, own) in izip!(&scores, &squares, &sizes, &problem.weights) {
                if score.abs() <= reach && *size > 0.0 {
                    (weight, total_size) = (weight + own, total_size + own * size);
                    total_square += own * square;
                }
            }
            if weight == 0.0 {
                break;
            }
            ratio = total_square / weight * problem.count / problem.residual_degrees();
            if ratio - 1.0 <= excess.constant + SETTLED * ratio {
                break;
            }
            excess = Excess { constant: ratio - 1.0, rate: (ratio - 1.0) * weight / total_size };
        }
        let mut inflations = sizes;
        for own in &mut *inflations {
            *own = 1.0 + both(excess, *own).iter().sum::<f64>() / 2.0;
        }
        Ok(Self { ratio, inflations, scores, threshold })
    }

    /// From the logarithm of each target over its mean, the `roots` of the rows' precisions, and the
    /// coefficient of variation at a precision of 1.
    ///
    /// Amounts often have a longer tail than a gamma's, so a row must be far on the log scale too.
    pub(super) fn of_gamma(
        task: &GlmTask<'_>,
        problem: &Problem,
        ratios: &[f64],
        roots: Option<&[f64]>,
        deviation: f64,
    ) -> Self {
        let (weights, root_of) =
            (problem.row_weights(), |row: usize| roots.map_or(1.0, |all| all[row]));
        let evened = || ratios.iter().enumerate().map(|(row, ratio)| ratio * root_of(row));
        let center = weights.quantile(evened(), 0.5);
        let spread =
            weights.quantile(evened().map(|ratio| (ratio - center).abs()), 0.5) / NORMAL_MAD;
        let shortfall = (problem.count / problem.residual_degrees()).sqrt();
        let score = |(row, ratio): (usize, &f64)| {
            let (deviation, on_log_scale) =
                (deviation / root_of(row), (ratio * root_of(row) - center).abs() / spread);
            let excess = ratio.exp_m1().min(f64::MAX);
            let root = (2.0 * (excess - ratio).max(0.0)).sqrt().copysign(*ratio) / deviation;
            // Barndorff-Nielsen's correction, which makes the tail right at any skewness.
            let own = if root.abs() > CENTRAL {
                root + (excess / deviation / root).ln() / root
            } else {
                root
            };
            let size = own.abs().min(on_log_scale);
            (size / shortfall).min(f64::MAX).copysign(*ratio)
        };
        Self {
            ratio: deviation * deviation,
            inflations: Buffer::filled(ratios.len(), 1.0),
            scores: Buffer::collect(ratios.len(), ratios.iter().enumerate().map(score)),
            threshold: task.threshold,
        }
    }

    pub fn is_within(&self, row: usize) -> bool {
        self.scores[row].abs() <= self.threshold
    }

    pub fn outliers(&self, threshold: f64) -> Outliers {
        let rows = self.scores.iter().positions(|score| score.abs() > threshold).collect();
        Outliers { rows, threshold, scores: Some(self.scores.clone()) }
    }
}

/// The deviance residual of `count`, shrunk as a negative binomial with `excess` variance shrinks a Poisson's.
fn count_score(count: Count, trials: f64, excess: f64) -> f64 {
    let Count { observed, mean, sign, .. } = count;
    let mut half = count.half_deviance(trials);
    let poisson = if count.chance > 0.0 { half_deviance(observed, mean) } else { half };
    if excess > SLIGHT && poisson > 0.0 {
        let size = mean / excess;
        half *= (1.0 - half_deviance(observed + size, mean + size) / poisson).max(0.0);
    }
    (2.0 * half).sqrt().copysign(sign * (observed - mean))
}
