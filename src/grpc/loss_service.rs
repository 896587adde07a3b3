//! The handlers of `LossService`.

use futures_util::StreamExt;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::metadata::MetadataMap;
use tonic::{Extensions, Request, Response, Status, Streaming};

use super::call::run;
use super::status::embedded;
use super::{bulk, catalogue, evaluate, pb};
use crate::engine::Engine;
use crate::numeric::Context;

/// Items of a stream that may be computing while one is received and another sent.
const PIPELINE_DEPTH: usize = 2;

type Reply<T> = Result<Response<T>, Status>;

/// Serves `lossd.v1.LossService`.
#[derive(Clone, Debug)]
pub struct LossHandler(pub Engine);

#[tonic::async_trait]
impl pb::loss_service_server::LossService for LossHandler {
    async fn evaluate(&self, request: Request<pb::EvaluateRequest>) -> Reply<pb::EvaluateResponse> {
        let mut reply = run(&self.0, request.into_inner(), Context::default()).await?;
        let mut extensions = Extensions::new();
        bulk::detach(
            [(2, &mut reply.losses), (3, &mut reply.gradient), (4, &mut reply.hessian)],
            &mut extensions,
        );
        Ok(Response::from_parts(MetadataMap::new(), reply, extensions))
    }

    async fn evaluate_batch(
        &self,
        request: Request<pb::EvaluateBatchRequest>,
    ) -> Reply<pb::EvaluateBatchResponse> {
        Ok(run(&self.0, request.into_inner(), Context::default()).await?.into())
    }

    type EvaluateStreamStream = ReceiverStream<Result<pb::EvaluateStreamResponse, Status>>;

    async fn evaluate_stream(
        &self,
        request: Request<Streaming<pb::EvaluateStreamRequest>>,
    ) -> Reply<Self::EvaluateStreamStream> {
        let (engine, (sender, results)) = (self.0.clone(), mpsc::channel(1));
        let answer = move |message: Result<pb::EvaluateStreamRequest, Status>| {
            let engine = engine.clone();
            async move {
                let outcome =
                    run(&engine, message?.request.unwrap_or_default(), Context::default()).await;
                Ok(pb::EvaluateStreamResponse {
                    result: Some(evaluate::result(outcome.map_err(embedded))),
                })
            }
        };
        let mut answers = request.into_inner().map(answer).buffered(PIPELINE_DEPTH);
        // A task of its own keeps receiving and computing while the connection is busy sending.
        tokio::spawn(async move {
            let forward = async {
                while let Some(answer) = answers.next().await
                    && sender.send(answer).await.is_ok()
                {}
            };
            tokio::select! { () = forward => {}, () = sender.closed() => {} }
        });
        Ok(ReceiverStream::new(results).into())
    }

    async fn boost(&self, request: Request<pb::BoostRequest>) -> Reply<pb::BoostResponse> {
        Ok(run(&self.0, request.into_inner(), Context::default()).await?.into())
    }

    async fn proximal(&self, request: Request<pb::ProximalRequest>) -> Reply<pb::ProximalResponse> {
        Ok(run(&self.0, request.into_inner(), Context::default()).await?.into())
    }

    async fn list_losses(
        &self,
        _: Request<pb::ListLossesRequest>,
    ) -> Reply<pb::ListLossesResponse> {
        Ok(pb::ListLossesResponse { losses: catalogue().to_vec() }.into())
    }
}
