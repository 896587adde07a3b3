//! What the handlers of both services share.

use std::panic::AssertUnwindSafe;
use std::pin::Pin;

use futures_util::{FutureExt, Stream, StreamExt};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

use super::Call;
use super::call_state::{Admitted, CallState};
use super::usage::Usage;
use crate::engine::{Engine, Lease};
use crate::error::{Error, Result};
use crate::numeric::Context;

pub(super) type Reply<T> = Result<Response<T>, Status>;
pub(super) type ReplyStream<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;
/// Where a streaming handler puts each reply, with the lease that stands for it.
pub(super) type Outbox<T> = mpsc::Sender<Result<(T, Option<Lease>), Status>>;

/// Serves both services of `lossd.v1`.
#[derive(Clone, Debug)]
pub(crate) struct Handler {
    pub engine: Engine,
    pub usage: Usage,
}

/// A request whose work shows in the metrics.
pub(super) trait Metered: Call {
    fn meter(&self, _reply: &Self::Reply, _usage: &Usage) {}
}

impl Handler {
    /// Answers `request` where its cost says that it should run.
    pub(super) async fn run<C: Metered>(
        &self,
        request: C,
        admitted: Admitted,
        state: &CallState,
        context: Context,
    ) -> Result<(C::Reply, Lease)> {
        let (cost, usage) = (request.cost()?, self.usage.clone());
        let job = move |context: &Context| {
            let reply = request.answer(context)?;
            // An interrupted job is run again, and would be counted twice.
            context.proceed()?;
            request.meter(&reply, &usage);
            Ok(reply)
        };
        let finished = self
            .engine
            .run(context, state.deadline(), cost, admitted.length, admitted.lease, job)
            .await
            .inspect_err(|error| self.usage.count_if_shed(error))?;
        state.add_timing(finished.timing);
        Ok((finished.outcome?, finished.lease))
    }

    pub(super) async fn unary<C: Metered>(&self, request: Request<C>) -> Reply<C::Reply> {
        let state = CallState::of(&request);
        let (reply, lease) = self
            .run(request.into_inner(), state.take_admitted()?, &state, Context::default())
            .await?;
        state.answer(lease);
        Ok(reply.into())
    }
}

/// Runs `produce` as a task of its own, so that it goes on receiving and computing while the
/// connection is busy sending. It is dropped when the call ends.
pub(super) fn stream<T: Send + 'static, F>(
    state: CallState,
    produce: impl FnOnce(Outbox<T>) -> F,
) -> Reply<ReplyStream<T>>
where
    F: Future<Output = Result<(), Status>> + Send + 'static,
{
    let (outbox, replies) = mpsc::channel(1);
    let production = AssertUnwindSafe(produce(outbox.clone())).catch_unwind();
    tokio::spawn(async move {
        let outcome = tokio::select! {
            outcome = production => outcome.unwrap_or_else(|_| Err(Error::internal().into())),
            () = outbox.closed() => return,
        };
        // A stream that just stopped would look like one that had ended well.
        if let Err(status) = outcome {
            drop(outbox.send(Err(status)).await);
        }
    });
    let replies = ReceiverStream::new(replies).map(move |item| {
        let (reply, lease) = item?;
        lease.into_iter().for_each(|lease| state.answer(lease));
        Ok(reply)
    });
    Ok(Response::new(Box::pin(replies)))
}
