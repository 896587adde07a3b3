//! Posteriors: their draws, their warnings and their refusals.

mod calibration;
mod predictions;

use std::time::{Duration, Instant};

use itertools::{Itertools, izip};
use lossd::Reason;
use lossd::grpc::{Call, pb};
use lossd::numeric::Context;
use rand::RngExt;
use rand_distr::{Distribution, Poisson};
use serde_json::{Value, json};

use crate::support::*;

const FAMILIES: [&str; 6] =
    ["BINOMIAL", "PROBIT", "POISSON", "NEGATIVE_BINOMIAL", "GAUSSIAN", "STUDENT"];
/// A mean of the 4,000 default draws is good to 0.03 posterior deviations, even at an effective size of
/// 1,000. Two of them are within this many of each other.
const ALIKE: f64 = 0.2;

/// With its draws. The `settings` are the estimator's.
fn request(formula: &str, columns: &[Value], family: &str, mut settings: Value) -> pb::FitRequest {
    settings["family"] = json!(format!("FAMILY_{family}"));
    message(
        json!({"formula": formula, "table": {"columns": columns}, "bayes": settings, "diagnostics": true}),
    )
}

/// The columns `y` of 0 and 1, which every family takes, `x`, and `g` of six levels.
fn sample(count: usize) -> Vec<Value> {
    let mut rng = seeded(1);
    let (x, effects) = (normals(&mut rng, count), normals(&mut rng, 6));
    let y = (0..count).map(|row| f64::from(rng.random_bool(sigmoid(x[row] + effects[row % 6]))));
    let y = y.collect_vec();
    vec![
        numbers_named("y", &y),
        numbers_named("x", &x),
        labels_named("g", (0..count).map(|row| row % 6)),
    ]
}

/// The same columns, with a `y` that the `family` suits.
fn sample_for(family: &str, count: usize) -> Vec<Value> {
    let mut columns = sample(count);
    if matches!(family, "GAUSSIAN" | "STUDENT") {
        let y = izip!(cells(&columns[0]), normals(&mut seeded(2), count))
            .map(|(y, noise)| 3.0 * y + noise);
        columns[0] = numbers_named("y", &y.collect_vec());
    }
    columns
}

fn cells(column: &Value) -> Vec<f64> {
    serde_json::from_value(column["numbers"]["values"].clone()).unwrap()
}

fn sigmoid(score: f64) -> f64 {
    1.0 / (1.0 + (-score).exp())
}

/// Each draw's parameters.
fn draws(reply: &pb::FitResponse) -> Vec<Vec<f64>> {
    values(&reply.draws).chunks(shape(&reply.draws)[2]).map(<[f64]>::to_vec).collect()
}

fn lines(reply: &pb::FitResponse) -> Vec<&pb::Coefficient> {
    reply.summary.iter().chain(&reply.sampling.as_ref().unwrap().parameters).collect()
}

/// The two have one posterior, up to the noise of their draws.
#[track_caller]
fn assert_alike(one: &pb::FitResponse, other: &pb::FitResponse, what: &str) {
    for (a, b) in lines(one).into_iter().zip_eq(lines(other)) {
        let [got, want] = [a, b].map(|line| [line.estimate, line.standard_error()]);
        assert_close(&got, &want, 0.0, ALIKE * want[1], format!("{what}, {}", a.name));
    }
}

#[test]
fn a_seed_gives_the_same_draws_on_any_number_of_threads() {
    let short = json!({"chains": 3, "draws": 10, "warmup": 20});
    // So many rows are several tasks in each gradient.
    for (formula, family) in [("y ~ x + g", "BINOMIAL"), ("y ~ x + (1 | g)", "STUDENT")] {
        let request = request(formula, &sample_for(family, 20_000), family, short.clone());
        let [one, three] = [1, 3].map(|threads| on_threads(threads, || fit(&request)));
        assert_eq!(one, three);
        assert_eq!(one, request.answer(&Context::default().serial()).unwrap());
        assert_ne!(one.draws, fit(&pb::FitRequest { seed: 1, ..request }).draws);
        assert!(draws(&one).iter().step_by(10).map(|draw| draw[0].to_bits()).all_unique());
    }
}

/// NUTS stays exact under a wrong gradient, but no longer efficient.
#[test]
fn every_family_mixes_well_with_and_without_random_terms() {
    for (family, formula) in FAMILIES.into_iter().cartesian_product(["y ~ x", "y ~ x + (1 | g)"]) {
        let reply = fit(&request(formula, &sample_for(family, 240), family, json!({})));
        for line in lines(&reply) {
            assert!(
                line.r_hat() < 1.01 && line.effective_size() > 800.0,
                "{family}, {formula}: {line:?}"
            );
        }
    }
}

