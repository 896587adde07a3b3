//! The softmax of many rows at once, and the derivatives that all its losses share.
//!
//! Exponentials and logarithms run over a whole chunk as one flat array, so three classes fill the
//! vectors as well as fifty thousand do.

use itertools::izip;

use super::SampleRows;
use crate::numeric::slices::{largest, map_in_place, map_into, sum_pairs, total_by_lanes};
use crate::numeric::{Dtype, Element, Elementary, Float, Isa, Real, WIDEST, dispatch_interleaved};

/// Sums are kept in `f64`, whose 29 extra bits leave a rest this small all of an `f32`'s digits.
const LEAST_F32_REST: f64 = 1e-6;

pub struct Softmaxes<'a, T> {
    logits: &'a [T],
    width: usize,
    /// e^(logit - the row's largest).
    exponentials: Vec<T>,
    tops: Vec<T>,
    /// Each row's sum of exponentials, less the 1 of its largest.
    rests: Vec<f64>,
    log_sums: Vec<f64>,
}

impl SampleRows<'_, f64> {
    pub fn softmaxes(&self) -> Softmaxes<'_, f64> {
        Softmaxes::of(&self.predictions, self.width, self.context.isa())
    }
}

impl<'a> Softmaxes<'a, f64> {
    /// For the losses that always compute in `f64`.
    pub fn of(logits: &'a [f64], width: usize, isa: Isa) -> Self {
        dispatch_interleaved!(isa, simd, R of f64 => Self::new::<R>(simd, logits, width))
    }
}

impl<'a, T: Float> Softmaxes<'a, T> {
    #[inline(always)]
    pub fn new<R: Real<Scalar = T>>(simd: R::Simd, logits: &'a [T], width: usize) -> Self {
        let count = logits.len() / width;
        let (mut tops, mut rests) = (Vec::with_capacity(count), Vec::with_capacity(count));
        let length = logits.len();
        let mut exponentials = bytemuck::zeroed_vec(length.next_multiple_of(WIDEST));
        for logits in logits.chunks_exact(width) {
            tops.push(largest::<T::Lanes<R::Simd>>(simd, logits));
        }
        for (logits, out, &top) in
            izip!(logits.chunks_exact(width), exponentials.chunks_exact_mut(width), &tops)
        {
            map_into(
                simd,
                logits,
                out,
                #[inline(always)]
                |logit: T::Lanes<R::Simd>| logit - top.to_f64(),
                |logit| logit - top,
            );
        }
        map_in_place(
            simd,
            &mut exponentials,
            #[inline(always)]
            |shifted: R| shifted.exp_negative(),
        );
        for row in exponentials.chunks_exact(width) {
            rests.push(rest::<T::Lanes<R::Simd>>(simd, row));
        }
        let mut log_sums = rests.clone();
        map_in_place(
            simd,
            &mut log_sums,
            #[inline(always)]
            |rest: R::Wide| rest.ln_1p(),
        );
        Self { logits, width, exponentials, tops, rests, log_sums }
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> Softmax<'_, T> {
        Softmax {
            logits: &self.logits[row * self.width..][..self.width],
            exponentials: &self.exponentials[row * self.width..][..self.width],
            top: self.tops[row].to_f64(),
            rest: self.rests[row],
            log_sum: self.log_sums[row],
            largest: (1.0 + self.rests[row]).recip(),
        }
    }
}

/// The sum of `exponentials` less one of its 1s. That is a confident row's whole loss, and a sum
/// that held the 1 would round it away.
#[inline(always)]
fn rest<R: Real>(simd: R::Simd, exponentials: &[R::Scalar]) -> f64 {
    let least = if R::Scalar::DTYPE == Dtype::Float32 { LEAST_F32_REST } else { 1.0 };
    let plain = total_by_lanes::<R>(simd, exponentials) - 1.0;
    if plain > least {
        return plain;
    }
    let chunks = exponentials.chunks_exact(R::LANES);
    let tail = chunks.remainder().iter().map(|exponential| exponential.to_f64());
    let mut below = R::Wide::new(simd, 0.0);
    for chunk in chunks {
        let exponential = R::load(simd, chunk);
        below = below + R::select(exponential.lt(1.0), exponential, 0.0).partial_sums();
    }
    let below = below.sum_lanes() + tail.filter(|&exponential| exponential < 1.0).sum::<f64>();
    below + (plain - below).round()
}

/// One row's probabilities p.
pub struct Softmax<'a, T> {
    logits: &'a [T],
    exponentials: &'a [T],
    top: f64,
    rest: f64,
    log_sum: f64,
    /// The largest probability.
    largest: f64,
}

impl<T: Float> Softmax<'_, T> {
    #[inline(always)]
    pub fn probability(&self, class: usize) -> f64 {
        self.exponentials[class].to_f64() * self.largest
    }

    /// 1 - p, accurate where p is nearly 1.
    #[inline(always)]
    pub fn complement(&self, class: usize) -> f64 {
        (self.rest + (1.0 - self.exponentials[class].to_f64())) * self.largest
    }

    /// -ln p.
    #[inline(always)]
    pub fn log_loss(&self, class: usize) -> f64 {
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
        let factor = T::from_f64(factor * self.largest);
        for (out, &exponential) in izip!(out, self.exponentials) {
            *out = exponential * factor;
        }
    }

    /// Writes `factor` times the diagonal of diag(p) - p p', the hessian of each class's -ln p.
    #[inline(always)]
    pub fn diagonal(&self, factor: f64, out: &mut [T]) {
        let (factor, rest, one) = (
            T::from_f64(factor * self.largest * self.largest),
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
        let drift = self.largest
            * sum_pairs(self.exponentials, vector, |exponential, entry| {
                exponential * (entry - anchor)
            });
        for (out, exponential, entry) in izip!(out, self.exponentials, vector) {
            *out = T::from_f64(
                factor * self.largest * exponential.to_f64() * (entry.to_f64() - anchor - drift),
            );
        }
        (anchor, drift)
    }
}
