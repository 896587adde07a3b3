//! Building requests and reading replies.

use lossd::grpc::{Call, descriptors, pb};
use lossd::numeric::Context;
use prost::{Message, Name};
use prost_reflect::{DynamicMessage, MessageDescriptor};
use serde_json::Value;
use tonic::Status;
use tonic_types::StatusExt;

/// A message from its proto3 JSON.
pub fn message<M: Name + Default>(json: Value) -> M {
    let descriptor = descriptors().get_message_by_name(&M::full_name()).unwrap();
    DynamicMessage::deserialize(descriptor, json).unwrap().transcode_to().unwrap()
}

/// The encoded request of a `method` such as "FitService/Fit", and the type of its reply.
pub fn dynamic_request(method: &str, json: Value) -> (Vec<u8>, MessageDescriptor) {
    let (service, name) = method.split_once('/').unwrap();
    let service = descriptors().get_service_by_name(&format!("lossd.v1.{service}")).unwrap();
    let method = service.methods().find(|own| own.name() == name).unwrap();
    (DynamicMessage::deserialize(method.input(), json).unwrap().encode_to_vec(), method.output())
}

pub fn column(values: &[f64]) -> Option<pb::Tensor> {
    Some(pb::Tensor::listed(&[values.len()], values.to_vec()))
}

pub fn shape(tensor: &Option<pb::Tensor>) -> Vec<usize> {
    tensor.as_ref().unwrap().view().unwrap().shape().to_vec()
}

/// The elements of a float tensor in either form; none if it is unset.
pub fn values(tensor: &Option<pb::Tensor>) -> Vec<f64> {
    let Some(tensor) = tensor else { return Vec::new() };
    match tensor.dtype() {
        pb::Dtype::Unspecified => tensor.values.clone(),
        pb::Dtype::Float32 => {
            tensor.data.as_chunks().0.iter().map(|&b| f32::from_le_bytes(b).into()).collect()
        }
        pb::Dtype::Float64 => {
            tensor.data.as_chunks().0.iter().map(|&b| f64::from_le_bytes(b)).collect()
        }
        pb::Dtype::Float16 => {
            tensor.data.as_chunks().0.iter().map(|&b| half::f16::from_le_bytes(b).into()).collect()
        }
        pb::Dtype::Bfloat16 => {
            tensor.data.as_chunks().0.iter().map(|&b| half::bf16::from_le_bytes(b).into()).collect()
        }
        other => panic!("a reply holds {other:?}"),
    }
}

/// The same request with its float tensors as raw float32.
pub fn in_float32(request: &pb::EvaluateRequest) -> pb::EvaluateRequest {
    let mut request = request.clone();
    let tensors =
        [&mut request.prediction, &mut request.target, &mut request.weight, &mut request.vector];
    for tensor in tensors.into_iter().flatten() {
        let shape: Vec<_> = tensor.shape.iter().map(|&axis| axis as usize).collect();
        *tensor = pb::Tensor::raw(&shape, tensor.values.iter().map(|&x| x as f32).collect());
    }
    request
}

#[track_caller]
pub fn evaluate(request: &pb::EvaluateRequest) -> pb::EvaluateResponse {
    request
        .answer(&Context::default())
        .unwrap_or_else(|error| panic!("{:?}: {error}", request.loss))
}

#[track_caller]
pub fn fit(request: &pb::FitRequest) -> pb::FitResponse {
    request
        .answer(&Context::default())
        .unwrap_or_else(|error| panic!("{:?}: {error}", request.estimator))
}

/// The intercept, then the coefficients.
pub fn parameters(reply: &pb::FitResponse) -> Vec<f64> {
    let model = reply.model.as_ref().unwrap();
    [&[model.intercept][..], &model.coefficients].concat()
}

/// The reasons of a fit's warnings.
pub fn concerns(reply: &pb::FitResponse) -> Vec<&str> {
    reply.warnings.iter().map(|warning| &*warning.reason).collect()
}

/// The path in a refusal's `BadRequest`.
pub fn blamed(status: &Status) -> String {
    status
        .get_details_bad_request()
        .map(|bad| bad.field_violations[0].field.clone())
        .unwrap_or_default()
}

pub fn reason(status: &Status) -> String {
    status.get_details_error_info().map(|info| info.reason).unwrap_or_default()
}

/// The JSON of a table's column of numbers.
pub fn numbers_named(name: &str, values: &[f64]) -> Value {
    serde_json::json!({"name": name, "numbers": {"values": values}})
}

/// The JSON of a table's column of labels.
pub fn labels_named(name: &str, values: impl IntoIterator<Item = impl ToString>) -> Value {
    let values: Vec<_> = values.into_iter().map(|label| label.to_string()).collect();
    serde_json::json!({"name": name, "labels": {"values": values}})
}

pub fn formula_request(formula: &str, columns: &[Value]) -> pb::FitRequest {
    message(serde_json::json!({"formula": formula, "table": {"columns": columns}}))
}

/// The field that a call's refusal blames, with its place there, and the whole message.
#[track_caller]
pub fn refusal<C: Call + Clone>(request: &C) -> (String, String) {
    let error = request.answer(&Context::default()).err().expect("it was answered");
    (error.field().unwrap_or_default().to_owned(), error.to_string())
}

/// The intercept and then the coefficients of each class, or else of the model.
pub fn planes(reply: &pb::FitResponse) -> Vec<Vec<f64>> {
    match &reply.model.as_ref().unwrap().classes[..] {
        [] => vec![parameters(reply)],
        classes => {
            classes.iter().map(|own| [&[own.intercept][..], &own.coefficients].concat()).collect()
        }
    }
}
