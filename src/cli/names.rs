//! Matching a name as it was typed.

use anyhow::{Result, bail};
use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::text::quoted;

/// `name` without what people vary: case, accents, spacing and word separators.
pub(super) fn folded(name: &str) -> String {
    let plain: String =
        name.nfkd().filter(|&c| !is_combining_mark(c)).flat_map(char::to_lowercase).collect();
    plain
        .trim_start_matches("# ")
        .split(|c: char| c.is_whitespace() || c == '_')
        .filter(|word| !word.is_empty())
        .join(" ")
}

/// The position of `wanted` among the `known` names of some `kind`.
pub(super) fn find(kind: &str, wanted: &str, known: &[impl AsRef<str>]) -> Result<usize> {
    let (names, key) = (known.iter().map(AsRef::as_ref).collect_vec(), folded(wanted));
    let mut matches =
        names.iter().positions(|name| name.nfc().eq(wanted.trim().nfc())).collect_vec();
    if matches.is_empty() {
        matches = names.iter().positions(|name| folded(name) == key).collect();
    }
    match matches[..] {
        [only] => return Ok(only),
        [first, second, ..] => bail!(
            "{} could be {kind} {} or {}; rename one of them",
            quoted(wanted),
            first + 1,
            second + 1
        ),
        [] => {}
    }
    let near = names
        .iter()
        .map(|name| (strsim::jaro_winkler(&key, &folded(name)), name))
        .filter(|(likeness, _)| *likeness > 0.75)
        .k_largest_by(3, |a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| quoted(name))
        .join(" or ");
    let advice = match (near.is_empty(), names.len()) {
        (false, _) => format!("did you mean {near}?"),
        (true, 0) => "there is none to set".to_owned(),
        (true, count) => format!(
            "there are {}{}",
            names.iter().take(60).map(|name| quoted(name)).join(", "),
            if count > 60 { ", …" } else { "" }
        ),
    };
    bail!("there is no {kind} {}; {advice}", quoted(wanted))
}
