//! `lossd serve`.

use crate::server::{Config, Telemetry, serve};

pub(super) fn run(config: Config) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Runtime::new()?;
    let telemetry = {
        let _inside = runtime.enter();
        Telemetry::start(config.log_format)?
    };
    let served = runtime.block_on(async { serve(config, termination()?).await });
    drop(telemetry);
    runtime.shutdown_background();
    served
}

/// Completes on SIGTERM or an interrupt. The handlers are in place when this returns.
#[cfg(unix)]
fn termination() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    })
}

#[cfg(not(unix))]
fn termination() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
