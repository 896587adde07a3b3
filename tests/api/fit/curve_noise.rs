//! Curves whose noise follows their value.

use itertools::{Itertools, izip};
use lossd::grpc::{Call, pb};
use lossd::numeric::Context;
use serde_json::{Value, json};

use super::curves::{curve_of, invert};
use super::predict::{ends, predict};
use super::table::simulate;
use crate::support::*;

const DOSES: [f64; 8] = [0.0, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0];

/// From 2 to 100, with an ec50 of 3.
fn signal(dose: f64) -> f64 {
    2.0 + 98.0 * dose / (3.0 + dose)
}

/// A reading at each of `doses`, with a coefficient of variation of a tenth.
fn readings(rng: &mut Rng, doses: &[f64]) -> Vec<f64> {
    izip!(doses, normals(rng, doses.len())).map(|(&x, z)| signal(x) * (1.0 + 0.1 * z)).collect()
}

fn assay(rng: &mut Rng, replicates: usize) -> pb::FitRequest {
    let doses = DOSES.repeat(replicates);
    curve_of("logistic4", &doses, &readings(rng, &doses), json!({}))
}

fn noise(request: &pb::FitRequest) -> Option<pb::VarianceFunction> {
    fit(request).model.unwrap().curve.unwrap().noise
}

fn numbers(noise: pb::VarianceFunction) -> Vec<f64> {
    let both = [noise.quiet.unwrap(), noise.noisy.unwrap()];
    both.iter().flat_map(|end| [end.response, end.deviation, end.degrees_of_freedom]).collect()
}

#[test]
fn prediction_intervals_cover_at_every_dose_and_backwards() {
    let (mut covered, mut backwards) = ([0; 8], 0);
    for seed in 0..400 {
        let rng = &mut seeded(seed);
        let (model, new) = (fit(&assay(rng, 3)).model, readings(rng, &DOSES));
        let intervals = ends(&predict(&model, column(&DOSES)).prediction);
        for (count, (lower, upper), new) in izip!(&mut covered, intervals, &new) {
            *count += u32::from((lower..upper).contains(new));
        }
        let (lower, upper) = ends(&invert(&model, &new[4..5]).unwrap().prediction)[0];
        backwards += u32::from((lower..upper).contains(&DOSES[4]));
    }
    println!("{covered:?} and {backwards} of 400");
    assert!(covered.iter().all(|&count| count >= 360) && backwards >= 360);
}

#[test]
fn parameters_are_covered_and_few_clean_tables_are_flagged() {
    let x = (1..=24).map(|row| 0.4 * f64::from(row)).collect_vec();
    let decay = |rng: &mut Rng| {
        let y = izip!(&x, normals(rng, 24))
            .map(|(x, z)| (1.0 + 10.0 * (-0.5 * x).exp()) * (1.0 + 0.08 * z));
        curve_of("exponential", &x, &y.collect_vec(), json!({}))
    };
    for (covered, alarms) in
        [simulate(&[2.0, 100.0, 3.0, 1.0], |rng| assay(rng, 3)), simulate(&[1.0, 10.0, 0.5], decay)]
    {
        println!("covered {covered:?}, alarms {alarms}");
        assert!(covered.iter().all(|&share| share > 0.9) && alarms < 0.1);
    }
}

#[test]
fn many_rows_give_the_true_noise_and_an_outlier_at_the_quiet_end() {
    let mut request = assay(&mut seeded(1), 200);
    let mut y = values(&request.target);
    // Ten standard deviations at the lowest dose, and a fifth of one at the highest.
    y[0] = signal(0.0) + 2.0;
    request.target = column(&y);
    let reply = fit(&request);
    assert_eq!(reply.outliers, [0]);
    // A new reading at the lowest dose also misses the curve by the error of its bottom.
    let quiet = (parameters(&reply)[1] - signal(0.0)).hypot(0.2);
    let found = numbers(noise(&request).unwrap());
    assert_close(&[found[1], found[4]], &[quiet, 0.1 * signal(100.0)], 0.15, 0.0, "the deviations");
}

