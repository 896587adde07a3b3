//! Curves: their starts, their intervals, and going backwards.

use itertools::{Itertools, izip};
use lossd::grpc::{Call, pb};
use lossd::numeric::Context;
use serde_json::{Value, json};

use super::degenerate::refusal;
use super::predict::{ends, predict};
use super::table::simulate;
use crate::support::*;

struct Design {
    name: &'static str,
    /// The same curve, written out.
    arithmetic: &'static str,
    at: fn(f64) -> f64,
    truth: &'static [f64],
    x: fn(usize) -> f64,
    noise: f64,
}

const ASSAY: Design = Design {
    name: "logistic4",
    arithmetic: "bottom + (top - bottom) / (1 + (ec50 / x)^hill)",
    at: |x| 5.0 + 95.0 / (1.0 + 1e-6 / x),
    truth: &[5.0, 100.0, 1e-6, 1.0],
    x: |row| 10_f64.powi(row as i32 / 3 - 10),
    noise: 4.0,
};
const DESIGNS: [Design; 5] = [
    ASSAY,
    Design {
        name: "exponential",
        arithmetic: "asymptote + amplitude * exp(-rate * x)",
        at: |x| 2.0 + 10.0 * (-0.5 * x).exp(),
        truth: &[2.0, 10.0, 0.5],
        x: evenly,
        noise: 0.4,
    },
    Design {
        name: "michaelis_menten",
        arithmetic: "vmax * x / (km + x)",
        at: |x| 10.0 * x / (2.0 + x),
        truth: &[10.0, 2.0],
        x: evenly,
        noise: 0.4,
    },
    Design {
        name: "power",
        arithmetic: "factor * x^exponent",
        at: |x| 2.0 * x.powf(1.5),
        truth: &[2.0, 1.5],
        x: evenly,
        noise: 1.0,
    },
    Design {
        name: "peak",
        arithmetic: "baseline + height * exp(-((x - center) / width)^2 / 2)",
        at: |x| 1.0 + 5.0 * (-(x - 4.0).powi(2) / 2.0).exp(),
        truth: &[1.0, 5.0, 4.0, 1.0],
        x: evenly,
        noise: 0.3,
    },
];
const ROWS: usize = 24;

fn evenly(row: usize) -> f64 {
    0.4 * (row + 1) as f64
}

impl Design {
    fn request(&self, rng: &mut Rng, wild: &[usize], curve: Value) -> pb::FitRequest {
        let (x, mut errors) = ((0..ROWS).map(self.x).collect_vec(), normals(rng, ROWS));
        wild.iter().for_each(|&row| errors[row] += if row % 2 == 0 { 20.0 } else { -20.0 });
        let y =
            izip!(&x, errors).map(|(&x, error)| (self.at)(x) + self.noise * error).collect_vec();
        let formula = format!("y ~ {}(x)", self.name);
        let settings = message(json!({"curve": curve, "formula": formula}));
        pb::FitRequest { features: column(&x), target: column(&y), ..settings }
    }
}

fn invert(model: &Option<pb::Model>, responses: &[f64]) -> lossd::Result<pb::PredictResponse> {
    pb::PredictRequest { model: model.clone(), inverse: column(responses), ..Default::default() }
        .answer(&Context::default())
}

#[test]
fn intervals_cover_and_few_clean_tables_are_flagged() {
    for design in DESIGNS {
        let [(clean, alarms), (spoilt, found)] = [&[][..], &[4, 19]]
            .map(|wild| simulate(design.truth, |rng| design.request(rng, wild, json!({}))));
        let [clean, spoilt] = [clean, spoilt].map(|all| all.into_iter().fold(1.0, f64::min));
        println!("| `{}` | {clean:.2} | {spoilt:.2} | {alarms:.2} |", design.name);
        assert!(clean > 0.91 && spoilt > 0.91, "{}: {clean}, {spoilt}", design.name);
        assert!(alarms < 0.07 && found > 0.99, "{}: {alarms}, {found}", design.name);
    }
}

