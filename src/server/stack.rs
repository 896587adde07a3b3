//! The HTTP/2 settings and the order of the layers, for one listener.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use prometheus_client::metrics::gauge::Gauge;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::ServerTlsConfig;

use super::config::Limits;
use super::layers::{Admission, Auth, Deadline, Observe, Wrap};
use super::listener::Listener;
use super::metrics::Metrics;
use crate::engine::Budget;
use crate::grpc::transport;

/// What the layers of every listener share.
pub(super) struct Stack<'a> {
    pub limits: &'a Limits,
    pub tokens: Arc<[String]>,
    pub metrics: Arc<Metrics>,
    pub budget: Budget,
    pub draining: CancellationToken,
}

impl Stack<'_> {
    pub fn serve(
        &self,
        routes: Routes,
        listener: Listener,
        tls: Option<ServerTlsConfig>,
        open: Gauge,
    ) -> anyhow::Result<impl Future<Output = Result<(), tonic::transport::Error>> + use<>> {
        let (limits, stall_timeout) = (self.limits, self.limits.stall_timeout_seconds);
        let mut server = transport::tuned_server()
            .max_concurrent_streams(limits.max_streams)
            // Past this the connection is cut as an attack. The default of 20 is reached by any
            // busy client whose calls time out while the server is short of CPU.
            .http2_max_pending_accept_reset_streams(Some(4 * limits.max_streams as usize))
            .http2_keepalive_interval(Some(stall_timeout))
            .http2_keepalive_timeout(Some(stall_timeout))
            // Without tonic's grace period, which would cut the socket with no GOAWAY.
            .max_connection_age(limits.max_connection_age_seconds);
        if let Some(tls) = tls {
            server = server
                .tls_config(tls)
                .context("cannot use the TLS certificate, key or authorities")?;
        }
        let layers = tower::ServiceBuilder::new()
            // First, so that it counts every refusal below.
            .layer(Wrap(Observe(self.metrics.clone())))
            // Before a byte of the body is read, so that a stranger costs nothing.
            .layer(Wrap(Auth(self.tokens.clone())))
            // Around admission, so that the deadline covers the upload too.
            .layer(Wrap(Deadline { draining: self.draining.clone() }))
            // Last, but still before tonic buffers and decodes.
            .layer(Wrap(Admission::new(
                self.budget.clone(),
                limits.max_message_bytes(),
                stall_timeout,
                self.metrics.clone(),
            )));
        let connections = listener.connections(limits.max_connections, stall_timeout, open);
        Ok(server.serve_with_incoming_shutdown(
            layers.service(routes.prepare()),
            connections,
            self.draining.clone().cancelled_owned(),
        ))
    }

    /// Completes once no call has been in flight and no reply unsent for a second. That is time
    /// enough for a peer to hear of the shutdown, so only silent connections are left.
    pub async fn idle(&self) {
        let mut quiet = 0;
        while quiet < 20 {
            tokio::time::sleep(Duration::from_millis(50)).await;
            quiet = if self.metrics.calls_in_flight() == 0 && self.budget.used() == 0 {
                quiet + 1
            } else {
                0
            };
        }
    }
}
