//! `LinearObjective`.

use super::call::{Answer, Call, Job};
use super::model::model;
use super::tensor::{Form, decoded_bytes, optional, required};
use super::{loss, pb};
use crate::error::Result;
use crate::fit::Shard;

impl Call for pb::LinearObjectiveRequest {
    type Reply = pb::LinearObjectiveResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        let form = Form::of(&self.target);
        let decoded = decoded_bytes([&self.features, &self.target, &self.weight])
            + self.model.as_ref().map_or(0.0, pb::Model::decoded_bytes);
        let shard = Shard {
            features: optional("features", self.features)?,
            target: required("target", self.target)?,
            weight: optional("weight", self.weight)?,
        };
        let cost = shard.cost()?.plus_bytes(decoded);
        let loss =
            loss::with_kind("loss", &self.loss, |kind| loss::composed(kind, loss::pointwise))?;
        let (cost, model) =
            (cost.beside(loss.extra_cost(shard.target.len() as f64)), model(self.model)?);
        Ok(Job::new(cost, move |context| {
            let sums = shard.sums(&loss, &model, context)?;
            let reply = pb::LinearObjectiveResponse {
                loss: sums.loss,
                gradient: Some(form.column(sums.gradient)),
                hessian: Some(form.array(sums.hessian.into_dyn())),
                total_weight: sums.total_weight,
            };
            Ok(Answer::new(reply, []))
        }))
    }
}
