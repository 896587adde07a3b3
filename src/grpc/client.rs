//! A Rust client with the server's transport settings and no limit on replies.

use std::net::IpAddr;

use anyhow::ensure;
use http::header::{AUTHORIZATION, HeaderValue};
use tonic::body::Body;
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};
use tower::ServiceExt;
use tower::util::BoxCloneSyncService;

use super::pb::{
    self, fit_service_client::FitServiceClient, loss_service_client::LossServiceClient,
    structure_service_client::StructureServiceClient,
};
use super::{transport, zero_copy};

/// A connection to a server. Clones share it.
#[derive(Clone, Debug)]
pub struct Client {
    channel: Channel,
    authorization: Option<HeaderValue>,
    may_send_token: bool,
}

type Transport =
    BoxCloneSyncService<http::Request<Body>, http::Response<Body>, tonic::transport::Error>;

/// Whether `endpoint` has TLS, or is a Unix socket or this machine's loopback.
pub fn is_private(endpoint: &Endpoint) -> bool {
    let (uri, host) = (endpoint.uri(), endpoint.uri().host().unwrap_or_default());
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    uri.scheme_str() == Some("https")
        || host.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|address| address.to_canonical().is_loopback())
        // tonic gives every Unix socket the same stand-in for a URI.
        || uri == Endpoint::from_static("unix:any").uri()
}

impl Client {
    /// Connects to `endpoint`.
    pub async fn connect(endpoint: Endpoint) -> Result<Self, tonic::transport::Error> {
        Ok(Self {
            may_send_token: is_private(&endpoint),
            channel: transport::tuned_endpoint(endpoint).connect().await?,
            authorization: None,
        })
    }

    /// Lets [`Client::with_token`] send a token unencrypted to another machine.
    #[must_use]
    pub fn allow_plaintext(self) -> Self {
        Self { may_send_token: true, ..self }
    }

    /// Sends a bearer token with every call. Refuses if others on the network could read it.
    pub fn with_token(self, token: &str) -> anyhow::Result<Self> {
        ensure!(
            self.may_send_token,
            "the token would cross the network unencrypted; connect with TLS, or call allow_plaintext"
        );
        let mut authorization = HeaderValue::try_from(format!("Bearer {token}"))?;
        authorization.set_sensitive(true);
        Ok(Self { authorization: Some(authorization), ..self })
    }

    /// The channel, without the token.
    pub fn channel(&self) -> Channel {
        self.channel.clone()
    }

    fn connection(&self) -> Transport {
        let authorization = self.authorization.clone();
        Transport::new(self.channel().map_request(move |mut request: http::Request<Body>| {
            request.headers_mut().extend(authorization.clone().map(|value| (AUTHORIZATION, value)));
            zero_copy::reattach_request(request)
        }))
    }

    /// The generated client of `LossService`.
    pub fn losses(&self) -> LossServiceClient<Transport> {
        LossServiceClient::new(self.connection()).max_decoding_message_size(usize::MAX)
    }

    /// The generated client of `FitService`.
    pub fn fits(&self) -> FitServiceClient<Transport> {
        FitServiceClient::new(self.connection()).max_decoding_message_size(usize::MAX)
    }

    /// The generated client of `StructureService`.
    pub fn structures(&self) -> StructureServiceClient<Transport> {
        StructureServiceClient::new(self.connection()).max_decoding_message_size(usize::MAX)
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
        zero_copy::detach(tensors, &mut extensions);
        Ok(self
            .losses()
            .evaluate(Request::from_parts(metadata, extensions, message))
            .await?
            .into_inner())
    }
}
