//! Small, valid requests of every method, which between them have every string and list.

use lossd::api::{Call, descriptors, pb};
use lossd::numeric::Context;
use prost_reflect::DynamicMessage;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use crate::message;

const ROWS: usize = 24;

fn uniform(shape: &[usize], seed: u64) -> Value {
    let mut rng = rand::rngs::Xoshiro256PlusPlus::seed_from_u64(seed);
    let values: Vec<f64> = (0..shape.iter().product()).map(|_| rng.random()).collect();
    json!({"shape": shape, "values": values})
}

/// 0, 1 and so on up to `period`, again and again.
fn cyclic(count: usize, period: usize) -> Value {
    json!({"values": (0..count).map(|row| row % period).collect::<Vec<_>>()})
}

fn table() -> Value {
    let labels = |words: [&'static str; 2], run: usize| {
        (0..ROWS).map(|row| words[row / run % 2]).collect::<Vec<_>>()
    };
    json!({"columns": [
        {"name": "x", "numbers": uniform(&[ROWS], 1)},
        {"name": "t", "numbers": uniform(&[ROWS], 2)},
        {"name": "y", "numbers": uniform(&[ROWS], 3)},
        {"name": "g", "labels": {"values": labels(["no", "yes"], 1)}},
        {"name": "h", "labels": {"codes": cyclic(ROWS, 3), "levels": ["u", "v", "w"]}},
    ]})
}

fn with(mut request: Value, more: Value) -> Value {
    request.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    request
}

fn fits() -> Vec<Value> {
    let matrix = json!({"features": uniform(&[ROWS, 2], 1), "target": uniform(&[ROWS], 2)});
    let named = with(matrix.clone(), json!({"feature_names": ["x", "t"], "diagnostics": true}));
    let formula = |text: &str| json!({"table": table(), "formula": text});
    let lasso = |more| json!({"penalized": with(json!({"loss": {"squared_error": {}}}), more)});
    let taus: Vec<_> = (1..20).map(|step| f64::from(step) / 20.0).collect();
    let curve =
        json!({"curve": {"start": {"a": 1, "b": 1}, "lower": {"b": -9}, "upper": {"b": 9}}});
    let folds = json!({"fold": cyclic(ROWS, 3), "penalties": [0.1, 0.01]});
    vec![
        with(named.clone(), json!({"cluster": cyclic(ROWS, 8)})),
        with(named.clone(), json!({"quantile": {"taus": taus}})),
        with(named.clone(), lasso(json!({"cross_validation": {"folds": 3, "penalties": [0.1]}}))),
        with(matrix.clone(), lasso(json!({"cross_validation": folds}))),
        with(matrix, lasso(json!({"max_nonzero": 1}))),
        with(with(named, curve.clone()), json!({"formula": "y ~ a * exp(b * x) + t"})),
        with(formula("y ~ a * exp(b * x)"), curve),
        with(formula("y ~ x"), json!({"isotonic": {}})),
        formula("sqrt(y) ~ g + bs(x, df = 4) + offset(sin(t))"),
        with(formula("y ~ h + poly(x, 2) + ns(t, 2)"), json!({"m": {}})),
        with(formula("y ~ .:fourier(t, 1, 2) - t:fourier(t, 1, 2)"), lasso(json!({"l2": 1}))),
        with(formula("y ~ .^2"), lasso(json!({"l1": 0.1}))),
        with(formula("y ~ ."), json!({"quantile": {"taus": taus}})),
        with(formula("g ~ I(x) + factor(h)"), json!({"glm": {"family": "FAMILY_BINOMIAL"}})),
        with(
            formula("y ~ x + g + (1 | h)"),
            json!({"bayes": {"family": "FAMILY_STUDENT", "chains": 2, "draws": 10, "warmup": 20}, "diagnostics": true}),
        ),
    ]
}

fn losses() -> Vec<Value> {
    let pair =
        |shape: &[usize]| json!({"prediction": uniform(shape, 1), "target": uniform(shape, 2)});
    let classes = json!({"prediction": uniform(&[6, 3], 1), "target": cyclic(6, 3)});
    let model = json!({
        "transition": [1], "observation": [1], "process_covariance": [1],
        "initial_mean": [0], "initial_covariance": [1],
    });
    let terms = json!([{"loss": {"huber": {}}}, {"loss": {"cosine": {}}}]);
    let sequences = json!({"prediction": uniform(&[2, 5, 3], 1), "target": {"shape": [2, 2], "values": [1, 2, 2, 1]}});
    [
        with(pair(&[6]), json!({"loss": {"huber": {}}, "group": cyclic(6, 2)})),
        with(pair(&[6, 2]), json!({"loss": {"weighted_sum": {"terms": terms}}})),
        with(pair(&[6]), json!({"loss": {"expression": {"text": "softplus(a * r)", "parameters": {"a": 2}}}, "hessian": "HESSIAN_DIAGONAL"})),
        with(pair(&[6, 2]), json!({"loss": {"expression": {"text": "tanh(a * u) - b * v", "predictions": ["a", "b"], "targets": ["u", "v"]}}, "hessian": "HESSIAN_BLOCK"})),
        with(pair(&[6, 2]), json!({"loss": {"binary_cross_entropy": {"class_positive_weight": [1, 2]}}})),
        with(pair(&[2, 5, 1]), json!({"loss": {"soft_dtw": {}}})),
        with(pair(&[2, 5, 1]), json!({"loss": {"kalman_nll": model}, "prediction": uniform(&[2, 5, 2], 1)})),
        with(classes.clone(), json!({"loss": {"cross_entropy": {"class_weight": [1, 2, 3]}}, "hessian": "HESSIAN_BLOCK"})),
        with(classes, json!({"loss": {"infogain": {"matrix": vec![1; 9]}}})),
        with(sequences, json!({"loss": {"ctc": {}}})),
    ]
    .map(|request| with(request, json!({"gradient": true})))
    .into()
}

