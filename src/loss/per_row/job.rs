//! One chunk: reading its samples, running the loss, and weighing the results into the outputs.

use std::ops::Range;

use itertools::{Either, Itertools, izip};

use super::RowLoss;
use super::inputs::Inputs;
use super::output::Output;
use crate::error::{Error, Reason, Result};
use crate::loss::batch::fits;
use crate::loss::domain::{Domain, Labels};
use crate::loss::normaliser::Normaliser;
use crate::loss::outputs::{OutputPart, Outputs};
use crate::numeric::slices::{every, sum_pairs};
use crate::numeric::{Dtype, Float, dispatch};

/// The samples in `range` whose weight is above 0.
pub fn kept(weights: &[f64], range: Range<usize>) -> Vec<usize> {
    let mut samples = range.clone().collect_vec();
    if !every(&weights[range], |weight| weight > 0.0) {
        samples.retain(|&sample| weights[sample] > 0.0);
    }
    samples
}

pub struct PerRowJob<'a> {
    pub loss: &'a dyn RowLoss,
    pub inputs: &'a Inputs<'a>,
    pub weights: &'a [f64],
    pub normaliser: Normaliser,
    /// The scale of the derivatives, over the normaliser's divisor.
    pub rate: f64,
    pub width: usize,
    /// Whether the prediction and its derivatives lie in planes, and each chunk within one image.
    pub in_planes: bool,
}

