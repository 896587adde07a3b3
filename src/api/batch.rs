//! Independent requests, answered together. An item that is refused fails alone.

use super::call::{Answer, Job, guarded};
use super::rpc;
use crate::error::Result;
use crate::numeric::{Context, Cost};

/// An item of a batch, its job and its result as structs, however short they are on the wire.
const ITEM_BYTES: f64 = 4096.0;
/// What an item costs even if it is refused.
const ITEM_COST: Cost = Cost { nanoseconds: 2e3, bytes: ITEM_BYTES, bytes_a_thread: 0.0 };
/// Up to this many items of a batch may all be running at once, and are charged as if they were.
const SIDE_BY_SIDE: usize = 8;

/// What one item takes.
#[derive(Clone, Copy, Default)]
pub(super) struct Charge {
    pub cost: Cost,
    /// The bytes that stay once it has run. The rest is freed before its thread takes the next.
    pub held: f64,
}

impl From<Cost> for Charge {
    /// For an item whose memory is nearly all in its reply.
    fn from(cost: Cost) -> Self {
        Self { cost, held: cost.bytes }
    }
}

/// What a batch of `items` takes.
pub(super) fn cost<I>(items: &[Result<I>], charge: impl Fn(&I) -> Charge) -> Cost {
    let charges = || items.iter().map(|item| item.as_ref().map(&charge).unwrap_or_default());
    let sum: Cost = charges().flat_map(|own| [own.cost, ITEM_COST]).sum();
    if items.len() <= SIDE_BY_SIDE {
        return sum;
    }
    let working = charges().map(|own| own.cost.bytes_on(1) as f64 - own.held).fold(0.0, f64::max);
    Cost {
        bytes: charges().map(|own| own.held + ITEM_BYTES).sum(),
        // A thread that waits within one item may start another.
        bytes_a_thread: 2.0 * working,
        ..sum
    }
}

/// Applies `work` to the items side by side.
pub(super) fn each<'a, I: Sync, T: Send>(
    items: &'a [Result<I>],
    context: &Context,
    work: impl Fn(&'a I) -> Result<T> + Sync,
) -> Result<Vec<Result<T>>> {
    context.map(items, |item| {
        Ok(item.as_ref().map_err(Clone::clone).and_then(|item| guarded(|| work(item))))
    })
}

/// Answers the items side by side, and gives each outcome as the message of a result.
pub(super) fn answer<I: Sync, R: Send, T: From<Result<R, rpc::Status>>>(
    items: &[Result<I>],
    context: &Context,
    answer_one: impl Fn(&I) -> Result<Answer<R>> + Sync,
) -> Result<Answer<Vec<T>>> {
    let mut work = Vec::new();
    let results = each(items, context, answer_one)?.into_iter().map(|outcome| {
        let outcome = outcome.map(|answer| {
            work.extend(answer.work);
            answer.reply
        });
        T::from(outcome.map_err(rpc::Status::from))
    });
    let results = results.collect();
    Ok(Answer::new(results, work))
}

/// A request in domain types, any of which a batch's common request may yet supply.
pub(super) trait RequestParts: Sized {
    type Request: Default;
    type Reply: Send + 'static;

    fn new(request: Self::Request) -> Result<Self>;

    /// These parts, with those of `common` wherever they are lacking.
    fn or(self, common: &Self) -> Self;

    /// The memory that decoding it has taken beyond the message's own bytes.
    fn decoded_bytes(&self) -> f64;

    /// With the memory that stays once it has run.
    fn into_job(self) -> Result<(Job<Self::Reply>, f64)>;

    /// The job of a batch of `requests`. `reply` makes its message from their results.
    fn batch<T, B>(
        common: Option<Self::Request>,
        requests: Vec<Self::Request>,
        reply: fn(Vec<T>) -> B,
    ) -> Result<Job<B>>
    where
        T: From<Result<Self::Reply, rpc::Status>> + 'static,
        B: 'static,
    {
        let common =
            Self::new(common.unwrap_or_default()).map_err(|error| error.within("common"))?;
        let jobs = requests.into_iter().map(|request| Self::new(request)?.or(&common).into_job());
        let items: Vec<_> = jobs.collect();
        let cost = cost(&items, |(job, held)| Charge { cost: job.cost(), held: *held });
        Ok(Job::new(cost.plus_bytes(common.decoded_bytes()), move |context| {
            Ok(answer(&items, context, |(job, _)| job.run(context))?.map(reply))
        }))
    }
}
