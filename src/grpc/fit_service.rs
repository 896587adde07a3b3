//! The handlers of `FitService`.

use std::time::Duration;

use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::call::run;
use super::pb::{self, fit_stream_response::Event};
use super::upload::Upload;
use crate::engine::Engine;
use crate::numeric::Context;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

type Events = mpsc::Sender<Result<pb::FitStreamResponse, Status>>;

/// Serves `lossd.v1.FitService`.
#[derive(Clone, Debug)]
pub struct FitHandler(pub Engine);

#[tonic::async_trait]
impl pb::fit_service_server::FitService for FitHandler {
    async fn fit(
        &self,
        request: Request<pb::FitRequest>,
    ) -> Result<Response<pb::FitResponse>, Status> {
        Ok(run(&self.0, request.into_inner(), Context::default()).await?.into())
    }

    async fn fit_batch(
        &self,
        request: Request<pb::FitBatchRequest>,
    ) -> Result<Response<pb::FitBatchResponse>, Status> {
        Ok(run(&self.0, request.into_inner(), Context::default()).await?.into())
    }

    type FitStreamStream = ReceiverStream<Result<pb::FitStreamResponse, Status>>;

    async fn fit_stream(
        &self,
        request: Request<Streaming<pb::FitStreamRequest>>,
    ) -> Result<Response<Self::FitStreamStream>, Status> {
        let (engine, (events, stream)) = (self.0.clone(), mpsc::channel(4));
        tokio::spawn(async move {
            tokio::select! {
                outcome = fit_upload(&engine, request.into_inner(), &events) => {
                    drop(events.send(outcome.map(|fit| pb::FitStreamResponse { event: Some(Event::Result(fit)) })).await);
                }
                () = events.closed() => {}
            }
        });
        Ok(ReceiverStream::new(stream).into())
    }

    async fn predict(
        &self,
        request: Request<pb::PredictRequest>,
    ) -> Result<Response<pb::PredictResponse>, Status> {
        Ok(run(&self.0, request.into_inner(), Context::default()).await?.into())
    }
}

async fn fit_upload(
    engine: &Engine,
    mut messages: Streaming<pb::FitStreamRequest>,
    events: &Events,
) -> Result<pb::FitResponse, Status> {
    // A client may send everything before it reads anything, so progress never waits for it.
    let report = |rows_received, iterations| {
        drop(events.try_send(Ok(pb::FitStreamResponse {
            event: Some(Event::Progress(pb::FitProgress { rows_received, iterations })),
        })));
    };
    let mut upload = Upload::start(messages.message().await?)?;
    while let Some(message) = messages.message().await? {
        upload.add(message)?;
        report(upload.received(), 0);
    }
    let (rows, request, context) = (upload.received(), upload.finish()?, Context::default());
    let mut fit = std::pin::pin!(run(engine, request, context.clone()));
    loop {
        match tokio::time::timeout(PROGRESS_INTERVAL, &mut fit).await {
            Ok(outcome) => return Ok(outcome?),
            Err(_) => report(rows, context.iterations()),
        }
    }
}
