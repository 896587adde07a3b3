//! A connection that gathers small writes, is cut when its peer stalls, and closes lingeringly.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, Interest, ReadBuf, Ready};
use tokio::task::AbortHandle;
use tokio::time::Sleep;

use super::peer::Peer;
use super::places::Place;

/// A write of fewer bytes than this costs mostly its system call.
const SMALL_WRITE: usize = 4096;
/// How often a connection whose backlog is full looks for room.
const PAUSE: Duration = Duration::from_millis(10);
/// How often a connection whose peer awaits a reply looks whether the peer is still there.
const HANG_UP_INTERVAL: Duration = Duration::from_millis(50);

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {
    /// What could be read now, if anything.
    fn readiness(&self) -> Option<io::Result<Ready>>;
}

impl Socket for tokio::net::TcpStream {
    fn readiness(&self) -> Option<io::Result<Ready>> {
        self.ready(Interest::READABLE).now_or_never()
    }
}

#[cfg(unix)]
impl Socket for tokio::net::UnixStream {
    fn readiness(&self) -> Option<io::Result<Ready>> {
        self.ready(Interest::READABLE).now_or_never()
    }
}

pub(super) struct Connection {
    /// Taken only as it is dropped.
    open: Option<(Box<dyn Socket>, Place)>,
    peer: Peer,
    stall_timeout: Duration,
    watchdog: AbortHandle,
    /// Whether the write under way has already waited for others.
    yielded: bool,
    /// Running while its backlog is full.
    pause: Option<Pin<Box<Sleep>>>,
    /// Running while its peer awaits a reply over plain HTTP.
    next_look: Option<Pin<Box<Sleep>>>,
}

impl Connection {
    pub fn new(socket: Box<dyn Socket>, place: Place) -> Self {
        let (peer, stall_timeout) = (place.peer.clone(), place.places.stall_timeout);
        Self {
            open: Some((socket, place)),
            watchdog: tokio::spawn(peer.clone().watchdog(stall_timeout)).abort_handle(),
            peer,
            stall_timeout,
            yielded: false,
            pause: None,
            next_look: None,
        }
    }

    pub fn peer(&self) -> Peer {
        self.peer.clone()
    }

    /// Fails once a peer that awaits a reply has closed its end. hyper learns that only by reading,
    /// and reads nothing while it holds a byte that followed the request.
    fn watch_for_hang_up(&mut self, context: &mut Context<'_>) -> io::Result<()> {
        while self.peer.is_waiting() {
            let look = self
                .next_look
                .get_or_insert_with(|| Box::pin(tokio::time::sleep(HANG_UP_INTERVAL)));
            if look.as_mut().poll(context).is_pending() {
                return Ok(());
            }
            self.next_look = None;
            let readiness = self.open.as_ref().and_then(|(socket, _)| socket.readiness());
            if readiness.transpose()?.is_some_and(Ready::is_read_closed) {
                return Err(io::ErrorKind::ConnectionAborted.into());
            }
        }
        self.next_look = None;
        Ok(())
    }

    fn unless_cut(&mut self, context: &Context<'_>) -> io::Result<Pin<&mut dyn Socket>> {
        match &mut self.open {
            Some((socket, _)) if !self.peer.is_cut(context.waker()) => Ok(Pin::new(&mut **socket)),
            _ => Err(io::ErrorKind::TimedOut.into()),
        }
    }

    fn poll_room(&mut self, context: &mut Context<'_>) -> Poll<()> {
        while self.peer.backlog().is_full() && !self.peer.is_cut(context.waker()) {
            let pause = self.pause.get_or_insert_with(|| Box::pin(tokio::time::sleep(PAUSE)));
            ready!(pause.as_mut().poll(context));
            self.pause = None;
            // By now every call has had its chance to take what was read.
            self.peer.backlog().clear_unless_held();
        }
        Poll::Ready(())
    }

    fn note_written(&self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        if let Poll::Ready(Ok(bytes)) = written {
            self.peer.note_written(bytes, self.stall_timeout);
        }
        written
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
        if let Some((socket, place)) = self.open.take()
            && !self.peer.lingering_time().is_zero()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(linger(socket, place));
        }
    }
}

/// Reads until the peer closes too. A closed socket would answer the peer's next window update with
/// a reset, which throws away the replies that it has yet to read.
async fn linger(mut socket: Box<dyn Socket>, place: Place) {
    let drained = async {
        drop(socket.shutdown().await);
        tokio::io::copy(&mut socket, &mut tokio::io::sink()).await
    };
    let evicted = std::future::poll_fn(|context| {
        if place.peer.is_cut(context.waker()) { Poll::Ready(()) } else { Poll::Pending }
    });
    tokio::select! {
        _ = tokio::time::timeout(place.peer.lingering_time(), drained) => {}
        () = evicted => {}
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_room(context));
        let before = buffer.filled().len();
        let read = self.unless_cut(context)?.poll_read(context, buffer);
        if read.is_ready() {
            self.peer.backlog().note_read(buffer.filled().len() - before);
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
        let written = self.unless_cut(context)?.poll_write(context, bytes);
        self.note_written(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        ready!(self.poll_gathered(slices.iter().map(|slice| slice.len()).sum(), context));
        let written = self.unless_cut(context)?.poll_write_vectored(context, slices);
        self.note_written(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.open.as_ref().is_some_and(|(socket, _)| socket.is_write_vectored())
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        // hyper flushes whenever its task is woken.
        self.watch_for_hang_up(context)?;
        self.unless_cut(context)?.poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.unless_cut(context)?.poll_shutdown(context)
    }
}
