//! The flags that name a server, and connecting to it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use crate::grpc::{Client, is_private};
use crate::server::access::tokens;
use crate::text_file::read_text;

/// Enough for a few lost packets.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Server")]
pub(super) struct Remote {
    /// The server to ask: HOST:PORT, https://HOST:PORT or unix:PATH
    #[arg(long, value_name = "ADDRESS")]
    pub server: Option<String>,

    /// File with the bearer token; LOSSD_TOKEN is read too
    #[arg(long, value_name = "FILE", requires = "server")]
    token_file: Option<PathBuf>,

    /// Send the token unencrypted to another machine
    #[arg(long, requires = "server", conflicts_with_all = ["tls_ca", "tls_cert"])]
    plaintext: bool,

    /// PEM authority to trust in place of the system's; turns TLS on
    #[arg(long, value_name = "FILE", requires = "server")]
    tls_ca: Option<PathBuf>,

    /// PEM certificate to present; turns TLS on
    #[arg(long, value_name = "FILE", requires_all = ["server", "tls_key"])]
    tls_cert: Option<PathBuf>,

    /// Its PEM key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

impl Remote {
    fn endpoint(&self, address: &str) -> Result<Endpoint> {
        let secure =
            address.starts_with("https://") || self.tls_ca.is_some() || self.tls_cert.is_some();
        ensure!(!(secure && self.plaintext), "--plaintext does not go with {address}");
        let host = address.trim_start_matches("http://").trim_start_matches("https://");
        let uri = match secure {
            true => format!("https://{host}"),
            false if host.starts_with("unix:") => host.to_owned(),
            false => format!("http://{host}"),
        };
        let mut endpoint =
            Endpoint::from_shared(uri).with_context(|| format!("{address} is not an address"))?;
        if secure {
            let mut tls = match &self.tls_ca {
                Some(authority) => ClientTlsConfig::new()
                    .ca_certificate(Certificate::from_pem(read_text(authority)?)),
                None => ClientTlsConfig::new().with_native_roots(),
            };
            if let (Some(certificate), Some(key)) = (&self.tls_cert, &self.tls_key) {
                tls = tls.identity(Identity::from_pem(read_text(certificate)?, read_text(key)?));
            }
            endpoint = endpoint.tls_config(tls)?;
        }
        Ok(endpoint.connect_timeout(CONNECT_TIMEOUT))
    }

    /// Connects for calls that need the token, if there is one.
    pub async fn connect(&self, address: &str) -> Result<Client> {
        let endpoint = self.endpoint(address)?;
        let Some(token) = tokens(self.token_file.as_deref())?.into_iter().next() else {
            return reach(address, endpoint).await;
        };
        ensure!(
            self.plaintext || is_private(&endpoint),
            "the token would cross the network to {address} unencrypted; use https://, or pass --plaintext if the network is trusted"
        );
        reach(address, endpoint).await?.allow_plaintext().with_token(&token)
    }

    pub async fn connect_without_token(&self, address: &str) -> Result<Client> {
        reach(address, self.endpoint(address)?).await
    }
}

async fn reach(address: &str, endpoint: Endpoint) -> Result<Client> {
    Client::connect(endpoint)
        .await
        .map_err(|error| anyhow!("cannot connect to {address}: {}", anyhow!(error).root_cause()))
}
