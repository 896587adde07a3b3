//! The bytes that HTTP/2 has read from a connection and no call has taken.
//!
//! Each connection's window is large, for speed, so what waits in all of them shares one pool. The
//! count takes in headers and discarded bytes too. It is cleared when nothing can be waiting: when no
//! stream is held back, and the peer is no stranger, who might have sent part of a frame.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::engine::{Budget, Lease};
use crate::grpc::transport::CONNECTION_WINDOW;

/// A connection may always have HTTP/2's default window.
const ALWAYS_ALLOWED: usize = 64 << 10;

pub(super) struct Backlog {
    lease: Mutex<Lease>,
    /// Its streams that are held back, and one more while its peer is a stranger.
    holders: AtomicUsize,
    is_empty: AtomicBool,
}

impl Backlog {
    /// The backlog of a new connection, whose peer is a stranger.
    pub fn new(pool: &Budget) -> Self {
        Self { lease: Mutex::new(pool.lease()), holders: 1.into(), is_empty: true.into() }
    }

    fn lease(&self) -> MutexGuard<'_, Lease> {
        self.lease.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn update(&self, change: impl FnOnce(usize) -> usize) {
        let mut lease = self.lease();
        let bytes = change(lease.bytes()).min(CONNECTION_WINDOW as usize);
        lease.assume(bytes);
        self.is_empty.store(bytes == 0, Ordering::Relaxed);
    }

    /// Counts a stream in as it is `held_back`, or out as it stops being.
    pub fn count_stream(&self, held_back: bool) {
        if held_back {
            self.holders.fetch_add(1, Ordering::Relaxed);
        } else {
            self.holders.fetch_sub(1, Ordering::Relaxed);
            self.clear_unless_held();
        }
    }

    pub fn clear_unless_held(&self) {
        if self.holders.load(Ordering::Relaxed) == 0 {
            self.note_taken(usize::MAX);
        }
    }

    pub fn note_read(&self, bytes: usize) {
        self.update(|held| held + bytes);
    }

    pub fn note_taken(&self, bytes: usize) {
        if !self.is_empty.load(Ordering::Relaxed) {
            self.update(|held| held.saturating_sub(bytes));
        }
    }

    /// Whether reading must wait, because the pool is used up and this connection has its part in that.
    pub fn is_full(&self) -> bool {
        !self.is_empty.load(Ordering::Relaxed) && {
            let lease = self.lease();
            lease.bytes() > ALWAYS_ALLOWED && lease.budget().used() > lease.budget().limit()
        }
    }
}