#[test]
fn even_noise_is_seldom_taken_for_uneven_even_with_outliers() {
    let doses = DOSES.repeat(3);
    for wild in [0.0, 20.0] {
        let is_uneven = |seed: &u64| {
            let mut errors = normals(&mut seeded(*seed), 24);
            (errors[7], errors[14]) = (errors[7] + wild, errors[14] - wild);
            let y = izip!(&doses, errors).map(|(&x, z)| signal(x) + 4.0 * z).collect_vec();
            noise(&curve_of("logistic4", &doses, &y, json!({}))).is_some()
        };
        let count = (0..200).filter(is_uneven).count();
        assert!(count <= 24, "{count} of 200");
    }
}

#[test]
fn the_noise_follows_a_change_of_origin_and_sign() {
    let request = assay(&mut seeded(2), 3);
    let mut expected = numbers(noise(&request).unwrap());
    (expected[0], expected[3]) = (40.0 - expected[0], 40.0 - expected[3]);
    let y = values(&request.target).iter().map(|y| 40.0 - y).collect_vec();
    let found = numbers(noise(&pb::FitRequest { target: column(&y), ..request }).unwrap());
    assert_close(&found, &expected, 1e-5, 0.0, "the noise");
}

#[test]
fn weights_are_repeated_rows_and_precision_is_known_noise() {
    let request = assay(&mut seeded(3), 6);
    let (x, y) = (values(&request.features), values(&request.target));
    let twice = |all: &[f64]| [all, &all[..10]].concat();
    let repeated = curve_of("logistic4", &twice(&x), &twice(&y), json!({}));
    let weight = column(&(0..48).map(|row| if row < 10 { 2.0 } else { 1.0 }).collect_vec());
    let weighted = pb::FitRequest { weight, ..request.clone() };
    let [weighted, repeated] = [weighted, repeated].map(|own| numbers(noise(&own).unwrap()));
    assert_close(&weighted, &repeated, 1e-5, 0.0, "the noise");

    let precision = column(&x.iter().map(|&x| signal(x).powi(-2)).collect_vec());
    assert_eq!(noise(&pb::FitRequest { precision, ..request }), None);
}

/// The curve 10 x / (1 + x) with no error of its own, and so many degrees of freedom that t is 1.96.
fn stored(noise: Value) -> Option<pb::Model> {
    Some(message(json!({
        "coefficients": [10, 1], "feature_names": ["x"],
        "curve": {"expression": "michaelis_menten(x)", "parameters": ["vmax", "km"], "noise": noise},
        "uncertainty": {"center": [0, 0], "root": vec![0; 9], "degrees_of_freedom": 1e6, "error_scale": 0.5, "error_degrees_of_freedom": 1e6},
    })))
}

fn end(response: f64, deviation: f64) -> Value {
    json!({"response": response, "deviation": deviation, "degrees_of_freedom": 1e6})
}

#[test]
fn a_stored_noise_sets_the_width_and_a_model_without_one_has_even_noise() {
    let uneven = json!({"quiet": end(2.0, 0.1), "noisy": end(8.0, 0.7)});
    // The curve is 0, 5 and 9 here, and the precision of 4 halves the last deviation.
    for (noise, deviations) in
        [(uneven, [0.1, 0.4, 0.7 * 7.0 / 6.0 / 2.0]), (Value::Null, [0.5, 0.5, 0.25])]
    {
        let (features, precision) = (column(&[0.0, 1.0, 9.0]), column(&[1.0, 1.0, 4.0]));
        let request =
            pb::PredictRequest { model: stored(noise), features, precision, ..Default::default() };
        let intervals = ends(&request.answer(&Context::default()).unwrap().prediction);
        let found = intervals.iter().map(|(lower, upper)| (upper - lower) / 3.92).collect_vec();
        assert_close(&found, &deviations, 1e-4, 0.0, "the deviations");
    }
}

#[test]
fn a_damaged_noise_is_refused_by_field() {
    for (noise, field) in [
        (json!({"quiet": end(2.0, 0.1)}), "noisy"),
        (json!({"quiet": end(2.0, -0.1), "noisy": end(8.0, 0.7)}), "quiet.deviation"),
        (json!({"quiet": end(2.0, 0.1), "noisy": end(2.0, 0.7)}), "noisy.response"),
    ] {
        let error = invert(&stored(noise), &[5.0]).unwrap_err();
        assert_eq!(error.field(), Some(&*format!("model.curve.noise.{field}")));
    }
}
