//! The one budget for all memory that calls hold.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::Notify;

use crate::error::{Error, Reason, Result};
use crate::numeric::Claim;

/// About how long a large call holds its memory.
const RETRY_DELAY: Duration = Duration::from_millis(100);

/// Bytes that calls may hold between them. Nothing waits for them: waiters on one connection
/// would stall each other, so a call that does not fit is refused at once.
#[derive(Clone, Debug)]
pub struct Budget {
    account: Arc<Account>,
    share: Option<Arc<Share>>,
}

/// What one call holds in all its leases.
#[derive(Debug)]
struct Share {
    held: AtomicUsize,
    /// For a message of a stream, the stream's own buffers.
    stream: Option<Arc<Share>>,
}

impl Share {
    fn held(&self) -> usize {
        self.held.load(Ordering::Relaxed) + self.stream.as_deref().map_or(0, Self::held)
    }
}

#[derive(Debug)]
struct Account {
    limit: usize,
    used: AtomicUsize,
    pressure: Notify,
}

impl Budget {
    /// A budget of `limit` bytes.
    pub fn new(limit: usize) -> Self {
        let account = Account { limit, used: AtomicUsize::new(0), pressure: Notify::new() };
        Self { account: Arc::new(account), share: None }
    }

    /// The same budget, for the leases of one call or of one message of a stream. If those could
    /// never fit together, the call is refused for good, since trying again would be no use.
    pub fn for_call(&self) -> Self {
        let share = Share { held: AtomicUsize::new(0), stream: self.share.clone() };
        Self { account: self.account.clone(), share: Some(Arc::new(share)) }
    }

    /// Its size.
    pub fn limit(&self) -> usize {
        self.account.limit
    }

    /// What is leased now.
    pub fn used(&self) -> usize {
        self.account.used.load(Ordering::Relaxed)
    }

    /// Whether more than half of it is leased.
    pub fn is_pressed(&self) -> bool {
        self.used() > self.limit() / 2
    }

    /// Completes when a lease has grown and left it pressed.
    pub async fn pressure(&self) {
        self.account.pressure.notified().await;
    }

    /// Refuses for good a call that would need more than all of it.
    pub fn require_room(&self, needed: usize) -> Result<()> {
        if needed <= self.limit() {
            return Ok(());
        }
        let problem = format!(
            "this request needs about {} MiB, and could never fit the {} MiB that the server has for calls. Send less at a time, or raise --memory-budget-mib",
            needed.div_ceil(1 << 20),
            self.limit() >> 20
        );
        Err(Error::general(Reason::LimitExceeded, problem))
    }

    /// A lease of nothing yet.
    pub fn lease(&self) -> Lease {
        Lease { budget: self.clone(), bytes: 0, claim: None }
    }
}

/// A part of the [`Budget`], given back when it is dropped. It travels with the memory it stands for.
pub struct Lease {
    budget: Budget,
    bytes: usize,
    claim: Option<Claim>,
}

impl fmt::Debug for Lease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lease").field("bytes", &self.bytes).finish_non_exhaustive()
    }
}

impl Lease {
    /// Its size.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The budget that it is taken from.
    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// Changes its size to what is `needed`, if the budget allows.
    pub fn resize(&mut self, needed: usize) -> Result<()> {
        self.reserve(needed, needed)
    }

    /// As [`Lease::resize`], but takes what will `likely` be needed, as far as the budget goes.
    pub fn reserve(&mut self, needed: usize, likely: usize) -> Result<()> {
        let Account { limit, used, pressure } = &*self.budget.account;
        let beside = self.budget.share.as_ref().map_or(0, |share| share.held() - self.bytes);
        self.budget.require_room(needed.saturating_add(beside))?;
        let (old, new) = (self.bytes, likely.clamp(needed, limit - beside));
        used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |used| {
            Some(used - old + new).filter(|after| new <= old || after <= limit)
        })
        .map_err(|_| {
            Error::general(
                Reason::Overloaded(RETRY_DELAY),
                "the server's memory budget is in use; try again",
            )
        })?;
        if new > old && self.budget.is_pressed() {
            pressure.notify_one();
        }
        self.record(new);
        Ok(())
    }

    /// Changes its size whatever the budget allows, for memory that is already taken.
    pub fn assume(&mut self, bytes: usize) {
        self.budget.account.used.fetch_add(bytes.wrapping_sub(self.bytes), Ordering::Relaxed);
        self.record(bytes);
    }

    /// Makes `claim` last as long as this does.
    #[must_use]
    pub fn keeping(mut self, claim: Option<Claim>) -> Self {
        self.claim = claim;
        self
    }

    fn record(&mut self, bytes: usize) {
        if let Some(share) = &self.budget.share {
            share.held.fetch_add(bytes.wrapping_sub(self.bytes), Ordering::Relaxed);
        }
        self.bytes = bytes;
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.assume(0);
    }
}
