//! Counts and sampling weights.

use itertools::Itertools;
use lossd::grpc::pb;
use serde_json::{Value, json};

use super::table::{Table, simulate};
use crate::support::*;

fn with_errors() -> [Value; 5] {
    [
        json!({}),
        json!({"m": {}}),
        json!({"quantile": {}}),
        json!({"penalized": {"loss": {"squared_error": {}}}}),
        json!({"m": {}, "inference": "INFERENCE_ASYMPTOTIC"}),
    ]
}

fn survey_weights(rng: &mut Rng, count: usize) -> Vec<f64> {
    normals(rng, count).iter().map(|z| (6.0 + 0.8 * z).exp()).collect()
}

#[test]
fn intervals_cover_under_a_surveys_weights() {
    for settings in with_errors() {
        let (covered, _) = simulate(&Table::normal(&mut seeded(1), 1, 1).truth(), |rng| {
            let weight = column(&survey_weights(rng, 200));
            pb::FitRequest { weight, ..Table::normal(rng, 200, 1).request(&settings) }
        });
        assert!(
            covered.iter().all(|share| (0.91..0.99).contains(share)),
            "{settings}: {covered:?}"
        );
    }
}

#[test]
fn sampling_weights_have_no_unit_and_equal_ones_are_none() {
    let mut table = Table::normal(&mut seeded(2), 80, 2);
    table.target.iter_mut().for_each(|y| *y = (0.2 * *y).exp());
    let weights = survey_weights(&mut seeded(3), 80);
    for settings in with_errors().into_iter().chain([json!({"glm": {"family": "FAMILY_GAMMA"}})]) {
        let errors = |weights: Vec<f64>| {
            let (weight, weight_kind) = (column(&weights), pb::WeightKind::Sampling.into());
            fit(&pb::FitRequest { weight, weight_kind, ..table.request(&settings) }).standard_errors
        };
        let tiny = errors(weights.iter().map(|weight| weight * 1e-9).collect());
        assert_close(&tiny, &errors(weights.clone()), 1e-5, 0.0, &settings);
        let plain = fit(&table.request(&settings)).standard_errors;
        assert_close(&errors(vec![512.0; 80]), &plain, 1e-6, 0.0, &settings);
    }
}

#[test]
fn the_sandwich_of_a_weighted_mean_is_that_of_survey_sampling() {
    let rng = &mut seeded(4);
    let (y, weights) = (normals(rng, 4_000), survey_weights(rng, 4_000));
    let total: f64 = weights.iter().sum();
    let mean = y.iter().zip(&weights).map(|(y, weight)| y * weight / total).sum::<f64>();
    let squares = y.iter().zip(&weights).map(|(y, weight)| ((y - mean) * weight / total).powi(2));
    // So wide a Huber loss is least squares. Corrections for leverage are of the order of 1/n.
    let settings = json!({"m": {"loss": {"huber": {"delta": 100}}}});
    let reply =
        fit(&pb::FitRequest { target: column(&y), weight: column(&weights), ..message(settings) });
    assert_close(&reply.standard_errors, &[squares.sum::<f64>().sqrt()], 0.01, 0.0, "error");
}

#[test]
fn large_whole_weights_are_counts_with_a_warning_unless_their_kind_is_named() {
    let table = Table::normal(&mut seeded(5), 100, 1);
    let large =
        survey_weights(&mut seeded(6), 100).iter().map(|weight| weight.round()).collect_vec();
    let fitted = |weights: &[f64], kind: pb::WeightKind| {
        let request = table.request(&json!({"m": {}}));
        fit(&pb::FitRequest { weight: column(weights), weight_kind: kind.into(), ..request })
    };
    let [unset, counts] =
        [pb::WeightKind::Unspecified, pb::WeightKind::Counts].map(|kind| fitted(&large, kind));
    assert_eq!((concerns(&unset), concerns(&counts)), (vec!["WEIGHTS_AS_COUNTS"], vec![]));
    assert_eq!(unset.standard_errors, counts.standard_errors);
    assert!(fitted(&[1.0, 2.0].repeat(50), pb::WeightKind::Unspecified).warnings.is_empty());
}