#[test]
fn a_named_curve_is_its_arithmetic_started_at_the_truth() {
    for design in DESIGNS {
        let request = design.request(&mut seeded(1), &[7], json!({}));
        let named = fit(&request);
        let names = named.model.clone().unwrap().curve.unwrap().parameters;
        let start: Value = names.into_iter().zip(design.truth.iter().copied()).collect();
        let written = design.request(&mut seeded(1), &[7], json!({"start": start}));
        let written =
            fit(&pb::FitRequest { formula: format!("y ~ {}", design.arithmetic), ..written });
        assert_close(&parameters(&written), &parameters(&named), 1e-6, 0.0, design.name);
        assert_eq!((&named.outliers[..], &written.outliers[..]), (&[7][..], &[7][..]));
    }
}

#[test]
fn a_plateau_that_is_never_reached_gets_a_warning_and_an_interval_that_holds_it() {
    let design = Design { at: |x| 5.0 + 95.0 / (1.0 + 0.02 / x), noise: 0.3, ..ASSAY };
    let (covered, _) = simulate(&[5.0, 100.0], |rng| design.request(rng, &[], json!({})));
    assert!(covered[1] > 0.9, "{covered:?}");
    let warns = |seed: &u64| {
        concerns(&fit(&design.request(&mut seeded(*seed), &[], json!({}))))
            .contains(&"UNDETERMINED")
    };
    assert!((0..50).filter(warns).count() >= 45);
    assert!(fit(&ASSAY.request(&mut seeded(0), &[], json!({}))).warnings.is_empty());
}

#[test]
fn a_bound_holds_and_is_reported() {
    let reply = fit(&ASSAY.request(&mut seeded(2), &[], json!({"upper": {"top": 90}})));
    assert_eq!((parameters(&reply)[2], concerns(&reply)), (90.0, vec!["AT_BOUND"]));
}

#[test]
fn inverse_prediction_undoes_prediction() {
    for design in &DESIGNS[..4] {
        let model = fit(&design.request(&mut seeded(3), &[], json!({}))).model;
        let x = [10, 13].map(design.x);
        let back = invert(&model, &values(&predict(&model, column(&x)).response)).unwrap();
        assert_close(&values(&back.response), &x, 1e-9, 0.0, design.name);
    }
    let model = fit(&ASSAY.request(&mut seeded(3), &[], json!({}))).model;
    assert_eq!(invert(&model, &[50.0, 200.0]).unwrap_err().field(), Some("inverse[1]"));
    let peak = fit(&DESIGNS[4].request(&mut seeded(3), &[], json!({}))).model;
    assert_eq!(invert(&peak, &[3.0]).unwrap_err().field(), Some("inverse"));
}

#[test]
fn bands_and_inverse_intervals_cover() {
    let (x, mut covered) = (2e-6, [0; 4]);
    for seed in 0..400 {
        let mut rng = seeded(seed);
        let model = fit(&ASSAY.request(&mut rng, &[], json!({}))).model;
        let truth = (ASSAY.at)(x);
        let new = truth + ASSAY.noise * normals(&mut rng, 1)[0];
        let (forward, back) =
            (predict(&model, column(&[x])), invert(&model, &[truth, new]).unwrap());
        let intervals = [
            (ends(&forward.confidence)[0], truth),
            (ends(&forward.prediction)[0], new),
            (ends(&back.confidence)[0], x),
            (ends(&back.prediction)[1], x),
        ];
        for (count, ((lower, upper), value)) in covered.iter_mut().zip(intervals) {
            *count += u32::from(lower < value && value < upper);
        }
    }
    assert!(covered.iter().all(|count| (364..398).contains(count)), "{covered:?} of 400");
}

#[test]
fn a_mistake_in_a_curve_is_refused_by_field() {
    for (formula, curve, field) in [
        ("y ~ a * x + b", json!({"start": {"a": 1}}), "curve.start"),
        ("y ~ a * x", json!({"start": {"a": 1, "c": 2}}), "curve.start"),
        ("y ~ power(x)", json!({"lower": {"top": 0}}), "curve.lower"),
        ("y ~ power(x)", json!({"lower": {"factor": 2}, "upper": {"factor": 1}}), "curve.upper"),
        ("y ~ power(x)", json!({"loss": {"hinge": {}}}), "curve.loss"),
        ("y ~ log(a - x)", json!({"start": {"a": -1}}), "curve.start"),
        ("", json!({}), "formula"),
    ] {
        let request = ASSAY.request(&mut seeded(4), &[], curve.clone());
        let error = refusal(&pb::FitRequest { formula: formula.into(), ..request });
        assert!(error.field().unwrap().starts_with(field), "{formula} with {curve}: {error}");
    }
}
