//! Starting the server, and shutting it down.

pub(crate) mod access;
mod allocator;
mod backlog;
mod config;
mod connection;
mod http;
mod json;
mod layers;
mod listener;
mod methods;
mod metrics;
mod peer;
mod places;
mod resources;
mod stack;
mod telemetry;
mod tls;
mod traces;

use std::sync::Arc;

use ::http::StatusCode;
use axum::routing::{MethodRouter, get};
use futures_util::FutureExt;
use prometheus_client::metrics::gauge::Gauge;
use tokio_util::sync::CancellationToken;
use tonic::server::NamedService;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

pub use config::Config;
pub use telemetry::Telemetry;

use crate::api::DESCRIPTOR_SET;
use crate::engine::{self, Budget, Engine};
use crate::grpc::handlers::Handler;
use crate::grpc::pb::{
    fit_service_server::FitServiceServer, loss_service_server::LossServiceServer,
    structure_service_server::StructureServiceServer,
};
use crate::numeric::{DEFAULT_POOL_BYTES, Isa, limit_spare_bytes};
use config::{Address, LimitFlags};
use listener::Listener;
use metrics::Metrics;
use places::Places;
use resources::{SIDE_CONNECTIONS, connections_allowed};
use stack::Stack;

/// Serves until `shutdown` completes, and then drains.
pub async fn serve(config: Config, shutdown: impl Future<Output = ()>) -> anyhow::Result<()> {
    let limits = &config.limits;
    let (tokens, tls) = (config.access.tokens_for(&config.listen)?, tls::acceptor(&config.access)?);
    let budget_bytes = limits.budget_bytes();
    let spare_bytes = DEFAULT_POOL_BYTES.min(budget_bytes / 16);
    limit_spare_bytes(spare_bytes);
    let budget = Budget::new(budget_bytes - spare_bytes);
    let engine = Engine::new(engine::Limits {
        threads: limits.threads(),
        queued_jobs: limits.max_queue,
        work: limits.max_work_seconds,
    })?;
    let (metrics, backlog) = (Arc::new(Metrics::new(&budget)), Budget::new(budget_bytes / 4));
    let places =
        |most, backlog, open| Places::new(most, limits.stall_timeout_seconds, backlog, open);
    let connections = connections_allowed(limits.max_connections);
    let stack = Stack {
        callers: places(connections, backlog.clone(), metrics.connections.clone()),
        limits,
        access: &config.access,
        engine: engine.clone(),
        tokens: tokens.into(),
        metrics,
        budget,
        draining: CancellationToken::new(),
    };

    let (reporter, health) = tonic_health::server::health_reporter();
    report(&reporter, ServingStatus::Serving).await;
    let routes =
        routes(Handler { engine: engine.clone(), usage: stack.metrics.usage.clone() }, limits)?
            .add_service(health.clone());
    let (grpc, scrapes) = (
        Listener::bind("--listen", &config.listen).await?,
        Listener::bind("--metrics-listen", &Address::Tcp(config.metrics_listen)).await?,
    );
    let probes = match config.health_listen {
        Some(address) => Some(Listener::bind("--health-listen", &Address::Tcp(address)).await?),
        None => None,
    };
    let addresses =
        (grpc.address()?, scrapes.address()?, probes.as_ref().map(Listener::address).transpose()?);
    let calls = stack.serve(routes, grpc.limited_to(stack.callers.clone()), tls);
    let aside = |listener: Listener, backlog| {
        listener.limited_to(places(SIDE_CONNECTIONS, backlog, Gauge::default()))
    };
    // HTTP/1 has no windows, and a scraper that keeps its connection would fill a pool with its requests.
    let scrapes = aside(scrapes, Budget::new(usize::MAX));
    let probes =
        probes.map(|probes| stack.serve(Routes::new(health), aside(probes, backlog), None));
    tracing::info!(
        grpc = %addresses.0,
        metrics = %addresses.1,
        health = addresses.2.map(tracing::field::display),
        simd = Isa::best().name(),
        threads = limits.threads(),
        budget_mib = budget_bytes >> 20,
        "listening"
    );
    if connections < limits.max_connections {
        tracing::warn!(connections, "the limit on open files allows fewer than --max-connections");
    }

    tokio::spawn(allocator::trim_under_pressure(stack.budget.clone()));

    let leaving = CancellationToken::new();
    let wind_down = async {
        shutdown.await;
        leaving.cancel();
        tracing::info!("shutting down");
        report(&reporter, ServingStatus::NotServing).await;
        // Balancers need a moment to notice, and watchers of health to be told.
        tokio::time::sleep(limits.shutdown_delay_seconds.max(std::time::Duration::from_millis(20)))
            .await;
        stack.draining.cancel();
        let _ = tokio::time::timeout(limits.drain_seconds, stack.idle()).await;
    };
    let side = async {
        let pages = stack.metrics.clone().router(engine, stack.budget.clone());
        let scrapes = axum::serve(scrapes, pages.route("/ready", readiness(leaving.clone())));
        tokio::join!(scrapes.into_future(), futures_util::future::OptionFuture::from(probes)).0
    };
    tokio::select! {
        () = calls.then(|()| stack.delivered()) => {}
        served = side => served?,
        () = wind_down => {}
    }
    if stack.metrics.calls_in_flight() > 0 {
        tracing::warn!(
            calls = stack.metrics.calls_in_flight(),
            "the drain deadline passed with calls in flight"
        );
    }
    Ok(())
}

/// Health for balancers whose checks speak plain HTTP.
fn readiness(leaving: CancellationToken) -> MethodRouter {
    get(async move || match leaving.is_cancelled() {
        false => (StatusCode::OK, "SERVING\n"),
        true => (StatusCode::SERVICE_UNAVAILABLE, "NOT_SERVING\n"),
    })
}

async fn report(reporter: &HealthReporter, status: ServingStatus) {
    for service in [
        "",
        LossServiceServer::<Handler>::NAME,
        FitServiceServer::<Handler>::NAME,
        StructureServiceServer::<Handler>::NAME,
    ] {
        reporter.set_service_status(service, status).await;
    }
}

fn routes(handler: Handler, limits: &LimitFlags) -> anyhow::Result<Routes> {
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    Ok(Routes::new(
        LossServiceServer::new(handler.clone())
            .max_decoding_message_size(limits.max_message_bytes()),
    )
    .add_service(
        FitServiceServer::new(handler.clone())
            .max_decoding_message_size(limits.max_message_bytes()),
    )
    .add_service(
        StructureServiceServer::new(handler).max_decoding_message_size(limits.max_message_bytes()),
    )
    .add_service(reflection().build_v1()?)
    .add_service(reflection().build_v1alpha()?))
}