#[test]
fn the_summary_and_the_covariance_are_those_of_the_draws() {
    let request =
        request("y ~ x + (1 | g)", &sample_for("STUDENT", 60), "STUDENT", json!({"draws": 250}));
    let reply = fit(&pb::FitRequest { level: Some(0.8), ..request });
    let (draws, names) =
        (draws(&reply), lines(&reply).iter().map(|line| &*line.name).collect_vec());
    assert_eq!(names, ["(intercept)", "x", "sigma", "degrees_of_freedom", "sd(1 | g)"]);
    assert_eq!(shape(&reply.draws), [4, 250, 11]);
    let mean = |of: &dyn Fn(&[f64]) -> f64| draws.iter().map(|draw| of(draw)).sum::<f64>() / 1e3;
    let means = (0..11).map(|place| mean(&|draw| draw[place])).collect_vec();
    let covariance = |i: usize, j: usize| {
        mean(&|draw| (draw[i] - means[i]) * (draw[j] - means[j])) * 1e3 / 999.0
    };
    for (place, line) in lines(&reply).into_iter().enumerate() {
        let sorted = draws.iter().map(|draw| draw[place]).sorted_by(f64::total_cmp).collect_vec();
        let want = [
            means[place],
            covariance(place, place).sqrt(),
            sorted[99].midpoint(sorted[100]),
            sorted[899].midpoint(sorted[900]),
        ];
        assert_close(
            &[line.estimate, line.standard_error(), line.lower(), line.upper()],
            &want,
            1e-10,
            0.0,
            &line.name,
        );
        assert_eq!(line.p_value, None);
    }
    let want = [covariance(0, 0), covariance(0, 1), covariance(1, 0), covariance(1, 1)];
    assert_close(&values(&reply.covariance), &want, 1e-10, 0.0, "covariance");
    let found = [
        parameters(&reply),
        vec![reply.scale, reply.components[0].deviation],
        reply.model.unwrap().groups[0].effects.clone(),
    ];
    assert_close(&found.concat(), &[&means[..3], &means[4..]].concat(), 1e-10, 1e-14, "means");
}

#[test]
fn a_count_of_two_is_the_row_twice_and_sampling_weights_have_no_scale() {
    for family in FAMILIES {
        let columns = sample_for(family, 60);
        let counts = (0..60).map(|row| f64::from(row % 3)).collect_vec();
        let repeated = ["y", "x"].into_iter().zip(&columns).map(|(name, column)| {
            let copies =
                izip!(cells(column), &counts).flat_map(|(cell, &count)| vec![cell; count as usize]);
            numbers_named(name, &copies.collect_vec())
        });
        let weighted = |by: f64, kind: pb::WeightKind| {
            let weight = column(&counts.iter().map(|count| count * by).collect_vec());
            fit(&pb::FitRequest {
                weight,
                weight_kind: kind.into(),
                ..request("y ~ x", &columns, family, json!({}))
            })
        };
        let plain = fit(&request("y ~ x", &repeated.collect_vec(), family, json!({})));
        assert_alike(&weighted(1.0, pb::WeightKind::Counts), &plain, family);
        // Twenty weights of 1 and twenty of 2 are worth 36 rows, by Kish's formula.
        assert_alike(
            &weighted(1e6, pb::WeightKind::Sampling),
            &weighted(0.6, pb::WeightKind::Counts),
            family,
        );
    }
}

#[test]
fn precision_is_an_exposure_or_an_inverse_variance() {
    let mut rng = seeded(3);
    let precision = (0..200).map(|row| f64::from(1 + row % 9)).collect_vec();
    let with_precision = |y: Vec<f64>, family| {
        let request = request("y ~ 1", &[numbers_named("y", &y)], family, json!({}));
        fit(&pb::FitRequest { precision: column(&precision), ..request })
    };
    let counts =
        precision.iter().map(|&own| Poisson::new(own).unwrap().sample(&mut rng)).collect_vec();
    let columns = [numbers_named("y", &counts), numbers_named("t", &precision)];
    let by_offset = fit(&request("y ~ offset(log(t))", &columns, "POISSON", json!({})));
    assert_alike(
        &with_precision(izip!(counts, &precision).map(|(y, t)| y / t).collect(), "POISSON"),
        &by_offset,
        "rates",
    );

    // With 200 rows, the posterior is that of weighted least squares.
    let y = izip!(normals(&mut rng, 200), &precision)
        .map(|(z, own)| 5.0 + 2.0 * z / own.sqrt())
        .collect_vec();
    let total: f64 = precision.iter().sum();
    let mean = izip!(&y, &precision).map(|(y, own)| y * own).sum::<f64>() / total;
    let sigma = (izip!(&y, &precision).map(|(y, own)| own * (y - mean).powi(2)).sum::<f64>()
        / 199.0)
        .sqrt();
    let (reply, error) = (with_precision(y, "GAUSSIAN"), sigma / total.sqrt());
    assert_close(
        &[parameters(&reply)[0], reply.standard_errors[0]],
        &[mean, error],
        0.0,
        ALIKE * error,
        "mean",
    );
    assert_close(&[reply.scale], &[sigma], 0.0, ALIKE * sigma / 400_f64.sqrt(), "sigma");
}

