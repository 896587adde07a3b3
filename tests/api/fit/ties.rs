//! Tied targets are noise, and only an exact relation is an exact fit.

use itertools::{Itertools, izip};
use lossd::grpc::pb;
use rand::RngExt;
use rand_distr::{Distribution, Poisson};
use serde_json::json;

use super::{robust_estimators, table::Table};
use crate::support::*;

const GAUGE: [f64; 11] = [4.0, 4.0, 4.0, 5.0, 4.0, 4.0, 3.0, 4.0, 4.0, 5.0, 4.0];

fn against_time(target: &[f64]) -> Table {
    Table { rows: (0..target.len()).map(|t| vec![t as f64]).collect(), target: target.to_vec() }
}

/// The least-squares slope and its standard error.
fn least_squares(table: &Table) -> (f64, f64) {
    let count = table.target.len() as f64;
    let centred = |values: Vec<f64>| {
        values.iter().map(|v| v - values.iter().sum::<f64>() / count).collect_vec()
    };
    let (x, y) = (centred(table.rows.concat()), centred(table.target.clone()));
    let squares: f64 = x.iter().map(|x| x * x).sum();
    let slope = izip!(&x, &y).map(|(x, y)| x * y).sum::<f64>() / squares;
    let left: f64 = izip!(&x, &y).map(|(x, y)| (y - slope * x).powi(2)).sum();
    (slope, (left / (count - 2.0) / squares).sqrt())
}

#[test]
fn a_coarse_gauge_has_the_scale_of_its_step_in_any_unit() {
    for (estimator, unit) in itertools::iproduct!(robust_estimators(), [1.0, 0.1, 1e9]) {
        let readings = GAUGE.map(|reading| reading * unit);
        let location = |readings: &[f64]| {
            fit(&pb::FitRequest { target: column(readings), ..message(estimator.clone()) })
        };
        let reply = location(&readings);
        assert_eq!(
            (reply.exact_fit, concerns(&reply), reply.outliers.len()),
            (false, vec!["TIES"], 0)
        );
        // The mean is 4.09, with a standard error of 0.163.
        let found =
            [reply.scale, parameters(&reply)[0], reply.standard_errors[0]].map(|x| x / unit);
        assert_close(&found, &[1.0, 4.09, 0.163], 0.0, 0.03, &estimator);
        assert_eq!(location(&[&readings[..], &[40.0 * unit]].concat()).outliers, [11]);
    }
}

#[test]
fn counts_scores_and_indicators_get_about_the_slope_and_error_of_least_squares() {
    type Kind = fn(&mut Rng, &mut f64) -> f64;
    let kinds: [(&str, Kind); 4] = [
        ("counts", |rng, x| Poisson::new(0.46 * (0.4 * *x).exp()).unwrap().sample(rng)),
        ("scores", |rng, x| {
            *x = f64::from(*x > 0.0);
            (3.0 + 0.8 * *x + 0.5 * normals(rng, 1)[0]).round()
        }),
        ("indicators", |rng, x| f64::from(0.6 * *x + normals(rng, 1)[0] > 0.8)),
        ("scores with an imputed mean", |rng, x| {
            *x = f64::from(*x > 0.0);
            if rng.random_bool(0.01) {
                3.41
            } else {
                (3.0 + 0.8 * *x + 0.5 * normals(rng, 1)[0]).round()
            }
        }),
    ];
    for ((name, kind), estimator) in itertools::iproduct!(kinds, robust_estimators()) {
        let (mut table, mut rng) = (Table::normal(&mut seeded(1), 600, 1), seeded(2));
        table.target = table.rows.iter_mut().map(|row| kind(&mut rng, &mut row[0])).collect();
        let (reply, (slope, error)) = (fit(&table.request(&estimator)), least_squares(&table));
        let found = [parameters(&reply)[1], reply.standard_errors[1]];
        assert_close(&found, &[slope, error], 0.35, 0.0, format_args!("{name}, {estimator}"));
        assert!(
            reply.r_squared() < 0.6 && reply.outliers.len() <= 2,
            "{name}, {estimator}: {reply:?}"
        );
    }
}

#[test]
fn mostly_zero_amounts_keep_their_trend_on_either_side_of_half_zeros() {
    for (zeros, estimator) in itertools::iproduct!([0.42, 0.48, 0.6, 0.8], robust_estimators()) {
        let (mut table, mut rng) = (Table::normal(&mut seeded(3), 2_000, 1), seeded(4));
        for (row, y, z) in izip!(&table.rows, &mut table.target, normals(&mut seeded(5), 2_000)) {
            let is_zero = rng.random_bool(zeros - 0.15 * row[0].signum());
            *y = if is_zero { 0.0 } else { 100.0 * (1.5 * z).exp() };
        }
        // Half of the amounts are above 100, so a scale far below that describes only the zeros.
        let reply = fit(&table.request(&estimator));
        let (slope, error) = (parameters(&reply)[1], reply.standard_errors[1]);
        assert!(
            reply.scale > 25.0 && error > 0.3 && slope > 3.0 * error,
            "{zeros}, {estimator}: {} {slope} {error}",
            reply.scale
        );
    }
}

