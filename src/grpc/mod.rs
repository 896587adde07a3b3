//! gRPC through tonic: a client, and the handlers that `lossd serve` runs.

mod client;
mod codec;
#[cfg(feature = "cli")]
pub(crate) mod handlers;
mod status;
pub(crate) mod transport;
pub(crate) mod zero_copy;

pub use crate::api::{Call, catalogue, decode, descriptors};
pub use client::{Client, is_private};

/// The messages, clients and servers of `lossd.v1`.
#[allow(missing_docs, clippy::all, rustdoc::all, reason = "generated")]
pub mod pb {
    pub use crate::api::pb::*;
    include!(concat!(env!("OUT_DIR"), "/services/lossd.v1.rs"));
}
