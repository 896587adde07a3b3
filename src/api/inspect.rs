//! A look at a request's bytes before they are decoded.
//!
//! prost skips fields that it does not know, so a newer client's estimator or parameter would
//! become the default, and the answer would be wrong with no sign of it. And a short
//! message can decode into a huge one: two bytes make a whole empty request.

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::LazyLock;

use bytes::{Buf, Bytes};
use prost::Name;
use prost::encoding::{WireType, decode_key, decode_varint};
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor, Value};

use super::descriptors;
use super::pieces::Pieces;
use crate::error::{Error, Reason, Result};

/// Deeper than any valid request, and far from the end of the stack.
const MAX_DEPTH: usize = 10;
/// The most messages of any kind in one request: room for every item of a full batch to be a sum of a few terms.
const MAX_MESSAGES: usize = 1_000_000;
/// The most strings in the lists of one request. Decoded, each takes dozens of bytes, however short it is.
const MAX_STRINGS: usize = 2_000_000;
/// The most text of formulas in one request.
const MAX_PARSED_BYTES: usize = 1 << 20;
/// A parsed formula takes up to this much for each byte of its text.
pub(super) const PARSED_BYTES: usize = 160;
/// A list doubles as it grows, and is copied when it does.
const LIST_GROWTH: usize = 3;

/// Each message's fields by number: the descriptors in a form that is quick to walk.
struct Schema {
    messages: Vec<Vec<Option<Field>>>,
    by_name: HashMap<String, usize>,
}

struct Field {
    name: String,
    /// The index of its type, if that is a message.
    message: Option<usize>,
    /// How many entries it may have, if it is a list whose decoded form is much larger than its bytes.
    most: Option<(usize, Counted)>,
    is_strings: bool,
    /// Whether it holds text that is parsed into a tree.
    is_parsed: bool,
    /// The memory of an entry once it is decoded, if it is a list of strings or of messages.
    entry_bytes: usize,
}

/// What a limit on a list counts.
#[derive(Clone, Copy)]
enum Counted {
    Items,
    Entries,
    Axes,
}

/// The value of the option of `options.proto` that has this `name`, if `field` sets it.
fn option(field: &FieldDescriptor, name: &str) -> Option<Value> {
    let extension = descriptors().get_extension_by_name(&format!("lossd.v1.{name}"))?;
    let options = field.options();
    options.has_extension(&extension).then(|| options.get_extension(&extension).into_owned())
}

/// At most the size of the struct that `message` is decoded into.
fn struct_bytes(message: &MessageDescriptor) -> usize {
    let own = |field: FieldDescriptor| match field.is_list() || field.is_map() {
        true => size_of::<Bytes>(),
        false => value_bytes(&field.kind()),
    };
    let plain = message.fields().filter(|field| field.containing_oneof().is_none()).map(own);
    let oneofs = message.oneofs().filter_map(|oneof| oneof.fields().map(own).max());
    plain.chain(oneofs.map(|largest| largest + size_of::<usize>())).sum()
}

fn value_bytes(kind: &Kind) -> usize {
    match kind {
        Kind::Message(inner) => struct_bytes(inner),
        Kind::String | Kind::Bytes => size_of::<Bytes>(),
        _ => size_of::<f64>(),
    }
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
            let limits = [
                ("most_items", Counted::Items),
                ("most_entries", Counted::Entries),
                ("most_axes", Counted::Axes),
            ];
            let most = limits.into_iter().find_map(|(name, counted)| {
                Some((option(&field, name)?.as_u32()? as usize, counted))
            });
            let is_strings = field.is_list() && field.kind() == Kind::String;
            let is_parsed = option(&field, "parsed") == Some(Value::Bool(true));
            let has_entries =
                is_strings || message.is_some() && (field.is_list() || field.is_map());
            let entry_bytes =
                if has_entries { LIST_GROWTH * value_bytes(&field.kind()) } else { 0 };
            let name = field.name().to_owned();
            Some(Field { name, message, most, is_strings, is_parsed, entry_bytes })
        });
        fields.collect()
    });
    let by_name = all.iter().zip(0..).map(|(message, index)| (message.name().to_owned(), index));
    Schema { messages: messages.collect(), by_name: by_name.collect() }
});

/// Decodes a message of `lossd.v1` as the server does.
pub fn decode<M: Name + Default>(bytes: Bytes) -> Result<M> {
    decode_charged(bytes, |_| Ok(()))
}

/// As [`decode`]. First it tells `charge` how many bytes the request's structs and parsed formulas
/// will take, beyond a few times its length, and stops if that fails.
pub fn decode_charged<M: Name + Default>(
    bytes: Bytes,
    charge: impl FnOnce(usize) -> Result<()>,
) -> Result<M> {
    charge(inspect(M::NAME, &bytes[..])?)?;
    M::decode(bytes).map_err(|error| malformed(M::NAME, error))
}

/// As [`decode`], for a message in consecutive `pieces`. A tensor's data that is within one piece
/// is shared, and not copied.
pub fn decode_pieces<M: Name + Default>(pieces: &[Bytes]) -> Result<M> {
    inspect(M::NAME, Pieces::new(pieces))?;
    M::decode(Pieces::new(pieces)).map_err(|error| malformed(M::NAME, error))
}

