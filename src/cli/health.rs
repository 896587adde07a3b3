//! `lossd health`.

use std::error::Error;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use super::remote::Remote;

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, clap::Args)]
pub(super) struct Arguments {
    #[command(flatten)]
    remote: Remote,
}

#[tokio::main(flavor = "current_thread")]
pub(super) async fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let address = arguments.remote.server.as_deref().unwrap_or("127.0.0.1:50051");
    let check = async {
        let mut client =
            HealthClient::new(arguments.remote.connect_without_token(address).await?.channel());
        let reply = client.check(HealthCheckRequest::default()).await.map_err(|status| {
            let causes = std::iter::successors(status.source(), |&cause| cause.source());
            let cause = causes.last().map_or(status.message().to_owned(), ToString::to_string);
            anyhow!("cannot ask {address}: {cause}")
        })?;
        anyhow::Ok(reply.into_inner().status())
    };
    let status = tokio::time::timeout(PATIENCE, check)
        .await
        .with_context(|| format!("{address} did not answer"))??;
    ensure!(status == ServingStatus::Serving, "{address} is {}", status.as_str_name());
    Ok(writeln!(out, "{}", status.as_str_name())?)
}
