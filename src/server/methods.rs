//! The methods that the server has, by path.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::api::descriptors;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// A method of `lossd.v1`.
    Work,
    /// Needs no token, and is never shed.
    Health,
    /// Reflection, or a path that is not served.
    Other,
}

#[derive(Debug)]
pub(super) struct Method {
    /// Its place in [`Method::all`].
    pub index: usize,
    pub service: String,
    pub name: String,
    pub role: Role,
    pub client_streaming: bool,
    pub server_streaming: bool,
}

impl Method {
    /// The last stands for every unknown path, so that no caller's text becomes a label.
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Method>> = LazyLock::new(|| {
            let own = descriptors()
                .services()
                .flat_map(|service| service.methods().collect::<Vec<_>>())
                .collect::<Vec<_>>();
            let own = own.iter().map(|method| {
                (
                    method.parent_service().full_name(),
                    method.name(),
                    Role::Work,
                    method.is_client_streaming(),
                    method.is_server_streaming(),
                )
            });
            let others = [
                ("grpc.health.v1.Health", "Check", Role::Health, false, false),
                ("grpc.health.v1.Health", "Watch", Role::Health, false, true),
                (
                    "grpc.reflection.v1.ServerReflection",
                    "ServerReflectionInfo",
                    Role::Other,
                    true,
                    true,
                ),
                (
                    "grpc.reflection.v1alpha.ServerReflection",
                    "ServerReflectionInfo",
                    Role::Other,
                    true,
                    true,
                ),
                ("unknown", "unknown", Role::Other, false, false),
            ];
            let methods = own.chain(others).enumerate();
            methods
                .map(|(index, (service, name, role, client_streaming, server_streaming))| Method {
                    index,
                    service: service.into(),
                    name: name.into(),
                    role,
                    client_streaming,
                    server_streaming,
                })
                .collect()
        });
        &ALL
    }

    pub fn at(path: &str) -> &'static Self {
        static BY_PATH: LazyLock<HashMap<String, &Method>> = LazyLock::new(|| {
            Method::all()
                .iter()
                .map(|method| (format!("/{}/{}", method.service, method.name), method))
                .collect()
        });
        BY_PATH.get(path).copied().unwrap_or(&Self::all()[Self::all().len() - 1])
    }

    /// As Prometheus's gRPC middlewares name it.
    pub fn kind(&self) -> &'static str {
        match (self.client_streaming, self.server_streaming) {
            (false, false) => "unary",
            (false, true) => "server_stream",
            (true, false) => "client_stream",
            (true, true) => "bidi_stream",
        }
    }
}
