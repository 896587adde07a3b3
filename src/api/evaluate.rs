//! `Evaluate` and `EvaluateBatch`: a request to a batch, and an evaluation to its reply.

use half::{bf16, f16};
use itertools::Itertools;

use super::call::{Answer, Call, Job, Work};
use super::enums::known;
use super::tensor::{Form, decoded_bytes, optional, required};
use super::{batch, loss, pb, rpc};
use crate::error::{Error, Reason, Result};
use crate::loss::{Batch, Evaluation, GroupLosses, Hessian, Loss, Reduction};
use crate::numeric::{Cost, Dtype, Element, Float};

impl Call for pb::EvaluateRequest {
    type Reply = pb::EvaluateResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        let loss = loss::with_kind("loss", &self.loss, loss::any)?;
        self.into_job(loss)
    }
}

impl pb::EvaluateRequest {
    fn into_job(self, loss: Loss) -> Result<Job<pb::EvaluateResponse>> {
        let form = Form::of(&self.prediction);
        let column_major = self.prediction.as_ref().is_some_and(|given| given.column_major);
        let encoding = ReplyFormat { form, column_major, group_tensors: self.group_tensors };
        let decoded = decoded_bytes([
            &self.prediction,
            &self.target,
            &self.weight,
            &self.vector,
            &self.group,
        ]);
        let batch = self.into_batch()?;
        let cost = loss.cost(&batch)?;
        // Results in the `values` form are encoded into a copy.
        let copies = if form == Form::Listed { 2.0 } else { 1.0 };
        Ok(Job::new(Cost { bytes: decoded + copies * cost.bytes, ..cost }, move |context| {
            let reply = match batch.prediction.dtype() {
                Dtype::Float16 => encoding.reply::<f32, f16>(loss.as_it_lies(&batch, context)?),
                Dtype::Bfloat16 => encoding.reply::<f32, bf16>(loss.as_it_lies(&batch, context)?),
                Dtype::Float32 => encoding.reply::<f32, f32>(loss.as_it_lies(&batch, context)?),
                _ => encoding.reply::<f64, f64>(loss.as_it_lies(&batch, context)?),
            };
            Ok(Answer::new(reply, [Work::Elements(loss.name(), batch.prediction.len())]))
        }))
    }
}

impl Call for pb::EvaluateBatchRequest {
    type Reply = pb::EvaluateBatchResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        // Items that follow each other with one loss share it, so a written one is compiled once.
        let mut last: Option<(Option<pb::Loss>, Result<Loss>)> = None;
        let items = self.requests.into_iter().map(|mut request| {
            let message = request.loss.take();
            last.take_if(|(known, _)| *known != message);
            let (_, loss) = last.get_or_insert_with(|| {
                let loss = loss::with_kind("loss", &message, loss::any);
                (message, loss)
            });
            request.into_job(loss.clone()?)
        });
        let items = items.collect_vec();
        let cost = batch::cost(&items, |job| job.cost().into());
        // The results are encoded into a copy.
        Ok(Job::new(Cost { bytes: 2.0 * cost.bytes, ..cost }, move |context| {
            let answer = batch::answer(&items, context, |job| job.run(context))?;
            Ok(answer.map(|results| pb::EvaluateBatchResponse { results }))
        }))
    }
}

impl From<Result<pb::EvaluateResponse, rpc::Status>> for pb::EvaluateResult {
    fn from(outcome: Result<pb::EvaluateResponse, rpc::Status>) -> Self {
        use pb::evaluate_result::Outcome::{Error, Response};
        Self { outcome: Some(outcome.map_or_else(Error, Response)) }
    }
}

impl pb::EvaluateRequest {
    fn into_batch(self) -> Result<Batch<'static>> {
        Ok(Batch {
            prediction: required("prediction", self.prediction)?,
            target: optional("target", self.target)?,
            weight: optional("weight", self.weight)?,
            group: optional("group", self.group)?,
            reduction: match known("reduction", "Reduction", self.reduction)? {
                pb::Reduction::Unspecified | pb::Reduction::Mean => Reduction::Mean,
                pb::Reduction::Sum => Reduction::Sum,
                pb::Reduction::None => Reduction::None,
            },
            gradient: self.gradient,
            gradient_scale: self.gradient_scale.unwrap_or(1.0),
            hessian: match known("hessian", "Hessian", self.hessian)? {
                pb::Hessian::VectorProduct => {
                    Hessian::VectorProduct(required("vector", self.vector)?)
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
        })
    }
}

/// How the caller wants its reply written.
#[derive(Clone, Copy)]
struct ReplyFormat {
    form: Form,
    column_major: bool,
    group_tensors: bool,
}

impl ReplyFormat {
    fn reply<T: Float, D: Element>(self, evaluation: Evaluation<T, D>) -> pb::EvaluateResponse {
        let derivative = |array| self.form.array_as_it_lies(array, self.column_major);
        pb::EvaluateResponse {
            loss: evaluation.loss,
            losses: evaluation
                .losses
                .map(|array| self.form.array_as_it_lies(array, self.column_major)),
            gradient: evaluation.gradient.map(derivative),
            hessian: evaluation.hessian.map(derivative),
            total_weight: evaluation.total_weight,
            skipped: evaluation.skipped as u64,
            ..self.groups(evaluation.groups)
        }
    }

    fn groups(self, groups: GroupLosses) -> pb::EvaluateResponse {
        if !self.group_tensors || groups.ids.is_empty() {
            let each = groups.iter().map(|group| pb::GroupLoss {
                id: group.id,
                loss: group.loss,
                total_weight: group.total_weight,
            });
            return pb::EvaluateResponse { groups: each.collect(), ..Default::default() };
        }
        pb::EvaluateResponse {
            group_ids: Some(pb::Tensor::raw(&[groups.ids.len()], groups.ids)),
            group_losses: Some(Form::Raw.column(groups.losses)),
            group_weights: Some(Form::Raw.column(groups.total_weights)),
            ..Default::default()
        }
    }
}
