//! The flags that set a request's fields, for messages that name those.

use super::text::printable;

/// The fields whose flags have the same name.
const SAME_NAME: [&str; 11] = [
    "cluster",
    "horizon",
    "inference",
    "inverse",
    "max_iterations",
    "min_scale",
    "no_intercept",
    "offset",
    "outlier_threshold",
    "trials",
    "weight_kind",
];

/// The flag that sets the field at `path`, if one alone does.
pub(super) fn flag(path: &str) -> Option<String> {
    match path.split_once(['.', '[']).unwrap_or((path, "")) {
        ("seasons", _) => Some("--period".to_owned()),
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
