//! A client below gRPC, which can do what a well-behaved one would not.

use bytes::Bytes;
use h2::SendStream;
use h2::client::{ResponseFuture, SendRequest};
use tonic::Status;

use crate::support::{Process, eventually};

pub const EVALUATE: &str = "LossService/Evaluate";

pub struct Raw(pub SendRequest<Bytes>);

pub fn prefix(length: usize) -> Vec<u8> {
    [&[0][..], &(length as u32).to_be_bytes()].concat()
}

pub fn framed(message: &impl prost::Message) -> Vec<u8> {
    [prefix(message.encoded_len()), message.encode_to_vec()].concat()
}

impl Raw {
    /// With HTTP/2's default window of 64 KiB, which opens only as replies are read.
    pub async fn connect(process: &Process) -> Self {
        let socket = tokio::net::TcpStream::connect(process.logged("grpc")).await.unwrap();
        let (sender, connection) = h2::client::handshake(socket).await.unwrap();
        tokio::spawn(connection);
        Self(sender)
    }

    /// Completes once the server has asked it to leave.
    pub async fn goaway(&self) {
        let ready = || futures_util::FutureExt::now_or_never(self.0.clone().ready());
        eventually("GOAWAY", || ready().is_some_and(|ready| ready.is_err())).await;
    }

    /// Starts a call with `bytes`, and ends its request if `end`.
    pub async fn send(
        &self,
        method: &str,
        headers: &[(&str, &str)],
        bytes: Vec<u8>,
        end: bool,
    ) -> (ResponseFuture, SendStream<Bytes>) {
        let request = http::Request::post(format!("http://localhost/lossd.v1.{method}"))
            .header("content-type", "application/grpc");
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let (response, mut body) = self
            .0
            .clone()
            .ready()
            .await
            .unwrap()
            .send_request(request.body(()).unwrap(), false)
            .unwrap();
        body.send_data(bytes.into(), end).unwrap();
        (response, body)
    }
}

/// Reads a call to its end.
pub async fn status(response: ResponseFuture) -> Status {
    let (head, mut body) = response.await.unwrap().into_parts();
    if let Some(status) = Status::from_header_map(&head.headers) {
        return status;
    }
    while let Some(data) = body.data().await {
        body.flow_control().release_capacity(data.unwrap().len()).unwrap();
    }
    Status::from_header_map(&body.trailers().await.unwrap().unwrap()).unwrap()
}
