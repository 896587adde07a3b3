//! `Proximal`.

use super::call::Call;
use super::tensor::{Form, required};
use super::{loss, pb};
use crate::error::{Error, Result};
use crate::numeric::{Context, Cost, Dtype};

impl Call for pb::ProximalRequest {
    type Reply = pb::ProximalResponse;

    fn cost(&self) -> Result<Cost> {
        let count = required("point", &self.point)?.len() as f64;
        Ok(Cost {
            nanoseconds: 100.0 * count,
            bytes: 32.0 * count,
            bytes_a_thread: 128.0 * count.min(2048.0),
        })
    }

    fn answer(&self, context: &Context) -> Result<Self::Reply> {
        let loss = loss::with_kind("loss", &self.loss, loss::pointwise)?;
        let (point, target) = (required("point", &self.point)?, required("target", &self.target)?);
        let (step, form) =
            (self.step.ok_or_else(|| Error::missing("step"))?, Form::of(&self.point));
        let minimisers = match point.dtype() {
            Dtype::Float32 => form.array(loss.proximal::<f32>(&point, &target, step, context)?),
            _ => form.array(loss.proximal::<f64>(&point, &target, step, context)?),
        };
        Ok(pb::ProximalResponse { point: Some(minimisers) })
    }
}
