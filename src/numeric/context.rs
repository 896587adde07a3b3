//! Where a computation runs, and whether it is still wanted.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use rayon::prelude::*;

use super::{Allowance, Claim, Cost, Isa};
use crate::error::{Error, Reason, Result};

/// The instruction set and threads that a computation may use, and a switch that stops it.
///
/// Work is cut into pieces by its size alone, and the pieces' results are combined in order, so a
/// result is bit-identical on any number of threads.
#[derive(Clone, Debug)]
pub struct Context {
    isa: Isa,
    parallel: bool,
    shared: Arc<Shared>,
    allowance: Option<Arc<dyn Allowance>>,
}

#[derive(Debug, Default)]
struct Shared {
    cancelled: AtomicBool,
    interrupted: AtomicBool,
    iterations: AtomicU32,
}

impl Default for Context {
    /// Spreads large jobs over the current rayon pool.
    fn default() -> Self {
        Self { isa: Isa::best(), parallel: true, shared: Arc::default(), allowance: None }
    }
}

impl Context {
    /// Keeps all work on the calling thread.
    #[must_use]
    pub fn serial(self) -> Self {
        Self { parallel: false, ..self }
    }

    /// Uses `isa` instead of the widest instruction set.
    #[must_use]
    pub fn with_isa(self, isa: Isa) -> Self {
        Self { isa, ..self }
    }

    /// Asks `allowance` for the memory and the time that a [`Cost`] could not foresee.
    #[must_use]
    pub fn with_allowance(self, allowance: Arc<dyn Allowance>) -> Self {
        Self { allowance: Some(allowance), ..self }
    }

    /// Holds `numbers` float64 values' worth of memory beyond the job's cost, until it is dropped.
    pub(crate) fn claim(&self, numbers: usize) -> Result<Option<Claim>> {
        let bytes = numbers.saturating_mul(size_of::<f64>());
        self.allowance.as_ref().map(|allowance| allowance.claim(bytes)).transpose()
    }

    /// Announces work that the job's cost left out, before it is done.
    pub(crate) fn add_time(&self, nanoseconds: f64) -> Result<()> {
        self.allowance.as_ref().map_or(Ok(()), |allowance| allowance.add_time(nanoseconds))
    }

    /// Asks for the rest of what is `needed` by a job that was `charged` less.
    pub(crate) fn top_up(&self, charged: Cost, needed: Cost) -> Result<Option<Claim>> {
        if needed.nanoseconds > charged.nanoseconds {
            self.add_time(needed.nanoseconds - charged.nanoseconds)?;
        }
        let threads = if self.parallel { rayon::current_num_threads() } else { 1 };
        match needed.bytes_on(threads).saturating_sub(charged.bytes_on(threads)) {
            0 => Ok(None),
            bytes => self.claim(bytes.div_ceil(size_of::<f64>())),
        }
    }

    /// Stops work as cancelling does, but can be undone, so that the work can start again.
    #[cfg(feature = "cli")]
    pub(crate) fn set_interrupted(&self, interrupted: bool) {
        self.shared.interrupted.store(interrupted, Ordering::Relaxed);
    }

    pub(crate) fn is_interrupted(&self) -> bool {
        self.shared.interrupted.load(Ordering::Relaxed)
    }

    /// Stops work under this context and its clones, within a chunk or an iteration.
    pub fn cancel(&self) {
        self.shared.cancelled.store(true, Ordering::Relaxed);
    }

    /// How many iterations the fits under this context and its clones have taken so far.
    pub fn iterations(&self) -> u32 {
        self.shared.iterations.load(Ordering::Relaxed)
    }

    pub(crate) fn count_iteration(&self) {
        self.shared.iterations.fetch_add(1, Ordering::Relaxed);
    }

    pub(crate) fn isa(&self) -> Isa {
        self.isa
    }

    /// Fails once the context is cancelled.
    pub(crate) fn proceed(&self) -> Result<()> {
        if self.shared.cancelled.load(Ordering::Relaxed) || self.is_interrupted() {
            return Err(Error::general(Reason::Cancelled, "the call was cancelled"));
        }
        Ok(())
    }

    /// Applies `work` to each piece. Of several failures, the first piece's is returned.
    pub(crate) fn map<P: Send, T: Send>(
        &self,
        pieces: impl IntoIterator<Item = P>,
        work: impl Fn(P) -> Result<T> + Sync,
    ) -> Result<Vec<T>> {
        let work = |piece| self.proceed().and_then(|()| work(piece));
        let pieces = pieces.into_iter();
        if self.is_serial(&pieces) {
            pieces.map(work).collect()
        } else {
            self.map_to_end(pieces, work).into_iter().collect()
        }
    }

    /// As [`Context::map`], for work so short that it need not stop on cancellation.
    pub(crate) fn map_to_end<P: Send, T: Send>(
        &self,
        pieces: impl Iterator<Item = P>,
        work: impl Fn(P) -> T + Sync,
    ) -> Vec<T> {
        if self.is_serial(&pieces) {
            return pieces.map(work).collect();
        }
        // Through a trait object, so that rayon's machinery is not compiled anew for each closure.
        let work: &(dyn Fn(P) -> T + Sync) = &work;
        pieces.collect::<Vec<P>>().into_par_iter().map(work).collect()
    }

    fn is_serial(&self, pieces: &impl Iterator) -> bool {
        !self.parallel || pieces.size_hint().1 == Some(1)
    }
}

/// `0..count` in pieces of `size`.
pub(crate) fn chunks(
    count: usize,
    size: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Clone {
    (0..count).step_by(size).map(move |start| start..count.min(start + size))
}
