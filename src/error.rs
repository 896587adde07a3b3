//! The one error type: a stable reason, the field at fault, and what to change.

use std::fmt;

/// The result of anything that can refuse its input.
pub type Result<T, E = Error> = std::result::Result<T, E>;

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
pub struct Error(Box<Parts>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Parts {
    reason: Reason,
    /// `None` if no field is to blame, and empty if it is the one that the error is put within.
    field: Option<String>,
    /// The element at fault, which `field` ends in.
    index: Vec<usize>,
    problem: String,
    redundant_columns: Vec<usize>,
}

impl Error {
    /// Blames `field`, with `problem` as the rest of the sentence.
    pub(crate) fn new(
        reason: Reason,
        field: impl Into<String>,
        problem: impl Into<String>,
    ) -> Self {
        let mut error = Self::general(reason, problem);
        error.0.field = Some(field.into());
        error
    }

    /// An error that no one field is to blame for.
    pub(crate) fn general(reason: Reason, problem: impl Into<String>) -> Self {
        Self(Box::new(Parts {
            reason,
            field: None,
            index: Vec::new(),
            problem: problem.into(),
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
    pub(crate) fn at(mut self, index: impl IntoIterator<Item = usize>) -> Self {
        self.0.index = index.into_iter().collect();
        let subscripts = self.subscripts();
        self.0.field.get_or_insert_default().push_str(&subscripts);
        self
    }

    /// Puts the field under `parent`.
    #[must_use]
    pub(crate) fn within(mut self, parent: &str) -> Self {
        self.0.field = self.0.field.map(|field| {
            if field.is_empty() { parent.to_owned() } else { format!("{parent}.{field}") }
        });
        self
    }

    /// Why the call was refused.
    pub fn reason(&self) -> Reason {
        self.0.reason
    }

    /// The path of the field at fault, such as `target[17]`, if there is one.
    pub fn field(&self) -> Option<&str> {
        self.0.field.as_deref()
    }

    /// The path without the element's index, such as `target`.
    pub fn whole_field(&self) -> Option<&str> {
        self.field().map(|field| &field[..field.len() - self.subscripts().len()])
    }

    /// The place of the element at fault along each axis. Empty if no one element is.
    pub fn index(&self) -> &[usize] {
        &self.0.index
    }

    /// The message without the field's path.
    pub fn problem(&self) -> &str {
        &self.0.problem
    }

    fn subscripts(&self) -> String {
        self.0.index.iter().map(|place| format!("[{place}]")).collect()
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

/// A float as a caller would have typed it: `2`, `0.5`, `1e300`.
pub(crate) struct Number<T>(pub T);

impl<T: fmt::Debug> fmt::Display for Number<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{:?}", self.0);
        f.write_str(text.strip_suffix(".0").unwrap_or(&text))
    }
}
