//! A connection that is cut when its peer stalls.
//!
//! Once a reply's bytes are with the HTTP/2 layer, nothing above it can take them back. So the
//! only way to free the memory of a peer that has stopped reading is to close its connection.

use std::io;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use prometheus_client::metrics::gauge::Gauge;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::AbortHandle;
use tonic::transport::server::{Connected, TlsConnectInfo};

use crate::engine::Lease;

/// The watchdog looks this many times in each stall timeout.
const LOOKS: u32 = 4;

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// Reply bytes on their way out, with the leases that stand for them.
pub(super) struct Unsent {
    _leases: Vec<Lease>,
    /// The watchdog's looks since some were last sent.
    idle: std::sync::atomic::AtomicU32,
}

impl Unsent {
    pub fn note_progress(&self) {
        self.idle.store(0, Ordering::Relaxed);
    }
}

/// What a connection's calls and its watchdog share.
#[derive(Clone, Default)]
pub(super) struct Peer(Arc<Shared>);

#[derive(Default)]
struct Shared {
    heard: AtomicBool,
    cut: AtomicBool,
    waker: AtomicWaker,
    unsent: Mutex<Vec<Weak<Unsent>>>,
}

impl Peer {
    pub fn of<B>(request: &http::Request<B>) -> Self {
        let behind_tls =
            || request.extensions().get::<TlsConnectInfo<Self>>().map(TlsConnectInfo::get_ref);
        request.extensions().get().or_else(behind_tls).cloned().unwrap_or_default()
    }

    fn unsent(&self) -> MutexGuard<'_, Vec<Weak<Unsent>>> {
        self.0.unsent.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts watching a reply.
    pub fn watch(&self, leases: Vec<Lease>) -> Arc<Unsent> {
        let (reply, mut replies) =
            (Arc::new(Unsent { _leases: leases, idle: 0.into() }), self.unsent());
        if replies.len() == replies.capacity() {
            replies.retain(|reply| reply.strong_count() > 0);
            let live = replies.len();
            replies.reserve(live + 16);
        }
        replies.push(Arc::downgrade(&reply));
        reply
    }

    /// A live peer answers the keepalive pings, so one that is silent for longer never shook hands.
    async fn watchdog(self, stall_timeout: Duration) {
        let mut silent = 0;
        while silent <= 3 * LOOKS {
            tokio::time::sleep(stall_timeout / LOOKS).await;
            silent = if self.0.heard.swap(false, Ordering::Relaxed) { 0 } else { silent + 1 };
            if self
                .unsent()
                .iter()
                .filter_map(Weak::upgrade)
                .any(|reply| reply.idle.fetch_add(1, Ordering::Relaxed) >= LOOKS)
            {
                tracing::warn!("closed a connection whose peer stopped reading");
                break;
            }
        }
        self.0.cut.store(true, Ordering::Release);
        self.0.waker.wake();
    }
}

pub(super) struct Connection {
    socket: Box<dyn Socket>,
    peer: Peer,
    watchdog: AbortHandle,
    open: Gauge,
    _place: OwnedSemaphorePermit,
}

impl Connection {
    pub fn new(
        socket: Box<dyn Socket>,
        place: OwnedSemaphorePermit,
        open: Gauge,
        stall_timeout: Duration,
    ) -> Self {
        let peer = Peer::default();
        open.inc();
        Self {
            socket,
            watchdog: tokio::spawn(peer.clone().watchdog(stall_timeout)).abort_handle(),
            peer,
            open,
            _place: place,
        }
    }

    fn unless_cut(&mut self, context: &Context<'_>) -> io::Result<Pin<&mut dyn Socket>> {
        self.peer.0.waker.register(context.waker());
        if self.peer.0.cut.load(Ordering::Acquire) {
            Err(io::ErrorKind::TimedOut.into())
        } else {
            Ok(Pin::new(&mut *self.socket))
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.watchdog.abort();
        self.open.dec();
    }
}

impl Connected for Connection {
    type ConnectInfo = Peer;

    fn connect_info(&self) -> Peer {
        self.peer.clone()
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = self.unless_cut(context)?.poll_read(context, buffer);
        if read.is_ready() {
            self.peer.0.heard.store(true, Ordering::Relaxed);
        }
        read
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.unless_cut(context)?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.unless_cut(context)?.poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.unless_cut(context)?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.unless_cut(context)?.poll_shutdown(context)
    }
}
