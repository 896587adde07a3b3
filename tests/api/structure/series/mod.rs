//! `Smooth` with no parameter set, by seeded simulation. `--nocapture` shows the rates.

mod alarms;
mod forecasts;
mod seasons;
mod times;

use std::f64::consts::TAU;

use itertools::{Itertools, izip};
use lossd::Reason;
use lossd::grpc::pb;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::{answer, assert_refused};
use crate::support::*;

fn request(series: &[f64], settings: Value) -> pb::SmoothRequest {
    pb::SmoothRequest { series: column(series), ..message(settings) }
}

/// The means of `trial` over so many seeds. `LOSSD_SIMULATIONS` raises their number.
fn means<const N: usize>(
    name: &str,
    seeds: u64,
    trial: impl Fn(&mut Rng) -> [f64; N] + Sync,
) -> [f64; N] {
    let seeds = std::env::var("LOSSD_SIMULATIONS").map_or(seeds, |count| count.parse().unwrap());
    let outcomes: Vec<_> =
        (0..seeds).into_par_iter().map(|seed| trial(&mut seeded(seed))).collect();
    let means =
        std::array::from_fn(|at| outcomes.iter().map(|each| each[at]).sum::<f64>() / seeds as f64);
    println!("{name}: {means:.3?}");
    means
}

fn mean(name: &str, seeds: u64, trial: impl Fn(&mut Rng) -> f64 + Sync) -> f64 {
    means(name, seeds, |rng| [trial(rng)])[0]
}

/// A random walk whose steps have this deviation.
fn walk(rng: &mut Rng, count: usize, step: f64) -> Vec<f64> {
    let steps = normals(rng, count).into_iter();
    steps
        .scan(0.0, |level, own| {
            *level += step * own;
            Some(*level)
        })
        .collect()
}

fn plus(left: &[f64], right: &[f64]) -> Vec<f64> {
    izip!(left, right).map(|(left, right)| left + right).collect()
}

fn daily(count: usize) -> Vec<f64> {
    (0..count)
        .map(|hour| 5.0 * (TAU * hour as f64 / 24.0).sin() + 2.0 * (TAU * hour as f64 / 12.0).cos())
        .collect()
}

fn office_hours(hour: usize) -> f64 {
    40.0 * f64::from((9..17).contains(&(hour % 24)))
}

/// So many points of a `shape`, with normal noise of deviation 1.
fn noisy(seed: u64, count: usize, shape: impl Fn(usize) -> f64) -> Vec<f64> {
    plus(&(0..count).map(shape).collect_vec(), &normals(&mut seeded(seed), count))
}

fn smoothed(series: &[f64], settings: Value) -> pb::SmoothResponse {
    answer(&request(series, settings))
}

#[test]
fn the_answer_follows_the_units_of_values_and_of_times() {
    let mut rng = seeded(1);
    let mut seen = plus(&plus(&walk(&mut rng, 200, 0.2), &daily(200)), &normals(&mut rng, 200));
    (seen[17], seen[90]) = (f64::NAN, 40.0);
    let plain = answer(&request(&seen, json!({"seasons": [{"period": 24}], "horizon": 3})));
    assert_eq!(plain.outliers, [90]);
    for (unit, origin) in [(1e-9, 0.0), (1e6, 1e12)] {
        let moved = seen.iter().map(|value| origin + unit * value).collect_vec();
        let seconds = (0..200).map(|hour| 1.7e9 + 3600.0 * f64::from(hour)).collect_vec();
        let reply = answer(&request(
            &moved,
            json!({"time": {"values": seconds}, "seasons": [{"period": 86400}], "horizon": 3}),
        ));
        assert_eq!(reply.outliers, [90]);
        for (got, want) in [(&reply.fitted, &plain.fitted), (&reply.forecast, &plain.forecast)] {
            let back = values(got).iter().map(|value| (value - origin) / unit).collect_vec();
            assert_close(&back, &values(want), 0.0, 1e-5, unit);
        }
        assert_eq!(values(&reply.forecast_time)[0], 1.7e9 + 3600.0 * 200.0);
    }
}

#[test]
fn exact_lines_and_steps_are_fitted_without_alarms() {
    let line = (0..50).map(|step| 3.0 + 0.1 * f64::from(step)).collect_vec();
    let reply = answer(&request(&line, json!({"horizon": 1})));
    assert_close(
        &[values(&reply.fitted), values(&reply.forecast)].concat(),
        &[&line[..], &[8.0]].concat(),
        1e-9,
        0.0,
        "line",
    );
    assert!(reply.outliers.is_empty() && reply.shifts.is_empty());
    let step = [[2.0; 30], [5.0; 30]].concat();
    let reply = answer(&request(&step, json!({})));
    assert_close(&values(&reply.fitted), &step, 1e-6, 0.0, "step");
    assert_eq!((reply.outliers, reply.shifts), (vec![], vec![30]));
}

#[test]
fn bad_input_is_refused_by_its_field() {
    let series = normals(&mut seeded(2), 40);
    let system = json!({"transition": [1], "observation": [1], "process_covariance": [1], "initial_mean": [0], "initial_covariance": [1], "observation_variance": [1]});
    let mut negative = system.clone();
    negative["process_covariance"] = json!([-1]);
    for (settings, reason, field) in [
        (json!({"scale": 1}), Reason::MissingField, "level_noise"),
        (
            json!({"trend": "TREND_LEVEL", "slope_noise": 1}),
            Reason::InvalidParameter,
            "slope_noise",
        ),
        (json!({"coverage": 0.9}), Reason::InvalidParameter, "coverage"),
        (json!({"horizon": 4_000_000_000_u32}), Reason::LimitExceeded, "horizon"),
        (json!({"seasons": [{"period": 86400}]}), Reason::TooFewRows, "seasons[0].period"),
        (json!({"seasons": [{"period": 1}]}), Reason::InvalidParameter, "seasons[0].period"),
        (json!({"seasons": [{"period": 8, "harmonics": 1000}]}), Reason::LimitExceeded, "seasons"),
        (
            json!({"seasons": [{"period": 8}], "no_seasons": true}),
            Reason::InvalidParameter,
            "no_seasons",
        ),
        (json!({"time": {"values": vec![7; 40]}}), Reason::TooFewRows, "time"),
        (json!({"time": {"values": [1, 2]}}), Reason::ShapeMismatch, "time"),
        (json!({"system": system, "scale": 1}), Reason::InvalidParameter, "scale"),
        (json!({"system": negative}), Reason::InvalidParameter, "system.process_covariance"),
    ] {
        assert_refused(&request(&series, settings), reason, field);
    }
    assert_refused(&request(&[1.0, f64::NAN, 2.0], json!({})), Reason::TooFewRows, "series");
    assert_refused(&request(&[1.0, f64::INFINITY], json!({})), Reason::InvalidValue, "series[1]");
}
