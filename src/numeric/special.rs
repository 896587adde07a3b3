//! The normal distribution's tails and the derivatives of the log gamma function, each to its relative accuracy.

use std::f64::consts::{FRAC_1_SQRT_2, PI, TAU};

/// Below this, the normal's tail comes from Laplace's continued fraction, of which so many terms are then exact.
const FAR_TAIL: f64 = -5.0;
const FRACTION_TERMS: u32 = 32;
/// From here on, the asymptotic series below are exact to rounding.
const ASYMPTOTIC: f64 = 12.0;
/// Bernoulli's numbers B2, B4 and so on.
const BERNOULLI: [f64; 7] =
    [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];

/// The normal distribution function.
pub fn pnorm(x: f64) -> f64 {
    0.5 * libm::erfc(-x * FRAC_1_SQRT_2)
}

pub fn log_pnorm(x: f64) -> f64 {
    match x {
        ..FAR_TAIL => -0.5 * x * x - (inverse_mills(x) * TAU.sqrt()).ln(),
        ..0.0 => pnorm(x).ln(),
        _ => (-pnorm(-x)).ln_1p(),
    }
}

/// The normal density over its distribution function, which is the slope of [`log_pnorm`].
pub fn inverse_mills(x: f64) -> f64 {
    match x {
        ..FAR_TAIL => inverse_mills_excess(x) - x,
        _ => (-0.5 * x * x).exp() / TAU.sqrt() / pnorm(x),
    }
}

/// [`inverse_mills`] plus x, without the cancellation.
pub fn inverse_mills_excess(x: f64) -> f64 {
    match x {
        ..FAR_TAIL => {
            (1..=FRACTION_TERMS).rev().fold(0.0, |rest, term| f64::from(term) / (rest - x))
        }
        _ => inverse_mills(x) + x,
    }
}

/// The slope of the log gamma function.
pub fn digamma(mut x: f64) -> f64 {
    if x < 0.0 {
        return digamma(1.0 - x) - PI / (PI * (x - x.round())).tan();
    }
    let mut sum = 0.0;
    while x < ASYMPTOTIC {
        (sum, x) = (sum - x.recip(), x + 1.0);
    }
    let terms = BERNOULLI.iter().enumerate().rev();
    let series =
        terms.fold(0.0, |rest, (place, number)| (rest + number / (2 * place + 2) as f64) / (x * x));
    sum + x.ln() - 0.5 / x - series
}

/// The logarithm of the binomial coefficient of `size` + `count` - 1 and `count`, with its slope by
/// ln(`size`). It keeps its digits where either is far larger than the other.
pub fn log_multichoose(size: f64, count: f64) -> [f64; 2] {
    if count > size {
        let [ratio, _] = log_rising_ratio(count + 1.0, size - 1.0);
        let value = ratio + (size - 1.0) * count.ln_1p() - libm::lgamma(size);
        return [value, size * (digamma(size + count) - digamma(size))];
    }
    let [ratio, slope] = log_rising_ratio(size, count);
    [ratio + count * size.ln() - libm::lgamma(count + 1.0), slope + count]
}

/// ln Γ(x + count) - ln Γ(x) - count ln x, with its slope by ln x. Both go to 0 as x grows, and
/// neither loses its digits on the way.
fn log_rising_ratio(x: f64, count: f64) -> [f64; 2] {
    /// From here on, the second term of Stirling's series is under 1e-14.
    const STIRLING: f64 = 1e4;
    let sum = x + count;
    if x < STIRLING {
        let value = libm::lgamma(sum) - libm::lgamma(x) - count * x.ln();
        return [value, x * (digamma(sum) - digamma(x)) - count];
    }
    let (growth, share) = ((count / x).ln_1p(), count / sum);
    [
        (sum - 0.5) * growth - count - share / (12.0 * x),
        x * growth - count + 0.5 * share + share * (2.0 - share) / (12.0 * x),
    ]
}

/// The slope of [`digamma`].
pub fn trigamma(mut x: f64) -> f64 {
    if x < 0.0 {
        return (PI / (PI * (x - x.round())).sin()).powi(2) - trigamma(1.0 - x);
    }
    let mut sum = 0.0;
    while x < ASYMPTOTIC {
        (sum, x) = (sum + x.powi(-2), x + 1.0);
    }
    let series = BERNOULLI.iter().rev().fold(0.0, |rest, number| (rest + number) / (x * x));
    sum + (1.0 + 0.5 / x + series) / x
}
