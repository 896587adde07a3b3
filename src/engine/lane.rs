//! A thread pool with a bounded queue in front of it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use super::Limits;
use crate::error::{Error, Reason, Result};

/// No job is queued behind more than this much estimated work a thread.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct Lane {
    pool: ThreadPool,
    /// One permit for each thread. Jobs wait here and not in rayon, where a thread that is helping one job would
    /// pick up a whole other one, and where a cancelled job could not leave the queue.
    turns: Arc<Semaphore>,
    queue: Mutex<Queue>,
    most_queued: usize,
}

#[derive(Debug, Default)]
struct Queue {
    jobs: usize,
    nanoseconds: f64,
}

/// A place in the queue, left when it is dropped.
struct QueueTicket<'a>(&'a Lane, f64);

impl Drop for QueueTicket<'_> {
    fn drop(&mut self) {
        let mut queue = self.0.queue();
        queue.jobs -= 1;
        queue.nanoseconds -= self.1;
    }
}

impl Lane {
    pub fn new(name: &'static str, limits: &Limits) -> Result<Self, ThreadPoolBuildError> {
        let threads = limits.threads.get();
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads)
            .thread_name(move |index| format!("{name}-{index}"))
            .build()?;
        Ok(Self {
            pool,
            turns: Arc::new(Semaphore::new(threads)),
            queue: Mutex::default(),
            most_queued: limits.queued_jobs,
        })
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn depth(&self) -> usize {
        self.queue().jobs
    }

    fn join_queue(&self, nanoseconds: f64, patience: Duration) -> Result<QueueTicket<'_>> {
        let mut queue = self.queue();
        let wait = queue.nanoseconds / self.pool.current_num_threads() as f64;
        if queue.jobs >= self.most_queued || wait > patience.min(LONGEST_WAIT).as_nanos() as f64 {
            return Err(overloaded(wait));
        }
        queue.jobs += 1;
        queue.nanoseconds += nanoseconds;
        Ok(QueueTicket(self, nanoseconds))
    }

    /// Waits for a thread, for a job of so many `nanoseconds`.
    pub async fn turn(
        &self,
        nanoseconds: f64,
        deadline: Option<Instant>,
    ) -> Result<OwnedSemaphorePermit> {
        if let Ok(turn) = self.turns.clone().try_acquire_owned() {
            return Ok(turn);
        }
        // Otherwise, under overload, every job starts just in time to be cancelled.
        let patience = deadline.map_or(Duration::MAX, |deadline| {
            deadline.saturating_duration_since(Instant::now()) / 2
        });
        let _place = self.join_queue(nanoseconds, patience)?;
        let turn = tokio::time::timeout(patience, self.turns.clone().acquire_owned()).await;
        turn.map_err(|_| overloaded(patience.as_nanos() as f64))?.map_err(|_| Error::internal())
    }

    /// Runs `job`, which must not panic.
    pub async fn run<T: Send + 'static>(
        &self,
        turn: OwnedSemaphorePermit,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        self.pool.spawn(move || {
            let outcome = job();
            drop(turn);
            drop(sender.send(outcome));
        });
        receiver.await.map_err(|_| Error::internal())
    }
}

fn overloaded(wait_nanoseconds: f64) -> Error {
    let delay = Duration::from_nanos((wait_nanoseconds / 4.0).clamp(2e7, 2e9) as u64);
    Error::general(Reason::Overloaded(delay), "the server's compute queue is full; try again")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_job_that_cannot_start_in_half_its_time_is_told_to_retry() {
        let limits =
            Limits { threads: std::num::NonZeroUsize::MIN, queued_jobs: 8, work: Duration::MAX };
        let lane = Lane::new("test", &limits).unwrap();
        let busy = lane.turns.acquire().await.unwrap();
        let soon = Some(Instant::now() + Duration::from_millis(20));
        let refusal = lane.turn(1e6, soon).await.unwrap_err();
        assert!(matches!(refusal.reason(), Reason::Overloaded(_)) && lane.depth() == 0);
        drop(busy);
        assert_eq!(lane.run(lane.turn(1e6, soon).await.unwrap(), || 7).await, Ok(7));
    }
}
