//! Robust generalised linear models, and the errors of plain ones.

use lossd::Reason;
use lossd::grpc::{Call, pb};
use lossd::numeric::Context;
use rand::RngExt;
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
        assert_eq!((&reply.outliers[..], concerns(&reply)), (&[7][..], vec!["MEAN_DIFFERS"]));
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
    assert_eq!(error.reason(), Reason::NoMinimum);
    assert!(error.to_string().contains("separated by x0 alone"), "{error}");

    let mut table = drawn(&mut seeded(6), 60, poisson);
    table.rows.iter_mut().enumerate().for_each(|(row, x)| x.push(f64::from(row < 3)));
    table.target[..3].fill(0.0);
    let error = refusal(&table.request(&glm("POISSON")));
    assert!(error.to_string().contains("separated by x1 alone"), "{error}");

    let sites = (0..60).map(|row| ["east", "north", "west"][(row / 3).min(1 + row % 2)]);
    let columns = [numbers_named("y", &table.target), labels_named("site", sites)];
    for settings in [glm("POISSON"), json!({"penalized": {"loss": {"poisson": {}}}})] {
        let pb::FitRequest { estimator, .. } = message(settings);
        let error = refusal(&pb::FitRequest { estimator, ..formula_request("y ~ site", &columns) });
        assert!(error.to_string().contains(r#"always 0 where site is "east";"#), "{error}");
    }
}

/// Two groups, with a dummy for the second.
fn two_groups(count: usize, mut draw: impl FnMut(usize) -> f64) -> Table {
    let rows = (0..count).map(|row| vec![(row % 2) as f64]).collect();
    Table { rows, target: (0..count).map(|row| draw(row % 2)).collect() }
}

#[test]
fn a_group_is_fitted_at_the_mean_of_its_rows_however_long_their_tail() {
    let rng = &mut seeded(8);
    let shapes = [3.0, 0.7].map(|shape| Gamma::new(shape, 5.0 / shape).unwrap());
    let amounts = two_groups(1_000, |group| shapes[group].sample(rng));
    let counts = two_groups(1_000, |_| Poisson::new(shapes[1].sample(rng)).unwrap().sample(rng));
    let lognormal = two_groups(1_000, |_| normals(rng, 1)[0].exp());
    let mostly_zeros = two_groups(1_000, |_| f64::from(rng.random_bool(0.15)) * poisson(rng, 4.0));
    let mostly_tied =
        two_groups(1_000, |_| if rng.random_bool(0.15) { gamma(rng, 3.0) } else { 9.9 });
    for (family, table) in [
        ("GAMMA", amounts),
        ("POISSON", counts),
        ("GAMMA", lognormal),
        ("POISSON", mostly_zeros),
        ("GAMMA", mostly_tied),
    ] {
        let [intercept, slope] = parameters(&fit(&table.request(&glm(family))))[..] else {
            panic!()
        };
        let means =
            [0, 1].map(|group| table.target[group..].iter().step_by(2).sum::<f64>() / 500.0);
        assert_close(&[intercept.exp(), (intercept + slope).exp()], &means, 0.01, 0.0, family);
    }
}

#[test]
fn the_fit_is_the_classical_one_to_the_rows_that_are_no_outliers() {
    let draws: [(&str, &str, Draw); 3] = [
        ("POISSON", "poisson", poisson),
        ("GAMMA", "gamma", gamma),
        ("BINOMIAL", "binary_cross_entropy", bernoulli),
    ];
    for ((family, loss, draw), far) in itertools::iproduct!(draws, [100.0, 1e6, 1e150]) {
        let mut table = drawn(&mut seeded(9), 500, draw);
        let classical = table.select(3..500).request(&json!({"penalized": {"loss": {loss: {}}}}));
        for row in 0..3 {
            (table.rows[row][0], table.target[row]) = (far, f64::from(family != "BINOMIAL"));
        }
        let reply = fit(&table.request(&glm(family)));
        assert_eq!(reply.outliers, [0, 1, 2], "{family} at {far}");
        assert_close(&parameters(&reply), &parameters(&fit(&classical)), 1e-6, 0.0, family);
    }
}

#[test]
fn a_rare_event_is_fitted_wherever_the_classical_fit_exists() {
    let rng = &mut seeded(10);
    for _ in 0..100 {
        let rows = Table::normal(rng, 300, 4).rows;
        let target = rows.iter().map(|x| bernoulli(rng, 2.0 * x[0] + 0.5 * x[1] - 5.0)).collect();
        let table = Table { rows, target };
        let classical =
            table.request(&json!({"penalized": {"loss": {"binary_cross_entropy": {}}}}));
        if let Ok(classical) = classical.answer(&Context::default()) {
            let ratio =
                parameters(&fit(&table.request(&glm("BINOMIAL"))))[1] / parameters(&classical)[1];
            assert!((0.99..1.5).contains(&ratio), "{ratio}");
        }
    }
}

#[test]
fn a_mean_of_n_values_has_the_precision_n_in_any_unit() {
    let sizes = (0..32).map(|row| f64::from(1 + row * row)).collect::<Vec<_>>();
    type Mean = fn(&mut Rng, f64, f64) -> f64;
    let means: [(&str, Mean); 2] = [
        ("GAMMA", |rng, score, n| Gamma::new(n, score.exp() / n).unwrap().sample(rng)),
        ("POISSON", |rng, score, n| poisson(rng, score + n.ln()) / n),
    ];
    for (family, mean) in means {
        let request = |rng: &mut Rng, unit: f64| {
            let rows = Table::normal(rng, 32, 1).rows;
            let target =
                rows.iter().zip(&sizes).map(|(x, &n)| mean(rng, TRUTH[0] + TRUTH[1] * x[0], n));
            let table = Table { target: target.collect(), rows };
            let precision = column(&sizes.iter().map(|n| n * unit).collect::<Vec<_>>());
            pb::FitRequest { precision, ..table.request(&glm(family)) }
        };
        let (covered, alarms) = simulate(&TRUTH, |rng| request(rng, 1.0));
        assert!(covered.iter().all(|share| (0.91..0.99).contains(share)), "{family}: {covered:?}");
        assert!(alarms < 0.07, "{family}: {alarms}");
        let [one, other] = [1.0, 1e-4].map(|unit| fit(&request(&mut seeded(1), unit)));
        assert_close(&other.standard_errors, &one.standard_errors, 1e-6, 0.0, family);
    }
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
        (with("BINOMIAL", "precision", twos.clone()), "precision"),
        (json!({"glm": {"family": "FAMILY_POISSON", "delta": 2}, "precision": twos}), "precision"),
        (with("POISSON", "min_scale", json!(1)), "min_scale"),
        (json!({"trials": twos}), "trials"),
    ] {
        let request: pb::FitRequest = table.request(&settings);
        assert_eq!(refusal(&request).field(), Some(field), "{settings}");
    }
}
