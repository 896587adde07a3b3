//! The derivatives of losses that are made of negative log-probabilities.

use itertools::izip;

use super::softmax::Softmax;
use super::{Output, SampleDerivatives, SampleRows};
use crate::loss::domain::Domain;
use crate::loss::pointwise::LOG_FLOOR;
use crate::numeric::Float;
use crate::numeric::slices::total;

/// A probability above this has its true log, as the log stops at e^-100.
const ABOVE_LOG_FLOOR: f64 = 1e-40;

/// What a prediction over classes holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scores {
    /// Any numbers, whose softmax is the probabilities.
    Logits,
    /// The probabilities themselves, which are not renormalised.
    Probabilities,
    /// Their logarithms, which are not renormalised either.
    LogProbabilities,
}

impl Scores {
    pub(super) fn domain(self) -> Domain {
        if self == Self::Probabilities { Domain::Probability } else { Domain::Logit }
    }

    /// Gives `output` the sum of mass times -ln p, or times ln(mass / p) if `relative`, for a `row` that holds no logits.
    pub(super) fn give(
        self,
        rows: &SampleRows<'_, f64>,
        row: usize,
        masses: &[f64],
        relative: bool,
        output: &mut Output<'_, f64>,
    ) {
        match (self, rows.prediction(row)) {
            (Self::Probabilities, probabilities) => {
                output.take(row, &Probabilities { probabilities, masses, relative })
            }
            (_, logarithms) => output.take(row, &LogProbabilities { logarithms, masses, relative }),
        }
    }
}

/// A function of one class's -ln p.
pub struct OneClass<'a, T> {
    pub softmax: Softmax<'a, T>,
    pub class: usize,
    pub value: f64,
    /// The function's derivative by -ln p.
    pub slope: f64,
    /// Its second derivative times 1 - p, which stays finite as p tends to 1.
    pub curvature: f64,
}

impl<'a, T: Float> OneClass<'a, T> {
    #[inline(always)]
    pub fn weighted(softmax: Softmax<'a, T>, class: usize, weight: f64) -> Self {
        let value = if weight == 0.0 { 0.0 } else { weight * softmax.log_loss(class) };
        Self { softmax, class, value, slope: weight, curvature: 0.0 }
    }

    /// The derivative of -ln p by one logit.
    fn rate(&self, class: usize) -> f64 {
        if class == self.class {
            -self.softmax.complement(class)
        } else {
            self.softmax.probability(class)
        }
    }

    /// Adds the second derivative's part: `along(j)` over 1 - p, times the curvature and the rate.
    fn add_curvature(&self, out: &mut [T], along: impl Fn(usize) -> f64) {
        let wrong = self.softmax.complement(self.class);
        for (class, out) in out.iter_mut().enumerate() {
            *out = *out + T::from_f64(self.curvature * self.rate(class) * (along(class) / wrong));
        }
    }
}

impl<T: Float> SampleDerivatives<T> for OneClass<'_, T> {
    #[inline(always)]
    fn value(&self) -> f64 {
        self.value
    }

    #[inline(always)]
    fn gradient(&self, out: &mut [T]) {
        self.softmax.scaled(self.slope, out);
        out[self.class] = T::from_f64(-self.slope * self.softmax.complement(self.class));
    }

    #[inline(always)]
    fn diagonal(&self, out: &mut [T]) {
        self.softmax.diagonal(self.slope, out);
        if self.curvature != 0.0 {
            self.add_curvature(out, |class| self.rate(class));
        }
    }

    #[inline(always)]
    fn product(&self, vector: &[T], out: &mut [T]) {
        let (anchor, drift) = self.softmax.product(self.slope, vector, out);
        if self.curvature != 0.0 {
            self.add_curvature(out, |_| anchor - vector[self.class].to_f64() + drift);
        }
    }
}

/// Each class's -ln p times its mass, plus a constant.
pub struct ManyClasses<'a, T> {
    softmax: Softmax<'a, T>,
    masses: &'a [T],
    total: f64,
    constant: f64,
}

