//! Accepting connections on a port or a Unix socket, up to a limit.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures_util::Stream;
use tokio::net::TcpListener;

use super::config::Address;
use super::connection::{Connection, Socket};
use super::places::Places;

#[derive(Debug)]
pub(super) enum Listener {
    Tcp(TcpListener),
    #[cfg(unix)]
    Unix(tokio::net::UnixListener, std::path::PathBuf),
}

impl Listener {
    pub async fn bind(flag: &str, address: &Address) -> anyhow::Result<Self> {
        let bound = match address {
            Address::Tcp(address) => TcpListener::bind(address).await.map(Self::Tcp),
            #[cfg(unix)]
            Address::Unix(path) => {
                use std::os::unix::fs::FileTypeExt;
                // A socket that nothing answers on was left by a process that was killed.
                if path.metadata().is_ok_and(|file| file.file_type().is_socket())
                    && tokio::net::UnixStream::connect(path).await.is_err()
                {
                    drop(std::fs::remove_file(path));
                }
                tokio::net::UnixListener::bind(path)
                    .map(|listener| Self::Unix(listener, path.clone()))
            }
            #[cfg(not(unix))]
            Address::Unix(_) => Err(io::ErrorKind::Unsupported.into()),
        };
        bound.with_context(|| format!("cannot listen on {address}; choose another with {flag}"))
    }

    pub fn address(&self) -> io::Result<Address> {
        match self {
            Self::Tcp(listener) => listener.local_addr().map(Address::Tcp),
            #[cfg(unix)]
            Self::Unix(_, path) => Ok(Address::Unix(path.clone())),
        }
    }

    async fn accept(&self) -> io::Result<Box<dyn Socket>> {
        match self {
            Self::Tcp(listener) => {
                let (socket, _) = listener.accept().await?;
                // tonic's own setting does not reach a listener that is passed in.
                socket.set_nodelay(true)?;
                Ok(Box::new(socket))
            }
            #[cfg(unix)]
            Self::Unix(listener, _) => Ok(Box::new(listener.accept().await?.0)),
        }
    }

    /// The next connection that finds a place. Others are closed at once, so that their clients go elsewhere.
    async fn next(&self, places: &Arc<Places>) -> Connection {
        loop {
            match self.accept().await {
                Ok(socket) => match places.take().await {
                    Some(place) => return Connection::new(socket, place),
                    None => tracing::debug!("closed a connection past --max-connections"),
                },
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    // Most likely there are no file descriptors left, and trying again at once would spin.
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    pub fn limited_to(self, places: Arc<Places>) -> Limited {
        Limited { listener: self, places }
    }
}

/// A listener with its places.
pub(super) struct Limited {
    listener: Listener,
    places: Arc<Places>,
}

impl Limited {
    pub fn connections(self) -> impl Stream<Item = Connection> {
        futures_util::stream::unfold(self, |limited| async move {
            Some((limited.listener.next(&limited.places).await, limited))
        })
    }
}

impl axum::serve::Listener for Limited {
    type Io = Connection;
    type Addr = ();

    async fn accept(&mut self) -> (Connection, ()) {
        (self.listener.next(&self.places).await, ())
    }

    fn local_addr(&self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(unix)]
impl Drop for Listener {
    fn drop(&mut self) {
        if let Self::Unix(_, path) = self {
            drop(std::fs::remove_file(path));
        }
    }
}
