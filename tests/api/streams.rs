//! `EvaluateBatch` and `EvaluateStream`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use lossd::grpc::pb::{self, evaluate_result::Outcome};
use serde_json::json;

use crate::support::*;

/// Item `index` has the loss `index`. Sizes vary so that later items finish first, and 7 is bad.
fn item(index: usize) -> pb::EvaluateRequest {
    let length = if index.is_multiple_of(3) { 200_000 } else { 1 };
    let prediction =
        Some(pb::Tensor::raw(&[], vec![if index == 7 { f32::NAN } else { index as f32 }; length]));
    pb::EvaluateRequest {
        prediction,
        target: Some(pb::Tensor::raw(&[], vec![0_u8; length])),
        ..message(json!({"loss": {"absolute_error": {}}, "gradient": true}))
    }
}

fn assert_in_order(results: Vec<pb::EvaluateResult>, count: usize) {
    let outcomes = results.into_iter().map(|result| match result.outcome.unwrap() {
        Outcome::Response(response) => Ok(response.loss),
        Outcome::Error(error) => Err(tonic::Code::from(error.code)),
    });
    let wanted = (0..count)
        .map(|index| if index == 7 { Err(tonic::Code::InvalidArgument) } else { Ok(index as f64) });
    assert_eq!(outcomes.collect::<Vec<_>>(), wanted.collect::<Vec<_>>());
}

#[tokio::test]
async fn a_batch_keeps_its_order_and_a_bad_item_fails_alone() {
    let server = Server::start(&[]).await;
    let reply = server
        .losses()
        .evaluate_batch(pb::EvaluateBatchRequest { requests: (0..30).map(item).collect() })
        .await;
    assert_in_order(reply.unwrap().into_inner().results, 30);
}

#[tokio::test]
async fn a_stream_keeps_its_order_and_stops_taking_items_while_results_go_unread() {
    const COUNT: usize = 1_500;
    let (server, sent) = (Server::start(&[]).await, Arc::new(AtomicUsize::new(0)));
    let counter = sent.clone();
    let items = (0..COUNT).map(move |index| {
        counter.fetch_add(1, Ordering::Relaxed);
        pb::EvaluateStreamRequest { request: Some(item(index)) }
    });
    let mut stream =
        server.losses().evaluate_stream(tokio_stream::iter(items)).await.unwrap().into_inner();
    let mut taken = usize::MAX;
    while taken != sent.load(Ordering::Relaxed) {
        taken = sent.load(Ordering::Relaxed);
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
    assert!(taken < COUNT / 5, "{taken} items were taken");
    let mut results = Vec::new();
    while let Some(message) = stream.message().await.unwrap() {
        let mut result = message.result.unwrap();
        if let Some(Outcome::Response(response)) = &mut result.outcome {
            response.gradient = None;
        }
        results.push(result);
    }
    assert_in_order(results, COUNT);
}
