//! Valid random batches for every loss that the descriptor lists.

use lossd::grpc::{catalogue, pb};
use rand::RngExt;
use serde_json::{Map, Value, json};

use crate::support::*;

const CLASSES: usize = 4;

/// One loss with one choice of parameters.
pub struct Case {
    pub description: &'static pb::LossDescription,
    pub parameters: Map<String, Value>,
}

/// Each loss at its defaults, then with every parameter moved, with its flags off and on.
pub fn every_case() -> Vec<Case> {
    let mut cases = Vec::new();
    for description in catalogue() {
        cases.push(Case::at_defaults(description));
        for (factor, flag) in
            [(0.75, false), (1.25, true)].into_iter().filter(|_| !description.parameters.is_empty())
        {
            let moved = description.parameters.iter().map(|parameter| {
                let value = match (
                    parameter.name.as_str(),
                    serde_json::from_str(&parameter.default_value),
                ) {
                    // These are limited by other parameters, or by the shapes.
                    ("from_log_probabilities", _) => json!(!flag),
                    ("class_axis", _) => json!(if flag { -1 } else { 1 }),
                    ("class_positive_weight", _) => json!([]),
                    ("blank", _) => json!(if flag { 0 } else { CLASSES }),
                    (_, Ok(Value::Bool(_))) => json!(flag),
                    (_, Ok(Value::Number(default))) if default.as_f64() != Some(0.0) => {
                        json!(default.as_f64().unwrap() * factor)
                    }
                    (name, _) if description.name == "kalman_nll" => {
                        kalman_model(factor)[name].clone()
                    }
                    ("class_weight", _) => list(CLASSES, factor),
                    ("matrix" | "transition", _) => list(CLASSES * CLASSES, factor),
                    ("ignore_index", _) => {
                        if flag {
                            Value::Null
                        } else {
                            json!(1)
                        }
                    }
                    ("text", _) if flag => json!("s + log1p(((y - mu) * exp(-s))^2 / nu)"),
                    ("text", _) => json!("softplus(nu * r) + tanh(f)"),
                    ("parameters", _) => json!({"nu": 3.0 * factor}),
                    ("predictions", _) if flag => json!(["mu", "s"]),
                    ("predictions" | "targets", _) => json!([]),
                    ("terms", _) if flag => {
                        json!([{"weight": 0.7, "loss": {"huber": {}}}, {"loss": {"cauchy": {}}}])
                    }
                    ("terms", _) => {
                        json!([{"weight": 0.7, "loss": {"cosine": {}}}, {"loss": {"soft_dtw": {}}}])
                    }
                    _ => json!(0.25 * factor),
                };
                (parameter.name.clone(), value)
            });
            cases.push(Case { description, parameters: moved.collect() });
        }
    }
    let others = [
        ("binary_cross_entropy", json!({"class_positive_weight": [2.5], "label_smoothing": 0.1})),
        ("cross_entropy", json!({"label_smoothing": 0.2, "class_weight": list(CLASSES, 1.0)})),
        ("triplet", json!({"swap": true, "eps": 0.1})),
    ];
    cases.extend(others.map(|(name, parameters)| Case {
        description: catalogue().iter().find(|loss| loss.name == name).unwrap(),
        parameters: parameters.as_object().unwrap().clone(),
    }));
    cases
}

/// Two states, seen through two channels.
fn kalman_model(factor: f64) -> Value {
    json!({
        "transition": [0.9, 0.3 * factor, -0.2, 0.7],
        "observation": [1, 0.5, -0.4 * factor, 1],
        "process_covariance": [0.5 * factor, 0.1, 0.1, 0.3],
        "initial_mean": [0.5, -factor],
        "initial_covariance": [2, 0.3, 0.3, factor],
    })
}

fn list(length: usize, factor: f64) -> Value {
    (0..length).map(|index| factor * (1.0 + (index * 7 % 5) as f64) / 4.0).collect()
}

impl std::fmt::Display for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.description.name, json!(self.parameters))
    }
}

#[derive(Clone, Copy)]
enum Range {
    Any,
    Positive,
    Negative,
    Probability,
    Label,
    Class,
    /// Any class but the first.
    Letter,
    Box,
    /// A time that often ties, and whether there was an event.
    Outcome,
}

/// The shape of one sample and the range of its elements.
type Sample = (Vec<usize>, Range);

impl Case {
    /// With no parameter set but those that are required.
    pub fn at_defaults(description: &'static pb::LossDescription) -> Self {
        let required = match description.name.as_str() {
            "kalman_nll" => kalman_model(1.0),
            "expression" => json!({"text": "log1p(r^2)"}),
            "infogain" => json!({"matrix": list(CLASSES * CLASSES, 1.0)}),
            "weighted_sum" => {
                json!({"terms": [{"weight": 2, "loss": {"cosine": {}}}, {"weight": 0.3, "loss": {"log_cosh": {}}}]})
            }
            _ => json!({}),
        };
        Self { description, parameters: required.as_object().unwrap().clone() }
    }

    pub fn is_at_defaults(&self) -> bool {
        self.parameters == Self::at_defaults(self.description).parameters
    }

    /// Whether a flag is on, or a list is not empty.
    pub fn has(&self, parameter: &str) -> bool {
        self.parameters
            .get(parameter)
            .is_some_and(|value| ![json!(false), json!([])].contains(value))
    }

    pub fn loss(&self) -> Option<pb::Loss> {
        Some(message(json!({ &self.description.name: self.parameters })))
    }

