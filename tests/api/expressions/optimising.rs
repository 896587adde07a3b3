//! Fitting and boosting under written losses and sums.

use itertools::izip;
use rand::RngExt;

use super::*;

const PINBALL: &str = "max(0.2 * r, -0.8 * r)";

/// Three features, and a plane through them with skewed noise, in this `unit`.
fn table(seed: u64, rows: usize, unit: f64) -> pb::FitRequest {
    let mut rng = seeded(seed);
    let features = normals(&mut rng, 3 * rows);
    let target = features
        .chunks(3)
        .map(|x| unit * (10.0 + 2.0 * x[0] - x[1] - rng.random::<f64>().ln()))
        .collect_vec();
    pb::FitRequest {
        features: Some(pb::Tensor::listed(&[rows, 3], features)),
        target: column(&target),
        ..Default::default()
    }
}

fn under(table: &pb::FitRequest, loss: &Value, mut settings: Value) -> pb::FitRequest {
    settings["loss"] = loss.clone();
    pb::FitRequest {
        estimator: Some(pb::fit_request::Estimator::Penalized(message(settings))),
        ..table.clone()
    }
}

fn relabelled(table: &pb::FitRequest, label: impl Fn(f64) -> f64) -> pb::FitRequest {
    pb::FitRequest {
        target: column(&values(&table.target).into_iter().map(label).collect_vec()),
        ..table.clone()
    }
}

#[test]
fn a_written_loss_has_the_minimum_of_the_same_loss_in_the_catalogue() {
    for (seed, unit) in [(1, 1.0), (2, 1e6), (3, 1e-4)] {
        let plain = table(seed, 300, unit);
        let (labels, counts) = (
            relabelled(&plain, |y| f64::from(y > 11.0 * unit)),
            relabelled(&plain, |y| (y / unit).round()),
        );
        let huber = format!("ifelse(abs(r) < {unit}, r^2 / 2, {unit} * (abs(r) - {unit} / 2))");
        let both = json!({"weighted_sum": {"terms": [{"weight": 0.6, "loss": written("max(0, -r)")}, {"weight": 0.2, "loss": {"absolute_error": {}}}]}});
        for (table, loss, known) in [
            (&plain, written(PINBALL), json!({"quantile": {"tau": 0.8}})),
            (&plain, both, json!({"quantile": {"tau": 0.8}})),
            (&plain, written(&huber), json!({"huber": {"delta": unit}})),
            (&labels, written("max(0, 1 - z)"), json!({"hinge": {}})),
            (&labels, written("softplus(-z)"), json!({"binary_cross_entropy": {}})),
            (&counts, written("exp(f) - y * f"), json!({"poisson": {}})),
        ] {
            for settings in [json!({}), json!({"l1": 0.02}), json!({"l2": 0.1 / unit.max(1.0)})] {
                let [ours, want] =
                    [&loss, &known].map(|loss| fit(&under(table, loss, settings.clone())));
                // The objectives may differ by a constant, so each fit is judged under the catalogue's loss.
                let judged = |reply: &pb::FitResponse| {
                    let (b, l1, l2) =
                        (parameters(reply), settings["l1"].as_f64(), settings["l2"].as_f64());
                    let scores = values(&table.features)
                        .chunks(3)
                        .map(|x| b[0] + izip!(x, &b[1..]).map(|(x, b)| x * b).sum::<f64>())
                        .collect_vec();
                    let penalty: f64 = b[1..]
                        .iter()
                        .map(|b| l1.unwrap_or(0.0) * b.abs() + l2.unwrap_or(0.0) * b * b / 2.0)
                        .sum();
                    jets(&request(&known, &scores, &values(&table.target)))[0].iter().sum::<f64>()
                        / 300.0
                        + penalty
                };
                assert_close(
                    &[judged(&ours)],
                    &[judged(&want)],
                    1e-6,
                    0.0,
                    format!("{loss} with {settings} in units of {unit}"),
                );
                assert!(!concerns(&ours).contains(&"NOT_CONVEX"), "{loss}");
            }
        }
    }
}

#[test]
fn a_loss_that_is_not_convex_warns_and_finds_the_plane_of_most_rows() {
    let mut spoilt = table(4, 300, 1.0);
    spoilt.target.as_mut().unwrap().values[..60].iter_mut().for_each(|y| *y += 500.0);
    let reply = fit(&under(&spoilt, &written("r^2 / (4 + r^2)"), json!({})));
    assert!(concerns(&reply).contains(&"NOT_CONVEX"));
    assert_close(&parameters(&reply)[1..], &[2.0, -1.0, 0.0], 0.0, 0.2, "slopes");
}

