//! Logs, and traces where the standard `OTEL_` variables ask for them.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use opentelemetry::propagation::{Extractor, TextMapPropagator};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tracing::field::Empty;
use tracing::{Level, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::filter::{FilterExt, Targets, filter_fn};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

use super::config::LogFormat;
use super::methods::{Method, Role};

/// The target of the span around each call.
const CALLS: &str = "lossd::call";

static EXPORTING: AtomicBool = AtomicBool::new(false);

/// The process's logging and tracing. Dropping it sends the spans that are still held.
#[derive(Debug)]
pub struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// Sets up both. It must be called once, inside the runtime.
    pub fn start(format: LogFormat) -> anyhow::Result<Self> {
        let provider = wants_traces()
            .then(tracer_provider)
            .transpose()
            .context("cannot export traces as the OTEL_ variables ask")?;
        EXPORTING.store(provider.is_some(), Ordering::Relaxed);
        let traces = provider.as_ref().map(|provider| {
            let layer = tracing_opentelemetry::layer()
                .with_tracer(provider.tracer("lossd"))
                .with_location(false)
                .with_threads(false)
                .with_tracked_inactivity(false);
            layer
                .with_filter(filter_fn(|metadata| metadata.is_span() && metadata.target() == CALLS))
        });
        let log = fmt::layer().with_writer(std::io::stderr);
        let log = match format {
            LogFormat::Text => log.with_ansi(std::io::stderr().is_terminal()).boxed(),
            LogFormat::Json => log.json().flatten_event(true).boxed(),
        };
        // At their finer levels the HTTP/2 libraries print headers, and with them tokens. This filter
        // is global because behind a layer's own, their spans are still made, at a third of a call's cost.
        let discreet = Targets::new().with_target("lossd", Level::TRACE).with_default(Level::WARN);
        let levels =
            EnvFilter::builder().with_default_directive(Level::INFO.into()).from_env_lossy();
        tracing_subscriber::registry()
            .with(discreet)
            .with(traces)
            .with(log.with_filter(filter_fn(|metadata| metadata.is_event()).and(levels)))
            .try_init()?;
        Ok(Self(provider))
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) = self
            .0
            .take()
            .map(|provider| provider.shutdown_with_timeout(std::time::Duration::from_secs(1)))
        {
            tracing::warn!(%error, "some spans were not exported");
        }
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty()).map(|value| value.to_lowercase())
}

fn wants_traces() -> bool {
    let has_endpoint = variable("OTEL_EXPORTER_OTLP_ENDPOINT")
        .or(variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"))
        .is_some();
    variable("OTEL_SDK_DISABLED").as_deref() != Some("true")
        && variable("OTEL_TRACES_EXPORTER")
            .map_or(has_endpoint, |exporters| exporters.contains("otlp"))
}

fn tracer_provider() -> anyhow::Result<SdkTracerProvider> {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds with a C compiler alone"
    )]
    drop(rustls::crypto::ring::default_provider().install_default());
    let named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES")
            .is_some_and(|attributes| attributes.contains("service.name="));
    let resource =
        if named { Resource::builder() } else { Resource::builder().with_service_name("lossd") };
    let exporter = opentelemetry_otlp::SpanExporter::builder().build()?;
    Ok(SdkTracerProvider::builder()
        .with_resource(resource.build())
        .with_batch_exporter(exporter)
        .build())
}

/// The span of a call, as a child of the one in its W3C `traceparent` header. Only exporting uses it.
pub(super) fn call_span(method: &Method, headers: &http::HeaderMap) -> Span {
    if !EXPORTING.load(Ordering::Relaxed) || method.role == Role::Health {
        return Span::none();
    }
    let span = tracing::info_span!(
        target: CALLS,
        "call",
        otel.name = format!("{}/{}", method.service, method.name),
        otel.kind = "server",
        otel.status_code = Empty,
        rpc.system = "grpc",
        rpc.service = method.service,
        rpc.method = method.name,
        rpc.grpc.status_code = Empty,
        queue_ms = Empty,
        compute_ms = Empty,
    );
    drop(span.set_parent(TraceContextPropagator::new().extract(&Headers(headers))));
    span
}

/// The trace that a call belongs to, for its line in the log.
pub(super) fn trace_id(headers: &http::HeaderMap) -> Option<opentelemetry::TraceId> {
    use opentelemetry::trace::TraceContextExt;
    let context = headers
        .contains_key("traceparent")
        .then(|| TraceContextPropagator::new().extract(&Headers(headers)))?;
    Some(context.span().span_context().trace_id())
        .filter(|id| *id != opentelemetry::TraceId::INVALID)
}

struct Headers<'a>(&'a http::HeaderMap);

impl Extractor for Headers<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(http::HeaderName::as_str).collect()
    }
}
