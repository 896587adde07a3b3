//! A look at a request's bytes before they are decoded.
//!
//! prost skips fields that it does not know, so a newer client's estimator or parameter would
//! become the default, and the answer would be wrong with no sign of it.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::LazyLock;

use prost::encoding::{WireType, decode_key, decode_varint};

use super::descriptors;
use crate::error::{Error, Reason, Result};

/// Deeper than any valid request, and far from the end of the stack.
const MAX_DEPTH: usize = 10;

/// Each message's fields by number: the descriptors in a form that is quick to walk.
struct Schema {
    messages: Vec<Vec<Option<Field>>>,
    by_name: HashMap<String, usize>,
}

struct Field {
    name: String,
    /// The index of its type, if that is a message.
    message: Option<usize>,
}

static SCHEMA: LazyLock<Schema> = LazyLock::new(|| {
    let all: Vec<_> = descriptors().all_messages().collect();
    let messages = all.iter().map(|message| {
        let last = message.fields().map(|field| field.number()).max().unwrap_or(0);
        let fields = (0..=last).map(|number| {
            let field = message.get_field(number)?;
            let message = field
                .kind()
                .as_message()
                .and_then(|inner| all.iter().position(|other| other == inner));
            Some(Field { name: field.name().to_owned(), message })
        });
        fields.collect()
    });
    let by_name = all.iter().zip(0..).map(|(message, index)| (message.name().to_owned(), index));
    Schema { messages: messages.collect(), by_name: by_name.collect() }
});

/// Refuses `bytes` if the message of `lossd.v1` called `name` has no place for a field in them.
pub(super) fn inspect(name: &str, bytes: &[u8]) -> Result<()> {
    SCHEMA.by_name.get(name).map_or(Ok(()), |&message| walk(message, bytes, name, 0))
}

pub(super) fn malformed(name: &str, why: impl Display) -> Error {
    Error::general(Reason::MalformedMessage, format!("the message is not a valid {name}: {why}"))
}

fn walk(message: usize, mut bytes: &[u8], root: &str, depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        return Err(Error::new(
            Reason::InvalidParameter,
            "",
            "is nested too deeply; a term of a sum may not be a sum itself",
        ));
    }
    while !bytes.is_empty() {
        let (number, wire_type) = decode_key(&mut bytes).map_err(|error| malformed(root, error))?;
        let Some(Some(field)) = SCHEMA.messages[message].get(number as usize) else {
            let problem = "is a field number that this server does not know; is the client newer than the server?";
            return Err(Error::new(Reason::UnknownField, format!("#{number}"), problem));
        };
        let length = match wire_type {
            WireType::Varint => decode_varint(&mut bytes).map(|_| 0),
            WireType::LengthDelimited => decode_varint(&mut bytes),
            WireType::SixtyFourBit => Ok(8),
            WireType::ThirtyTwoBit => Ok(4),
            WireType::StartGroup | WireType::EndGroup => {
                return Err(malformed(root, "it has a group"));
            }
        };
        let length =
            usize::try_from(length.map_err(|error| malformed(root, error))?).unwrap_or(usize::MAX);
        let body =
            bytes.split_off(..length).ok_or_else(|| malformed(root, "it ends inside a field"))?;
        if let (Some(inner), WireType::LengthDelimited) = (field.message, wire_type) {
            walk(inner, body, root, depth + 1).map_err(|error| error.within(&field.name))?;
        }
    }
    Ok(())
}
