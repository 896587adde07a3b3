//! `lossd serve`.

use std::io::IsTerminal;

use tracing_subscriber::EnvFilter;

use crate::numeric::Isa;
use crate::server::{Config, Server};

#[tokio::main]
pub(super) async fn run(config: Config) -> anyhow::Result<()> {
    tracing_subscriber::fmt()
        .with_env_filter(
            EnvFilter::builder()
                .with_default_directive(tracing::Level::INFO.into())
                .from_env_lossy(),
        )
        .with_writer(std::io::stderr)
        .with_ansi(std::io::stderr().is_terminal())
        .init();
    let server = Server::bind(config).await?;
    tracing::info!(grpc = %server.address()?, metrics = %server.metrics_address()?, simd = Isa::best().name(), "listening");
    server.serve(async { drop(tokio::signal::ctrl_c().await) }).await
}
