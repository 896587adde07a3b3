//! What every request can do.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Reply;
use crate::error::{Error, Result};
use crate::numeric::{Claim, Context, Cost};

/// A request that can be answered in this process.
pub trait Call: Clone + Send + Sync + 'static {
    /// The message that answers it.
    type Reply: Reply;

    /// Turns it into domain types, which take over its tensors without a copy, and refuses a request
    /// that is plainly wrong or past a limit. Its time and memory are in proportion to the request's
    /// bytes. Whatever grows faster is left to the job, which asks its context before it goes on.
    fn prepare(self) -> Result<Job<Self::Reply>>;

    /// What answering would take. To go on and answer, use [`Call::prepare`].
    fn cost(&self) -> Result<Cost> {
        Ok(self.clone().prepare()?.cost)
    }

    /// Computes the reply, whatever it costs.
    fn answer(&self, context: &Context) -> Result<Self::Reply> {
        Ok((self.clone().prepare()?.work)(context)?.reply)
    }
}

/// A request that is ready to be answered. It can be stopped through its context, and run again.
pub struct Job<R> {
    cost: Cost,
    work: Box<Compute<R>>,
}

type Compute<R> = dyn Fn(&Context) -> Result<Answer<R>> + Send + Sync;

/// A reply, with the work that went into it.
pub struct Answer<R> {
    /// The message.
    pub reply: R,
    /// For metrics. A batch has an entry for each item that was answered.
    pub work: Vec<Work>,
    /// Memory that the job's cost could not foresee. It stands for the reply too.
    pub(crate) claim: Option<Claim>,
}

/// Work that was done, in the units that metrics count.
#[derive(Clone, Copy, Debug)]
pub enum Work {
    /// The loss of this name was applied to so many elements.
    Elements(&'static str, usize),
    /// A fit took so many iterations.
    Iterations(u32),
}

impl<R> Answer<R> {
    pub(super) fn new(reply: R, work: impl IntoIterator<Item = Work>) -> Self {
        Self { reply, work: work.into_iter().collect(), claim: None }
    }

    pub(super) fn holding(self, claim: Option<Claim>) -> Self {
        Self { claim, ..self }
    }

    pub(super) fn map<T>(self, change: impl FnOnce(R) -> T) -> Answer<T> {
        Answer { reply: change(self.reply), work: self.work, claim: self.claim }
    }
}

impl<R> Job<R> {
    pub(super) fn new(
        cost: Cost,
        work: impl Fn(&Context) -> Result<Answer<R>> + Send + Sync + 'static,
    ) -> Self {
        Self { cost, work: Box::new(work) }
    }

    /// What running it will take, as far as that is known before it starts.
    pub fn cost(&self) -> Cost {
        self.cost
    }

    /// Computes the reply. A panic becomes an error.
    pub fn run(&self, context: &Context) -> Result<Answer<R>> {
        context.proceed()?;
        guarded(|| (self.work)(context))
    }
}

/// Does `work`, and turns a panic into an error.
pub fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::internal()))
}
