//! Runs each job where it does least harm: small ones in place, large ones on a compute pool.

use std::num::NonZeroUsize;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use tokio::sync::oneshot;

use crate::error::{Error, Reason, Result};
use crate::numeric::{Context, Cost};

/// Jobs estimated below this many nanoseconds run on the calling thread. A trip through the pool
/// would take as long, and they would wait there behind large ones.
const INLINE_WORK: f64 = 1e5;

/// A compute pool, apart from the threads that serve connections.
#[derive(Clone, Debug)]
pub struct Engine {
    pool: Arc<ThreadPool>,
}

impl Engine {
    /// Starts a pool of `threads`.
    pub fn new(threads: NonZeroUsize) -> Result<Self, ThreadPoolBuildError> {
        let pool = ThreadPoolBuilder::new()
            .num_threads(threads.get())
            .thread_name(|index| format!("compute-{index}"))
            .build()?;
        Ok(Self { pool: Arc::new(pool) })
    }

    /// Runs `job` under `context`. Dropping the future cancels it, and a panic fails this call alone.
    pub async fn run<T: Send + 'static>(
        &self,
        context: Context,
        cost: Cost,
        job: impl FnOnce(&Context) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        if cost.nanoseconds < INLINE_WORK {
            return guarded(job, &context.serial());
        }
        let _caller = CancelOnDrop(context.clone());
        let (sender, receiver) = oneshot::channel();
        self.pool.spawn(move || drop(sender.send(guarded(job, &context))));
        receiver.await.unwrap_or_else(|_| Err(internal()))
    }
}

/// Runs `job`, and turns a panic into an error.
pub(crate) fn guarded<T>(job: impl FnOnce(&Context) -> Result<T>, context: &Context) -> Result<T> {
    context.proceed()?;
    catch_unwind(AssertUnwindSafe(|| job(context))).unwrap_or_else(|_| Err(internal()))
}

fn internal() -> Error {
    Error::general(
        Reason::Internal,
        "the computation failed; this is a fault in lossd, not in the request",
    )
}

struct CancelOnDrop(Context);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.cancel();
    }
}
