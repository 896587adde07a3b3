//! No caller keeps another from a thread, from memory or from a connection.

use std::time::Duration;

use lossd::grpc::{Client, pb};
use serde_json::json;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tonic::Status;

use super::raw::{EVALUATE, Raw, framed, status};
use super::{check_health, endless, huber};
use crate::support::*;

fn random_fit(settings: serde_json::Value, rows: usize, width: usize) -> pb::FitRequest {
    let rng = &mut seeded(1);
    pb::FitRequest {
        features: Some(pb::Tensor::raw(&[rows, width], normals(rng, rows * width))),
        target: Some(pb::Tensor::raw(&[rows], normals(rng, rows))),
        ..message(settings)
    }
}

#[tokio::test]
async fn a_fit_does_not_wait_for_a_long_job() {
    let server = Server::start(&["--threads=1"]).await;
    let _long =
        Raw::connect(&server.process).await.send(EVALUATE, &[], framed(&endless()), true).await;
    eventually("the long job", || server.process.budget_used() > 0.0).await;
    server.fits().fit(random_fit(json!({}), 20_000, 10)).await.unwrap();
    assert_eq!(server.process.metric("grpc_server_handled_total", &["Evaluate"]), 0.0);
}

#[tokio::test]
async fn cheap_subset_fits_all_find_room_in_the_queue() {
    let server = Server::start(&["--threads=1"]).await;
    let settings = json!({"penalized": {"loss": {"squared_error": {}}, "max_nonzero": 2}});
    let call = async |_| server.fits().fit(random_fit(settings.clone(), 30, 6)).await.unwrap();
    futures_util::future::join_all((0..100).map(call)).await;
}

