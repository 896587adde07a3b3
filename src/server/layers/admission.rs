//! Charging every message to the memory budget, from its first byte in to its reply's last byte out.
//!
//! tonic buffers and decodes a message before a handler sees it, so a handler would be too late.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tonic::body::Body;

use super::inbound::Inbound;
use super::outbound::Outbound;
use super::{Answer, Around, Inward, Request};
use crate::engine::Budget;
use crate::grpc::ticket::Ticket;
use crate::server::methods::{Method, Role};
use crate::server::metrics::Metrics;
use crate::server::peer::Peer;

#[derive(Clone)]
pub struct Admission(pub(super) Arc<Terms>);

pub(super) struct Terms {
    pub budget: Budget,
    pub max_message_bytes: usize,
    pub stall_timeout: Duration,
    pub metrics: Arc<Metrics>,
}

impl Admission {
    pub(in crate::server) fn new(
        budget: Budget,
        max_message_bytes: usize,
        stall_timeout: Duration,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self(Arc::new(Terms { budget, max_message_bytes, stall_timeout, metrics }))
    }
}

impl Around for Admission {
    fn around(&self, method: &'static Method, request: Request, next: Inward<'_>) -> Answer {
        let (ticket, peer): (Ticket, _) =
            (request.extensions().get().cloned().unwrap_or_default(), Peer::of(&request));
        let call = next(request.map(|body| {
            Body::new(Inbound::new(body, method, self.0.clone(), ticket.clone(), peer.clone()))
        }));
        if method.role != Role::Work {
            return call;
        }
        let standing = method.server_streaming.then(|| self.0.budget.lease());
        call.map(|response| {
            response.map(|body| Body::new(Outbound::new(body, ticket, peer, standing)))
        })
        .boxed()
    }
}
