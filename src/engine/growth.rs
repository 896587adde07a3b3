//! The memory and the time that a running job finds it needs beyond its estimate.

use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use super::{Budget, require_time};
use crate::error::{Error, Result};
use crate::numeric::{Allowance, Claim, Context};

#[derive(Debug)]
pub(super) struct Growth {
    budget: Budget,
    /// The job's own, through which it is stopped.
    context: Context,
    work_limit: Duration,
    estimate: Mutex<ExpectedTime>,
    refusal: OnceLock<Error>,
}

/// In nanoseconds.
#[derive(Debug, Default)]
struct ExpectedTime {
    now: f64,
    /// At this, the job no longer belongs where it runs.
    bound: f64,
}

impl Growth {
    pub fn new(budget: Budget, context: Context, work_limit: Duration) -> Self {
        Self { budget, context, work_limit, estimate: Mutex::default(), refusal: OnceLock::new() }
    }

    fn lock(&self) -> MutexGuard<'_, ExpectedTime> {
        self.estimate.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts an attempt at a job of so many `nanoseconds`, which is interrupted if they reach `bound`.
    pub fn begin(&self, nanoseconds: f64, bound: f64) {
        *self.lock() = ExpectedTime { now: nanoseconds, bound };
        self.context.set_interrupted(false);
    }

    /// The job's estimate, with what the last attempt added.
    pub fn nanoseconds(&self) -> f64 {
        self.lock().now
    }

    /// A refusal fails the whole job. A batch or a search could otherwise go on without the
    /// part that was refused, and its result would depend on the load.
    pub fn verdict(&self) -> Result<()> {
        self.refusal.get().cloned().map_or(Ok(()), Err)
    }

    fn refuse(&self, error: Error) -> Error {
        let first = self.refusal.get_or_init(|| error).clone();
        self.context.set_interrupted(true);
        first
    }
}

impl Allowance for Growth {
    fn claim(&self, bytes: usize) -> Result<Claim> {
        let mut lease = self.budget.lease();
        lease.resize(bytes).map_err(|error| self.refuse(error))?;
        Ok(Box::new(lease))
    }

    fn add_time(&self, nanoseconds: f64) -> Result<()> {
        let mut estimate = self.lock();
        estimate.now += nanoseconds;
        require_time(estimate.now, self.work_limit).map_err(|error| self.refuse(error))?;
        if estimate.now >= estimate.bound {
            self.context.set_interrupted(true);
        }
        self.context.proceed()
    }
}
