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
pub(crate) mod parameter;
pub(crate) mod per_row;
pub(crate) mod pointwise;
mod proximal;
mod weights;

use std::sync::Arc;

pub use batch::{Batch, Evaluation, GroupLoss, Hessian, Reduction};
pub use boost::{Boosted, Calibration, residual_scale};
pub use per_row::catalogue::*;
pub use pointwise::{Link, PointwiseLoss, catalogue::*};

use crate::error::Result;
use crate::numeric::{Context, Cost, Float};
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
            Kind::Pointwise(_) => Ok(batch.cost(batch.prediction.len(), 1, 4.0)),
            Kind::PerRow(loss) => per_row::cost(loss.as_ref(), batch),
        }
    }

    /// Evaluates `batch` in the float type `T`.
    pub fn evaluate<T: Float>(
        &self,
        batch: &Batch<'_>,
        context: &Context,
    ) -> Result<Evaluation<T>> {
        match &self.0 {
            Kind::Pointwise(loss) => pointwise::evaluate(loss, batch, context),
            Kind::PerRow(loss) => per_row::evaluate(loss.as_ref(), batch, context),
        }
    }
}
