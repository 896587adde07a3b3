//! The tower layers that every call passes through.

mod admission;
mod auth;
mod connect;
mod deadline;
mod framing;
mod inbound;
mod observe;
mod outbound;
mod transcode;
mod web;

use std::convert::Infallible;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tonic::body::Body;
use tonic::service::Routes;
use tower::layer::layer_fn;
use tower::{Layer, Service};

pub(super) use admission::Admission;
pub(super) use auth::Auth;
pub(super) use connect::Connect;
pub(super) use deadline::Deadline;
pub(super) use inbound::AdmissionTerms;
pub(super) use observe::Observe;
pub(super) use transcode::Transcode;
pub(super) use web::{Origins, WebGuard};

use super::methods::Method;
use crate::error::Error;

type Request = http::Request<Body>;
type Response = http::Response<Body>;
type PendingResponse = BoxFuture<'static, Response>;
/// Passes a request on to the layers within.
type Inward<'a> = &'a mut dyn FnMut(Request) -> PendingResponse;

/// What a layer does around a call.
pub(super) trait Around: Clone {
    /// Calls `next`, which passes the request on, unless it answers by itself.
    fn around(
        &self,
        method: &'static Method,
        request: Request,
        next: Inward<'_>,
    ) -> PendingResponse;
}

fn refusal(error: Error) -> Response {
    tonic::Status::from(error).into_http()
}

/// An [`Around`] as a tower layer.
pub(super) fn wrap<A: Around, S>(around: A) -> impl Layer<S, Service = Wrapped<A, S>> {
    layer_fn(move |inner| Wrapped { around: around.clone(), inner })
}

#[derive(Clone)]
pub(super) struct Wrapped<A, S> {
    around: A,
    inner: S,
}

/// The inner part of the stack, which is told the method that the outermost layer looked up.
pub(super) trait Next {
    fn next(&mut self, method: &'static Method, request: Request) -> PendingResponse;
}

impl Next for Routes {
    fn next(&mut self, _: &'static Method, request: Request) -> PendingResponse {
        let routed = self.call(request);
        Box::pin(async {
            crate::grpc::zero_copy::reattach_response(
                routed.await.unwrap_or_else(|never| match never {}),
            )
        })
    }
}

impl<A: Around, S: Next> Next for Wrapped<A, S> {
    fn next(&mut self, method: &'static Method, request: Request) -> PendingResponse {
        self.around.around(method, request, &mut |request| self.inner.next(method, request))
    }
}

impl<A: Around, S: Next> Service<Request> for Wrapped<A, S> {
    type Response = Response;
    type Error = Infallible;
    type Future = futures_util::future::NeverError<PendingResponse>;

    /// The router is always ready: load is refused with a status, never by holding a call back.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        futures_util::FutureExt::never_error(self.next(Method::at(request.uri().path()), request))
    }
}
