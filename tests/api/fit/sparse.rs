//! Sparse features.

use itertools::{Itertools, izip};
use lossd::api::Call;
use lossd::grpc::pb;
use lossd::numeric::Context;
use serde_json::{Value, json};

use super::table::Table;
use crate::support::*;

fn ridge(loss: &str) -> Value {
    json!({"penalized": {"loss": {loss: {}}, "l2": 0.02}})
}

fn dense(table: &Table, request: &pb::FitRequest) -> pb::FitRequest {
    pb::FitRequest { features: table.features(), sparse_features: None, ..request.clone() }
}

fn matrix(
    shape: [u32; 2],
    starts: &[f64],
    columns: &[f64],
    values: &[f64],
) -> Option<pb::SparseMatrix> {
    Some(pb::SparseMatrix {
        shape: shape.into(),
        row_starts: column(starts),
        columns: column(columns),
        values: column(values),
    })
}

#[test]
fn every_setting_gives_the_fit_of_the_dense_matrix() {
    // With fewer entries some columns would repeat, and a lasso would have many minima.
    let mut table = Table::mostly_zero(&mut seeded(1), 120, 300, 30);
    // A timestamp in most rows needs centring, and a constant is left to the intercept.
    for (row, hour) in table.rows.iter_mut().zip(0..) {
        (row[7], row[8]) = (1.7e9 + 3600.0 * f64::from(hour % 17), 4.0);
    }
    let by_row =
        |period: usize| json!({"values": (0..120).map(|row| (row % period) as f64).collect_vec()});
    let precision = json!({"values": ([1, 4, 2].repeat(40))});
    let huber = json!({"huber": {"delta": 1}});
    let written = json!({"expression": {"text": "sqrt(1 + r^2)"}});
    for settings in [
        json!({"penalized": {"loss": huber, "l2": 0.02}, "weight": by_row(4), "offset": by_row(3)}),
        json!({"penalized": {"loss": huber, "l1": 0.01, "standardize": true}, "precision": precision}),
        json!({"penalized": {"loss": huber, "l2": 0.1, "standardize": true}, "no_intercept": true}),
        json!({"penalized": {"loss": {"huber": {}}, "l1": 0.1, "standardize": true}}),
        json!({"penalized": {"loss": written, "l2": 0.02}}),
        json!({"penalized": {"loss": huber, "cross_validation": {"folds": 3, "penalties": [0.2, 0.1, 0.05]}}}),
    ] {
        let request =
            pb::FitRequest { diagnostics: true, ..table.sparse_request(settings.clone()) };
        let (got, want) = (fit(&request), fit(&dense(&table, &request)));
        assert_close(
            &[got.objective, got.scale],
            &[want.objective, want.scale],
            1e-6,
            0.0,
            &settings,
        );
        assert_close(&values(&got.fitted), &values(&want.fitted), 0.0, 1e-5, &settings);
        let [got, want] = [got, want].map(|reply| reply.path.unwrap_or_default());
        assert_close(&got.validation_loss, &want.validation_loss, 1e-3, 0.0, &settings);
    }
}

#[test]
fn a_constant_column_stands_in_for_the_intercept_of_a_wide_ridge() {
    let mut table = Table::mostly_zero(&mut seeded(1), 40, 200, 5);
    table.rows.iter_mut().for_each(|row| row[8] = 4.0);
    let settings =
        json!({"penalized": {"loss": {"squared_error": {}}, "l2": 0.1, "standardize": true}});
    let request = dense(&table, &table.sparse_request(settings));
    let through_origin = fit(&pb::FitRequest { no_intercept: true, ..request.clone() });
    assert_close(&[through_origin.objective], &[fit(&request).objective], 1e-10, 0.0, "objective");
}

#[test]
fn the_other_estimators_fit_and_predict_as_on_the_dense_matrix() {
    let table = Table::mostly_zero(&mut seeded(2), 150, 4, 5);
    let one = Table::mostly_zero(&mut seeded(2), 50, 1, 1);
    let subset = json!({"penalized": {"loss": {"squared_error": {}}, "max_nonzero": 2}});
    let cases = [
        (&table, json!({})),
        (&table, json!({"quantile": {"taus": [0.2, 0.8]}})),
        (&table, subset),
        (&one, json!({"isotonic": {}})),
    ];
    for (table, settings) in cases {
        let request = table.sparse_request(settings);
        let (got, want) = (fit(&request), fit(&dense(table, &request)));
        assert_eq!(got, want);
        let query = pb::PredictRequest { model: got.model, ..Default::default() };
        let [got, want] = [
            pb::PredictRequest { sparse_features: table.sparse_features(), ..query.clone() },
            pb::PredictRequest { features: table.features(), ..query },
        ]
        .map(|request| request.answer(&Context::default()).unwrap())
        .map(|reply| {
            [values(&reply.score), reply.confidence.map_or(Vec::new(), |own| values(&own.lower))]
                .concat()
        });
        assert_close(&got, &want, 1e-12, 1e-12, "scores and intervals");
    }
}

