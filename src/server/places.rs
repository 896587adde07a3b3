//! Who holds a listener's places, and who gives one up when they are all taken.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::peer::Peer;
use crate::engine::Budget;

/// A connection that is cut closes when its task next runs. This only bounds that wait.
const EVICTION_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Places {
    free: Arc<Semaphore>,
    /// The connections that hold a place, in order of arrival.
    peers: Mutex<BTreeMap<u64, Peer>>,
    backlog: Budget,
    open: Gauge,
    pub stall_timeout: Duration,
}

/// Held for as long as a socket is open.
pub(super) struct Place {
    pub places: Arc<Places>,
    pub peer: Peer,
    number: u64,
    _permit: OwnedSemaphorePermit,
}

impl Places {
    pub fn new(most: u32, stall_timeout: Duration, backlog: Budget, open: Gauge) -> Arc<Self> {
        let free = Arc::new(Semaphore::new(most as usize));
        Arc::new(Self { free, peers: Mutex::default(), backlog, open, stall_timeout })
    }

    fn peers(&self) -> MutexGuard<'_, BTreeMap<u64, Peer>> {
        self.peers.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A free place, or else the oldest stranger's. `None` if callers hold them all.
    pub async fn take(self: &Arc<Self>) -> Option<Place> {
        let permit = match self.free.clone().try_acquire_owned() {
            Ok(permit) => permit,
            Err(_) => {
                self.peers().values().find(|peer| !peer.is_caller())?.cut();
                tokio::time::timeout(EVICTION_WAIT, self.free.clone().acquire_owned())
                    .await
                    .ok()?
                    .ok()?
            }
        };
        let (peer, mut peers) = (Peer::new(&self.backlog), self.peers());
        let number = peers.last_key_value().map_or(0, |(last, _)| last + 1);
        peers.insert(number, peer.clone());
        self.open.inc();
        Some(Place { places: self.clone(), peer, number, _permit: permit })
    }

    /// Whether closing every socket now could cost a caller the end of a reply.
    pub fn have_readers(&self) -> bool {
        self.peers().values().any(|peer| !peer.reading_time().is_zero())
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.places.peers().remove(&self.number);
        self.places.open.dec();
    }
}
