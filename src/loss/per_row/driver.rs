//! Plans a batch, cuts it into chunks for a loss, and reduces what comes back.

use std::ops::Range;

use itertools::izip;

use super::RowLoss;
use super::inputs::Inputs;
use super::job::{PerRowJob, kept};
use super::output::HessianForm;
use super::plan::{Plan, Target};
use crate::error::{Error, Reason, Result};
use crate::loss::batch::take_front;
use crate::loss::domain::{Domain, Labels};
use crate::loss::groups::{Groups, Weighting};
use crate::loss::normaliser::Normaliser;
use crate::loss::weights::Weights;
use crate::loss::{Batch, Evaluation, Reduction};
use crate::numeric::slices::total;
use crate::numeric::{Buffer, Context, Cost, Element, Float, WIDEST, chunks};

const MAX_BLOCK_BYTES: f64 = (256 << 20) as f64;
/// A chunk has about this many elements, to stay in cache, and at most about this much work.
const CHUNK_ELEMENTS: usize = 16_384;
const CHUNK_NANOSECONDS: f64 = 2e5;
/// Shorter planes do not fill a vector, and smaller images do not repay a chunk of their own.
const LEAST_PLANE: usize = 16;
const LEAST_IMAGE: usize = 256;
/// A chunk takes at least this much of each plane, where there is that much, so that reads are
/// prefetched. It is no power of two, at which the planes would crowd a few sets of the cache.
const LEAST_RUN: usize = 5 * WIDEST;

/// The plan for `batch`, with the number of samples and the elements in each.
fn plan(loss: &dyn RowLoss, batch: &Batch<'_>) -> Result<(Plan, usize, usize)> {
    let shape = batch.prediction.shape();
    if shape[1..].contains(&0) {
        return Err(batch
            .prediction
            .refuse_shape("prediction", "have no empty axis but the first"));
    }
    let mut plan = match shape {
        [0] if batch.target.as_ref().is_none_or(|target| target.is_empty()) => {
            Plan::new(loss.name(), batch, Domain::Any, Target::Values(Domain::Any), 0.0)
        }
        _ => loss.plan(batch)?,
    };
    if batch.target.is_some() && plan.demands.iter().all(|demand| demand.target == Target::None) {
        return Err(Error::new(
            Reason::InvalidParameter,
            "target",
            format!("is set, but {} takes none", loss.name()),
        ));
    }
    let (count, width) = (
        shape[..plan.sample_axes].iter().product::<usize>(),
        shape[plan.sample_axes..].iter().product::<usize>(),
    );
    let block_bytes = count.max(1) as f64 * (width as f64).powi(2) * batch.result_size() as f64;
    plan.nanoseconds *= match HessianForm::of(batch) {
        HessianForm::Block if block_bytes > MAX_BLOCK_BYTES => {
            let problem = format!(
                "would be [{count}, {width}, {width}], which is {:.0} MiB; the limit is {} MiB. Ask for HESSIAN_VECTOR_PRODUCT or HESSIAN_DIAGONAL, or send fewer rows a call",
                block_bytes / 1_048_576.0,
                MAX_BLOCK_BYTES / 1_048_576.0
            );
            return Err(Error::new(Reason::LimitExceeded, "hessian", problem));
        }
        HessianForm::None => 1.0,
        HessianForm::Block => 1.0 + width as f64,
        HessianForm::Diagonal if plan.diagonal_is_slow => 1.0 + width as f64,
        HessianForm::Diagonal | HessianForm::Product => 2.0,
    };
    Ok((plan, count, width))
}

/// The length of the prediction's planes, if it lies in such and a sample has an element in each.
fn plane_length(batch: &Batch<'_>, plan: &Plan, width: usize) -> Option<usize> {
    let is_by_sample = plan.sample_axes + 1 == batch.prediction.shape().len();
    // Any other loss may take so long that a chunk must be a single sample.
    let is_quick = plan.nanoseconds * LEAST_RUN as f64 <= CHUNK_NANOSECONDS || plan.is_log_loss;
    (batch.prediction.plane_length()).filter(|&length| {
        is_by_sample
            && is_quick
            && HessianForm::of(batch) != HessianForm::Block
            && length >= LEAST_PLANE
            && length * width >= LEAST_IMAGE
    })
}

/// `count` samples in chunks of at most `piece`, none of which spans two of the `images` of so many.
fn pieces(count: usize, image: usize, piece: usize) -> impl Iterator<Item = Range<usize>> {
    let each = image.div_ceil(piece);
    (0..count / image.max(1) * each).map(move |index| {
        let (corner, start) = (index / each * image, index % each * piece);
        corner + start..corner + image.min(start + piece)
    })
}

