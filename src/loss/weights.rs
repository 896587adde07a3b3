//! How much each sample counts.

use std::ops::Range;

use crate::error::{Error, Reason, Result};
use crate::numeric::{Buffer, Context, Float, Mask, Real, Tensor, WIDEST, chunks, dispatch};

/// Weights between these can be summed and normalised in `f32` without overflow or underflow.
const SMALLEST_MODERATE: f64 = 1e-30;
const LARGEST_MODERATE: f64 = 1e20;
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
    valid: bool,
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
        let summary = Summary { total: count as f64, valid: true, moderate: true };
        let mut weights = Self { given, repeat, dropped, summary };
        if !weights.are_uniform() {
            let parts =
                context.map(chunks(count, CHUNK), |range| weights.survey(range, context))?;
            weights.summary = Summary {
                total: parts.iter().fold(0.0, |total, part| total + part.total),
                valid: true,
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
        let summary = match self.given.map(Tensor::dtype) {
            Some(dtype) if dtype.is_narrow() => self.summarise::<f32>(range.clone(), context),
            _ => self.summarise::<f64>(range.clone(), context),
        };
        // A dropped sample's weight is not in the summary, but must be valid all the same.
        let suspect = self.given.filter(|_| !summary.valid || !self.dropped.is_empty());
        let Some(given) = suspect else { return Ok(summary) };
        let first = range.start / self.repeat;
        let weights = given.to_vec::<f64>(first..range.end.div_ceil(self.repeat));
        match weights.iter().position(|weight| !(0.0..f64::INFINITY).contains(weight)) {
            Some(offset) => {
                Err(given.refuse("weight", first + offset, "weights must be finite and at least 0"))
            }
            None => Ok(summary),
        }
    }

    fn summarise<T: Float>(&self, range: Range<usize>, context: &Context) -> Summary {
        let mut scratch = Vec::<T>::new();
        let bytes = if range.len().is_multiple_of(WIDEST) {
            self.bytes_as(range, &mut scratch)
        } else {
            scratch = self.to_vec(range.clone());
            scratch.resize(range.len().next_multiple_of(WIDEST), T::default());
            bytemuck::cast_slice(&scratch)
        };
        dispatch!(context.isa(), simd => summarise::<T, _>(simd, bytes))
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

    /// The bytes of the weights in `range` as `T`: in place if they lie so, or else in `scratch`.
    pub fn bytes_as<'s, T: Float>(
        &'s self,
        range: Range<usize>,
        scratch: &'s mut Vec<T>,
    ) -> &'s [u8] {
        match self.given {
            Some(given) if self.repeat == 1 && self.dropped.is_empty() => {
                given.bytes_as(range, scratch)
            }
            _ => {
                *scratch = self.to_vec(range);
                bytemuck::cast_slice(scratch)
            }
        }
    }

    pub fn to_vec<T: Float>(&self, range: Range<usize>) -> Vec<T> {
        let mut weights = vec![T::default(); range.len()];
        self.copy_to(range.start, &mut weights);
        weights
    }

    /// Those of all `count` samples.
    pub fn to_buffer(&self, count: usize) -> Buffer<f64> {
        let mut weights = Buffer::stale(count);
        self.copy_to(0, &mut weights);
        weights
    }

    fn copy_to<T: Float>(&self, start: usize, out: &mut [T]) {
        self.fill_given(start, out);
        self.zero_dropped(start, out);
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

#[inline(always)]
fn summarise<T: Float, S: fearless_simd::Simd>(simd: S, weights: &[u8]) -> Summary {
    let none = T::Lanes::<S>::new(simd, 0.0).lt(0.0);
    let (mut total, mut invalid, mut extreme) =
        (<T::Lanes<S> as Real>::Wide::new(simd, 0.0), none, none);
    for bytes in weights.chunks_exact(T::Lanes::<S>::BYTES) {
        let weight = T::Lanes::<S>::from_bytes(simd, bytes);
        total = weight.partial_sums() + total;
        invalid = invalid | !(weight.ge(0.0) & weight.le(T::MAX));
        extreme =
            extreme | weight.gt(LARGEST_MODERATE) | (weight.gt(0.0) & weight.lt(SMALLEST_MODERATE));
    }
    Summary { total: total.sum_lanes(), valid: !invalid.any(), moderate: !extreme.any() }
}
