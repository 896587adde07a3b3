//! A limit on one job's memory, for jobs that run outside a server.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Allowance, Claim};
use crate::error::{Error, Reason, Result};

/// Refuses what would not fit, where a failed allocation would end the whole process.
#[derive(Debug)]
pub struct MemoryLimit {
    most: usize,
    used: Arc<AtomicUsize>,
}

impl MemoryLimit {
    /// Allows `most` bytes at a time.
    pub fn new(most: usize) -> Self {
        Self { most, used: Arc::default() }
    }
}

impl Allowance for MemoryLimit {
    fn claim(&self, bytes: usize) -> Result<Claim> {
        let more = |used: usize| used.checked_add(bytes).filter(|&sum| sum <= self.most);
        match self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, more) {
            Ok(_) => Ok(Box::new(Held { bytes, used: self.used.clone() })),
            Err(used) => {
                let [needed, most] =
                    [used.saturating_add(bytes), self.most].map(|bytes| bytes >> 20);
                let problem = format!(
                    "this request needs about {needed} MiB of memory, and there are only {most} MiB. Send less at a time"
                );
                Err(Error::general(Reason::LimitExceeded, problem))
            }
        }
    }
}

struct Held {
    bytes: usize,
    used: Arc<AtomicUsize>,
}

impl Drop for Held {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
