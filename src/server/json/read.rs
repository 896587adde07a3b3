//! A request's JSON, turned into the bytes that a gRPC client would have sent.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use prost::encoding::{WireType, encode_key, encode_varint};
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::Charged;
use crate::error::{Error, Number, Reason, Result, excerpt, quoted};
use crate::numeric::Context;
use crate::text_file::borrow_utf8;

/// A length is not known until its contents have been written, so it gets a varint's most bytes for 32 bits.
const LENGTH_BYTES: usize = 5;
/// The most that a key and a number take.
const SCALAR_BYTES: usize = 16;
/// From here on a double no longer tells one integer from the next.
const EXACT_INTEGERS: f64 = (1_u64 << 53) as f64;

/// Appends the message in `json` to `out`, which may grow to `most` bytes.
pub(in crate::server) fn to_protobuf(
    message: &MessageDescriptor,
    json: &[u8],
    out: &mut Charged,
    most: usize,
    context: &Context,
) -> Result<()> {
    let text = borrow_utf8(json).map_err(|error| {
        Error::general(Reason::MalformedMessage, format!("the body is not UTF-8 text: {error}"))
    })?;
    let mut parser = serde_json::Deserializer::from_str(&text);
    let mut reader = Reader { out, most, context, fault: None };
    let kind = &Kind::Message(message.clone());
    let outcome =
        Value { reader: &mut reader, kind, place: JsonSlot::Body }.deserialize(&mut parser);
    outcome.and_then(|()| parser.end()).map_err(|error| {
        let invalid = || {
            Error::general(Reason::MalformedMessage, format!("the body is not valid JSON: {error}"))
        };
        reader.fault.unwrap_or_else(invalid)
    })
}

struct Reader<'a> {
    out: &'a mut Charged,
    most: usize,
    context: &'a Context,
    /// Why the parser was stopped. Its own errors can carry only text.
    fault: Option<Error>,
}

impl Reader<'_> {
    fn stop<E: de::Error>(&mut self, fault: Error) -> E {
        self.fault = Some(fault);
        E::custom("refused")
    }

    /// Passes on the parser's `error`, after placing the fault behind it.
    fn placed<E>(&mut self, error: E, place: impl FnOnce(Error) -> Error) -> E {
        self.fault = self.fault.take().map(place);
        error
    }

    fn room<E: de::Error>(&mut self, more: usize) -> Result<&mut Vec<u8>, E> {
        let outcome = if self.out.bytes.len() > self.most {
            let problem = format!(
                "the message would take more than {} bytes as protobuf, which is the limit. Send less at a time, or raise --max-message-mib",
                self.most
            );
            Err(Error::general(Reason::LimitExceeded, problem))
        } else {
            self.context.proceed().and_then(|()| self.out.room(more + SCALAR_BYTES).map(drop))
        };
        outcome.map_err(|fault| self.stop(fault))?;
        Ok(&mut self.out.bytes)
    }

    /// Writes the field `number`, with whatever `contents` writes.
    fn delimited<E: de::Error>(
        &mut self,
        number: u32,
        contents: impl FnOnce(&mut Self) -> Result<(), E>,
    ) -> Result<(), E> {
        let out = self.room(0)?;
        encode_key(number, WireType::LengthDelimited, out);
        let start = out.len();
        out.extend([0; LENGTH_BYTES]);
        contents(self)?;
        let length = self.out.bytes.len() - start - LENGTH_BYTES;
        for (place, byte) in self.out.bytes[start..][..LENGTH_BYTES].iter_mut().enumerate() {
            *byte = (length >> (7 * place)) as u8 & 0x7f | u8::from(place + 1 < LENGTH_BYTES) << 7;
        }
        Ok(())
    }

    fn text<E: de::Error>(&mut self, number: u32, bytes: &[u8]) -> Result<(), E> {
        let out = self.room(bytes.len())?;
        encode_key(number, WireType::LengthDelimited, out);
        encode_varint(bytes.len() as u64, out);
        out.extend_from_slice(bytes);
        Ok(())
    }

    fn fields<'de, A: MapAccess<'de>>(
        &mut self,
        message: &MessageDescriptor,
        mut map: A,
    ) -> Result<(), A::Error> {
        let mut seen: Vec<FieldDescriptor> = Vec::new();
        while let Some(name) = map.next_key::<String>()? {
            let field =
                message.get_field_by_json_name(&name).or_else(|| message.get_field_by_name(&name));
            let Some(field) = field else {
                let problem = format!("is not a field of {}", message.name());
                return Err(self.stop(Error::new(Reason::UnknownField, excerpt(&name), problem)));
            };
            let oneof = field.containing_oneof();
            let rival = seen.iter().find(|other| {
                **other == field || (oneof.is_some() && other.containing_oneof() == oneof)
            });
            let conflict = rival.map(|rival| match *rival == field {
                true => "is given twice".to_owned(),
                false => format!("is set together with {}; choose one", rival.name()),
            });
            let (kind, number, before) = (&field.kind(), field.number(), self.out.bytes.len());
            let place = match (field.is_map(), field.is_list()) {
                (true, _) => JsonSlot::Map(number),
                (_, true) => JsonSlot::List(number),
                _ => JsonSlot::Field(number),
            };
            let outcome = map.next_value_seed(Value { reader: self, kind, place });
            outcome.map_err(|error| self.placed(error, |fault| fault.within(field.name())))?;
            // A null is as if the field had been left out.
            if self.out.bytes.len() > before {
                if let Some(problem) = conflict {
                    return Err(self.stop(Error::new(
                        Reason::MalformedMessage,
                        field.name(),
                        problem,
                    )));
                }
                seen.push(field);
            }
        }
        Ok(())
    }

    fn items<'de, A: SeqAccess<'de>>(
        &mut self,
        kind: &Kind,
        place: JsonSlot,
        mut list: A,
    ) -> Result<(), A::Error> {
        for index in 0_usize.. {
            let outcome = list.next_element_seed(Value { reader: self, kind, place });
            let found = outcome
                .map_err(|error| self.placed(error, |fault| fault.within(&format!("[{index}]"))))?;
            if found.is_none() {
                break;
            }
        }
        Ok(())
    }
}

