//! Ending a call at its deadline, at shutdown if it would never end by itself, or on a panic.
//!
//! tonic reports an expired deadline as CANCELLED, and does not apply it to a stream of replies.

use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Either, select};
use http_body::Frame;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tonic::body::Body;

use super::connect::is_plain;
use super::{Around, Inward, PendingResponse, Request, refusal};
use crate::error::{Error, Reason};
use crate::grpc::handlers::call_state::CallState;
use crate::server::methods::{Method, Role};

#[derive(Clone)]
pub struct Deadline {
    /// Cancelled when the server stops taking calls.
    pub draining: CancellationToken,
}

/// The `grpc-timeout` header: at most eight digits and a unit.
fn timeout(request: &Request) -> Option<Duration> {
    let text =
        request.headers().get("grpc-timeout")?.to_str().ok().filter(|text| text.len() <= 9)?;
    let (digits, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let nanoseconds = match unit {
        "H" => 3_600_000_000_000,
        "M" => 60_000_000_000,
        "S" => 1_000_000_000,
        "m" => 1_000_000,
        "u" => 1_000,
        "n" => 1,
        _ => return None,
    };
    Some(Duration::from_nanos(digits.parse::<u64>().ok()?.saturating_mul(nanoseconds)))
}

/// The `connect-timeout-ms` header.
fn plain_timeout(request: &Request) -> Result<Option<Duration>, Error> {
    let Some(value) = request.headers().get("connect-timeout-ms") else { return Ok(None) };
    let milliseconds = value.to_str().ok().and_then(|text| text.parse().ok()).ok_or_else(|| {
        let problem = "the header connect-timeout-ms must be a whole number of milliseconds";
        Error::general(Reason::MalformedMessage, problem)
    })?;
    Ok(Some(Duration::from_millis(milliseconds)))
}

impl Around for Deadline {
    fn around(
        &self,
        method: &'static Method,
        request: Request,
        next: Inward<'_>,
    ) -> PendingResponse {
        let timeout = match is_plain(&request).then(|| plain_timeout(&request)) {
            Some(Err(error)) => return std::future::ready(refusal(error)).boxed(),
            Some(Ok(timeout)) => timeout,
            None => timeout(&request),
        };
        let expiry = timeout.map(|timeout| {
            if let Some(state) = request.extensions().get::<CallState>() {
                state.set_deadline(Instant::now().checked_add(timeout));
            }
            tokio::time::sleep(timeout)
                .map(|()| Error::general(Reason::DeadlineExceeded, "the deadline passed").into())
                .boxed()
        });
        // A health watch or a reflection session would hold the drain open.
        let endless = method.server_streaming && method.role != Role::Work;
        let shutdown = endless.then(|| {
            self.draining
                .clone()
                .cancelled_owned()
                .map(|()| Status::unavailable("the server is shutting down"))
                .boxed()
        });
        let cutoff = match (expiry, shutdown) {
            (Some(expiry), Some(shutdown)) => {
                Some(select(expiry, shutdown).map(|first| first.factor_first().0).boxed())
            }
            (expiry, shutdown) => expiry.or(shutdown),
        };
        let call = AssertUnwindSafe(next(request))
            .catch_unwind()
            .map(|outcome| outcome.unwrap_or_else(|_| refusal(Error::internal())));
        let Some(cutoff) = cutoff else { return call.boxed() };
        Box::pin(async move {
            match select(cutoff, call).await {
                Either::Left((status, _)) => status.into_http(),
                Either::Right((response, cutoff)) if method.server_streaming => {
                    response.map(|body| Body::new(CutOff { body: Some(body), cutoff }))
                }
                Either::Right((response, _)) => response,
            }
        })
    }
}

/// A stream of replies that ends with a status when `cutoff` gives one.
struct CutOff {
    body: Option<Body>,
    cutoff: BoxFuture<'static, Status>,
}

impl http_body::Body for CutOff {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let Self { body: Some(body), cutoff } = &mut *self else { return Poll::Ready(None) };
        // The body goes first, so that a message in pieces is never cut in the middle.
        if let Poll::Ready(frame) = Pin::new(body).poll_frame(context) {
            return Poll::Ready(frame);
        }
        let (status, mut trailers) =
            (std::task::ready!(cutoff.poll_unpin(context)), http::HeaderMap::new());
        self.body = None;
        Poll::Ready(Some(status.add_header(&mut trailers).map(|()| Frame::trailers(trailers))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_in_a_handler_is_internal() {
        let layer = Deadline { draining: CancellationToken::new() };
        let response = layer
            .around(Method::at(""), Request::default(), &mut |_| {
                Box::pin(async { panic!("on purpose") })
            })
            .await;
        assert_eq!(
            Status::from_header_map(response.headers()).unwrap().code(),
            tonic::Code::Internal
        );
    }
}
