//! Messages to and from proto3 JSON.

use std::io::{self, Write};

use anyhow::Result;
use prost::Name;
use prost_reflect::{DynamicMessage, SerializeOptions};
use serde_json::Value;

use super::spec::descriptor;
use crate::error::printable_json;

/// Writes `json` for people and programs to read.
pub(super) fn print(json: &Value, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}", printable_json(&format!("{json:#}")))
}

/// Fields at their defaults are written too, so that a reader finds every key.
pub(super) fn from_message<M: Name>(message: &M) -> Result<Value> {
    let mut dynamic = DynamicMessage::new(descriptor(M::NAME)?);
    dynamic.transcode_from(message)?;
    let options = SerializeOptions::new().skip_default_fields(false);
    Ok(dynamic.serialize_with_options(serde_json::value::Serializer, &options)?)
}

pub(super) fn to_message<M: Name + Default>(json: Value) -> Result<M> {
    Ok(DynamicMessage::deserialize(descriptor(M::NAME)?, json)?.transcode_to()?)
}
