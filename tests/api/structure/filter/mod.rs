//! `Filter`: its agreement with the Kalman filter, its numerical soundness, wild observations and refusals.

mod estimates;
mod gradients;

use itertools::{Itertools, izip};
use lossd::Reason;
use lossd::grpc::pb;
use serde_json::{Value, json};

use super::{answer, assert_refused, root_mean_square};
use crate::support::*;

const GAUSSIAN: [&str; 3] = ["EXTENDED", "UNSCENTED", "SAMPLED"];

/// A `model` with some fields changed, on a `series` of as many channels as it observes.
fn request(model: &Value, changes: Value, series: &[f64]) -> pb::FilterRequest {
    let mut model = model.clone();
    model.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let request: pb::FilterRequest = message(model);
    let channels = request.observation.len().max(1);
    let shape = [series.len() / channels, channels];
    pb::FilterRequest { series: Some(pb::Tensor::listed(&shape, series.to_vec())), ..request }
}

fn by(method: &str, request: &pb::FilterRequest) -> pb::FilterRequest {
    let particles = match method {
        "SAMPLED" => Some(11),
        "PARTICLE" => Some(40_000),
        _ => None,
    };
    let method = pb::FilterMethod::from_str_name(&format!("FILTER_METHOD_{method}")).unwrap();
    pb::FilterRequest { method: method.into(), particles, ..request.clone() }
}

fn local_level() -> Value {
    json!({
        "states": ["level"], "transition": ["level"], "observation": ["level"],
        "process_covariance": ["q"], "observation_covariance": ["v"],
        "initial_mean": [0], "initial_covariance": [1],
        "parameters": [{"name": "q", "value": 0.25}, {"name": "v", "value": 1}],
    })
}

/// The levels of that model, and its series.
fn walk(seed: u64, steps: usize) -> (Vec<f64>, Vec<f64>) {
    let mut rng = seeded(seed);
    let levels = normals(&mut rng, steps).into_iter().scan(0.0, |level, step| {
        *level += 0.5 * step;
        Some(*level)
    });
    let levels = levels.collect_vec();
    let series =
        izip!(&levels, normals(&mut rng, steps)).map(|(level, noise)| level + noise).collect();
    (levels, series)
}

#[test]
fn on_a_linear_model_every_method_gives_the_loss_and_the_gradient_of_kalman_nll() {
    let (steps, mut rng) = (25, seeded(1));
    let (series, cells) = (normals(&mut rng, 2 * steps), normals(&mut rng, 4 * steps));
    let cells = cells.iter().map(|cell| 0.3 * cell).collect_vec();
    // The noise has rank 1, and the second state starts known.
    let system = json!({
        "transition": [0.9, 0.3, -0.2, 0.7], "observation": [1, 0, 0.5, -1],
        "process_covariance": [0.04, 0.1, 0.1, 0.25], "initial_mean": [1, -1], "initial_covariance": [2, 0, 0, 0],
    });
    let exact = evaluate(&message(json!({
        "loss": {"kalman_nll": system}, "gradient": true,
        "prediction": {"values": cells, "shape": [1, steps, 4]}, "target": {"values": series, "shape": [1, steps, 2]},
    })));
    let columns = ["a", "b", "c", "d"].iter().enumerate().map(|(place, name)| {
        numbers_named(name, &cells.iter().copied().skip(place).step_by(4).collect_vec())
    });
    let model = json!({
        "states": ["x", "y"], "transition": ["0.9 * x + 0.3 * y", "0.7 * y - 0.2 * x"],
        "observation": ["x + a", "x / 2 - y + b"], "observation_covariance": ["exp(c)", "exp(d)"],
        "process_covariance": ["0.04", "0.1", "0.1", "0.25"], "initial_mean": [1, -1], "initial_covariance": [2, 0],
        "inputs": {"columns": columns.collect_vec()}, "gradient": true,
    });
    let tolerances = GAUSSIAN.map(|method| (method, 1e-11)).into_iter().chain([("PARTICLE", 0.2)]);
    for (method, tolerance) in tolerances {
        let reply = answer(&by(method, &request(&model, json!({}), &series)));
        assert_close(&[reply.loss], &[exact.loss], 0.0, tolerance, method);
        assert_close(
            &values(&reply.input_gradient),
            &values(&exact.gradient),
            0.0,
            tolerance,
            method,
        );
    }
}

