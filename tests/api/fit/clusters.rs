//! Tests of coefficients and of terms under clustered errors.

use itertools::Itertools;
use serde_json::{Value, json};

use super::table::{fit_formula, share_of};
use crate::support::*;

fn clustered_by(ids: &[f64]) -> [Value; 3] {
    let least_squares = json!({"loss": {"squared_error": {}}});
    [("m", json!({})), ("penalized", least_squares), ("quantile", json!({}))]
        .map(|(name, own)| json!({name: own, "cluster": {"values": ids}}))
}

/// Noise of which half is shared within each run of `size` rows.
fn shared_noise(rng: &mut Rng, clusters: usize, size: usize) -> Vec<f64> {
    let levels = normals(rng, clusters);
    normals(rng, clusters * size)
        .iter()
        .enumerate()
        .map(|(row, own)| own + levels[row / size])
        .collect()
}

#[test]
fn one_treated_cluster_gives_no_p_value_however_large_it_is() {
    for treated_rows in [10, 150] {
        let site = (0..300)
            .map(|row| f64::from(if row < treated_rows { 0 } else { row / 10 }))
            .collect_vec();
        let treated = site.iter().map(|&site| f64::from(site == 0.0)).collect_vec();
        let (y, x) = (shared_noise(&mut seeded(1), 30, 10), normals(&mut seeded(2), 300));
        for settings in clustered_by(&site) {
            let reply = fit_formula(
                "y ~ treated + x",
                &[("y", &y), ("treated", &treated), ("x", &x)],
                &settings,
            );
            let given =
                reply.summary.iter().map(|line| (line.p_value.is_some(), line.lower.is_some()));
            assert_eq!(
                given.collect_vec(),
                [(true, true), (false, false), (true, true)],
                "{settings}"
            );
            assert_eq!(
                reply.tests.iter().map(|test| test.p_value.is_some()).collect_vec(),
                [false, true]
            );
            let warning = reply.warnings.iter().find(|own| own.reason == "LONE_CLUSTER").unwrap();
            assert!(warning.message.contains("for treated,"), "{}", warning.message);
        }
    }
}

#[test]
fn a_test_of_nearly_as_many_levels_as_clusters_keeps_its_level_and_has_power() {
    let [plot, level] = [|row| row / 12, |row| row % 12]
        .map(|own: fn(i32) -> i32| (0..240).map(own).map(f64::from).collect_vec());
    for settings in clustered_by(&plot) {
        let found = |draws, effect: f64| {
            share_of(draws, |rng| {
                let noise = shared_noise(rng, 20, 12);
                let y = noise
                    .iter()
                    .zip(&level)
                    .map(|(own, level)| own + effect * (level % 2.0))
                    .collect_vec();
                let reply =
                    fit_formula("y ~ factor(level)", &[("y", &y), ("level", &level)], &settings);
                reply.tests[0].p_value.unwrap() < 0.05
            })
        };
        let (false_findings, power) = (found(150, 0.0), found(20, 2.0));
        assert!(false_findings < 0.08 && power > 0.8, "{settings}: {false_findings}, {power}");
    }
}

#[test]
fn the_clustered_interval_of_a_quantile_covers() {
    let site = (0..300).map(|row| f64::from(row / 10)).collect_vec();
    let treated = site.iter().map(|site| site % 2.0).collect_vec();
    let [.., settings] = clustered_by(&site);
    let covered = share_of(300, |rng| {
        let y = shared_noise(rng, 30, 10);
        let line =
            &fit_formula("y ~ treated", &[("y", &y), ("treated", &treated)], &settings).summary[1];
        line.lower.unwrap() <= 0.0 && 0.0 <= line.upper.unwrap()
    });
    assert!((0.91..0.99).contains(&covered), "{covered}");
}

#[test]
fn two_treated_clusters_are_judged_as_two() {
    let site = (0..300).map(|row| f64::from(row / 10)).collect_vec();
    let treated = site.iter().map(|&site| f64::from(site < 2.0)).collect_vec();
    for settings in clustered_by(&site) {
        let found = share_of(200, |rng| {
            let y = shared_noise(rng, 30, 10);
            let reply = fit_formula("y ~ treated", &[("y", &y), ("treated", &treated)], &settings);
            reply.summary[1].p_value.unwrap() < 0.05
        });
        assert!(found < 0.08, "{settings}: {found}");
    }
}
