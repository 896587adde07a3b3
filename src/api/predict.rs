//! `Predict`.

use super::call::{Answer, Call, Job};
use super::model::model;
use super::pb;
use super::tensor::{Form, decoded_bytes, optional};
use crate::error::Result;
use crate::fit::{Interval, Prediction, Query};

const DEFAULT_LEVEL: f64 = 0.95;

impl Call for pb::PredictRequest {
    type Reply = pb::PredictResponse;

    fn prepare(self) -> Result<Job<Self::Reply>> {
        let form = Form::of(&self.features);
        let decoded = decoded_bytes([&self.features, &self.precision]);
        let model = model(self.model)?;
        let query = Query {
            features: optional("features", self.features)?,
            precision: optional("precision", self.precision)?,
            level: (!self.no_intervals).then_some(self.level.unwrap_or(DEFAULT_LEVEL)),
        };
        let cost = model.cost(&query);
        // The results are encoded into a copy.
        Ok(Job::new(cost.plus_bytes(decoded + cost.bytes), move |context| {
            Ok(Answer::new(encode(model.predict(&query, context)?, form), []))
        }))
    }
}

fn encode(result: Prediction, form: Form) -> pb::PredictResponse {
    let interval = |Interval { lower, upper }| pb::Interval {
        lower: Some(form.column(lower)),
        upper: Some(form.column(upper)),
    };
    pb::PredictResponse {
        score: Some(form.column(result.score)),
        response: Some(form.column(result.response)),
        confidence: result.confidence.map(interval),
        prediction: result.prediction.map(interval),
    }
}
