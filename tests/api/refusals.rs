//! Bad input is refused with the field, the index, the value and what is allowed.

use lossd::grpc::pb;
use prost::Message;
use rand::RngExt;
use serde_json::{Value, json};
use tonic::Code;

use crate::support::*;

const EVALUATE: &str = "/lossd.v1.LossService/Evaluate";

fn request(changes: Value) -> pb::EvaluateRequest {
    let mut json = json!({"loss": {"huber": {}}, "prediction": {"values": [1, 2, 3, 4]}, "target": {"values": [1, 0, 1, 0]}});
    json.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    message(json)
}

#[tokio::test]
async fn a_refusal_says_what_to_change() {
    let server = Server::start(&[]).await;
    let max = u32::MAX;
    let cases = [
        (
            json!({"loss": {"hinge": {}}, "target": {"values": [0, 1, 2, 1]}}),
            "INVALID_VALUE",
            "target[2] is 2; hinge takes labels 0/1 or -1/+1",
        ),
        (
            json!({"loss": {"hinge": {}}, "target": {"values": [0, 1, 1, -1]}}),
            "INVALID_VALUE",
            "target[3] is -1; an earlier one is 0",
        ),
        (
            json!({"prediction": {"shape": [2, 2], "values": [1, 2, "NaN", 4]}, "target": {"shape": [2, 2], "values": [1, 2, 3, 4]}}),
            "INVALID_VALUE",
            "prediction[1][0] is NaN; huber takes finite numbers (set skip_missing",
        ),
        (
            json!({"skip_missing": true, "target": {"values": [0, "NaN", "-Infinity", 1]}}),
            "INVALID_VALUE",
            "target[2] is -inf; huber takes finite numbers",
        ),
        (
            json!({"weight": {"values": [1, -0.5, 1, 1]}}),
            "INVALID_VALUE",
            "weight[1] is -0.5; weights must be finite and at least 0",
        ),
        (
            json!({"group": {"values": [0, 1e17, 1, 1]}}),
            "INVALID_VALUE",
            "group[1] is 1e17; ids must be whole numbers",
        ),
        (
            json!({"hessian": "HESSIAN_VECTOR_PRODUCT", "vector": {"values": [0, 0, 0, "NaN"]}}),
            "INVALID_VALUE",
            "vector[3] is NaN",
        ),
        (
            json!({"vector": {"values": [1, 1, 1, 1]}}),
            "INVALID_PARAMETER",
            "vector is set, but only HESSIAN_VECTOR_PRODUCT",
        ),
        (
            json!({"loss": {"huber": {"delta": 0}}}),
            "INVALID_PARAMETER",
            "loss.huber.delta is 0; it must be finite and above 0",
        ),
        (json!({"loss": {}}), "MISSING_FIELD", "loss is required"),
        (json!({"prediction": null}), "MISSING_FIELD", "prediction is required"),
        (
            json!({"target": {"values": [1]}}),
            "SHAPE_MISMATCH",
            "target has shape [1]; it must match the prediction's, [4]",
        ),
        (
            json!({"prediction": {"shape": [max, max, max]}}),
            "MALFORMED_TENSOR",
            "prediction.shape is [4294967295, 4294967295, 4294967295], whose product overflows",
        ),
        (
            json!({"prediction": {"shape": [0, max, max, max]}}),
            "MALFORMED_TENSOR",
            "prediction.shape is [0, 4294967295",
        ),
        (
            json!({"prediction": {"shape": vec![1; 33], "values": [1]}}),
            "MALFORMED_TENSOR",
            "prediction.shape has 33 axes; at most 32",
        ),
        (
            json!({"target": {"shape": [4], "dtype": "DTYPE_FLOAT32", "data": "AAAAAAAAAAA="}}),
            "MALFORMED_TENSOR",
            "target.shape is [4], which takes 4 elements (16 bytes), but there are 2 (8 bytes)",
        ),
        (
            json!({"target": {"dtype": "DTYPE_FLOAT32", "data": "AAAA"}}),
            "MALFORMED_TENSOR",
            "target.data has 3 bytes; it must have a multiple of 4",
        ),
        (json!({"target": {"data": "AAAA"}}), "MALFORMED_TENSOR", "target.dtype is unset"),
        (
            json!({"target": {"dtype": "DTYPE_UINT8", "data": "AAAA", "values": [1]}}),
            "MALFORMED_TENSOR",
            "target.data is set together with values",
        ),
        (
            json!({"target": {"dtype": 77, "data": "AAAA"}}),
            "UNKNOWN_FIELD",
            "target.dtype is 77; it must be one of DTYPE_UNSPECIFIED (0)",
        ),
        (
            json!({"reduction": 9}),
            "UNKNOWN_FIELD",
            "reduction is 9; it must be one of REDUCTION_UNSPECIFIED (0), REDUCTION_MEAN (1)",
        ),
        (json!({"hessian": -1}), "UNKNOWN_FIELD", "hessian is -1; it must be one of"),
    ];
    for (changes, expected_reason, opening) in cases {
        let status = server.losses().evaluate(request(changes)).await.unwrap_err();
        assert!(status.message().starts_with(opening), "{}", status.message());
        assert_eq!(
            (status.code(), reason(&status).as_str()),
            (Code::InvalidArgument, expected_reason)
        );
        assert_eq!(Some(blamed(&status).as_str()), opening.split(' ').next());
    }
}

