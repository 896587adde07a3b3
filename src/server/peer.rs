//! What is known of a connection's peer, and noticing that it has stalled.
//!
//! Once a reply's bytes are with the HTTP/2 layer, nothing above it can take them back. So the
//! only way to free the memory of a peer that has stopped reading is to close its connection.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

use futures_util::task::AtomicWaker;

use super::backlog::Backlog;
use crate::engine::{Budget, Lease};

/// A peer that says nothing for this many stall timeouts has its connection closed.
pub(super) const SILENT_TIMEOUTS: u32 = 3;
/// The watchdog looks this many times in each stall timeout.
const LOOKS: u32 = 4;
/// A peer has the stall timeout for this many bytes, so that a trickle does not count as progress.
pub(super) const PROGRESS: usize = 1 << 20;
/// The most that the sockets at both ends hold between them, with Linux's defaults.
const BUFFERED_MEBIBYTES: u32 = 10;
/// Time enough to discard a body past the default limit, on a local network.
const REFUSED_BODY_TIME: Duration = Duration::from_secs(2);

/// Reply bytes on their way out, with the leases that stand for them.
pub(super) struct Unsent {
    _leases: Vec<Lease>,
    /// The watchdog's looks since some were last sent.
    idle: AtomicU32,
}

impl Unsent {
    pub fn note_progress(&self) {
        self.idle.store(0, Ordering::Relaxed);
    }
}

/// Stands for a reply that a peer is waiting for.
pub(super) struct Awaited(Peer);

impl Drop for Awaited {
    fn drop(&mut self) {
        self.0.0.awaited.fetch_sub(1, Ordering::Relaxed);
    }
}

/// What a connection's calls and its watchdog share.
#[derive(Clone)]
pub(super) struct Peer(Arc<PeerState>);

struct PeerState {
    backlog: Backlog,
    is_caller: AtomicBool,
    /// When it will have read all that was written to it, at the slowest rate allowed.
    reading_until: Mutex<Instant>,
    /// Until then it may still be sending a body that was refused unread.
    sending_until: Mutex<Instant>,
    /// Its calls over plain HTTP whose replies have not all been sent.
    awaited: AtomicU32,
    heard: AtomicBool,
    replied: AtomicBool,
    cut: AtomicBool,
    waker: AtomicWaker,
    unsent: Mutex<Vec<Weak<Unsent>>>,
}

impl Peer {
    /// `pool` is for the [`Backlog`].
    pub fn new(pool: &Budget) -> Self {
        Self(Arc::new(PeerState {
            backlog: Backlog::new(pool),
            is_caller: false.into(),
            reading_until: Instant::now().into(),
            sending_until: Instant::now().into(),
            awaited: 0.into(),
            heard: false.into(),
            replied: false.into(),
            cut: false.into(),
            waker: AtomicWaker::new(),
            unsent: Mutex::default(),
        }))
    }

    pub fn of<B>(request: &http::Request<B>) -> Self {
        request.extensions().get().cloned().unwrap_or_else(|| Self::new(&Budget::new(0)))
    }

    pub fn backlog(&self) -> &Backlog {
        &self.0.backlog
    }

    /// It has been let in for a call other than a health check, and so is no stranger.
    pub fn note_caller(&self) {
        if !self.is_caller() && !self.0.is_caller.swap(true, Ordering::Relaxed) {
            self.0.backlog.count_stream(false);
        }
    }

    pub fn is_caller(&self) -> bool {
        self.0.is_caller.load(Ordering::Relaxed)
    }

    /// Allows it the stall timeout for each mebibyte of `bytes`.
    pub fn note_written(&self, bytes: usize, stall_timeout: Duration) {
        let mut until = self.0.reading_until.lock().unwrap_or_else(PoisonError::into_inner);
        let (now, allowed) =
            (Instant::now(), stall_timeout.mul_f64(bytes as f64 / PROGRESS as f64));
        *until = (now.max(*until) + allowed).min(now + stall_timeout * BUFFERED_MEBIBYTES);
    }

    /// How much longer a caller may still be reading replies that have left this process.
    pub fn reading_time(&self) -> Duration {
        let until = self.0.reading_until.lock().unwrap_or_else(PoisonError::into_inner);
        match self.is_caller() && !self.0.cut.load(Ordering::Acquire) {
            true => until.saturating_duration_since(Instant::now()),
            false => Duration::ZERO,
        }
    }

    /// An HTTP/1 client sends its whole body before it reads, and would meet a reset in place of the refusal.
    pub fn note_refused(&self) {
        *self.0.sending_until.lock().unwrap_or_else(PoisonError::into_inner) =
            Instant::now() + REFUSED_BODY_TIME;
    }

    /// How long its socket should still be read once the connection has ended.
    pub fn lingering_time(&self) -> Duration {
        let until = self.0.sending_until.lock().unwrap_or_else(PoisonError::into_inner);
        until.saturating_duration_since(Instant::now()).max(self.reading_time())
    }

    /// HTTP/1 has no pings, so a peer that waits for a reply is silent. It is spared while the guard lives.
    pub fn awaits_reply(&self) -> Awaited {
        self.0.awaited.fetch_add(1, Ordering::Relaxed);
        Awaited(self.clone())
    }

    /// Whether it awaits a reply over plain HTTP.
    pub fn is_waiting(&self) -> bool {
        self.0.awaited.load(Ordering::Relaxed) > 0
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
        self.0.replied.store(true, Ordering::Relaxed);
        reply
    }

    /// Whether a reply has begun since this was last asked.
    pub fn take_replied(&self) -> bool {
        self.0.replied.swap(false, Ordering::Relaxed)
    }

    pub fn note_heard(&self) {
        self.0.heard.store(true, Ordering::Relaxed);
    }

    /// Whether it has been cut. If not, `waker` is woken when it is.
    pub fn is_cut(&self, waker: &Waker) -> bool {
        self.0.waker.register(waker);
        self.0.cut.load(Ordering::Acquire)
    }

    /// A live peer answers the keepalive pings, so one that is silent for longer never shook hands.
    pub async fn watchdog(self, stall_timeout: Duration) {
        let mut silent = 0;
        while silent <= SILENT_TIMEOUTS * LOOKS {
            tokio::time::sleep(stall_timeout / LOOKS).await;
            silent = if self.0.heard.swap(false, Ordering::Relaxed) || self.is_waiting() {
                0
            } else {
                silent + 1
            };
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
        self.cut();
    }

    /// Ends its connection.
    pub fn cut(&self) {
        self.0.cut.store(true, Ordering::Release);
        self.0.waker.wake();
    }
}
