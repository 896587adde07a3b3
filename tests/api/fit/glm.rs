//! Robust generalised linear models, and the errors of plain ones.

use lossd::Reason;
use lossd::grpc::pb;
use rand_distr::{Beta, Binomial, Distribution, Gamma, Poisson};
use serde_json::{Value, json};

use super::degenerate::refusal;
use super::predict::{ends, predict};
use super::table::{Table, simulate};
use crate::support::*;

/// A target for a linear predictor.
type Draw = fn(&mut Rng, f64) -> f64;

const TRUTH: [f64; 2] = [1.0, 0.5];

fn poisson(rng: &mut Rng, score: f64) -> f64 {
    Poisson::new(score.exp()).unwrap().sample(rng)
}

fn gamma(rng: &mut Rng, score: f64) -> f64 {
    Gamma::new(2.0, score.exp() / 2.0).unwrap().sample(rng)
}

fn negative_binomial(rng: &mut Rng, score: f64) -> f64 {
    let mean = gamma(rng, score);
    poisson(rng, mean.ln())
}

fn chance(score: f64) -> f64 {
    1.0 / (1.0 + (-score).exp())
}

fn bernoulli(rng: &mut Rng, score: f64) -> f64 {
    Binomial::new(1, chance(score)).unwrap().sample(rng) as f64
}

fn beta_binomial(rng: &mut Rng, score: f64) -> f64 {
    let own = Beta::new(6.0 * chance(score), 6.0 * chance(-score)).unwrap().sample(rng);
    Binomial::new(20, own).unwrap().sample(rng) as f64
}

fn drawn(rng: &mut Rng, count: usize, draw: Draw) -> Table {
    let rows = Table::normal(rng, count, 1).rows;
    Table { target: rows.iter().map(|x| draw(rng, TRUTH[0] + TRUTH[1] * x[0])).collect(), rows }
}

fn glm(family: &str) -> Value {
    json!({"glm": {"family": format!("FAMILY_{family}")}})
}

#[test]
fn one_wild_count_is_flagged_and_barely_moves_the_slope() {
    let mut table = drawn(&mut seeded(1), 200, poisson);
    let clean = fit(&table.request(&glm("POISSON")));
    table.rows[7][0] = -2.0;
    for wild in [1e3, 1e9, 1e15] {
        table.target[7] = wild;
        let reply = fit(&table.request(&glm("POISSON")));
        assert_close(&parameters(&reply), &parameters(&clean), 0.0, 0.02, wild);
        assert_close(&reply.standard_errors, &clean.standard_errors, 0.1, 0.0, wild);
        assert_eq!((&reply.outliers[..], concerns(&reply)), (&[7][..], vec![]));
    }
}

#[test]
fn intervals_cover_and_few_clean_tables_are_flagged_even_under_overdispersion() {
    let plain = |loss: &str| json!({"penalized": {"loss": {loss: {}}}});
    let twenty = json!({"glm": {"family": "FAMILY_BINOMIAL"}, "trials": {"values": vec![20; 200]}});
    let designs: [(&str, Value, Draw, usize); 10] = [
        ("Poisson", glm("POISSON"), poisson, 25),
        ("Poisson", glm("POISSON"), poisson, 200),
        ("negative binomial", glm("POISSON"), negative_binomial, 25),
        ("negative binomial", glm("POISSON"), negative_binomial, 200),
        ("Bernoulli", glm("BINOMIAL"), bernoulli, 200),
        ("beta-binomial", twenty, beta_binomial, 200),
        ("gamma", glm("GAMMA"), gamma, 25),
        ("gamma", glm("GAMMA"), gamma, 200),
        ("negative binomial, `penalized`", plain("poisson"), negative_binomial, 200),
        ("Bernoulli, `penalized`", plain("binary_cross_entropy"), bernoulli, 200),
    ];
    for (name, settings, draw, count) in designs {
        let (covered, alarms) = simulate(&TRUTH, |rng| drawn(rng, count, draw).request(&settings));
        println!("| {name} | {count} | {:.2} | {:.2} | {alarms:.2} |", covered[0], covered[1]);
        assert!(covered.iter().all(|&share| share > 0.9), "{name}: {covered:?}");
        // A small table cannot rule overdispersion out, so its intervals err on the wide side.
        assert!(count < 200 || covered.iter().all(|&share| share < 0.99), "{name}: {covered:?}");
        assert!(alarms < 0.07, "{name}: {alarms}");
    }
}