#[test]
fn the_units_of_the_features_and_of_the_target_change_nothing() {
    let columns = sample_for("STUDENT", 80);
    let plain = fit(&request("y ~ x", &columns, "STUDENT", json!({})));
    let moved =
        fit(&request("I(1e-9 * y - 4) ~ I(1.7e9 + 60 * x)", &columns, "STUDENT", json!({})));
    let [want, got] = [(&plain, 1.0), (&moved, 60e9)]
        .map(|(reply, unit)| [parameters(reply)[1] * unit, reply.standard_errors[1] * unit]);
    assert_close(&got, &want, 0.0, ALIKE * want[1], "slope");
    assert_close(
        &[moved.scale * 1e9],
        &[plain.scale],
        0.0,
        ALIKE * lines(&plain)[2].standard_error(),
        "sigma",
    );
}

#[test]
fn huge_counts_keep_their_digits() {
    let noise = normals(&mut seeded(4), 50);
    let of = |family, spread: f64| {
        let y = noise.iter().map(|z| (1e13 * (1.0 + spread * z)).round()).collect_vec();
        let reply = fit(&request("y ~ 1", &[numbers_named("y", &y)], family, json!({})));
        assert_eq!(concerns(&reply), [""; 0], "{family}");
        (reply.standard_errors[0], lines(&reply).last().unwrap().estimate)
    };
    // The logarithm of a Poisson mean has the variance 1 / sum(y).
    assert_close(&[of("POISSON", 1e-7).0], &[5e14_f64.powf(-0.5)], ALIKE, 0.0, "error");
    let (error, inverse_size) = of("NEGATIVE_BINOMIAL", 0.2);
    assert_close(&[error], &[(inverse_size / 50.0).sqrt()], ALIKE, 0.0, "error");
}

#[test]
fn nested_terms_on_large_counts_find_their_mode() {
    let y = [
        425, 186, 300, 685, 142, 62, 33, 69, 249, 123, 73, 235, 344, 137, 89, 210, 751, 299, 266,
        658, 328, 153, 47, 95,
    ];
    let columns = [
        numbers_named("y", &y.map(f64::from)),
        numbers_named("x", &[-1.4, 0.2, 1.4, -0.2].repeat(6)),
        labels_named("g", (0..24).map(|row| row / 4)),
        labels_named("h", (0..24).map(|row| row / 2)),
    ];
    let reply =
        fit(&request("y ~ x + (1 | h) + (1 | g)", &columns, "POISSON", json!({"prior_scale": 1})));
    assert!(lines(&reply).iter().all(|line| line.r_hat() < 1.05), "{:?}", reply.warnings);
}

#[test]
fn a_feature_that_the_data_say_nothing_of_keeps_its_prior_with_a_warning() {
    let mut columns = sample(100);
    columns.push(numbers_named("none", &[0.0; 100]));
    let reply = fit(&request("y ~ x + none", &columns, "BINOMIAL", json!({"prior_scale": 4})));
    assert_close(
        &[parameters(&reply)[2], reply.standard_errors[2]],
        &[0.0, 4.0],
        0.0,
        ALIKE * 4.0,
        "prior",
    );
    assert_eq!(concerns(&reply), ["PRIOR_DOMINATES"]);
    assert!(reply.warnings[0].message.contains("decides none,"), "{:?}", reply.warnings);
}

#[test]
fn each_doubt_has_its_warning_and_a_sound_fit_has_none() {
    let columns = sample(200);
    let of = |formula, family, settings| fit(&request(formula, &columns, family, settings));
    assert_eq!(concerns(&of("y ~ x", "BINOMIAL", json!({}))), [""; 0]);
    for (reply, reason) in [
        (of("I(x > 0) ~ x", "BINOMIAL", json!({})), "PRIOR_DOMINATES"),
        (of("y ~ x + I(2 * x)", "BINOMIAL", json!({})), "PRIOR_DOMINATES"),
        (of("y ~ x", "BINOMIAL", json!({"prior_scale": 0.05})), "PRIOR_DOMINATES"),
        (of("I(x^9) ~ y", "GAUSSIAN", json!({})), "PRIOR_DOMINATES"),
        (of("y ~ x", "BINOMIAL", json!({"draws": 50})), "FEW_EFFECTIVE_DRAWS"),
        (of("y ~ x + g", "BINOMIAL", json!({"draws": 10})), "HIGH_R_HAT"),
        (
            of("I(y * (x > 0)) ~ I(x > 0)", "POISSON", json!({"target_acceptance": 0.05})),
            "DIVERGENCES",
        ),
        (of("I(9 * y) ~ x", "POISSON", json!({})), "OVERDISPERSION"),
    ] {
        assert!(concerns(&reply).contains(&reason), "{reason}: {:?}", reply.warnings);
        let diverged = !reply.sampling.as_ref().unwrap().divergences.is_empty();
        assert_eq!(diverged, concerns(&reply).contains(&"DIVERGENCES"));
    }
}

