//! Written losses. The reference cases and the property suite cover them too.

mod catalogue;
mod optimising;
mod random;

use itertools::Itertools;
use lossd::Reason;
use lossd::fit::Formula;
use lossd::grpc::{Call, pb};
use lossd::numeric::Context;
use serde_json::{Value, json};

use crate::support::*;

fn written(text: &str) -> Value {
    json!({"expression": {"text": text}})
}

/// Asks for each sample's value, slope and curvature.
fn request(loss: &Value, prediction: &[f64], target: &[f64]) -> pb::EvaluateRequest {
    let options = json!({"loss": loss, "reduction": "REDUCTION_NONE", "gradient": true, "hessian": "HESSIAN_DIAGONAL"});
    pb::EvaluateRequest {
        prediction: column(prediction),
        target: column(target),
        ..message(options)
    }
}

fn jets(request: &pb::EvaluateRequest) -> [Vec<f64>; 3] {
    let reply = evaluate(request);
    [&reply.losses, &reply.gradient, &reply.hessian].map(values)
}

#[track_caller]
fn refusal<C: Call>(request: &C) -> (Reason, String) {
    let error = request.answer(&Context::default()).err().expect("it was taken");
    (error.reason(), error.to_string())
}

#[test]
fn a_refusal_gives_the_position_and_the_nearest_name() {
    for (loss, said) in [
        (
            json!({"text": "delta * r^2 / detla", "parameters": {"delta": 1}}),
            "text has \"detla\" at position 15, which is no parameter, prediction or target; did you mean delta?",
        ),
        (
            json!({"text": "r + softpuls(r)"}),
            "at position 5, which is no known function; did you mean softplus?",
        ),
        (json!({"text": "r^2", "predictions": ["mu"]}), "there are mu, y"),
        (json!({"text": "0 < r < 1"}), "at position 7, after another comparison"),
        (json!({"text": "ifelse(r > 0, r)"}), "ifelse takes three unnamed arguments"),
        (
            json!({"text": "r^2", "parameters": {"a": 1, "b": 2, "c": 3}}),
            "parameters has \"a\", which the text does not use",
        ),
        (
            json!({"text": "f * y", "parameters": {"y": 1}}),
            "parameters has the name \"y\", which is taken",
        ),
        (
            json!({"text": "a * y", "predictions": ["a", "a"]}),
            "predictions has the name \"a\", which is taken",
        ),
        (json!({"text": "y^2"}), "text does not use the prediction"),
        (json!({"text": ""}), "text is required"),
        (json!({"text": vec!["r"; 3000].join("+")}), "the limit is 4096"),
        (
            json!({"text": format!("{}r{}", "(".repeat(99), ")".repeat(99))}),
            "nested more than 50 deep",
        ),
    ] {
        let (_, problem) = refusal(&request(&json!({"expression": loss}), &[1.0], &[0.0]));
        assert!(problem.starts_with("loss.expression.") && problem.contains(said), "{problem}");
    }
}

#[test]
fn an_unknown_function_is_answered_with_all_those_that_its_text_may_call() {
    let (_, of_loss) = refusal(&request(&written("hypergeometric(r)"), &[1.0], &[0.0]));
    assert!(of_loss.contains("softplus") && !of_loss.contains("relevel"), "{of_loss}");
    let (_, of_near_miss) = refusal(&request(&written("polly(r)"), &[1.0], &[0.0]));
    assert!(!of_near_miss.contains("poly"), "{of_near_miss}");
    let of_formula = Formula::parse("y ~ hypergeometric(x)").unwrap_err().to_string();
    assert!(of_formula.contains("relevel") && of_formula.contains("peak"), "{of_formula}");
}

#[test]
fn a_value_outside_a_domain_is_refused_even_where_a_comparison_would_hide_it() {
    let in_a_sum = json!({"weighted_sum": {"terms": [{"loss": written("log(f)")}]}});
    let of_rows = json!({"expression": {"text": "log(a)", "predictions": ["a"]}});
    let hidden = [
        "max(0, log(f))",
        "ifelse(log(f) > 0, f, 1)",
        "log(f)^0 + f",
        "ifelse(f > 9, sqrt(-9), log(f))",
    ];
    for loss in hidden.map(written).into_iter().chain([in_a_sum, of_rows]) {
        let (reason, problem) = refusal(&request(&loss, &[1.0, 2.0, -3.0], &[0.0; 3]));
        let is_named = problem.starts_with("prediction[2]")
            && problem.contains("argument -3, and log takes numbers above 0");
        assert!(reason == Reason::InvalidValue && is_named, "{problem}");
    }
}

