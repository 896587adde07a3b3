//! Budgets, limits, stalls and deadlines.

use lossd::grpc::pb;
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use super::raw::{EVALUATE, Raw, framed, prefix, status};
use super::{check_health, endless, huber};
use crate::support::*;

const MIB: usize = 1 << 20;
const STREAM: &str = "LossService/EvaluateStream";

#[track_caller]
fn assert_retry(status: &Status) {
    assert_eq!(
        (status.code(), reason(status).as_str()),
        (Code::ResourceExhausted, "OVERLOADED"),
        "{status}"
    );
    let delay = status.get_details_retry_info().unwrap().retry_delay.unwrap();
    assert_eq!(
        status.metadata().get("grpc-retry-pushback-ms").unwrap(),
        &delay.as_millis().to_string()
    );
}

#[track_caller]
fn assert_never(status: &Status, words: &str) {
    assert_eq!(
        (status.code(), reason(status).as_str()),
        (Code::ResourceExhausted, "LIMIT_EXCEEDED"),
        "{status}"
    );
    assert!(
        status.message().contains(words) && status.get_details_retry_info().is_none(),
        "{status}"
    );
}

#[tokio::test]
async fn a_full_budget_refuses_on_the_length_alone_but_never_health() {
    let server = Server::start(&["--memory-budget-mib=16"]).await;
    let raw = Raw::connect(&server.process).await;
    let holder = raw.send(EVALUATE, &[], prefix(8 * MIB), false).await;
    eventually("the charge", || server.process.budget_used() == 15.0 * MIB as f64).await;
    for method in [EVALUATE, STREAM, "FitService/FitStream"] {
        let (response, _body) = raw.send(method, &[], prefix(MIB), false).await;
        assert_retry(&status(response).await);
    }
    check_health(server.channel()).await.unwrap();
    assert_eq!(server.process.metric("lossd_calls_shed_total", &[]), 3.0);
    drop(holder);
    eventually("the release", || server.process.budget_used() == 0.0).await;
    server.evaluate(huber(500_000)).await.unwrap();
}

#[tokio::test]
async fn of_many_large_calls_at_once_each_is_served_or_told_to_retry() {
    let server = Server::start(&["--memory-budget-mib=64"]).await;
    let request = huber(MIB);
    let outcomes =
        futures_util::future::join_all((0..40).map(|_| server.evaluate(request.clone()))).await;
    assert!(outcomes.iter().any(Result::is_ok) && outcomes.iter().any(Result::is_err));
    outcomes.iter().for_each(|outcome| {
        outcome.as_ref().map_or_else(assert_retry, |reply| assert_eq!(reply.loss, 0.125))
    });
    eventually("the release", || server.process.budget_used() == 0.0).await;
}

#[tokio::test]
async fn what_could_never_fit_says_so_and_names_the_flag() {
    let server =
        Server::start(&["--memory-budget-mib=16", "--max-message-mib=12", "--max-work-seconds=5"])
            .await;
    assert_never(&server.evaluate(huber(2 * MIB)).await.unwrap_err(), "--max-message-mib");
    assert_never(&server.evaluate(huber(MIB + 1_000)).await.unwrap_err(), "--memory-budget-mib");
    assert_never(&server.evaluate(endless()).await.unwrap_err(), "--max-work-seconds");
    let upload = [
        json!({"header": {"rows": 4_000_000_000_u32}}),
        json!({"chunk": {"target": {"values": [1]}}}),
    ]
    .map(message::<pb::FitStreamRequest>);
    let mut events =
        server.fits().fit_stream(tokio_stream::iter(upload)).await.unwrap().into_inner();
    assert_never(&events.message().await.unwrap_err(), "--memory-budget-mib");
}

