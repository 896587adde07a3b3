//! The handlers of `LossService`.

use futures_util::StreamExt;
use tonic::{Request, Status, Streaming};

use super::call_state::CallState;
use super::{Handled, Handler, ReplyStream};
use crate::api::catalogue;
use crate::engine::Lease;
use crate::grpc::pb;
use crate::numeric::Context;

/// Items of a stream that may be computing while one is received and another sent.
const PIPELINE_DEPTH: usize = 2;

loss_service! {
    type EvaluateStreamStream = ReplyStream<pb::EvaluateStreamResponse>;

    async fn evaluate_stream(
        &self,
        request: Request<Streaming<pb::EvaluateStreamRequest>>,
    ) -> Handled<Self::EvaluateStreamStream> {
        let (handler, state) = (self.clone(), CallState::of(&request));
        self.stream(state.clone(), |outbox| async move {
            let answer = |message| handler.stream_item(message, &state);
            let mut answers = request.into_inner().map(answer).buffered(PIPELINE_DEPTH);
            while let Some(answer) = answers.next().await {
                drop(outbox.send(Ok(answer?)).await);
            }
            Ok(())
        })
    }

    async fn list_losses(
        &self,
        _: Request<pb::ListLossesRequest>,
    ) -> Handled<pb::ListLossesResponse> {
        Ok(pb::ListLossesResponse { losses: catalogue().to_vec() }.into())
    }
}

impl Handler {
    fn stream_item(
        &self,
        message: Result<pb::EvaluateStreamRequest, Status>,
        state: &CallState,
    ) -> impl Future<Output = Result<(pb::EvaluateStreamResponse, Option<Lease>), Status>> {
        // Leases are in the order of arrival, so each is taken as its message comes, not when it runs.
        let received = message
            .and_then(|message| Ok((message.request.unwrap_or_default(), state.take_admitted()?)));
        async move {
            let (request, admitted) = received?;
            let (outcome, lease) =
                match self.run(request, admitted, state, Context::default()).await {
                    Ok((reply, lease)) => (Ok(reply), Some(lease)),
                    Err(error) => (Err(error.into()), None),
                };
            Ok((pb::EvaluateStreamResponse { result: Some(outcome.into()) }, lease))
        }
    }
}
