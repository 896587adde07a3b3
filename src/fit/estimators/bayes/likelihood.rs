//! Minus the log-likelihood of each family, with its slopes by the scores and by the shape parameters.

use std::ops::Range;

use itertools::{Itertools, izip};

use super::BayesFamily;
use crate::error::Result;
use crate::fit::data::Rows;
use crate::fit::design::Problem;
use crate::loss::Link;
use crate::loss::pointwise::Odds;
use crate::numeric::linear_algebra::{add_scaled, dot};
use crate::numeric::slices::total;
use crate::numeric::special::{digamma, inverse_mills, log_multichoose, log_pnorm};
use crate::numeric::{Elementary, Isa, Real, dispatch_interleaved, median};

/// Vectors have the design's padded length, with weight 0 in the padding.
pub struct Likelihood {
    pub family: BayesFamily,
    /// Successes are given as a share of their trials.
    targets: Vec<f64>,
    /// What each row's term is multiplied by: its count, times its trials or a Poisson's exposure.
    weights: Vec<f64>,
    /// Each error's precision over the usual one or, for the Poisson, the logarithm of its target.
    extras: Vec<f64>,
    /// The median precision.
    pub usual_precision: f64,
    offset: Option<Vec<f64>>,
    /// How many observations there are.
    pub count: f64,
    /// For the negative binomial, each different target with the sum of its weights.
    tallies: Vec<(f64, f64)>,
    isa: Isa,
}