/// Where a JSON value stands. All but the body and a packed number have a field's number.
#[derive(Clone, Copy)]
enum JsonSlot {
    Body,
    Field(u32),
    List(u32),
    Map(u32),
    Item(u32),
    Packed,
}

/// The next JSON value, which must be of `kind`.
struct Value<'a, 'r> {
    reader: &'a mut Reader<'r>,
    kind: &'a Kind,
    place: JsonSlot,
}

impl Value<'_, '_> {
    fn mismatch<E: de::Error>(self, found: impl fmt::Display) -> E {
        let wanted = match (self.place, self.kind) {
            (JsonSlot::List(_), _) => "a list, even of one entry".to_owned(),
            (_, Kind::Message(message)) if message.name() == "Tensor" => {
                r#"an object, such as {"values": [1, 2]}"#.to_owned()
            }
            (_, Kind::Message(_)) => "an object".to_owned(),
            (_, Kind::Enum(own)) => {
                let names: Vec<_> = own.values().map(|value| value.name().to_owned()).collect();
                format!("one of {}", names.join(", "))
            }
            (_, Kind::Double) => "a number".to_owned(),
            (_, Kind::Bool) => "true or false".to_owned(),
            (_, Kind::String) => "a string".to_owned(),
            (_, Kind::Bytes) => "a string in base64".to_owned(),
            (_, kind) => integer_range(kind).map_or("absent".to_owned(), |range| {
                format!("a whole number from {} to {}", range.start(), range.end())
            }),
        };
        self.reader.stop(match self.place {
            JsonSlot::Body => Error::general(
                Reason::MalformedMessage,
                format!("the body is {found}; it must be {wanted}"),
            ),
            _ => {
                Error::new(Reason::MalformedMessage, "", format!("is {found}; it must be {wanted}"))
            }
        })
    }

    /// Writes a number's key, if it needs one, and then its `bits`.
    fn scalar<E: de::Error>(
        self,
        wire_type: WireType,
        bits: u64,
        found: impl fmt::Display,
    ) -> Result<(), E> {
        let number = match self.place {
            JsonSlot::Field(number) | JsonSlot::Item(number) => Some(number),
            JsonSlot::Packed => None,
            _ => return Err(self.mismatch(found)),
        };
        let out = self.reader.room(0)?;
        number.into_iter().for_each(|number| encode_key(number, wire_type, out));
        match wire_type {
            WireType::SixtyFourBit => out.extend(bits.to_le_bytes()),
            _ => encode_varint(bits, out),
        }
        Ok(())
    }

