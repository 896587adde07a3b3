//! Calls in JSON over HTTP/1.1, written as curl would write them.

use std::io::{Read, Write};
use std::net::TcpStream;

use itertools::Itertools;
use lossd::grpc::{Call, descriptors, pb};
use lossd::numeric::Context;
use prost::Name;
use prost_reflect::DynamicMessage;
use rand::{RngExt, seq::IndexedRandom};
use serde_json::{Value, json};

use super::raw::{EVALUATE, Raw, framed};
use super::{endless, huber, warping};
use crate::conformance::cases;
use crate::support::*;

const JSON: &str = "content-type: application/json";
const SMALL: &str =
    r#"{"loss": {"huber": {}}, "prediction": {"values": [3]}, "target": {"values": [0]}}"#;

#[derive(Debug)]
struct Reply {
    status: u16,
    /// In lower case.
    head: String,
    body: Value,
}

impl Reply {
    fn refusal(&self) -> (u16, &str, &str) {
        let text = |key: &str| self.body[key].as_str().unwrap_or_default();
        (self.status, text("reason"), text("field"))
    }
}

/// Sends the head of a request whose body will have `length` bytes.
fn begin(process: &Process, line: &str, headers: &[&str], length: usize) -> TcpStream {
    let mut socket = TcpStream::connect(process.logged("grpc")).unwrap();
    let has_host = headers.iter().any(|header| header.starts_with("host:"));
    let headers = headers.iter().chain((!has_host).then_some(&"host: localhost")).join("\r\n");
    let head = format!(
        "{line} HTTP/1.1\r\n{headers}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n"
    );
    socket.write_all(head.as_bytes()).unwrap();
    socket
}

fn finish(mut socket: TcpStream) -> Reply {
    let mut text = String::new();
    socket.read_to_string(&mut text).unwrap();
    let (head, body) = text.split_once("\r\n\r\n").unwrap();
    // A body of unknown length comes as one chunk, between two lines of sizes.
    let json = body.find('{').map_or("null", |start| &body[start..=body.rfind('}').unwrap()]);
    Reply {
        status: head[9..12].parse().unwrap(),
        head: head.to_lowercase(),
        body: serde_json::from_str(json).unwrap(),
    }
}

fn send(process: &Process, line: &str, headers: &[&str], body: impl AsRef<[u8]>) -> Reply {
    let mut socket = begin(process, line, headers, body.as_ref().len());
    socket.write_all(body.as_ref()).unwrap();
    finish(socket)
}

fn post(process: &Process, method: &str, headers: &[&str], body: impl AsRef<[u8]>) -> Reply {
    send(process, &format!("POST /lossd.v1.{method}"), &[&[JSON], headers].concat(), body)
}

/// By the library's own mapping.
fn json_of<M: Name>(own: &M) -> String {
    let descriptor = descriptors().get_message_by_name(&M::full_name()).unwrap();
    serde_json::to_string(&DynamicMessage::decode(descriptor, &own.encode_to_vec()[..]).unwrap())
        .unwrap()
}

#[track_caller]
fn assert_as_in_process<C: Call + Name + Default>(process: &Process, method: &str, request: Value)
where
    C::Reply: Name + Default + PartialEq + std::fmt::Debug,
{
    let reply = post(process, method, &[], request.to_string());
    match message::<C>(request).answer(&Context::default()) {
        Ok(want) => assert_eq!(message::<C::Reply>(reply.body), want),
        Err(error) => {
            assert_eq!((reply.status / 100, &reply.body["message"]), (4, &json!(error.to_string())))
        }
    }
}

#[test]
fn every_reference_case_gets_the_answer_that_grpc_gives() {
    let process = Process::start(&[], &[]);
    let files = ["losses", "fit", "formulas", "glm", "paths", "curves"];
    for case in files.map(|file| cases(&format!("{file}.jsonl"))).concat() {
        match case["request"].clone() {
            request if request.get("loss").is_some() => {
                assert_as_in_process::<pb::EvaluateRequest>(&process, EVALUATE, request)
            }
            request => assert_as_in_process::<pb::FitRequest>(&process, "FitService/Fit", request),
        }
    }
    let bayes = json!({"family": "FAMILY_STUDENT", "draws": 20});
    let posterior =
        json!({"target": {"values": [1, 2, 4, 9]}, "bayes": bayes, "diagnostics": true});
    assert_as_in_process::<pb::FitRequest>(&process, "FitService/Fit", posterior);
    let raw = serde_json::from_str(&json_of(&huber(100_001))).unwrap();
    assert_as_in_process::<pb::EvaluateRequest>(&process, EVALUATE, raw);
    let batch = json!({"requests": [{"target": {"values": [1, 2, 4]}}, {}]});
    assert_as_in_process::<pb::FitBatchRequest>(&process, "FitService/FitBatch", batch);
    let listed = post(&process, "LossService/ListLosses", &[], "{}").body;
    assert_eq!(message::<pb::ListLossesResponse>(listed).losses, lossd::api::catalogue());
    let health = send(&process, "POST /grpc.health.v1.Health/Check", &[JSON], "{}");
    assert_eq!(health.body, json!({"status": "SERVING"}));
}

