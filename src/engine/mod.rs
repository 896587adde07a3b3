//! Runs each job where it does least harm, within a budget of memory and a bounded queue.

mod budget;
mod lane;

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use budget::{Budget, Lease};

use crate::error::{Error, Reason, Result};
use crate::numeric::{Context, Cost};
use lane::Lane;

/// Jobs estimated below this many nanoseconds run on the calling thread: a trip through a pool
/// would take as long.
const INLINE: f64 = 1e5;
/// Jobs below this have a pool of their own, so that they never wait for a long one to finish.
const BRIEF: f64 = 1e7;

/// What an [`Engine`] may take on.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// In each of its two pools.
    pub threads: NonZeroUsize,
    /// Waiting for each pool.
    pub queued_jobs: usize,
    /// Of one job, estimated for one core.
    pub work: Duration,
}

/// Where a job's time went.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    /// Waiting for a thread.
    pub queued: Duration,
    /// On one.
    pub computing: Duration,
}

/// What a job leaves.
#[derive(Debug)]
pub struct Finished<T> {
    /// Its result.
    pub outcome: Result<T>,
    /// The lease that it ran under, which now stands for the result.
    pub lease: Lease,
    /// Where its time went.
    pub timing: Timing,
}

/// Compute pools, apart from the threads that serve connections.
#[derive(Clone, Debug)]
pub struct Engine {
    lanes: Arc<[Lane; 2]>,
    limits: Limits,
}

impl Engine {
    /// Starts the pools.
    pub fn new(limits: Limits) -> Result<Self, rayon::ThreadPoolBuildError> {
        Ok(Self {
            lanes: Arc::new([Lane::new("brief", &limits)?, Lane::new("long", &limits)?]),
            limits,
        })
    }

    /// How many jobs are waiting.
    pub fn queue_depth(&self) -> usize {
        self.lanes.iter().map(Lane::depth).sum()
    }

    /// Runs `job` under `context`, with `lease` resized to the `held` bytes of its input plus its
    /// `cost`. Dropping the future cancels the job, which keeps the lease until it has stopped.
    /// A job that cannot start well before its `deadline` is refused.
    pub async fn run<T: Send + 'static>(
        &self,
        context: Context,
        deadline: Option<Instant>,
        cost: Cost,
        held: usize,
        mut lease: Lease,
        job: impl FnOnce(&Context) -> Result<T> + Send + 'static,
    ) -> Result<Finished<T>> {
        if cost.nanoseconds > self.limits.work.as_nanos() as f64 {
            let problem = format!(
                "this request would take about {:.0} s of one core; the limit is {} s. Send less at a time, or raise --max-work-seconds",
                cost.nanoseconds / 1e9,
                self.limits.work.as_secs_f64()
            );
            return Err(Error::general(Reason::LimitExceeded, problem));
        }
        let inline = cost.nanoseconds < INLINE;
        let threads = if inline { 1 } else { self.limits.threads.get() };
        lease.resize(
            held.saturating_add((cost.bytes + cost.bytes_a_thread * threads as f64) as usize),
        )?;

        let (submitted, context) =
            (Instant::now(), if inline { context.serial() } else { context });
        let _caller = CancelOnDrop(context.clone());
        let timed = move || {
            let started = Instant::now();
            let outcome = guarded(job, &context);
            Finished {
                outcome,
                lease,
                timing: Timing { queued: started - submitted, computing: started.elapsed() },
            }
        };
        if inline {
            Ok(timed())
        } else {
            self.lanes[usize::from(cost.nanoseconds >= BRIEF)]
                .run(cost.nanoseconds, deadline, timed)
                .await
        }
    }
}

/// Runs `job`, and turns a panic into an error.
pub(crate) fn guarded<T>(job: impl FnOnce(&Context) -> Result<T>, context: &Context) -> Result<T> {
    context.proceed()?;
    catch_unwind(AssertUnwindSafe(|| job(context))).unwrap_or_else(|_| Err(Error::internal()))
}

struct CancelOnDrop(Context);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_fails_its_own_job_and_frees_its_lease_wherever_it_runs() {
        let engine =
            Engine::new(Limits { threads: NonZeroUsize::MIN, queued_jobs: 1, work: Duration::MAX })
                .unwrap();
        let budget = Budget::new(1_000);
        for nanoseconds in [0.0, INLINE, BRIEF] {
            let run = |job: fn(&Context) -> Result<u8>| {
                engine.run(
                    Context::default(),
                    None,
                    Cost { nanoseconds, ..Cost::default() },
                    1_000,
                    budget.lease(),
                    job,
                )
            };
            assert_eq!(
                run(|_| panic!("on purpose")).await.unwrap().outcome.unwrap_err().reason(),
                Reason::Internal
            );
            assert_eq!(run(|_| Ok(7)).await.unwrap().outcome, Ok(7));
        }
    }
}
