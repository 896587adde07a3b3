//! Charging every message to the memory budget, from its first byte in to its reply's last byte out.
//!
//! tonic buffers and decodes a message before a handler sees it, so a handler would be too late.

use std::sync::Arc;

use futures_util::FutureExt;
use tonic::body::Body;

use super::inbound::{AdmissionTerms, Inbound};
use super::outbound::Outbound;
use super::{Around, Inward, PendingResponse, Request};
use crate::engine::Budget;
use crate::grpc::handlers::call_state::CallState;
use crate::grpc::handlers::decoding::Payer;
use crate::server::methods::{Method, Role};
use crate::server::peer::Peer;

#[derive(Clone)]
pub(in crate::server) struct Admission(pub Arc<AdmissionTerms>);

impl Around for Admission {
    fn around(
        &self,
        method: &'static Method,
        mut request: Request,
        next: Inward<'_>,
    ) -> PendingResponse {
        let (state, peer): (CallState, _) =
            (request.extensions().get().cloned().unwrap_or_default(), Peer::of(&request));
        // A call in JSON has its own already.
        let budget: Budget =
            request.extensions_mut().remove().unwrap_or_else(|| self.0.budget.for_call());
        let standing = method.server_streaming.then(|| budget.lease());
        let call = next(request.map(|body| {
            let (terms, state, peer) = (self.0.clone(), state.clone(), peer.clone());
            Body::new(Inbound::new(body, method, terms, budget, state, peer))
        }));
        if method.role != Role::Work {
            return call;
        }
        let payer = Payer { state: state.clone(), shed: self.0.metrics.usage.shed.clone() };
        payer
            .pays_for(call)
            .map(|response| {
                response.map(|body| Body::new(Outbound::new(body, state, peer, standing)))
            })
            .boxed()
    }
}
