//! The one mapping from an error to a `google.rpc.Status`.

use prost::Name;
use prost_types::Any;

use super::{pb, rpc};
use crate::error::{Error, Reason};

/// The key, in the metadata of `ErrorInfo`, of [`Error::setting`].
const SETTING: &str = "setting";

/// The values of `google.rpc.Code` that lossd uses.
#[derive(Clone, Copy)]
enum Code {
    Cancelled = 1,
    InvalidArgument = 3,
    DeadlineExceeded = 4,
    PermissionDenied = 7,
    ResourceExhausted = 8,
    FailedPrecondition = 9,
    OutOfRange = 11,
    Unimplemented = 12,
    Internal = 13,
    Unauthenticated = 16,
}

/// The code, and the `ErrorInfo` reason that clients may rely on.
fn classify(reason: Reason) -> (Code, &'static str) {
    match reason {
        Reason::MalformedMessage => (Code::InvalidArgument, "MALFORMED_MESSAGE"),
        Reason::UnknownField => (Code::InvalidArgument, "UNKNOWN_FIELD"),
        Reason::MissingField => (Code::InvalidArgument, "MISSING_FIELD"),
        Reason::MalformedTensor => (Code::InvalidArgument, "MALFORMED_TENSOR"),
        Reason::ShapeMismatch => (Code::InvalidArgument, "SHAPE_MISMATCH"),
        Reason::InvalidValue => (Code::InvalidArgument, "INVALID_VALUE"),
        Reason::InvalidParameter => (Code::InvalidArgument, "INVALID_PARAMETER"),
        Reason::LimitExceeded => (Code::ResourceExhausted, "LIMIT_EXCEEDED"),
        Reason::CollinearFeatures => (Code::InvalidArgument, "COLLINEAR_FEATURES"),
        Reason::TooFewRows => (Code::InvalidArgument, "TOO_FEW_ROWS"),
        Reason::NoMinimum => (Code::InvalidArgument, "NO_MINIMUM"),
        Reason::BrokenUpload => (Code::InvalidArgument, "BROKEN_UPLOAD"),
        Reason::Overflow => (Code::OutOfRange, "OVERFLOW"),
        Reason::NotConverged => (Code::FailedPrecondition, "NOT_CONVERGED"),
        Reason::Overloaded(_) => (Code::ResourceExhausted, "OVERLOADED"),
        Reason::Unauthenticated => (Code::Unauthenticated, "UNAUTHENTICATED"),
        Reason::Forbidden => (Code::PermissionDenied, "FORBIDDEN"),
        Reason::Unsupported => (Code::Unimplemented, "UNSUPPORTED"),
        Reason::DeadlineExceeded => (Code::DeadlineExceeded, "DEADLINE_EXCEEDED"),
        Reason::Stalled => (Code::DeadlineExceeded, "STALLED"),
        Reason::Cancelled => (Code::Cancelled, "CANCELLED"),
        Reason::Internal => (Code::Internal, "INTERNAL"),
    }
}

impl From<Error> for rpc::Status {
    fn from(error: Error) -> Self {
        let (code, reason) = classify(error.reason());
        let message = error.to_string();
        let mut details = Vec::new();
        if let Reason::Overloaded(delay) = error.reason() {
            details.push(packed(&rpc::RetryInfo { retry_delay: delay.try_into().ok() }));
        }
        let (reason, domain) = (reason.to_owned(), "lossd".to_owned());
        let setting = error.setting().map(|setting| (SETTING.to_owned(), setting.to_owned()));
        let metadata = setting.into_iter().collect();
        details.push(packed(&rpc::ErrorInfo { reason, domain, metadata }));
        if let Some((path, field)) = error.field().zip(error.whole_field()) {
            let violation = rpc::bad_request::FieldViolation {
                field: path.to_owned(),
                description: message.clone(),
                ..Default::default()
            };
            details.push(packed(&rpc::BadRequest { field_violations: vec![violation] }));
            details.push(packed(&pb::Fault {
                field: field.to_owned(),
                index: error.index().iter().map(|&place| place as u64).collect(),
                column: error.column().unwrap_or_default().to_owned(),
                problem: error.problem().to_owned(),
            }));
        }
        if let columns @ [_, ..] = error.redundant_columns() {
            let redundant_columns = columns.iter().map(|&column| column as u32).collect();
            details.push(packed(&pb::CollinearFeatures { redundant_columns }));
        }
        Self { code: code as i32, message, details }
    }
}

impl rpc::Status {
    /// See [`Error::setting`].
    pub fn setting(&self) -> Option<String> {
        self.detail::<rpc::ErrorInfo>()?.metadata.remove(SETTING)
    }

    /// The detail of the type `M`, if there is one.
    pub fn detail<M: Name + Default>(&self) -> Option<M> {
        self.details.iter().find_map(|detail| detail.to_msg().ok())
    }
}

/// `detail`, with the host in its type's URL that every gRPC library expects.
fn packed<M: Name>(detail: &M) -> Any {
    Any {
        type_url: format!("type.googleapis.com/{}", M::full_name()),
        value: detail.encode_to_vec(),
    }
}
