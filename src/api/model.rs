//! A model to and from its message.

use super::enums::known;
use super::pb;
use crate::error::{Error, Result};
use crate::fit::{Knots, Model, Uncertainty};
use crate::loss::Link;

impl From<Link> for pb::Link {
    fn from(link: Link) -> Self {
        match link {
            Link::Identity => Self::Unspecified,
            Link::Log => Self::Log,
            Link::Logit => Self::Logit,
            Link::HalfLogit => Self::HalfLogit,
        }
    }
}

impl From<Model> for pb::Model {
    fn from(model: Model) -> Self {
        Self {
            intercept: model.intercept,
            coefficients: model.coefficients,
            link: pb::Link::from(model.link).into(),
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

pub(super) fn model(message: Option<pb::Model>) -> Result<Model> {
    let model = message.ok_or_else(|| Error::missing("model"))?;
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
