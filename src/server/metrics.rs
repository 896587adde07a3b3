//! Prometheus metrics.

use std::sync::Arc;
use std::time::Duration;

use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::{counter::Counter, family::Family, gauge::Gauge};
use prometheus_client::registry::Registry;
use tonic::Code;

use super::methods::{Method, Role};
use crate::engine::{Budget, Engine, Timing};
use crate::grpc::handlers::usage::Usage;

type MetricLabels = Vec<(&'static str, &'static str)>;

/// The status codes by number, as Prometheus's gRPC middlewares spell them.
const CODES: [&str; 17] = [
    "OK",
    "Canceled",
    "Unknown",
    "InvalidArgument",
    "DeadlineExceeded",
    "NotFound",
    "AlreadyExists",
    "PermissionDenied",
    "ResourceExhausted",
    "FailedPrecondition",
    "Aborted",
    "OutOfRange",
    "Unimplemented",
    "Internal",
    "Unavailable",
    "DataLoss",
    "Unauthenticated",
];

pub(super) fn code_name(code: Code) -> &'static str {
    CODES[code as usize]
}

fn seconds() -> Histogram {
    Histogram::new([1e-4, 2.5e-4, 1e-3, 2.5e-3, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0])
}

/// One method's series, looked up once.
pub(super) struct MethodMetrics {
    pub started: Counter,
    pub received: Counter,
    pub sent: Counter,
    handled: [Counter; CODES.len()],
    handling: Histogram,
    /// The time spent queueing, and the time spent computing.
    stages: Option<[Histogram; 2]>,
}

impl MethodMetrics {
    pub fn finish(&self, code: Code, elapsed: Duration, timing: Timing) {
        self.handled[code as usize].inc();
        self.handling.observe(elapsed.as_secs_f64());
        if let (Some([queued, computing]), false) = (&self.stages, timing.computing.is_zero()) {
            queued.observe(timing.queued.as_secs_f64());
            computing.observe(timing.computing.as_secs_f64());
        }
    }
}

pub(super) struct Metrics {
    pub methods: Vec<MethodMetrics>,
    pub usage: Usage,
    pub connections: Gauge,
    queue_depth: Gauge,
    budget_used: Gauge,
    registry: Registry,
}

impl Metrics {
    pub fn new(budget: &Budget) -> Self {
        let mut registry = Registry::default();
        let [started, handled, received, sent] = [
            ("grpc_server_started", "Calls started"),
            ("grpc_server_handled", "Calls ended, by status"),
            ("grpc_server_msg_received", "Messages received"),
            ("grpc_server_msg_sent", "Messages sent"),
        ]
        .map(|(name, help)| {
            register(&mut registry, name, help, Family::<MetricLabels, Counter>::default())
        });
        let [handling, queued, computing] = [
            ("grpc_server_handling_seconds", "From a call's headers to its status"),
            ("lossd_queue_seconds", "A call's wait for a thread"),
            ("lossd_compute_seconds", "A call's time on the pool"),
        ]
        .map(|(name, help)| {
            register(
                &mut registry,
                name,
                help,
                Family::<MetricLabels, Histogram>::new_with_constructor(seconds),
            )
        });
        let [connections, queue_depth, budget_used, budget_size] = [
            ("lossd_connections", "Open connections"),
            ("lossd_queue_depth", "Jobs waiting for a thread"),
            ("lossd_memory_budget_used_bytes", "Memory that calls hold"),
            ("lossd_memory_budget_bytes", "Memory that calls may hold"),
        ]
        .map(|(name, help)| register(&mut registry, name, help, Gauge::default()));
        budget_size.set(budget.limit() as i64);
        let usage = Usage::default();
        registry.register("lossd_elements", "Elements evaluated, by loss", usage.elements.clone());
        registry.register(
            "lossd_fit_iterations",
            "Iterations of finished fits",
            usage.fit_iterations.clone(),
        );
        registry.register(
            "lossd_calls_shed",
            "Calls and stream items refused for overload",
            usage.shed.clone(),
        );

        // Every series starts at 0, so that the first error shows in a rate.
        let methods = Method::all().iter().map(|method| {
            let labels = vec![
                ("grpc_type", method.kind()),
                ("grpc_service", method.service.as_str()),
                ("grpc_method", method.name.as_str()),
            ];
            MethodMetrics {
                started: started.get_or_create_owned(&labels),
                received: received.get_or_create_owned(&labels),
                sent: sent.get_or_create_owned(&labels),
                handled: CODES.map(|code| {
                    handled.get_or_create_owned(&[&labels[..], &[("grpc_code", code)]].concat())
                }),
                handling: handling.get_or_create_owned(&labels),
                stages: (method.role == Role::Work).then(|| {
                    [&queued, &computing].map(|family| family.get_or_create_owned(&labels))
                }),
            }
        });
        Self { methods: methods.collect(), usage, connections, queue_depth, budget_used, registry }
    }

    pub fn calls_in_flight(&self) -> u64 {
        let ended = |method: &MethodMetrics| method.handled.iter().map(Counter::get).sum::<u64>();
        self.methods.iter().map(|method| method.started.get().saturating_sub(ended(method))).sum()
    }

    pub fn router(self: Arc<Self>, engine: Engine, budget: Budget) -> Router {
        let scrape = async move || {
            self.queue_depth.set(engine.queue_depth() as i64);
            self.budget_used.set(budget.used() as i64);
            let mut text = String::new();
            prometheus_client::encoding::text::encode(&mut text, &self.registry)
                .map(|()| {
                    (
                        [(
                            CONTENT_TYPE,
                            "application/openmetrics-text; version=1.0.0; charset=utf-8",
                        )],
                        text,
                    )
                })
                .map_err(|_| http::StatusCode::INTERNAL_SERVER_ERROR)
        };
        Router::new().route("/metrics", get(scrape))
    }
}

fn register<M: prometheus_client::registry::Metric + Clone>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    metric: M,
) -> M {
    registry.register(name, help, metric.clone());
    metric
}
