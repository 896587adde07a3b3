//! Reading a small file of text, as any editor may have saved it.

use std::fmt::Display;
use std::path::Path;

use anyhow::{Context, Result, ensure};

pub fn read_text(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    decode(&bytes, path.display())
}

/// As UTF-8, or whatever a leading byte order mark says. A refusal names the `source`.
pub fn decode(bytes: &[u8], source: impl Display) -> Result<String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!is_malformed, "{source} is not {} text", encoding.name());
    Ok(text.into_owned())
}
