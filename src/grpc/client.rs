//! A Rust client with the server's transport settings and no limit on replies.

use tonic::body::Body;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};
use tower::util::MapRequest;

use super::pb::{
    self, fit_service_client::FitServiceClient, loss_service_client::LossServiceClient,
};
use super::{bulk, transport};

type Connection = MapRequest<Channel, fn(http::Request<Body>) -> http::Request<Body>>;

/// A connection to a server. Clones share it.
#[derive(Clone, Debug)]
pub struct Client(Channel);

impl Client {
    /// Connects to `endpoint`.
    pub async fn connect(endpoint: Endpoint) -> Result<Self, tonic::transport::Error> {
        transport::tuned_endpoint(endpoint).connect().await.map(Self)
    }

    /// The channel, for health checks and reflection.
    pub fn channel(&self) -> Channel {
        self.0.clone()
    }

    fn connection(&self) -> Connection {
        MapRequest::new(self.channel(), bulk::reattach_request)
    }

    /// The generated client of `LossService`.
    pub fn losses(&self) -> LossServiceClient<Connection> {
        LossServiceClient::new(self.connection()).max_decoding_message_size(usize::MAX)
    }

    /// The generated client of `FitService`.
    pub fn fits(&self) -> FitServiceClient<Connection> {
        FitServiceClient::new(self.connection()).max_decoding_message_size(usize::MAX)
    }

    /// `Evaluate`, without copying large tensors.
    pub async fn evaluate(
        &self,
        request: pb::EvaluateRequest,
    ) -> Result<pb::EvaluateResponse, Status> {
        let (metadata, mut extensions, mut message) = Request::new(request).into_parts();
        let tensors = [
            (2, &mut message.prediction),
            (3, &mut message.target),
            (4, &mut message.weight),
            (8, &mut message.vector),
        ];
        bulk::detach(tensors, &mut extensions);
        Ok(self
            .losses()
            .evaluate(Request::from_parts(metadata, extensions, message))
            .await?
            .into_inner())
    }
}
