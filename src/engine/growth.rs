//! The memory that a running job takes beyond its estimate.

use std::sync::Arc;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Budget, Lease};
use crate::error::{Error, Result};
use crate::numeric::{Allowance, Claim};

#[derive(Debug)]
pub(super) struct Growth {
    budget: Budget,
    /// The job's own lease and all its claims.
    held: Arc<AtomicUsize>,
    refusal: OnceLock<Error>,
}

struct Grown {
    lease: Lease,
    held: Arc<AtomicUsize>,
}

impl Growth {
    pub fn beyond(lease: &Lease) -> Self {
        Self {
            budget: lease.budget().clone(),
            held: Arc::new(lease.bytes().into()),
            refusal: OnceLock::new(),
        }
    }

    /// A refused claim fails the whole job. A batch or a search could otherwise go on without the
    /// part that was refused, and its result would depend on the load.
    pub fn verdict(&self) -> Result<()> {
        self.refusal.get().cloned().map_or(Ok(()), Err)
    }
}

impl Allowance for Growth {
    fn claim(&self, bytes: usize) -> Result<Claim> {
        self.verdict()?;
        let mut lease = self.budget.lease();
        self.budget
            .require_room(self.held.load(Ordering::Relaxed).saturating_add(bytes))
            .and_then(|()| lease.resize(bytes))
            .map_err(|error| self.refusal.get_or_init(|| error).clone())?;
        self.held.fetch_add(bytes, Ordering::Relaxed);
        Ok(Box::new(Grown { lease, held: self.held.clone() }))
    }
}

impl Drop for Grown {
    fn drop(&mut self) {
        self.held.fetch_sub(self.lease.bytes(), Ordering::Relaxed);
    }
}
