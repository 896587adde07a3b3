//! The softmax of many rows at once, and the derivatives that all its losses share.
//!
//! Exponentials and logarithms run over a whole chunk as one flat array, so three classes fill the
//! vectors as well as fifty thousand do.

use itertools::izip;

use super::Rows;
use crate::numeric::slices::{largest, map_in_place, sum_pairs};
use crate::numeric::{Elementary, Float, Real};

pub struct Softmaxes<T> {
    /// e^(logit - the row's largest).
    exponentials: Vec<T>,
    tops: Vec<T>,
    /// Each row's sum of exponentials, less the 1 of its largest.
    rests: Vec<f64>,
    log_sums: Vec<f64>,
}

impl<T: Float> Softmaxes<T> {
    #[inline(always)]
    pub fn new<R: Real<Scalar = T>>(simd: R::Simd, rows: &Rows<'_, T>) -> Self {
        let mut exponentials = Vec::with_capacity(rows.predictions.len() + 64);
        let (mut tops, mut rests) =
            (Vec::with_capacity(rows.count), Vec::with_capacity(rows.count));
        exponentials.extend_from_slice(&rows.predictions);
        for logits in exponentials.chunks_exact_mut(rows.width) {
            let top = largest::<T::Lanes<R::Simd>>(simd, logits);
            for logit in logits {
                *logit = *logit - top;
            }
            tops.push(top);
        }
        map_in_place(
            simd,
            &mut exponentials,
            #[inline(always)]
            |shifted: R| shifted.exp_negative(),
        );
        for row in exponentials.chunks_exact(rows.width) {
            // A confident row's loss is its rest, which a sum that included the 1 would round away.
            let (below, ones) = (
                sum_pairs(row, row, |e, _| if e < 1.0 { e } else { 0.0 }),
                row.iter().fold(0_u32, |ones, &e| ones + u32::from(e >= T::from_f64(1.0))),
            );
            rests.push(below + (f64::from(ones) - 1.0));
        }
        let mut log_sums = rests.clone();
        map_in_place(
            simd,
            &mut log_sums,
            #[inline(always)]
            |rest: R::Wide| rest.ln_1p(),
        );
        Self { exponentials, tops, rests, log_sums }
    }

    #[inline(always)]
    pub fn row<'a>(&'a self, rows: &'a Rows<'_, T>, row: usize) -> Softmax<'a, T> {
        Softmax {
            logits: rows.prediction(row),
            exponentials: &self.exponentials[row * rows.width..][..rows.width],
            top: self.tops[row].to_f64(),
            rest: self.rests[row],
            log_sum: self.log_sums[row],
            share: (1.0 + self.rests[row]).recip(),
        }
    }
}

/// One row's probabilities p.
pub struct Softmax<'a, T> {
    logits: &'a [T],
    exponentials: &'a [T],
    top: f64,
    rest: f64,
    log_sum: f64,
    /// The largest probability.
    share: f64,
}

impl<T: Float> Softmax<'_, T> {
    #[inline(always)]
    pub fn probability(&self, class: usize) -> f64 {
        self.exponentials[class].to_f64() * self.share
    }

    /// 1 - p, accurate where p is nearly 1.
    #[inline(always)]
    pub fn complement(&self, class: usize) -> f64 {
        (self.rest + (1.0 - self.exponentials[class].to_f64())) * self.share
    }

    /// -ln p.
    #[inline(always)]
    pub fn surprise(&self, class: usize) -> f64 {
        self.top - self.logits[class].to_f64() + self.log_sum
    }

    /// The sum of mass times -ln p. A masked class without mass adds nothing.
    #[inline(always)]
    pub fn expected_surprise(&self, masses: &[T]) -> f64 {
        sum_pairs(masses, self.logits, |mass, logit| {
            if mass == 0.0 { 0.0 } else { mass * (self.top - logit + self.log_sum) }
        })
    }

    #[inline(always)]
    pub fn likeliest(&self) -> usize {
        self.logits.iter().position(|logit| logit.to_f64() == self.top).unwrap_or(0)
    }

    /// Writes `factor` times p.
    #[inline(always)]
    pub fn scaled(&self, factor: f64, out: &mut [T]) {
        let factor = T::from_f64(factor * self.share);
        for (out, &exponential) in izip!(out, self.exponentials) {
            *out = exponential * factor;
        }
    }

    /// Writes `factor` times the diagonal of diag(p) - p p', the hessian of every surprise.
    #[inline(always)]
    pub fn diagonal(&self, factor: f64, out: &mut [T]) {
        let (factor, rest, one) = (
            T::from_f64(factor * self.share * self.share),
            T::from_f64(self.rest),
            T::from_f64(1.0),
        );
        for (out, &exponential) in izip!(out, self.exponentials) {
            *out = exponential * factor * (rest + (one - exponential));
        }
    }

    /// Writes `factor` times that hessian times `vector`. Returns the mean of `vector` under p, as
    /// its entry for the likeliest class and the rest, which would cancel if they were added.
    #[inline(always)]
    pub fn product(&self, factor: f64, vector: &[T], out: &mut [T]) -> (f64, f64) {
        let anchor = vector[self.likeliest()].to_f64();
        let drift = self.share
            * sum_pairs(self.exponentials, vector, |exponential, entry| {
                exponential * (entry - anchor)
            });
        for (out, exponential, entry) in izip!(out, self.exponentials, vector) {
            *out = T::from_f64(
                factor * self.share * exponential.to_f64() * (entry.to_f64() - anchor - drift),
            );
        }
        (anchor, drift)
    }
}
