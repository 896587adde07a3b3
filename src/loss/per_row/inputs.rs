//! Reading and checking the samples of one chunk.

use itertools::Itertools;

use super::plan::{Plan, Target};
use crate::error::{Error, Result};
use crate::loss::Batch;
use crate::loss::domain::{Domain, Labels};
use crate::numeric::slices::every;
use crate::numeric::{Context, Float, Tensor, dispatch};

/// Stands among the classes for `ignore_index`.
pub const IGNORED: usize = usize::MAX;

/// Valid samples of positive weight, side by side.
pub struct SampleRows<'a, T> {
    pub batch: &'a Batch<'a>,
    pub context: &'a Context,
    pub count: usize,
    /// Their places in the batch.
    pub samples: &'a [usize],
    /// The number of the prediction's elements in one sample.
    pub width: usize,
    pub predictions: Vec<T>,
    /// Empty unless the target holds values.
    pub targets: Vec<T>,
    /// Empty unless the target holds class indices.
    pub classes: Vec<usize>,
}

impl<T> SampleRows<'_, T> {
    #[inline(always)]
    pub fn prediction(&self, row: usize) -> &[T] {
        &self.predictions[row * self.width..][..self.width]
    }

    #[inline(always)]
    pub fn target(&self, row: usize) -> &[T] {
        let width = self.targets.len() / self.count;
        &self.targets[row * width..][..width]
    }

    pub fn classes(&self, row: usize) -> &[usize] {
        let width = self.classes.len() / self.count;
        &self.classes[row * width..][..width]
    }

    /// Refuses the element at `offset` in the prediction of `row`, saying what is `allowed`.
    pub fn refuse_prediction(&self, row: usize, offset: usize, allowed: &str) -> Error {
        self.batch.prediction.refuse("prediction", self.samples[row] * self.width + offset, allowed)
    }

    /// The same, for the target.
    pub fn refuse_target(&self, row: usize, offset: usize, allowed: &str) -> Error {
        let index =
            self.samples[row] * (self.targets.len().max(self.classes.len()) / self.count) + offset;
        self.batch
            .required_target()
            .map_or_else(|error| error, |target| target.refuse("target", index, allowed))
    }
}

/// A batch whose shapes suit a plan.
pub struct Inputs<'a> {
    pub batch: &'a Batch<'a>,
    pub plan: &'a Plan,
    pub context: &'a Context,
    /// The number of samples.
    pub count: usize,
}

