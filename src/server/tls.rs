//! TLS handshakes, and a log of those that fail.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures_util::{Stream, StreamExt};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use super::config::Access;
use super::connection::Connection;
use crate::text_file::read_text;

/// Anyone who can reach the port can fail a handshake, so the log gets one line in this time.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// `None` if TLS is off.
pub(super) fn acceptor(access: &Access) -> Result<Option<TlsAcceptor>> {
    let (Some(certificate), Some(key)) = (&access.tls_cert, &access.tls_key) else {
        return Ok(None);
    };
    let config = configure(certificate, key, access.tls_client_ca.as_deref())
        .context("cannot use the TLS certificate, key or authorities")?;
    Ok(Some(Arc::new(config).into()))
}

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but builds with a C compiler alone"
)]
pub(super) fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    Ok(CertificateDer::pem_slice_iter(read_text(path)?.as_bytes()).collect::<Result<_, _>>()?)
}

fn configure(certificate: &Path, key: &Path, authorities: Option<&Path>) -> Result<ServerConfig> {
    let verifier = match authorities {
        Some(path) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(path)?);
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider().into()).build()?
        }
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let key = PrivateKeyDer::from_pem_slice(read_text(key)?.as_bytes())?;
    let mut config = ServerConfig::builder_with_provider(provider().into())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(certificates(certificate)?, key)?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}

/// The `connections` that shake hands within `timeout`.
pub(super) fn secure(
    connections: impl Stream<Item = Connection>,
    acceptor: TlsAcceptor,
    timeout: Duration,
) -> impl Stream<Item = TlsStream<Connection>> {
    let (mut next_line, mut failures) = (Instant::now(), 0_u64);
    let handshakes = connections.map(move |connection| {
        let task = tokio::spawn(tokio::time::timeout(timeout, acceptor.accept(connection)));
        async { task.await?? }
    });
    // The listener's places bound their number.
    handshakes.buffer_unordered(usize::MAX).filter_map(move |outcome| {
        // A port check connects and leaves.
        if let Err(cause) = &outcome
            && cause.kind() != io::ErrorKind::UnexpectedEof
        {
            failures += 1;
            if Instant::now() >= next_line {
                tracing::warn!(%cause, failures, "a TLS handshake failed");
                (next_line, failures) = (Instant::now() + LOG_INTERVAL, 0);
            }
        }
        std::future::ready(outcome.ok())
    })
}
