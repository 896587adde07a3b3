//! Proto3 JSON to and from protobuf's bytes, for calls over plain HTTP.
//!
//! Both directions go from bytes to bytes. A tree of values in between would take thirty times the
//! memory of a list of numbers.

mod body;
mod charged;
mod openapi;
mod read;
mod write;

use std::sync::LazyLock;

use prost_reflect::{DescriptorPool, MethodDescriptor};

pub(super) use body::{inflate, inflation_cost, within_limit};
pub(super) use charged::Charged;
pub(super) use openapi::document;
pub(super) use read::to_protobuf;
pub(super) use write::{to_json, to_value};

use super::methods::Method;

/// Every method that can be called with JSON.
fn unary_methods() -> &'static [MethodDescriptor] {
    static METHODS: LazyLock<Vec<MethodDescriptor>> = LazyLock::new(|| {
        let health = DescriptorPool::decode(tonic_health::pb::FILE_DESCRIPTOR_SET);
        let services = crate::api::descriptors()
            .services()
            .chain(health.iter().flat_map(DescriptorPool::services))
            .collect::<Vec<_>>();
        let methods = services.iter().flat_map(|service| service.methods());
        methods.filter(|own| !own.is_client_streaming() && !own.is_server_streaming()).collect()
    });
    &METHODS
}

pub(super) fn descriptor(method: &Method) -> Option<&'static MethodDescriptor> {
    unary_methods()
        .iter()
        .find(|own| own.name() == method.name && own.parent_service().full_name() == method.service)
}
