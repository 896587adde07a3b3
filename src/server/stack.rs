//! The order of the layers, for one listener.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;

use super::config::{Access, LimitFlags};
use super::http::Http;
use super::layers::{
    Admission, AdmissionTerms, Auth, Connect, Deadline, Observe, Origins, Transcode, WebGuard, wrap,
};
use super::listener::Limited;
use super::metrics::Metrics;
use super::places::Places;
use super::tls;
use crate::engine::{Budget, Engine};

/// How often a shutdown looks at what is left.
const LOOK_INTERVAL: Duration = Duration::from_millis(50);

/// What the layers of every listener share.
pub(super) struct Stack<'a> {
    pub limits: &'a LimitFlags,
    pub access: &'a Access,
    pub engine: Engine,
    pub tokens: Arc<[String]>,
    pub metrics: Arc<Metrics>,
    pub budget: Budget,
    /// The places of the gRPC port.
    pub callers: Arc<Places>,
    pub draining: CancellationToken,
}

impl Stack<'_> {
    pub fn serve(
        &self,
        routes: Routes,
        listener: Limited,
        tls: Option<TlsAcceptor>,
    ) -> BoxFuture<'static, ()> {
        let (limits, stall_timeout) = (self.limits, self.limits.stall_timeout_seconds);
        let terms = Arc::new(AdmissionTerms {
            budget: self.budget.clone(),
            max_message_bytes: limits.max_message_bytes(),
            stall_timeout,
            metrics: self.metrics.clone(),
        });
        let origins = Origins(self.access.allow_origin.clone().into());
        let hosts = self.tokens.is_empty().then(|| self.access.allow_host.clone().into());
        let layers = tower::ServiceBuilder::new()
            // Outermost, so that every refusal below reaches a caller of plain HTTP as JSON.
            .layer(wrap(Connect(origins.clone())))
            // Next, so that it counts every refusal below.
            .layer(wrap(Observe(self.metrics.clone())))
            // Before the token, since a browser asks for leave without one.
            .layer(wrap(WebGuard { origins, hosts }))
            // Before a byte of the body is read, so that a stranger costs nothing.
            .layer(wrap(Auth(self.tokens.clone())))
            // Around the reading of the body, so that the deadline covers the upload too.
            .layer(wrap(Deadline { draining: self.draining.clone() }))
            .layer(wrap(Transcode { terms: terms.clone(), engine: self.engine.clone() }))
            // Last, but still before tonic buffers and decodes.
            .layer(wrap(Admission(terms)));
        let (service, connections) = (layers.service(routes.prepare()), listener.connections());
        let http = Http::new(limits, self.draining.clone());
        match tls {
            Some(acceptor) => {
                let secured = tls::secure(connections, acceptor, stall_timeout);
                http.serve(service, secured.map(|own| (own.get_ref().0.peer(), own))).boxed()
            }
            None => http.serve(service, connections.map(|own| (own.peer(), own))).boxed(),
        }
    }

    /// Completes once no call has been in flight and no reply unsent for a second. That is time
    /// enough for a peer to hear of the shutdown, so only silent connections are left.
    pub async fn idle(&self) {
        let mut quiet = 0;
        while quiet < 20 {
            tokio::time::sleep(LOOK_INTERVAL).await;
            let busy = self.metrics.calls_in_flight() > 0 || self.budget.used() > 0;
            quiet = if busy { 0 } else { quiet + 1 };
        }
        self.delivered().await;
    }

    /// Completes once every caller has closed its connection, or has had time to read its replies.
    pub async fn delivered(&self) {
        while self.callers.have_readers() {
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
    }
}