#[tokio::test]
async fn messages_that_would_swell_are_refused_before_they_are_decoded() {
    let server = Server::start(&[]).await;
    assert_never(
        &server
            .call("/lossd.v1.LossService/EvaluateBatch", [0x0a, 0].repeat(2_000_000))
            .await
            .unwrap_err(),
        "50000 items",
    );
    let nest = |inner: Vec<u8>, key: &[u8]| {
        let mut outer = key.to_vec();
        prost::encode_length_delimiter(inner.len(), &mut outer).unwrap();
        [outer, inner].concat()
    };
    let long_shape = nest(nest(vec![1; 1_000_000], &[0x0a]), &[0x12]);
    // A loss, in a term, in a weighted sum, and so on.
    let deep_sum = nest(
        (0..3_000)
            .fold(Vec::new(), |loss, _| nest(nest(nest(loss, &[0x12]), &[0x0a]), &[0xa2, 0x03])),
        &[0x0a],
    );
    for (bytes, field) in [
        (long_shape, "prediction.shape"),
        (deep_sum, "loss.weighted_sum.terms[0].loss.weighted_sum"),
    ] {
        let status = server.call("/lossd.v1.LossService/Evaluate", bytes).await.unwrap_err();
        assert!(
            status.code() == Code::InvalidArgument && blamed(&status).starts_with(field),
            "{status}"
        );
    }
}

#[tokio::test]
async fn a_body_that_is_not_one_plain_message_is_malformed() {
    let process = Process::start(&[], &[]);
    let (raw, message) = (Raw::connect(&process).await, framed(&huber(4)));
    let compressed = [&[1], &message[1..]].concat();
    for body in [
        message.repeat(2),
        compressed,
        message[..20].to_vec(),
        Vec::new(),
        [prefix(2), vec![0x12, 0x7f]].concat(),
    ] {
        let status = status(raw.send(EVALUATE, &[], body, true).await.0).await;
        assert_eq!(
            (status.code(), reason(&status).as_str()),
            (Code::InvalidArgument, "MALFORMED_MESSAGE"),
            "{status}"
        );
    }
}

#[tokio::test]
async fn a_peer_that_stalls_while_sending_or_reading_loses_its_share() {
    let process = Process::start(&["--stall-timeout-seconds=1"], &[]);
    let raw = Raw::connect(&process).await;
    let header = framed(&message::<pb::FitStreamRequest>(json!({"header": {"rows": 9}})));
    let stalled = [
        raw.send(EVALUATE, &[], prefix(MIB), false).await,
        raw.send("FitService/FitStream", &[], header, false).await,
    ];
    for (response, _body) in stalled {
        assert_eq!(reason(&status(response).await), "STALLED");
    }

    let _unread = raw.send(EVALUATE, &[], framed(&huber(MIB)), true).await.0.await.unwrap();
    assert!(process.budget_used() >= 8.0 * MIB as f64, "an unsent reply is counted");
    eventually("the release", || process.budget_used() == 0.0).await;
}

#[tokio::test]
async fn a_full_queue_refuses_at_once_while_short_calls_go_on() {
    let server = Server::start(&["--threads=1", "--max-queue=1"]).await;
    let raw = Raw::connect(&server.process).await;
    let long = [
        raw.send(EVALUATE, &[], framed(&endless()), true).await,
        raw.send(EVALUATE, &[], framed(&endless()), true).await,
    ];
    eventually("the queueing", || server.process.metric("lossd_queue_depth", &[]) == 1.0).await;
    assert_retry(&server.evaluate(endless()).await.unwrap_err());
    for elements in [16, 200_000] {
        server.evaluate(huber(elements)).await.unwrap();
    }
    // The lease is the running job's, so its return shows that the job has stopped.
    drop(long);
    eventually("the cancellation", || server.process.budget_used() == 0.0).await;
    assert_eq!(server.process.metric("grpc_server_handled_total", &["Evaluate", "Canceled"]), 2.0);
}