#[test]
fn a_sparse_matrix_and_a_model_of_classes_travel_as_json() {
    let process = Process::start(&[], &[]);
    let identity = json!({
        "shape": [3, 3],
        "rowStarts": {"values": [0, 1, 2, 3]},
        "columns": {"values": [0, 1, 2]},
        "values": {"values": [1, 1, 1]},
    });
    let penalized = json!({"loss": {"crossEntropy": {}}, "l2": 0.1});
    let body = json!({"sparseFeatures": identity, "target": {"values": [2, 0, 1]}, "penalized": penalized});
    let model = &post(&process, "FitService/Fit", &[], body.to_string()).body["model"];
    let body = json!({"model": model, "sparseFeatures": identity});
    let reply: pb::PredictResponse =
        message(post(&process, "FitService/Predict", &[], body.to_string()).body);
    let scores = values(&reply.score);
    let classes =
        scores.chunks(3).flat_map(|row| row.iter().position_max_by(|a, b| a.total_cmp(b)));
    assert_eq!(classes.collect_vec(), [2, 0, 1]);
}

#[test]
fn a_model_with_groups_and_a_smooth_term_goes_back_as_it_came() {
    let process = Process::start(&[], &[]);
    let x = (0..120).map(|row| f64::from(row) / 20.0).collect_vec();
    let y =
        x.iter().zip(0..).map(|(x, row)| x.sin() + f64::from(row % 6) + f64::from(row * row).cos());
    let columns = [
        numbers_named("x", &x),
        numbers_named("y", &y.collect_vec()),
        labels_named("site", (0..120).map(|row| row % 6)),
        labels_named("arm", (0..120).map(|row| row / 7 % 3)),
    ];
    let table = json!({"columns": columns});
    let formula = "y ~ arm + s(x) + cut(x, c(-Inf, 3, Inf)) + (1 | site)";
    let request = json!({"formula": formula, "table": table, "diagnostics": true});
    assert_as_in_process::<pb::FitRequest>(&process, "FitService/Fit", request.clone());
    let reply = post(&process, "FitService/Fit", &[], request.to_string()).body;
    let predict = |mut request: Value| {
        request["model"] = reply["model"].clone();
        message::<pb::PredictResponse>(
            post(&process, "FitService/Predict", &[], request.to_string()).body,
        )
    };
    let fitted = values(&message::<pb::FitResponse>(reply.clone()).fitted);
    assert_close(&values(&predict(json!({"table": table})).response), &fitted, 0.0, 1e-9, "fitted");
    assert_eq!(values(&predict(json!({"table": table, "baseline": table})).response), [0.0; 120]);
    // The first level is the baseline, so the first difference is the first coefficient.
    let first = predict(json!({"compare": "arm"})).comparisons[0].estimate;
    assert_eq!(json!(first), reply["model"]["coefficients"][0]);
}

#[test]
fn a_response_with_no_inverse_comes_as_the_string_nan_with_a_warning() {
    let process = Process::start(&[], &[]);
    let model = json!({"coefficients": [1], "link": "LINK_LOG"});
    let body = json!({"model": model, "inverse": {"values": [1, -1]}});
    let reply = post(&process, "FitService/Predict", &[], body.to_string()).body;
    assert_eq!(reply["response"]["values"], json!([0.0, "NaN"]));
    let warning = &reply["warnings"][0];
    assert_eq!((&warning["reason"], &warning["rows"]), (&json!("BEYOND_CURVE"), &json!([1])));
}

