//! Weights and skipped rows mean the same to counts, curves, paths and several quantiles.

use itertools::Itertools;
use lossd::grpc::pb;
use serde_json::{Value, json};

use super::predict::predict;
use super::table::Table;
use crate::support::*;

/// Counts from 1 to 20 that rise with a positive feature.
fn counts() -> Table {
    let (x, noise) = (normals(&mut seeded(1), 60), normals(&mut seeded(2), 60));
    let rows = x.iter().map(|x| vec![x.exp()]).collect();
    let count = |(x, noise): (&f64, f64)| (7.0 + 2.5 * x + 2.0 * noise).round().clamp(1.0, 20.0);
    Table { rows, target: x.iter().zip(noise).map(count).collect() }
}

/// Each estimator's settings for these of the table's `rows`.
fn estimators(rows: &[usize]) -> Vec<Value> {
    let fold = rows.iter().map(|row| row % 4).collect_vec();
    vec![
        json!({"glm": {"family": "FAMILY_POISSON"}}),
        json!({"glm": {"family": "FAMILY_GAMMA"}}),
        json!({"glm": {"family": "FAMILY_BINOMIAL"}, "trials": {"values": rows.iter().map(|row| 20 + row % 3).collect_vec()}}),
        json!({"curve": {}, "formula": "y ~ power(x)"}),
        json!({"quantile": {"taus": [0.213, 0.771]}}),
        json!({"penalized": {"loss": {"poisson": {}}}}),
        json!({"penalized": {"loss": {"huber": {}}, "cross_validation": {"fold": {"values": fold}}}}),
        json!({"isotonic": {"loss": {"gamma": {}}}}),
    ]
}

fn assert_same(got: &pb::FitRequest, want: &pb::FitRequest, name: &Value) {
    let [got, want] = [got, want].map(|request| {
        let reply = fit(request);
        [values(&predict(&reply.model, column(&[0.5, 3.0])).response), reply.standard_errors]
            .concat()
    });
    assert_close(&got, &want, 1e-5, 0.0, name);
}

#[test]
fn a_weight_of_two_is_the_row_twice() {
    let (table, all) = (counts(), (0..60).collect_vec());
    let weights = all.iter().map(|row| (row % 3) as f64).collect_vec();
    let copies = all.iter().flat_map(|&row| vec![row; row % 3]).collect_vec();
    for (once, repeated) in estimators(&all).iter().zip(estimators(&copies)) {
        let weighted = pb::FitRequest { weight: column(&weights), ..table.request(once) };
        assert_same(&weighted, &table.select(copies.clone()).request(&repeated), once);
    }
}

#[test]
fn a_skipped_row_is_as_if_it_had_not_been_sent() {
    let (mut table, all) = (counts(), (0..60).collect_vec());
    (table.target[0], table.rows[1][0]) = (f64::NAN, f64::NAN);
    for (whole, rest) in estimators(&all).iter().zip(estimators(&all[2..])) {
        let skipping = pb::FitRequest { skip_missing: true, ..table.request(whole) };
        assert_same(&skipping, &table.select(2..60).request(&rest), whole);
    }
}
