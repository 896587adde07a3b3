//! The catalogue of losses, read from the comments in `loss.proto`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use itertools::Itertools;
use prost_reflect::{FieldDescriptor, MessageDescriptor};

use super::{descriptors, pb};

/// Every loss, in the order of the `Loss` message.
pub fn catalogue() -> &'static [pb::LossDescription] {
    static LOSSES: LazyLock<Vec<pb::LossDescription>> =
        LazyLock::new(|| loss_message().fields().filter_map(|field| describe(&field)).collect());
    &LOSSES
}

/// The name of the field of `Loss` that has this number.
pub(super) fn name_of_field(number: u32) -> &'static str {
    static NAMES: LazyLock<BTreeMap<u32, String>> = LazyLock::new(|| {
        loss_message().fields().map(|field| (field.number(), field.name().to_owned())).collect()
    });
    NAMES.get(&number).map_or("", String::as_str)
}

fn loss_message() -> MessageDescriptor {
    descriptors().get_message_by_name("lossd.v1.Loss").expect("loss.proto defines it")
}

fn describe(field: &FieldDescriptor) -> Option<pb::LossDescription> {
    let message = field.kind().as_message()?.clone();
    let comment = Comment::at(&message, message.path());
    let parameters = message.fields().map(|parameter| {
        let comment = Comment::at(&message, parameter.path());
        pb::ParameterDescription {
            name: parameter.name().to_owned(),
            summary: comment.summary(),
            default_value: comment.labelled("Default"),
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
    })
}

/// A summary, then lines of the form `Label: text`, whose continuations are indented.
struct Comment(String);

impl Comment {
    /// The comment above the item at `path` in the file of `neighbour`.
    fn at(neighbour: &MessageDescriptor, path: &[i32]) -> Self {
        let mut locations = neighbour
            .parent_file_descriptor_proto()
            .source_code_info
            .iter()
            .flat_map(|info| &info.location);
        let text = locations
            .find(|location| location.path == path)
            .map_or("", |location| location.leading_comments());
        Self(text.replace("\r\n", "\n").replace("\n   ", " "))
    }

    fn summary(&self) -> String {
        self.0
            .lines()
            .map(str::trim)
            .take_while(|line| !line.is_empty() && !line.starts_with("Default: "))
            .join(" ")
    }

    fn labelled(&self, label: &str) -> String {
        let text =
            self.0.lines().find_map(|line| line.trim().strip_prefix(label)?.strip_prefix(": "));
        text.unwrap_or_default().to_owned()
    }
}
