//! Valid random batches for every loss that the descriptor lists.

use lossd::grpc::{catalogue, pb};
use rand::RngExt;
use serde_json::{Map, Value, json};

use crate::support::*;

/// One loss with one choice of parameters.
pub struct Case {
    pub description: &'static pb::LossDescription,
    pub parameters: Map<String, Value>,
}

/// Each loss at its defaults, then with every parameter moved, with its flags off and on.
pub fn every_case() -> Vec<Case> {
    let mut cases = Vec::new();
    for description in catalogue() {
        cases.push(Case { description, parameters: Map::new() });
        if description.parameters.is_empty() {
            continue;
        }
        for (factor, flag) in [(0.75, false), (1.25, true)] {
            let moved = description.parameters.iter().map(|parameter| {
                let value = match serde_json::from_str(&parameter.default_value) {
                    Ok(Value::Bool(_)) => json!(flag),
                    Ok(Value::Number(default)) if default.as_f64() != Some(0.0) => {
                        json!(default.as_f64().unwrap() * factor)
                    }
                    _ => json!(0.25 * factor),
                };
                (parameter.name.clone(), value)
            });
            cases.push(Case { description, parameters: moved.collect() });
        }
    }
    cases
}

impl std::fmt::Display for Case {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {:?}", self.description.name, self.parameters)
    }
}

impl Case {
    pub fn loss(&self) -> Option<pb::Loss> {
        Some(message(json!({ &self.description.name: self.parameters })))
    }

    /// Weighted samples that ask for everything. Each number is exact in float32.
    pub fn batch(&self, rng: &mut Rng, samples: usize) -> pb::EvaluateRequest {
        let mut draw = |range: &str| {
            let values = (0..samples).map(|_| match range {
                "labels" => rng.random_range(0..2).into(),
                "probabilities" => rng.random_range(0.05..0.95),
                "positive" => rng.random_range(0.1..4.0),
                _ => rng.random_range(-5.0..5.0),
            });
            column(&values.map(|x: f64| (x as f32).into()).collect::<Vec<f64>>())
        };
        let range_of = |text: &str| match text {
            _ if text.contains("`from_probabilities`")
                && self.parameters.get("from_probabilities") == Some(&json!(true)) =>
            {
                "probabilities"
            }
            _ if text.starts_with("labels") => "labels",
            _ if text.starts_with("above") || text.starts_with("at least") => "positive",
            _ => "any",
        };
        pb::EvaluateRequest {
            loss: self.loss(),
            prediction: draw(range_of(&self.description.prediction)),
            target: draw(range_of(&self.description.target)),
            weight: draw("positive"),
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