/// Refuses `bytes` if the message of `lossd.v1` called `name` has no place for a field in them.
/// Returns the memory of its lists' entries and its parsed formulas.
fn inspect(name: &str, mut bytes: impl Buf) -> Result<usize> {
    // A client may meet a newer server, and can do without the fields that it does not know.
    if !name.ends_with("Request") {
        return Ok(0);
    }
    let mut walk = Walk { root: name, ..Walk::default() };
    if let Some(&message) = SCHEMA.by_name.get(name) {
        walk.message(message, &mut bytes, 0, 0)?;
    }
    Ok(walk.entry_bytes + PARSED_BYTES * walk.parsed_bytes)
}

fn malformed(name: &str, why: impl Display) -> Error {
    Error::general(Reason::MalformedMessage, format!("the message is not a valid {name}: {why}"))
}

#[derive(Default)]
struct Walk<'a> {
    root: &'a str,
    messages: usize,
    strings: usize,
    parsed_bytes: usize,
    entry_bytes: usize,
}

impl Walk<'_> {
    /// Refuses a string of `length` bytes in `field` if it takes the request past a limit.
    fn count_text(&mut self, field: &Field, length: usize) -> Result<()> {
        self.strings += usize::from(field.is_strings);
        self.parsed_bytes += if field.is_parsed { length } else { 0 };
        let problem = if self.strings > MAX_STRINGS {
            format!(
                "brings the request's strings to more than {MAX_STRINGS}, which is the limit. Send labels as codes, or the rows through a stream"
            )
        } else if self.parsed_bytes > MAX_PARSED_BYTES {
            format!(
                "brings the request's formulas to more than {MAX_PARSED_BYTES} bytes, which is the limit. Send a batch's formula once, in common"
            )
        } else {
            return Ok(());
        };
        Err(Error::new(Reason::LimitExceeded, &field.name, problem))
    }

    /// Walks the fields of a `message`, after which `after` of the `bytes` remain.
    fn message(
        &mut self,
        message: usize,
        bytes: &mut impl Buf,
        after: usize,
        depth: usize,
    ) -> Result<()> {
        self.messages += 1;
        if depth > MAX_DEPTH {
            return Err(Error::new(
                Reason::InvalidParameter,
                "",
                "is nested too deeply; a term of a sum may not be a sum itself",
            ));
        }
        if self.messages > MAX_MESSAGES {
            return Err(Error::general(
                Reason::LimitExceeded,
                format!(
                    "the request holds more than {MAX_MESSAGES} messages; send a smaller batch"
                ),
            ));
        }
        // No message has more than one list with a limit.
        let (root, mut entries) = (self.root, 0);
        while bytes.remaining() > after {
            let (number, wire_type) = decode_key(bytes).map_err(|error| malformed(root, error))?;
            let Some(Some(field)) = SCHEMA.messages[message].get(number as usize) else {
                let problem = "is a field number that this server does not know; \
                    is the client newer than the server?";
                return Err(Error::new(Reason::UnknownField, format!("#{number}"), problem));
            };
            let length = match wire_type {
                WireType::Varint => decode_varint(bytes).map(|_| 0),
                WireType::LengthDelimited => decode_varint(bytes),
                WireType::SixtyFourBit => Ok(8),
                WireType::ThirtyTwoBit => Ok(4),
                WireType::StartGroup | WireType::EndGroup => {
                    return Err(malformed(root, "it has a group"));
                }
            };
            let length = usize::try_from(length.map_err(|error| malformed(root, error))?)
                .unwrap_or(usize::MAX);
            let end = (bytes.remaining().checked_sub(length).filter(|&end| end >= after))
                .ok_or_else(|| malformed(root, "it ends inside a field"))?;
            self.count_text(field, length)?;
            self.entry_bytes += field.entry_bytes;
            if let Some((most, counted)) = field.most {
                let packed = field.message.is_none() && wire_type == WireType::LengthDelimited;
                entries +=
                    if packed { (0..length).filter(|_| bytes.get_u8() < 0x80).count() } else { 1 };
                if entries > most {
                    return Err(too_many(&field.name, counted, entries, most));
                }
            }
            if let (Some(inner), WireType::LengthDelimited) = (field.message, wire_type) {
                self.message(inner, bytes, end, depth + 1).map_err(|error| match field.most {
                    Some(_) => error.within(&format!("{}[{}]", field.name, entries - 1)),
                    None => error.within(&field.name),
                })?;
            }
            bytes.advance(bytes.remaining() - end);
        }
        Ok(())
    }
}

fn too_many(field: &str, counted: Counted, found: usize, most: usize) -> Error {
    match counted {
        Counted::Axes => Error::new(
            Reason::MalformedTensor,
            field,
            format!("has {found} axes; at most {most} are allowed"),
        ),
        Counted::Entries => Error::new(
            Reason::InvalidParameter,
            field,
            format!("has more than {most} entries, which is the limit"),
        ),
        Counted::Items => Error::new(
            Reason::LimitExceeded,
            field,
            format!(
                "has more than {most} items, which is the limit; send smaller batches, or a stream"
            ),
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fit::MAX_QUANTILES;
    use crate::loss::WeightedSum;
    use crate::numeric::Tensor;

    #[test]
    fn the_protocol_states_the_limits_that_the_library_has() {
        let most = |message: &str, name: &str| {
            let mut fields = SCHEMA.messages[SCHEMA.by_name[message]].iter().flatten();
            fields.find(|field| field.name == name).unwrap().most.unwrap().0
        };
        assert_eq!(
            [most("Tensor", "shape"), most("WeightedSum", "terms"), most("Model", "quantiles")],
            [Tensor::MAX_RANK, WeightedSum::MAX_TERMS, MAX_QUANTILES]
        );
    }
}
