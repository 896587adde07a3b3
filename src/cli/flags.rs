//! The flags that set a request's fields, for messages that name those.

use super::text::printable;
use crate::api::{pb, rpc::Status};

/// The fields whose flags have the same name.
const SAME_NAME: [&str; 17] = [
    "baseline",
    "cluster",
    "compare",
    "horizon",
    "inference",
    "inverse",
    "max_iterations",
    "min_change",
    "min_scale",
    "no_intercept",
    "no_seasons",
    "offset",
    "outlier_threshold",
    "sensitivity",
    "state",
    "trials",
    "weight_kind",
];

/// The flag that sets the field at `path`, if one alone does.
pub(super) fn flag(path: &str) -> Option<String> {
    match path.split_once(['.', '[']).unwrap_or((path, "")) {
        ("seasons", _) => Some("--period".to_owned()),
        ("penalized", "tolerance") => Some("--tolerance".to_owned()),
        ("bayes", "family") => Some("--family".to_owned()),
        ("bayes", own) if !own.is_empty() => Some(format!("{own} in --estimator")),
        ("curve" | "glm", own) if !["", "delta"].contains(&own) => Some(format!("--{own}")),
        (field, "") if SAME_NAME.contains(&field) => Some(format!("--{}", field.replace('_', "-"))),
        _ => None,
    }
}

/// A `message` of the service's, with a flag in place of the `setting` that it names.
pub(super) fn in_flags(message: &str, setting: &str) -> String {
    // A caller's own names come before the advice, and may be spelled like it.
    let shown = flag(setting)
        .zip(message.rsplit_once(setting))
        .map(|(flag, (before, after))| format!("{before}{flag}{after}"));
    printable(shown.as_deref().unwrap_or(message))
}

/// What a `refusal` blames. Its problem has a flag in place of any setting that it names.
pub(super) fn fault(refusal: &Status) -> pb::Fault {
    let fault: pb::Fault = refusal.detail().unwrap_or_default();
    pb::Fault { problem: in_flags(&fault.problem, &refusal.setting().unwrap_or_default()), ..fault }
}

/// The message of a `refusal`, with flags in place of fields.
pub(super) fn explain(refusal: &Status) -> String {
    let pb::Fault { field, problem, .. } = fault(refusal);
    match flag(&field) {
        Some(flag) => format!("{} {problem}", printable(&flag)),
        None => in_flags(&refusal.message, &refusal.setting().unwrap_or_default()),
    }
}
