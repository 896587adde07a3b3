//! What every request can do.

use super::pb;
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