#[test]
fn a_million_steps_from_a_vague_start_with_a_precise_sensor_end_at_the_steady_covariance() {
    // With P - K S K', the first update leaves a variance of 0 or less.
    let (noise, jolt, steps) = (1e-6_f64, 1e-7, 1_000_000);
    let model = json!({
        "states": ["x", "v"], "transition": ["x + v", "v"], "observation": ["x"],
        "process_covariance": ["a^2 / 4", "a^2 / 2", "a^2 / 2", "a^2"], "observation_covariance": ["1e-12"],
        "initial_mean": [0, 0], "initial_covariance": [1e8, 1e8],
        "parameters": [{"name": "a", "value": jolt}], "covariances": true,
    });
    let series = normals(&mut seeded(2), steps).iter().map(|own| noise * own).collect_vec();
    // Kalata's (1984) gains of the alpha-beta filter.
    let index = jolt / noise;
    let root = (4.0 + index - (8.0 * index + index * index).sqrt()) / 4.0;
    let (alpha, beta) = (1.0 - root * root, 2.0 * (1.0 - root).powi(2));
    let steady = [alpha, beta, beta, beta * (alpha - beta / 2.0) / (1.0 - alpha)]
        .map(|own| own * noise * noise);
    for method in ["EXTENDED", "UNSCENTED"] {
        let covariances =
            values(&answer(&by(method, &request(&model, json!({}), &series))).covariances);
        let is_definite = |p: &[f64]| p[0] > 0.0 && p[1] == p[2] && p[0] * p[3] > p[1] * p[2];
        assert!(covariances.chunks(4).all(is_definite), "{method}");
        assert_close(&covariances[..1], &[noise * noise], 1e-9, 0.0, method);
        assert_close(&covariances[4 * steps - 4..], &steady, 1e-9, 0.0, method);
    }
}

#[test]
fn a_channel_that_is_always_missing_changes_nothing_whatever_its_equations_hold() {
    let (_, series) = walk(3, 30);
    let both = series.iter().flat_map(|&value| [f64::NAN, value]).collect_vec();
    let changes = json!({
        "observation": ["log(level - lost)", "level"], "observation_covariance": ["lost", "lost", "lost", "v"],
        "inputs": {"columns": [{"name": "lost", "numbers": {"values": vec!["NaN"; 30]}}]}, "gradient": true,
    });
    for method in GAUSSIAN.into_iter().chain(["PARTICLE"]) {
        let one = answer(&by(method, &request(&local_level(), json!({"gradient": true}), &series)));
        let two = answer(&by(method, &request(&local_level(), changes.clone(), &both)));
        assert_close(&[two.loss], &[one.loss], 1e-12, 0.0, method);
        assert_close(&values(&two.states), &values(&one.states), 0.0, 1e-11, method);
        assert_close(
            &values(&two.parameter_gradient),
            &values(&one.parameter_gradient),
            1e-9,
            0.0,
            method,
        );
        assert_eq!(values(&two.input_gradient), [0.0; 30]);
    }
}

#[test]
fn across_a_gap_the_variance_grows_by_the_process_noise() {
    let reply = answer(&request(&local_level(), json!({}), &[3.0, f64::NAN, f64::NAN]));
    assert_close(&values(&reply.states), &[1.5; 3], 1e-14, 0.0, "states");
    assert_close(
        &values(&reply.deviations),
        &[0.5, 0.75, 1.0].map(f64::sqrt),
        1e-14,
        0.0,
        "deviations",
    );
    assert_close(
        &values(&reply.outlier_scores),
        &[3.0 / 2_f64.sqrt(), 0.0, 0.0],
        1e-14,
        0.0,
        "scores",
    );
}

#[test]
fn with_delta_wild_observations_are_reported_and_hardly_move_the_states() {
    let (levels, clean) = walk(4, 200);
    let (mut series, wild) = (clean.clone(), (7..200).step_by(20).collect_vec());
    wild.iter().for_each(|&step| series[step as usize] += 1e3 * (-1_f64).powi(step / 20));
    let error = |reply: &pb::FilterResponse| {
        root_mean_square(izip!(values(&reply.states), &levels).map(|(found, level)| found - level))
    };
    let best = answer(&request(&local_level(), json!({}), &clean));
    assert!(best.outliers.is_empty());
    assert!(error(&answer(&request(&local_level(), json!({}), &series))) > 50.0 * error(&best));
    for method in GAUSSIAN.into_iter().chain(["PARTICLE"]) {
        let reply = answer(&by(method, &request(&local_level(), json!({"delta": 1.345}), &series)));
        assert_eq!(reply.outliers.iter().map(|&step| step as i32).collect_vec(), wild, "{method}");
        assert!(
            error(&reply) < 1.25 * error(&best),
            "{method}: {} for {}",
            error(&reply),
            error(&best)
        );
    }
}

#[test]
fn with_delta_the_loss_is_that_of_a_density() {
    // A step from the middle of each cell integrates the density to about its square.
    let (width, robust) = (0.05, json!({"delta": 1.0}));
    let losses = (-600..600).map(|cell| {
        answer(&request(&local_level(), robust.clone(), &[(f64::from(cell) + 0.5) * width])).loss
    });
    assert_close(
        &[losses.map(|loss| width * (-loss).exp()).sum()],
        &[1.0],
        1e-4,
        0.0,
        "the integral",
    );
}

