//! M-estimates satisfy the equations that define them.

use lossd::grpc::pb;
use rand::RngExt;
use serde_json::json;

use super::{degenerate::refusal, table::Table};
use crate::support::*;

type Psi = fn(f64) -> f64;

const NORMS: [(&str, Psi); 6] = [
    ("pseudo_huber", |u| u / (1.0 + (u / 1.287).powi(2)).sqrt()),
    ("cauchy", |u| u / (1.0 + (u / 2.385).powi(2))),
    ("welsch", |u| u * (-(u / 2.985).powi(2)).exp()),
    ("huber", |u| u.clamp(-1.345, 1.345)),
    ("tukey_biweight", |u| u * (1.0 - (u / 4.685).powi(2)).max(0.0).powi(2)),
    ("hampel", |u| u.abs().min(2.0).min((8.0 - u.abs()) / 2.0).max(0.0).copysign(u)),
];

/// The weighted mean of psi(residual / scale) times each column, the intercept's first.
pub fn scores(table: &Table, reply: &pb::FitResponse, psi: impl Fn(f64) -> f64) -> Vec<f64> {
    let pulls: Vec<f64> = values(&reply.residuals)
        .iter()
        .map(|residual| psi(residual / reply.scale) / table.rows.len() as f64)
        .collect();
    let columns = (0..table.rows[0].len())
        .map(|j| table.rows.iter().zip(&pulls).map(|(row, pull)| row[j] * pull).sum());
    [pulls.iter().sum()].into_iter().chain(columns).collect()
}

fn mad(residuals: &[f64]) -> f64 {
    let mut sizes: Vec<f64> = residuals.iter().map(|residual| residual.abs()).collect();
    sizes.sort_by(f64::total_cmp);
    (sizes[(sizes.len() - 1) / 2] + sizes[sizes.len() / 2]) / 2.0 / 0.674_489_750_196_081_7
}

#[test]
fn small_heavy_tailed_samples_converge_to_a_solution() {
    let mut rng = seeded(1);
    for (round, (loss, psi)) in itertools::iproduct!(0..300, NORMS) {
        let width = rng.random_range(1..4);
        let count = rng.random_range(3 * width + 6..40);
        let mut table = Table::normal(&mut rng, count, width);
        table.target.iter_mut().for_each(|y| *y += rng.random_range(-1.55_f64..1.55).tan());
        let reply = fit(&table.request(&json!({"m": {"loss": {loss: {}}}, "diagnostics": true})));
        let what = format!("{loss}, round {round}");
        assert_close(&scores(&table, &reply, psi), &vec![0.0; width + 1], 0.0, 1e-7, &what);
        assert_close(&[reply.scale], &[mad(&values(&reply.residuals))], 1e-7, 0.0, &what);
    }
}

#[test]
fn hampel_stops_where_plain_irls_does_on_a_table_whose_loss_is_flat_there() {
    let dummies = |cell: usize| {
        [1, 2, 3].map(|i| cell / 3 == i).into_iter().chain([1, 2].map(|j| cell % 3 == j))
    };
    let rows = (0..12).map(|cell| dummies(cell).map(f64::from).collect()).collect();
    let target = vec![1.0, 3.5, 4.3, 1.1, 2.9, 3.4, 2.8, 2.9, 4.8, 0.4, 5.2, 4.2];
    let reply = fit(&Table { rows, target }.request(&json!({"m": {"loss": {"hampel": {}}}})));
    // From 3,000 steps of IRLS in NumPy.
    assert_close(&[reply.scale], &[0.4125], 1e-6, 0.0, "scale");
}

#[test]
fn how_far_off_an_outlier_is_does_not_matter() {
    for (loss, _) in NORMS {
        let mut table = Table::normal(&mut seeded(2), 80, 2);
        let replies = [1e9, 1e15, 1e150, 1e300].map(|far| {
            table.target[11] = far;
            fit(&table.request(&json!({"m": {"loss": {loss: {}}}})))
        });
        for reply in &replies[1..] {
            assert_close(&parameters(reply), &parameters(&replies[0]), 1e-7, 0.0, loss);
        }
    }
}

