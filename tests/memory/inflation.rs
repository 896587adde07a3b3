//! The ways to blow up one part of a request. They are found from its descriptor and its contents.

use itertools::Itertools;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MapKey, ReflectMessage, Value};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Inflation {
    /// A word of any string is made so much longer, wherever it stands.
    Name(String, usize),
    /// A word of a formula or an expression becomes a long sum of itself.
    Sum(String),
    /// The numbers in a formula become this.
    Degree(u32),
    /// The list or the map of this full name gets so many entries.
    List(String, usize),
    /// The integer of this full name is set to this.
    Count(String, u32),
    /// Every tensor and every list of labels has so many times the rows.
    Rows(usize),
    /// Every tensor that has a second axis is so many times as long along it.
    Columns(usize),
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty())
}

fn map_words(text: &str, change: impl Fn(&str) -> Option<String>) -> String {
    let runs = text.chars().chunk_by(|c| c.is_alphanumeric());
    let runs = runs.into_iter().map(|(_, run)| String::from_iter(run));
    runs.map(|run| change(&run).unwrap_or(run)).collect()
}

fn is_parsed(field: &FieldDescriptor) -> bool {
    ["formula", "expression", "offsets"].contains(&field.name())
}

/// Calls `see` with `message` and with every message in it.
fn visit(message: &mut DynamicMessage, see: &mut dyn FnMut(&mut DynamicMessage)) {
    for (_, value) in message.fields_mut() {
        entries(value).iter_mut().filter_map(Value::as_message_mut).for_each(|own| visit(own, see));
    }
    see(message);
}

fn entries(value: &mut Value) -> &mut [Value] {
    match value {
        Value::List(entries) => entries,
        single => std::slice::from_mut(single),
    }
}

/// Calls `see` with each of the message's own strings, the keys of its maps included.
fn strings(message: &mut DynamicMessage, mut see: impl FnMut(&FieldDescriptor, &mut String)) {
    for (field, value) in message.fields_mut() {
        if let Value::Map(map) = value {
            let renamed = map.drain().map(|(mut key, value)| {
                see(&field, key.as_string_mut().unwrap());
                (key, value)
            });
            *map = renamed.collect();
        }
        entries(value).iter_mut().filter_map(Value::as_string_mut).for_each(|own| see(&field, own));
    }
}

impl Inflation {
    pub fn all_of(request: &DynamicMessage) -> Vec<Self> {
        let mut all = vec![Self::Rows(40), Self::Rows(1_000), Self::Columns(40)];
        visit(&mut request.clone(), &mut |message| {
            strings(message, |field, text| {
                for word in words(text).map(str::to_owned) {
                    // The shorter still fits in a formula.
                    all.extend([3_000, 100_000].map(|length| Self::Name(word.clone(), length)));
                    if is_parsed(field) {
                        all.extend([Self::Sum(word), Self::Degree(30), Self::Degree(1_000)]);
                    }
                }
            });
            for field in message.descriptor().fields() {
                let name = || field.full_name().to_owned();
                if field.is_list() || field.is_map() {
                    all.extend([30, 5_000].map(|length| Self::List(name(), length)));
                }
                if matches!(field.kind(), Kind::Uint32 | Kind::Uint64 | Kind::Int64) {
                    all.extend([90, 1_000, 1 << 20, u32::MAX].map(|to| Self::Count(name(), to)));
                }
            }
        });
        all.into_iter().unique().collect()
    }

    pub fn apply(&self, request: &mut DynamicMessage) {
        visit(request, &mut |message| {
            let descriptor = message.descriptor();
            let named = |name: &str| descriptor.fields().find(|field| field.full_name() == name);
            match self {
                Self::Name(..) | Self::Sum(_) | Self::Degree(_) => {
                    strings(message, |field, text| {
                        *text = map_words(text, |word| self.of_word(word, is_parsed(field)));
                    })
                }
                Self::List(name, length) => {
                    named(name).iter().for_each(|field| lengthen(message, field, *length));
                }
                Self::Count(name, count) => {
                    named(name).iter().for_each(|field| set_count(message, field, *count));
                }
                Self::Rows(times) => tile(message, 0, *times),
                Self::Columns(times) => tile(message, 1, *times),
            }
        });
    }

    fn of_word(&self, word: &str, is_parsed: bool) -> Option<String> {
        match self {
            Self::Name(own, length) if own == word => Some(word.to_owned() + &"_".repeat(*length)),
            Self::Sum(own) if own == word && is_parsed => {
                Some(format!("({})", [word; 2_000].join("+")))
            }
            Self::Degree(degree) if is_parsed && word.parse::<u32>().is_ok_and(|own| own > 1) => {
                Some(degree.to_string())
            }
            _ => None,
        }
    }
}

/// Repeats its entries. The copies get names of their own.
fn lengthen(message: &mut DynamicMessage, field: &FieldDescriptor, length: usize) {
    match message.get_field_mut(field) {
        Value::Map(map) => {
            map.extend((0..length).map(|own| (MapKey::String(format!("p{own}")), Value::F64(1.0))));
        }
        Value::List(list) => {
            let given = if list.is_empty() {
                vec![Value::default_value(&field.kind())]
            } else {
                list.clone()
            };
            for (place, mut entry) in
                given.into_iter().cycle().enumerate().take(length).skip(list.len())
            {
                let name = match &mut entry {
                    Value::Message(inner) => inner.get_field_by_name_mut("name"),
                    other => Some(other),
                };
                name.and_then(Value::as_string_mut)
                    .into_iter()
                    .for_each(|own| *own += &place.to_string());
                list.push(entry);
            }
        }
        _ => unreachable!(),
    }
}

fn set_count(message: &mut DynamicMessage, field: &FieldDescriptor, count: u32) {
    for entry in entries(message.get_field_mut(field)) {
        *entry = match field.kind() {
            Kind::Uint32 => Value::U32(count),
            Kind::Uint64 => Value::U64(count.into()),
            _ => Value::I64(count.into()),
        };
    }
}

/// Repeats the values of a tensor or of labels. Fractions are stirred, so that the copies differ.
fn tile(message: &mut DynamicMessage, axis: usize, times: usize) {
    let shape = message.get_field_by_name_mut("shape").and_then(Value::as_list_mut);
    let length = shape.and_then(|shape| shape.get_mut(axis)?.as_u32_mut()).map(|own| *own);
    let is_tensor = ["Tensor", "Labels"].contains(&message.descriptor().name());
    if !is_tensor || length.is_none() && axis > 0 {
        return;
    }
    if let Some(length) = length {
        let shape = message.get_field_by_name_mut("shape").unwrap();
        entries(shape)[axis] = Value::U32(length.saturating_mul(times as u32));
    }
    let values = message.get_field_by_name_mut("values").and_then(Value::as_list_mut).unwrap();
    let copies = values.iter().cycle().take(times * values.len()).zip(0..);
    *values = copies
        .map(|(value, place)| match value {
            Value::F64(own) if own.fract() != 0.0 => {
                Value::F64((own * f64::from(place + 1).powi(2)).fract())
            }
            other => other.clone(),
        })
        .collect();
}
