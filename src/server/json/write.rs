//! A reply's bytes, turned into JSON.

use std::io;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use prost::encoding::{WireType, decode_key, decode_varint};
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor};
use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

use super::Charged;
use crate::error::{Error, Result, printable_json};
use crate::numeric::Context;

/// The most that a number takes as text, and that one byte of a string does.
const NUMBER_BYTES: usize = 32;
const ESCAPE_BYTES: usize = 6;

/// Appends the JSON of the `message` in `bytes`, which this server encoded, to `out`.
///
/// Numbers, booleans and lists are written even at their defaults, so that a caller with no
/// protobuf library finds a loss of 0 and an empty list of outliers.
pub(in crate::server) fn to_json(
    message: &MessageDescriptor,
    bytes: &[u8],
    out: &mut Charged,
    context: &Context,
) -> Result<()> {
    Writer { out, context }.message(message, bytes)
}

/// The JSON of a small message, by the library, which knows the special forms of Google's own types.
pub(in crate::server) fn to_value(
    message: MessageDescriptor,
    bytes: &[u8],
) -> Option<serde_json::Value> {
    serde_json::to_value(DynamicMessage::decode(message, bytes).ok()?).ok()
}

/// Escapes what could drive the terminal that a reply is printed to.
struct Printable;

impl Formatter for Printable {
    fn write_string_fragment<W>(&mut self, out: &mut W, fragment: &str) -> io::Result<()>
    where
        W: ?Sized + io::Write,
    {
        out.write_all(printable_json(fragment).as_bytes())
    }
}

struct Writer<'a> {
    out: &'a mut Charged,
    context: &'a Context,
}

impl Writer<'_> {
    fn literal(&mut self, most: usize, value: impl Serialize) -> Result<()> {
        let mut serializer = Serializer::with_formatter(self.out.room(most)?, Printable);
        value.serialize(&mut serializer).map_err(|_| Error::internal())
    }

    fn string(&mut self, text: &str) -> Result<()> {
        self.literal(ESCAPE_BYTES * text.len() + 2, text)
    }

    /// Starts an entry of the list or the object that is open.
    fn separate(&mut self) -> Result<()> {
        self.context.proceed()?;
        match self.out.bytes.last() {
            Some(b'{' | b'[') => Ok(()),
            _ => self.out.push(b","),
        }
    }

    fn key(&mut self, field: &FieldDescriptor) -> Result<()> {
        self.separate()?;
        self.string(field.json_name())?;
        self.out.push(if field.is_list() { b":[" } else { b":" })
    }

    fn message(&mut self, message: &MessageDescriptor, mut bytes: &[u8]) -> Result<()> {
        if message.package_name().starts_with("google.") {
            let value = to_value(message.clone(), bytes).ok_or_else(Error::internal)?;
            return self.out.push(printable_json(&value.to_string()).as_bytes());
        }
        self.out.push(b"{")?;
        let mut written = Vec::new();
        while !bytes.is_empty() {
            let key = read_key(&mut bytes)?;
            let field = message.get_field(key.0).ok_or_else(Error::internal)?;
            self.key(&field)?;
            match field.is_list() {
                true => self.list(&field, key, &mut bytes)?,
                false => self.value(&field.kind(), &mut bytes)?,
            }
            written.push(key.0);
        }
        for field in message.fields().filter(|field| !written.contains(&field.number())) {
            if field.is_list() {
                self.key(&field)?;
                self.out.push(b"]")?;
            } else if !field.supports_presence()
                && !matches!(
                    field.kind(),
                    Kind::String | Kind::Bytes | Kind::Enum(_) | Kind::Message(_)
                )
            {
                self.key(&field)?;
                self.value(&field.kind(), &mut &[0; 8][..])?;
            }
        }
        self.out.push(b"}")
    }

    /// The entries of a list whose first `key` has been read. prost writes them next to each other.
    fn list(
        &mut self,
        field: &FieldDescriptor,
        key: (u32, WireType),
        bytes: &mut &[u8],
    ) -> Result<()> {
        let kind = field.kind();
        loop {
            let mut packed = if field.is_packed() { delimited(bytes)? } else { &[] };
            while !packed.is_empty() {
                self.separate()?;
                self.value(&kind, &mut packed)?;
            }
            if !field.is_packed() {
                self.separate()?;
                self.value(&kind, bytes)?;
            }
            let mut rest = *bytes;
            if rest.is_empty() || read_key(&mut rest)? != key {
                return self.out.push(b"]");
            }
            *bytes = rest;
        }
    }

    fn value(&mut self, kind: &Kind, bytes: &mut &[u8]) -> Result<()> {
        match kind {
            Kind::Message(message) => self.message(message, delimited(bytes)?),
            Kind::String => {
                self.string(str::from_utf8(delimited(bytes)?).map_err(|_| Error::internal())?)
            }
            Kind::Bytes => {
                let data = delimited(bytes)?;
                let length = data.len().div_ceil(3) * 4;
                let out = self.out.room(length + 2)?;
                let start = out.len() + 1;
                out.resize(start + length + 1, b'"');
                STANDARD
                    .encode_slice(data, &mut out[start..][..length])
                    .map(drop)
                    .map_err(|_| Error::internal())
            }
            Kind::Double => {
                let (bits, rest) = bytes.split_first_chunk().ok_or_else(Error::internal)?;
                *bytes = rest;
                match f64::from_le_bytes(*bits) {
                    f64::INFINITY => self.string("Infinity"),
                    f64::NEG_INFINITY => self.string("-Infinity"),
                    value if value.is_nan() => self.string("NaN"),
                    value => self.literal(NUMBER_BYTES, value),
                }
            }
            Kind::Bool => self.literal(NUMBER_BYTES, varint(bytes)? != 0),
            Kind::Uint32 | Kind::Int32 => self.literal(NUMBER_BYTES, varint(bytes)? as i64),
            Kind::Uint64 => self.string(&varint(bytes)?.to_string()),
            Kind::Int64 => self.string(&(varint(bytes)? as i64).to_string()),
            Kind::Enum(own) => self
                .string(own.get_value(varint(bytes)? as i32).ok_or_else(Error::internal)?.name()),
            _ => Err(Error::internal()),
        }
    }
}

fn read_key(bytes: &mut &[u8]) -> Result<(u32, WireType)> {
    decode_key(bytes).map_err(|_| Error::internal())
}

fn varint(bytes: &mut &[u8]) -> Result<u64> {
    decode_varint(bytes).map_err(|_| Error::internal())
}

fn delimited<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8]> {
    let length = varint(bytes)? as usize;
    bytes.split_off(..length).ok_or_else(Error::internal)
}
