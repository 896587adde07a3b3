//! The wire contract: generated messages, their conversion to and from domain types, and handlers.

mod boost;
pub(crate) mod bulk;
mod call;
mod catalogue;
mod client;
pub mod codec;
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
mod proximal;
mod status;
mod tensor;
pub(crate) mod ticket;
pub(crate) mod transport;
mod upload;
pub(crate) mod usage;

use std::sync::LazyLock;

use prost_reflect::DescriptorPool;

pub use call::Call;
pub use catalogue::catalogue;
pub use client::Client;
pub(crate) use handler::Handler;

use crate::error::{Error, Reason, Result};

/// The messages, clients and servers of `lossd.v1`.
#[allow(missing_docs, clippy::all, rustdoc::all, reason = "generated")]
pub mod pb {
    tonic::include_proto!("lossd.v1");
}

/// The encoded `FileDescriptorSet` of `lossd.v1` and its imports, with comments.
pub const DESCRIPTOR_SET: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// [`DESCRIPTOR_SET`], decoded.
pub fn descriptors() -> &'static DescriptorPool {
    static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| {
        DescriptorPool::decode(DESCRIPTOR_SET).expect("the build wrote valid descriptors")
    });
    &POOL
}

/// Reads the enum field `name`. An unknown value is refused, never taken for the default.
fn known<E: TryFrom<i32>>(name: &str, enumeration: &str, value: i32) -> Result<E> {
    E::try_from(value).map_err(|_| {
        let known = descriptors().get_enum_by_name(&format!("lossd.v1.{enumeration}"));
        let names: Vec<_> = known
            .iter()
            .flat_map(|known| known.values())
            .map(|value| format!("{} ({})", value.name(), value.number()))
            .collect();
        Error::new(
            Reason::UnknownField,
            name,
            format!("is {value}; it must be one of {}", names.join(", ")),
        )
    })
}
