//! The catalogue of losses. Its text comes from `loss.proto`, and its facts from the losses themselves.

use std::sync::LazyLock;

use itertools::Itertools;
use prost_reflect::{DynamicMessage, FieldDescriptor, Value};

use super::comments::Comment;
use super::loss;
use super::pb::{self, loss::Kind};
use super::widths::widths;
use crate::loss::PointwiseLoss;
use crate::loss::pointwise::LossVariable;

/// Every loss, in the order in which the `Loss` message declares them, which keeps each family together.
pub fn catalogue() -> &'static [pb::LossDescription] {
    static LOSSES: LazyLock<Vec<pb::LossDescription>> = LazyLock::new(|| {
        let fields = loss::descriptor().fields().sorted_by(|a, b| a.path().cmp(b.path()));
        fields.filter_map(|field| describe(&field)).collect()
    });
    &LOSSES
}

/// The loss of this field of `Loss`, with no parameter set.
fn at_defaults(field: &FieldDescriptor) -> Option<Kind> {
    let mut message = DynamicMessage::new(loss::descriptor());
    message.set_field(field, Value::default_value_for_field(field));
    message.transcode_to::<pb::Loss>().ok()?.kind
}

fn describe(field: &FieldDescriptor) -> Option<pb::LossDescription> {
    let message = field.kind().as_message()?.clone();
    let comment = Comment::at(&message, message.path());
    let mut kind = at_defaults(field)?;
    let pointwise = loss::pointwise(&kind).ok();
    let binary_labels = match &pointwise {
        Some(loss) => loss.variable().target().is_label(),
        None => matches!(
            kind,
            Kind::MultilabelHinge(_)
                | Kind::MarginRanking(_)
                | Kind::Contrastive(_)
                | Kind::HingeEmbedding(_)
                | Kind::CosineEmbedding(_)
                | Kind::LovaszHinge(_)
        ),
    };
    let fixed_width = matches!(kind, Kind::LogCosh(_));
    let widths = widths(&mut kind);
    let parameters = message.fields().map(|parameter| {
        let comment = Comment::at(&message, parameter.path());
        let width = widths.iter().find(|width| width.name == parameter.name());
        pb::ParameterDescription {
            name: parameter.name().to_owned(),
            summary: comment.summary(),
            default_value: comment.labelled("Default"),
            usual_width: width.map(|width| width.deviations),
        }
    });
    Some(pb::LossDescription {
        name: field.name().to_owned(),
        family: Comment::at(&message, field.path()).summary().trim_end_matches('.').to_owned(),
        summary: comment.summary(),
        formula: comment.labelled("Formula"),
        parameters: parameters.collect(),
        prediction: comment.labelled("Prediction"),
        target: comment.labelled("Target"),
        convex: comment.labelled("Convex") == "yes",
        source: comment.labelled("Source"),
        departure: comment.labelled("Departure"),
        argument: argument(pointwise.as_ref()).into(),
        binary_labels,
        link: pb::Link::from(pointwise.as_ref().map(PointwiseLoss::link).unwrap_or_default())
            .into(),
        smooth_convex: pointwise.is_some_and(|loss| loss.is_smooth_and_convex()),
        has_width: fixed_width || !widths.is_empty(),
    })
}

fn argument(pointwise: Option<&PointwiseLoss>) -> pb::Argument {
    match pointwise.map(PointwiseLoss::variable) {
        Some(LossVariable::Residual) => pb::Argument::Residual,
        Some(LossVariable::Margin) => pb::Argument::Margin,
        Some(LossVariable::Both { .. }) => pb::Argument::Elements,
        None => pb::Argument::Rows,
    }
}
