//! `mm` and `m` on targets that are skewed, tied or mostly zeros, and on splines.

use itertools::{Itertools, izip};
use rand::RngExt;
use serde_json::json;

use super::table::{fit_formula, share_of};
use crate::support::*;

fn arms(rows: u32) -> Vec<f64> {
    (0..rows).map(|row| f64::from(row % 2)).collect()
}

/// The difference of the two arms' means.
fn mean_effect(y: &[f64]) -> f64 {
    y.chunks(2).map(|pair| pair[1] - pair[0]).sum::<f64>() / (y.len() / 2) as f64
}

#[test]
fn a_mean_that_moves_the_other_way_is_reported_with_both_figures() {
    let arm = arms(6_000);
    let noise = normals(&mut seeded(1), 6_000);
    let y = noise
        .iter()
        .zip(&arm)
        .map(|(z, arm)| (3.0 - 0.2 * arm + (1.0 + 0.3 * arm) * z).exp())
        .collect_vec();
    for settings in [json!({}), json!({"m": {}})] {
        let reply = fit_formula("y ~ arm", &[("y", &y), ("arm", &arm)], &settings);
        assert_eq!(concerns(&reply), ["MEAN_DIFFERS"]);
        let words = reply.warnings[0].message.split([' ', ',']);
        let figures = words.filter_map(|word| word.parse().ok()).collect_vec();
        assert_close(&figures, &[parameters(&reply)[1], mean_effect(&y)], 1e-3, 0.0, &settings);
        assert!(reply.estimand.contains("typical row"));
    }
}

#[test]
fn a_mean_that_differs_is_reported_beside_groups_too() {
    // Each site has as many rows of both arms, so it takes nothing from the difference of their means.
    let (arm, site) = (arms(6_000), (0..6_000).map(|row| f64::from(row / 200)).collect_vec());
    let y = izip!(normals(&mut seeded(1), 6_000), &arm, &site)
        .map(|(z, arm, site)| site + (3.0 - 0.2 * arm + (1.0 + 0.3 * arm) * z).exp())
        .collect_vec();
    for formula in ["y ~ arm | site", "y ~ arm + (1 | site)"] {
        let reply = fit_formula(formula, &[("y", &y), ("arm", &arm), ("site", &site)], &json!({}));
        let warning = reply.warnings.iter().find(|warning| warning.reason == "MEAN_DIFFERS");
        let words = warning.expect(formula).message.split([' ', ',']);
        let figures = words.filter_map(|word| word.parse().ok()).collect_vec();
        assert_close(&figures[1..], &[mean_effect(&y)], 1e-3, 0.0, formula);
    }
}

#[test]
fn wild_values_alone_raise_no_doubt_of_the_mean() {
    let arm = arms(400);
    let warned = share_of(100, |rng| {
        let mut y = normals(rng, 400);
        y.iter_mut().take(20).for_each(|y| *y += rng.random_range(0.0..1e3));
        concerns(&fit_formula("y ~ arm", &[("y", &y), ("arm", &arm)], &json!({})))
            .contains(&"MEAN_DIFFERS")
    });
    assert!(warned < 0.03, "{warned}");
}

#[test]
fn where_few_customers_buy_the_typical_effect_is_zero_and_has_no_interval() {
    let (rng, arm) = (&mut seeded(2), arms(6_000));
    let y = normals(rng, 6_000)
        .iter()
        .map(|z| f64::from(rng.random_bool(0.03)) * (3.0 + z).exp())
        .collect_vec();
    let reply = fit_formula("y ~ arm", &[("y", &y), ("arm", &arm)], &json!({}));
    let line = &reply.summary[1];
    assert_eq!((line.estimate, line.standard_error, line.lower), (0.0, None, None));
    assert_eq!(concerns(&reply), ["TIES"]);
}

#[test]
fn ratings_of_which_just_half_tie_are_fitted() {
    let arm = arms(1_000);
    for fives in 245..=257 {
        let rating = |row: usize| {
            let counts = [[44, 19, 25, 412 - fives], [58, 12, 28, fives - 99]][row % 2];
            let below = counts
                .iter()
                .scan(0, |sum, count| Some(std::mem::replace(sum, *sum + count) + count));
            1.0 + below.filter(|&sum| sum <= row / 2).count() as f64
        };
        let y = (0..1_000).map(rating).collect_vec();
        assert_eq!(y.iter().filter(|&&y| y == 5.0).count(), 501);
        let reply = fit_formula("y ~ arm", &[("y", &y), ("arm", &arm)], &json!({}));
        assert!((4.0..5.0).contains(&parameters(&reply)[0]) && reply.scale > 0.5);
    }
}

#[test]
fn a_spline_of_many_pieces_finds_the_noise() {
    let rng = &mut seeded(3);
    for term in ["bs(x, df = 12)", "bs(x, df = 20)", "ns(x, df = 15)", "bs(x, df = 7) * factor(g)"]
        .repeat(2)
    {
        let x = (0..300).map(|_| rng.random::<f64>()).collect_vec();
        let y =
            x.iter().zip(normals(rng, 300)).map(|(x, z)| (6.0 * x).sin() + 0.3 * z).collect_vec();
        let columns = [("y", &y[..]), ("x", &x), ("g", &arms(300))];
        let reply = fit_formula(&format!("y ~ {term}"), &columns, &json!({"diagnostics": true}));
        assert!((0.22..0.38).contains(&reply.scale), "{term}: {}", reply.scale);
        let errors = values(&reply.fitted)
            .into_iter()
            .zip(&x)
            .map(|(fitted, x)| (fitted - (6.0 * x).sin()).abs());
        assert!(errors.fold(0.0, f64::max) < 1.2, "{term}");
    }
}
