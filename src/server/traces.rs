//! A span for each call, exported where the standard `OTEL_` variables ask for it.

use std::sync::atomic::{AtomicBool, Ordering};

use opentelemetry::TraceId;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TraceContextExt;
use opentelemetry_http::HeaderExtractor;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::{Resource, trace::SdkTracerProvider};
use tracing::Span;
use tracing::field::Empty;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use super::methods::{Method, Role};

/// The target of the span around each call.
pub(super) const CALLS: &str = "lossd::call";

static EXPORTING: AtomicBool = AtomicBool::new(false);

/// Starts exporting, if that is wanted.
pub(super) fn start() -> anyhow::Result<Option<SdkTracerProvider>> {
    EXPORTING.store(wants_traces(), Ordering::Relaxed);
    wants_traces().then(tracer_provider).transpose()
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

/// The exporter would pass over these settings in silence.
fn refuse_unsupported() -> anyhow::Result<()> {
    let files = ["CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY"];
    for (signal, file) in itertools::iproduct!(["", "TRACES_"], files) {
        let name = format!("OTEL_EXPORTER_OTLP_{signal}{file}");
        anyhow::ensure!(
            variable(&name).is_none(),
            "{name} is not supported. Name the collector's authority in SSL_CERT_FILE; for a client certificate, export through a local collector"
        );
    }
    // No call is made on a caller's behalf, so baggage has nowhere to go.
    let propagators = variable("OTEL_PROPAGATORS").unwrap_or("tracecontext".into());
    anyhow::ensure!(
        propagators
            .split(',')
            .map(str::trim)
            .filter(|name| *name != "baggage")
            .eq(["tracecontext"]),
        "OTEL_PROPAGATORS is {propagators}, and only tracecontext is supported"
    );
    Ok(())
}

fn tracer_provider() -> anyhow::Result<SdkTracerProvider> {
    refuse_unsupported()?;
    drop(super::tls::provider().install_default());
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
    drop(span.set_parent(TraceContextPropagator::new().extract(&HeaderExtractor(headers))));
    span
}

/// The trace that a call belongs to, for its line in the log.
pub(super) fn trace_id(headers: &http::HeaderMap) -> Option<TraceId> {
    let context = headers
        .contains_key("traceparent")
        .then(|| TraceContextPropagator::new().extract(&HeaderExtractor(headers)))?;
    Some(context.span().span_context().trace_id()).filter(|id| *id != TraceId::INVALID)
}
