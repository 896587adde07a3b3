//! What every request can do, and how a handler runs one.

use super::status::embedded;
use crate::engine::{Engine, guarded};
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

/// Answers `request` where its cost says that it should run.
pub(super) async fn run<C: Call>(
    engine: &Engine,
    request: C,
    context: Context,
) -> Result<C::Reply> {
    engine.run(context, request.cost()?, move |context| request.answer(context)).await
}

/// The outcome of one item of a batch or a stream.
pub(super) type Outcome<T> = std::result::Result<T, tonic_types::Status>;

/// The cost of independent requests. One that will be refused costs next to nothing.
pub(super) fn batch_cost(requests: &[impl Call]) -> Cost {
    requests
        .iter()
        .map(|request| request.cost().unwrap_or_default())
        .chain([Cost { nanoseconds: 2e3 * requests.len() as f64, ..Cost::default() }])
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
