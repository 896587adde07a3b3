//! Charging every message to the memory budget, from its first byte in to its reply's last byte out.
//!
//! tonic buffers and decodes a message before a handler sees it, so a handler would be too late.

use std::sync::Arc;

use futures_util::FutureExt;
use tonic::body::Body;

use super::inbound::{Inbound, Terms};
use super::outbound::Outbound;
use super::{Answer, Around, Inward, Request};
use crate::grpc::handlers::call_state::CallState;
use crate::server::methods::{Method, Role};
use crate::server::peer::Peer;

#[derive(Clone)]
pub(in crate::server) struct Admission(pub Arc<Terms>);

impl Around for Admission {
    fn around(&self, method: &'static Method, request: Request, next: Inward<'_>) -> Answer {
        let (state, peer): (CallState, _) =
            (request.extensions().get().cloned().unwrap_or_default(), Peer::of(&request));
        let call = next(request.map(|body| {
            Body::new(Inbound::new(body, method, self.0.clone(), state.clone(), peer.clone()))
        }));
        if method.role != Role::Work {
            return call;
        }
        let standing = method.server_streaming.then(|| self.0.budget.lease());
        call.map(|response| {
            response.map(|body| Body::new(Outbound::new(body, state, peer, standing)))
        })
        .boxed()
    }
}
