//! What every request can do.

use super::pb;
use super::status::embedded;
use crate::engine::guarded;
use crate::error::Result;
use crate::numeric::{Context, Cost};

/// A request that can be answered in this process.
pub trait Call: Send + Sync + 'static {
    /// The message that answers it.
    type Reply: Send + 'static;

    /// What answering will take. Refuses a request that is plainly wrong or past a limit.
    fn cost(&self) -> Result<Cost>;

    /// Computes the reply.
    fn answer(&self, context: &Context) -> Result<Self::Reply>;
}

/// Adds to the cost of a computation what its messages take: tensors in the `values` form are
/// decoded into a copy, and results are encoded into one unless they are sent as they lie.
pub(super) fn with_copies<const N: usize>(
    cost: Cost,
    inputs: [&Option<pb::Tensor>; N],
    results_are_copied: bool,
) -> Cost {
    let decoded: usize =
        inputs.into_iter().flatten().map(|tensor| size_of_val(&tensor.values[..])).sum();
    Cost { bytes: decoded as f64 + cost.bytes * if results_are_copied { 2.0 } else { 1.0 }, ..cost }
}

/// An item of a batch and its result as structs, however short they are on the wire.
pub(super) const ITEM_BYTES: f64 = 2048.0;

/// The outcome of one item of a batch or a stream.
pub(super) type Outcome<T> = std::result::Result<T, tonic_types::Status>;

/// The cost of independent requests. One that will be refused costs next to nothing.
pub(super) fn batch_cost(requests: &[impl Call]) -> Cost {
    requests
        .iter()
        .map(|request| request.cost().unwrap_or_default())
        .chain([Cost {
            nanoseconds: 2e3 * requests.len() as f64,
            bytes: ITEM_BYTES * requests.len() as f64,
            bytes_a_thread: 0.0,
        }])
        .sum()
}

/// Answers independent requests side by side. Each fails alone.
pub(super) fn answer_each<C: Call>(
    requests: &[C],
    context: &Context,
) -> Result<Vec<Outcome<C::Reply>>> {
    context.map(requests, |request| {
        Ok(guarded(|context| request.answer(context), context).map_err(embedded))
    })
}
