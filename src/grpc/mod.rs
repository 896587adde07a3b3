//! The wire contract: generated messages, their conversion to and from domain types, and handlers.

mod batch;
mod boost;
mod call;
pub(crate) mod call_state;
mod catalogue;
mod client;
mod codec;
mod enums;
mod estimator;
mod evaluate;
mod fit;
mod fit_service;
mod handler;
mod inspect;
mod linear_objective;
mod loss;
mod loss_service;
mod model;
mod predict;
mod proximal;
mod status;
mod tensor;
pub(crate) mod transport;
mod upload;
pub(crate) mod usage;
pub(crate) mod zero_copy;

use std::sync::LazyLock;

use prost_reflect::DescriptorPool;

pub use call::Call;
pub use catalogue::catalogue;
pub use client::Client;
pub(crate) use client::is_private;
pub use codec::decode;
pub(crate) use handler::Handler;

/// The messages, clients and servers of `lossd.v1`.
#[allow(missing_docs, clippy::all, rustdoc::all, reason = "generated")]
pub mod pb {
    tonic::include_proto!("lossd.v1");
}

/// The encoded `FileDescriptorSet` of `lossd.v1` and its imports, with comments.
pub(crate) const DESCRIPTOR_SET: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// The descriptors of `lossd.v1`, which turn its messages to and from JSON.
pub fn descriptors() -> &'static DescriptorPool {
    static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| {
        DescriptorPool::decode(DESCRIPTOR_SET).expect("the build wrote valid descriptors")
    });
    &POOL
}
