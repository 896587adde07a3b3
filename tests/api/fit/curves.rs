//! Curves: their starts, their intervals, and going backwards.

use itertools::{Itertools, iproduct, izip};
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

pub fn invert(model: &Option<pb::Model>, responses: &[f64]) -> lossd::Result<pb::PredictResponse> {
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
    assert_eq!(invert(&model, &[200.0]).unwrap_err().field(), Some("inverse[0]"));
    let (alone, beside) =
        (invert(&model, &[50.0]).unwrap(), invert(&model, &[50.0, 200.0]).unwrap());
    assert_eq!(values(&beside.score)[0], values(&alone.score)[0]);
    assert!(values(&beside.score)[1].is_nan());
    assert_eq!(
        (&*beside.warnings[0].reason, &beside.warnings[0].rows[..]),
        ("BEYOND_CURVE", &[1][..])
    );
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

pub fn curve_of(name: &str, x: &[f64], y: &[f64], curve: Value) -> pb::FitRequest {
    let settings = message(json!({"curve": curve, "formula": format!("y ~ {name}(x)")}));
    pb::FitRequest { features: column(x), target: column(y), ..settings }
}

/// A scan of unit noise, with a peak for each height, centre and width.
fn scan(seed: u64, count: usize, peaks: &[[f64; 3]]) -> [Vec<f64>; 2] {
    let x = (0..count).map(|row| row as f64).collect_vec();
    let bell = |x: f64, [height, center, width]: [f64; 3]| {
        height * (-((x - center) / width).powi(2) / 2.0).exp()
    };
    let y = izip!(&x, normals(&mut seeded(seed), count))
        .map(|(&x, error)| error + peaks.iter().map(|&peak| bell(x, peak)).sum::<f64>())
        .collect();
    [x, y]
}

#[test]
fn a_narrow_peak_or_dip_is_found_in_a_long_scan_with_spikes() {
    for (seed, (count, height, width)) in
        izip!(0.., iproduct!([200, 1_000, 5_000], [30.0, -30.0], [1.0, 2.0, 5.0]))
    {
        let center = count as f64 * (0.3 + 0.0317 * seed as f64);
        let [x, mut y] = scan(seed, count, &[[height, center, width]]);
        (y[10], y[30]) = (1e3, -1e3);
        let found = parameters(&fit(&curve_of("peak", &x, &y, json!({}))));
        assert_close(&found[2..], &[height, center, width], 0.0, 4.0, "the peak");
        assert!((found[3] - center).abs() < 0.5, "{found:?}");
    }
}

#[test]
fn a_narrow_peak_with_no_noise_is_fitted_exactly() {
    let x = (0..500).map(f64::from).collect_vec();
    for center in (0..10).map(|step| 50.0 + 41.37 * f64::from(step)) {
        let y = x.iter().map(|x| 5.0 + 30.0 * (-(x - center).powi(2) / 8.0).exp()).collect_vec();
        let found = parameters(&fit(&curve_of("peak", &x, &y, json!({}))));
        assert_close(&found[1..], &[5.0, 30.0, center, 2.0], 1e-9, 0.0, "the peak");
    }
}

#[test]
fn a_peak_that_the_rows_never_reach_is_undetermined_and_does_not_overflow() {
    let x = (0..30).map(f64::from).collect_vec();
    let y = izip!(&x, normals(&mut seeded(1), 30)).map(|(x, z)| (-x / 3.0).exp() + 1e-6 * z);
    let reply = fit(&curve_of("peak", &x, &y.collect_vec(), json!({})));
    assert!(concerns(&reply).contains(&"UNDETERMINED"));
}

#[test]
fn a_few_wild_neighbours_do_not_outweigh_a_broad_peak() {
    let [x, mut y] = scan(1, 1_000, &[[5.0, 400.0, 100.0]]);
    y[800..803].fill(1e4);
    let reply = fit(&curve_of("peak", &x, &y, json!({})));
    assert!((parameters(&reply)[3] - 400.0).abs() < 10.0);
    assert_eq!(reply.outliers, [800, 801, 802]);
}

#[test]
fn bounds_on_the_centre_choose_among_narrow_peaks() {
    let [x, y] = scan(2, 1_000, &[[60.0, 200.0, 3.0], [20.0, 700.0, 2.0]]);
    let reply = fit(&curve_of("peak", &x, &y, json!({"lower": {"center": 500}})));
    assert!((parameters(&reply)[3] - 700.0).abs() < 0.5);
}

#[test]
fn the_interval_of_a_positive_parameter_stays_above_0_and_covers() {
    for (design, noise, place) in
        [(&DESIGNS[0], 18.0, 2), (&DESIGNS[2], 2.0, 1), (&DESIGNS[4], 1.2, 3)]
    {
        let (design, mut covered) = (Design { noise, ..*design }, 0);
        for seed in 0..200 {
            let line = &fit(&design.request(&mut seeded(seed), &[], json!({}))).summary[place];
            assert!(line.lower() > 0.0 && line.p_value.is_none(), "{line:?}");
            covered += u32::from((line.lower()..line.upper()).contains(&design.truth[place]));
        }
        assert!(covered >= 180, "{}: {covered} of 200", design.name);
    }
}

#[test]
fn an_interval_ends_at_a_bound() {
    let free = &fit(&ASSAY.request(&mut seeded(2), &[], json!({}))).summary[0];
    let bound = (free.lower() + free.estimate) / 2.0;
    let bounded = fit(&ASSAY.request(&mut seeded(2), &[], json!({"lower": {"bottom": bound}})));
    assert_eq!(bounded.summary[0].lower(), bound);
}