#[test]
fn location_and_scale_need_no_features() {
    // By symmetry the location is 10, and the median distance from it is 2.
    let reply = fit(&message(
        json!({"target": {"values": [-90, 8, 9, 10, 11, 12, 110]}, "m": {}, "diagnostics": true}),
    ));
    assert_close(
        &[parameters(&reply), vec![reply.scale]].concat(),
        &[10.0, 2.0 / 0.674_489_750_196_081_7],
        1e-9,
        0.0,
        "location",
    );
    assert_eq!(reply.outliers, [0, 6]);
    assert_close(
        &values(&reply.residuals),
        &[-100.0, -2.0, -1.0, 0.0, 1.0, 2.0, 100.0],
        0.0,
        1e-8,
        "residuals",
    );
    let far = 1.345 * reply.scale / 100.0;
    assert_close(
        &values(&reply.robust_weights),
        &[far, 1.0, 1.0, 1.0, 1.0, 1.0, far],
        1e-8,
        0.0,
        "weights",
    );
}

#[test]
fn the_joint_scale_solves_its_equation_and_is_not_the_yardstick_for_outliers() {
    let table = Table::normal(&mut seeded(3), 20_000, 2);
    let reply = fit(&table.request(
        &json!({"m": {"scale": "SCALE_JOINT"}, "diagnostics": true, "outlier_threshold": 2.5}),
    ));
    assert_close(
        &scores(&table, &reply, |u| u.clamp(-1.345, 1.345)),
        &[0.0; 3],
        0.0,
        1e-7,
        "scores",
    );
    let squares = values(&reply.residuals)
        .iter()
        .map(|r| (r / reply.scale).powi(2).min(1.345 * 1.345))
        .sum::<f64>();
    assert_close(&[squares], &[20_000.0], 1e-7, 0.0, "equation");
    // 1.24% of normal errors lie beyond 2.5 standard deviations.
    assert_close(
        &[reply.scale, reply.outliers.len() as f64 / 20_000.0],
        &[0.68, 0.0124],
        0.2,
        0.0,
        "scale and outliers",
    );
}

#[test]
fn an_efficiency_stands_for_the_published_constant() {
    let table = Table::contaminated(&mut seeded(4), 200, 2);
    // The constants that the literature gives for these efficiencies.
    let published = [
        ("huber", "delta", 1.345, 0.95),
        ("tukey_biweight", "c", 4.685, 0.95),
        ("tukey_biweight", "c", 3.444, 0.85),
        ("cauchy", "c", 2.385, 0.95),
        ("welsch", "c", 2.985, 0.95),
    ];
    for (loss, name, constant, efficiency) in published {
        let by_constant = fit(&table.request(&json!({"m": {"loss": {loss: {name: constant}}}})));
        let by_efficiency =
            fit(&table.request(&json!({"m": {"loss": {loss: {}}, "efficiency": efficiency}})));
        assert_close(&[by_efficiency.objective], &[by_constant.objective], 1e-3, 0.0, loss);
    }
    let both = json!({"m": {"loss": {"huber": {"delta": 2}}, "efficiency": 0.9}});
    for refused in [both, json!({"m": {"efficiency": 0.5}}), json!({"m": {"efficiency": 1}})] {
        assert_eq!(refusal(&table.request(&refused)).field(), Some("m.efficiency"));
    }
}

#[test]
fn standard_errors_at_normal_errors_show_the_efficiency_asked_for() {
    let (count, table) = (200_000.0, Table::normal(&mut seeded(5), 200_000, 1));
    let efficiency_of =
        |m| 1.0 / (count * fit(&table.request(&json!({"m": m}))).standard_errors[0].powi(2));
    let least_squares = efficiency_of(json!({"loss": {"huber": {"delta": 100}}}));
    for (loss, _) in NORMS {
        assert_close(
            &[efficiency_of(json!({"loss": {loss: {}}, "efficiency": 0.85})) / least_squares],
            &[0.85],
            0.01,
            0.0,
            loss,
        );
        if loss != "hampel" {
            assert_close(
                &[efficiency_of(json!({"loss": {loss: {}}})) / least_squares],
                &[0.95],
                0.005,
                0.0,
                loss,
            );
        }
    }
    assert_close(
        &[efficiency_of(json!({"scale": "SCALE_JOINT", "efficiency": 0.85})) / least_squares],
        &[0.85],
        0.01,
        0.0,
        "joint",
    );
}
