//! The reference cases in `tests/data`, over a real socket.

use lossd::grpc::pb;
use prost_reflect::{DynamicMessage, SerializeOptions};
use serde_json::Value;
use tonic::{Code, Status};

use crate::support::*;

pub fn cases(file: &str) -> Vec<Value> {
    let text = std::fs::read_to_string(format!("{}/tests/data/{file}", env!("CARGO_MANIFEST_DIR")))
        .unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn flatten(value: &Value) -> Vec<f64> {
    match value {
        Value::Array(items) => items.iter().flat_map(flatten).collect(),
        Value::Object(group) => [flatten(&group["id"]), flatten(&group["loss"])].concat(),
        Value::Bool(flag) => vec![f64::from(*flag)],
        number => vec![number.as_f64().unwrap()],
    }
}

fn evaluated(reply: &pb::EvaluateResponse, key: &str) -> Vec<f64> {
    match key {
        "loss" => vec![reply.loss],
        "total_weight" => vec![reply.total_weight],
        "losses" => values(&reply.losses),
        "gradient" => values(&reply.gradient),
        "hessian" => values(&reply.hessian),
        "groups" => reply.groups.iter().flat_map(|group| [group.id as f64, group.loss]).collect(),
        _ => panic!("no check for {key}"),
    }
}

fn fitted(reply: &pb::FitResponse, key: &str) -> Vec<f64> {
    if let Some(key) = key.strip_prefix("quantiles.") {
        return reply.quantiles.iter().flat_map(|own| fitted(own, key)).collect();
    }
    let path = reply.path.clone().unwrap_or_default();
    let classes = || reply.model.iter().flat_map(|model| &model.classes);
    match key {
        "path.penalties" => path.penalties,
        "path.intercepts" => path.intercepts,
        "path.coefficients" => values(&path.coefficients),
        "path.validation_loss" => path.validation_loss,
        "path.validation_error" => path.validation_error,
        "path.chosen" => vec![path.chosen.into()],
        "intercept" => parameters(reply)[..1].to_vec(),
        "coefficients" => parameters(reply)[1..].to_vec(),
        "scale" => vec![reply.scale],
        "objective" => vec![reply.objective],
        "r_squared" => reply.r_squared.into_iter().collect(),
        "exact_fit" => vec![reply.exact_fit.into()],
        "standard_errors" => reply.standard_errors.clone(),
        "outliers" => reply.outliers.iter().map(|&row| row.into()).collect(),
        "fitted" => values(&reply.fitted),
        "components.deviation" => reply.components.iter().map(|own| own.deviation).collect(),
        "residuals" => values(&reply.residuals),
        "model.classes.intercept" => classes().map(|class| class.intercept).collect(),
        "model.classes.coefficients" => {
            classes().flat_map(|class| class.coefficients.clone()).collect()
        }
        "skipped_rows" => reply.skipped_rows.iter().map(|&row| row.into()).collect(),
        "tests.statistic" => reply.tests.iter().map(pb::TermTest::statistic).collect(),
        "tests.degrees_of_freedom" => {
            reply.tests.iter().map(|test| test.degrees_of_freedom.into()).collect()
        }
        _ => panic!("no check for {key}"),
    }
}

fn predicted(reply: &pb::PredictResponse, key: &str) -> Vec<f64> {
    match key {
        "score" => values(&reply.score),
        "response" => values(&reply.response),
        _ => panic!("no check for {key}"),
    }
}

/// The numbers at a dotted `path` in the JSON of a reply.
fn at_path(value: &Value, path: &str) -> Vec<f64> {
    let (name, rest) = path.split_once('.').unwrap_or((path, ""));
    match value {
        Value::Array(items) => items.iter().flat_map(|item| at_path(item, path)).collect(),
        Value::Object(_) if path.is_empty() => flatten(&value["values"]),
        Value::Object(fields) => at_path(&fields[name], rest),
        _ => flatten(value),
    }
}

/// Calls any unary `method`, such as "StructureService/Smooth", with and for JSON.
async fn call(server: &Server, method: &str, request: Value) -> Result<Value, Status> {
    let (request, reply) = dynamic_request(method, request);
    let bytes = server.call(&format!("/lossd.v1.{method}"), request).await?;
    let options = SerializeOptions::new().skip_default_fields(false).use_proto_field_name(true);
    let reply = DynamicMessage::decode(reply, bytes).unwrap();
    Ok(reply.serialize_with_options(serde_json::value::Serializer, &options).unwrap())
}

/// The fault of a case's fit, or else of the prediction that follows it.
async fn fit_fault(server: &Server, case: &Value) -> Option<String> {
    let request = pb::FitRequest { diagnostics: true, ..message(case["request"].clone()) };
    let outcome = server.fits().fit(request).await.map(tonic::Response::into_inner);
    let model = outcome.as_ref().ok().and_then(|reply| reply.model.clone());
    if let found @ Some(_) = fault(case, outcome, fitted) {
        return found;
    }
    let mut then = case.get("predict")?.clone();
    (then["rtol"], then["atol"]) = (case["rtol"].clone(), case["atol"].clone());
    let request = pb::PredictRequest { model, ..message(then["request"].clone()) };
    fault(&then, server.fits().predict(request).await.map(tonic::Response::into_inner), predicted)
}

fn fault<R>(
    case: &Value,
    outcome: Result<R, Status>,
    read: fn(&R, &str) -> Vec<f64>,
) -> Option<String> {
    let expect = case["expect"].as_object().unwrap();
    let code = expect.get("error").map(|code| match code.as_str().unwrap() {
        "INVALID_ARGUMENT" => Code::InvalidArgument,
        "OUT_OF_RANGE" => Code::OutOfRange,
        other => panic!("no check for {other}"),
    });
    match (outcome, code) {
        (Ok(_), Some(_)) => Some("was answered".to_owned()),
        (Err(status), code) => {
            let right = Some(status.code()) == code
                && blamed(&status).split(['.', '[']).next() == expect["field"].as_str()
                && !reason(&status).is_empty();
            (!right).then(|| format!("{:?}: {}", status.code(), status.message()))
        }
        (Ok(reply), None) => expect.iter().find_map(|(key, want)| {
            let (rtol, atol) = (case["rtol"].as_f64().unwrap(), case["atol"].as_f64().unwrap());
            let (mut got, want) = (read(&reply, key), flatten(want));
            if case["at_most"].as_array().is_some_and(|keys| keys.contains(&key.as_str().into())) {
                got.iter_mut().zip(&want).for_each(|(got, want)| *got = got.max(*want));
            }
            difference(&got, &want, rtol, atol).map(|why| format!("{key}: {why}"))
        }),
    }
}

async fn check(file: &str, at_least: usize) {
    let server = Server::start(&[]).await;
    let (cases, mut faults) = (cases(file), Vec::new());
    assert!(cases.len() >= at_least, "only {} cases", cases.len());
    for case in &cases {
        let json = case["request"].clone();
        let fault = if json.get("loss").is_some() {
            let mut request = message(json);
            if case["dtype"] == "float32" {
                request = in_float32(&request);
            }
            let outcome =
                server.losses().evaluate(request.clone()).await.map(tonic::Response::into_inner);
            if let Some(reply) = outcome.as_ref().ok().filter(|_| request.gradient) {
                assert_eq!(shape(&reply.gradient), shape(&request.prediction));
                assert_eq!(
                    reply.gradient.as_ref().unwrap().dtype,
                    request.prediction.unwrap().dtype
                );
            }
            fault(case, outcome, evaluated)
        } else if let Some(method) = case["method"].as_str() {
            fault(case, call(&server, method, json).await, at_path)
        } else {
            fit_fault(&server, case).await
        };
        faults.extend(fault.map(|fault| format!("{}: {fault}", case["name"])));
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[tokio::test]
async fn losses_match_their_references() {
    check("losses.jsonl", 523).await;
}

#[tokio::test]
async fn written_losses() {
    check("expressions.jsonl", 37).await;
}

#[tokio::test]
async fn fits_match_their_references() {
    check("fit.jsonl", 46).await;
}

#[tokio::test]
async fn faults_reported_of_other_libraries_are_absent() {
    check("reported.jsonl", 27).await;
}

#[tokio::test]
async fn sparse_and_multiclass_fits_match_a_conic_solver() {
    check("wide.jsonl", 15).await;
}

#[tokio::test]
async fn cox_and_softmax_match_r() {
    check("likelihoods.jsonl", 10).await;
}

#[tokio::test]
async fn formulas_match_r() {
    check("formulas.jsonl", 29).await;
}

#[tokio::test]
async fn grouped_fits_match_r() {
    check("groups.jsonl", 12).await;
}

#[tokio::test]
async fn generalised_linear_models_match_r() {
    check("glm.jsonl", 10).await;
}

#[tokio::test]
async fn posteriors_match_importance_sampling() {
    check("posteriors.jsonl", 10).await;
}

#[tokio::test]
async fn paths_and_several_quantiles_match_glmnet_and_quantreg() {
    check("paths.jsonl", 9).await;
}

#[tokio::test]
async fn curves_match_nist_and_r() {
    check("curves.jsonl", 15).await;
}

#[tokio::test]
async fn series_matrices_and_centres_match_their_references() {
    check("structure.jsonl", 29).await;
}

#[tokio::test]
async fn filters_match_jax_and_an_exact_grid() {
    check("filters.jsonl", 10).await;
}
