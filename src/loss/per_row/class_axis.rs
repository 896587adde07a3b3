//! Moving the classes of a prediction such as `[n, k, height, width]` to its last axis, and back.

use ndarray::ArrayD;

use super::{RowLoss, driver};
use crate::error::{Error, Result};
use crate::loss::{Batch, Evaluation, Hessian};
use crate::numeric::slices::transposed;
use crate::numeric::{Context, Cost, Float, Tensor};

pub(in crate::loss) fn cost(loss: &dyn RowLoss, batch: &Batch<'_>) -> Result<Cost> {
    let Some(axis) = ClassAxis::to_move(loss, batch)? else { return driver::cost(loss, batch) };
    let cost = driver::cost(loss, &axis.applied(batch, |tensor| tensor.clone()))?;
    // Copies of three inputs, and of one result at a time.
    let elements = batch.prediction.len() as f64;
    Ok(Cost { nanoseconds: cost.nanoseconds + 4.0 * elements, ..cost.plus_bytes(32.0 * elements) })
}

pub(in crate::loss) fn evaluate<T: Float>(
    loss: &dyn RowLoss,
    batch: &Batch<'_>,
    context: &Context,
) -> Result<Evaluation<T>> {
    let Some(axis) = ClassAxis::to_move(loss, batch)? else {
        return driver::evaluate(loss, batch, context);
    };
    let moved = axis.applied(batch, |tensor| tensor.transposed(axis.classes(), axis.inner()));
    let mut out =
        driver::evaluate(loss, &moved, context).map_err(|error| axis.in_callers_order(error))?;
    let hessian = out.hessian.as_mut().filter(|_| !matches!(batch.hessian, Hessian::Block));
    for array in out.gradient.iter_mut().chain(hessian) {
        let back = transposed(array.as_slice().unwrap_or_default(), axis.inner(), axis.classes());
        *array = ArrayD::from_shape_vec(axis.shape, back).map_err(|_| Error::internal())?;
    }
    Ok(out)
}

/// An axis of the prediction's `shape` that is not the last.
struct ClassAxis<'a> {
    shape: &'a [usize],
    axis: usize,
}

/// Which axis of the prediction holds the classes, if `loss` has a choice.
pub fn position(loss: &dyn RowLoss, batch: &Batch<'_>) -> Result<Option<usize>> {
    let rank = batch.prediction.shape().len() as i64;
    let Some(given) = loss.class_axis().filter(|_| rank > 1) else { return Ok(None) };
    match if given < 0 { given + rank } else { given } {
        axis if (1..rank).contains(&axis) => Ok(Some(axis as usize)),
        _ => {
            let allowed =
                format!("from 1 to {} for this prediction, or -1 for its last axis", rank - 1);
            Err(Error::parameter(
                &format!("loss.{}.class_axis", loss.name()),
                given as f64,
                allowed,
            ))
        }
    }
}

impl<'a> ClassAxis<'a> {
    /// It checks the shapes that moving would change.
    fn to_move(loss: &dyn RowLoss, batch: &'a Batch<'_>) -> Result<Option<Self>> {
        let shape = batch.prediction.shape();
        let Some(axis) = position(loss, batch)?
            .filter(|&axis| axis + 1 < shape.len() && !shape[1..].contains(&0))
        else {
            return Ok(None);
        };
        let (own, target) = (Self { shape, axis }, batch.required_target()?);
        if target.shape() != shape && target.shape() != own.samples() {
            let must = format!(
                "be {:?} for class indices, or {shape:?} for distributions, as class_axis is {axis}",
                own.samples()
            );
            return Err(target.refuse_shape("target", must));
        }
        batch.vector()?;
        Ok(Some(own))
    }

    fn classes(&self) -> usize {
        self.shape[self.axis]
    }

    /// The samples that lie between one class's element and the next one's.
    fn inner(&self) -> usize {
        self.shape[self.axis + 1..].iter().product()
    }

    fn samples(&self) -> Vec<usize> {
        [&self.shape[..self.axis], &self.shape[self.axis + 1..]].concat()
    }

    /// `batch` with the classes last. `rearrange` moves a tensor's elements to suit.
    fn applied<'b>(
        &self,
        batch: &Batch<'b>,
        rearrange: impl Fn(&Tensor<'b>) -> Tensor<'b>,
    ) -> Batch<'b> {
        let moved = |tensor: &Tensor<'b>| match tensor.shape() == self.shape {
            true => rearrange(tensor).reshaped([self.samples(), vec![self.classes()]].concat()),
            false => tensor.clone(),
        };
        let hessian = match &batch.hessian {
            Hessian::VectorProduct(vector) => Hessian::VectorProduct(moved(vector)),
            other => other.clone(),
        };
        Batch {
            prediction: moved(&batch.prediction),
            target: batch.target.as_ref().map(moved),
            hessian,
            ..batch.clone()
        }
    }

    fn in_callers_order(&self, error: Error) -> Error {
        let mut index = error.index().to_vec();
        if index.len() == self.shape.len() {
            index[self.axis..].rotate_right(1);
        }
        error.at(index)
    }
}