    /// For the prediction and any target.
    fn recipe(&self) -> (Sample, Option<Sample>) {
        use Range::*;
        let (description, flag) = (self.description, self.has("from_probabilities"));
        let scores = if flag {
            Probability
        } else if self.has("from_log_probabilities") {
            Negative
        } else {
            Any
        };
        let (prediction, target): ((&[usize], _), (&[usize], _)) = match description.name.as_str() {
            "poisson" if self.has("from_rates") => ((&[], Positive), (&[], Positive)),
            _ if description.family.starts_with("Pointwise") => {
                let range_of = |text: &str| match text.split(' ').next() {
                    Some("labels") => Label,
                    Some("above" | "at") => Positive,
                    _ => scores,
                };
                ((&[], range_of(&description.prediction)), (&[], range_of(&description.target)))
            }
            "cross_entropy" if flag => ((&[CLASSES], scores), (&[CLASSES], Probability)),
            "cross_entropy" | "softmax_focal" | "infogain" | "crammer_singer"
            | "weston_watkins" => ((&[CLASSES], scores), (&[], Class)),
            "kl_divergence" => ((&[CLASSES], scores), (&[CLASSES], Probability)),
            "multilabel_hinge" if self.has("class_lists") => ((&[7], Any), (&[7], Class)),
            "multilabel_hinge" | "lovasz_hinge" => ((&[7], Any), (&[7], Label)),
            "weighted_sum" if self.parameters["terms"][0]["loss"]["huber"].is_object() => {
                ((&[], Any), (&[], Any))
            }
            "expression" if self.has("predictions") => ((&[2], Any), (&[], Any)),
            "expression" => ((&[], Any), (&[], Any)),
            "cosine" | "weighted_sum" => ((&[5], Any), (&[5], Any)),
            "margin_ranking" => ((&[2], Any), (&[], Label)),
            "contrastive" => ((&[2, 3], Probability), (&[], Label)),
            "triplet" => return ((vec![3, 9], Any), None),
            "hinge_embedding" => ((&[], Any), (&[], Label)),
            "cosine_embedding" => ((&[2, 3], Any), (&[], Label)),
            "info_nce" if self.is_at_defaults() => return ((vec![4, 3], Any), None),
            "info_nce" => return ((vec![2, 3, 3], Any), None),
            "gaussian_nll" if self.has("multivariate") => ((&[2, 3], Positive), (&[3], Any)),
            "gaussian_nll" => ((&[2], Positive), (&[], Any)),
            "cox" => ((&[7], Any), (&[7, 2], Outcome)),
            "ctc" => ((&[5, CLASSES + 1], Any), (&[2], Letter)),
            "listwise_softmax" => ((&[CLASSES], Any), (&[CLASSES], Class)),
            "dice" | "tversky" => ((&[2, 3], Probability), (&[2, 3], Label)),
            "lovasz_softmax" => ((&[CLASSES, 3], Probability), (&[3], Class)),
            "iou" | "giou" | "diou" | "ciou" => ((&[4], Any), (&[4], Box)),
            "soft_dtw" => ((&[5, 2], Any), (&[3, 2], Any)),
            "kalman_nll" => ((&[3, 4], Any), (&[3, 2], Any)),
            "structured_hinge" => ((&[3, CLASSES], Any), (&[3], Class)),
            other => panic!("say here what shapes and values {other} takes"),
        };
        ((prediction.0.to_vec(), prediction.1), Some((target.0.to_vec(), target.1)))
    }

    /// Weighted samples that ask for everything. Each number is exact in float32.
    pub fn batch(&self, rng: &mut Rng, samples: usize) -> pb::EvaluateRequest {
        let mut draw = |(axes, range): (Vec<usize>, Range)| {
            let shape = [&[samples][..], &axes].concat();
            let values = (0..shape.iter().product()).map(|index: usize| match range {
                Range::Any => rng.random_range(-5.0..5.0),
                Range::Positive => rng.random_range(0.1..4.0),
                Range::Negative => rng.random_range(-4.0..-0.1),
                Range::Probability => rng.random_range(0.05..0.95),
                Range::Label => rng.random_range(0..2).into(),
                Range::Class => rng.random_range(0..CLASSES) as f64,
                Range::Letter => rng.random_range(1..CLASSES) as f64,
                Range::Outcome => {
                    rng.random_range(0..if index.is_multiple_of(2) { 4 } else { 2 }).into()
                }
                Range::Box => rng.random_range(0.1..4.0) * if index % 4 < 2 { -1.0 } else { 1.0 },
            });
            pb::Tensor::listed(&shape, values.map(|x: f64| (x as f32).into()).collect())
        };
        let (prediction, target) = self.recipe();
        pb::EvaluateRequest {
            loss: self.loss(),
            prediction: Some(draw(prediction)),
            target: target.map(&mut draw),
            weight: Some(draw((Vec::new(), Range::Positive))),
            reduction: pb::Reduction::None.into(),
            gradient: true,
            hessian: pb::Hessian::Diagonal.into(),
            ..Default::default()
        }
    }
}

/// The request with only the given samples, in the given order.
pub fn select(request: &pb::EvaluateRequest, samples: &[usize]) -> pb::EvaluateRequest {
    let mut request = request.clone();
    for tensor in
        [&mut request.prediction, &mut request.target, &mut request.weight].into_iter().flatten()
    {
        let width = tensor.values.len() / tensor.shape[0] as usize;
        tensor.values = samples
            .iter()
            .flat_map(|&sample| &tensor.values[sample * width..][..width])
            .copied()
            .collect();
        tensor.shape[0] = samples.len() as u32;
    }
    request
}
