//! Noise that follows a curve's value, estimated from the residuals of its fit.
//!
//! The standard deviation is linear in the fitted value: Sadler, Smith and Legge's (1988) variance
//! function with the power 2. That holds a constant coefficient of variation, and does not depend on
//! where 0 is, or on which way is up. It is fitted by pseudo-likelihood (Davidian and Carroll 1987).

use itertools::{Itertools, izip};

use super::leverage::Hat;
use super::regression::Regression;
use crate::fit::model::{NoiseAt, VarianceFunction};
use crate::fit::robust::RowWeights;
use crate::numeric::distributions::t_quantile;

/// The noise is taken to be even unless a likelihood-ratio test rejects that at this level.
const CONFIDENCE: f64 = 0.95;
/// The ratio of the two ends' noise is sought by doubling, up to about a million.
const MOST_DOUBLINGS: i32 = 20;
/// A row with more leverage than this sets its own fitted value, and shows nothing of its noise.
const MOST_LEVERAGE: f64 = 0.99;
/// Nor does a residual of under this many scales, such as that of a blank which is 0 by definition.
const LEAST_RESIDUAL: f64 = 1e-7;

/// The rows that show their noise.
pub struct Scatter<'a> {
    regression: &'a Regression<'a>,
    /// The lowest fitted value and the highest.
    ends: [f64; 2],
    /// Where each row's fitted value lies between them, from 0 to 1.
    positions: Vec<f64>,
    /// The size of each residual in scales, corrected for its leverage.
    sizes: Vec<f64>,
    /// They sum to 1.
    weights: Vec<f64>,
    /// How many observations the rows stand for, and how many of those the fit has not used up.
    count: f64,
    degrees: f64,
    scale: f64,
    /// A residual of more standard deviations than this is an outlier.
    threshold: f64,
}

/// The best noise for one ratio between the ends.
#[derive(Clone, Copy)]
struct NoiseCandidate {
    /// In scales, at the lowest fitted value and at the highest.
    deviations: [f64; 2],
    /// The mean negative log likelihood, up to a constant.
    misfit: f64,
}

impl<'a> Scatter<'a> {
    /// `None` if the rows are too few or too alike to show a trend.
    pub fn new(
        regression: &'a Regression<'a>,
        fitted: &[f64],
        residuals: &[f64],
        hat: &Hat,
        scale: f64,
        threshold: f64,
    ) -> Option<Self> {
        let rows = izip!(fitted, residuals, &hat.leverages, regression.row_weights().values);
        let (mut positions, mut sizes, mut weights, mut free) = (vec![], vec![], vec![], 0.0);
        for (&fitted, residual, &leverage, &weight) in rows {
            let size = residual.abs() / scale;
            if leverage < MOST_LEVERAGE && size > LEAST_RESIDUAL {
                positions.push(fitted);
                sizes.push(size / (1.0 - leverage).sqrt());
                weights.push(weight);
                free += weight * (1.0 - leverage);
            }
        }
        let (low, high) = positions.iter().copied().minmax_by(f64::total_cmp).into_option()?;
        positions.iter_mut().for_each(|fitted| *fitted = (*fitted - low) / (high - low));
        let share: f64 = weights.iter().sum();
        weights.iter_mut().for_each(|weight| *weight /= share);
        let (ends, count, degrees) =
            ([low, high], share * regression.count, free * regression.count);
        // The noise at two ends takes two degrees of freedom.
        ((high - low).is_normal() && degrees > 2.0).then_some(Self {
            regression,
            ends,
            positions,
            sizes,
            weights,
            count,
            degrees,
            scale,
            threshold,
        })
    }

    /// The noise, which is at least `floor`, if it is clearly not even.
    pub fn noise(&self, floor: f64) -> Option<VarianceFunction> {
        let even = self.candidate(0.0);
        let best = self.best(even)?;
        let statistic = 2.0 * self.count * (even.misfit - best.misfit);
        let degrees = self.degrees_of_freedom(best.deviations);
        let [low, high] = [0, 1].map(|end| NoiseAt {
            response: self.ends[end],
            deviation: (best.deviations[end] * self.scale).max(floor),
            degrees_of_freedom: degrees[end],
        });
        let is_sound = low.deviation.is_normal() && high.deviation.is_normal();
        let [quiet, noisy] = if low.deviation < high.deviation { [low, high] } else { [high, low] };
        (is_sound && statistic > t_quantile(CONFIDENCE, self.degrees).powi(2))
            .then_some(VarianceFunction { quiet, noisy })
    }

    /// The first minimum of the misfit on the way from `even` noise, unless that is even noise itself.
    /// A minimum further out would take a few outliers at one end for its noise.
    fn best(&self, even: NoiseCandidate) -> Option<NoiseCandidate> {
        let [down, up] = [-1.0, 1.0].map(|doublings| self.candidate(doublings));
        let (sign, mut before, mut after) =
            if up.misfit < down.misfit { (1.0, down, up) } else { (-1.0, up, down) };
        let (mut least, mut doublings) = (even, 0);
        while after.misfit < least.misfit && doublings < MOST_DOUBLINGS {
            doublings += 1;
            (before, least) = (least, after);
            after = self.candidate(sign * f64::from(doublings + 1));
        }
        // The vertex of the parabola through the last three.
        let (behind, ahead) = (before.misfit - least.misfit, after.misfit - least.misfit);
        let shift = ((behind - ahead) / (behind + ahead) / 2.0).clamp(-0.5, 0.5);
        let refined = self.candidate(sign * (f64::from(doublings) + shift));
        Some(if refined.misfit < least.misfit { refined } else { least })
            .filter(|best| best.misfit < even.misfit)
    }

    /// The noise that doubles so many times from the lowest fitted value to the highest.
    fn candidate(&self, doublings: f64) -> NoiseCandidate {
        let ends = [1.0, doublings.exp2()];
        let shapes = || self.positions.iter().map(|at| (1.0 - at) * ends[0] + at * ends[1]);
        let scores = izip!(&self.sizes, shapes()).map(|(size, shape)| size / shape).collect_vec();
        let weights = RowWeights {
            values: &self.weights,
            rows: scores.len(),
            ..self.regression.row_weights()
        };
        let limit = self.threshold * weights.mad(&scores);
        let (share, squares) = izip!(&scores, &self.weights)
            .filter(|&(&score, _)| score <= limit)
            .fold((0.0, 0.0), |sums, (score, own)| (sums.0 + own, sums.1 + own * score * score));
        let factor = (squares / share).sqrt();
        // An outlier costs the same under every candidate, and so favours none.
        let most = self.threshold.powi(2) / 2.0;
        let misfits = izip!(&scores, shapes(), &self.weights).map(|(score, shape, own)| {
            own * ((factor * shape).ln() + (score / factor).powi(2) / 2.0).min(most)
        });
        NoiseCandidate { deviations: ends.map(|end| end * factor), misfit: misfits.sum() }
    }

    /// Those of each end's deviation, from Fisher's information on the logarithms of the two.
    fn degrees_of_freedom(&self, [low, high]: [f64; 2]) -> [f64; 2] {
        let (mut lows, mut both, mut highs) = (0.0, 0.0, 0.0);
        for (at, own) in izip!(&self.positions, &self.weights) {
            let share = at * high / ((1.0 - at) * low + at * high);
            lows += own * (1.0 - share) * (1.0 - share);
            both += own * (1.0 - share) * share;
            highs += own * share * share;
        }
        [lows - both * both / highs, highs - both * both / lows]
            .map(|information| (self.degrees * information).max(1.0))
    }
}
