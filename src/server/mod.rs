//! The listeners, and the layers around the handlers.

mod config;
mod metrics;

use std::net::SocketAddr;

use anyhow::Context;
use tokio::net::TcpListener;
use tonic::transport::server::TcpIncoming;
use tower::util::{MapRequestLayer, MapResponseLayer};

pub use config::Config;

use crate::engine::Engine;
use crate::grpc::pb::{
    fit_service_server::FitServiceServer, loss_service_server::LossServiceServer,
};
use crate::grpc::{DESCRIPTOR_SET, FitHandler, LossHandler, bulk, transport};
use metrics::Metrics;

/// A server that holds its ports and is ready to serve.
#[derive(Debug)]
pub struct Server {
    config: Config,
    grpc: TcpListener,
    metrics: TcpListener,
}

impl Server {
    /// Binds the ports that `config` names.
    pub async fn bind(config: Config) -> anyhow::Result<Self> {
        let bind = async |flag: &str, address: SocketAddr| {
            TcpListener::bind(address)
                .await
                .with_context(|| format!("cannot listen on {address}; choose another with {flag}"))
        };
        Ok(Self {
            grpc: bind("--listen", config.listen).await?,
            metrics: bind("--metrics-listen", config.metrics_listen).await?,
            config,
        })
    }

    /// Where gRPC is served.
    pub fn address(&self) -> std::io::Result<SocketAddr> {
        self.grpc.local_addr()
    }

    /// Where `/metrics` is served.
    pub fn metrics_address(&self) -> std::io::Result<SocketAddr> {
        self.metrics.local_addr()
    }

    /// Serves until `shutdown` completes.
    pub async fn serve(self, shutdown: impl Future<Output = ()>) -> anyhow::Result<()> {
        let engine = Engine::new(self.config.threads())?;
        let limit = self.config.max_message_bytes();
        let (reporter, health) = tonic_health::server::health_reporter();
        reporter.set_serving::<LossServiceServer<LossHandler>>().await;
        reporter.set_serving::<FitServiceServer<FitHandler>>().await;
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };

        let metrics = Metrics::new();
        let counter = metrics.clone();
        let grpc = transport::tuned_server()
            .layer(MapRequestLayer::new(move |request: http::Request<tonic::body::Body>| {
                counter.count_call(request.uri().path());
                request
            }))
            .layer(MapResponseLayer::new(bulk::reattach_response))
            .add_service(
                LossServiceServer::new(LossHandler(engine.clone()))
                    .max_decoding_message_size(limit),
            )
            .add_service(FitServiceServer::new(FitHandler(engine)).max_decoding_message_size(limit))
            .add_service(health)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?)
            // The builder's own `tcp_nodelay` does not reach a listener that is passed in.
            .serve_with_incoming(TcpIncoming::from(self.grpc).with_nodelay(Some(true)));

        tokio::select! {
            served = grpc => served?,
            served = axum::serve(self.metrics, metrics.router()) => served?,
            () = shutdown => {}
        }
        Ok(())
    }
}