#[tokio::test]
async fn a_fit_that_outgrows_the_budget_is_refused_and_its_like_that_does_not_is_served() {
    let server = Server::start(&["--memory-budget-mib=8"]).await;
    let lasso = async |l1: f64| {
        let settings = json!({"penalized": {"loss": {"squared_error": {}}, "l1": l1}});
        server.fits().fit(random_fit(settings, 500, 400)).await
    };
    lasso(0.1).await.unwrap();
    assert_eq!(reason(&lasso(1e-4).await.unwrap_err()), "LIMIT_EXCEEDED");
    eventually("the release", || server.process.budget_used() == 0.0).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn large_fits_of_mixed_kinds_stay_within_half_as_much_again_as_the_budget() {
    let server = Server::start(&["--memory-budget-mib=128"]).await;
    let lasso = json!({"penalized": {"loss": {"squared_error": {}}, "l1": 0.05}});
    let subset = json!({"penalized": {"loss": {"squared_error": {}}, "max_nonzero": 1}});
    let requests = [
        random_fit(json!({}), 50_000, 20),
        random_fit(json!({"m": {}}), 150_000, 20),
        random_fit(json!({"m": {}}), 20_000, 100),
        random_fit(json!({"quantile": {}}), 50_000, 30),
        random_fit(json!({"isotonic": {}}), 200_000, 1),
        random_fit(lasso, 1_000, 2_000),
        random_fit(subset, 60_000, 10),
    ];
    let (server, before) = (&server, server.process.peak_bytes());
    let callers = requests.map(|request| async move {
        for _ in 0..3 {
            while let Err(status) = server.fits().fit(request.clone()).await {
                assert_eq!(reason(&status), "OVERLOADED");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    });
    futures_util::future::join_all(callers).await;
    let grown = (server.process.peak_bytes() - before) >> 20;
    assert!(grown < 192, "{grown} MiB");
}

/// Sends `chunks` of 2,000 rows by 20.
async fn upload(server: &Server, chunks: usize) -> Result<(), Status> {
    let pb::FitRequest { features, target, .. } = random_fit(json!({}), 2_000, 20);
    let chunk = pb::fit_stream_request::Part::Chunk(pb::FitChunk {
        features,
        target,
        ..Default::default()
    });
    let mut messages = vec![pb::FitStreamRequest { part: Some(chunk) }; chunks];
    messages.insert(0, message(json!({"header": {"rows": 2_000 * chunks, "request": {"m": {}}}})));
    let mut events = server.fits().fit_stream(tokio_stream::iter(messages)).await?.into_inner();
    while events.message().await?.is_some() {}
    Ok(())
}

#[tokio::test]
async fn a_lone_upload_of_any_size_is_served_or_refused_for_good() {
    let server = Server::start(&["--memory-budget-mib=16"]).await;
    let mut outcomes = Vec::new();
    for chunks in 8..26 {
        outcomes.push(
            upload(&server, chunks).await.map_or_else(|status| reason(&status), |()| "OK".into()),
        );
        eventually("the release", || server.process.budget_used() == 0.0).await;
    }
    outcomes.dedup();
    assert_eq!(outcomes, ["OK", "LIMIT_EXCEEDED"]);
}

#[tokio::test]
async fn an_upload_that_trickles_whole_messages_loses_its_memory() {
    let process = Process::start(&["--stall-timeout-seconds=1"], &[]);
    let part = |json| framed(&message::<pb::FitStreamRequest>(json));
    let header = part(json!({"header": {"rows": 100_000}}));
    let (response, mut body) =
        Raw::connect(&process).await.send("FitService/FitStream", &[], header, false).await;
    let row = part(json!({"chunk": {"target": {"values": [1]}}}));
    let trickle = async {
        for _ in 0..300 {
            drop(body.send_data(row.clone().into(), false));
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::select! {
        status = status(response) => assert_eq!(reason(&status), "STALLED"),
        () = trickle => panic!("it was never stopped"),
    }
    eventually("the release", || process.budget_used() == 0.0).await;
}

#[tokio::test]
async fn strangers_give_up_their_places_on_every_port_and_callers_keep_theirs() {
    let flags =
        ["--max-connections=4", "--health-listen=127.0.0.1:0", "--stall-timeout-seconds=600"];
    let server = Server::start_with(&flags, &[("LOSSD_TOKEN", "secret")]).await;
    let caller = Client::clone(&server).with_token("secret").unwrap();
    caller.evaluate(huber(4)).await.unwrap();
    let mut strangers = Vec::new();
    for port in ["grpc", "metrics", "health"] {
        let mut oldest = TcpStream::connect(server.process.logged(port)).await.unwrap();
        for _ in 0..40 {
            strangers.push(TcpStream::connect(server.process.logged(port)).await.unwrap());
        }
        let closed =
            tokio::time::timeout(Duration::from_secs(60), oldest.read_to_end(&mut Vec::new()))
                .await
                .is_ok();
        assert!(closed, "{port}");
    }
    let newcomer = Client::connect(server.process.endpoint("http")).await.unwrap();
    let clients = [newcomer.with_token("secret").unwrap(), caller];
    for client in &clients {
        client.evaluate(huber(4)).await.unwrap();
    }
    assert_eq!(server.process.metric("lossd_connections", &[]), 4.0);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn streams_that_never_read_do_not_each_fill_a_window() {
    let process = Process::start(&["--memory-budget-mib=32"], &[]);
    let item = framed(&pb::EvaluateStreamRequest { request: Some(huber(4_000)) });
    let (flood, before) = (bytes::Bytes::from(item.repeat(300)), process.peak_bytes());
    let mut streams = Vec::new();
    for _ in 0..24 {
        let (response, mut body) = Raw::connect(&process)
            .await
            .send("LossService/EvaluateStream", &[], Vec::new(), false)
            .await;
        body.send_data(flood.clone(), false).unwrap();
        streams.push((response, body));
    }
    tokio::time::sleep(Duration::from_secs(2)).await;
    // Their windows come to 192 MiB.
    let grown = (process.peak_bytes() - before) >> 20;
    assert!(grown < 80, "{grown} MiB");
    check_health(process.endpoint("http").connect().await.unwrap()).await.unwrap();
}
