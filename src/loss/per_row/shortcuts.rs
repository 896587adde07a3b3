//! Ways through a chunk that copy and check less than the usual one, where no hessian is wanted.
//!
//! Each gives the kept samples' unweighted values and fills the gradient, or gives `None` if it does
//! not suit the chunk or all was not well. The usual way then finds the cause.

use std::ops::Range;

use itertools::{Itertools, izip};

use super::class_planes::Planes;
use super::cross_entropy::LogLoss;
use super::fused::{Fused, MODERATE};
use super::job::PerRowJob;
use super::log_probability::Scores;
use super::output::HessianForm;
use crate::loss::domain::Labels;
use crate::loss::sink::Sink;
use crate::numeric::slices::every;
use crate::numeric::{Float, Pair, dispatch};

/// Class indices up to this are exact in any float.
const MOST_CLASSES: usize = 1 << f32::MANTISSA_DIGITS;

/// The kept samples of the chunk `range`.
struct Kept<'a> {
    range: Range<usize>,
    /// Each one's place in the chunk, and what its gradient is multiplied by.
    rows: &'a [(usize, f64)],
    classes: &'a [usize],
    labels: &'a [f64],
}

impl PerRowJob<'_> {
    pub(super) fn shortcut<T: Float>(
        &self,
        range: Range<usize>,
        samples: &[usize],
        gradient: &mut Sink<'_>,
    ) -> Option<(Vec<f64>, Labels)> {
        let (batch, plan) = (self.inputs.batch, self.inputs.plan);
        let log_loss = self.loss.log_loss().filter(|_| plan.is_log_loss);
        let suits = (plan.is_fused || log_loss.is_some())
            && HessianForm::of(batch) == HessianForm::None
            && batch.prediction.dtype().is_narrow() == T::DTYPE.is_narrow();
        suits.then_some(())?;
        let rows =
            samples.iter().map(|&sample| (sample - range.start, self.factor(sample))).collect_vec();
        every(&rows, |(_, factor)| MODERATE.contains(&factor.abs())).then_some(())?;
        let targets = self.inputs.read_targets::<f64>(samples).ok()?;
        let kept = Kept { range, rows: &rows, classes: &targets.classes, labels: &targets.targets };
        let values = match log_loss {
            Some(loss) if loss.scores == Scores::LogProbabilities && loss.smoothing == 0.0 => {
                self.picked::<T>(&loss, kept, gradient)
            }
            Some(loss) if loss.scores == Scores::Logits && self.in_planes => {
                self.by_planes::<T>(&loss, kept, gradient)
            }
            _ => plan.is_fused.then(|| self.fused::<T>(kept, gradient))?,
        };
        Some((values?, self.inputs.labels(&targets)))
    }

    /// The log loss of log-probabilities, which reads one element of each sample.
    fn picked<T: Float>(
        &self,
        loss: &LogLoss<'_>,
        kept: Kept<'_>,
        gradient: &mut Sink<'_>,
    ) -> Option<Vec<f64>> {
        let cells = izip!(kept.rows, kept.classes).map(|(&(row, _), &class)| (row, class));
        let mut values = self.inputs.batch.prediction.pick(kept.range, cells);
        izip!(&mut values, kept.classes)
            .for_each(|(value, &class)| *value = 0.0 - *value * loss.weight_of(class));
        gradient.clear();
        if gradient.is_wanted() {
            for (&(row, factor), &class) in izip!(kept.rows, kept.classes) {
                gradient.set(row, class, T::from_f64(0.0 - factor * loss.weight_of(class))).ok()?;
            }
        }
        Some(values)
    }

    fn by_planes<T: Float>(
        &self,
        loss: &LogLoss<'_>,
        kept: Kept<'_>,
        gradient: &mut Sink<'_>,
    ) -> Option<Vec<f64>> {
        (self.width <= MOST_CLASSES).then_some(())?;
        let (count, prediction) = (kept.range.len(), &self.inputs.batch.prediction);
        let each = izip!(kept.rows, kept.classes).map(|(&(row, by), &class)| (row, class, by));
        let mut planes = Planes::<T>::new(loss, count, self.width, each);
        let (length, is_wanted) = (planes.length(), gradient.is_wanted());
        let outs = planes.scores.chunks_exact_mut(length).map(|plane| &mut plane[..count]);
        prediction.copy_planes(kept.range.start, outs);
        let is_clean = dispatch!(self.inputs.context.isa(), simd => {
            planes.run::<Pair<T::Lanes<_>>>(simd, loss, is_wanted)
                // A dropped sample's gradient is 0 only if its value is a number.
                && every(&planes.values, |value| value.to_f64().is_finite())
        });
        is_clean.then_some(())?;
        for (class, plane) in planes.scores.chunks_exact(length).enumerate().filter(|_| is_wanted) {
            gradient.write_plane(class, &plane[..count]).ok()?;
        }
        Some(kept.rows.iter().map(|&(row, _)| planes.values[row].to_f64()).collect())
    }

    /// The loss's own pass over rows.
    fn fused<T: Float>(&self, kept: Kept<'_>, gradient: &mut Sink<'_>) -> Option<Vec<f64>> {
        let (mut converted, mut staged) = (Vec::<T>::new(), Vec::<T>::new());
        let (mut values, out) = (vec![0.0; kept.rows.len()], gradient.stage(&mut staged));
        if kept.rows.len() < kept.range.len() {
            out.fill(T::default());
        }
        let elements = kept.range.start * self.width..kept.range.end * self.width;
        let chunk = Fused {
            isa: self.inputs.context.isa(),
            dtype: T::DTYPE,
            width: self.width,
            predictions: self.inputs.batch.prediction.bytes_as(elements, &mut converted),
            rows: kept.rows,
            classes: kept.classes,
            labels: kept.labels,
            values: &mut values,
            gradient: bytemuck::cast_slice_mut(out),
        };
        (self.loss.run_fused(chunk) && gradient.commit(&staged).is_ok()).then_some(values)
    }
}