impl Likelihood {
    /// Takes the vectors out of `problem`.
    pub fn new(family: BayesFamily, rows: &Rows<'_>, problem: &mut Problem) -> Result<Self> {
        // Unequal sampling weights are worth fewer observations than there are rows (Kish 1965).
        let count = if problem.is_sampled {
            dot(&problem.weights, &problem.weights).recip()
        } else {
            problem.count
        };
        let mut weights = problem.weights.iter().map(|share| share * count).collect_vec();
        let mut targets = std::mem::take(&mut problem.target).into_vec();
        let mut precisions =
            rows.data.per_row.precision.as_ref().map_or(Vec::new(), |all| rows.gather(all));
        if let Some((successes, trials)) = family.counts(rows)? {
            izip!(&mut targets, &mut weights, successes, trials).for_each(
                |(share, weight, successes, trials)| {
                    (*share, *weight) = (successes / trials, *weight * trials);
                },
            );
            izip!(&mut weights, precisions.drain(..))
                .for_each(|(weight, exposure)| *weight *= exposure);
        }
        let usual_precision =
            if precisions.is_empty() { 1.0 } else { median(&mut precisions.clone()) };
        precisions.iter_mut().for_each(|own| *own /= usual_precision);
        precisions.resize(weights.len(), 1.0);
        let extras = match family {
            BayesFamily::Poisson => {
                targets.iter().map(|&target| if target > 0.0 { target.ln() } else { 0.0 }).collect()
            }
            _ => precisions,
        };
        let tallies = izip!(&targets, &weights)
            .filter(|_| family == BayesFamily::NegativeBinomial)
            .map(|(&target, &weight)| (target, weight))
            .sorted_by(|a, b| a.0.total_cmp(&b.0))
            .coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) })
            .collect();
        let (offset, isa) = (problem.offset.take(), problem.context().isa());
        Ok(Self { family, targets, weights, extras, usual_precision, offset, count, tallies, isa })
    }

    /// About the time of one row.
    pub fn nanoseconds(family: BayesFamily) -> f64 {
        match family {
            BayesFamily::Gaussian => 1.0,
            BayesFamily::Probit => 40.0,
            _ => 3.0,
        }
    }

    /// A score that suits the rows on the whole.
    pub fn usual_score(&self) -> f64 {
        // Half a success and half a failure keep it finite.
        let mean = (dot(&self.targets, &self.weights) + 0.5) / (total(&self.weights) + 1.0);
        match self.family.link() {
            Link::Identity => 0.0,
            Link::Log => mean.ln(),
            link => link.score(mean.min(1.0 - f64::EPSILON)),
        }
    }

    /// Replaces the `scores` of `rows` by their slopes. It returns the sum of their terms, and a second
    /// sum for [`Likelihood::with_shape`].
    pub fn row_terms(&self, shape: &[f64], rows: Range<usize>, scores: &mut [f64]) -> [f64; 2] {
        self.offset.iter().for_each(|offset| add_scaled(scores, 1.0, &offset[rows.clone()]));
        let columns = [&self.targets, &self.weights, &self.extras].map(|all| &all[rows.clone()]);
        macro_rules! sums {
            ($term:expr) => {
                dispatch_interleaved!(self.isa, simd, R of f64 => pass::<R>(simd, $term, scores, columns))
            };
        }
        match self.family {
            BayesFamily::Binomial => sums!(Logistic),
            BayesFamily::Probit => [probit(scores, columns), 0.0],
            BayesFamily::Poisson => sums!(PoissonDeviance),
            BayesFamily::NegativeBinomial => sums!(NegativeBinomial::new(shape)),
            BayesFamily::Gaussian => sums!(Gaussian { precision: (-2.0 * shape[0]).exp() }),
            BayesFamily::Student => sums!(Student::new(shape)),
        }
    }

    /// The whole value, from the two sums over all rows. It writes the `gradient` by the `shape`.
    pub fn with_shape(
        &self,
        shape: &[f64],
        [value, second]: [f64; 2],
        gradient: &mut [f64],
    ) -> f64 {
        match self.family {
            BayesFamily::Binomial | BayesFamily::Probit | BayesFamily::Poisson => value,
            BayesFamily::Gaussian => {
                gradient[0] = self.count - 2.0 * value;
                value + self.count * shape[0]
            }
            BayesFamily::Student => {
                let (degrees, half) = (shape[1].exp(), shape[1].exp() / 2.0);
                let constant = shape[1] / 2.0 + libm::lgamma(half) - libm::lgamma(half + 0.5);
                let rate = 0.5 + half * (digamma(half) - digamma(half + 0.5));
                gradient[0] = self.count - second;
                gradient[1] = value * degrees / (degrees + 1.0) - second / 2.0 + self.count * rate;
                value + self.count * (shape[0] + constant)
            }
            BayesFamily::NegativeBinomial => {
                let (size, mut value, mut slope) =
                    (NegativeBinomial::new(shape).size, value, second);
                for &(target, weight) in &self.tallies {
                    let [ratio, rate] = log_multichoose(size, target);
                    (value, slope) = (value - weight * ratio, slope - weight * rate);
                }
                gradient[0] = -2.0 * slope;
                value
            }
        }
    }

    /// The expected curvature of a row's term at its `score`. For Student's t it is the row's weight in
    /// IRLS, with which a step reaches rows that are still far away.
    pub fn information(&self, shape: &[f64], row: usize, score: f64) -> f64 {
        let score = score + self.offset.as_ref().map_or(0.0, |offset| offset[row]);
        let of_errors = || self.extras[row] * (-2.0 * shape[0]).exp();
        self.weights[row]
            * match self.family {
                BayesFamily::Binomial | BayesFamily::Poisson => self.family.link().slope(score),
                BayesFamily::Probit => inverse_mills(score) * inverse_mills(-score),
                BayesFamily::NegativeBinomial => ((-score).exp() + (2.0 * shape[0]).exp()).recip(),
                BayesFamily::Gaussian => of_errors(),
                BayesFamily::Student => {
                    let (degrees, square) =
                        (shape[1].exp(), of_errors() * (score - self.targets[row]).powi(2));
                    of_errors() * (degrees + 1.0) / (degrees + square)
                }
            }
    }
}

/// One observation's term, its slope by the score, and its part of the second sum.
trait RowTerm: Copy {
    fn of<R: Real>(self, score: R, target: R, extra: R) -> [R; 3];
}

