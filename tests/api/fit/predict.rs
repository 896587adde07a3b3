//! `Predict`, and the coverage of its intervals.

use lossd::grpc::{Call, pb};
use lossd::numeric::Context;
use serde_json::{Value, json};

use super::{equivariant_estimators, table::Table};
use crate::support::*;

pub fn predict(model: &Option<pb::Model>, features: Option<pb::Tensor>) -> pb::PredictResponse {
    pb::PredictRequest { model: model.clone(), features, ..Default::default() }
        .answer(&Context::default())
        .unwrap()
}

pub fn ends(interval: &Option<pb::Interval>) -> Vec<(f64, f64)> {
    let interval = interval.as_ref().unwrap();
    values(&interval.lower).into_iter().zip(values(&interval.upper)).collect()
}

/// The shares of true values and of new observations that 95% intervals cover, over 500 tables.
fn coverage(estimator: &Value, offset: f64, contaminated: bool) -> [f64; 2] {
    let (mut rng, mut covered) = (seeded(1), [0.0; 2]);
    for _ in 0..500 {
        let mut table = Table::normal(&mut rng, 250, 2);
        if contaminated {
            (0..250)
                .step_by(10)
                .for_each(|row| table.target[row] += if row % 20 == 0 { 25.0 } else { -25.0 });
        }
        let new = Table::normal(&mut rng, 20, 2);
        let reply = predict(&fit(&table.request(estimator)).model, new.features());
        let truth: Vec<f64> = new.rows.iter().map(|row| Table::plane(row) + offset).collect();
        for (covered, interval, wanted) in itertools::izip!(
            &mut covered,
            [&reply.confidence, &reply.prediction],
            [&truth, &new.target]
        ) {
            *covered += ends(interval)
                .iter()
                .zip(wanted)
                .filter(|((low, high), y)| (low..=high).contains(y))
                .count() as f64
                / 10_000.0;
        }
    }
    covered
}

#[test]
fn intervals_cover_what_they_claim() {
    let upper_quartile = 0.674_489_75;
    let estimators = [
        (json!({}), 0.0),
        (json!({"m": {}}), 0.0),
        (json!({"m": {"scale": "SCALE_JOINT"}}), 0.0),
        (json!({"quantile": {}}), 0.0),
        (json!({"quantile": {"tau": 0.75}}), upper_quartile),
    ];
    for (estimator, offset) in estimators {
        let clean = coverage(&estimator, offset, false);
        println!("{estimator}: {clean:.3?}");
        // The simulation's own standard error is about 0.006.
        assert_close(&clean, &[0.95; 2], 0.0, 0.025, &estimator);
        if offset == 0.0 {
            let dirty = coverage(&estimator, offset, true);
            println!("  with outliers: {dirty:.3?}");
            assert!(
                dirty.iter().all(|share| (0.925..0.99).contains(share)),
                "{estimator}: {dirty:?}"
            );
        }
    }
}

#[test]
fn predicting_the_fitted_rows_gives_the_fitted_values() {
    let table = Table::contaminated(&mut seeded(2), 60, 3);
    for (estimator, no_intercept) in itertools::iproduct!(equivariant_estimators(), [false, true]) {
        let reply =
            fit(&pb::FitRequest { diagnostics: true, no_intercept, ..table.request(&estimator) });
        assert_eq!(values(&predict(&reply.model, table.features()).score), values(&reply.fitted));
    }
}

#[test]
fn intervals_are_as_accurate_on_timestamps_as_near_zero() {
    let near = Table::contaminated(&mut seeded(3), 80, 1);
    let far = Table {
        rows: near.rows.iter().map(|row| vec![1.8e12 + 1e4 * row[0]]).collect(),
        ..near.clone()
    };
    let widths = |table: &Table| -> Vec<f64> {
        ends(&predict(&fit(&table.request(&json!({}))).model, table.features()).confidence)
            .iter()
            .map(|(low, high)| high - low)
            .collect()
    };
    assert_close(&widths(&far), &widths(&near), 1e-5, 0.0, "widths");
}

