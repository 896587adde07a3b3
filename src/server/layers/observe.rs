//! A span, metrics and a line of log for each call, with the status that it really ended in.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use futures_util::FutureExt;
use http_body::Frame;
use tonic::body::Body;
use tonic::{Code, Status};
use tracing::{Level, Span};

use super::connect::Plain;
use super::framing::Framing;
use super::{Around, Inward, PendingResponse, Request};
use crate::grpc::handlers::call_state::CallState;
use crate::server::methods::Method;
use crate::server::metrics::{Metrics, code_name};
use crate::server::traces::{call_span, trace_id};

#[derive(Clone)]
pub struct Observe(pub(in crate::server) Arc<Metrics>);

impl Around for Observe {
    fn around(
        &self,
        method: &'static Method,
        mut request: Request,
        next: Inward<'_>,
    ) -> PendingResponse {
        self.0.methods[method.index].started.inc();
        let mut call = ObservedCall {
            method,
            metrics: self.0.clone(),
            span: call_span(method, request.headers()),
            trace_id: trace_id(request.headers()),
            state: CallState::default(),
            started: Instant::now(),
            code: None,
        };
        request.extensions_mut().insert(call.state.clone());
        let observed = next(request).map(move |response| {
            call.read_status(response.headers());
            let is_plain = response.extensions().get::<Plain>().is_some();
            if is_plain {
                call.metrics.methods[method.index].sent.inc();
            }
            let framing = (!is_plain).then(Framing::default);
            response.map(|body| Body::new(Observed { body, call, framing }))
        });
        observed.boxed()
    }
}

/// Reports when it is dropped, however the call ended.
struct ObservedCall {
    method: &'static Method,
    metrics: Arc<Metrics>,
    span: Span,
    trace_id: Option<opentelemetry::TraceId>,
    state: CallState,
    started: Instant,
    code: Option<Code>,
}

impl ObservedCall {
    fn read_status(&mut self, headers: &http::HeaderMap) {
        self.code = self
            .code
            .or(headers.get(Status::GRPC_STATUS).map(|code| Code::from_bytes(code.as_bytes())));
    }
}

impl Drop for ObservedCall {
    fn drop(&mut self) {
        self.state.release();
        // With no status sent, the caller went away. tonic calls that INTERNAL if it happens early.
        self.code = self.code.filter(|_| !self.state.is_abandoned());
        let (code, elapsed, timing) =
            (self.code.unwrap_or(Code::Cancelled), self.started.elapsed(), self.state.timing());
        self.metrics.methods[self.method.index].finish(code, elapsed, timing);
        let [total_ms, queue_ms, compute_ms] =
            [elapsed, timing.queued, timing.computing].map(|time| time.as_micros() as f64 / 1e3);
        self.span
            .record("rpc.grpc.status_code", code as i64)
            .record("queue_ms", queue_ms)
            .record("compute_ms", compute_ms);

        // A status's message is left out: it quotes the caller's data.
        macro_rules! log {
            ($level:expr) => {
                tracing::event!(
                    $level,
                    method = self.method.name,
                    code = code_name(code),
                    total_ms,
                    queue_ms,
                    compute_ms,
                    trace_id = self.trace_id.map(tracing::field::display),
                    "call ended"
                )
            };
        }
        match code {
            Code::Internal | Code::Unknown | Code::DataLoss => {
                self.span.record("otel.status_code", "error");
                log!(Level::ERROR);
            }
            // These come in floods when the server can least afford to write, and the metrics have them.
            Code::Ok
            | Code::Cancelled
            | Code::ResourceExhausted
            | Code::DeadlineExceeded
            | Code::PermissionDenied
            | Code::Unauthenticated => log!(Level::DEBUG),
            _ => log!(Level::INFO),
        }
    }
}

struct Observed {
    body: Body,
    call: ObservedCall,
    /// `None` for JSON, which is one message with no prefix.
    framing: Option<Framing>,
}

impl http_body::Body for Observed {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        match &frame {
            Some(Ok(frame)) => {
                frame
                    .trailers_ref()
                    .into_iter()
                    .for_each(|trailers| self.call.read_status(trailers));
                let mut data = frame.data_ref().map_or(&[][..], |data| data);
                let messages =
                    std::iter::from_fn(|| self.framing.as_mut()?.next_prefix(&mut data)).count();
                self.call.metrics.methods[self.call.method.index].sent.inc_by(messages as u64);
            }
            Some(Err(status)) => self.call.code = Some(status.code()),
            None => {}
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }
}
