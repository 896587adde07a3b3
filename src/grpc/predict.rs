//! `Predict`.

use super::call::{Call, with_copies};
use super::model::model;
use super::pb;
use super::tensor::{Form, optional};
use crate::error::Result;
use crate::fit::{Interval, Query};
use crate::numeric::{Context, Cost};

impl Call for pb::PredictRequest {
    type Reply = pb::PredictResponse;

    fn cost(&self) -> Result<Cost> {
        Ok(with_copies(
            model(&self.model)?.cost(&self.query()?),
            [&self.features, &self.precision],
            true,
        ))
    }

    fn answer(&self, context: &Context) -> Result<Self::Reply> {
        let (result, form) =
            (model(&self.model)?.predict(&self.query()?, context)?, Form::of(&self.features));
        let interval = |Interval { lower, upper }| pb::Interval {
            lower: Some(form.column(lower)),
            upper: Some(form.column(upper)),
        };
        Ok(pb::PredictResponse {
            score: Some(form.column(result.score)),
            response: Some(form.column(result.response)),
            confidence: result.confidence.map(interval),
            prediction: result.prediction.map(interval),
        })
    }
}

impl pb::PredictRequest {
    fn query(&self) -> Result<Query<'_>> {
        Ok(Query {
            features: optional("features", &self.features)?,
            precision: optional("precision", &self.precision)?,
            level: (!self.no_intervals).then_some(self.level.unwrap_or(0.95)),
        })
    }
}
