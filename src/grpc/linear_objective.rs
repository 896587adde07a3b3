//! `LinearObjective`.

use super::call::{Call, with_copies};
use super::model::model;
use super::tensor::{Form, optional, required};
use super::{loss, pb};
use crate::error::Result;
use crate::fit::Shard;
use crate::numeric::{Context, Cost};

impl Call for pb::LinearObjectiveRequest {
    type Reply = pb::LinearObjectiveResponse;

    fn cost(&self) -> Result<Cost> {
        Ok(with_copies(self.shard()?.cost()?, [&self.features, &self.target, &self.weight], false))
    }

    fn answer(&self, context: &Context) -> Result<Self::Reply> {
        let loss = loss::with_kind("loss", &self.loss, loss::pointwise)?;
        let (sums, form) =
            (self.shard()?.sums(&loss, &model(&self.model)?, context)?, Form::of(&self.target));
        Ok(pb::LinearObjectiveResponse {
            loss: sums.loss,
            gradient: Some(form.column(sums.gradient)),
            hessian: Some(form.array(sums.hessian.into_dyn())),
            total_weight: sums.total_weight,
        })
    }
}

impl pb::LinearObjectiveRequest {
    fn shard(&self) -> Result<Shard<'_>> {
        Ok(Shard {
            features: optional("features", &self.features)?,
            target: required("target", &self.target)?,
            weight: optional("weight", &self.weight)?,
        })
    }
}
