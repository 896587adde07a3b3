//! Serving HTTP/1.1 and HTTP/2 on each connection, until it is old or the server drains.
//!
//! tonic's own server closes an idle HTTP/1.1 connection after 30 s, and has no setting for that.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use hyper::body::Incoming;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tonic::body::Body;
use tower::{Service, ServiceExt};

use super::config::LimitFlags;
use super::peer::{Peer, SILENT_TIMEOUTS};
use crate::grpc::transport::{CONNECTION_WINDOW, FRAME, STREAM_WINDOW};

#[derive(Clone)]
pub(super) struct Http {
    builder: Builder<TokioExecutor>,
    connection_age: Duration,
    draining: CancellationToken,
}

impl Http {
    pub fn new(limits: &LimitFlags, draining: CancellationToken) -> Self {
        let (mut builder, stall_timeout) =
            (Builder::new(TokioExecutor::new()), limits.stall_timeout_seconds);
        // The wait for a request's head includes the idle time before it.
        builder
            .http1()
            .timer(TokioTimer::new())
            .header_read_timeout(stall_timeout.saturating_mul(SILENT_TIMEOUTS));
        builder
            .http2()
            .timer(TokioTimer::new())
            .max_frame_size(FRAME)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_concurrent_streams(limits.max_streams)
            // Past this the connection is cut as an attack. The default of 20 is reached by any
            // busy client whose calls time out while the server is short of CPU.
            .max_pending_accept_reset_streams(4 * limits.max_streams as usize)
            // The late frames of a call that was refused unread may count as errors, and come in any number.
            .max_local_error_reset_streams(None)
            .keep_alive_interval(stall_timeout)
            .keep_alive_timeout(stall_timeout);
        Self { builder, connection_age: limits.max_connection_age_seconds, draining }
    }

    /// Completes once the server is draining and every connection has ended.
    pub async fn serve<S, T>(self, service: S, connections: impl Stream<Item = (Peer, T)>)
    where
        S: Service<http::Request<Body>, Response = http::Response<Body>, Error = Infallible>,
        S: Clone + Send + 'static,
        S::Future: Send,
        T: AsyncRead + AsyncWrite + Send + Unpin + 'static,
    {
        let tasks = TaskTracker::new();
        let (spawner, draining) = (tasks.clone(), self.draining.clone());
        let accepting =
            connections.take_until(draining.cancelled()).for_each(move |(peer, socket)| {
                let service =
                    service.clone().map_request(move |request: http::Request<Incoming>| {
                        let mut request = request.map(Body::new);
                        request.extensions_mut().insert(peer.clone());
                        request
                    });
                let Self { builder, connection_age, draining } = self.clone();
                spawner.spawn(async move {
                    let service = TowerToHyperService::new(service);
                    let mut connection =
                        pin!(builder.serve_connection(TokioIo::new(socket), service));
                    tokio::select! {
                        _ = &mut connection => return,
                        _ = tokio::time::timeout(connection_age, draining.cancelled()) => {}
                    }
                    connection.as_mut().graceful_shutdown();
                    drop(connection.await);
                });
                std::future::ready(())
            });
        accepting.await;
        tasks.close();
        tasks.wait().await;
    }
}