fn others() -> Vec<(&'static str, Value)> {
    let (rows, huber) = (uniform(&[ROWS], 1), json!({"huber": {}}));
    let system = json!({
        "transition": [1], "observation": [1], "process_covariance": [1],
        "initial_mean": [0], "initial_covariance": [1], "observation_variance": [1],
    });
    let cells = json!({
        "shape": [5, 6], "rows": cyclic(ROWS, 5), "columns": cyclic(ROWS, 6), "values": rows,
        "query_rows": cyclic(2, 5), "query_columns": cyclic(2, 6),
    });
    let state: Value = serde_json::from_str(include_str!("../data/watch-state-1.json")).unwrap();
    let data = json!({"data": uniform(&[ROWS, 2], 1)});
    let equations = json!({
        "series": rows, "states": ["x", "v"], "transition": ["x + v * dt", "v - sin(x) * dt"],
        "observation": ["x"], "process_covariance": ["0.1", "q"], "observation_covariance": ["0.1"],
        "initial_mean": [0, 0], "initial_covariance": [1, 1], "gradient": true, "covariances": true,
        "parameters": [{"name": "q", "value": 0.1}], "inputs": {"columns": [{"name": "dt", "numbers": rows}]},
    });
    let estimated =
        json!({"delta": 2, "parameters": [{"name": "q", "value": 0.1, "estimate": true}]});
    vec![
        ("Boost", json!({"loss": huber, "prediction": rows, "target": uniform(&[ROWS], 2)})),
        ("Proximal", json!({"loss": huber, "point": rows, "target": rows, "step": 1})),
        (
            "LinearObjective",
            json!({"loss": huber, "features": uniform(&[ROWS, 2], 2), "target": rows, "model": {"coefficients": [1, 2]}}),
        ),
        ("Smooth", json!({"series": rows, "seasons": [{"period": 6.5}], "horizon": 2})),
        ("Smooth", json!({"series": rows, "system": system})),
        ("Watch", json!({"series": rows, "time": rows, "seasons": [{"period": 0.2}]})),
        ("Watch", json!({"series": rows, "state": state})),
        ("Filter", with(equations.clone(), json!({"method": "FILTER_METHOD_EXTENDED"}))),
        (
            "Filter",
            with(equations.clone(), json!({"method": "FILTER_METHOD_SAMPLED", "particles": 9})),
        ),
        (
            "Filter",
            with(equations.clone(), json!({"method": "FILTER_METHOD_PARTICLE", "particles": 9})),
        ),
        ("Filter", with(equations, estimated)),
        ("Complete", with(cells.clone(), json!({"penalty": 0.5, "delta": 1}))),
        ("Complete", cells),
        ("Barycenter", json!({"series": [uniform(&[6, 1], 1), uniform(&[5, 1], 2)]})),
        ("Center", with(data.clone(), json!({"l1": 0.1}))),
        ("Center", with(data, json!({"geometric_median": true}))),
    ]
}

pub fn all() -> Vec<DynamicMessage> {
    let dynamic = |method: &str| {
        descriptors().get_message_by_name(&format!("lossd.v1.{method}Request")).unwrap()
    };
    let predictions = fits().into_iter().map(|request| {
        let request: pb::FitRequest = message(request);
        let model = request.answer(&Context::default()).unwrap().model;
        let pb::FitRequest { features, table, .. } = request;
        let mut own = DynamicMessage::new(dynamic("Predict"));
        own.transcode_from(&pb::PredictRequest { model, features, table, ..Default::default() })
            .unwrap();
        own
    });
    let fits = fits().into_iter().map(|request| ("Fit", request));
    let written =
        fits.chain(losses().into_iter().map(|request| ("Evaluate", request))).chain(others());
    let written =
        written.map(|(method, json)| DynamicMessage::deserialize(dynamic(method), json).unwrap());
    written.chain(predictions).collect()
}
