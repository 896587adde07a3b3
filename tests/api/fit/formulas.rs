//! Formulas beyond the reference cases: summaries, refusals, limits, batches and streams.

use std::ops::Range;

use itertools::Itertools;
use lossd::grpc::pb::{
    self, fit_result, fit_stream_request::Part, fit_stream_response::Event, predict_result,
};
use serde_json::{Value, json};
use tonic::Status;

use crate::support::*;

/// These rows of Whiteside's gas consumption, as the columns Insul, Temp and Gas.
fn whiteside(rows: Range<usize>) -> [Value; 3] {
    let lines = include_str!("../../../examples/whiteside.csv").lines().skip(1).collect_vec();
    let cells =
        |column| lines[rows.clone()].iter().map(move |line| line.split(',').nth(column).unwrap());
    let numbers = |column| cells(column).map(|cell| cell.parse().unwrap()).collect_vec();
    [
        labels_named("Insul", cells(0)),
        numbers_named("Temp", &numbers(1)),
        numbers_named("Gas", &numbers(2)),
    ]
}

fn table(columns: &[Value]) -> Option<pb::Table> {
    Some(message(json!({"columns": columns})))
}

fn like_r(formula: &str, columns: &[Value]) -> pb::FitResponse {
    fit(&pb::FitRequest {
        inference: pb::Inference::Asymptotic.into(),
        ..formula_request(formula, columns)
    })
}

async fn refusal(server: &Server, formula: &str, columns: &[Value]) -> Status {
    server.fits().fit(formula_request(formula, columns)).await.unwrap_err()
}

#[test]
fn the_summary_is_that_of_lmrob() {
    let mut columns = whiteside(0..56);
    columns[0]["labels"]["levels"] = json!(["Before", "After"]);
    let summary = like_r("Gas ~ Insul * Temp", &columns).summary;
    let names = summary.iter().map(|line| &*line.name).collect_vec();
    assert_eq!(names, ["(intercept)", "InsulAfter", "Temp", "InsulAfter:Temp"]);
    let last = &summary[3];
    let got = [last.estimate, last.standard_error(), last.lower(), last.upper(), last.p_value()];
    // From summary and confint in robustbase 0.95, which stops iterating at 1e-7.
    let want = [0.146_436_84, 0.035_270_69, 0.075_661_02, 0.217_212_67, 1.228_482e-4];
    assert_close(&got, &want, 1e-3, 0.0, "the interaction");
}

#[test]
fn a_factor_is_tested_as_a_whole() {
    // R's PlantGrowth (Dobson 1983). The answers are from lmrob's covariance and pf.
    let weight = [
        4.17, 5.58, 5.18, 6.11, 4.5, 4.61, 5.17, 4.53, 5.33, 5.14, 4.81, 4.17, 4.41, 3.59, 5.87,
        3.83, 6.03, 4.89, 4.32, 4.69, 6.31, 5.12, 5.54, 5.5, 5.37, 5.29, 4.92, 6.15, 5.8, 5.26,
    ];
    let columns =
        [numbers_named("weight", &weight), labels_named("group", (0..30).map(|row| row / 10))];
    let [test] = &like_r("weight ~ group", &columns).tests[..] else { panic!("one term") };
    assert_eq!((&*test.term, test.degrees_of_freedom), ("group", 2));
    assert_close(
        &[test.statistic(), test.p_value()],
        &[12.413_632, 0.006_055_969],
        1e-3,
        0.0,
        "group",
    );
}

