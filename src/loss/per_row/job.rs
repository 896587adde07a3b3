//! One chunk: reading its samples, running the loss, and weighing the results into the outputs.

use std::ops::Range;

use itertools::{Either, Itertools, izip};

use super::RowLoss;
use super::fused::{Fused, MODERATE};
use super::inputs::Inputs;
use super::output::{Form, Output};
use crate::error::{Error, Reason, Result};
use crate::loss::batch::{Outputs, fits};
use crate::loss::domain::{Domain, Labels};
use crate::loss::normaliser::Normaliser;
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

pub struct Job<'a> {
    pub loss: &'a dyn RowLoss,
    pub inputs: &'a Inputs<'a>,
    pub weights: &'a [f64],
    pub normaliser: Normaliser,
    pub width: usize,
}

impl Job<'_> {
    /// Fills one chunk's unweighted `values` and its outputs. Returns its weighted sum and its labels.
    pub fn run<T: Float>(
        &self,
        range: Range<usize>,
        values: &mut [f64],
        mut outputs: Outputs<'_, T>,
    ) -> Result<(f64, Labels)> {
        let (inputs, samples) = (self.inputs, kept(self.weights, range.clone()));
        if samples.len() < range.len() {
            for output in [&mut outputs.losses, &mut outputs.gradient, &mut outputs.hessian] {
                output.fill(T::default());
            }
        }
        if samples.is_empty() {
            return Ok((0.0, Labels::default()));
        }
        if let Some(sum) = self.run_fused(&samples, range.clone(), values, &mut outputs) {
            return Ok((sum, Labels::default()));
        }
        if T::DTYPE == Dtype::Float32 && inputs.plan.runs_in_f32 {
            let (rows, vectors) = (inputs.read::<f32>(&samples)?, self.vectors(&samples)?);
            let mut output = Output::new(inputs.batch, samples.len(), self.width, &vectors);
            self.loss.run_f32(&rows, &mut output);
            if let Ok(sum) = self.deliver(&output, &samples, range.start, values, &mut outputs) {
                return Ok((sum, inputs.labels(&rows)));
            }
        }
        let (rows, vectors) = (inputs.read::<f64>(&samples)?, self.vectors(&samples)?);
        let mut output = Output::new(inputs.batch, samples.len(), self.width, &vectors);
        self.loss.run(&rows, &mut output)?;
        Ok((
            self.deliver(&output, &samples, range.start, values, &mut outputs)?,
            inputs.labels(&rows),
        ))
    }

    /// `None` unless the loss has a fused pass that suits the chunk, and all was well in it.
    fn run_fused<T: Float>(
        &self,
        samples: &[usize],
        range: Range<usize>,
        values: &mut [f64],
        outputs: &mut Outputs<'_, T>,
    ) -> Option<f64> {
        let Inputs { batch, plan, context, .. } = *self.inputs;
        if !plan.is_fused || Form::of(batch) != Form::None || batch.prediction.dtype() != T::DTYPE {
            return None;
        }
        let unit = self.normaliser.unit / self.normaliser.divisor;
        let rows = samples
            .iter()
            .map(|&sample| (sample - range.start, self.weights[sample] * unit))
            .collect_vec();
        every(&rows, |(_, factor)| MODERATE.contains(&factor)).then_some(())?;
        let mut found = vec![0.0; rows.len()];
        let chunk = Fused {
            isa: context.isa(),
            dtype: T::DTYPE,
            width: self.width,
            predictions: batch
                .prediction
                .bytes_of(range.start * self.width..range.end * self.width),
            rows: &rows,
            classes: &self.inputs.read_targets::<T>(samples).ok()?.classes,
            values: &mut found,
            gradient: bytemuck::cast_slice_mut(outputs.gradient),
        };
        self.loss.run_fused(chunk).then_some(())?;
        self.deliver_values(&found, samples, range.start, values, outputs.losses).ok()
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
            let alike = samples.len() == values.len()
                && every(&self.weights[first..][..values.len()], |weight| {
                    weight == self.weights[first]
                });
            let runs = if alike {
                Either::Left([samples].into_iter())
            } else {
                Either::Right(
                    samples.chunk_by(|&a, &b| b == a + 1 && self.weights[a] == self.weights[b]),
                )
            };
            for run in runs.take_while(|_| length > 0) {
                let factor = self.weights[run[0]] * self.normaliser.unit / self.normaliser.divisor;
                let out = &mut out[(run[0] - first) * length..][..run.len() * length];
                let isa = self.inputs.context.isa();
                if !dispatch!(isa, _simd => scale(&results[done..], factor, out)) {
                    let place = out.iter().position(|result| !result.to_f64().is_finite());
                    return Err(self.overflow::<T>(run[place.unwrap_or(0) / length], name));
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
        for (&sample, &value) in izip!(samples, found) {
            let (weight, loss) = (self.weights[sample], losses.get_mut(sample - first));
            if !fits::<T>(value * if loss.is_some() { weight } else { weight.min(1.0) }) {
                return Err(self.overflow::<T>(sample, "value"));
            }
            loss.into_iter().for_each(|loss| *loss = T::from_f64(value * weight + 0.0));
            values[sample - first] = value;
        }
        let weights = &self.weights[first..][..values.len()];
        Ok(sum_pairs(values, weights, |value, weight| value * (weight * self.normaliser.unit)))
    }

    fn overflow<T: Float>(&self, sample: usize, result: &str) -> Error {
        let (prediction, name) = (&self.inputs.batch.prediction, self.loss.name());
        let row = sample * self.width / (prediction.len() / prediction.shape()[0]);
        let problem = format!("gives {name} a {result} that is infinite or overflows {}", T::DTYPE);
        Error::new(Reason::Overflow, "prediction", problem).at([row])
    }
}

/// Returns whether all that it wrote is finite. Adding 0 turns -0 into 0.
#[inline(always)]
fn scale<W: Float, T: Float>(results: &[W], factor: f64, out: &mut [T]) -> bool {
    if factor != 0.0 && factor < W::MIN_POSITIVE && W::DTYPE == Dtype::Float32 {
        return false;
    }
    let (factor, zero, mut broken) = (W::from_f64(factor), T::default(), 0_u32);
    for (out, &result) in out.iter_mut().zip(results) {
        *out = T::from_f64((result * factor).to_f64()) + zero;
        broken |= u32::from(*out * zero != zero);
    }
    broken == 0
}
