//! The one error type: a stable reason, the field at fault, and what to change.

use std::fmt;

/// The result of anything that can refuse its input.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The fields that hold tables, whose paths may end in a column.
const TABLES: [&str; 3] = ["table", "baseline", "inputs"];

/// Why a call was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The bytes are not the message that the method takes.
    MalformedMessage,
    /// The message has a field or an enum value that this version does not know.
    UnknownField,
    /// A required field is unset.
    MissingField,
    /// A tensor's shape, type and contents disagree with each other.
    MalformedTensor,
    /// A tensor's shape does not suit the loss or the other tensors.
    ShapeMismatch,
    /// An element is outside its allowed range.
    InvalidValue,
    /// A parameter is outside its allowed range, or does not apply.
    InvalidParameter,
    /// The request is past one of the stated limits.
    LimitExceeded,
    /// A result is infinite, or too large for its type.
    Overflow,
    /// Some features are linear combinations of others.
    CollinearFeatures,
    /// There is too little data for the number of coefficients.
    TooFewRows,
    /// The loss falls for ever as the coefficients grow, as it does on separable classes.
    NoMinimum,
    /// An upload's messages are out of order, or do not add up to what was declared.
    BrokenUpload,
    /// A fit did not settle.
    NotConverged,
    /// The server has no room for the call now. It is worth trying again after the delay.
    Overloaded(std::time::Duration),
    /// The call carries no valid token.
    Unauthenticated,
    /// The call may come from a web page that the server was not told to trust.
    Forbidden,
    /// The server does not have this method, or does not take this kind of HTTP request.
    Unsupported,
    /// The call's deadline passed.
    DeadlineExceeded,
    /// The caller stopped sending in the middle of its request.
    Stalled,
    /// The caller no longer wants the result.
    Cancelled,
    /// A fault in lossd.
    Internal,
}

/// A refusal. It reads as a sentence whose subject is the field at fault.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Refusal>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Refusal {
    reason: Reason,
    /// `None` if no field is to blame, and empty if it is the one that the error is put within.
    field: Option<String>,
    /// `field`, then the element and the column at fault.
    path: Option<String>,
    index: Vec<usize>,
    column: Option<String>,
    problem: String,
    setting: Option<&'static str>,
    redundant_columns: Vec<usize>,
}

impl Error {
    /// Blames `field`, with `problem` as the rest of the sentence.
    pub(crate) fn new(
        reason: Reason,
        field: impl Into<String>,
        problem: impl Into<String>,
    ) -> Self {
        Self::general(reason, problem).changed(|parts| parts.field = Some(field.into()))
    }

    /// An error that no one field is to blame for.
    pub(crate) fn general(reason: Reason, problem: impl Into<String>) -> Self {
        Self(Box::new(Refusal {
            reason,
            field: None,
            path: None,
            index: Vec::new(),
            column: None,
            problem: printable(&problem.into()),
            setting: None,
            redundant_columns: Vec::new(),
        }))
    }

    pub(crate) fn internal() -> Self {
        Self::general(
            Reason::Internal,
            "the call failed; this is a fault in lossd, not in the request",
        )
    }

    pub(crate) fn missing(field: &str) -> Self {
        Self::new(Reason::MissingField, field, "is required")
    }

    pub(crate) fn parameter(name: &str, value: f64, allowed: impl fmt::Display) -> Self {
        let problem = format!("is {}; it must be {allowed}", Number(value));
        Self::new(Reason::InvalidParameter, name, problem)
    }

    /// Refuses a loss for the use that it was put to, saying what is `allowed`.
    pub(crate) fn unsuitable(allowed: &str) -> Self {
        Self::new(Reason::InvalidParameter, "", format!("cannot be used here; {allowed}"))
    }

    pub(crate) fn collinear(problem: String, redundant_columns: Vec<usize>) -> Self {
        let mut error = Self::new(Reason::CollinearFeatures, "features", problem);
        error.0.redundant_columns = redundant_columns;
        error
    }

    /// Under [`Reason::CollinearFeatures`], each column that the earlier ones explain.
    pub fn redundant_columns(&self) -> &[usize] {
        &self.0.redundant_columns
    }

    /// Blames one element of the field, given by its place along each axis.
    #[must_use]
    pub(crate) fn at(self, index: impl IntoIterator<Item = usize>) -> Self {
        self.changed(|parts| parts.index = index.into_iter().collect())
    }

    /// Blames a column of a table, which is then part of the table's path, or a name in a formula.
    #[must_use]
    pub(crate) fn in_column(self, name: &str) -> Self {
        self.changed(|parts| parts.column = Some(excerpt(name)))
    }

    /// Puts the field under `parent`.
    #[must_use]
    pub(crate) fn within(self, parent: &str) -> Self {
        self.changed(|parts| {
            parts.field = parts.field.take().map(|field| {
                let dot = if field.is_empty() || field.starts_with('[') { "" } else { "." };
                format!("{parent}{dot}{field}")
            });
        })
    }

