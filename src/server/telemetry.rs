//! Where the process's events and spans go.

use std::io::IsTerminal;

use anyhow::Context;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Level;
use tracing_subscriber::filter::{FilterExt, Targets, filter_fn};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

use super::config::LogFormat;
use super::traces::{self, CALLS};

/// The process's logging and tracing. Dropping it sends the spans that are still held.
#[derive(Debug)]
pub struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// Sets up both. It must be called once, inside the runtime.
    pub fn start(format: LogFormat) -> anyhow::Result<Self> {
        let provider =
            traces::start().context("cannot export traces as the OTEL_ variables ask")?;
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
