//! A connection that gathers small writes, and is cut when its peer stalls.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::AbortHandle;
use tonic::transport::server::Connected;

use super::peer::Peer;

/// A write of fewer bytes than this costs mostly its system call.
const SMALL_WRITE: usize = 4096;

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub(super) struct Connection {
    socket: Box<dyn Socket>,
    peer: Peer,
    watchdog: AbortHandle,
    open: Gauge,
    /// Whether the write under way has already waited for others.
    yielded: bool,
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
            yielded: false,
            _place: place,
        }
    }

    fn unless_cut(&mut self, context: &Context<'_>) -> io::Result<Pin<&mut dyn Socket>> {
        if self.peer.is_cut(context.waker()) {
            Err(io::ErrorKind::TimedOut.into())
        } else {
            Ok(Pin::new(&mut *self.socket))
        }
    }

    /// Holds a small reply back once, so that the calls that are ready to run add theirs to it.
    /// Tokio runs a task as soon as it is woken, which would make one system call a reply. Other
    /// writes never wait: a TLS alert is tried only once.
    fn poll_gathered(&mut self, length: usize, context: &Context<'_>) -> Poll<()> {
        self.yielded = self.peer.take_replied() && !self.yielded && length < SMALL_WRITE;
        if self.yielded {
            context.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(())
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
            self.peer.note_heard();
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
        ready!(self.poll_gathered(bytes.len(), context));
        self.unless_cut(context)?.poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_gathered(slices.iter().map(|slice| slice.len()).sum(), context));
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
