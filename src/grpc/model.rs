//! A model to and from its message, and `Predict`.

use super::call::{Call, with_copies};
use super::tensor::{Form, optional};
use super::{known, pb};
use crate::error::{Error, Result};
use crate::fit::{Interval, Knots, Model, Query, Uncertainty};
use crate::loss::Link;
use crate::numeric::{Context, Cost};

impl From<Model> for pb::Model {
    fn from(model: Model) -> Self {
        let link = match model.link {
            Link::Identity => pb::Link::Unspecified,
            Link::Log => pb::Link::Log,
            Link::Logit => pb::Link::Logit,
            Link::HalfLogit => pb::Link::HalfLogit,
        };
        Self {
            intercept: model.intercept,
            coefficients: model.coefficients,
            link: link.into(),
            knots: model.knots.map(|Knots { x, y }| pb::Knots { x, y }),
            uncertainty: model.uncertainty.map(|known| pb::Uncertainty {
                center: known.center,
                root: known.root,
                degrees_of_freedom: known.degrees_of_freedom,
                error_center: known.error_center,
                error_scale: known.error_scale,
                error_degrees_of_freedom: known.error_degrees_of_freedom,
            }),
        }
    }
}

pub(super) fn model(message: &Option<pb::Model>) -> Result<Model> {
    let model = message.clone().ok_or_else(|| Error::missing("model"))?;
    Ok(Model {
        intercept: model.intercept,
        coefficients: model.coefficients,
        link: match known("model.link", "Link", model.link)? {
            pb::Link::Unspecified => Link::Identity,
            pb::Link::Log => Link::Log,
            pb::Link::Logit => Link::Logit,
            pb::Link::HalfLogit => Link::HalfLogit,
        },
        knots: model.knots.map(|pb::Knots { x, y }| Knots { x, y }),
        uncertainty: model.uncertainty.map(|known| Uncertainty {
            center: known.center,
            root: known.root,
            degrees_of_freedom: known.degrees_of_freedom,
            error_center: known.error_center,
            error_scale: known.error_scale,
            error_degrees_of_freedom: known.error_degrees_of_freedom,
        }),
    })
}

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