#[inline(always)]
fn pass<R: Real<Scalar = f64>>(
    simd: R::Simd,
    term: impl RowTerm,
    scores: &mut [f64],
    [targets, weights, extras]: [&[f64]; 3],
) -> [f64; 2] {
    let (mut sum, mut second_sum) = (R::new(simd, 0.0), R::new(simd, 0.0));
    for (score, target, weight, extra) in izip!(
        scores.chunks_exact_mut(R::LANES),
        targets.chunks_exact(R::LANES),
        weights.chunks_exact(R::LANES),
        extras.chunks_exact(R::LANES)
    ) {
        let weight = R::load(simd, weight);
        let [value, slope, second] =
            term.of(R::load(simd, score), R::load(simd, target), R::load(simd, extra));
        (sum, second_sum) = (value.mul_add(weight, sum), second.mul_add(weight, second_sum));
        (slope * weight).store(score);
    }
    [sum.sum_lanes(), second_sum.sum_lanes()]
}

#[derive(Clone, Copy)]
struct Logistic;

impl RowTerm for Logistic {
    #[inline(always)]
    fn of<R: Real>(self, score: R, share: R, _: R) -> [R; 3] {
        let (odds, rest) = (Odds::of(score), -share + 1.0);
        let value = share.mul_add(odds.positive_log_loss, rest * odds.negative_log_loss);
        [value, rest * odds.positive - share * odds.negative, score.splat(0.0)]
    }
}

#[derive(Clone, Copy)]
struct PoissonDeviance;

impl RowTerm for PoissonDeviance {
    /// It is half the deviance, as the changes of the plain term are lost in rounding for a large count.
    #[inline(always)]
    fn of<R: Real>(self, score: R, target: R, log_target: R) -> [R; 3] {
        let (gap, is_zero, mean) = (score - log_target, target.eq(0.0), score.exp());
        let excess = gap.exp_m1();
        let value = R::select(is_zero, mean, target * (excess - gap));
        [value, R::select(is_zero, mean, target * excess), score.splat(0.0)]
    }
}

#[derive(Clone, Copy)]
struct NegativeBinomial {
    size: f64,
    log_size: f64,
}

impl NegativeBinomial {
    fn new(shape: &[f64]) -> Self {
        Self { size: (-2.0 * shape[0]).exp(), log_size: -2.0 * shape[0] }
    }
}

impl RowTerm for NegativeBinomial {
    /// It is the logistic term of `target` successes and `size` failures. The second sum is its
    /// slope by ln(size).
    #[inline(always)]
    fn of<R: Real>(self, score: R, target: R, _: R) -> [R; 3] {
        let odds = Odds::of(score - self.log_size);
        let failures = odds.negative_log_loss * self.size;
        let slope = odds.positive * self.size - target * odds.negative;
        let value = target.mul_add(odds.positive_log_loss, failures);
        [value, slope, failures - slope]
    }
}

#[derive(Clone, Copy)]
struct Gaussian {
    precision: f64,
}

impl RowTerm for Gaussian {
    #[inline(always)]
    fn of<R: Real>(self, score: R, target: R, precision: R) -> [R; 3] {
        let slope = (score - target) * precision * self.precision;
        [slope * (score - target) * 0.5, slope, score.splat(0.0)]
    }
}

#[derive(Clone, Copy)]
struct Student {
    /// The degrees of freedom, plus 1.
    power: f64,
    /// The inverse of the degrees of freedom times sigma squared.
    sharpness: f64,
}

impl Student {
    fn new(shape: &[f64]) -> Self {
        Self { power: shape[1].exp() + 1.0, sharpness: (-shape[1] - 2.0 * shape[0]).exp() }
    }
}

impl RowTerm for Student {
    /// The second sum is minus its slope by ln(sigma).
    #[inline(always)]
    fn of<R: Real>(self, score: R, target: R, precision: R) -> [R; 3] {
        let residual = score - target;
        let pull = residual * precision * self.sharpness;
        let slope = pull * self.power / pull.mul_add(residual, 1.0);
        [(pull * residual).ln_1p() * (self.power / 2.0), slope, slope * residual]
    }
}

fn probit(scores: &mut [f64], [shares, weights, _]: [&[f64]; 3]) -> f64 {
    let mut sum = 0.0;
    for (out, share, weight) in izip!(scores, shares, weights) {
        let score = std::mem::take(out);
        for (sign, mass) in [(1.0, weight * share), (-1.0, weight * (1.0 - share))] {
            if mass > 0.0 {
                sum -= mass * log_pnorm(sign * score);
                *out -= mass * sign * inverse_mills(sign * score);
            }
        }
    }
    sum
}