#[test]
fn a_caller_with_no_protobuf_finds_zeros_and_may_send_null_for_missing() {
    let process = Process::start(&[], &[]);
    let body = r#"{"target": {"values": [-1, null, 0, 1, "NaN", "NA"]}, "skipMissing": true, "weight": null}"#;
    let reply = post(&process, "FitService/Fit", &[], format!("\u{feff}{body}")).body;
    assert_eq!((&reply["skippedRows"], &reply["outliers"]), (&json!([1, 4, 5]), &json!([])));
    let codes = json!({"codes": {"values": [0, 1, "NA", 0, 1, null]}, "levels": ["a", "b"]});
    let columns = [
        numbers_named("y", &[1.0, 2.0, 3.0, 4.0, 6.0, 7.0]),
        json!({"name": "g", "labels": codes}),
    ];
    let body = json!({"formula": "y ~ g", "table": {"columns": columns}, "skip_missing": true});
    let reply = post(&process, "FitService/Fit", &[], body.to_string()).body;
    assert_eq!(reply["skippedRows"], json!([2, 5]));
    assert_eq!(post(&process, EVALUATE, &[], SMALL.replace('3', "0")).body["loss"], 0.0);
}

#[test]
fn a_mistake_in_the_json_is_refused_by_its_path() {
    let process = Process::start(&[], &[]);
    let malformed = "MALFORMED_MESSAGE";
    for (body, reason, field) in [
        (r#"{"requests": [{}, {"m": {"los": {}}}]}"#, "UNKNOWN_FIELD", "requests[1].m.los"),
        (r#"{"common": {"target": [1, 2]}}"#, malformed, "common.target"),
        (r#"{"common": {"target": {"values": 1}}}"#, malformed, "common.target.values"),
        (r#"{"common": {"target": {"values": [1, "x"]}}}"#, malformed, "common.target.values[1]"),
        (r#"{"common": {"target": {"shape": [-1]}}}"#, malformed, "common.target.shape[0]"),
        (r#"{"common": {"target": {"data": "?"}}}"#, malformed, "common.target.data"),
        (r#"{"common": {"max_iterations": 1.5}}"#, malformed, "common.max_iterations"),
        (r#"{"common": {"inference": "robust"}}"#, malformed, "common.inference"),
        (r#"{"common": {"m": {}, "mm": {}}}"#, malformed, "common.mm"),
        (
            r#"{"common": {"skip_missing": true, "skipMissing": false}}"#,
            malformed,
            "common.skip_missing",
        ),
        (r#"{"common": {}} {}"#, malformed, ""),
        ("[]", malformed, ""),
        ("", malformed, ""),
    ] {
        assert_eq!(
            post(&process, "FitService/FitBatch", &[], body).refusal(),
            (400, reason, field),
            "{body}"
        );
    }
    assert_eq!(process.metric("grpc_server_handled_total", &["FitBatch", "InvalidArgument"]), 13.0);
}

#[test]
fn a_body_in_another_encoding_is_told_so() {
    let process = Process::start(&[], &[]);
    let utf16: Vec<u8> = "\u{feff}{}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for body in [&utf16[..], b"{\"formula\": \"caf\xe9 ~ x\"}"] {
        let reply = post(&process, "FitService/Fit", &[], body);
        assert_eq!(reply.refusal(), (400, "MALFORMED_MESSAGE", ""));
        assert!(reply.body["message"].as_str().unwrap().contains("not UTF-8"), "{}", reply.body);
    }
}

#[test]
fn a_request_of_another_kind_gets_the_status_that_http_has_for_it() {
    let process = Process::start(&[], &[]);
    let evaluate = &*format!("POST /lossd.v1.{EVALUATE}");
    for (line, headers, status) in [
        (evaluate, &["content-type: Application/JSON; charset=utf-8"][..], 200),
        (evaluate, &["content-type: text/plain"], 415),
        (evaluate, &["content-type: application/x-www-form-urlencoded"], 415),
        (evaluate, &["content-type: application/grpc"], 415),
        (evaluate, &[], 415),
        (evaluate, &[JSON, "content-encoding: br"], 501),
        (evaluate, &[JSON, "content-encoding: gzip"], 400),
        (evaluate, &[JSON, "connect-timeout-ms: soon"], 400),
        ("GET /lossd.v1.LossService/Evaluate", &[JSON], 405),
        ("POST /lossd.v1.FitService/FitStream", &[JSON], 415),
        ("POST /lossd.v1.FitService/Guess", &[JSON], 404),
    ] {
        assert_eq!(send(&process, line, headers, SMALL).status, status, "{line} with {headers:?}");
    }
}

#[tokio::test]
async fn a_web_page_cannot_call_unless_its_origin_is_listed() {
    let process =
        Process::start(&["--allow-origin=https://app.test", "--allow-host=lossd.test"], &[]);
    for (header, status) in [
        ("host: 127.0.0.1:50051", 200),
        ("host: [::1]:80", 200),
        ("host: LOSSD.test:1", 200),
        ("host: rebound.test", 403),
        ("host: localhost.rebound.test", 403),
        ("origin: https://other.test", 403),
        ("origin: null", 403),
    ] {
        let reply = post(&process, EVALUATE, &[header], SMALL);
        assert_eq!(
            (reply.status, reply.head.contains("access-control")),
            (status, false),
            "{header}"
        );
    }
    let ask = |origin| send(&process, "OPTIONS /lossd.v1.FitService/Fit", &[origin], "");
    assert!(!ask("origin: https://other.test").head.contains("access-control"));
    for (reply, status) in [
        (ask("origin: https://app.test"), 204),
        (post(&process, EVALUATE, &["origin: https://app.test"], "{"), 400),
    ] {
        assert!(
            reply.status == status && reply.head.contains("allow-origin: https://app.test"),
            "{reply:?}"
        );
    }
    let allowed = ask("origin: https://app.test").head;
    for header in ["traceparent", "tracestate", "baggage", "content-encoding"] {
        assert!(allowed.contains(header), "{allowed}");
    }
    // A proxy may turn a page's request into HTTP/2.
    let page = [("origin", "http://rebound.test")];
    let (response, _) =
        Raw::connect(&process).await.send(EVALUATE, &page, framed(&huber(1)), true).await;
    assert_eq!(response.await.unwrap().status(), 403);
}

#[test]
fn a_token_is_required_and_then_any_host_will_do() {
    let process = Process::start(&[], &[("LOSSD_TOKEN", "sesame")]);
    let refused = post(&process, EVALUATE, &[], " ".repeat(20 << 20));
    assert!(
        refused.refusal() == (401, "UNAUTHENTICATED", "")
            && refused.head.contains("www-authenticate")
    );
    assert_eq!(send(&process, "GET /openapi.json", &[], "").status, 401);
    let headers = ["authorization: Bearer sesame", "host: any.test"];
    assert_eq!(post(&process, EVALUATE, &headers, SMALL).body["loss"], 2.5);
}

#[tokio::test]
async fn limits_hold_before_and_while_a_body_is_parsed() {
    let process = Process::start(&["--max-message-mib=2", "--memory-budget-mib=16"], &[]);
    let line = &*format!("POST /lossd.v1.{EVALUATE}");
    assert_eq!(
        finish(begin(&process, line, &[JSON], 3 << 20)).refusal(),
        (429, "LIMIT_EXCEEDED", "")
    );
    let swelling = format!(r#"{{"target": {{"values": [{}0]}}}}"#, "0,".repeat(1_000_000));
    assert_eq!(post(&process, EVALUATE, &[], swelling).refusal(), (429, "LIMIT_EXCEEDED", ""));
    let many = format!(r#"{{"requests": [{}{{}}]}}"#, "{},".repeat(60_000));
    assert_eq!(
        post(&process, "FitService/FitBatch", &[], many).refusal(),
        (429, "LIMIT_EXCEEDED", "requests")
    );

    let held = (0..7).map(|_| begin(&process, line, &[JSON], 2 << 20)).collect_vec();
    eventually("the charge", || process.budget_used() >= f64::from(14 << 20)).await;
    let shed = finish(begin(&process, line, &[JSON], 2 << 20));
    assert!(
        shed.refusal() == (429, "OVERLOADED", "") && shed.head.contains("retry-after: 1"),
        "{shed:?}"
    );
    drop(held);
    eventually("the release", || process.budget_used() == 0.0).await;
}

#[tokio::test]
async fn a_deadline_or_a_closed_connection_stops_the_work() {
    let (process, body) = (Process::start(&[], &[]), json_of(&endless()));
    let late = post(&process, EVALUATE, &["connect-timeout-ms: 300"], &body);
    assert_eq!((late.status, &late.body["code"]), (504, &json!("deadline_exceeded")));
    eventually("the stop", || process.budget_used() == 0.0).await;

    for (earlier, after) in ["", "\r\n", "GET / HTTP/1.1\r\n\r\n"].into_iter().enumerate() {
        let mut socket =
            begin(&process, &format!("POST /lossd.v1.{EVALUATE}"), &[JSON], body.len());
        socket.write_all(format!("{body}{after}").as_bytes()).unwrap();
        let received = || process.metric("grpc_server_msg_received_total", &[]);
        eventually("the start", || received() == earlier as f64 + 2.0).await;
        drop(socket);
        eventually("the stop", || process.budget_used() == 0.0).await;
    }
}

#[test]
fn an_idle_connection_stays_open_for_three_stall_timeouts() {
    // hyper's own limit is 30 s, which would be met first.
    let process = Process::start(&["--stall-timeout-seconds=11"], &[]);
    let mut socket = TcpStream::connect(process.logged("grpc")).unwrap();
    let head = format!("POST /lossd.v1.{EVALUATE} HTTP/1.1\r\nhost: localhost\r\n{JSON}");
    let started = std::time::Instant::now();
    write!(socket, "{head}\r\ncontent-length: {}\r\n\r\n{SMALL}", SMALL.len()).unwrap();
    assert_eq!(finish(socket).status, 200);
    assert!(started.elapsed().as_secs() >= 33, "{:?}", started.elapsed());
}

#[test]
fn an_idle_server_serves_a_call_or_refuses_it_for_good() {
    let process = Process::start(&["--memory-budget-mib=4", "--threads=1"], &[]);
    let series = normals(&mut seeded(1), 12);
    let outcomes = (1..40).map(|step| {
        let body = json!({"series": {"values": series}, "horizon": 500 * step});
        let reply = post(&process, "StructureService/Smooth", &[], body.to_string());
        while process.budget_used() > 0.0 {}
        reply.refusal().1.to_owned()
    });
    assert_eq!(outcomes.unique().collect_vec(), ["", "LIMIT_EXCEEDED"]);
}

#[test]
fn a_body_in_gzip_is_served_under_the_same_limit() {
    let process = Process::start(&["--max-message-mib=1"], &[]);
    let gzip = |text: &str| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::best());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    let call = |body: &[u8]| post(&process, EVALUATE, &["content-encoding: gzip"], body);
    let padded = |length| gzip(&(SMALL.to_owned() + &" ".repeat(length - SMALL.len())));
    let (start, end) = SMALL.split_at(20);
    for body in [gzip(SMALL), [gzip(start), gzip(end)].concat(), padded(1 << 20)] {
        assert_eq!(call(&body).body["loss"], 2.5);
    }
    assert_eq!(call(&padded((1 << 20) + 1)).refusal(), (429, "LIMIT_EXCEEDED", ""));
    let whole = gzip(SMALL);
    assert_eq!(call(&whole[..whole.len() - 3]).refusal(), (400, "MALFORMED_MESSAGE", ""));
}

#[test]
fn no_control_character_of_a_label_is_sent_bare() {
    let (process, label) = (Process::start(&[], &[]), "a\u{1b}[2J\u{9b}2J\u{202e}");
    for levels in [[label, "b"], [label, label]] {
        let columns =
            [numbers_named("y", &normals(&mut seeded(1), 8)), labels_named("g", levels.repeat(4))];
        let body = json!({"formula": "y ~ g", "table": {"columns": columns}}).to_string();
        let mut socket = begin(&process, "POST /lossd.v1.FitService/Fit", &[JSON], body.len());
        socket.write_all(body.as_bytes()).unwrap();
        let text = std::io::read_to_string(socket).unwrap();
        assert!(
            text.contains("2J") && !text.contains(['\u{1b}', '\u{9b}', '\u{202e}']),
            "{text:?}"
        );
    }
}

#[test]
fn a_stalled_body_is_refused_but_a_long_wait_for_the_reply_is_not() {
    let process = Process::start(&["--stall-timeout-seconds=0.2"], &[]);
    let stalled = finish(begin(&process, &format!("POST /lossd.v1.{EVALUATE}"), &[JSON], 10));
    assert_eq!(stalled.refusal(), (504, "STALLED", ""));
    // It is silent for longer than three stall timeouts.
    let late = post(&process, EVALUATE, &["connect-timeout-ms: 1500"], json_of(&warping(200_000)));
    assert_eq!(late.refusal(), (504, "DEADLINE_EXCEEDED", ""));
}

#[test]
fn no_damage_to_a_body_is_a_fault_of_the_server() {
    let (process, mut rng) = (Process::start(&[], &[]), seeded(1));
    let originals = [cases("curves.jsonl"), cases("formulas.jsonl")].concat();
    let pieces = [
        "null", "[", "]", "{", "}", "\"", ",", "-", "1e999", "\\u0000", "true", "[[]]", "{\"\":0}",
    ];
    let statuses = (0..600).map(|_| {
        let mut body = originals.choose(&mut rng).unwrap()["request"].to_string().into_bytes();
        let start = rng.random_range(0..body.len() - 2);
        body.splice(
            start..start + rng.random_range(0..3),
            pieces.choose(&mut rng).unwrap().bytes(),
        );
        post(&process, "FitService/Fit", &[], body).status
    });
    assert_eq!(statuses.unique().sorted().collect_vec(), [200, 400]);
}
