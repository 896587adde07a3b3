//! A thread pool with a bounded queue in front of it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use tokio::sync::{Semaphore, oneshot};

use super::Limits;
use crate::error::{Error, Reason, Result};

/// No job is queued behind more than this much estimated work a thread.
const LONGEST_WAIT_NANOSECONDS: f64 = 5e9;

#[derive(Debug)]
pub(super) struct Lane {
    pool: ThreadPool,
    /// One a thread. Jobs wait here and not in rayon, where a thread that is helping one job would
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
struct Place<'a>(&'a Lane, f64);

impl Drop for Place<'_> {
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

    fn join_queue(&self, nanoseconds: f64) -> Result<Place<'_>> {
        let mut queue = self.queue();
        let wait = queue.nanoseconds / self.pool.current_num_threads() as f64;
        if queue.jobs >= self.most_queued || wait > LONGEST_WAIT_NANOSECONDS {
            let delay = Duration::from_nanos((wait / 4.0).clamp(2e7, 2e9) as u64);
            return Err(Error::general(
                Reason::Overloaded(delay),
                "the server's compute queue is full; try again",
            ));
        }
        queue.jobs += 1;
        queue.nanoseconds += nanoseconds;
        Ok(Place(self, nanoseconds))
    }

    /// Runs `job`, which must not panic, when its turn comes.
    pub async fn run<T: Send + 'static>(
        &self,
        nanoseconds: f64,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let turn = match self.turns.clone().try_acquire_owned() {
            Ok(turn) => turn,
            Err(_) => {
                let _place = self.join_queue(nanoseconds)?;
                self.turns.clone().acquire_owned().await.map_err(|_| Error::internal())?
            }
        };
        let (sender, receiver) = oneshot::channel();
        self.pool.spawn(move || {
            let outcome = job();
            drop(turn);
            drop(sender.send(outcome));
        });
        receiver.await.map_err(|_| Error::internal())
    }
}