#[tokio::test]
async fn the_first_fault_of_a_large_batch_is_the_one_named() {
    let server = Server::start(&["--threads=3"]).await;
    let mut target = vec![1.0; 200_000];
    let hinge = |target: &[f64]| pb::EvaluateRequest {
        prediction: column(&vec![0.0; 200_000]),
        target: column(target),
        ..request(json!({"loss": {"hinge": {}}}))
    };
    (target[5], target[150_000]) = (-1.0, 0.0);
    assert_eq!(
        blamed(&server.losses().evaluate(hinge(&target)).await.unwrap_err()),
        "target[150000]"
    );
    (target[70_001], target[190_000]) = (3.0, 4.0);
    assert_eq!(
        blamed(&server.losses().evaluate(hinge(&target)).await.unwrap_err()),
        "target[70001]"
    );
}

#[tokio::test]
async fn a_result_that_overflows_is_out_of_range() {
    let server = Server::start(&[]).await;
    let poisson =
        request(json!({"loss": {"poisson": {}}, "prediction": {"values": [1, 100, 3, 4]}}));
    assert!(server.losses().evaluate(poisson.clone()).await.is_ok());
    let sum = request(
        json!({"reduction": "REDUCTION_SUM", "prediction": {"values": [1e308, 1e308, 0, 0]}}),
    );
    for (request, field) in [(in_float32(&poisson), "prediction[1]"), (sum, "prediction")] {
        let status = server.losses().evaluate(request).await.unwrap_err();
        assert_eq!((status.code(), blamed(&status).as_str()), (Code::OutOfRange, field));
    }
}

#[tokio::test]
async fn unknown_fields_are_refused_at_any_depth() {
    let server = Server::start(&[]).await;
    // Field 99 at the top; then field 9 inside `huber` (3) inside `loss` (1).
    for (extra, field) in
        [(&[0x98, 0x06, 1][..], "#99"), (&[0x0a, 4, 0x1a, 2, 0x48, 1], "loss.huber.#9")]
    {
        let bytes = [&request(json!({})).encode_to_vec(), extra].concat();
        let status = server.call(EVALUATE, bytes).await.unwrap_err();
        assert_eq!(
            (status.code(), reason(&status), blamed(&status)),
            (Code::InvalidArgument, "UNKNOWN_FIELD".into(), field.into())
        );
    }
}

#[tokio::test]
async fn damaged_messages_are_answered_or_refused_but_never_a_fault() {
    let server = Server::start(&[]).await;
    let evaluation = request(
        json!({"weight": {"values": [1, 2, 3, 4]}, "group": {"values": [0, 0, 1, 1]}, "gradient": true, "hessian": 2}),
    );
    let fit: pb::FitRequest = message(json!({
        "features": {"shape": [6, 2], "values": [1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144, 0]},
        "target": {"values": [2, 7, 1, 8, 2, 8]}, "weight": {"values": [1, 2, 1, 2, 1, 2]}, "m": {}, "diagnostics": true,
    }));
    let mut rng = seeded(1);
    let originals = [
        (EVALUATE, in_float32(&evaluation).encode_to_vec()),
        ("/lossd.v1.FitService/Fit", fit.encode_to_vec()),
    ];
    for (path, original) in originals.iter().cycle().take(3_000) {
        let mut bytes = original.clone();
        for _ in 0..rng.random_range(1..4) {
            bytes[rng.random_range(0..original.len())] = rng.random();
        }
        if let Err(status) = server.call(path, bytes.clone()).await {
            let refused = matches!(
                status.code(),
                Code::InvalidArgument | Code::OutOfRange | Code::FailedPrecondition
            );
            assert!(refused && !reason(&status).is_empty(), "{status} for {bytes:?}");
        }
    }
}