impl Inputs<'_> {
    /// The elements of `tensor` that belong to `samples`.
    pub fn elements(&self, tensor: &Tensor<'_>, samples: &[usize]) -> impl Iterator<Item = usize> {
        let width = tensor.len() / self.count;
        samples.iter().flat_map(move |sample| sample * width..(sample + 1) * width)
    }

    /// The parts of `tensor` that belong to `samples`, which are ascending and not empty.
    pub fn gather<T: Float>(&self, tensor: &Tensor<'_>, samples: &[usize]) -> Vec<T> {
        let width = tensor.len() / self.count;
        if samples[samples.len() - 1] - samples[0] == samples.len() - 1 {
            return tensor.to_vec(samples[0] * width..(samples[0] + samples.len()) * width);
        }
        let mut values = vec![T::default(); samples.len() * width];
        samples
            .iter()
            .zip(values.chunks_exact_mut(width))
            .for_each(|(sample, out)| tensor.copy_to(sample * width, out));
        values
    }

    /// Refuses the first of `values`, gathered from the field `name`, that is outside `domain`.
    /// One that only overflowed `T` is left for the pass in `f64`.
    pub fn check<T: Float>(
        &self,
        loss: &str,
        name: &str,
        tensor: &Tensor<'_>,
        samples: &[usize],
        values: &[T],
        domain: Domain,
    ) -> Result<()> {
        if dispatch!(self.context.isa(), _simd => domain.covers(values)) {
            return Ok(());
        }
        self.elements(tensor, samples).try_for_each(|index| domain.check(loss, name, tensor, index))
    }

    /// The class indices of `samples`, each below `count` or else [`IGNORED`].
    fn classes(
        &self,
        loss: &str,
        target: &Tensor<'_>,
        samples: &[usize],
        count: usize,
        ignored: Option<i64>,
    ) -> Result<Vec<usize>> {
        let (width, first) = (target.len() / self.count, samples[0]);
        let mut given = vec![0; (samples[samples.len() - 1] + 1 - first) * width];
        if target.copy_integers(first * width, &mut given) {
            if given.len() > samples.len() * width {
                given =
                    self.elements(target, samples).map(|at| given[at - first * width]).collect();
            }
            let (is_ignored, are_classes) = (|class| Some(class) == ignored, 0..count as i64);
            if dispatch!(self.context.isa(), _simd => {
                every(&given, |class| is_ignored(class) | are_classes.contains(&class))
            }) {
                let read = |class| if is_ignored(class) { IGNORED } else { class as usize };
                return Ok(given.into_iter().map(read).collect());
            }
        }
        self.elements(target, samples)
            .map(|at| class(loss, target, at, count, ignored))
            .try_collect()
    }

    /// The targets of `samples`, without their predictions.
    pub fn read_targets<'s, T: Float>(&'s self, samples: &'s [usize]) -> Result<SampleRows<'s, T>> {
        let width = self.batch.prediction.len() / self.count;
        let mut rows = SampleRows {
            batch: self.batch,
            context: self.context,
            count: samples.len(),
            samples,
            width,
            predictions: Vec::new(),
            targets: Vec::new(),
            classes: Vec::new(),
        };
        let Some(target) = &self.batch.target else { return Ok(rows) };
        for demand in &self.plan.demands {
            let domain = match demand.target {
                Target::None => continue,
                Target::Classes { count, ignored } => {
                    rows.classes = self.classes(demand.loss, target, samples, count, ignored)?;
                    continue;
                }
                Target::Values(domain) => domain,
                Target::OneHot => Domain::Probability,
                Target::Boxes => Domain::Any,
            };
            if rows.targets.is_empty() {
                rows.targets = self.gather(target, samples);
            }
            self.check(demand.loss, "target", target, samples, &rows.targets, domain)?;
            if let Some((offset, why)) = misshapen(demand.target, &rows) {
                let index = self.elements(target, samples).nth(offset).unwrap_or(0);
                return Err(target.refuse(
                    "target",
                    index,
                    format_args!("{} takes {why}", demand.loss),
                ));
            }
        }
        Ok(rows)
    }

    pub fn read<'s, T: Float>(&'s self, samples: &'s [usize]) -> Result<SampleRows<'s, T>> {
        let (prediction, predictions) =
            (&self.batch.prediction, self.gather(&self.batch.prediction, samples));
        for demand in &self.plan.demands {
            self.check(
                demand.loss,
                "prediction",
                prediction,
                samples,
                &predictions,
                demand.prediction,
            )?;
        }
        Ok(SampleRows { predictions, ..self.read_targets(samples)? })
    }

    /// The name of a loss whose targets are labels, if there is one.
    pub fn labelled(&self) -> Option<&'static str> {
        self.plan
            .demands
            .iter()
            .find(|demand| matches!(demand.target, Target::Values(domain) if domain.is_label()))
            .map(|demand| demand.loss)
    }

    pub fn labels<T: Float>(&self, rows: &SampleRows<'_, T>) -> Labels {
        let labels = self.labelled().map_or(&[][..], |_| &rows.targets);
        labels.iter().fold(Labels::default(), |seen, label| seen.merge(Labels::of(label.to_f64())))
    }
}

fn class(
    loss: &str,
    target: &Tensor<'_>,
    index: usize,
    count: usize,
    ignored: Option<i64>,
) -> Result<usize> {
    match target.integer(index) {
        Some(class) if Some(class) == ignored => Ok(IGNORED),
        Some(class) if (0..count as i64).contains(&class) => Ok(class as usize),
        _ => {
            let or_ignored = ignored.map_or_else(String::new, |ignored| format!(", or {ignored}"));
            Err(target.refuse(
                "target",
                index,
                format_args!("{loss} takes class indices from 0 to {}{or_ignored}", count - 1),
            ))
        }
    }
}

/// The first element that spoils its row, and what a row must be.
fn misshapen<T: Float>(target: Target, rows: &SampleRows<'_, T>) -> Option<(usize, &'static str)> {
    let (mut targets, zero, one) =
        (rows.targets.chunks_exact(rows.width).enumerate(), T::default(), T::from_f64(1.0));
    match target {
        Target::Boxes => {
            let fault = targets.find_map(|(row, corners)| {
                (2..4).find(|&far| corners[far] <= corners[far - 2]).map(|far| 4 * row + far)
            });
            fault.map(|offset| (offset, "target boxes with x1 < x2 and y1 < y2"))
        }
        Target::OneHot => targets.find_map(|(row, values)| {
            let hot = values.iter().position(|&value| value == one);
            let stray = values
                .iter()
                .enumerate()
                .position(|(class, &value)| value != zero && Some(class) != hot);
            stray.or(hot.is_none().then_some(0)).map(|class| {
                (row * rows.width + class, "class indices, or rows of zeros with a single 1")
            })
        }),
        _ => None,
    }
}
