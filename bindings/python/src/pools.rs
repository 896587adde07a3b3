//! A pool of threads for each call, so that a call never waits behind another and can always be stopped.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// So many calls at once spread over the cores. Those keep every core busy, so further ones get one thread each.
const MOST_WIDE_POOLS: usize = 4;

pub struct Pools {
    width: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    process: u32,
    idle: Vec<ThreadPool>,
    /// How many wide pools there are, idle or not.
    wide: usize,
}

impl Pools {
    pub fn new(width: usize) -> Self {
        Self { width, state: Mutex::default() }
    }

    /// The most threads that one call gets.
    pub fn width(&self) -> usize {
        self.width
    }

    pub fn take(&self, py: Python<'_>) -> PyResult<ThreadPool> {
        let mut state = self.state(py);
        if let Some(pool) = state.idle.pop() {
            return Ok(pool);
        }
        let threads = if state.wide < MOST_WIDE_POOLS { self.width } else { 1 };
        let builder = ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "lossd".into());
        let pool = builder.build().map_err(|error| PyOSError::new_err(error.to_string()))?;
        state.wide += usize::from(threads == self.width);
        Ok(pool)
    }

    pub fn give_back(&self, py: Python<'_>, pool: ThreadPool) {
        if pool.current_num_threads() == self.width {
            self.state(py).idle.push(pool);
        }
    }

    /// It is locked only under the GIL, which a fork holds too, so a child never finds it locked.
    fn state(&self, _: Python<'_>) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let process = std::process::id();
        if state.process != process {
            // A forked child has the parent's pools without their threads, and must not wake those.
            std::mem::forget(std::mem::replace(&mut *state, State { process, ..State::default() }));
        }
        state
    }
}
