//! Independent requests, answered together.

use super::call::{Answer, Call, Job};
use super::rpc;
use crate::error::Result;
use crate::numeric::{Context, Cost};

/// An item of a batch, its job and its result as structs, however short they are on the wire.
const ITEM_BYTES: f64 = 3072.0;
/// What an item costs even if it is refused.
const ITEM_COST: Cost = Cost { nanoseconds: 2e3, bytes: ITEM_BYTES, bytes_a_thread: 0.0 };
/// Up to this many items of a batch may all be running at once, and are charged as if they were.
const SIDE_BY_SIDE: usize = 8;

/// The jobs of a batch. An item that could not be prepared fails alone.
pub(super) struct Items<R>(Vec<Result<Job<R>>>);

impl<R: Send> FromIterator<Result<Job<R>>> for Items<R> {
    fn from_iter<I: IntoIterator<Item = Result<Job<R>>>>(jobs: I) -> Self {
        Self(jobs.into_iter().collect())
    }
}

impl<R: Send> Items<R> {
    pub fn prepare(requests: Vec<impl Call<Reply = R>>) -> Self {
        requests.into_iter().map(Call::prepare).collect()
    }

    /// From jobs with the bytes that stay once each has run. The rest of a job's memory is freed
    /// before its thread takes the next.
    pub fn in_turn(jobs: impl Iterator<Item = Result<(Job<R>, f64)>>) -> (Self, Cost) {
        let mut held = 0.0;
        let items: Self =
            jobs.map(|job| job.inspect(|(_, bytes)| held += bytes).map(|job| job.0)).collect();
        let mut cost: Cost = items.costs().sum();
        if items.0.len() > SIDE_BY_SIDE {
            let largest = items.costs().map(|cost| cost.bytes_on(1)).max().unwrap_or(0);
            cost.bytes = held + ITEM_BYTES * items.0.len() as f64;
            cost.bytes_a_thread = 2.0 * largest as f64;
        }
        (items, cost)
    }

    pub fn costs(&self) -> impl ExactSizeIterator<Item = Cost> {
        self.0.iter().map(|job| job.iter().map(Job::cost).chain([ITEM_COST]).sum())
    }

    /// Runs the items side by side, and gives each outcome as the message of a result.
    pub fn run<T: From<Result<R, rpc::Status>>>(
        &self,
        context: &Context,
    ) -> Result<Answer<Vec<T>>> {
        let outcomes = context.map(&self.0, |job| {
            Ok(job.as_ref().map_err(Clone::clone).and_then(|job| job.run(context)))
        })?;
        let (mut work, mut claims) = (Vec::new(), Vec::new());
        let results = outcomes.into_iter().map(|outcome| {
            let outcome = outcome.map(|answer| {
                work.extend(answer.work);
                claims.extend(answer.claims);
                answer.reply
            });
            T::from(outcome.map_err(rpc::Status::from))
        });
        Ok(Answer { reply: results.collect(), work, claims })
    }
}
