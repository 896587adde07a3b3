//! The one mapping from an error to a gRPC status.

use std::collections::HashMap;

use prost::{Message, Name};
use tonic::metadata::MetadataMap;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

use super::pb;
use crate::error::{Error, Reason};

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
        Reason::DeadlineExceeded => (Code::DeadlineExceeded, "DEADLINE_EXCEEDED"),
        Reason::Stalled => (Code::DeadlineExceeded, "STALLED"),
        Reason::Cancelled => (Code::Cancelled, "CANCELLED"),
        Reason::Internal => (Code::Internal, "INTERNAL"),
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let (code, reason) = classify(error.reason());
        let message = error.to_string();
        let mut details = ErrorDetails::with_error_info(reason, "lossd", HashMap::new());
        if let Some(field) = error.field() {
            details.add_bad_request_violation(field, &message);
        }
        // Retry policies go by the code alone. The pushback tells them when, or with -1 not at all.
        let mut metadata = MetadataMap::new();
        if let Reason::Overloaded(delay) = error.reason() {
            details.set_retry_info(Some(delay));
            metadata.insert("grpc-retry-pushback-ms", (delay.as_millis() as u64).into());
        } else if code == Code::ResourceExhausted {
            metadata.insert("grpc-retry-pushback-ms", (-1).into());
        }
        let status = Self::with_error_details_and_metadata(code, message, details, metadata);
        match error.redundant_columns() {
            [] => status,
            columns => {
                let redundant_columns = columns.iter().map(|&column| column as u32).collect();
                with_detail(&status, &pb::CollinearFeatures { redundant_columns })
            }
        }
    }
}

/// `status` with one of lossd's own details after the standard ones.
fn with_detail<M: Name>(status: &Status, detail: &M) -> Status {
    let mut whole = tonic_types::Status::decode(status.details()).unwrap_or_default();
    let entry = whole.details.push_mut(Default::default());
    (entry.type_url, entry.value) =
        (format!("type.googleapis.com/{}", M::full_name()), detail.encode_to_vec());
    Status::with_details_and_metadata(
        status.code(),
        status.message(),
        whole.encode_to_vec().into(),
        status.metadata().clone(),
    )
}

/// An error as it stands in the result of one item of a batch or a stream.
pub(super) fn embedded(error: Error) -> tonic_types::Status {
    Message::decode(Status::from(error).details()).unwrap_or_default()
}
