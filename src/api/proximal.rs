//! `Proximal`.

use super::call::{Answer, Call, Job, Work};
use super::tensor::{Form, required};
use super::{loss, pb};
use crate::error::{Error, Result};
use crate::numeric::Cost;

impl Call for pb::ProximalRequest {
    type Reply = pb::ProximalResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        let form = Form::of(&self.point);
        let point = required("point", self.point)?;
        let loss = loss::with_kind("loss", &self.loss, loss::pointwise)?;
        let target = required("target", self.target)?;
        let step = self.step.ok_or_else(|| Error::missing("step"))?;
        let count = point.len() as f64;
        let cost = Cost {
            nanoseconds: 100.0 * count,
            bytes: 32.0 * count,
            bytes_a_thread: 128.0 * count.min(2048.0),
        };
        Ok(Job::new(cost, move |context| {
            let minimisers = match point.dtype().is_narrow() {
                true => form.array(loss.proximal::<f32>(&point, &target, step, context)?),
                false => form.array(loss.proximal::<f64>(&point, &target, step, context)?),
            };
            let reply = pb::ProximalResponse { point: Some(minimisers) };
            Ok(Answer::new(reply, [Work::Elements(loss.name(), point.len())]))
        }))
    }
}
