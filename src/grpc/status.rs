//! Refusals to and from tonic's status.

use prost::Message;
use tonic::metadata::MetadataMap;
use tonic::{Code, Status};

use crate::api::rpc;
use crate::error::{Error, Reason};

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let (reason, status) = (error.reason(), rpc::Status::from(error));
        let code = Code::from(status.code);
        // Retry policies go by the code alone. The pushback tells them when, or with -1 not at all.
        let mut metadata = MetadataMap::new();
        if let Reason::Overloaded(delay) = reason {
            metadata.insert("grpc-retry-pushback-ms", (delay.as_millis() as u64).into());
        } else if code == Code::ResourceExhausted {
            metadata.insert("grpc-retry-pushback-ms", (-1).into());
        }
        let details = status.encode_to_vec().into();
        Self::with_details_and_metadata(code, status.message, details, metadata)
    }
}

impl From<Status> for rpc::Status {
    /// A failure of the transport has a code and a message, but no details.
    fn from(status: Status) -> Self {
        let details = Self::decode(status.details()).unwrap_or_default().details;
        Self { code: status.code().into(), message: status.message().to_owned(), details }
    }
}