impl<'a, T: Float> ManyClasses<'a, T> {
    #[inline(always)]
    pub fn new(softmax: Softmax<'a, T>, masses: &'a [T], constant: f64) -> Self {
        Self { softmax, masses, total: total(masses), constant }
    }
}

impl<T: Float> SampleDerivatives<T> for ManyClasses<'_, T> {
    #[inline(always)]
    fn value(&self) -> f64 {
        self.softmax.expected_surprise(self.masses) + self.constant
    }

    #[inline(always)]
    fn gradient(&self, out: &mut [T]) {
        self.softmax.scaled(self.total, out);
        for (out, &mass) in izip!(&mut *out, self.masses) {
            *out = *out - mass;
        }
        // For the likeliest class that difference cancels, so take it from the other classes.
        let top = self.softmax.likeliest();
        let (before, after) = (&self.masses[..top], &self.masses[top + 1..]);
        let others = total(before) + total(after);
        out[top] = T::from_f64(
            others * self.softmax.probability(top)
                - self.masses[top].to_f64() * self.softmax.complement(top),
        );
    }

    #[inline(always)]
    fn diagonal(&self, out: &mut [T]) {
        self.softmax.diagonal(self.total, out);
    }

    #[inline(always)]
    fn product(&self, vector: &[T], out: &mut [T]) {
        self.softmax.product(self.total, vector, out);
    }
}

/// The sum of mass times -ln p, where the prediction holds probabilities and not logits.
struct Probabilities<'a> {
    pub probabilities: &'a [f64],
    pub masses: &'a [f64],
    /// Whether ln(mass) is added to each -ln p, as in the Kullback-Leibler divergence.
    pub relative: bool,
}

impl Probabilities<'_> {
    /// Each mass with 1/p, which is 0 where the log has stopped.
    fn rates(&self) -> impl Iterator<Item = (f64, f64)> {
        let least = LOG_FLOOR.exp();
        izip!(self.masses, self.probabilities)
            .map(move |(&mass, &p)| (mass, if p < least { 0.0 } else { p.recip() }))
    }
}

impl SampleDerivatives<f64> for Probabilities<'_> {
    fn value(&self) -> f64 {
        let terms = izip!(self.masses, self.probabilities).filter(|(mass, _)| **mass != 0.0).map(
            |(&mass, &p)| {
                let near = self.relative && p > ABOVE_LOG_FLOOR && (mass - p).abs() < 0.5 * p;
                mass * if near {
                    ((mass - p) / p).ln_1p()
                } else {
                    (if self.relative { mass.ln() } else { 0.0 }) - p.ln().max(LOG_FLOOR)
                }
            },
        );
        terms.sum()
    }

    fn gradient(&self, out: &mut [f64]) {
        izip!(out, self.rates()).for_each(|(out, (mass, rate))| *out = -mass * rate);
    }

    fn diagonal(&self, out: &mut [f64]) {
        izip!(out, self.rates()).for_each(|(out, (mass, rate))| *out = mass * rate * rate);
    }

    fn product(&self, vector: &[f64], out: &mut [f64]) {
        self.diagonal(out);
        izip!(out, vector).for_each(|(out, entry)| *out *= entry);
    }
}

/// The same, where the prediction holds ln p.
struct LogProbabilities<'a> {
    pub logarithms: &'a [f64],
    pub masses: &'a [f64],
    pub relative: bool,
}

impl SampleDerivatives<f64> for LogProbabilities<'_> {
    fn value(&self) -> f64 {
        let terms = izip!(self.masses, self.logarithms).filter(|(mass, _)| **mass != 0.0);
        terms.map(|(mass, log)| mass * (if self.relative { mass.ln() } else { 0.0 } - log)).sum()
    }

    fn gradient(&self, out: &mut [f64]) {
        izip!(out, self.masses).for_each(|(out, mass)| *out = -mass);
    }
}
