//! R-hat and the effective sample size, on split and rank-normalised chains (Vehtari, Gelman, Simpson,
//! Carpenter and Bürkner 2021).

use std::sync::Arc;

use itertools::{Itertools, izip};
use rustfft::num_complex::Complex64;
use rustfft::{Fft, FftPlanner};

use crate::numeric::distributions::normal_beyond;
use crate::numeric::slices::total;
use crate::numeric::{float_rank, median, plain_quantile};

/// The quantiles whose lesser effective size is that of the tails.
const TAILS: [f64; 2] = [0.05, 0.95];
/// Blom's offset, with which normal scores are nearly the expected order statistics.
const BLOM: f64 = 0.375;

/// How far the draws of one parameter can be trusted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Convergence {
    /// Near 1 if the halves of all chains agree in centre and in spread.
    pub r_hat: f64,
    /// How many independent draws they are worth, for the parameter's centre.
    pub effective_size: f64,
    /// The same, for its 5% and 95% quantiles.
    pub tail_effective_size: f64,
}

/// What the parameters of one set of chains share.
pub struct ChainJudge {
    /// The length of a chain.
    draws: usize,
    /// The normal score of each rank, in steps of one half for the mean ranks of ties.
    scores: Vec<f64>,
    transform: Arc<dyn Fft<f64>>,
}

impl ChainJudge {
    /// Each chain has at least four `draws`.
    pub fn new(chains: usize, draws: usize) -> Self {
        let count = chains * (draws - draws % 2);
        let share =
            |twice: usize| (twice as f64 / 2.0 + 1.0 - BLOM) / (count as f64 + 1.0 - 2.0 * BLOM);
        Self {
            draws,
            scores: (0..2 * count - 1).map(|twice| -normal_beyond(share(twice))).collect(),
            transform: FftPlanner::new().plan_fft_forward(draws.next_power_of_two()),
        }
    }

    /// Judges `values`, which are one chain after another.
    pub fn judge(&self, values: &[f64]) -> Convergence {
        let halves = values
            .chunks(self.draws)
            .flat_map(|chain| [&chain[..self.half()], &chain[self.draws - self.half()..]]);
        let values = halves.collect_vec().concat();
        let mut scratch = values.clone();
        let (middle, tails) =
            (median(&mut scratch), TAILS.map(|tail| plain_quantile(&mut scratch, tail)));
        let bulk = self.normal_scores(values.iter().copied());
        let folded = self.normal_scores(values.iter().map(|value| (value - middle).abs()));
        let r_hat = |values: &[f64]| {
            let [within, pooled] = self.variances(values);
            // Chains that never moved have no variance to compare.
            (pooled / within).sqrt().min(f64::MAX)
        };
        let [low, high] = tails.map(|end| {
            self.effective_size(&values.iter().map(|&value| f64::from(value <= end)).collect_vec())
        });
        Convergence {
            r_hat: r_hat(&bulk).max(r_hat(&folded)),
            effective_size: self.effective_size(&bulk),
            tail_effective_size: low.min(high),
        }
    }

    fn half(&self) -> usize {
        self.draws / 2
    }

    fn normal_scores(&self, values: impl Iterator<Item = f64>) -> Vec<f64> {
        let sorted =
            values.map(float_rank).zip(0_u32..).sorted_unstable_by_key(|own| own.0).collect_vec();
        let (mut scores, mut below) = (vec![0.0; sorted.len()], 0);
        for tied in sorted.chunk_by(|a, b| a.0 == b.0) {
            let score = self.scores[2 * below + tied.len() - 1];
            tied.iter().for_each(|&(_, place)| scores[place as usize] = score);
            below += tied.len();
        }
        scores
    }

    /// The mean variance within the half chains, and the estimate of the posterior's that adds their
    /// differences.
    fn variances(&self, values: &[f64]) -> [f64; 2] {
        let moments = |values: &[f64]| {
            let (count, mean) = (values.len() as f64, total(values) / values.len() as f64);
            (mean, values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0))
        };
        let (means, variances): (Vec<f64>, Vec<f64>) =
            values.chunks(self.half()).map(moments).unzip();
        let within = moments(&variances).0;
        [within, within * (1.0 - (self.half() as f64).recip()) + moments(&means).1]
    }

    /// The autocovariance at each lag, as a mean over the half chains.
    fn autocovariances(&self, values: &[f64]) -> Vec<f64> {
        let (half, length) = (self.half(), self.transform.len());
        let [mut waves, mut power] = [(); 2].map(|()| vec![Complex64::ZERO; length]);
        // One transform serves two real series: their cross terms cancel in the real part of the result.
        for (first, second) in values.chunks(half).tuples() {
            let [a, b] = [first, second].map(|own| total(own) / half as f64);
            waves.fill(Complex64::ZERO);
            izip!(&mut waves, first, second)
                .for_each(|(out, x, y)| *out = Complex64::new(x - a, y - b));
            self.transform.process(&mut waves);
            izip!(&mut power, &waves).for_each(|(sum, wave)| sum.re += wave.norm_sqr());
        }
        self.transform.process(&mut power);
        power[..half].iter().map(|sum| sum.re / (length * values.len()) as f64).collect()
    }

    /// By Geyer's (1992) initial monotone sequence of the sums of pairs of autocorrelations.
    fn effective_size(&self, values: &[f64]) -> f64 {
        let ([within, pooled], count) = (self.variances(values), values.len() as f64);
        if pooled == 0.0 {
            return 1.0;
        }
        let later = self.autocovariances(values).into_iter().skip(1);
        let correlations = [1.0].into_iter().chain(later.map(|own| 1.0 - (within - own) / pooled));
        let (mut time, mut least) = (-1.0, f64::INFINITY);
        for (even, odd) in correlations.tuples() {
            if even + odd < 0.0 {
                // This steadies the estimate for chains that alternate.
                time += even.max(0.0);
                break;
            }
            least = least.min(even + odd);
            time += 2.0 * least;
        }
        count / time.max(count.log10().recip())
    }
}
