//! What a job will take, known before it starts.

use std::iter::Sum;

use crate::error::Result;

/// An estimate, good to a small factor.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// The time on one core.
    pub nanoseconds: f64,
    /// The memory of the results, and the working memory that grows with the whole job.
    pub bytes: f64,
    /// The working memory on each thread that takes part.
    pub bytes_a_thread: f64,
}

impl Sum for Cost {
    /// The cost of jobs that share one pool of threads.
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), |sum, cost| Self {
            nanoseconds: sum.nanoseconds + cost.nanoseconds,
            bytes: sum.bytes + cost.bytes,
            bytes_a_thread: sum.bytes_a_thread.max(cost.bytes_a_thread),
        })
    }
}

impl Cost {
    /// The same job, holding `bytes` more.
    #[must_use]
    pub fn plus_bytes(self, bytes: f64) -> Self {
        Self { bytes: self.bytes + bytes, ..self }
    }

    /// The same job, taking `nanoseconds` more.
    #[must_use]
    pub fn plus_time(self, nanoseconds: f64) -> Self {
        Self { nanoseconds: self.nanoseconds + nanoseconds, ..self }
    }

    /// The same job, which also does the `other` on the same threads and at the same time.
    #[must_use]
    pub fn beside(self, other: Self) -> Self {
        Self {
            bytes_a_thread: self.bytes_a_thread + other.bytes_a_thread,
            ..self.plus_bytes(other.bytes).plus_time(other.nanoseconds)
        }
    }

    /// The memory in all, when the work is spread over `threads`.
    pub fn bytes_on(&self, threads: usize) -> usize {
        (self.bytes + self.bytes_a_thread * threads as f64) as usize
    }
}

/// Memory that is held until this is dropped.
pub type Claim = Box<dyn Send + Sync>;

/// Grants what a computation finds it needs as it goes, as when a lasso's support grows.
pub trait Allowance: std::fmt::Debug + Send + Sync + 'static {
    /// Takes `bytes` more, or says why not.
    fn claim(&self, bytes: usize) -> Result<Claim>;

    /// Hears that the job will take so many more nanoseconds of one core, and may stop it.
    fn add_time(&self, _nanoseconds: f64) -> Result<()> {
        Ok(())
    }
}