pub fn cost(loss: &dyn RowLoss, batch: &Batch<'_>) -> Result<Cost> {
    let (plan, count, width) = plan(loss, batch)?;
    let target_width = batch.target.as_ref().map_or(0, |target| target.len() / count.max(1));
    let copies =
        8.0 * (8 * width + 2 * target_width + 2 * HessianForm::of(batch).length(width)) as f64;
    let cost = batch.cost(count, width, plan.nanoseconds);
    // With few samples, few threads take part.
    let run = plane_length(batch, &plan, width).map_or(1, |length| length.min(LEAST_RUN));
    let (each, few) = (run as f64 * copies + plan.scratch_bytes, count <= 2);
    // Results that cannot be written in the prediction's order are put in order by a copy.
    let ordering = batch.prediction.steps().map_or(0.0, |_| cost.bytes);
    Ok(Cost {
        bytes: cost.bytes + ordering + count as f64 * if few { each } else { 24.0 },
        bytes_a_thread: cost.bytes_a_thread + if few { 0.0 } else { each },
        ..cost
    })
}

pub fn evaluate<T: Float, D: Element + Default>(
    loss: &dyn RowLoss,
    batch: &Batch<'_>,
    context: &Context,
) -> Result<Evaluation<T, D>> {
    let (plan, count, width) = plan(loss, batch)?;
    let samples = &batch.prediction.shape()[..plan.sample_axes];
    let hessian_length = HessianForm::of(batch).length(width);
    let piece = (CHUNK_ELEMENTS / width.max(hessian_length))
        .min((CHUNK_NANOSECONDS / plan.nanoseconds) as usize)
        .max(1);
    let inputs = Inputs { batch, plan: &plan, context, count };
    batch.vector()?;
    let groups =
        batch.group.as_ref().map(|group| Groups::new(group, samples, context)).transpose()?;

    let mut out = Evaluation::default();
    let missing = batch.missing(count, context)?;
    out.skipped = missing.iter().filter(|&&missing| missing).count();
    let given = Weights::new(batch.weight.as_ref(), samples, missing, context)?;
    let mut weights = given.to_buffer(count);
    let mut counts = Buffer::stale(if plan.weighs_samples && groups.is_some() { count } else { 0 });
    out.total_weight = match plan.weighs_samples {
        true => weigh(loss, &inputs, &mut weights, &mut counts)?,
        false => given.total(),
    };
    if !out.total_weight.is_finite() {
        return Err(Error::new(
            Reason::Overflow,
            "target",
            "gives a total weight that overflows float64",
        ));
    }
    let mut normaliser = Normaliser::new::<f64>(batch.reduction, out.total_weight);
    if batch.reduction == Reduction::Mean && out.total_weight == 0.0 {
        normaliser.unit = 0.0;
    }

    let planes = plane_length(batch, &plan, width);
    let job = PerRowJob {
        loss,
        inputs: &inputs,
        weights: &weights,
        normaliser,
        rate: batch.gradient_scale / normaliser.divisor,
        width,
        in_planes: planes.is_some(),
    };
    let mut values = Buffer::stale(if groups.is_some() { count } else { 0 });
    let (mut arrays, mut values_left) = (out.arrays(batch, samples, planes), &mut values[..]);
    let piece = planes.map_or(piece, |_| piece.next_multiple_of(LEAST_RUN));
    let pieces = pieces(count, planes.unwrap_or(count), piece)
        .map(|range| (take_front(&mut values_left, range.len()), arrays.take(range.len()), range));
    let tallies = context.map(pieces, |(values, part, range)| job.run(range, values, part))?;

    if let (Some(name), Some(target)) = (inputs.labelled(), &batch.target)
        && tallies.iter().fold(Labels::default(), |seen, tally| seen.merge(tally.1)).are_mixed()
    {
        Labels::check(name, target, inputs.elements(target, &kept(&weights, 0..count)))?;
    }
    out.loss = normaliser.finish(tallies.iter().fold(0.0, |sum, tally| sum + tally.0))?;
    if let Some(groups) = groups {
        let counts = if plan.weighs_samples { &counts } else { &weights };
        let weighting = Weighting { weights: &weights, counts };
        out.groups = groups.reduce(batch.reduction, &values, Some(weighting))?;
    }
    Ok(out)
}

/// The total weight. Each sample's part in it goes into `counts`, unless that is empty, and the
/// weights of ignored samples become 0.
fn weigh(
    loss: &dyn RowLoss,
    inputs: &Inputs<'_>,
    weights: &mut [f64],
    mut counts: &mut [f64],
) -> Result<f64> {
    let elements = inputs.batch.target.as_ref().map_or(0, |target| target.len());
    // Each target element is held twice, as 8 bytes.
    let piece = (CHUNK_ELEMENTS / 4 / (elements / inputs.count.max(1)).max(1)).max(1);
    let pieces = izip!(chunks(inputs.count, piece), weights.chunks_mut(piece))
        .map(|(range, weights)| (range.start, take_front(&mut counts, range.len()), weights));
    let totals = inputs.context.map(pieces, |(first, counts, weights)| {
        let mut samples = kept(weights, 0..weights.len());
        samples.iter_mut().for_each(|sample| *sample += first);
        let mut own = vec![0.0; weights.len()];
        if !samples.is_empty() {
            loss.weigh(&inputs.read_targets(&samples)?, first, weights, &mut own);
        }
        counts.copy_from_slice(&own[..counts.len()]);
        Ok(total(&own))
    })?;
    Ok(totals.iter().fold(0.0, |total, part| total + part))
}
