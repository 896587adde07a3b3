//! A loss or an estimator as it is typed: `huber:delta=1.5`.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, Value};

use super::names;
use super::text::quoted;
use crate::api::{descriptors, pb};

/// A loss, by name and parameters, as `expression:TEXT;a=1,b=2`, or as the JSON of its message.
pub(super) fn loss(spec: &str) -> Result<pb::Loss> {
    let descriptor = descriptor("Loss")?;
    let message = if spec.trim_start().starts_with('{') {
        DynamicMessage::deserialize(descriptor, serde_json::from_str::<serde_json::Value>(spec)?)?
    } else if let Some(written) = spec.strip_prefix("expression:") {
        let (text, parameters) = written.split_once(';').unwrap_or((written, ""));
        let expression = pb::Expression {
            text: text.to_owned(),
            parameters: values(parameters)?,
            ..Default::default()
        };
        return Ok(pb::Loss { kind: Some(pb::loss::Kind::Expression(expression)) });
    } else {
        choice("loss", descriptor, spec)?
    };
    Ok(message.transcode_to()?)
}

pub(super) fn estimator(spec: &str) -> Result<pb::fit_request::Estimator> {
    let request: pb::FitRequest =
        choice("estimator", descriptor("FitRequest")?, spec)?.transcode_to()?;
    request.estimator.context("no estimator is named")
}

pub(super) fn cross_validation(settings: &str) -> Result<pb::CrossValidation> {
    Ok(with_settings(&descriptor("CrossValidation")?, settings)?.transcode_to()?)
}

pub(super) fn family(name: &str) -> Result<pb::Family> {
    let settings = with_settings(&descriptor("GlmEstimator")?, &format!("family={name}"))?;
    Ok(settings.transcode_to::<pb::GlmEstimator>()?.family())
}

/// A number for each of a curve's or a written loss's parameters, as in `a=1,b=0.5`.
pub(super) fn values(settings: &str) -> Result<HashMap<String, f64>> {
    let mut values = HashMap::new();
    for (name, text) in pairs(settings)? {
        let value =
            text.trim().parse().with_context(|| format!("{name} cannot be {}", quoted(text)))?;
        ensure!(values.insert(name.trim().to_owned(), value).is_none(), "{name} is set twice");
    }
    Ok(values)
}

/// The coverage of an interval.
pub(super) fn level(text: &str) -> Result<f64> {
    let level = text.parse().ok().filter(|level| 0.0 < *level && *level < 1.0);
    level.context("it must be between 0 and 1, such as 0.95")
}

/// The index of a LIBSVM file's first feature.
pub(super) fn first_index(text: &str) -> Result<u8> {
    text.parse().ok().filter(|&first| first <= 1).context("it must be 0 or 1")
}

/// The name that `loss` has in the catalogue.
pub(super) fn loss_name(loss: &pb::Loss) -> Option<String> {
    let mut message = DynamicMessage::new(descriptor("Loss").ok()?);
    message.transcode_from(loss).ok()?;
    message.fields().next().map(|(field, _)| field.name().to_owned())
}

pub(super) fn descriptor(name: &str) -> Result<MessageDescriptor> {
    descriptors().get_message_by_name(&format!("lossd.v1.{name}")).context("no such message")
}

/// A message with the member of its oneof that `spec` names.
fn choice(kind: &str, descriptor: MessageDescriptor, spec: &str) -> Result<DynamicMessage> {
    let (name, settings) = spec.split_once(':').unwrap_or((spec, ""));
    let members = descriptor
        .fields()
        .filter(|field| field.containing_oneof().is_some_and(|oneof| !oneof.is_synthetic()));
    let member = field(kind, &name.replace('-', "_"), members)?;
    let Kind::Message(parameters) = member.kind() else {
        bail!("{} is not a message", member.name())
    };
    let mut message = DynamicMessage::new(descriptor);
    message.try_set_field(&member, Value::Message(with_settings(&parameters, settings)?))?;
    Ok(message)
}

/// A message from `settings` such as `l1=0.1,l2=1`.
fn with_settings(descriptor: &MessageDescriptor, settings: &str) -> Result<DynamicMessage> {
    let (mut message, mut seen) = (DynamicMessage::new(descriptor.clone()), Vec::new());
    for (key, text) in pairs(settings)? {
        let parameter = field("parameter", key, descriptor.fields())?;
        ensure!(!seen.contains(&parameter), "{} is set twice", parameter.name());
        let value = if parameter.is_list() {
            text.split('/')
                .map(|text| scalar(&parameter, text.trim()))
                .try_collect()
                .map(Value::List)
        } else {
            scalar(&parameter, text.trim())
        };
        let value =
            value.with_context(|| format!("{} cannot be {}", parameter.name(), quoted(text)))?;
        message.try_set_field(&parameter, value)?;
        seen.push(parameter);
    }
    Ok(message)
}

fn pairs(settings: &str) -> Result<Vec<(&str, &str)>> {
    let pair = |setting| {
        str::split_once(setting, '=').with_context(|| {
            format!("{} is not NAME=VALUE; a decimal mark is a point here", quoted(setting))
        })
    };
    settings.split(',').filter(|setting| !setting.trim().is_empty()).map(pair).collect()
}

fn field(
    kind: &str,
    name: &str,
    fields: impl Iterator<Item = FieldDescriptor>,
) -> Result<FieldDescriptor> {
    let mut fields = fields.collect_vec();
    let position =
        names::find(kind, name, &fields.iter().map(FieldDescriptor::name).collect_vec())?;
    Ok(fields.swap_remove(position))
}

fn scalar(field: &FieldDescriptor, text: &str) -> Result<Value> {
    Ok(match field.kind() {
        Kind::Double => Value::F64(text.parse()?),
        Kind::Uint32 => Value::U32(text.parse()?),
        Kind::Int64 => Value::I64(text.parse()?),
        Kind::Bool => Value::Bool(text.parse()?),
        Kind::Enum(enumeration) => {
            let values = enumeration.values().filter(|value| value.number() != 0).collect_vec();
            let names = values
                .iter()
                .map(|value| value.name()[enumeration.name().len() + 1..].to_lowercase())
                .collect_vec();
            Value::EnumNumber(values[names::find(field.name(), text, &names)?].number())
        }
        _ => bail!(
            "it has a flag of its own, such as --loss, --start or --cross-validate; give a weighted sum as JSON"
        ),
    })
}
