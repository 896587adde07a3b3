//! `Evaluate` and `EvaluateBatch`: a request to a batch, and an evaluation to its reply.

use super::batch::{Outcome, answer_each, item_costs};
use super::call::{Call, with_copies};
use super::enums::known;
use super::tensor::{Form, optional, required};
use super::{loss, pb};
use crate::error::{Error, Reason, Result};
use crate::loss::{Batch, Evaluation, Hessian, Loss, Reduction};
use crate::numeric::{Context, Cost, Dtype, Float};

impl Call for pb::EvaluateRequest {
    type Reply = pb::EvaluateResponse;

    fn cost(&self) -> Result<Cost> {
        let (loss, batch) = self.decode_domain()?;
        let inputs = [&self.prediction, &self.target, &self.weight, &self.vector, &self.group];
        Ok(with_copies(loss.cost(&batch)?, inputs, Form::of(&self.prediction) == Form::Listed))
    }

    fn answer(&self, context: &Context) -> Result<Self::Reply> {
        let (loss, batch) = self.decode_domain()?;
        let form = Form::of(&self.prediction);
        Ok(match batch.prediction.dtype() {
            Dtype::Float32 => encode(loss.evaluate::<f32>(&batch, context)?, form),
            _ => encode(loss.evaluate::<f64>(&batch, context)?, form),
        })
    }
}

impl Call for pb::EvaluateBatchRequest {
    type Reply = pb::EvaluateBatchResponse;

    fn cost(&self) -> Result<Cost> {
        Ok(with_copies(item_costs(&self.requests).sum(), [], true))
    }

    fn answer(&self, context: &Context) -> Result<Self::Reply> {
        Ok(pb::EvaluateBatchResponse {
            results: answer_each(&self.requests, context)?.into_iter().map(result).collect(),
        })
    }
}

pub(super) fn result(outcome: Outcome<pb::EvaluateResponse>) -> pb::EvaluateResult {
    use pb::evaluate_result::Outcome::{Error, Response};
    pb::EvaluateResult { outcome: Some(outcome.map_or_else(Error, Response)) }
}

impl pb::EvaluateRequest {
    fn decode_domain(&self) -> Result<(Loss, Batch<'_>)> {
        let loss = loss::with_kind("loss", &self.loss, loss::any)?;
        let batch = Batch {
            prediction: required("prediction", &self.prediction)?,
            target: optional("target", &self.target)?,
            weight: optional("weight", &self.weight)?,
            group: optional("group", &self.group)?,
            reduction: match known("reduction", "Reduction", self.reduction)? {
                pb::Reduction::Unspecified | pb::Reduction::Mean => Reduction::Mean,
                pb::Reduction::Sum => Reduction::Sum,
                pb::Reduction::None => Reduction::None,
            },
            gradient: self.gradient,
            hessian: match known("hessian", "Hessian", self.hessian)? {
                pb::Hessian::VectorProduct => {
                    Hessian::VectorProduct(required("vector", &self.vector)?)
                }
                _ if self.vector.is_some() => {
                    return Err(Error::new(
                        Reason::InvalidParameter,
                        "vector",
                        "is set, but only HESSIAN_VECTOR_PRODUCT uses it",
                    ));
                }
                pb::Hessian::Unspecified => Hessian::None,
                pb::Hessian::Diagonal => Hessian::Diagonal,
                pb::Hessian::Block => Hessian::Block,
            },
            skip_missing: self.skip_missing,
        };
        Ok((loss, batch))
    }
}

fn encode<T: Float>(evaluation: Evaluation<T>, form: Form) -> pb::EvaluateResponse {
    let groups = evaluation.groups.iter().map(|group| pb::GroupLoss {
        id: group.id,
        loss: group.loss,
        total_weight: group.total_weight,
    });
    pb::EvaluateResponse {
        loss: evaluation.loss,
        groups: groups.collect(),
        losses: evaluation.losses.map(|array| form.array(array)),
        gradient: evaluation.gradient.map(|array| form.array(array)),
        hessian: evaluation.hessian.map(|array| form.array(array)),
        total_weight: evaluation.total_weight,
        skipped: evaluation.skipped as u64,
    }
}
