//! Noticing that a connection's peer has stalled.
//!
//! Once a reply's bytes are with the HTTP/2 layer, nothing above it can take them back. So the
//! only way to free the memory of a peer that has stopped reading is to close its connection.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::Waker;
use std::time::Duration;

use futures_util::task::AtomicWaker;
use tonic::transport::server::TlsConnectInfo;

use crate::engine::Lease;

/// The watchdog looks this many times in each stall timeout.
const LOOKS: u32 = 4;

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

/// What a connection's calls and its watchdog share.
#[derive(Clone, Default)]
pub(super) struct Peer(Arc<Shared>);

#[derive(Default)]
struct Shared {
    heard: AtomicBool,
    replied: AtomicBool,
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

    /// Whether the watchdog has given up on it. If not, `waker` is woken when it does.
    pub fn is_cut(&self, waker: &Waker) -> bool {
        self.0.waker.register(waker);
        self.0.cut.load(Ordering::Acquire)
    }

    /// A live peer answers the keepalive pings, so one that is silent for longer never shook hands.
    pub async fn watchdog(self, stall_timeout: Duration) {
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
