//! A model to and from its message.

use itertools::Itertools;
use prost::Message;

use super::enums::known;
use super::formula::{ExpressionReader, encoding};
use super::groups::group_effects;
use super::inspect::PARSED_BYTES;
use super::pb;
use crate::error::{Error, Reason, Result, refuse_if};
use crate::fit::{
    ClassPlane, Classes, Curve, Expr, Knots, Model, ModelKind, NoiseAt, Posterior, QuantilePlane,
    Uncertainty, VarianceFunction,
};
use crate::loss::Link;

impl From<Link> for pb::Link {
    fn from(link: Link) -> Self {
        match link {
            Link::Identity => Self::Unspecified,
            Link::Log => Self::Log,
            Link::Logit => Self::Logit,
            Link::HalfLogit => Self::HalfLogit,
            Link::Probit => Self::Probit,
        }
    }
}

impl From<Model> for pb::Model {
    fn from(model: Model) -> Self {
        let is_softmax = matches!(model.kind, ModelKind::Classes(Classes { is_softmax: true, .. }));
        let of_kind = match model.kind {
            ModelKind::Linear => Self::default(),
            ModelKind::Quantiles(planes) => {
                Self { quantiles: planes.into_iter().map(Into::into).collect(), ..Self::default() }
            }
            ModelKind::Isotonic(Knots { x, y }) => {
                Self { knots: Some(pb::Knots { x, y }), ..Self::default() }
            }
            ModelKind::Curve(curve) => Self { curve: Some(curve.into()), ..Self::default() },
            ModelKind::Classes(Classes { planes, .. }) => {
                let plane = |ClassPlane { intercept, coefficients, label }| pb::ClassPlane {
                    intercept,
                    coefficients,
                    label,
                };
                Self { classes: planes.into_iter().map(plane).collect(), ..Self::default() }
            }
        };
        let mut formula = model.formula.map(pb::FittedFormula::from);
        if let Some(formula) = formula.as_mut().filter(|_| !model.groups.is_empty()) {
            let of_groups =
                model.groups.iter().flat_map(|group| group.grouping.columns()).map(str::to_owned);
            formula.columns = formula.columns.drain(..).chain(of_groups).unique().collect();
        }
        Self {
            groups: model.groups.into_iter().map(Into::into).collect(),
            intercept: model.intercept,
            coefficients: model.coefficients,
            link: if is_softmax { pb::Link::Softmax } else { model.link.into() }.into(),
            feature_names: model.feature_names,
            formula,
            needs_offset: model.needs_offset,
            uncertainty: model.uncertainty.map(Into::into),
            posterior: model.posterior.map(|Posterior { coefficients, effects, errors }| {
                pb::Posterior { coefficients, effects, errors }
            }),
            ..of_kind
        }
    }
}

impl From<Curve> for pb::Curve {
    fn from(Curve { expression, parameters, noise }: Curve) -> Self {
        let noise = noise.map(|VarianceFunction { quiet, noisy }| pb::VarianceFunction {
            quiet: Some(quiet.into()),
            noisy: Some(noisy.into()),
        });
        Self { expression: expression.to_string(), parameters, noise }
    }
}

impl From<QuantilePlane> for pb::QuantilePlane {
    fn from(QuantilePlane { tau, intercept, coefficients, uncertainty }: QuantilePlane) -> Self {
        Self { tau, intercept, coefficients, uncertainty: uncertainty.map(Into::into) }
    }
}

impl From<pb::QuantilePlane> for QuantilePlane {
    fn from(plane: pb::QuantilePlane) -> Self {
        let pb::QuantilePlane { tau, intercept, coefficients, uncertainty } = plane;
        Self { tau, intercept, coefficients, uncertainty: uncertainty.map(Into::into) }
    }
}

pub(super) fn model(message: Option<pb::Model>) -> Result<Model> {
    let model = message.ok_or_else(|| Error::missing("model"))?;
    let link = known("model.link", "Link", model.link)?;
    let (is_softmax, mut kind) =
        (link == pb::Link::Softmax, kind(model.knots, model.quantiles, model.curve)?);
    if model.classes.is_empty() {
        refuse_if(is_softmax, "model.link", "is the softmax, but there are no classes")?;
    } else {
        let problem = "is set beside knots, quantiles or a curve; a model has one or the other";
        refuse_if(kind != ModelKind::Linear, "model.classes", problem)?;
        let plane = |pb::ClassPlane { intercept, coefficients, label }| ClassPlane {
            intercept,
            coefficients,
            label,
        };
        kind = ModelKind::Classes(Classes {
            planes: model.classes.into_iter().map(plane).collect(),
            is_softmax,
        });
    }
    let reader = &mut ExpressionReader::new();
    Ok(Model {
        groups: model.groups.into_iter().map(|group| group_effects(group, reader)).try_collect()?,
        intercept: model.intercept,
        coefficients: model.coefficients,
        link: match link {
            pb::Link::Unspecified | pb::Link::Softmax => Link::Identity,
            pb::Link::Log => Link::Log,
            pb::Link::Logit => Link::Logit,
            pb::Link::HalfLogit => Link::HalfLogit,
            pb::Link::Probit => Link::Probit,
        },
        feature_names: model.feature_names,
        formula: model.formula.map(|formula| encoding(formula, reader)).transpose()?,
        needs_offset: model.needs_offset,
        uncertainty: model.uncertainty.map(Into::into),
        posterior: model.posterior.map(|pb::Posterior { coefficients, effects, errors }| {
            Posterior { coefficients, effects, errors }
        }),
        kind,
    })
}

/// The message is a stored format, whose kinds are fields of their own. At most one may be set.
fn kind(
    knots: Option<pb::Knots>,
    planes: Vec<pb::QuantilePlane>,
    function: Option<pb::Curve>,
) -> Result<ModelKind> {
    let mixed = |field, other| {
        let problem = format!("is set beside {other}; a model has one or the other");
        Err(Error::new(Reason::InvalidParameter, field, problem))
    };
    match (knots, !planes.is_empty(), function) {
        (None, false, None) => Ok(ModelKind::Linear),
        (None, true, None) => {
            Ok(ModelKind::Quantiles(planes.into_iter().map(Into::into).collect()))
        }
        (Some(pb::Knots { x, y }), false, None) => Ok(ModelKind::Isotonic(Knots { x, y })),
        (None, false, Some(function)) => curve(function).map(ModelKind::Curve),
        (_, true, _) => mixed("model.quantiles", "knots or a curve"),
        (Some(_), false, Some(_)) => mixed("model.curve", "knots"),
    }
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
            feature_degrees: known.feature_degrees,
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
            feature_degrees: known.feature_degrees,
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
        let factors = self.groups.iter().flat_map(|group| &group.factors);
        parsed += self.groups.iter().map(|group| group.slope.len()).sum::<usize>();
        parsed += factors
            .map(|factor| match &factor.argument {
                Some(pb::variable::Argument::Expression(text)) => text.len(),
                _ => 0,
            })
            .sum::<usize>();
        parts += self.groups.len() + self.quantiles.len() + self.classes.len();
        (2 * self.encoded_len() + FEATURE_BYTES * parts + PARSED_BYTES * parsed) as f64
    }
}
