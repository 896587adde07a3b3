//! SIGTERM, and the age of connections.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tonic::Code;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use super::raw::{EVALUATE, Raw, framed, status};
use super::{check_health, endless, huber};
use crate::support::*;

#[tokio::test]
async fn sigterm_turns_health_off_takes_calls_for_the_delay_and_finishes_those_in_flight() {
    // The drain deadline is beyond the tests' patience, so neither a watch nor silence may wait for it.
    let mut server = Server::start(&["--shutdown-delay-seconds=2", "--drain-seconds=600"]).await;
    let mut watch = HealthClient::new(server.channel())
        .watch(HealthCheckRequest::default())
        .await
        .unwrap()
        .into_inner();
    assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::Serving);
    let _silent = tokio::net::TcpStream::connect(server.process.logged("grpc")).await.unwrap();
    let request = framed(&huber(1_000));
    let (response, mut body) = Raw::connect(&server.process)
        .await
        .send(EVALUATE, &[], request[..100].to_vec(), false)
        .await;

    server.process.terminate();
    assert_eq!(watch.message().await.unwrap().unwrap().status(), ServingStatus::NotServing);
    let newcomer = lossd::grpc::Client::connect(server.process.endpoint("http")).await.unwrap();
    newcomer.evaluate(huber(4)).await.unwrap();
    assert_eq!(check_health(newcomer.channel()).await.unwrap(), ServingStatus::NotServing);

    assert_eq!(watch.message().await.unwrap_err().code(), Code::Unavailable);
    body.send_data(request[100..].to_vec().into(), true).unwrap();
    assert_eq!(status(response).await.code(), Code::Ok);
    assert!(server.process.exit_status().await.success());
}

#[tokio::test]
async fn the_drain_ends_at_its_deadline_whatever_is_running() {
    let mut process = Process::start(&["--drain-seconds=0.5"], &[]);
    let _call = Raw::connect(&process).await.send(EVALUATE, &[], framed(&endless()), true).await;
    eventually("the call", || process.budget_used() > 0.0).await;
    process.terminate();
    assert!(process.exit_status().await.success());
}

#[tokio::test]
async fn an_old_connection_is_asked_to_leave_and_its_call_still_finishes() {
    let process = Process::start(&["--max-connection-age-seconds=0.3"], &[]);
    let (raw, request) = (Raw::connect(&process).await, framed(&huber(1_000)));
    let (response, mut body) = raw.send(EVALUATE, &[], request[..100].to_vec(), false).await;
    raw.goaway().await;
    body.send_data(request[100..].to_vec().into(), true).unwrap();
    assert_eq!(status(response).await.code(), Code::Ok);
}

/// A connection with large windows, over a link of about 4 MB a second from the server.
async fn over_slow_link(process: &Process) -> Raw {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(1 << 16).unwrap();
    let socket = socket.connect(process.logged("grpc").parse().unwrap()).await.unwrap();
    let (near, far) = tokio::io::duplex(1 << 16);
    let ((mut from_server, mut to_server), (mut from_client, mut to_client)) =
        (socket.into_split(), tokio::io::split(far));
    tokio::spawn(async move { tokio::io::copy(&mut from_client, &mut to_server).await });
    tokio::spawn(async move {
        let mut piece = vec![0; 1 << 14];
        while let Ok(length @ 1..) = from_server.read(&mut piece).await {
            to_client.write_all(&piece[..length]).await?;
            tokio::time::sleep(Duration::from_millis(3)).await;
        }
        to_client.shutdown().await
    });
    let mut builder = h2::client::Builder::new();
    builder.initial_window_size(3 << 20).initial_connection_window_size(3 << 20);
    let (sender, connection) = builder.handshake(near).await.unwrap();
    tokio::spawn(connection);
    Raw(sender)
}

#[tokio::test]
async fn a_slow_reader_gets_its_whole_reply_from_a_connection_that_closes() {
    for (age, terminated) in [("600", true), ("0.5", false)] {
        let mut process = Process::start(&[&format!("--max-connection-age-seconds={age}")], &[]);
        let (raw, request) = (over_slow_link(&process).await, framed(&huber(300_000)));
        let (response, mut body) = raw.send(EVALUATE, &[], request[..100].to_vec(), false).await;
        eventually("the call", || process.budget_used() > 0.0).await;
        if terminated {
            process.terminate();
        }
        raw.goaway().await;
        body.send_data(request[100..].to_vec().into(), true).unwrap();
        assert_eq!(status(response).await.code(), Code::Ok);
        assert!(!terminated || process.exit_status().await.success());
    }
}
