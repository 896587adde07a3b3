//! Sparse and multiclass fits are at their minima, and no further from them than their gaps say.

use lossd::grpc::pb;
use rand::RngExt;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::certificate::NearClaim;
use super::table::Table;
use crate::support::*;

/// With no tolerance, a fit this small goes on well past the gap that a large one stops at.
const DEFAULT_GAP: f64 = 1e-6;
/// The certificate is first order in a parameter's error, which is about the root of the gap.
const CERTIFIED: f64 = 1e-4;
const PENALTIES: [(f64, f64); 3] = [(0.0, 0.01), (0.004, 0.0), (0.002, 0.02)];

fn check(table: &Table, is_sparse: bool, loss: &Value, (l1, l2): (f64, f64), seed: u64) {
    let (rng, name) = (&mut seeded(seed), format!("{loss} under {l1} and {l2}"));
    let weights: Vec<_> = table.target.iter().map(|_| rng.random_range(0.5..2.0)).collect();
    let fitted = |tolerance: Option<f64>| {
        let settings =
            json!({"penalized": {"loss": loss, "l1": l1, "l2": l2, "tolerance": tolerance}});
        let request = pb::FitRequest { weight: column(&weights), ..table.sparse_request(settings) };
        let dense = || pb::FitRequest {
            features: table.features(),
            sparse_features: None,
            ..request.clone()
        };
        fit(&if is_sparse { request.clone() } else { dense() })
    };
    let best = fitted(None);
    let found = planes(&best);
    let claim = NearClaim { table, weights: &weights, loss, l1, l2, planes: &found };
    assert_close(&[best.objective], &[claim.objective()], 1e-12, 0.0, &name);
    assert!(best.duality_gap.unwrap() <= DEFAULT_GAP, "{name}: {:?}", best.duality_gap);
    let excess = claim.excess();
    assert!(excess < CERTIFIED * best.objective.abs(), "{name}: {excess} of {}", best.objective);

    for tolerance in [0.03, 1e-4] {
        let rough = fitted(Some(tolerance));
        let (gap, objective) = (
            rough.duality_gap.unwrap(),
            NearClaim { planes: &planes(&rough), ..claim }.objective(),
        );
        assert!(gap <= tolerance, "{name}: {gap}");
        assert!(
            objective - best.objective <= (gap + 1e-12) * objective.abs(),
            "{name}: {objective}, {gap}"
        );
    }
}

#[test]
fn the_certificate_rejects_a_fit_under_another_penalty() {
    let (table, loss) = (
        &Table::mostly_zero(&mut seeded(1), 40, 8, 4).in_classes(3),
        &json!({"crammer_singer": {}}),
    );
    let found =
        planes(&fit(&table.sparse_request(json!({"penalized": {"loss": loss, "l2": 0.011}}))));
    let claim = NearClaim { table, weights: &[1.0; 40], loss, l1: 0.0, l2: 0.01, planes: &found };
    assert!(claim.excess() > 10.0 * CERTIFIED * claim.objective());
}

#[test]
fn sparse_fits_are_certified() {
    // The certificate takes long where many rows are on kinks, so those losses get a smaller table.
    let [numbers, few] = [(500, 1_500), (70, 400)]
        .map(|(count, width)| Table::mostly_zero(&mut seeded(2), count, width, 8));
    let (labels, counts) = (numbers.in_classes(2), numbers.in_classes(3));
    let cases = [
        (&few.in_classes(2), json!({"hinge": {}})),
        (&labels, json!({"squared_hinge": {}})),
        (&labels, json!({"binary_cross_entropy": {}})),
        (&counts, json!({"poisson": {}})),
        (&numbers, json!({"squared_error": {}})),
        (&numbers, json!({"huber": {"delta": 0.5}})),
        (&few, json!({"quantile": {"tau": 0.8}})),
        (&few, json!({"epsilon_insensitive": {"epsilon": 0.3}})),
    ];
    let all: Vec<_> = itertools::iproduct!(&cases, PENALTIES).zip(0..).collect();
    all.into_par_iter()
        .for_each(|(((table, loss), penalty), seed)| check(table, true, loss, penalty, seed));
}

#[test]
fn fits_of_several_classes_are_certified() {
    let tables = [(40, 8, 4), (45, 400, 4)].map(|(count, width, entries)| {
        Table::mostly_zero(&mut seeded(3), count, width, entries).in_classes(3)
    });
    let losses = [
        json!({"cross_entropy": {}}),
        json!({"cross_entropy": {"label_smoothing": 0.2}}),
        json!({"crammer_singer": {}}),
        json!({"weston_watkins": {"margin": 0.7}}),
        json!({"weston_watkins": {"squared": true}}),
    ];
    let all: Vec<_> = itertools::iproduct!([false, true], &losses, PENALTIES).zip(0..).collect();
    all.into_par_iter().for_each(|((is_sparse, loss, penalty), seed)| {
        check(&tables[usize::from(is_sparse)], is_sparse, loss, penalty, seed)
    });
}
