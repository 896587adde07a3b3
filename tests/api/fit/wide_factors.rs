//! A factor of many levels, which stays as codes, against a matrix of its dummies.

use itertools::{Itertools, iproduct};
use lossd::grpc::{Call, pb};
use lossd::numeric::Context;
use rand::RngExt;
use serde_json::{Value, json};

use super::table::on_columns;
use crate::support::*;

const ROWS: usize = 700;
const LEVELS: usize = 20;

type Features = fn(f64, usize, usize) -> Vec<f64>;

fn dummies(level: usize, first: usize, value: f64) -> Vec<f64> {
    (first..LEVELS).map(|own| if own == level { value } else { 0.0 }).collect()
}

/// Each formula, with the features that R's `model.matrix` makes of x and the levels of g and h.
const DESIGNS: [(&str, Features); 4] = [
    ("y ~ factor(g) + x", |x, g, _| [dummies(g, 1, 1.0), vec![x]].concat()),
    ("y ~ 0 + factor(g)", |_, g, _| dummies(g, 0, 1.0)),
    ("y ~ x * factor(g)", |x, g, _| [vec![x], dummies(g, 1, 1.0), dummies(g, 1, x)].concat()),
    ("y ~ factor(g) + factor(h)", |_, g, h| [dummies(g, 1, 1.0), dummies(h, 1, 1.0)].concat()),
];

fn settings(rng: &mut Rng) -> Vec<Value> {
    let squares = json!({"loss": {"squared_error": {}}});
    let weights = (0..ROWS).map(|_| rng.random_range(0..4)).collect_vec();
    let clusters = (0..ROWS).map(|_| rng.random_range(0..90)).collect_vec();
    vec![
        json!({"penalized": squares}),
        json!({"penalized": squares, "inference": "INFERENCE_AUTOCORRELATED"}),
        json!({"m": {}, "weight": {"values": weights}}),
        json!({"m": {}, "precision": {"values": weights}, "cluster": {"values": clusters}}),
        json!({"mm": {}}),
        json!({"glm": {"family": "FAMILY_GAMMA"}}),
        json!({"penalized": {"loss": {"huber": {"delta": 1}}, "l1": 0.002, "l2": 0.001}}),
        json!({"penalized": {"loss": {"absolute_error": {}}, "l2": 0.01, "standardize": true}}),
        json!({"penalized": {"loss": {"squared_error": {}}, "cross_validation": {"folds": 3}}}),
    ]
}

/// With `origin` far from 0, the columns of `x * factor(g)` are all but collinear.
fn table(rng: &mut Rng, origin: f64) -> [Vec<f64>; 4] {
    // One level has most of the rows.
    let g = (0..ROWS).map(|row| if row % 9 < 5 { 3 } else { row % LEVELS } as f64).collect_vec();
    let h = (0..ROWS).map(|_| rng.random_range(0..LEVELS) as f64).collect_vec();
    let (x, noise) = (normals(rng, ROWS), normals(rng, ROWS));
    let y = (0..ROWS).map(|row| 10.0 + x[row] + g[row] / 5.0 + noise[row]).collect();
    [x.iter().map(|x| x + origin).collect(), g, h, y]
}

/// The same fit by a formula and by a matrix.
fn requests(
    (formula, features): (&str, Features),
    [x, g, h, y]: &[Vec<f64>; 4],
    settings: &Value,
) -> [pb::FitRequest; 2] {
    let cells =
        (0..ROWS).flat_map(|row| features(x[row], g[row] as usize, h[row] as usize)).collect_vec();
    let by_matrix = pb::FitRequest {
        features: Some(pb::Tensor::listed(&[ROWS, cells.len() / ROWS], cells)),
        target: column(y),
        no_intercept: formula.contains('0'),
        ..message(settings.clone())
    };
    [on_columns(formula, &[("x", x), ("g", g), ("h", h), ("y", y)], settings), by_matrix]
}

#[test]
fn every_estimator_finds_the_coefficients_of_the_dummies() {
    let rng = &mut seeded(1);
    let columns = table(rng, 0.0);
    for (design, settings) in iproduct!(DESIGNS, settings(rng)) {
        // Only a formula has its cells' own slopes searched, which may end at another minimum.
        if settings.get("mm").is_some() && design.0.contains('*') {
            continue;
        }
        let [coded, dense] = requests(design, &columns, &settings).map(|request| fit(&request));
        let case = format!("{} under {:.90}", design.0, settings.to_string());
        // Fits along a path stop at a step of 1e-5, and the others far closer.
        let near = if coded.path.is_some() { 1e-4 } else { 1e-6 };
        assert_close(&parameters(&coded), &parameters(&dense), near, near, &case);
        assert_eq!(coded.outliers, dense.outliers, "{case}");
        // Only a formula knows the cells of a baseline level, which robust errors allow for.
        if settings.get("m").or(settings.get("mm")).is_none() {
            assert_close(&coded.standard_errors, &dense.standard_errors, 1e-6, 0.0, &case);
        }
    }
}

#[test]
fn a_table_is_predicted_as_its_dummies_are_even_where_they_are_nearly_collinear() {
    let all = [json!({"m": {}}), json!({"quantile": {"taus": [0.3, 0.5]}})];
    for (design, settings, origin) in iproduct!(DESIGNS, &all, [0.0, 1e5]) {
        let [coded, dense] = requests(design, &table(&mut seeded(2), origin), settings);
        let [of_codes, of_dummies] = [&coded, &dense].map(fit);
        assert_close(&[of_codes.objective], &[of_dummies.objective], 1e-7, 0.0, design.0);
        // The matrix's model has centres for its dummies, as stored models may.
        let bare = of_dummies.model.unwrap();
        let pb::Model { formula, feature_names, .. } = of_codes.model.unwrap();
        let model = Some(pb::Model { formula, feature_names, ..bare.clone() });
        let [found, wanted] = [
            pb::PredictRequest { model, table: coded.table, ..Default::default() },
            pb::PredictRequest {
                model: Some(bare),
                features: dense.features,
                ..Default::default()
            },
        ]
        .map(|request| request.answer(&Context::default()).unwrap());
        assert_close(&values(&found.score), &values(&wanted.score), 1e-9, 0.0, design.0);
        let [found, wanted] = [found, wanted].map(|own| values(&own.confidence.unwrap().upper));
        assert_close(&found, &wanted, 1e-9, 0.0, design.0);
    }
}
