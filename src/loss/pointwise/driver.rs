//! Cuts a batch into chunks for the kernel, and says what is wrong when a chunk is not clean.

use std::ops::Range;

use super::PointwiseLoss;
use super::kernel::{Span, Tally};
use crate::error::{Reason, Result};
use crate::loss::batch::{Outputs, fits, take_front};
use crate::loss::domain::{Domain, Labels};
use crate::loss::groups::Groups;
use crate::loss::normaliser::Normaliser;
use crate::loss::weights::Weights;
use crate::loss::{Batch, Evaluation};
use crate::numeric::{Context, Dtype, Float, Isa, Tensor, chunks};

/// The samples in a chunk: enough to hide the dispatch, and few enough that converted inputs stay in cache.
const CHUNK: usize = 1 << 14;

pub(in crate::loss) fn evaluate<T: Float>(
    loss: &PointwiseLoss,
    batch: &Batch<'_>,
    context: &Context,
) -> Result<Evaluation<T>> {
    let mut out = Evaluation::default();
    let prediction = &batch.prediction;
    let (samples, count) = (prediction.shape(), prediction.len());
    let target = batch.like_prediction("target", batch.required_target()?)?;
    let vector = batch.vector()?;
    let groups = batch.group.as_ref().map(|group| Groups::new(group, samples)).transpose()?;
    let missing = batch.missing(count, context)?;
    out.skipped = missing.iter().filter(|&&missing| missing).count();
    let weights = Weights::new(batch.weight.as_ref(), samples, missing, context)?;

    let native = T::DTYPE == Dtype::Float64 || (loss.suits_f32() && weights.are_moderate());
    let normaliser = if native { Normaliser::new::<T> } else { Normaliser::new::<f64> }(
        batch.reduction,
        weights.total(),
    );
    let job =
        Job { loss, isa: context.isa(), prediction, target, vector, weights: &weights, normaliser };

    let mut values = vec![0.0; if groups.is_some() { count } else { 0 }];
    let (mut outputs, mut values_left) = (out.outputs(batch, samples), &mut values[..]);
    let pieces = chunks(count, CHUNK).map(|range| Chunk {
        values: take_front(&mut values_left, range.len()),
        outputs: Outputs {
            losses: take_front(&mut outputs.losses, range.len()),
            gradient: take_front(&mut outputs.gradient, range.len()),
            hessian: take_front(&mut outputs.hessian, range.len()),
        },
        range,
    });
    let tallies = context.map(pieces, |mut chunk| match native.then(|| job.run(&mut chunk)) {
        Some(tally) if tally.clean => Ok(tally),
        _ => job.run_carefully(chunk),
    })?;

    if tallies.iter().fold(Labels::default(), |seen, tally| seen.merge(tally.labels)).are_mixed() {
        Labels::check(loss.name(), target, job.kept(0..count))?;
    }
    out.loss = normaliser.finish(tallies.iter().fold(0.0, |sum, tally| sum + tally.sum))?;
    out.total_weight = weights.total();
    out.groups = match groups {
        Some(groups) => {
            let weights = weights.to_vec(0..count);
            groups.reduce(batch.reduction, &values, &weights, &weights)?
        }
        None => Vec::new(),
    };
    Ok(out)
}

struct Job<'a> {
    loss: &'a PointwiseLoss,
    isa: Isa,
    prediction: &'a Tensor<'a>,
    target: &'a Tensor<'a>,
    vector: Option<&'a Tensor<'a>>,
    weights: &'a Weights<'a>,
    normaliser: Normaliser,
}

struct Chunk<'a, T> {
    range: Range<usize>,
    outputs: Outputs<'a, T>,
    /// Unweighted losses, for groups.
    values: &'a mut [f64],
}

impl Job<'_> {
    fn run<T: Float>(&self, chunk: &mut Chunk<'_, T>) -> Tally {
        let Chunk { range, outputs, values } = chunk;
        let [mut prediction, mut target, mut weight, mut vector, mut scratch] =
            [const { Vec::<T>::new() }; 5];
        let weights = if self.weights.are_uniform() {
            &[]
        } else {
            self.weights.bytes_as(range.clone(), &mut weight)
        };
        let unweighted = if outputs.losses.is_empty() {
            scratch.resize(values.len(), T::default());
            &mut scratch[..]
        } else {
            &mut *outputs.losses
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
            let why = format_args!("the {result} of {name} there overflows {}", T::DTYPE);
            return Err(self.prediction.blame(Reason::Overflow, "prediction", sample, why));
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
