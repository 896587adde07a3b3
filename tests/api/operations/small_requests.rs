//! A small request costs little until it is admitted, and no more than its budget after.

use lossd::grpc::pb;
use prost::Message;
use serde_json::{Value, json};
use tonic::Status;

use super::raw::{Raw, framed, status};
use crate::support::*;

fn on_table(formula: &str, rows: usize, names: &[&str], settings: Value) -> pb::FitRequest {
    let rng = &mut seeded(1);
    let columns: Vec<_> =
        names.iter().map(|name| numbers_named(name, &normals(rng, rows))).collect();
    let pb::FitRequest { formula, table, .. } = formula_request(formula, &columns);
    pb::FitRequest { formula, table, ..message(settings) }
}

fn batch(common: pb::FitRequest, items: usize) -> pb::FitBatchRequest {
    pb::FitBatchRequest { common: Some(common), requests: vec![Default::default(); items] }
}

#[track_caller]
fn assert_past_limit(status: &Status, words: &str) {
    assert!(reason(status) == "LIMIT_EXCEEDED" && status.message().contains(words), "{status:?}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn what_is_sent_once_and_would_be_copied_many_times_is_refused_before_it_is() {
    let server = Server::start(&["--memory-budget-mib=128"]).await;
    let long = "p".repeat(16_000);
    let curve = json!({"curve": {"start": {&long: 1}, "lower": {&long: 0}, "upper": {&long: 2}}});
    let common = on_table(&format!("y ~ {long} * x"), 12, &["x", "y"], curve);
    let refusal = server.fits().fit_batch(batch(common, 20_000)).await.unwrap_err();
    assert_past_limit(&refusal, "--memory-budget-mib");

    let taus: Vec<_> = (1..100).map(|step| f64::from(step) / 100.0).collect();
    let (names, settings) = (["y", "t", &"x".repeat(100_000)], json!({"quantile": {"taus": taus}}));
    let request = on_table("y ~ .:fourier(t, 1, 20) - t:fourier(t, 1, 20)", 200, &names, settings);
    assert_past_limit(&server.fits().fit(request).await.unwrap_err(), "--memory-budget-mib");
    assert!(server.process.peak_bytes() < 192 << 20, "{}", server.process.peak_bytes());
}

#[tokio::test]
async fn a_message_is_charged_for_its_decoded_form_while_its_stream_stays_open() {
    let server = Server::start(&["--memory-budget-mib=128"]).await;
    let (raw, request) = (Raw::connect(&server.process).await, batch(Default::default(), 20_000));
    let _open = raw.send("FitService/FitBatch", &[], framed(&request), false).await;
    let structs = (20_000 * size_of::<pb::FitRequest>()) as f64;
    assert!(structs > 100.0 * request.encoded_len() as f64);
    eventually("the charge", || server.process.budget_used() >= structs).await;
    let (second, _body) = raw.send("FitService/FitBatch", &[], framed(&request), false).await;
    assert_eq!(reason(&status(second).await), "OVERLOADED");
    assert_eq!(server.process.metric("lossd_calls_shed_total", &[]), 1.0);
}

#[tokio::test]
async fn a_common_fold_is_not_read_for_each_item_before_admission() {
    let server = Server::start(&["--max-work-seconds=5"]).await;
    let ids = Some(pb::Tensor::raw(&[], (0..2_000_000).map(|row| (row % 5) as u8).collect()));
    let mut penalized: pb::PenalizedEstimator = message(json!({"loss": {"squared_error": {}}}));
    penalized.cross_validation =
        Some(pb::CrossValidation { fold: ids.clone(), ..Default::default() });
    let estimator = Some(pb::fit_request::Estimator::Penalized(penalized));
    let common =
        pb::FitRequest { features: ids.clone(), target: ids, estimator, ..Default::default() };
    // To read them for each item would take many minutes.
    let call = async { server.fits().fit_batch(batch(common, 50_000)).await };
    let refusal = tokio::time::timeout(std::time::Duration::from_secs(30), call).await.unwrap();
    assert_past_limit(&refusal.unwrap_err(), "would take about");
}

#[tokio::test]
async fn the_limit_on_work_holds_for_what_a_formula_expands_to() {
    let server = Server::start(&["--max-work-seconds=2"]).await;
    let splines = |df| on_table(&format!("y ~ ns(x, df = {df})"), 3_000, &["x", "y"], json!({}));
    server.fits().fit(splines(3)).await.unwrap();
    assert_past_limit(&server.fits().fit(splines(1_000)).await.unwrap_err(), "would take about");

    let levels = labels_named("g", (0..3_000).map(|row| row % 200));
    let factor = formula_request("y ~ g", &[numbers_named("y", &[0.0; 3_000]), levels]);
    let refusal = server.fits().fit_batch(batch(factor, 100)).await.unwrap_err();
    assert_past_limit(&refusal, "would take about");
    // Each was refused before any of it was fitted.
    let served = server.fits().fit(splines(3)).await.unwrap().into_inner().iterations;
    assert_eq!(server.process.metric("lossd_fit_iterations_total", &[]), f64::from(2 * served));
}

#[tokio::test]
async fn fits_that_expand_to_much_leave_the_pool_of_brief_jobs_at_once() {
    let server = Server::start(&["--threads=1"]).await;
    let (raw, heavy) = (
        Raw::connect(&server.process).await,
        on_table("y ~ ns(x, df = 200)", 1_000, &["x", "y"], json!({})),
    );
    let mut calls = Vec::new();
    for _ in 0..60 {
        calls.push(raw.send("FitService/Fit", &[], framed(&heavy), true).await);
    }
    eventually("the arrival", || {
        server.process.metric("grpc_server_msg_received_total", &[]) == 60.0
    })
    .await;
    // If each ran there for as long as it may, this would wait for twelve seconds.
    let mut brief = tonic::Request::new(on_table("y ~ x", 100, &["x", "y"], json!({})));
    brief.set_timeout(std::time::Duration::from_secs(6));
    server.fits().fit(brief).await.unwrap();
}

#[tokio::test]
async fn a_prediction_is_costed_with_its_expressions() {
    let server = Server::start(&["--max-work-seconds=1"]).await;
    let formula = format!("y ~ I({})", ["sin(x)"; 2_000].join("+"));
    let model = fit(&on_table(&formula, 20, &["x", "y"], json!({}))).model;
    let table = on_table("", 100_000, &["x"], json!({})).table;
    let request = pb::PredictRequest { model, table, ..Default::default() };
    assert_past_limit(&server.fits().predict(request).await.unwrap_err(), "would take about");
}
