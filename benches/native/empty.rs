//! A stock tonic server whose `Evaluate` decodes its request and answers with nothing.

use std::convert::Infallible;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use lossd::grpc::pb::{EvaluateRequest, EvaluateResponse};
use tonic::body::Body;
use tonic::server::{Grpc, NamedService};
use tonic::transport::{Server, server::TcpIncoming};
use tonic_prost::ProstCodec;

/// What tonic would generate. The crate's generated server has lossd's stricter codec.
#[derive(Clone)]
struct Empty;

impl NamedService for Empty {
    const NAME: &str = "lossd.v1.LossService";
}

impl tower::Service<http::Request<Body>> for Empty {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<Body>) -> Self::Future {
        let handler = tower::service_fn(|_: tonic::Request<EvaluateRequest>| {
            std::future::ready(Ok(tonic::Response::new(EvaluateResponse::default())))
        });
        Box::pin(async move { Ok(Grpc::new(ProstCodec::default()).unary(handler, request).await) })
    }
}

#[tokio::main]
pub async fn serve() -> anyhow::Result<()> {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse()?)?.with_nodelay(Some(true));
    eprintln!("grpc={}", incoming.local_addr()?);
    Ok(Server::builder().add_service(Empty).serve_with_incoming(incoming).await?)
}
