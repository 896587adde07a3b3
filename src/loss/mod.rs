//! Losses with exact first and second derivatives.
//!
//! ```
//! use lossd::loss::{Batch, Huber, Loss};
//! use lossd::numeric::Context;
//! use ndarray::array;
//!
//! let (prediction, target) = (array![0.5, 3.0], array![0.0, 0.0]);
//! let batch = Batch { gradient: true, ..Batch::new(prediction.view(), target.view()) };
//! let huber = Loss::from(Huber::new(1.0)?);
//! let evaluation = huber.evaluate::<f64>(&batch, &Context::default())?;
//! assert_eq!(evaluation.loss, (0.125 + 2.5) / 2.0);
//! assert_eq!(evaluation.gradient.unwrap(), array![0.25, 0.5].into_dyn());
//! # Ok::<(), lossd::Error>(())
//! ```

mod batch;
mod boost;
pub(crate) mod domain;
mod groups;
mod missing;
mod normaliser;
mod outputs;
pub(crate) mod parameter;
pub(crate) mod per_row;
pub(crate) mod pointwise;
mod proximal;
mod sink;
mod weights;
mod written;

use std::sync::Arc;

use ndarray::ArrayD;

pub use batch::{Batch, Evaluation, Hessian, Reduction};
pub use boost::{Boosted, Calibration, residual_scale};
pub use groups::{GroupLoss, GroupLosses};
pub use per_row::catalogue::*;
pub use pointwise::{Link, PointwiseLoss, catalogue::*};
pub use written::Expression;

use crate::error::Result;
use crate::numeric::{Context, Cost, Element, Float, row_major};
use per_row::RowLoss;

/// Any loss, with valid parameters. Every loss struct converts into it.
#[derive(Clone, Debug)]
pub struct Loss(Kind);

#[derive(Clone, Debug)]
enum Kind {
    Pointwise(PointwiseLoss),
    PerRow(Arc<dyn RowLoss>),
}

impl<L: Into<PointwiseLoss>> From<L> for Loss {
    fn from(loss: L) -> Self {
        Self(Kind::Pointwise(loss.into()))
    }
}

impl Loss {
    /// Its name in the catalogue.
    pub fn name(&self) -> &'static str {
        match &self.0 {
            Kind::Pointwise(loss) => loss.name(),
            Kind::PerRow(loss) => loss.name(),
        }
    }

    /// The loss itself, if it is pointwise: each element is one sample.
    pub fn as_pointwise(&self) -> Option<&PointwiseLoss> {
        match &self.0 {
            Kind::Pointwise(loss) => Some(loss),
            Kind::PerRow(_) => None,
        }
    }

    /// What evaluating `batch` will take. It allocates nothing that grows with the batch, and
    /// refuses a batch that is past a limit.
    pub(crate) fn cost(&self, batch: &Batch<'_>) -> Result<Cost> {
        match &self.0 {
            Kind::Pointwise(loss) => {
                let (cost, setup) = (
                    batch.cost(batch.prediction.len(), 1, loss.nanoseconds()),
                    loss.extra_cost(0.0),
                );
                Ok(cost.beside(setup))
            }
            Kind::PerRow(loss) => per_row::cost(loss.as_ref(), batch),
        }
    }

    /// Evaluates `batch` in the float type `T`.
    pub fn evaluate<T: Float>(
        &self,
        batch: &Batch<'_>,
        context: &Context,
    ) -> Result<Evaluation<T>> {
        Ok(self.as_it_lies(batch, context)?.rearranged(row_major, row_major))
    }

    /// As [`Loss::evaluate`], with each array in whichever order was fastest to write. `D` is `T` or,
    /// for `f32`, a half.
    pub(crate) fn as_it_lies<T: Float, D: Element + Default>(
        &self,
        batch: &Batch<'_>,
        context: &Context,
    ) -> Result<Evaluation<T, D>> {
        parameter::finite("gradient_scale", batch.gradient_scale)?;
        let loss = match &self.0 {
            Kind::Pointwise(loss) => loss,
            Kind::PerRow(loss) => return per_row::evaluate(loss.as_ref(), batch, context),
        };
        // A refusal is found again in the caller's own order.
        match batch.reversed().map(|reversed| pointwise::evaluate(loss, &reversed, context)) {
            Some(Ok(found)) => Ok(found.rearranged(ArrayD::reversed_axes, ArrayD::reversed_axes)),
            _ => pointwise::evaluate(loss, batch, context),
        }
    }
}
