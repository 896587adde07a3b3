//! Reading text as any editor may have saved it.

use std::borrow::Cow;
use std::fmt::Display;
use std::path::Path;
use std::str::Utf8Error;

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

/// UTF-8 alone, less any byte order mark. Unlike [`decode`] it never copies, whatever the bytes are.
pub fn borrow_utf8(bytes: &[u8]) -> Result<Cow<'_, str>, Utf8Error> {
    str::from_utf8(bytes).map(|_| encoding_rs::UTF_8.decode_with_bom_removal(bytes).0)
}
