//! A model to and from its message.

use prost::Message;

use super::enums::known;
use super::formula::encoding;
use super::inspect::PARSED_BYTES;
use super::pb;
use crate::error::{Error, Result};
use crate::fit::{
    Curve, Expr, Knots, Model, NoiseAt, QuantilePlane, Uncertainty, VarianceFunction,
};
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
            feature_names: model.feature_names,
            formula: model.formula.map(Into::into),
            needs_offset: model.needs_offset,
            knots: model.knots.map(|Knots { x, y }| pb::Knots { x, y }),
            uncertainty: model.uncertainty.map(Into::into),
            quantiles: (model.quantiles.into_iter())
                .map(|plane| pb::QuantilePlane {
                    tau: plane.tau,
                    intercept: plane.intercept,
                    coefficients: plane.coefficients,
                    uncertainty: plane.uncertainty.map(Into::into),
                })
                .collect(),
            curve: model.curve.map(|Curve { expression, parameters, noise }| pb::Curve {
                expression: expression.to_string(),
                parameters,
                noise: noise.map(|VarianceFunction { quiet, noisy }| pb::VarianceFunction {
                    quiet: Some(quiet.into()),
                    noisy: Some(noisy.into()),
                }),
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
        feature_names: model.feature_names,
        formula: model.formula.map(encoding).transpose()?,
        needs_offset: model.needs_offset,
        knots: model.knots.map(|pb::Knots { x, y }| Knots { x, y }),
        uncertainty: model.uncertainty.map(Into::into),
        quantiles: (model.quantiles.into_iter())
            .map(|plane| QuantilePlane {
                tau: plane.tau,
                intercept: plane.intercept,
                coefficients: plane.coefficients,
                uncertainty: plane.uncertainty.map(Into::into),
            })
            .collect(),
        curve: model.curve.map(curve).transpose()?,
    })
}

fn curve(pb::Curve { expression, parameters, noise }: pb::Curve) -> Result<Curve> {
    let expression =
        Expr::parse_curve(&expression).map_err(|error| error.moved_to("model.curve.expression"))?;
    Ok(Curve { expression, parameters, noise: noise.map(uneven_noise).transpose()? })
}

fn uneven_noise(
    pb::VarianceFunction { quiet, noisy }: pb::VarianceFunction,
) -> Result<VarianceFunction> {
    Ok(VarianceFunction {
        quiet: quiet.ok_or_else(|| Error::missing("model.curve.noise.quiet"))?.into(),
        noisy: noisy.ok_or_else(|| Error::missing("model.curve.noise.noisy"))?.into(),
    })
}

impl From<NoiseAt> for pb::NoiseAt {
    fn from(NoiseAt { response, deviation, degrees_of_freedom }: NoiseAt) -> Self {
        Self { response, deviation, degrees_of_freedom }
    }
}

impl From<pb::NoiseAt> for NoiseAt {
    fn from(pb::NoiseAt { response, deviation, degrees_of_freedom }: pb::NoiseAt) -> Self {
        Self { response, deviation, degrees_of_freedom }
    }
}

impl From<Uncertainty> for pb::Uncertainty {
    fn from(known: Uncertainty) -> Self {
        Self {
            center: known.center,
            root: known.root,
            degrees_of_freedom: known.degrees_of_freedom,
            error_center: known.error_center,
            error_scale: known.error_scale,
            error_degrees_of_freedom: known.error_degrees_of_freedom,
        }
    }
}

impl From<pb::Uncertainty> for Uncertainty {
    fn from(known: pb::Uncertainty) -> Self {
        Self {
            center: known.center,
            root: known.root,
            degrees_of_freedom: known.degrees_of_freedom,
            error_center: known.error_center,
            error_scale: known.error_scale,
            error_degrees_of_freedom: known.error_degrees_of_freedom,
        }
    }
}

impl pb::Model {
    /// About the memory that it takes once it is decoded.
    pub(super) fn decoded_bytes(&self) -> f64 {
        /// A name, with its variable and its term.
        const FEATURE_BYTES: usize = 512;
        let (mut parts, mut parsed) = (self.feature_names.len(), 0);
        if let Some(pb::FittedFormula { variables, terms, offsets, .. }) = &self.formula {
            parts = parts.max(variables.len() + terms.len()) + offsets.len();
            let expressions = variables.iter().filter_map(|variable| match &variable.argument {
                Some(pb::variable::Argument::Expression(text)) => Some(text),
                _ => None,
            });
            parsed = expressions.chain(offsets).map(String::len).sum();
        }
        if let Some(curve) = &self.curve {
            (parts, parsed) = (parts + curve.parameters.len(), parsed + curve.expression.len());
        }
        parts += self.quantiles.len();
        (2 * self.encoded_len() + FEATURE_BYTES * parts + PARSED_BYTES * parsed) as f64
    }
}
