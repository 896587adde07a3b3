//! Plans a batch, cuts it into chunks for a loss, and reduces what comes back.

use itertools::izip;

use super::RowLoss;
use super::inputs::Inputs;
use super::job::{Job, kept};
use super::output::Form;
use super::plan::{Plan, Target};
use crate::error::{Error, Reason, Result};
use crate::loss::batch::{Outputs, take_front};
use crate::loss::domain::{Domain, Labels};
use crate::loss::groups::Groups;
use crate::loss::normaliser::Normaliser;
use crate::loss::weights::Weights;
use crate::loss::{Batch, Evaluation, Reduction};
use crate::numeric::{Context, Cost, Float, chunks};

const MAX_BLOCK_BYTES: f64 = (256 << 20) as f64;
/// A chunk has about this many elements, to stay in cache, and at most about this much work.
const CHUNK_ELEMENTS: usize = 16_384;
const CHUNK_NANOSECONDS: f64 = 2e5;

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
    plan.nanoseconds *= match Form::of(batch) {
        Form::Block if block_bytes > MAX_BLOCK_BYTES => {
            let problem = format!(
                "would be [{count}, {width}, {width}], which is {:.0} MiB; the limit is {} MiB. Ask for HESSIAN_VECTOR_PRODUCT or HESSIAN_DIAGONAL, or send fewer rows a call",
                block_bytes / 1_048_576.0,
                MAX_BLOCK_BYTES / 1_048_576.0
            );
            return Err(Error::new(Reason::LimitExceeded, "hessian", problem));
        }
        Form::None => 1.0,
        Form::Block => 1.0 + width as f64,
        Form::Diagonal if plan.diagonal_is_slow => 1.0 + width as f64,
        Form::Diagonal | Form::Product => 2.0,
    };
    Ok((plan, count, width))
}

pub fn cost(loss: &dyn RowLoss, batch: &Batch<'_>) -> Result<Cost> {
    let (plan, count, width) = plan(loss, batch)?;
    let target_width = batch.target.as_ref().map_or(0, |target| target.len() / count.max(1));
    let copies = 8.0 * (8 * width + 2 * target_width + 2 * Form::of(batch).length(width)) as f64;
    let cost = batch.cost(count, width, plan.nanoseconds);
    // With few samples, few threads take part.
    let (each, few) = (copies + plan.scratch_bytes, count <= 2);
    Ok(Cost {
        bytes: cost.bytes + count as f64 * if few { each } else { 24.0 },
        bytes_a_thread: cost.bytes_a_thread + if few { 0.0 } else { each },
        ..cost
    })
}

pub fn evaluate<T: Float>(
    loss: &dyn RowLoss,
    batch: &Batch<'_>,
    context: &Context,
) -> Result<Evaluation<T>> {
    let (plan, count, width) = plan(loss, batch)?;
    let samples = &batch.prediction.shape()[..plan.sample_axes];
    let hessian_length = Form::of(batch).length(width);
    let piece = (CHUNK_ELEMENTS / width.max(hessian_length))
        .min((CHUNK_NANOSECONDS / plan.nanoseconds) as usize)
        .max(1);
    let inputs = Inputs { batch, plan: &plan, context, count };
    batch.vector()?;
    let groups = batch.group.as_ref().map(|group| Groups::new(group, samples)).transpose()?;

    let mut out = Evaluation::default();
    let missing = batch.missing(count, context)?;
    out.skipped = missing.iter().filter(|&&missing| missing).count();
    let mut weights =
        Weights::new(batch.weight.as_ref(), samples, missing, context)?.to_vec::<f64>(0..count);
    let weighed =
        plan.weighs_samples.then(|| weigh(loss, &inputs, &mut weights, piece)).transpose()?;
    let counts = weighed.as_ref().unwrap_or(&weights);
    out.total_weight = counts.iter().fold(0.0, |total, count| total + count);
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

    let job = Job { loss, inputs: &inputs, weights: &weights, normaliser, width };
    let mut values = vec![0.0; count];
    let mut outputs = out.outputs(batch, samples);
    let pieces = chunks(count, piece).zip(values.chunks_mut(piece)).map(|(range, values)| {
        let outputs = Outputs {
            losses: take_front(&mut outputs.losses, range.len()),
            gradient: take_front(&mut outputs.gradient, range.len() * width),
            hessian: take_front(&mut outputs.hessian, range.len() * hessian_length),
        };
        (range, values, outputs)
    });
    let tallies =
        context.map(pieces, |(range, values, outputs)| job.run(range, values, outputs))?;

    if let (Some(name), Some(target)) = (inputs.labelled(), &batch.target)
        && tallies.iter().fold(Labels::default(), |seen, tally| seen.merge(tally.1)).are_mixed()
    {
        Labels::check(name, target, inputs.elements(target, &kept(&weights, 0..count)))?;
    }
    out.loss = normaliser.finish(tallies.iter().fold(0.0, |sum, tally| sum + tally.0))?;
    if let Some(groups) = groups {
        out.groups = groups.reduce(batch.reduction, &values, &weights, counts)?;
    }
    Ok(out)
}

/// What each sample adds to the total weight. The weights of ignored samples become 0.
fn weigh(
    loss: &dyn RowLoss,
    inputs: &Inputs<'_>,
    weights: &mut [f64],
    piece: usize,
) -> Result<Vec<f64>> {
    let masses = inputs.context.map(chunks(inputs.count, piece), |range| {
        let samples = kept(weights, range);
        if samples.is_empty() {
            return Ok(Vec::new());
        }
        let rows = inputs.read_targets(&samples)?;
        Ok((0..rows.count).map(|row| loss.mass(&rows, row)).collect())
    })?;
    let mut counts = vec![0.0; inputs.count];
    for ((weight, count), mass) in izip!(weights, &mut counts)
        .filter(|(weight, _)| **weight > 0.0)
        .zip(masses.into_iter().flatten())
    {
        (*weight, *count) = mass.map_or((0.0, 0.0), |mass| (*weight, *weight * mass));
    }
    Ok(counts)
}