impl PerRowJob<'_> {
    /// Fills one chunk's `part`, and its unweighted `values` if it is given room for them. Returns its
    /// weighted sum and its labels.
    pub fn run<T: Float>(
        &self,
        range: Range<usize>,
        values: &mut [f64],
        mut part: OutputPart<'_, T>,
    ) -> Result<(f64, Labels)> {
        let (first, samples) = (range.start, &kept(self.weights, range.clone()));
        if samples.len() < range.len() {
            values.fill(0.0);
            part.losses.fill(T::default());
        }
        if samples.is_empty() {
            part.gradient.clear();
            part.hessian.clear();
            return Ok((0.0, Labels::default()));
        }
        if let Some((found, labels)) =
            self.shortcut::<T>(range.clone(), samples, &mut part.gradient)
            && let Ok(sum) = self.deliver_values(&found, samples, first, values, part.losses)
        {
            return Ok((sum, labels));
        }
        part.fill(
            |outputs| self.run_usually(range, samples, values, outputs),
            |place, result, dtype| self.overflow(first + place, result, dtype),
        )
    }

    /// What a sample's derivatives are multiplied by.
    #[inline(always)]
    pub fn factor(&self, sample: usize) -> f64 {
        self.weights[sample] * self.normaliser.unit * self.rate
    }

    fn run_usually<T: Float>(
        &self,
        range: Range<usize>,
        samples: &[usize],
        values: &mut [f64],
        mut outputs: Outputs<'_, T>,
    ) -> Result<(f64, Labels)> {
        let inputs = self.inputs;
        if samples.len() < range.len() {
            outputs.gradient.fill(T::default());
            outputs.hessian.fill(T::default());
        }
        if T::DTYPE == Dtype::Float32 && inputs.plan.runs_in_f32 {
            let (rows, vectors) = (inputs.read::<f32>(samples)?, self.vectors(samples)?);
            let mut output = Output::new(inputs.batch, samples.len(), self.width, &vectors);
            self.loss.run_f32(&rows, &mut output);
            if let Ok(sum) = self.deliver(&output, samples, range.start, values, &mut outputs) {
                return Ok((sum, inputs.labels(&rows)));
            }
        }
        let (rows, vectors) = (inputs.read::<f64>(samples)?, self.vectors(samples)?);
        let mut output = Output::new(inputs.batch, samples.len(), self.width, &vectors);
        self.loss.run(&rows, &mut output)?;
        Ok((
            self.deliver(&output, samples, range.start, values, &mut outputs)?,
            inputs.labels(&rows),
        ))
    }

    fn vectors<W: Float>(&self, samples: &[usize]) -> Result<Vec<W>> {
        let Some(vector) = self.inputs.batch.vector()? else { return Ok(Vec::new()) };
        let values = self.inputs.gather(vector, samples);
        self.inputs.check(self.loss.name(), "vector", vector, samples, &values, Domain::Any)?;
        Ok(values)
    }

    /// Weighs the results in `output` into the outputs of the chunk that begins at sample `first`.
    fn deliver<W: Float, T: Float>(
        &self,
        output: &Output<'_, W>,
        samples: &[usize],
        first: usize,
        values: &mut [f64],
        outputs: &mut Outputs<'_, T>,
    ) -> Result<f64> {
        let sum = self.deliver_values(&output.values, samples, first, values, outputs.losses)?;
        for (name, results, out) in [
            ("gradient", &output.gradients, &mut *outputs.gradient),
            ("hessian", &output.hessians, &mut *outputs.hessian),
        ] {
            let (length, mut done) = (results.len() / samples.len(), 0);
            // Neighbours of equal weight are scaled in one go, which matters for short rows.
            let (start, end) = (samples[0], samples[samples.len() - 1] + 1);
            let alike = every(&self.weights[start..end], |weight| weight == self.weights[start]);
            let runs = if alike {
                Either::Left([samples].into_iter())
            } else {
                Either::Right(
                    samples.chunk_by(|&a, &b| b == a + 1 && self.weights[a] == self.weights[b]),
                )
            };
            for run in runs.take_while(|_| length > 0) {
                let factor = self.factor(run[0]);
                let out = &mut out[(run[0] - first) * length..][..run.len() * length];
                let isa = self.inputs.context.isa();
                if !dispatch!(isa, _simd => scale(&results[done..], factor, out)) {
                    let place = out.iter().position(|result| !result.to_f64().is_finite());
                    return Err(self.overflow(run[place.unwrap_or(0) / length], name, T::DTYPE));
                }
                done += out.len();
            }
        }
        Ok(sum)
    }

    /// The same for the values that were `found`. Returns their weighted sum.
    fn deliver_values<T: Float>(
        &self,
        found: &[f64],
        samples: &[usize],
        first: usize,
        values: &mut [f64],
        losses: &mut [T],
    ) -> Result<f64> {
        let (start, end) = (samples[0], samples[samples.len() - 1] + 1);
        let gathered = (end - start > samples.len())
            .then(|| samples.iter().map(|&sample| self.weights[sample]).collect_vec());
        let weights = gathered.as_deref().unwrap_or(&self.weights[start..end]);
        let most = if losses.is_empty() { 1.0 } else { f64::MAX };
        let fit =
            || izip!(found, weights).map(|(value, weight)| fits::<T>(value * weight.min(most)));
        if !dispatch!(self.inputs.context.isa(), _simd => fit().fold(true, |all, own| all & own)) {
            let sample = samples[fit().take_while(|&fits| fits).count()];
            return Err(self.overflow(sample, "value", T::DTYPE));
        }
        if !losses.is_empty() {
            for (sample, value, weight) in izip!(samples, found, weights) {
                losses[sample - first] = T::from_f64(value * weight + 0.0);
            }
        }
        if !values.is_empty() {
            izip!(samples, found).for_each(|(sample, &value)| values[sample - first] = value);
        }
        Ok(sum_pairs(found, weights, |value, weight| value * (weight * self.normaliser.unit)))
    }

    fn overflow(&self, sample: usize, result: &str, dtype: Dtype) -> Error {
        let (prediction, name) = (&self.inputs.batch.prediction, self.loss.name());
        let row = sample * self.width / (prediction.len() / prediction.shape()[0]);
        let problem = format!("gives {name} a {result} that is infinite or overflows {dtype}");
        Error::new(Reason::Overflow, "prediction", problem).at([row])
    }
}

/// Returns whether all that it wrote is finite. Adding 0 turns -0 into 0.
#[inline(always)]
fn scale<W: Float, T: Float>(results: &[W], factor: f64, out: &mut [T]) -> bool {
    if factor != 0.0 && factor.abs() < W::MIN_POSITIVE && W::DTYPE == Dtype::Float32 {
        return false;
    }
    let (factor, zero, mut broken) = (W::from_f64(factor), T::default(), 0_u32);
    for (out, &result) in out.iter_mut().zip(results) {
        *out = T::from_f64((result * factor).to_f64()) + zero;
        broken |= u32::from(*out * zero != zero);
    }
    broken == 0
}