#[test]
fn a_seed_repeats_the_draws_and_starved_particles_are_warned_of() {
    let (_, mut series) = walk(5, 20);
    let particles = |seed: u64, series: &[f64]| {
        answer(&request(
            &local_level(),
            json!({"method": "FILTER_METHOD_PARTICLE", "seed": seed}),
            series,
        ))
    };
    assert_eq!(particles(1, &series), particles(1, &series));
    assert_ne!(particles(1, &series).loss, particles(2, &series).loss);
    assert!(particles(1, &series).warnings.is_empty());
    series[19] += 100.0;
    let warning = &particles(1, &series).warnings[0];
    assert_eq!((&*warning.reason, &warning.rows[..]), ("FEW_PARTICLES", &[19][..]));
}

#[test]
fn a_faulty_request_is_refused_on_its_field() {
    use Reason::*;
    let column =
        |name: &str, rows: usize| json!({"columns": [numbers_named(name, &vec![1.0; rows])]});
    let parameters = |q: Value| json!({"parameters": [q, {"name": "v", "value": 1}]});
    let two = |covariance: Value| json!({"observation": ["level", "level"], "observation_covariance": covariance});
    for (changes, reason, field) in [
        (json!({"states": []}), MissingField, "states"),
        (json!({"states": ["q"]}), InvalidParameter, "parameters"),
        (json!({"transition": ["level", "level"]}), ShapeMismatch, "transition"),
        (json!({"transition": ["level +"]}), InvalidParameter, "transition[0]"),
        (json!({"transition": [" "]}), MissingField, "transition[0]"),
        (json!({"observation": ["sqrt(level)"]}), InvalidValue, "observation[0]"),
        (json!({"transition": ["level * 1e300"]}), Overflow, "series"),
        (json!({"process_covariance": ["q * level"]}), InvalidParameter, "process_covariance[0]"),
        (json!({"process_covariance": ["1"]}), InvalidParameter, "parameters"),
        (json!({"initial_covariance": [-1]}), InvalidParameter, "initial_covariance"),
        (json!({"initial_mean": ["NaN"]}), InvalidParameter, "initial_mean[0]"),
        (two(json!(["v", "v", "v"])), ShapeMismatch, "observation_covariance"),
        (two(json!(["v", "0.1", "0.2", "v"])), InvalidValue, "observation_covariance"),
        (two(json!(["v", "2", "2", "v"])), InvalidValue, "observation_covariance"),
        (two(json!(["v", "v", "v", "v"])), InvalidValue, "observation_covariance"),
        (
            json!({"observation_covariance": ["0 * v"], "method": "FILTER_METHOD_PARTICLE"}),
            InvalidValue,
            "observation_covariance",
        ),
        (json!({"inputs": column("u", 3)}), ShapeMismatch, "inputs"),
        (json!({"inputs": column("level", 4)}), InvalidParameter, "inputs"),
        (
            json!({"inputs": {"columns": [labels_named("u", ["a"; 4])]}, "transition": ["u"]}),
            InvalidValue,
            "inputs.u",
        ),
        (json!({"particles": 10}), InvalidParameter, "particles"),
        (json!({"seed": 1}), InvalidParameter, "seed"),
        (json!({"particles": 1, "method": "FILTER_METHOD_SAMPLED"}), InvalidParameter, "particles"),
        (json!({"vector": {"values": [1, 1, 1, 1], "shape": [4, 1]}}), InvalidParameter, "vector"),
        (json!({"vector": {"values": [1]}, "gradient": true}), ShapeMismatch, "vector"),
        (json!({"delta": 0}), InvalidParameter, "delta"),
        (
            parameters(json!({"name": "q", "value": 1, "lower": 0})),
            InvalidParameter,
            "parameters[0].lower",
        ),
        (
            parameters(json!({"name": "q", "value": 1, "upper": 1, "estimate": true})),
            InvalidParameter,
            "parameters[0].value",
        ),
        (
            parameters(json!({"name": "q", "estimate": true})),
            InvalidParameter,
            "parameters[0].value",
        ),
    ] {
        assert_refused(&request(&local_level(), changes, &[1.0, 2.0, 0.5, 1.0]), reason, field);
    }
    assert_refused(
        &request(&local_level(), json!({}), &[1.0, f64::INFINITY]),
        InvalidValue,
        "series[1][0]",
    );
    let gap = json!({"transition": ["level + u"], "inputs": {"columns": [{"name": "u", "numbers": {"values": ["NaN", 1, "NaN"]}}]}});
    let (_, message) = refusal(&request(&local_level(), gap, &[1.0; 3]));
    assert!(
        message.starts_with("transition[0] fails at step 2: \"u\" at position 9 is NaN"),
        "{message}"
    );
}
