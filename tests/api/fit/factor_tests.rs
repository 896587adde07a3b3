//! The test of a whole factor under `mm` and `m`.

use itertools::Itertools;
use rand::RngExt;
use serde_json::{Value, json};

use super::table::{fit_formula, share_of};
use crate::support::*;

fn p_value(target: &[f64], group: &[f64], estimator: &Value) -> f64 {
    let reply = fit_formula("y ~ factor(g)", &[("y", target), ("g", group)], estimator);
    reply.tests[0].p_value.unwrap()
}

#[test]
fn a_placebo_of_small_levels_is_seldom_found_on_a_flat_target_or_two_humps() {
    let flat: fn(&mut Rng) -> f64 = |rng| rng.random();
    let humps: fn(&mut Rng) -> f64 =
        |rng| normals(rng, 1)[0] + if rng.random_bool(0.4) { 20.0 } else { 0.0 };
    let group = (0..100).map(|row| f64::from(row % 10)).collect_vec();
    for (draw, estimator) in itertools::iproduct!([flat, humps], [json!({}), json!({"m": {}})]) {
        let found = share_of(200, |rng| {
            p_value(&(0..100).map(|_| draw(rng)).collect_vec(), &group, &estimator) < 0.05
        });
        assert!(found < 0.09, "{estimator}: {found}");
    }
}

#[test]
fn a_real_effect_is_found_among_wild_rows_even_in_one_small_level() {
    let group = (0..205).map(|row| f64::from(row / 40)).collect_vec();
    let of_the_last_five: fn(f64) -> f64 = |level| if level == 5.0 { 30.0 } else { 0.0 };
    let of_every_other: fn(f64) -> f64 = |level| 1.5 * (level % 2.0);
    for (effect, estimator) in
        itertools::iproduct!([of_the_last_five, of_every_other], [json!({}), json!({"m": {}})])
    {
        let mut target = normals(&mut seeded(3), group.len());
        target.iter_mut().zip(&group).for_each(|(noise, &level)| *noise += effect(level));
        target[..200].iter_mut().step_by(10).for_each(|wild| *wild = 1e6);
        let found = p_value(&target, &group, &estimator);
        assert!(found < 1e-3, "{estimator}: {found}");
    }
}
