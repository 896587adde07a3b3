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
pub(crate) mod domain;
mod groups;
pub(crate) mod parameter;
pub(crate) mod pointwise;
mod weights;

pub use batch::{Batch, Evaluation, GroupLoss, Hessian, Reduction};
pub use pointwise::{Link, PointwiseLoss, catalogue::*};

use crate::error::Result;
use crate::numeric::{Context, Float};

/// Any loss, with valid parameters. Every loss struct converts into it.
#[derive(Clone, Debug)]
pub struct Loss(PointwiseLoss);

impl<L: Into<PointwiseLoss>> From<L> for Loss {
    fn from(loss: L) -> Self {
        Self(loss.into())
    }
}

impl Loss {
    /// Its name in the catalogue.
    pub fn name(&self) -> &'static str {
        self.0.name()
    }

    /// Whether it is convex in the prediction.
    pub fn is_convex(&self) -> bool {
        self.0.is_convex()
    }

    /// Roughly how many nanoseconds of one core `batch` will take.
    pub fn work(&self, batch: &Batch<'_>) -> u64 {
        let per_element = if batch.group.is_some() { 16 } else { 4 };
        batch.prediction.len() as u64 * per_element
    }

    /// Evaluates `batch` in the float type `T`.
    pub fn evaluate<T: Float>(
        &self,
        batch: &Batch<'_>,
        context: &Context,
    ) -> Result<Evaluation<T>> {
        pointwise::evaluate(&self.0, batch, context)
    }
}
