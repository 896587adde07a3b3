//! Prometheus metrics.

use std::collections::HashMap;
use std::sync::Arc;

use axum::{Router, http::header::CONTENT_TYPE, routing::get};
use prometheus_client::metrics::{counter::Counter, family::Family};
use prometheus_client::registry::Registry;

use crate::grpc::descriptors;

#[derive(Clone)]
pub(super) struct Metrics {
    registry: Arc<Registry>,
    /// By path. Only known methods are counted, so that no caller's text becomes a label.
    started: Arc<HashMap<String, Counter>>,
}

impl Metrics {
    pub fn new() -> Self {
        let family = Family::<[(&str, String); 2], Counter>::default();
        let mut started = HashMap::new();
        for service in descriptors().services() {
            for method in service.methods() {
                let labels = [
                    ("grpc_service", service.full_name().to_owned()),
                    ("grpc_method", method.name().to_owned()),
                ];
                started.insert(
                    format!("/{}/{}", service.full_name(), method.name()),
                    family.get_or_create_owned(&labels),
                );
            }
        }
        let mut registry = Registry::default();
        registry.register("grpc_server_started", "Calls started", family);
        Self { registry: Arc::new(registry), started: Arc::new(started) }
    }

    pub fn count_call(&self, path: &str) {
        if let Some(counter) = self.started.get(path) {
            counter.inc();
        }
    }

    pub fn router(self) -> Router {
        let scrape = async move || {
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