#[test]
fn overdispersion_is_measured_and_warned_of() {
    let table = drawn(&mut seeded(2), 2_000, negative_binomial);
    let dispersed = fit(&table.request(&glm("POISSON")));
    let means = values(&predict(&dispersed.model, table.features()).response);
    let pearson: f64 =
        table.target.iter().zip(means).map(|(y, mean)| (y - mean).powi(2) / mean).sum();
    assert_close(&[dispersed.dispersion()], &[pearson / 1_998.0], 0.01, 0.0, "ratio");
    assert_eq!(concerns(&dispersed), ["OVERDISPERSION"]);
    let amounts = fit(&drawn(&mut seeded(3), 5_000, gamma).request(&glm("GAMMA")));
    assert_close(&[amounts.dispersion()], &[0.5], 0.06, 0.0, "one over the shape");
}

#[test]
fn a_band_is_on_the_scale_of_the_response() {
    let model = fit(&drawn(&mut seeded(4), 40, bernoulli).request(&glm("BINOMIAL"))).model;
    let reply = predict(&model, column(&[-9.0, 0.0, 9.0]));
    for ((lower, upper), chance) in ends(&reply.confidence).into_iter().zip(values(&reply.response))
    {
        assert!(0.0 < lower && lower < chance && chance < upper && upper <= 1.0);
    }
    assert_eq!(reply.prediction, None);
}

#[test]
fn separation_is_refused_by_name() {
    let mut table = Table::normal(&mut seeded(5), 60, 1);
    table.target = table.rows.iter().map(|x| f64::from(x[0] > 0.2)).collect();
    let error = refusal(&table.request(&glm("BINOMIAL")));
    assert!(error.reason() == Reason::NoMinimum && error.to_string().contains("separa"), "{error}");

    let mut table = drawn(&mut seeded(6), 60, poisson);
    table.rows.iter_mut().enumerate().for_each(|(row, x)| x.push(f64::from(row < 3)));
    table.target[..3].fill(0.0);
    assert_eq!(refusal(&table.request(&glm("POISSON"))).reason(), Reason::NoMinimum);
}

#[test]
fn what_a_family_cannot_take_is_refused_by_field() {
    let table =
        Table { target: vec![1.0, 0.0, 3.0, 1.0, 2.0], ..Table::normal(&mut seeded(7), 5, 1) };
    let with = |family, field: &str, value: Value| {
        let mut settings = glm(family);
        settings[field] = value;
        settings
    };
    let twos = json!({"values": [2, 2, 2, 2, 2]});
    for (settings, field) in [
        (json!({"glm": {}}), "glm.family"),
        (json!({"glm": {"family": "FAMILY_POISSON", "delta": 0}}), "glm.delta"),
        (glm("GAMMA"), "target[1]"),
        (glm("BINOMIAL"), "target[2]"),
        (with("BINOMIAL", "trials", twos.clone()), "target[2]"),
        (with("BINOMIAL", "trials", json!({"values": [3, 3, 3, 3.5, 3]})), "trials[3]"),
        (with("POISSON", "trials", twos.clone()), "trials"),
        (with("POISSON", "precision", twos.clone()), "precision"),
        (with("POISSON", "min_scale", json!(1)), "min_scale"),
        (json!({"trials": twos}), "trials"),
    ] {
        let request: pb::FitRequest = table.request(&settings);
        assert_eq!(refusal(&request).field(), Some(field), "{settings}");
    }
}