#[test]
fn what_it_cannot_honour_is_refused_by_name() {
    let columns = sample(30);
    let of = |formula, family, settings| request(formula, &columns, family, settings);
    let plain = || of("y ~ x", "BINOMIAL", json!({}));
    let wide = pb::Tensor::listed(&[1, 1001], vec![0.0; 1001]);
    let many = [numbers_named("y", &[0.0; 10_001]), labels_named("g", 0..10_001)];
    for (request, field, saying) in [
        (of("y ~ x", "GAMMA", json!({})), "bayes.family", "only glm"),
        (
            pb::FitRequest {
                table: plain().table,
                ..message(json!({"formula": "y ~ x", "glm": {"family": "FAMILY_PROBIT"}}))
            },
            "glm.family",
            "bayes",
        ),
        (of("y ~ x", "PROBIT", json!({"chains": 0})), "bayes.chains", "from 1 to 64"),
        (of("y ~ x", "PROBIT", json!({"draws": 9})), "bayes.draws", "from 10"),
        (of("y ~ x", "PROBIT", json!({"warmup": 0})), "bayes.warmup", "from 20"),
        (of("y ~ x", "PROBIT", json!({"prior_scale": "NaN"})), "bayes.prior_scale", "from"),
        (
            of("y ~ x", "PROBIT", json!({"target_acceptance": 1})),
            "bayes.target_acceptance",
            "between",
        ),
        (
            of("y ~ x", "PROBIT", json!({"chains": 64, "draws": 1_000_000})),
            "bayes.draws",
            "the limit",
        ),
        (
            pb::FitRequest {
                features: Some(wide),
                target: column(&[1.0]),
                estimator: plain().estimator,
                ..Default::default()
            },
            "features",
            "1000",
        ),
        (request("y ~ (1 | g)", &many, "POISSON", json!({})), "formula", "10000"),
        (of("y ~ x | g", "BINOMIAL", json!({})), "formula", "(1 | firm)"),
        (of("y ~ s(x)", "BINOMIAL", json!({})), "formula", "ns("),
        (of("x ~ y", "NEGATIVE_BINOMIAL", json!({})), "table", "whole counts"),
        (of("I(2 * x + 1) ~ x", "GAUSSIAN", json!({})), "table", "fitted exactly"),
        (of("I(0 * x) ~ x", "STUDENT", json!({})), "table", "fitted exactly"),
        (pb::FitRequest { max_iterations: Some(5), ..plain() }, "max_iterations", "draws"),
        (pb::FitRequest { cluster: column(&[1.0; 30]), ..plain() }, "cluster", "random term"),
        (pb::FitRequest { precision: column(&[1.0; 30]), ..plain() }, "precision", "trials"),
        (pb::FitRequest { inference: 2, ..plain() }, "inference", "posterior"),
        (pb::FitRequest { min_scale: Some(1.0), ..plain() }, "min_scale", "prior"),
        (
            pb::FitRequest { outlier_threshold: Some(3.0), ..plain() },
            "outlier_threshold",
            "outliers",
        ),
        (
            pb::FitRequest { trials: column(&[1.0; 30]), ..of("y ~ x", "POISSON", json!({})) },
            "trials",
            "binomial",
        ),
    ] {
        let (blamed, text) = refusal(&request);
        assert!(blamed.starts_with(field) && text.contains(saying), "{field}, {saying}: {text}");
    }
}

#[test]
fn cancelling_stops_the_chains() {
    let request = request("y ~ x", &sample(5_000), "PROBIT", json!({"warmup": 1_000_000}));
    let context = Context::default().serial();
    std::thread::scope(|scope| {
        let (running, started) = (scope.spawn(|| request.answer(&context)), Instant::now());
        // The search for the mode takes fewer iterations than this.
        while context.iterations() < 150 && started.elapsed() < Duration::from_secs(60) {
            std::thread::sleep(Duration::from_millis(1));
        }
        context.cancel();
        assert_eq!(running.join().unwrap().unwrap_err().reason(), Reason::Cancelled);
    });
}