#[test]
fn columns_may_come_in_any_order_and_repeats_add_up() {
    let table = Table::mostly_zero(&mut seeded(3), 100, 400, 6).in_classes(2);
    let (mut starts, mut columns, mut parts) = (vec![0.0], Vec::new(), Vec::new());
    for row in &table.rows {
        let entries = row
            .iter()
            .enumerate()
            .filter(|entry| *entry.1 != 0.0)
            .map(|(place, value)| (place as f64, value / 2.0));
        let entries = entries.collect_vec();
        for (place, half) in entries.iter().rev().chain(&[(399.0, 0.0)]).chain(&entries) {
            columns.push(*place);
            parts.push(*half);
        }
        starts.push(parts.len() as f64);
    }
    for loss in ["hinge", "cross_entropy"] {
        let tidy = table.sparse_request(ridge(loss));
        let untidy = pb::FitRequest {
            sparse_features: matrix([100, 400], &starts, &columns, &parts),
            ..tidy.clone()
        };
        assert_close(
            &planes(&fit(&untidy)).concat(),
            &planes(&fit(&tidy)).concat(),
            0.0,
            1e-5,
            loss,
        );
    }
}

#[test]
fn a_malformed_matrix_is_refused_by_field_and_position() {
    let (starts, columns, ones) = (&[0.0, 1.0, 3.0][..], &[0.0, 2.0, 1.0][..], &[1.0; 3][..]);
    for width in [3, 50_000] {
        let shape = [2, width];
        for (sparse_features, field) in [
            (matrix(shape, &[1.0, 1.0, 3.0], columns, ones), "row_starts[0]"),
            (matrix(shape, &[0.0, 0.5, 3.0], columns, ones), "row_starts[1]"),
            (matrix(shape, &[0.0, 4.0, 3.0], columns, ones), "row_starts[1]"),
            (matrix(shape, &[0.0, 2.0, 1.0], columns, ones), "row_starts[2]"),
            (matrix(shape, &[0.0, 1.0, 2.0], columns, ones), "row_starts[2]"),
            (matrix(shape, &[0.0, 3.0], columns, ones), "row_starts"),
            (matrix(shape, starts, &[0.0, -1.0, 1.0], ones), "columns[1]"),
            (matrix(shape, starts, &[0.0, 1.0, width.into()], ones), "columns[2]"),
            (matrix(shape, starts, &[0.5, 1.0, 2.0], ones), "columns[0]"),
            (matrix(shape, starts, columns, &[1.0; 2]), "values"),
            (matrix(shape, starts, columns, &[1.0, 1.0, f64::NAN]), "values[2]"),
            (matrix([2, 10_000_001], starts, columns, ones), "shape"),
            (Some(pb::SparseMatrix::default()), "shape"),
        ] {
            let request = pb::FitRequest {
                sparse_features: sparse_features.clone(),
                target: column(&[0.0, 1.0]),
                ..message(ridge("hinge"))
            };
            assert_eq!(refusal(&request).0, format!("sparse_features.{field}"));
            let model =
                Some(pb::Model { coefficients: vec![1.0; width as usize], ..Default::default() });
            let request = pb::PredictRequest { model, sparse_features, ..Default::default() };
            assert_eq!(refusal(&request).0, format!("sparse_features.{field}"));
        }
    }
}

#[test]
fn what_cannot_be_honoured_is_refused() {
    let table = Table::mostly_zero(&mut seeded(4), 20, 5_000, 3);
    let request = table.sparse_request(ridge("squared_error"));
    assert_eq!(
        refusal(&pb::FitRequest { features: table.features(), ..request.clone() }).0,
        "sparse_features"
    );
    assert_eq!(refusal(&pb::FitRequest { target: column(&[1.0]), ..request }).0, "target");
    let (field, message) = refusal(&table.sparse_request(json!({})));
    assert!(field == "sparse_features" && message.contains("l1 or l2"), "{message}");
    for settings in [
        json!({"l2": 1, "tolerance": 0}),
        json!({"l2": 1, "tolerance": 1}),
        json!({"tolerance": 0.1}),
    ] {
        let mut settings = json!({"penalized": settings});
        settings["penalized"]["loss"] = json!({"squared_error": {}});
        let small = Table::mostly_zero(&mut seeded(4), 20, 2, 3);
        assert_eq!(refusal(&small.sparse_request(settings)).0, "penalized.tolerance");
    }
}