#[test]
fn a_dropped_sample_may_lie_outside_the_domain() {
    let dropped = pb::EvaluateRequest {
        weight: column(&[2.0, 0.0]),
        ..request(&written("log(f)"), &[1.0, -3.0], &[0.0; 2])
    };
    assert_eq!(jets(&dropped), [[0.0, 0.0], [2.0, 0.0], [-2.0, 0.0]]);
}

#[test]
fn ties_and_kinks_follow_the_conventions() {
    for (text, want) in [
        ("abs(r)", [0.0, 0.0, 0.0]),
        ("abs(r)^2", [0.0, 0.0, 2.0]),
        ("abs(r)^1.5", [0.0, 0.0, 0.0]),
        ("max(2 * r, 3 * r)", [0.0, 2.0, 0.0]),
        ("min(3 * r, 2 * r, r)", [0.0, 3.0, 0.0]),
        ("ifelse(r == 0, r, sqrt(r - 1))", [0.0, 1.0, 0.0]),
        ("logaddexp(r, 0) - log(2)", [0.0, 0.5, 0.25]),
    ] {
        assert_close(
            &jets(&request(&written(text), &[1.0], &[1.0])).concat(),
            &want,
            0.0,
            1e-15,
            text,
        );
    }
}

#[test]
fn the_special_functions_match_known_values() {
    use std::f64::consts::{LN_2, PI};
    const EULER: f64 = 0.577_215_664_901_532_9;
    // From Abramowitz and Stegun's closed forms. At -1/2 they follow by the recurrences.
    for (at, want) in [
        (1.0, [0.0, -EULER, PI * PI / 6.0]),
        (0.5, [PI.ln() / 2.0, -EULER - 2.0 * LN_2, PI * PI / 2.0]),
        (-0.5, [(4.0 * PI).ln() / 2.0, 2.0 - EULER - 2.0 * LN_2, PI * PI / 2.0 + 4.0]),
    ] {
        assert_close(
            &jets(&request(&written("lgamma(f)"), &[at], &[0.0])).concat(),
            &want,
            1e-14,
            1e-15,
            at,
        );
    }
    // The two are computed in different ways on either side of -5.
    let scores = (-120..=30).map(|tenth| f64::from(tenth) / 10.0).collect_vec();
    let [ours, plain] = ["log_pnorm(f)", "log(pnorm(f))"]
        .map(|text| jets(&request(&written(text), &scores, &scores)).concat());
    assert_close(&ours, &plain, 1e-10, 0.0, "log_pnorm");
}

#[test]
fn items_of_a_batch_keep_their_own_losses() {
    let scaled =
        |factor: f64| json!({"expression": {"text": "a * r", "parameters": {"a": factor}}});
    let requests =
        [2.0, 2.0, 3.0, 2.0].map(|factor| request(&scaled(factor), &[1.0], &[0.0])).into();
    let reply = pb::EvaluateBatchRequest { requests }.answer(&Context::default()).unwrap();
    let losses = reply.results.iter().map(|result| match &result.outcome {
        Some(pb::evaluate_result::Outcome::Response(reply)) => values(&reply.losses)[0],
        other => panic!("{other:?}"),
    });
    assert_eq!(losses.collect_vec(), [2.0, 2.0, 3.0, 2.0]);
}

#[test]
fn formulas_and_curves_have_the_same_functions() {
    let x = (0..40).map(|row| f64::from(row) / 4.0).collect_vec();
    let y =
        x.iter().map(|x| 1.0 + 2.0 * f64::from(*x > 3.0) + 0.5 * (x - 6.0).max(0.0)).collect_vec();
    let columns = [numbers_named("x", &x), numbers_named("y", &y)];
    let reply = fit(&formula_request("y ~ I(x > 3) + max(x - 6, 0)", &columns));
    assert_close(&parameters(&reply), &[1.0, 2.0, 0.5], 1e-9, 0.0, "terms");
    assert!(refusal(&formula_request("y ~ x > 3", &columns)).1.contains("write it in parentheses"));

    let y = x.iter().map(|x| 3.0 * (0.4 * x).tanh()).collect_vec();
    let curve = pb::FitRequest {
        estimator: Some(pb::fit_request::Estimator::Curve(message(
            json!({"start": {"a": 1, "b": 1}}),
        ))),
        ..formula_request("y ~ a * tanh(b * x)", &[numbers_named("x", &x), numbers_named("y", &y)])
    };
    assert_close(&fit(&curve).model.unwrap().coefficients, &[3.0, 0.4], 1e-8, 0.0, "curve");
}
