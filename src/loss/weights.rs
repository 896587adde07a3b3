//! How much each sample counts, and how the counts turn a sum into a mean.

use std::ops::Range;

use super::Reduction;
use crate::error::{Error, Reason, Result};
use crate::numeric::dense::binade;
use crate::numeric::{Context, F64s, Float, Mask, Real, Tensor, WIDEST, chunks, dispatch};

const CHUNK: usize = 1 << 14;

/// The valid weights of a batch's samples, with 0 for a sample that is dropped.
pub(super) struct Weights<'a> {
    given: Option<&'a Tensor<'a>>,
    /// How many samples in a row share one given weight.
    repeat: usize,
    /// Which samples are dropped; empty if none is.
    dropped: Vec<bool>,
    summary: Summary,
}

#[derive(Clone, Copy)]
struct Summary {
    total: f64,
    /// Whether every weight is 0 or well inside the range of `f32`.
    moderate: bool,
}

impl<'a> Weights<'a> {
    /// Checks `given` against the shape of the samples, and sums it.
    pub fn new(
        given: Option<&'a Tensor<'a>>,
        samples: &[usize],
        dropped: Vec<bool>,
        context: &Context,
    ) -> Result<Self> {
        let count = samples.iter().product::<usize>();
        let repeat = match given {
            None => 1,
            Some(given) if given.has_shape(samples) || given.has_shape(&[count]) => 1,
            Some(given) if given.has_shape(&samples[..1]) => samples[1..].iter().product(),
            Some(given) => {
                let or_rows = if samples.len() > 1 {
                    format!(", or one a row, {:?}", &samples[..1])
                } else {
                    String::new()
                };
                return Err(given.refuse_shape(
                    "weight",
                    format_args!("have one entry a sample, {samples:?}{or_rows}"),
                ));
            }
        };
        let summary = Summary { total: count as f64, moderate: true };
        let mut weights = Self { given, repeat, dropped, summary };
        if !weights.are_uniform() {
            let parts =
                context.map(chunks(count, CHUNK), |range| weights.survey(range, context))?;
            weights.summary = Summary {
                total: parts.iter().fold(0.0, |total, part| total + part.total),
                moderate: parts.iter().all(|part| part.moderate),
            };
        }
        if weights.total().is_infinite() {
            return Err(Error::new(
                Reason::Overflow,
                "weight",
                "sums to more than a float64 holds; scale it down",
            ));
        }
        Ok(weights)
    }

    fn survey(&self, range: Range<usize>, context: &Context) -> Result<Summary> {
        let mut weights = vec![0.0; range.len().next_multiple_of(WIDEST)];
        self.fill_given(range.start, &mut weights[..range.len()]);
        let (mut summary, valid) = dispatch!(context.isa(), simd => summarise(simd, &weights));
        if let (false, Some(given)) = (valid, self.given) {
            let offset = weights.iter().position(|weight| !(0.0..f64::INFINITY).contains(weight));
            let index = (range.start + offset.unwrap_or(0)) / self.repeat;
            return Err(given.refuse("weight", index, "weights must be finite and at least 0"));
        }
        if !self.dropped.is_empty() {
            self.zero_dropped(range.start, &mut weights[..range.len()]);
            summary = dispatch!(context.isa(), simd => summarise(simd, &weights)).0;
        }
        Ok(summary)
    }

    /// Whether every weight is 1.
    pub fn are_uniform(&self) -> bool {
        self.given.is_none() && self.dropped.is_empty()
    }

    pub fn are_moderate(&self) -> bool {
        self.summary.moderate
    }

    pub fn total(&self) -> f64 {
        self.summary.total
    }

    pub fn get(&self, sample: usize) -> f64 {
        if self.dropped.get(sample) == Some(&true) {
            return 0.0;
        }
        self.given.map_or(1.0, |given| given.get(sample / self.repeat))
    }

    pub fn to_vec<T: Float>(&self, range: Range<usize>) -> Vec<T> {
        let mut weights = vec![T::default(); range.len()];
        self.fill_given(range.start, &mut weights);
        self.zero_dropped(range.start, &mut weights);
        weights
    }

    fn fill_given<T: Float>(&self, start: usize, out: &mut [T]) {
        match self.given {
            None => out.fill(T::from_f64(1.0)),
            Some(given) if self.repeat == 1 => given.copy_to(start, out),
            Some(given) => {
                let first_run = (self.repeat - start % self.repeat).min(out.len());
                let (first, rest) = out.split_at_mut(first_run);
                let runs = std::iter::once(first).chain(rest.chunks_mut(self.repeat));
                for (run, row) in runs.zip(start / self.repeat..) {
                    run.fill(T::from_f64(given.get(row)));
                }
            }
        }
    }

    fn zero_dropped<T: Float>(&self, start: usize, weights: &mut [T]) {
        for (weight, &dropped) in
            weights.iter_mut().zip(self.dropped.get(start..).unwrap_or_default())
        {
            *weight = if dropped { T::default() } else { *weight };
        }
    }
}

/// The summary of some weights, and whether they are all valid.
#[inline(always)]
fn summarise<S: fearless_simd::Simd>(simd: S, weights: &[f64]) -> (Summary, bool) {
    let zero = F64s::new(simd, 0.0);
    let (mut total, mut invalid, mut extreme) = (zero, zero.lt(0.0), zero.lt(0.0));
    for chunk in weights.chunks_exact(F64s::<S>::LANES) {
        let weight = F64s::load(simd, chunk);
        total = total + weight;
        invalid = invalid | !(weight.ge(0.0) & weight.le(f64::MAX));
        extreme = extreme | weight.gt(1e20) | (weight.gt(0.0) & weight.lt(1e-30));
    }
    (Summary { total: total.sum_lanes(), moderate: !extreme.any() }, !invalid.any())
}

/// Division by the total weight, in two steps so that no sum overflows or underflows on the way:
/// each weight is multiplied by `unit`, and the result is divided by `divisor`.
#[derive(Clone, Copy)]
pub(crate) struct Normaliser {
    /// A power of two, so that multiplying by it rounds nothing.
    pub unit: f64,
    pub divisor: f64,
}

impl Normaliser {
    pub const NONE: Self = Self { unit: 1.0, divisor: 1.0 };

    pub fn new<T: Float>(reduction: Reduction, total_weight: f64) -> Self {
        if reduction != Reduction::Mean || total_weight == 0.0 {
            return Self::NONE;
        }
        // Sums of f32 are kept in f64 and cannot overflow, so shrinking their terms only loses bits.
        let least = if size_of::<T>() < size_of::<f64>() { 1.0 } else { f64::MIN_POSITIVE };
        let unit = (0.5 / binade(total_weight)).max(least);
        Self { unit, divisor: total_weight * unit }
    }

    /// The reduced loss, from a sum over weights that were multiplied by `unit`.
    pub fn finish(self, sum: f64) -> Result<f64> {
        let loss = sum / self.divisor;
        if loss.is_finite() {
            return Ok(loss);
        }
        Err(Error::new(Reason::Overflow, "prediction", "gives losses whose sum overflows float64"))
    }
}
