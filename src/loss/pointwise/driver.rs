//! Cuts a batch into chunks for the kernel, and says what is wrong when a chunk is not clean.

use std::ops::Range;

use super::PointwiseLoss;
use super::kernel::{Span, Tally};
use crate::error::{Error, Reason, Result};
use crate::loss::batch::{fits, take_front};
use crate::loss::domain::{Domain, Labels};
use crate::loss::groups::{Groups, Weighting};
use crate::loss::normaliser::Normaliser;
use crate::loss::outputs::{OutputPart, Outputs};
use crate::loss::parameter::are_moderate;
use crate::loss::weights::Weights;
use crate::loss::{Batch, Evaluation};
use crate::numeric::{Buffer, Context, Dtype, Element, Float, Isa, Tensor, WIDEST, chunks};

/// The samples in a chunk: enough to hide the dispatch, and few enough that converted inputs stay in cache.
const CHUNK: usize = 1 << 14;
/// A long formula has fewer, so that a cancellation is soon noticed.
const CHUNK_NANOSECONDS: f64 = 2e6;

pub(in crate::loss) fn evaluate<T: Float, D: Element + Default>(
    loss: &PointwiseLoss,
    batch: &Batch<'_>,
    context: &Context,
) -> Result<Evaluation<T, D>> {
    let mut out = Evaluation::default();
    let prediction = &batch.prediction;
    let (samples, count) = (prediction.shape(), prediction.len());
    let target = batch.like_prediction("target", batch.required_target()?)?;
    let vector = batch.vector()?;
    let groups =
        batch.group.as_ref().map(|group| Groups::new(group, samples, context)).transpose()?;
    let missing = batch.missing(count, context)?;
    out.skipped = missing.iter().filter(|&&missing| missing).count();
    let weights = Weights::new(batch.weight.as_ref(), samples, missing, context)?;

    let native = T::DTYPE == Dtype::Float64
        || (loss.suits_f32() && weights.are_moderate() && are_moderate(&[batch.gradient_scale]));
    let normaliser = if native { Normaliser::new::<T> } else { Normaliser::new::<f64> }(
        batch.reduction,
        weights.total(),
    );
    let job = PointwiseJob {
        loss,
        isa: context.isa(),
        prediction,
        target,
        vector,
        weights: &weights,
        // The kernel divides only its derivatives.
        normaliser: Normaliser { divisor: normaliser.divisor / batch.gradient_scale, ..normaliser },
        native,
    };

    let mut values = Buffer::stale(if groups.is_some() { count } else { 0 });
    let (mut arrays, mut values_left) = (out.arrays(batch, samples, None), &mut values[..]);
    let chunk =
        CHUNK.min(((CHUNK_NANOSECONDS / loss.nanoseconds()) as usize + 1).next_multiple_of(WIDEST));
    let pieces = chunks(count, chunk)
        .map(|range| (take_front(&mut values_left, range.len()), arrays.take(range.len()), range));
    let tallies = context.map(pieces, |(values, part, range)| job.fill(range, part, values))?;

    if tallies.iter().fold(Labels::default(), |seen, tally| seen.merge(tally.labels)).are_mixed() {
        Labels::check(loss.name(), target, job.kept(0..count))?;
    }
    out.loss = normaliser.finish(tallies.iter().fold(0.0, |sum, tally| sum + tally.sum))?;
    out.total_weight = weights.total();
    if let Some(groups) = groups {
        let weights = (!weights.are_uniform()).then(|| weights.to_buffer(count));
        let weighting = weights.as_deref().map(|weights| Weighting { weights, counts: weights });
        out.groups = groups.reduce(batch.reduction, &values, weighting)?;
    }
    Ok(out)
}

struct PointwiseJob<'a> {
    loss: &'a PointwiseLoss,
    isa: Isa,
    prediction: &'a Tensor<'a>,
    target: &'a Tensor<'a>,
    vector: Option<&'a Tensor<'a>>,
    weights: &'a Weights<'a>,
    normaliser: Normaliser,
    /// Whether the results' own type can be trusted to compute them.
    native: bool,
}

struct Chunk<'a, T> {
    range: Range<usize>,
    outputs: Outputs<'a, T>,
    /// Unweighted losses, for groups.
    values: &'a mut [f64],
}