    fn integer<E: de::Error>(self, value: i128) -> Result<(), E> {
        match self.kind {
            Kind::Double => self.scalar(WireType::SixtyFourBit, (value as f64).to_bits(), value),
            kind if integer_range(kind).is_some_and(|range| range.contains(&value)) => {
                self.scalar(WireType::Varint, value as u64, value)
            }
            _ => Err(self.mismatch(value)),
        }
    }
}

fn integer_range(kind: &Kind) -> Option<std::ops::RangeInclusive<i128>> {
    match kind {
        Kind::Int32 | Kind::Enum(_) => Some(i32::MIN.into()..=i32::MAX.into()),
        Kind::Int64 => Some(i64::MIN.into()..=i64::MAX.into()),
        Kind::Uint32 => Some(0..=u32::MAX.into()),
        Kind::Uint64 => Some(0..=u64::MAX.into()),
        _ => None,
    }
}

impl<'de> DeserializeSeed<'de> for Value<'_, '_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Value<'_, '_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<(), E> {
        match (self.place, self.kind) {
            (JsonSlot::Field(_) | JsonSlot::List(_) | JsonSlot::Map(_), _) => Ok(()),
            // JavaScript and R write a missing number or label as null.
            (JsonSlot::Packed, Kind::Double) => self.visit_f64(f64::NAN),
            (JsonSlot::Item(_), Kind::String) => self.visit_str(""),
            _ => Err(self.mismatch("null")),
        }
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<(), E> {
        match self.kind {
            Kind::Bool => self.scalar(WireType::Varint, value.into(), value),
            _ => Err(self.mismatch(value)),
        }
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<(), E> {
        self.integer(value.into())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<(), E> {
        self.integer(value.into())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<(), E> {
        match self.kind {
            Kind::Double => self.scalar(WireType::SixtyFourBit, value.to_bits(), value),
            _ if value.fract() == 0.0 && value.abs() < EXACT_INTEGERS => {
                self.integer(value as i128)
            }
            _ => Err(self.mismatch(Number(value))),
        }
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        match (self.place, self.kind) {
            (JsonSlot::Field(number) | JsonSlot::Item(number), Kind::String) => {
                return self.reader.text(number, text.as_bytes());
            }
            (JsonSlot::Field(number), Kind::Bytes) => {
                let unpadded = text.trim_end_matches('=');
                // The protocol allows either alphabet.
                if let Ok(bytes) =
                    STANDARD_NO_PAD.decode(unpadded).or_else(|_| URL_SAFE_NO_PAD.decode(unpadded))
                {
                    return self.reader.text(number, &bytes);
                }
            }
            (_, Kind::Enum(own)) if let Some(value) = own.get_value_by_name(text) => {
                return self.integer(value.number().into());
            }
            // R's jsonlite writes a missing number so.
            (_, Kind::Double) if text == "NA" => return self.visit_unit(),
            (_, Kind::Double) if let Ok(value) = text.parse() => return self.visit_f64(value),
            (_, kind)
                if integer_range(kind).is_some()
                    && let Ok(value) = text.parse() =>
            {
                return self.integer(value);
            }
            _ => {}
        }
        Err(self.mismatch(quoted(text)))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<(), A::Error> {
        match (self.place, self.kind) {
            (JsonSlot::List(number), kind @ (Kind::Message(_) | Kind::String | Kind::Bytes)) => {
                self.reader.items(kind, JsonSlot::Item(number), list)
            }
            (JsonSlot::List(number), kind) => {
                self.reader.delimited(number, |reader| reader.items(kind, JsonSlot::Packed, list))
            }
            _ => Err(self.mismatch("a list")),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        match (self.place, self.kind) {
            (JsonSlot::Body, Kind::Message(message)) => self.reader.fields(message, map),
            (JsonSlot::Field(number) | JsonSlot::Item(number), Kind::Message(message)) => {
                self.reader.delimited(number, |reader| reader.fields(message, map))
            }
            (JsonSlot::Map(number), Kind::Message(entry)) => {
                let (key, value) = (entry.map_entry_key_field(), entry.map_entry_value_field());
                while let Some(name) = map.next_key::<String>()? {
                    self.reader.delimited(number, |reader| {
                        reader.text(key.number(), name.as_bytes())?;
                        map.next_value_seed(Value {
                            reader,
                            kind: &value.kind(),
                            place: JsonSlot::Item(value.number()),
                        })
                    })?;
                }
                Ok(())
            }
            _ => Err(self.mismatch("an object")),
        }
    }
}
