//! Where a command's requests are answered: in this process, or by a server.

use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressState, ProgressStyle};
use tokio::runtime::Runtime;

use super::remote::Remote;
use super::upload;
use crate::api::pb::{self, fit_stream_response::Event};
use crate::api::{
    Call,
    rpc::{RetryInfo, Status},
};
use crate::grpc::Client;
use crate::numeric::Context;

/// How often a call that meets overload is sent again.
const RETRIES: u32 = 8;

pub(super) struct Backend {
    server: Option<(Runtime, Client)>,
    context: Context,
    /// Drawn only at a terminal.
    progress: ProgressBar,
}

impl Backend {
    /// Ready for as many requests as `jobs`.
    pub fn new(remote: &Remote, jobs: usize) -> Result<Self> {
        let server = remote.server.as_deref().map(|address| {
            let runtime = Runtime::new()?;
            runtime.block_on(remote.connect(address)).map(|client| (runtime, client))
        });
        let (server, context) = (server.transpose()?, Context::default());
        let watched = context.clone();
        let iterations = move |_: &ProgressState, out: &mut dyn Write| {
            if let count @ 1.. = watched.iterations() {
                let _ = write!(out, "iteration {count}");
            }
        };
        let style = ProgressStyle::with_template(
            "{spinner} {elapsed} {bar:30} {pos}/{len} {iterations}{msg}",
        )?;
        let progress = ProgressBar::new(jobs as u64)
            .with_style(style.with_key("iterations", iterations))
            .with_finish(ProgressFinish::AndClear);
        progress.enable_steady_tick(Duration::from_millis(150));
        Ok(Self { server, context, progress })
    }

    pub fn evaluate(&self, request: &pb::EvaluateRequest) -> Result<pb::EvaluateResponse, Status> {
        self.answer(request, async |client| client.evaluate(request.clone()).await)
    }

    /// Predicts for one run of rows.
    pub fn predict(&self, request: &pb::PredictRequest) -> Result<pb::PredictResponse, Status> {
        self.answer(request, async |client| {
            Ok(client.fits().predict(request.clone()).await?.into_inner())
        })
    }

    pub fn smooth(&self, request: &pb::SmoothRequest) -> Result<pb::SmoothResponse, Status> {
        self.answer(request, async |client| {
            Ok(client.structures().smooth(request.clone()).await?.into_inner())
        })
    }

    pub fn watch(&self, request: &pb::WatchRequest) -> Result<pb::WatchResponse, Status> {
        self.answer(request, async |client| {
            Ok(client.structures().watch(request.clone()).await?.into_inner())
        })
    }

    /// Fits so many `rows`, whose tensors are in the raw form.
    pub fn fit(&self, request: &pb::FitRequest, rows: usize) -> Result<pb::FitResponse, Status> {
        self.answer(request, async |client| {
            let mut events = client
                .fits()
                .fit_stream(tokio_stream::iter(upload::messages(request, rows)))
                .await?
                .into_inner();
            while let Some(message) = events.message().await? {
                match message.event {
                    Some(Event::Result(reply)) => return Ok(reply),
                    Some(Event::Progress(so_far)) => self.progress.set_message(format!(
                        "{} rows sent, iteration {}",
                        so_far.rows_received, so_far.iterations
                    )),
                    None => {}
                }
            }
            Err(tonic::Status::unknown("the server ended the call with no result"))
        })
    }

    fn answer<C: Call>(
        &self,
        request: &C,
        send: impl AsyncFn(&Client) -> tonic::Result<C::Reply>,
    ) -> Result<C::Reply, Status> {
        let attempt = || match &self.server {
            Some((runtime, client)) => Ok(runtime.block_on(send(client))?),
            None => Ok(request.answer(&self.context)?),
        };
        let mut outcome: Result<_, Status> = attempt();
        for retry in 1..=RETRIES {
            let Some(delay) = outcome.as_ref().err().and_then(|status| {
                Duration::try_from(status.detail::<RetryInfo>()?.retry_delay?).ok()
            }) else {
                break;
            };
            std::thread::sleep(delay.saturating_mul(retry));
            outcome = attempt();
        }
        self.progress.inc(1);
        outcome
    }
}

/// The elements of a reply's float64 tensor in either form. None if it is unset.
pub(super) fn numbers(tensor: &Option<pb::Tensor>) -> Vec<f64> {
    let view = tensor.as_ref().and_then(|tensor| tensor.view().ok());
    view.map_or(Vec::new(), |view| view.to_vec(0..view.len()))
}
