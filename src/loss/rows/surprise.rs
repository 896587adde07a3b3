//! The derivatives of losses that are made of surprises, the negative logs of probabilities.

use itertools::izip;

use super::Expansion;
use super::softmax::Softmax;
use crate::loss::pointwise::LOG_FLOOR;
use crate::numeric::Float;
use crate::numeric::slices::total;

/// A function of one class's surprise.
pub struct OneClass<'a, T> {
    pub softmax: Softmax<'a, T>,
    pub class: usize,
    pub value: f64,
    /// The function's derivative by the surprise.
    pub slope: f64,
    /// Its second derivative times 1 - p, which stays finite as p tends to 1.
    pub bend: f64,
}

impl<'a, T: Float> OneClass<'a, T> {
    #[inline(always)]
    pub fn weighted(softmax: Softmax<'a, T>, class: usize, weight: f64) -> Self {
        let value = if weight == 0.0 { 0.0 } else { weight * softmax.surprise(class) };
        Self { softmax, class, value, slope: weight, bend: 0.0 }
    }

    /// The surprise's derivative by one logit.
    fn rate(&self, class: usize) -> f64 {
        if class == self.class {
            -self.softmax.complement(class)
        } else {
            self.softmax.probability(class)
        }
    }

    /// Adds the second derivative's part: `along(j)` over 1 - p, times the bend and the rate.
    fn add_bend(&self, out: &mut [T], along: impl Fn(usize) -> f64) {
        let wrong = self.softmax.complement(self.class);
        for (class, out) in out.iter_mut().enumerate() {
            *out = *out + T::from_f64(self.bend * self.rate(class) * (along(class) / wrong));
        }
    }
}

impl<T: Float> Expansion<T> for OneClass<'_, T> {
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
        if self.bend != 0.0 {
            self.add_bend(out, |class| self.rate(class));
        }
    }

    #[inline(always)]
    fn product(&self, vector: &[T], out: &mut [T]) {
        let (anchor, drift) = self.softmax.product(self.slope, vector, out);
        if self.bend != 0.0 {
            self.add_bend(out, |_| anchor - vector[self.class].to_f64() + drift);
        }
    }
}

/// Each class's surprise times its mass, plus a constant.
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

impl<T: Float> Expansion<T> for ManyClasses<'_, T> {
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

/// The same from probabilities as they are given.
pub struct Probabilities<'a> {
    pub probabilities: &'a [f64],
    pub masses: &'a [f64],
    /// Whether each surprise is counted from that of the mass itself.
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

impl Expansion<f64> for Probabilities<'_> {
    fn value(&self) -> f64 {
        let terms = izip!(self.masses, self.probabilities).filter(|(mass, _)| **mass != 0.0).map(
            |(&mass, &p)| {
                let near = self.relative && p > 1e-40 && (mass - p).abs() < 0.5 * p;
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