#[tokio::test]
async fn a_refusal_names_the_term_or_the_empty_cell() {
    let (server, y) = (Server::start(&[]).await, normals(&mut seeded(1), 30));
    let columns = [
        numbers_named("y", &y),
        numbers_named("x", &normals(&mut seeded(2), 30)),
        labels_named("site", ["north", "north", "south"].repeat(10)),
        labels_named("crop", ["oats", "rye", "oats"].repeat(10)),
    ];
    for (formula, sayings) in [
        ("y ~ site * crop", &["site:crop", r#"site is "south" and crop is "rye""#][..]),
        ("y ~ x + I(2 * x)", &["I(2 * x)"]),
        ("y ~ x^2", &["I("]),
        ("y ~ system(x)", &["system"]),
        ("y ~ log(site)", &["site"]),
    ] {
        let status = refusal(&server, formula, &columns).await;
        assert!(
            sayings.iter().all(|saying| status.message().contains(saying)),
            "{}",
            status.message()
        );
    }
}

#[tokio::test]
async fn a_formula_past_a_limit_is_refused() {
    let server = Server::start(&[]).await;
    let letters =
        ('a'..='z').map(|name| numbers_named(&name.to_string(), &[1.0, 2.0, 4.0])).collect_vec();
    for formula in [
        format!("a ~ ({})^20", ('b'..='z').join("+")),
        format!("a ~ {}b{}", "(".repeat(5_000), ")".repeat(5_000)),
        format!("a ~ I({}b)", "-".repeat(5_000)),
        format!("a ~ b{}", " + b".repeat(5_000)),
        "a ~ fourier(b, 7, 1000):fourier(c, 7, 1000)".to_owned(),
    ] {
        let status = refusal(&server, &formula, &letters).await;
        assert_eq!(reason(&status), "LIMIT_EXCEEDED", "{formula:.40}: {}", status.message());
    }
    let ids = [numbers_named("id", &(0..100_001).map(f64::from).collect_vec())];
    let status = refusal(&server, "log1p(id) ~ factor(id)", &ids).await;
    assert_eq!((&*reason(&status), &*blamed(&status)), ("LIMIT_EXCEEDED", "table.id"));
}

#[tokio::test]
async fn a_batch_takes_what_its_items_lack_from_common() {
    let (server, [insul, temp, _]) = (Server::start(&[]).await, whiteside(0..56));
    let formula = "y ~ Insul + ns(Temp, df = 2)";
    let mut own =
        (0..3).map(|seed| numbers_named("y", &normals(&mut seeded(seed), 56))).collect_vec();
    own[1]["name"] = json!("misspelled");
    let shared = [insul, temp];
    let requests = own.chunks(1).map(|own| formula_request("", own)).collect();
    let batch = pb::FitBatchRequest { requests, common: Some(formula_request(formula, &shared)) };
    let results = server.fits().fit_batch(batch).await.unwrap().into_inner().results;
    let alone =
        |item: usize| fit(&formula_request(formula, &[&shared[..], &own[item..=item]].concat()));
    assert!(matches!(results[1].outcome, Some(fit_result::Outcome::Error(_))));
    for item in [0, 2] {
        assert!(results[item].outcome == Some(fit_result::Outcome::Response(alone(item))));
    }

    let requests = [alone(0).model, None, alone(2).model]
        .map(|model| pb::PredictRequest { model, ..Default::default() });
    let common = Some(pb::PredictRequest { table: table(&shared), ..Default::default() });
    let batch = pb::PredictBatchRequest { requests: requests.to_vec(), common };
    let results = server.fits().predict_batch(batch).await.unwrap().into_inner().results;
    assert!(matches!(results[1].outcome, Some(predict_result::Outcome::Error(_))));
    for item in [0, 2] {
        let request = pb::PredictRequest { table: table(&shared), ..requests[item].clone() };
        let want = server.fits().predict(request).await.unwrap().into_inner();
        assert!(results[item].outcome == Some(predict_result::Outcome::Response(want)));
    }
}

#[tokio::test]
async fn a_stream_joins_the_levels_of_its_chunks() {
    let (server, formula) = (Server::start(&[]).await, "Gas ~ Insul * poly(Temp, 2)");
    let header = Part::Header(message(json!({"rows": 56, "request": {"formula": formula}})));
    let chunks = [0..20, 20..30, 30..56].map(|rows| {
        Part::Chunk(pb::FitChunk { table: table(&whiteside(rows)), ..Default::default() })
    });
    let parts =
        [header].into_iter().chain(chunks).map(|part| pb::FitStreamRequest { part: Some(part) });
    let mut stream =
        server.fits().fit_stream(tokio_stream::iter(parts)).await.unwrap().into_inner();
    let mut last = None;
    while let Some(message) = stream.message().await.unwrap() {
        last = message.event;
    }
    assert!(last == Some(Event::Result(fit(&formula_request(formula, &whiteside(0..56))))));
}

#[tokio::test]
async fn a_model_with_names_finds_its_columns_in_any_order() {
    let server = Server::start(&[]).await;
    let model =
        message(json!({"intercept": 1, "coefficients": [10, 100], "feature_names": ["a", "b"]}));
    let columns =
        [numbers_named("b", &[2.0]), labels_named("note", ["unused"]), numbers_named("a", &[3.0])];
    let request =
        pb::PredictRequest { model: Some(model), table: table(&columns), ..Default::default() };
    let reply = server.fits().predict(request.clone()).await.unwrap().into_inner();
    assert_eq!(values(&reply.score), [231.0]);
    let lacking = pb::PredictRequest { table: table(&columns[..2]), ..request };
    assert_eq!(blamed(&server.fits().predict(lacking).await.unwrap_err()), "table.a");
}

/// A ridge shrinks the coefficient of a column whose mean square is 1 by 1 + l2 / 2, under squared error.
#[test]
fn a_penalty_shrinks_a_polynomial_alike_at_any_number_of_rows() {
    for count in [20, 2_000] {
        let x = (0..count).map(|row| f64::from(row) / f64::from(count)).collect_vec();
        let y = x.iter().map(|x| (3.0 * x).sin()).collect_vec();
        let table =
            formula_request("y ~ poly(x, 3)", &[numbers_named("x", &x), numbers_named("y", &y)]);
        let [plain, shrunk] = [0.0, 0.5].map(|l2| {
            let settings = json!({"penalized": {"loss": {"squared_error": {}}, "l2": l2}});
            let estimator = message::<pb::FitRequest>(settings).estimator;
            parameters(&fit(&pb::FitRequest { estimator, ..table.clone() }))
        });
        let expected = plain[1..].iter().map(|b| b / 1.25).collect_vec();
        assert_close(&shrunk[1..], &expected, 1e-8, 0.0, "the coefficients");
    }
}