    /// Blames `field` in place of the one that was derived from it.
    #[must_use]
    pub(crate) fn moved_to(self, field: &str) -> Self {
        self.changed(|parts| parts.field = Some(field.to_owned()))
    }

    /// Notes that the message names `setting`, a field of the request.
    #[must_use]
    pub(crate) fn naming(self, setting: &'static str) -> Self {
        self.changed(|parts| parts.setting = Some(setting))
    }

    /// The field of the request that the message names beside its subject, usually as the remedy.
    pub fn setting(&self) -> Option<&str> {
        self.0.setting
    }

    /// Adds a sentence to the message.
    #[must_use]
    pub(crate) fn adding(self, sentence: impl fmt::Display) -> Self {
        self.changed(|parts| parts.problem = printable(&format!("{}. {sentence}", parts.problem)))
    }

    fn changed(mut self, change: impl FnOnce(&mut Refusal)) -> Self {
        change(&mut self.0);
        let Refusal { field, index, column, .. } = &*self.0;
        let subscripts: String = index.iter().map(|place| format!("[{place}]")).collect();
        let column = column
            .as_ref()
            .filter(|_| {
                let is_table = |field: &String| TABLES.iter().any(|table| field.ends_with(table));
                field.as_ref().is_some_and(is_table)
            })
            .map_or(String::new(), |name| format!(".{name}"));
        self.0.path =
            field.as_ref().map(|field| printable(&format!("{field}{subscripts}{column}")));
        self
    }

    /// Why the call was refused.
    pub fn reason(&self) -> Reason {
        self.0.reason
    }

    /// The path of the field at fault, such as `target[17]`, if there is one.
    pub fn field(&self) -> Option<&str> {
        self.0.path.as_deref()
    }

    /// The path without the element's index or the column, such as `target`.
    pub fn whole_field(&self) -> Option<&str> {
        self.0.field.as_deref()
    }

    /// The place of the element at fault along each axis. Empty if no one element is.
    pub fn index(&self) -> &[usize] {
        &self.0.index
    }

    /// The message without the field's path.
    pub fn problem(&self) -> &str {
        &self.0.problem
    }

    /// The column of a table, or the expression in its columns, that is at fault, if one is. On
    /// `formula`, it is the name that is no column.
    pub fn column(&self) -> Option<&str> {
        self.0.column.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.field() {
            Some(field) => write!(f, "{field} {}", self.problem()),
            None => f.write_str(self.problem()),
        }
    }
}

impl std::error::Error for Error {}

/// Refuses `field` if it `is_set`, because it would have to be ignored.
pub(crate) fn refuse_if(is_set: bool, field: &str, problem: &str) -> Result<()> {
    if is_set { Err(Error::new(Reason::InvalidParameter, field, problem)) } else { Ok(()) }
}

/// A float as a caller would have typed it: `2`, `0.5`, `1e300`.
pub(crate) struct Number<T>(pub T);

impl<T: fmt::Debug> fmt::Display for Number<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{:?}", self.0);
        f.write_str(text.strip_suffix(".0").unwrap_or(&text))
    }
}

/// A number that was computed, and not typed, to four digits.
pub(crate) fn rounded(value: f64) -> Number<f64> {
    Number(format!("{value:.3e}").parse().unwrap_or(value))
}

/// Whether `c` could drive a terminal, reorder a line or break XML.
fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// `text` with control characters spelled out.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_hidden(c) { shown.extend(c.escape_default()) } else { shown.push(c) }
    }
    shown
}

/// The same `json`, with the control characters escaped that its syntax allows within a string.
#[cfg(feature = "cli")]
pub(crate) fn printable_json(json: &str) -> std::borrow::Cow<'_, str> {
    let needs_escape = |c: char| c > '~' && is_hidden(c);
    if !json.contains(needs_escape) {
        return json.into();
    }
    let mut shown = String::with_capacity(json.len());
    for c in json.chars() {
        if needs_escape(c) { shown += &format!("\\u{:04x}", u32::from(c)) } else { shown.push(c) }
    }
    shown.into()
}

/// The start of a caller's `text`. A refusal travels in a header, which has little room.
pub(crate) fn excerpt(text: &str) -> String {
    const MOST_CHARACTERS: usize = 60;
    match text.char_indices().nth(MOST_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// A name or a label within a message.
pub(crate) fn quoted(text: &str) -> String {
    format!("\"{}\"", excerpt(text))
}

/// The first few of `items`, and how many more there are.
pub(crate) fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    const MOST_BYTES: usize = 400;
    let (count, mut text) = (items.len(), String::new());
    for (place, item) in items.enumerate() {
        if text.len() > MOST_BYTES {
            return format!("{text}, {} more", count - place);
        }
        text += if place == 0 { "" } else { ", " };
        text += &item;
    }
    text
}
