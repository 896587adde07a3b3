//! Credible intervals from a stored model. With at most 1,000 draws it keeps them all, so its intervals
//! are quantiles of what the reply's draws give.

use itertools::{Itertools, izip};
use lossd::grpc::{Call, pb};
use lossd::numeric::Context;
use prost::Message;
use serde_json::{Value, json};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

use super::{draws, request, sample, sample_for, sigmoid};
use crate::support::*;

fn posterior(formula: &str, family: &str) -> pb::FitResponse {
    fit(&request(formula, &sample_for(family, 60), family, json!({"draws": 250})))
}

fn table(columns: &[Value]) -> Option<pb::Table> {
    formula_request("", columns).table
}

fn at(x: &[f64], g: &[&str]) -> Option<pb::Table> {
    table(&[numbers_named("x", x), labels_named("g", g)])
}

fn predict(reply: &pb::FitResponse, rest: pb::PredictRequest) -> pb::PredictResponse {
    pb::PredictRequest { model: reply.model.clone(), ..rest }.answer(&Context::default()).unwrap()
}

fn ends(interval: &Option<pb::Interval>, row: usize) -> [f64; 2] {
    let interval = interval.as_ref().unwrap();
    [values(&interval.lower)[row], values(&interval.upper)[row]]
}

/// The interval must end between the 25th and 26th of 1,000 draws of `quantity`, from either side.
#[track_caller]
fn assert_central(ends: [f64; 2], reply: &pb::FitResponse, quantity: impl Fn(&[f64]) -> f64) {
    let sorted =
        draws(reply).iter().map(|draw| quantity(draw)).sorted_by(f64::total_cmp).collect_vec();
    for (end, rank) in izip!(ends, [25, 975]) {
        assert!(
            sorted[rank - 1] - 1e-9 <= end && end <= sorted[rank] + 1e-9,
            "{end} is not in {:?}",
            &sorted[rank - 1..=rank]
        );
    }
}

#[test]
fn intervals_of_responses_and_of_differences_are_quantiles_of_the_draws() {
    type Link = fn(f64) -> f64;
    let links: [(&str, Link); 3] = [
        ("BINOMIAL", sigmoid),
        ("PROBIT", |score| Normal::standard().cdf(score)),
        ("POISSON", f64::exp),
    ];
    for (family, link) in links {
        let reply = posterior("y ~ x + offset(x / 4) + (1 | g)", family);
        let score =
            |draw: &[f64], x: f64, level: usize| draw[0] + (draw[1] + 0.25) * x + draw[3 + level];
        // So many rows are several runs.
        let (x, g) = ((0..70).map(|row| f64::from(row) / 20.0).collect_vec(), ["4"; 70]);
        let rows = pb::PredictRequest { table: at(&x, &g), ..Default::default() };
        let plain = predict(&reply, rows.clone());
        let less = predict(&reply, pb::PredictRequest { baseline: at(&[-1.0], &["1"]), ..rows });
        assert!(plain.prediction.is_none());
        for row in [0, 40, 69] {
            assert_central(ends(&plain.confidence, row), &reply, |draw| {
                link(score(draw, x[row], 4))
            });
            assert_central(ends(&less.score_confidence, row), &reply, |draw| {
                score(draw, x[row], 4) - score(draw, -1.0, 1)
            });
            assert_central(ends(&less.confidence, row), &reply, |draw| {
                link(score(draw, x[row], 4)) - link(score(draw, -1.0, 1))
            });
        }
    }
}

#[test]
fn levels_are_compared_and_a_line_is_inverted_by_the_draws() {
    let reply = posterior("y ~ g", "BINOMIAL");
    let pairs = predict(&reply, pb::PredictRequest { compare: "g".into(), ..Default::default() })
        .comparisons;
    let pair = pairs.iter().find(|pair| pair.level == "5" && pair.baseline == "2").unwrap();
    assert_central([pair.lower(), pair.upper()], &reply, |draw| draw[5] - draw[2]);
    assert_eq!(pair.p_value, None);

    let reply = posterior("y ~ x", "PROBIT");
    let doses =
        predict(&reply, pb::PredictRequest { inverse: column(&[0.5]), ..Default::default() });
    assert_central(ends(&doses.confidence, 0), &reply, |draw| -draw[0] / draw[1]);
}

