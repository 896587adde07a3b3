//! Metrics, logs and traces.

use axum::routing::post;
use bytes::Bytes;
use lossd::grpc::pb;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::huber;
use super::raw::{EVALUATE, Raw, framed, status};
use crate::support::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "b7ad6b7169203331";

#[tokio::test]
async fn metrics_have_real_statuses_and_the_work_done_but_no_callers_text() {
    let server = Server::start(&[]).await;
    server.evaluate(huber(100)).await.unwrap();
    server.evaluate(pb::EvaluateRequest::default()).await.unwrap_err();
    server.call("/lossd.v1.LossService/Invented", Vec::new()).await.unwrap_err();
    let items = vec![pb::EvaluateStreamRequest { request: Some(huber(10)) }; 3];
    let mut results =
        server.losses().evaluate_stream(tokio_stream::iter(items)).await.unwrap().into_inner();
    while results.message().await.unwrap().is_some() {}
    let mut events = server
        .fits()
        .fit_stream(tokio_stream::iter([pb::FitStreamRequest::default()]))
        .await
        .unwrap()
        .into_inner();
    events.message().await.unwrap_err();
    let fit = server
        .fits()
        .fit(message::<pb::FitRequest>(json!({"target": {"values": [1, 2, 4, 8, 99]}})))
        .await
        .unwrap();

    let process = &server.process;
    eventually("the count", || process.metric("grpc_server_handled_total", &[]) == 6.0).await;
    for labels in [
        ["Evaluate", "OK"],
        ["Evaluate", "InvalidArgument"],
        ["unknown", "Unimplemented"],
        ["EvaluateStream", "OK"],
        ["FitStream", "InvalidArgument"],
    ] {
        assert_eq!(process.metric("grpc_server_handled_total", &labels), 1.0, "{labels:?}");
    }
    for (name, labels, want) in [
        ("grpc_server_msg_received_total", &["EvaluateStream"][..], 3.0),
        ("grpc_server_msg_sent_total", &["EvaluateStream", "bidi_stream"], 3.0),
        ("lossd_elements_total", &["huber"], 130.0),
        ("lossd_fit_iterations_total", &[], fit.get_ref().iterations.into()),
        ("lossd_queue_seconds_count", &["Fit"], 1.0),
        ("lossd_connections", &[], 1.0),
    ] {
        assert_eq!(process.metric(name, labels), want, "{name}");
    }
    assert!(!process.scrape().contains("Invented"));
}

#[tokio::test]
async fn json_logs_have_the_trace_and_the_times_but_no_tensor_values() {
    let process = Process::start(&["--log-format=json"], &[("RUST_LOG", "trace")]);
    let bad: pb::EvaluateRequest = message(
        json!({"loss": {"hinge": {}}, "prediction": {"values": [1]}, "target": {"values": [271.828]}}),
    );
    let traceparent = format!("00-{TRACE}-{PARENT}-01");
    let refusal = status(
        Raw::connect(&process)
            .await
            .send(EVALUATE, &[("traceparent", &traceparent)], framed(&bad), true)
            .await
            .0,
    )
    .await;
    eventually("the line", || process.log().contains("call ended")).await;
    let line: Value = process.log().lines().last().unwrap().parse().unwrap();
    assert_eq!(
        [&line["method"], &line["code"], &line["trace_id"]],
        ["Evaluate", "InvalidArgument", TRACE]
    );
    assert!(line["queue_ms"].is_number() && line["compute_ms"].is_number());
    assert!(refusal.message().contains("271.828") && !process.log().contains("271.828"));
}

struct Receiver(mpsc::UnboundedSender<ExportTraceServiceRequest>);

#[tonic::async_trait]
impl TraceService for Receiver {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> Result<tonic::Response<ExportTraceServiceResponse>, tonic::Status> {
        drop(self.0.send(request.into_inner()));
        Ok(ExportTraceServiceResponse::default().into())
    }
}

#[tokio::test]
async fn a_span_is_exported_as_a_child_of_the_callers_over_either_protocol() {
    let (sender, mut exports) = mpsc::unbounded_channel();
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let grpc = tonic::service::Routes::new(
        TraceServiceServer::new(Receiver(sender.clone()))
            .accept_compressed(tonic::codec::CompressionEncoding::Gzip),
    )
    .into_axum_router();
    let http =
        post(async move |body: Bytes| drop(sender.send(prost::Message::decode(body).unwrap())));
    let mut receiver = tonic::transport::Server::builder().accept_http1(true);
    tokio::spawn(
        receiver
            .add_routes(grpc.route("/v1/traces", http).into())
            .serve_with_incoming(tonic::transport::server::TcpIncoming::from(listener)),
    );

    for (protocol, compression) in [("http/protobuf", None), ("grpc", None), ("grpc", Some("gzip"))]
    {
        let process = Process::start(
            &[],
            &[
                ("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint.as_str()),
                ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
                ("OTEL_PROPAGATORS", "tracecontext,baggage"),
            ]
            .into_iter()
            .chain(compression.map(|name| ("OTEL_EXPORTER_OTLP_COMPRESSION", name)))
            .collect::<Vec<_>>(),
        );
        let traceparent = format!("00-{TRACE}-{PARENT}-01");
        status(
            Raw::connect(&process)
                .await
                .send(EVALUATE, &[("traceparent", &traceparent)], framed(&huber(4)), true)
                .await
                .0,
        )
        .await;
        process.terminate();
        eventually(protocol, || !exports.is_empty()).await;
        let export = exports.recv().await.unwrap();
        let span = &export.resource_spans[0].scope_spans[0].spans[0];
        let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
        assert_eq!(
            [hex(&span.trace_id), hex(&span.parent_span_id), span.name.clone()],
            [TRACE, PARENT, "lossd.v1.LossService/Evaluate"]
        );
        assert!(
            ["queue_ms", "compute_ms", "rpc.grpc.status_code"]
                .iter()
                .all(|key| span.attributes.iter().any(|attribute| attribute.key == *key))
        );
    }
}
