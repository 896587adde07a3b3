//! The intervals and tests of `quantile`.

use itertools::Itertools;
use rand::RngExt;
use serde_json::json;

use super::table::{fit_formula, share_of};
use crate::support::*;

fn groups(levels: u32, rows: u32) -> Vec<f64> {
    (0..rows).map(|row| f64::from(row % levels)).collect()
}

#[test]
fn a_placebo_is_seldom_found_on_tied_targets_or_small_levels() {
    // Both quantiles fall just where one score gives way to the next, so the fits jump by whole steps.
    let scores: fn(&mut Rng) -> f64 =
        |rng| [1.0, 2.0, 3.0, 3.0, 3.0, 4.0, 4.0, 4.0, 4.0, 5.0][rng.random_range(0..10)];
    let skewed: fn(&mut Rng) -> f64 = |rng| normals(rng, 1)[0].exp();
    for (draw, tau, levels, rows) in [
        (scores, 0.5, 2, 300),
        (scores, 0.9, 2, 300),
        (scores, 0.5, 8, 300),
        (skewed, 0.5, 10, 50),
        (skewed, 0.9, 12, 240),
    ] {
        let (group, settings) = (groups(levels, rows), json!({"quantile": {"tau": tau}}));
        let mut missed = 0;
        let found = share_of(200, |rng| {
            let y = (0..rows).map(|_| draw(rng)).collect_vec();
            let reply = fit_formula("y ~ factor(g)", &[("y", &y), ("g", &group)], &settings);
            let line = &reply.summary[1];
            missed += u32::from(line.lower.unwrap() > 1e-9 || line.upper.unwrap() < -1e-9);
            reply.tests[0].p_value.unwrap() < 0.05
        });
        assert!(found < 0.09 && missed < 20, "{tau} of {levels} levels: {found}, {missed}");
    }
}

#[test]
fn the_interval_of_a_median_holds_that_of_the_sign_test_and_little_more() {
    // Of 100 rows, from 40 to 60 lie below the median with a chance of 96%.
    let y = (1..=100).map(|rank| f64::from(rank).powi(2)).collect_vec();
    let line = &fit_formula("y ~ 1", &[("y", &y)], &json!({"quantile": {}})).summary[0];
    let [lower, upper] = [line.lower(), line.upper()].map(f64::sqrt);
    assert!((37.0..41.001).contains(&lower) && (59.999..64.0).contains(&upper), "{lower}, {upper}");
}

#[test]
fn an_interval_covers_where_the_spread_follows_a_feature_and_agrees_with_its_p_value() {
    let x = (1..=200).map(|row| f64::from(row) / 20.0).collect_vec();
    let mut found = 0;
    let covered = share_of(300, |rng| {
        let y = normals(rng, 200).iter().zip(&x).map(|(noise, x)| x * (0.2 + noise)).collect_vec();
        let line =
            &fit_formula("y ~ x", &[("y", &y), ("x", &x)], &json!({"quantile": {}})).summary[1];
        let excludes_zero = line.lower.unwrap() * line.upper.unwrap() > 0.0;
        assert!(
            excludes_zero == (line.p_value() < 0.05) || (0.03..0.08).contains(&line.p_value()),
            "{line:?}"
        );
        found += u32::from(excludes_zero);
        line.lower() <= 0.2 && 0.2 <= line.upper()
    });
    assert!((0.91..0.99).contains(&covered) && found > 60, "{covered}, {found}");
}

#[test]
fn tests_keep_their_level_beside_many_other_coefficients() {
    let (group, names) = (groups(4, 120), (0..12).map(|own| format!("x{own}")).collect_vec());
    for tau in [0.5, 0.9] {
        let mut of_term = 0;
        let of_slope = share_of(100, |rng| {
            let (y, xs) =
                (normals(rng, 120), names.iter().map(|_| normals(rng, 120)).collect_vec());
            let mut columns =
                names.iter().map(String::as_str).zip(xs.iter().map(Vec::as_slice)).collect_vec();
            columns.extend([("y", &y[..]), ("g", &group)]);
            let reply =
                fit_formula("y ~ factor(g) + . - g", &columns, &json!({"quantile": {"tau": tau}}));
            of_term += u32::from(reply.tests[0].p_value.unwrap() < 0.05);
            reply.tests[1].p_value.unwrap() < 0.05
        });
        assert!(of_slope < 0.12 && of_term < 12, "{tau}: {of_slope}, {of_term}");
    }
}