#[test]
fn a_wide_factor_and_a_model_with_no_intercept_have_the_same_intervals() {
    let mut columns = sample(200);
    columns[2] = labels_named("g", (0..200).map(|row| format!("{:02}", row % 20)));
    let reply = fit(&request("y ~ 0 + x + g", &columns, "BINOMIAL", json!({"draws": 250})));
    let got =
        predict(&reply, pb::PredictRequest { table: at(&[0.7], &["13"]), ..Default::default() });
    assert_central(ends(&got.confidence, 0), &reply, |draw| sigmoid(0.7 * draw[0] + draw[14]));
}

/// A share of 1,000 independent draws that is near 2.5% has a standard error of 0.5%.
const SHARE_WITHIN: f64 = 0.015;

#[test]
fn new_observations_and_new_levels_fall_in_their_intervals_at_the_stated_rate() {
    let assert_tails =
        |ends: [f64; 2], reply: &pb::FitResponse, below: &dyn Fn(&[f64], f64) -> f64| {
            let shares =
                ends.map(|end| draws(reply).iter().map(|draw| below(draw, end)).sum::<f64>() / 1e3);
            assert_close(&shares, &[0.025, 0.975], 0.0, SHARE_WITHIN, "tails");
        };
    let reply = posterior("y ~ x", "STUDENT");
    let got = predict(
        &reply,
        pb::PredictRequest {
            table: at(&[1.0], &["0"]),
            precision: column(&[4.0]),
            ..Default::default()
        },
    );
    assert_tails(ends(&got.prediction, 0), &reply, &|draw, end| {
        StudentsT::new(draw[0] + draw[1], draw[2] / 2.0, draw[3]).unwrap().cdf(end)
    });

    let reply = posterior("y ~ x + (1 | g)", "GAUSSIAN");
    let rows = pb::PredictRequest { table: at(&[0.0; 2], &["new", "other"]), ..Default::default() };
    let got = predict(&reply, rows.clone());
    assert_eq!(got.warnings[0].reason, "UNSEEN_LEVELS");
    let normal = |mean, deviation, end| Normal::new(mean, deviation).unwrap().cdf(end);
    assert_tails(ends(&got.confidence, 0), &reply, &|draw, end| normal(draw[0], draw[3], end));
    assert_tails(ends(&got.prediction, 0), &reply, &|draw, end| {
        normal(draw[0], draw[3].hypot(draw[2]), end)
    });
    let less = predict(&reply, pb::PredictRequest { baseline: at(&[0.0], &["new"]), ..rows });
    assert_eq!(ends(&less.confidence, 0), [0.0; 2]);
    assert_tails(ends(&less.confidence, 1), &reply, &|draw, end| {
        normal(0.0, draw[3] * 2_f64.sqrt(), end)
    });
}

#[test]
fn a_stored_model_is_bounded_and_a_damaged_one_is_refused() {
    let reply = fit(&request("y ~ x + (1 | g)", &sample(30), "GAUSSIAN", json!({"draws": 1000})));
    let model = reply.model.unwrap();
    // The intercept, the slope, six effects, a new level and the errors have 1,000 draws each.
    assert!((80_000..81_000).contains(&model.encoded_len()), "{}", model.encoded_len());
    type Damage = fn(&mut pb::Posterior);
    let damages: [(Damage, &str); 4] = [
        (|own| own.coefficients.clear(), "coefficients"),
        (|own| own.coefficients[7] = f64::NAN, "coefficients"),
        (|own| own.effects.truncate(6_000), "effects"),
        (|own| own.errors.truncate(5), "errors"),
    ];
    for (damage, field) in damages {
        let mut model = model.clone();
        damage(model.posterior.as_mut().unwrap());
        let (blamed, _) = refusal(&pb::PredictRequest {
            model: Some(model),
            table: at(&[0.0], &["1"]),
            ..Default::default()
        });
        assert!(blamed.starts_with(&format!("model.posterior.{field}")), "{blamed}");
    }
}