#[tokio::test]
async fn a_deadline_ends_a_call_or_a_stream_and_stops_its_work() {
    let process = Process::start(&[], &[]);
    let raw = Raw::connect(&process).await;
    let item = pb::EvaluateStreamRequest { request: Some(endless()) };
    for (method, body, end) in
        [(EVALUATE, framed(&endless()), true), (STREAM, framed(&item), false)]
    {
        let (response, _body) = raw.send(method, &[("grpc-timeout", "300m")], body, end).await;
        assert_eq!(status(response).await.code(), Code::DeadlineExceeded, "{method}");
        eventually("the stop", || process.budget_used() == 0.0).await;
    }
    assert_eq!(process.metric("grpc_server_handled_total", &["DeadlineExceeded"]), 2.0);
}

#[tokio::test]
async fn a_cancelled_upload_is_never_fitted() {
    let process = Process::start(&[], &[]);
    let upload =
        [json!({"header": {"rows": 9}}), json!({"chunk": {"target": {"values": [1, 5, 2, 7]}}})]
            .map(|json| framed(&message::<pb::FitStreamRequest>(json)));
    let (response, mut body) = Raw::connect(&process)
        .await
        .send("FitService/FitStream", &[], upload.concat(), false)
        .await;
    response.await.unwrap().body_mut().data().await.unwrap().unwrap();
    body.send_reset(h2::Reason::CANCEL);
    eventually("the end", || {
        process.metric("grpc_server_handled_total", &["FitStream"]) == 1.0
            && process.budget_used() == 0.0
    })
    .await;
    assert_eq!(
        process.metric("lossd_fit_iterations_total", &[])
            + process.metric("grpc_server_handled_total", &["OK"]),
        0.0
    );
}

#[tokio::test]
async fn streams_and_connections_are_capped_and_a_silent_one_is_closed() {
    let process = Process::start(
        &["--max-streams=7", "--max-connections=2", "--stall-timeout-seconds=0.5"],
        &[],
    );
    let raw = Raw::connect(&process).await;
    eventually("the settings", || raw.0.current_max_send_streams() == 7).await;
    let call = async |raw: &Raw| {
        status(raw.send(EVALUATE, &[], framed(&huber(4)), true).await.0).await.code()
    };
    let mut silent = TcpStream::connect(process.logged("grpc")).await.unwrap();
    drop(silent.read_to_end(&mut Vec::new()).await);
    let second = Raw::connect(&process).await;
    assert_eq!([call(&raw).await, call(&second).await], [Code::Ok; 2]);
    let mut third = TcpStream::connect(process.logged("grpc")).await.unwrap();
    assert_eq!(third.read_to_end(&mut Vec::new()).await.unwrap(), 0);
    assert_eq!(call(&raw).await, Code::Ok);
}

#[tokio::test]
async fn calls_abandoned_while_the_server_is_paused_do_not_cost_their_connection() {
    let server = Server::start(&[]).await;
    let list = async || server.losses().list_losses(pb::ListLossesRequest {}).await;
    list().await.unwrap();
    server.process.signal("-STOP");
    let patience = std::time::Duration::from_millis(200);
    futures_util::future::join_all((0..100).map(|_| tokio::time::timeout(patience, list()))).await;
    let resume = async {
        tokio::time::sleep(patience).await;
        server.process.signal("-CONT");
    };
    tokio::join!(list(), resume).0.unwrap();
    assert!(!server.process.log().contains("WARN"), "{}", server.process.log());
}

#[tokio::test]
async fn a_call_cancelled_while_sending_is_no_fault_of_the_server() {
    let server = Process::start(&[], &[]);
    let raw = Raw::connect(&server).await;
    let (_reply, mut body) = raw.send(EVALUATE, &[], prefix(100), false).await;
    eventually("admission", || server.budget_used() > 0.0).await;
    body.send_reset(h2::Reason::CANCEL);
    let ended = |labels| server.metric("grpc_server_handled_total", labels);
    eventually("the end", || ended(&[]) == 1.0).await;
    assert_eq!(ended(&["Canceled"]), 1.0);
}
