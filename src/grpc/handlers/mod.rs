//! The handlers of the services, which run each call's job on the engine.

// A macro for each service, which implements its unary methods and is given the others.
include!(concat!(env!("OUT_DIR"), "/handlers.rs"));

pub(crate) mod call_state;
pub(crate) mod decoding;
mod fit_service;
mod loss_service;
mod upload;
pub(crate) mod usage;

use std::panic::AssertUnwindSafe;
use std::pin::Pin;

use futures_util::{FutureExt, Stream, StreamExt};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status};

use super::{pb, zero_copy};
use crate::api::{Call, Reply as _};
use crate::engine::{Engine, Lease};
use crate::error::{Error, Result};
use crate::numeric::Context;
use call_state::{Admitted, CallState};
use decoding::Payer;
use usage::Usage;

type Handled<T> = Result<Response<T>, Status>;
type ReplyStream<T> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;
/// Where a streaming handler puts each reply, with the lease that stands for it.
type Outbox<T> = mpsc::Sender<Result<(T, Option<Lease>), Status>>;

/// Serves all services of `lossd.v1`.
#[derive(Clone, Debug)]
pub(crate) struct Handler {
    pub engine: Engine,
    pub usage: Usage,
}

structure_service! {}

impl Handler {
    /// Answers `request` where its cost says that it should run.
    async fn run<C: Call>(
        &self,
        request: C,
        admitted: Admitted,
        state: &CallState,
        context: Context,
    ) -> Result<(C::Reply, Lease)> {
        let (job, usage) = (request.prepare()?, self.usage.clone());
        let cost = job.cost();
        let job = move |context: &Context| {
            let answer = job.run(context)?;
            // An interrupted job is run again, and would be counted twice.
            context.proceed()?;
            answer.work.into_iter().for_each(|work| usage.count(work));
            Ok((answer.reply, answer.claim))
        };
        let finished = self
            .engine
            .run(context, state.deadline(), cost, admitted.length, admitted.lease, job)
            .await
            .inspect_err(|error| self.usage.count_if_shed(error))?;
        state.add_timing(finished.timing);
        let (reply, claim) = finished.outcome?;
        Ok((reply, finished.lease.keeping(claim)))
    }

    async fn unary<C: Call>(&self, request: Request<C>) -> Handled<C::Reply> {
        let state = CallState::of(&request);
        let (mut reply, lease) = self
            .run(request.into_inner(), state.take_admitted()?, &state, Context::default())
            .await?;
        state.answer(lease);
        let mut extensions = tonic::Extensions::new();
        zero_copy::detach(
            reply.tensors().map(|field| (field.number, field.tensor)),
            &mut extensions,
        );
        Ok(Response::from_parts(Default::default(), reply, extensions))
    }

    /// Runs `produce` as a task of its own, so that it goes on receiving and computing while the
    /// connection is busy sending. It is dropped when the call ends.
    fn stream<T: Send + 'static, F>(
        &self,
        state: CallState,
        produce: impl FnOnce(Outbox<T>) -> F,
    ) -> Handled<ReplyStream<T>>
    where
        F: Future<Output = Result<(), Status>> + Send + 'static,
    {
        let (outbox, replies) = mpsc::channel(1);
        let payer = Payer { state: state.clone(), shed: self.usage.shed.clone() };
        let production = AssertUnwindSafe(payer.pays_for(produce(outbox.clone()))).catch_unwind();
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
}
