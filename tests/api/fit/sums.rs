//! `LinearObjective`.

use std::ops::Range;

use lossd::grpc::{Call, pb};
use lossd::numeric::Context;
use serde_json::json;

use crate::support::*;

fn flat(request: &pb::LinearObjectiveRequest) -> Vec<f64> {
    let reply = request.answer(&Context::default()).unwrap();
    [vec![reply.loss, reply.total_weight], values(&reply.gradient), values(&reply.hessian)].concat()
}

#[test]
fn sums_follow_the_chain_rule_and_shards_add_up() {
    let (count, coefficients) = (20_011, [0.5, -1.0, 2.0]);
    let mut rng = seeded(1);
    let (mut x, y) = (normals(&mut rng, 3 * count), normals(&mut rng, count));
    let weights: Vec<f64> = (0..count).map(|row| (row % 3) as f64).collect();
    x[0] = f64::NAN;
    let shard = |rows: Range<usize>| pb::LinearObjectiveRequest {
        features: Some(pb::Tensor::raw(&[rows.len(), 3], x[3 * rows.start..3 * rows.end].to_vec())),
        target: column(&y[rows.clone()]),
        weight: column(&weights[rows]),
        ..message(
            json!({"loss": {"welsch": {"c": 2}}, "model": {"intercept": 0.25, "coefficients": coefficients}}),
        )
    };

    // Welsch's curvature takes both signs.
    let mut wanted = vec![0.0; 22];
    for row in 1..count {
        let z = [1.0, x[3 * row], x[3 * row + 1], x[3 * row + 2]];
        let r = 0.25 + (0..3).map(|j| coefficients[j] * z[j + 1]).sum::<f64>() - y[row];
        let bell = (-r * r / 4.0).exp();
        let hessian = itertools::iproduct!(z, z).map(|(a, b)| (1.0 - r * r / 2.0) * bell * a * b);
        let terms =
            [2.0 * (1.0 - bell), 1.0].into_iter().chain(z.map(|z| r * bell * z)).chain(hessian);
        wanted.iter_mut().zip(terms).for_each(|(sum, term)| *sum += weights[row] * term);
    }
    assert_close(&flat(&shard(0..count)), &wanted, 1e-11, 1e-9, "whole");
    let parts = [0..1, 1..1, 1..700, 700..count].map(|rows| flat(&shard(rows)));
    let added: Vec<f64> = (0..22).map(|index| parts.iter().map(|part| part[index]).sum()).collect();
    assert_close(&added, &wanted, 1e-11, 1e-9, "shards");
}

#[test]
fn a_model_of_location_needs_no_features() {
    let request = message(
        json!({"loss": {"squared_error": {}}, "model": {"intercept": 1}, "target": {"values": [0, 4]}}),
    );
    assert_eq!(flat(&request), [10.0, 2.0, -4.0, 4.0]);
}

#[test]
fn refusals_name_the_field() {
    for (change, field) in [
        (json!({"model": {"coefficients": [1, 2]}}), "features"),
        (json!({"model": {"knots": {"x": [0], "y": [0]}}}), "model.knots"),
        (json!({"model": {"quantiles": [{"tau": 0.5, "coefficients": [1]}]}}), "model.quantiles"),
        (json!({"model": {"curve": {"expression": "1"}}}), "model.curve"),
        (json!({"model": null}), "model"),
        (json!({"features": {"values": [1, "NaN"]}}), "features[1]"),
        (json!({"features": {"values": [1, 1e308]}}), "features[1]"),
        (json!({"target": {"values": [1]}}), "target"),
        (json!({"weight": {"values": [1]}}), "weight"),
        (json!({"weight": {"values": [1, -1]}}), "weight[1]"),
        (json!({"loss": {"hinge": {}}}), "target[1]"),
        (json!({"loss": {"cosine": {}}}), "loss.cosine"),
    ] {
        let mut request = json!({"loss": {"huber": {}}, "model": {"coefficients": [10]}, "features": {"values": [1, 2]}, "target": {"values": [1, 2]}});
        request.as_object_mut().unwrap().extend(change.as_object().unwrap().clone());
        let error =
            message::<pb::LinearObjectiveRequest>(request).answer(&Context::default()).unwrap_err();
        assert_eq!(error.field(), Some(field), "{error}");
    }
}
