//! The arrays of an evaluation, handed out a chunk at a time.

use ndarray::{ArrayD, IxDyn, ShapeBuilder};

use super::batch::take_front;
use super::sink::{Sink, Sinks};
use super::{Batch, Evaluation, Hessian, Reduction};
use crate::error::{Error, Result};
use crate::numeric::{Dtype, Element, Float, stale_buffer};

/// The arrays that a driver must overwrite in full.
pub(super) struct Arrays<'a, T> {
    losses: &'a mut [T],
    gradient: Sinks<'a>,
    hessian: Sinks<'a>,
}

/// One chunk's part of each.
pub(super) struct OutputPart<'a, T> {
    pub losses: &'a mut [T],
    pub gradient: Sink<'a>,
    pub hessian: Sink<'a>,
}

/// A [`OutputPart`] as rows of the type that is computed in. An array that was not asked for is empty.
pub(super) struct Outputs<'a, T> {
    pub losses: &'a mut [T],
    pub gradient: &'a mut [T],
    pub hessian: &'a mut [T],
}

impl<T: Float, D: Element> Evaluation<T, D> {
    /// Makes room for what `batch` asks for, given the shape of its samples. With a `plane_length`,
    /// derivatives in the prediction's shape lie in planes as it does.
    pub(super) fn arrays(
        &mut self,
        batch: &Batch<'_>,
        samples: &[usize],
        plane_length: Option<usize>,
    ) -> Arrays<'_, T> {
        let shape = batch.prediction.shape();
        let count = samples.iter().product::<usize>();
        let width = shape[samples.len()..].iter().product::<usize>();
        let like_prediction = || allocate(shape, plane_length.and(batch.prediction.steps()));
        self.losses =
            (batch.reduction == Reduction::None).then(|| allocate(samples, None)).flatten();
        self.gradient = batch.gradient.then(like_prediction).flatten();
        let (hessian, length, hessian_planes) = match batch.hessian {
            Hessian::None => (None, 0, None),
            Hessian::Block => (allocate(&[count, width, width], None), width * width, None),
            _ => (like_prediction(), width, plane_length),
        };
        self.hessian = hessian;
        Arrays {
            losses: self.losses.as_mut().and_then(ArrayD::as_slice_mut).unwrap_or_default(),
            gradient: Sinks::new(&mut self.gradient, width, plane_length),
            hessian: Sinks::new(&mut self.hessian, length, hessian_planes),
        }
    }
}

fn allocate<E: Element>(shape: &[usize], steps: Option<&[usize]>) -> Option<ArrayD<E>> {
    let elements = stale_buffer(shape.iter().product());
    let array = match steps {
        Some(steps) => ArrayD::from_shape_vec(IxDyn(shape).strides(IxDyn(steps)), elements),
        None => ArrayD::from_shape_vec(shape, elements),
    };
    array.ok()
}

impl<'a, T> Arrays<'a, T> {
    /// The part of the next so many `samples`.
    pub fn take(&mut self, samples: usize) -> OutputPart<'a, T> {
        OutputPart {
            losses: take_front(&mut self.losses, samples),
            gradient: self.gradient.take(samples),
            hessian: self.hessian.take(samples),
        }
    }
}

impl<T: Float> OutputPart<'_, T> {
    /// Lets `write` fill it. `overflow` blames the sample at a place in the chunk, for a named result
    /// that does not fit its type.
    pub fn fill<R>(
        mut self,
        write: impl FnOnce(Outputs<'_, T>) -> Result<R>,
        overflow: impl Fn(usize, &str, Dtype) -> Error,
    ) -> Result<R> {
        let (mut gradient, mut hessian) = (Vec::new(), Vec::new());
        let result = write(Outputs {
            losses: self.losses,
            gradient: self.gradient.stage(&mut gradient),
            hessian: self.hessian.stage(&mut hessian),
        })?;
        for (name, mut sink, staged) in
            [("gradient", self.gradient, gradient), ("hessian", self.hessian, hessian)]
        {
            sink.commit(&staged).map_err(|place| overflow(place, name, sink.dtype()))?;
        }
        Ok(result)
    }
}