#[test]
fn rows_with_nan_can_be_skipped() {
    let table = Table::mostly_zero(&mut seeded(5), 60, 500, 4);
    let mut gappy = table.clone();
    gappy.rows[17][499] = f64::NAN;
    let got =
        fit(&pb::FitRequest { skip_missing: true, ..gappy.sparse_request(ridge("squared_error")) });
    let want =
        fit(&table.select((0..60).filter(|&row| row != 17)).sparse_request(ridge("squared_error")));
    assert_eq!(got.skipped_rows, [17]);
    assert_close(&parameters(&got), &parameters(&want), 0.0, 1e-12, "the other rows' fit");
}

#[test]
fn ten_million_columns_cost_their_coefficients_and_change_no_others() {
    let table = Table::mostly_zero(&mut seeded(6), 40, 600, 3).in_classes(2);
    let narrow = table.sparse_request(ridge("hinge"));
    let mut wide = narrow.clone();
    wide.sparse_features.as_mut().unwrap().shape[1] = 10_000_000;
    let charged = wide.clone().prepare().unwrap().cost().bytes;
    assert!((8e7..8e8).contains(&charged), "{charged}");
    let (got, want) = (parameters(&fit(&wide)), parameters(&fit(&narrow)));
    assert_eq!((got.len(), &got[..601]), (10_000_001, &want[..]));
    assert!(got[601..].iter().all(|&b| b == 0.0));
}

/// With one column for each row and no intercept, each coefficient has a closed form.
#[test]
fn a_penalty_lifts_the_limit_on_coefficients() {
    const COUNT: usize = 5_000;
    let places = (0..=COUNT).map(|place| place as f64).collect_vec();
    let target = normals(&mut seeded(7), COUNT);
    let sparse_features = matrix([COUNT as u32; 2], &places, &places[..COUNT], &[1.0; COUNT]);
    let unit = (COUNT as f64).recip();
    type Best = fn(f64) -> f64;
    let cases: [(_, _, Best); 4] = [
        ("squared_error", [0.0, 2.0], |y| y / 2.0),
        ("squared_error", [0.02, 0.0], |y| y - y.clamp(-0.01, 0.01)),
        ("absolute_error", [0.0, 1.0], |y| y.clamp(-1.0, 1.0)),
        ("absolute_error", [0.5, 0.0], |y| y),
    ];
    for (loss, [l1, l2], best) in cases {
        let settings = json!({"penalized": {"loss": {loss: {}}, "l1": l1 * unit, "l2": l2 * unit}, "no_intercept": true});
        let reply = fit(&pb::FitRequest {
            sparse_features: sparse_features.clone(),
            target: column(&target),
            ..message(settings)
        });
        assert_close(
            &parameters(&reply)[1..],
            &target.iter().copied().map(best).collect_vec(),
            0.0,
            1e-5,
            loss,
        );
    }
}

#[test]
fn a_gross_outlier_does_not_loosen_the_stop() {
    let mut table = Table::mostly_zero(&mut seeded(8), 600, 2_000, 10);
    for loss in [json!({"huber": {"delta": 1}}), json!({"absolute_error": {}})] {
        let [near, far] = [1e3, 1e13].map(|wild| {
            table.target[5] = wild;
            parameters(
                &fit(&table.sparse_request(json!({"penalized": {"loss": loss, "l2": 0.01}}))),
            )
        });
        assert_close(&far, &near, 0.0, 1e-4, &loss);
    }
}

#[test]
fn the_items_of_a_batch_share_a_matrix_and_any_threads_give_one_answer() {
    let table = Table::mostly_zero(&mut seeded(9), 4_000, 300, 40).in_classes(2);
    let losses = ["hinge", "binary_cross_entropy", "cross_entropy"];
    let common = Some(table.sparse_request(json!({})));
    let batch =
        pb::FitBatchRequest { requests: losses.map(|loss| message(ridge(loss))).into(), common };
    let results = on_threads(3, || batch.answer(&Context::default()).unwrap().results);
    for (loss, result) in izip!(losses, results) {
        let alone = table.sparse_request(ridge(loss)).answer(&Context::default().serial()).unwrap();
        assert_eq!(result.outcome, Some(pb::fit_result::Outcome::Response(alone)));
    }
}