impl PointwiseJob<'_> {
    fn fill<T: Float>(
        &self,
        range: Range<usize>,
        part: OutputPart<'_, T>,
        values: &mut [f64],
    ) -> Result<Tally> {
        let first = range.start;
        let write = |outputs: Outputs<'_, T>| {
            let Outputs { losses, gradient, hessian } = outputs;
            let mut chunk = Chunk { range, outputs: Outputs { losses, gradient, hessian }, values };
            match self.native.then(|| self.run(&mut chunk)) {
                Some(tally) if tally.clean => Ok(tally),
                _ => self.run_carefully(chunk),
            }
        };
        part.fill(write, |place, result, dtype| self.overflow(first + place, result, dtype))
    }

    fn overflow(&self, sample: usize, result: &str, dtype: Dtype) -> Error {
        let why = format_args!("the {result} of {} there overflows {dtype}", self.loss.name());
        self.prediction.blame(Reason::Overflow, "prediction", sample, why)
    }

    fn run<T: Float>(&self, chunk: &mut Chunk<'_, T>) -> Tally {
        let Chunk { range, outputs, values } = chunk;
        let [mut prediction, mut target, mut weight, mut vector, mut scratch] =
            [const { Vec::<T>::new() }; 5];
        let weights = if self.weights.are_uniform() {
            &[]
        } else {
            self.weights.bytes_as(range.clone(), &mut weight)
        };
        let mut values = &mut **values;
        let unweighted = if !outputs.losses.is_empty() {
            &mut *outputs.losses
        } else if T::DTYPE == Dtype::Float64 {
            bytemuck::cast_slice_mut(std::mem::take(&mut values))
        } else {
            scratch.resize(values.len(), T::default());
            &mut scratch[..]
        };
        let span = Span {
            prediction: self.prediction.bytes_as(range.clone(), &mut prediction),
            target: self.target.bytes_as(range.clone(), &mut target),
            weight: weights,
            vector: self.vector.map_or(&[], |given| given.bytes_as(range.clone(), &mut vector)),
            normaliser: self.normaliser,
            values: unweighted,
            gradient: outputs.gradient,
            hessian: outputs.hessian,
        };
        let tally = self.loss.run(self.isa, span);
        for (wide, value) in values.iter_mut().zip(unweighted) {
            *wide = value.to_f64();
        }
        for (loss, weight) in outputs.losses.iter_mut().zip(weights.chunks_exact(size_of::<T>())) {
            *loss = *loss * bytemuck::pod_read_unaligned(weight);
        }
        tally
    }

    /// Finds the bad input, if there is one. Otherwise only a step on the way may have overflowed,
    /// so it computes in `f64` and refuses no more than the results that do not fit `T`.
    fn run_carefully<T: Float>(&self, chunk: Chunk<'_, T>) -> Result<Tally> {
        let Chunk { range, outputs, values } = chunk;
        let (name, variable) = (self.loss.name(), self.loss.variable());
        for sample in self.kept(range.clone()) {
            variable.prediction().check(name, "prediction", self.prediction, sample)?;
            variable.target().check(name, "target", self.target, sample)?;
            self.vector
                .map_or(Ok(()), |vector| Domain::Any.check(name, "vector", vector, sample))?;
        }

        let lengths =
            [range.len(), outputs.losses.len(), outputs.gradient.len(), outputs.hessian.len()];
        let [mut unweighted, mut losses, mut gradient, mut hessian] =
            lengths.map(|length| vec![0.0; length]);
        let wide = Outputs {
            losses: &mut losses[..],
            gradient: &mut gradient[..],
            hessian: &mut hessian[..],
        };
        let tally =
            self.run(&mut Chunk { range: range.clone(), outputs: wide, values: &mut unweighted });

        for (offset, sample) in range.enumerate() {
            let overflows =
                |results: &[f64]| results.get(offset).is_some_and(|&result| !fits::<T>(result));
            let result = if overflows(&losses)
                || !fits::<T>(unweighted[offset] * self.weights.get(sample).min(1.0))
            {
                "value"
            } else if overflows(&gradient) {
                "gradient"
            } else if overflows(&hessian) {
                "hessian"
            } else {
                continue;
            };
            return Err(
                match self.loss.explain(self.prediction.get(sample), self.target.get(sample)) {
                    Some(why) => self.prediction.refuse("prediction", sample, why),
                    None => self.overflow(sample, result, T::DTYPE),
                },
            );
        }

        values.copy_from_slice(&unweighted[..values.len()]);
        for (out, wide) in
            [(outputs.losses, losses), (outputs.gradient, gradient), (outputs.hessian, hessian)]
        {
            Tensor::from(&wide[..]).copy_to(0, out);
        }
        Ok(tally)
    }

    fn kept(&self, samples: Range<usize>) -> impl Iterator<Item = usize> {
        samples.filter(|&sample| self.weights.get(sample) > 0.0)
    }
}
