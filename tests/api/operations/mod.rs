//! The server under overload, attack and shutdown, over real sockets.

mod access;
mod fairness;
mod grouped_streams;
mod http;
mod overload;
mod raw;
mod shutdown;
mod small_requests;
mod telemetry;

use lossd::grpc::pb;
use serde_json::json;

use crate::support::*;

/// Its request and its reply each take 8 bytes an element.
fn huber(elements: usize) -> pb::EvaluateRequest {
    let [prediction, target] =
        [0.5_f32, 0.0].map(|x| Some(pb::Tensor::raw(&[], vec![x; elements])));
    pb::EvaluateRequest {
        prediction,
        target,
        ..message(json!({"loss": {"huber": {}}, "gradient": true, "hessian": "HESSIAN_DIAGONAL"}))
    }
}

/// A small request whose work grows with the square of `steps`: minutes at 100,000.
fn warping(steps: usize) -> pb::EvaluateRequest {
    let series = Some(pb::Tensor::raw(&[1, steps], vec![0_u8; steps]));
    pb::EvaluateRequest {
        prediction: series.clone(),
        target: series,
        ..message(json!({"loss": {"soft_dtw": {}}}))
    }
}

fn endless() -> pb::EvaluateRequest {
    warping(200_000)
}

async fn check_health(
    channel: tonic::transport::Channel,
) -> Result<tonic_health::pb::health_check_response::ServingStatus, tonic::Status> {
    let reply = tonic_health::pb::health_client::HealthClient::new(channel)
        .check(tonic_health::pb::HealthCheckRequest::default())
        .await?;
    Ok(reply.into_inner().status())
}
