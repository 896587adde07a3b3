//! What passes between a call's handler and the layers around it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use crate::engine::{Lease, Timing};
use crate::error::{Error, Result};

/// A request message's lease on the budget.
pub(crate) struct Admitted {
    pub lease: Lease,
    /// Its length on the wire.
    pub length: usize,
}

impl Admitted {
    /// Empties its lease, for a message that another lease is about to cover. Returns its length.
    pub fn give_back(&mut self) -> usize {
        self.lease.assume(0);
        self.length
    }
}

/// An upload holds up to this many times a chunk's length beside its rows: the chunk being added,
/// as it came and as decoded, and the next.
pub(crate) const CHUNKS_HELD: usize = 3;

/// What an upload has set aside.
#[derive(Clone, Copy, Default)]
pub(crate) struct Reservation {
    pub bytes: usize,
    /// Chunks up to this length are paid for, out of the memory that the fit will use later.
    pub chunk_length: usize,
}

/// One call's leases and timings. It travels as an extension of the request.
#[derive(Clone, Default)]
pub(crate) struct CallState(Arc<Mutex<Inner>>);

#[derive(Default)]
struct Inner {
    admitted: VecDeque<Admitted>,
    answered: Vec<Lease>,
    timing: Timing,
    deadline: Option<Instant>,
    abandoned: bool,
    reservation: Reservation,
}

impl CallState {
    pub fn of<T>(request: &tonic::Request<T>) -> Self {
        request.extensions().get().cloned().unwrap_or_default()
    }

    fn inner(&self) -> MutexGuard<'_, Inner> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set_deadline(&self, deadline: Option<Instant>) {
        self.inner().deadline = deadline;
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.inner().deadline
    }

    /// The caller reset its stream, or its connection broke, before the request was whole.
    pub fn abandon(&self) {
        self.inner().abandoned = true;
    }

    pub fn is_abandoned(&self) -> bool {
        self.inner().abandoned
    }

    pub fn set_reservation(&self, reservation: Reservation) {
        self.inner().reservation = reservation;
    }

    pub fn reservation(&self) -> Reservation {
        self.inner().reservation
    }

    /// Before a message is read.
    pub fn admit(&self, message: Admitted) {
        self.inner().admitted.push_back(message);
    }

    /// For the message that is about to be decoded into so many `bytes` more.
    pub fn charge_decoding(&self, bytes: usize) -> Result<()> {
        let Inner { admitted, reservation, .. } = &mut *self.inner();
        let Some(Admitted { lease, length }) = admitted.front_mut() else { return Ok(()) };
        let needed = (*length + bytes).saturating_sub(CHUNKS_HELD * reservation.chunk_length);
        if needed <= lease.bytes() {
            return Ok(());
        }
        lease.budget().require_room(reservation.bytes + needed)?;
        lease.resize(needed)
    }

    /// For the message that was just decoded.
    pub fn take_admitted(&self) -> Result<Admitted> {
        self.inner().admitted.pop_front().ok_or_else(Error::internal)
    }

    /// [`Admitted::give_back`] for every waiting message. Returns the length of the longest.
    pub fn give_back(&self) -> usize {
        self.inner().admitted.iter_mut().map(Admitted::give_back).max().unwrap_or(0)
    }

    /// Gives back the leases of messages that will never be handled.
    pub fn release(&self) {
        self.inner().admitted.clear();
    }

    /// As a reply is handed over to be encoded.
    pub fn answer(&self, lease: Lease) {
        self.inner().answered.push(lease);
    }

    /// For the replies that were just encoded.
    pub fn take_answered(&self) -> Vec<Lease> {
        std::mem::take(&mut self.inner().answered)
    }

    pub fn add_timing(&self, timing: Timing) {
        let total = &mut self.inner().timing;
        total.queued += timing.queued;
        total.computing += timing.computing;
    }

    pub fn timing(&self) -> Timing {
        self.inner().timing
    }
}