#[test]
fn the_response_follows_the_losss_link() {
    // With one dummy, each loss's minimum puts the response at its group's mean.
    let table = Table {
        rows: [0, 0, 0, 0, 1, 1, 1, 1].map(|x| vec![x.into()]).to_vec(),
        target: vec![1.0, 0.0, 0.0, 0.0, 1.0, 1.0, 1.0, 0.0],
    };
    for loss in ["binary_cross_entropy", "exponential", "poisson", "tweedie", "squared_error"] {
        let model = fit(&table.request(&json!({"penalized": {"loss": {loss: {}}}}))).model;
        assert_close(
            &values(&predict(&model, column(&[0.0, 1.0])).response),
            &[0.25, 0.75],
            1e-9,
            0.0,
            loss,
        );
    }
}

/// Stored models must open in every later release, so this one's bytes never change.
#[test]
fn a_stored_model_opens_whole() {
    let stored = include_bytes!("../../data/stored-model.bin");
    let model: pb::Model = prost::Message::decode(&stored[..]).unwrap();
    let uncertainty = json!({"center": [10], "root": [0.3, 0, 0, 0.2], "degrees_of_freedom": 10, "error_center": 0.5, "error_scale": 1.2, "error_degrees_of_freedom": 5});
    assert_eq!(
        model,
        message(
            json!({"intercept": 1, "coefficients": [0.25], "link": "LINK_LOG", "uncertainty": uncertainty})
        )
    );
    // At 12 the standard error is 0.5, and a new observation's 1.3. Student's t is from tables.
    let reply = predict(&Some(model), column(&[12.0]));
    let (confidence, prediction) = (ends(&reply.confidence)[0], ends(&reply.prediction)[0]);
    assert_close(
        &[values(&reply.response)[0], confidence.1, prediction.0],
        &[4_f64.exp(), f64::exp(4.0 + 0.5 * 2.228_139), f64::exp(4.5 - 1.3 * 2.570_582)],
        1e-6,
        0.0,
        "stored",
    );
}

#[test]
fn a_damaged_model_or_unsuitable_rows_are_refused() {
    let cases = [
        (json!({"features": {"values": [1]}}), "model"),
        (json!({"model": {"coefficients": [1, 2]}, "features": {"values": [1, 2]}}), "features"),
        (
            json!({"model": {"coefficients": ["NaN"]}, "features": {"values": [1]}}),
            "model.coefficients[0]",
        ),
        (
            json!({"model": {"coefficients": [1]}, "features": {"values": [1, "NaN"]}}),
            "features[1]",
        ),
        (
            json!({"model": {"coefficients": [1], "link": "LINK_LOG"}, "features": {"values": [1, 800]}}),
            "features[1]",
        ),
        (
            json!({"model": {"coefficients": [1], "uncertainty": {"center": [0]}}, "features": {"values": [1]}}),
            "model.uncertainty.root",
        ),
        (json!({"model": {"knots": {}}, "features": {"values": [1]}}), "model.knots.x"),
        (json!({"model": {}, "level": 95}), "level"),
    ];
    for (request, field) in cases {
        assert_eq!(
            message::<pb::PredictRequest>(request).answer(&Context::default()).unwrap_err().field(),
            Some(field)
        );
    }
}

#[test]
fn many_rows_of_a_wide_model_get_the_errors_that_its_covariance_gives() {
    let (count, width) = (400, 70);
    let table = Table::normal(&mut seeded(9), count, width);
    let request = pb::FitRequest { diagnostics: true, ..table.request(&json!({"m": {}})) };
    let reply = fit(&request);
    let covariance = values(&reply.covariance);
    let errors = table.rows.iter().map(|row| {
        let x = [&[1.0], &row[..]].concat();
        let pairs = itertools::iproduct!(&x, &x).zip(&covariance);
        pairs.map(|((a, b), entry)| a * b * entry).sum::<f64>().sqrt()
    });
    let query =
        pb::PredictRequest { model: reply.model, features: request.features, ..Default::default() };
    let found = query.answer(&Context::default()).unwrap();
    let (upper, scores) = (values(&found.confidence.unwrap().upper), values(&found.score));
    let ratios: Vec<f64> = itertools::izip!(upper, scores, errors)
        .map(|(end, score, error)| (end - score) / error)
        .collect();
    // qt(0.975, 329)
    assert_close(&ratios, &vec![1.967_201; count], 1e-6, 0.0, "reach over error");
}
