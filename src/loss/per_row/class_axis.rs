//! Moving the classes of a prediction such as `[n, k, height, width]` to its last axis, and back.

use itertools::Itertools;

use super::{RowLoss, driver};
use crate::error::{Error, Result};
use crate::loss::{Batch, Evaluation, Hessian};
use crate::numeric::{Context, Cost, Element, Float, Tensor};

pub(in crate::loss) fn cost(loss: &dyn RowLoss, batch: &Batch<'_>) -> Result<Cost> {
    match ClassAxis::to_move(loss, batch)? {
        Some(axis) => driver::cost(loss, &axis.applied(batch)),
        None => driver::cost(loss, batch),
    }
}

pub(in crate::loss) fn evaluate<T: Float, D: Element + Default>(
    loss: &dyn RowLoss,
    batch: &Batch<'_>,
    context: &Context,
) -> Result<Evaluation<T, D>> {
    let Some(axis) = ClassAxis::to_move(loss, batch)? else {
        return driver::evaluate(loss, batch, context);
    };
    let mut out = driver::evaluate(loss, &axis.applied(batch), context)
        .map_err(|error| axis.in_callers_order(error))?;
    let mut back = (0..axis.shape.len()).collect_vec();
    back[axis.axis..].rotate_right(1);
    out.gradient = out.gradient.map(|array| array.permuted_axes(&back[..]));
    if !matches!(batch.hessian, Hessian::Block) {
        out.hessian = out.hessian.map(|array| array.permuted_axes(&back[..]));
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

    fn samples(&self) -> Vec<usize> {
        [&self.shape[..self.axis], &self.shape[self.axis + 1..]].concat()
    }

    /// A view of `batch` with the classes last.
    fn applied<'b>(&self, batch: &Batch<'b>) -> Batch<'b> {
        let mut axes = (0..self.shape.len()).collect_vec();
        axes[self.axis..].rotate_left(1);
        let moved = |tensor: &Tensor<'b>| match tensor.shape() == self.shape {
            true => tensor.permuted(&axes),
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
