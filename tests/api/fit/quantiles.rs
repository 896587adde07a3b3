//! Several quantiles in one fit.

use itertools::{Itertools, izip};
use serde_json::json;

use super::degenerate::refusal;
use super::predict::predict;
use super::table::Table;
use crate::support::*;

const TAUS: [f64; 5] = [0.03, 0.25, 0.5, 0.51, 0.9];

#[test]
fn each_is_the_fit_of_its_tau_alone() {
    for count in [40, 30_000] {
        let table = Table::contaminated(&mut seeded(1), count, 3);
        let together = fit(&table.request(&json!({"quantile": {"taus": TAUS}})));
        assert_eq!(together.quantiles.len(), TAUS.len());
        for (tau, own) in izip!(TAUS, &together.quantiles) {
            let alone = fit(&table.request(&json!({"quantile": {"tau": tau}})));
            assert_close(&parameters(own), &parameters(&alone), 1e-7, 0.0, tau);
            assert_close(&own.standard_errors, &alone.standard_errors, 1e-5, 0.0, tau);
        }
    }
}

#[test]
fn predictions_never_cross_though_the_planes_do() {
    let reply =
        fit(&Table::normal(&mut seeded(2), 60, 1).request(&json!({"quantile": {"taus": TAUS}})));
    let x = [-1e3, -3.0, 0.0, 3.0, 1e3];
    let prediction = predict(&reply.model, column(&x));
    assert_eq!(shape(&prediction.response), [5, 5]);
    let mut crossed = false;
    for (x, got) in izip!(x, values(&prediction.response).chunks(5)) {
        let planes = reply.quantiles.iter().map(parameters).map(|b| b[0] + b[1] * x).collect_vec();
        crossed |= !planes.is_sorted();
        assert_close(
            got,
            &planes.into_iter().sorted_by(f64::total_cmp).collect_vec(),
            1e-12,
            0.0,
            x,
        );
    }
    assert!(crossed);
}

#[test]
fn taus_must_rise_strictly_and_exclude_tau() {
    let table = Table::normal(&mut seeded(3), 20, 1);
    let hundred = (1..=100).map(|step| f64::from(step) / 101.0).collect_vec();
    for settings in [
        json!({"taus": [0.5, 0.5]}),
        json!({"taus": [0.9, 0.1]}),
        json!({"taus": [0.5, 1]}),
        json!({"taus": hundred}),
        json!({"taus": [0.1, 0.9], "tau": 0.5}),
    ] {
        let error = refusal(&table.request(&json!({"quantile": settings})));
        assert!(error.field().unwrap().starts_with("quantile.tau"), "{settings}: {error}");
    }
}

#[test]
fn where_the_quantiles_fan_out_only_rows_far_by_that_spread_are_outliers() {
    let x = (0..1_000).map(|row| (f64::from(row) / 250.0).exp()).collect_vec();
    let mut y =
        izip!(&x, normals(&mut seeded(4), 1_000)).map(|(x, error)| x * (5.0 + error)).collect_vec();
    y[900] = 15.0 * x[900];
    let settings = message(json!({"quantile": {"taus": [0.1, 0.5, 0.9]}}));
    let reply =
        fit(&lossd::grpc::pb::FitRequest { features: column(&x), target: column(&y), ..settings });
    assert_eq!(reply.outliers, [900]);
}

#[test]
fn a_far_tail_of_a_skewed_target_is_fitted_however_its_plane_tilts() {
    let (count, tau) = (1_000, 0.999);
    for seed in 0..20 {
        let rng = &mut seeded(seed);
        let mut table = Table::normal(rng, count, 4);
        izip!(&mut table.target, normals(rng, count))
            .for_each(|(y, error)| *y += (2.0 * error).exp());
        let reply = fit(&table.request(&json!({"quantile": {"tau": tau}, "diagnostics": true})));
        let above = values(&reply.residuals).iter().filter(|&&residual| residual > 1e-6).count();
        assert!(above <= 1, "{seed}: {above} rows lie above the plane");
    }
}