#[test]
fn a_line_or_a_constant_with_a_few_wild_values_stays_exact() {
    type Case = (&'static [f64], &'static [u32], f64, &'static [&'static str]);
    let cases: [Case; 4] = [
        (&[1.0, 3.0, 5.0, 70.0, 9.0, 11.0, 13.0], &[3], 1.0, &[]),
        (&[5.0; 7], &[], 1.0, &[]),
        (&[5.0, 5.0, 90.0, 5.0, 5.0, 5.0, -40.0, 5.0, 5.0, 5.0, 5.0, 5.0], &[2, 6], 0.0, &["TIES"]),
        (&[4.0, 4.0, 4.0, 5.0, 4.0, 4.0, 3.0, 4.0, 4.0, 4.0], &[3, 6], 0.0, &["TIES"]),
    ];
    for ((target, off, r_squared, warnings), estimator) in
        itertools::iproduct!(cases, robust_estimators())
    {
        let reply =
            fit(&pb::FitRequest { diagnostics: true, ..against_time(target).request(&estimator) });
        assert_eq!(
            (
                reply.exact_fit,
                reply.scale,
                &reply.outliers[..],
                reply.r_squared(),
                &concerns(&reply)[..]
            ),
            (true, 0.0, off, r_squared, warnings),
            "{estimator} on {target:?}"
        );
        assert_eq!(reply.outlier_scores, None);
    }
}

#[test]
fn noise_is_never_an_exact_fit_however_few_the_rows() {
    let others = [json!({"quantile": {}}), json!({"penalized": {"loss": {"absolute_error": {}}}})];
    let estimators = robust_estimators().into_iter().chain(others);
    for (estimator, (count, width), seed) in
        itertools::iproduct!(estimators, [(3, 1), (5, 2), (7, 3), (9, 5)], 0..20)
    {
        let reply = fit(&Table::normal(&mut seeded(seed), count, width).request(&estimator));
        assert!(
            !reply.exact_fit && reply.scale > 1e-4,
            "{estimator}, {count} by {width}, seed {seed}"
        );
        assert!(reply.standard_errors.iter().all(|error| *error > 1e-4));
    }
}

#[test]
fn a_floor_that_is_given_replaces_the_one_for_ties() {
    let others = [json!({"quantile": {}}), json!({"penalized": {"loss": {"absolute_error": {}}}})];
    for estimator in robust_estimators().into_iter().chain(others) {
        let floored = |target: &[f64], min_scale| {
            fit(&pb::FitRequest { min_scale, ..against_time(target).request(&estimator) })
        };
        assert_eq!(
            (floored(&GAUGE, None).scale, floored(&GAUGE, Some(0.7)).scale),
            (1.0, 0.7),
            "{estimator}"
        );
        assert!(!concerns(&floored(&GAUGE, Some(0.7))).contains(&"TIES"));
        assert!(floored(&GAUGE, Some(0.0)).exact_fit, "{estimator}");
        let flat = floored(&[5.0; 9], Some(0.5));
        assert!(
            flat.scale == 0.5
                && !flat.exact_fit
                && flat.standard_errors.iter().all(|error| *error > 0.0)
        );
        let noise = normals(&mut seeded(6), 30);
        let (above, free) = (floored(&noise, Some(0.01)), floored(&noise, None));
        assert_close(&parameters(&above), &parameters(&free), 1e-9, 0.0, &estimator);
    }
}

#[test]
fn the_chance_gap_between_two_amounts_is_not_taken_for_a_step() {
    let tied = [[0.0, 0.0]; 35].into_iter().chain([[1.0, 1e3]; 30]);
    let all_but_on_the_line = [2.0, 3.0, 4.0, 5.0].map(|x| [x, 1e3 * x + 1e-6]);
    let amounts = normals(&mut seeded(1), 29).into_iter().map(|noise| [2.0, 5e3 + 1e3 * noise]);
    let close_pair = [[3.0, 777.0], [3.0, 777.001]];
    let rows = tied.chain(all_but_on_the_line).chain(amounts).chain(close_pair);
    let (rows, target) = rows.map(|[x, y]| (vec![x], y)).unzip();
    let reply = fit(&Table { rows, target }.request(&json!({})));
    assert!(reply.scale > 1e3 && concerns(&reply).contains(&"TIES"), "{}", reply.scale);
}
