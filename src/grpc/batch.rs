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

/// The cost of each of some independent requests. One that will be refused costs next to nothing.
pub(super) fn item_costs(requests: &[impl Call]) -> impl Iterator<Item = Cost> {
    let overhead = Cost { nanoseconds: 2e3, bytes: ITEM_BYTES, bytes_a_thread: 0.0 };
    requests.iter().map(move |request| request.cost().into_iter().chain([overhead]).sum())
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
