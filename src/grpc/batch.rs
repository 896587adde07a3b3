//! Independent requests, answered together.

use super::Call;
use super::status::embedded;
use crate::engine::guarded;
use crate::error::Result;
use crate::numeric::{Context, Cost};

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