#[test]
fn a_fit_starts_and_stays_within_the_domain() {
    let counts = relabelled(&table(5, 300, 1.0), f64::round);
    let b = parameters(&fit(&under(&counts, &written("f - y * log(f)"), json!({}))));
    // Poisson's score equations under the identity link.
    let mut sums = [0.0; 4];
    for (x, y) in izip!(values(&counts.features).chunks(3), values(&counts.target)) {
        let row = [1.0, x[0], x[1], x[2]];
        let mean: f64 = izip!(row, &b).map(|(x, b)| x * b).sum();
        izip!(&mut sums, row).for_each(|(sum, x)| *sum += x * (y / mean - 1.0));
    }
    assert_close(&sums, &[0.0; 4], 0.0, 1e-7, "scores");
    let (_, problem) = refusal(&under(&counts, &written("log(-1 - f^2)"), json!({})));
    assert!(
        problem.contains("cannot start") && problem.contains("log takes numbers above 0"),
        "{problem}"
    );
}

#[test]
fn a_loss_with_no_minimum_is_refused() {
    let plain = table(6, 100, 1.0);
    let first =
        values(&plain.features).into_iter().step_by(3).map(|x| f64::from(x > 0.0)).collect_vec();
    let separated = pb::FitRequest { target: column(&first), ..plain.clone() };
    for (table, text) in
        [(&plain, "r"), (&plain, "-r^2"), (&plain, "exp(r)"), (&separated, "softplus(-z)")]
    {
        let (_, problem) = refusal(&under(table, &written(text), json!({})));
        assert!(problem.contains("no minimum"), "{text}: {problem}");
    }
}

#[test]
fn the_errors_of_a_kinked_loss_cover() {
    // The noise is exponential, so its quantile 0.8 is ln 5.
    let truth = [10.0 + 5_f64.ln(), 2.0, -1.0, 0.0];
    let covered = (0..60).flat_map(|seed| {
        let reply = fit(&under(&table(seed, 400, 1.0), &written(PINBALL), json!({})));
        izip!(parameters(&reply), reply.standard_errors, truth)
            .map(|(b, error, truth)| (b - truth).abs() < 1.96 * error)
    });
    let share = covered.filter(|&is_covered| is_covered).count() as f64 / 240.0;
    assert!((0.89..0.995).contains(&share), "{share}");
}

fn boosted(loss: &Value, prediction: &[f64], target: Option<pb::Tensor>) -> [Vec<f64>; 2] {
    let request = pb::BoostRequest {
        prediction: column(prediction),
        target,
        ..message(json!({"loss": loss}))
    };
    let reply = request.answer(&Context::default()).unwrap();
    [&reply.gradient, &reply.curvature].map(values)
}

#[test]
fn boosting_keeps_a_curvature_that_is_safe() {
    let (scores, labels) = ([-3.0, 0.5, 2.0], [1.0, 0.0, 1.0]);
    let [_, slopes, curvatures] =
        jets(&request(&json!({"binary_cross_entropy": {}}), &scores, &labels));
    assert_close(
        &boosted(&written("softplus(-z)"), &scores, column(&labels)).concat(),
        &[slopes, curvatures].concat(),
        1e-12,
        0.0,
        "logistic",
    );
}

#[test]
fn one_leaf_reaches_the_minimum_in_any_unit() {
    let costs = json!({"expression": {"text": "max(over * (f - y), 0.8 * (y - f))", "targets": ["y", "over"]}});
    for (unit, start) in [(1.0, 0.0), (1e6, 0.0), (1e-3, 5.0)] {
        let target = (0..101).map(|row| unit * f64::from(row)).collect_vec();
        let with_costs =
            pb::Tensor::listed(&[101, 2], target.iter().flat_map(|&y| [y, 0.2]).collect());
        for (loss, target) in [(&written(PINBALL), column(&target)), (&costs, Some(with_costs))] {
            let mut score = start;
            for _ in 0..200 {
                let [gradient, curvature] = boosted(loss, &[score; 101], target.clone());
                assert!(
                    curvature.iter().all(|&curvature| curvature > 0.0)
                        && curvature.iter().sum::<f64>() > 20.0
                );
                score -= 0.3 * gradient.iter().sum::<f64>() / curvature.iter().sum::<f64>();
            }
            assert_close(&[score], &[80.0 * unit], 0.01, 0.0, loss);
        }
    }
}

#[test]
fn a_linear_objective_of_a_sum_is_the_sum_of_its_terms() {
    let pb::FitRequest { features, target, .. } = table(7, 50, 1.0);
    let sums = |loss: Value| {
        let options = json!({"loss": loss, "model": {"intercept": 9, "coefficients": [1, 0, 0.5]}});
        let request = pb::LinearObjectiveRequest {
            features: features.clone(),
            target: target.clone(),
            ..message(options)
        };
        let reply = request.answer(&Context::default()).unwrap();
        [vec![reply.loss], values(&reply.gradient), values(&reply.hessian)].concat()
    };
    let terms = json!([{"weight": 2, "loss": {"huber": {}}}, {"loss": written("r^2")}]);
    let want = izip!(sums(json!({"huber": {}})), sums(json!({"squared_error": {}})))
        .map(|(huber, square)| 2.0 * huber + square);
    assert_close(
        &sums(json!({"weighted_sum": {"terms": terms}})),
        &want.collect_vec(),
        1e-12,
        0.0,
        "sums",
    );
}
