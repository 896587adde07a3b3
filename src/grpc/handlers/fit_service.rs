//! The handlers of `FitService`.

use std::time::{Duration, Instant};

use tonic::{Request, Status, Streaming};

use super::call_state::CallState;
use super::upload::Upload;
use super::{Handled, Handler, Outbox, ReplyStream};
use crate::grpc::pb::{self, fit_stream_response::Event};
use crate::numeric::Context;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);

fit_service! {
    type FitStreamStream = ReplyStream<pb::FitStreamResponse>;

    async fn fit_stream(
        &self,
        request: Request<Streaming<pb::FitStreamRequest>>,
    ) -> Handled<Self::FitStreamStream> {
        let (handler, state) = (self.clone(), CallState::of(&request));
        self.stream(state.clone(), |outbox| async move {
            handler.fit_upload(request.into_inner(), &state, &outbox).await
        })
    }
}

impl Handler {
    async fn fit_upload(
        &self,
        mut messages: Streaming<pb::FitStreamRequest>,
        state: &CallState,
        outbox: &Outbox<pb::FitStreamResponse>,
    ) -> Result<(), Status> {
        let event = |event| pb::FitStreamResponse { event: Some(event) };
        // A client may send everything before it reads anything, so progress never waits for it.
        let report = |rows_received, iterations| {
            drop(outbox.try_send(Ok((
                event(Event::Progress(pb::FitProgress { rows_received, iterations })),
                None,
            ))))
        };

        let mut upload = Upload::start(messages.message().await?, state, self.engine.threads())?;
        let mut next_report = Instant::now();
        while let Some(message) = messages.message().await? {
            upload.add(message).inspect_err(|error| self.usage.count_if_shed(error))?;
            if Instant::now() >= next_report {
                report(upload.received(), 0);
                next_report = Instant::now() + PROGRESS_INTERVAL;
            }
        }
        drop(messages);
        let (rows, (request, admitted), context) =
            (upload.received(), upload.finish()?, Context::default());
        let mut fit = std::pin::pin!(self.run(request, admitted, state, context.clone()));
        let (reply, lease) = loop {
            match tokio::time::timeout(PROGRESS_INTERVAL, &mut fit).await {
                Ok(outcome) => break outcome?,
                Err(_) => report(rows, context.iterations()),
            }
        };
        drop(outbox.send(Ok((event(Event::Result(reply)), Some(lease)))).await);
        Ok(())
    }
}
