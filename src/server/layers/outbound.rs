//! A reply body whose bytes carry their lease until the last of them has been sent.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::Frame;
use tonic::Status;
use tonic::body::Body;

use crate::engine::Lease;
use crate::grpc::handlers::call_state::CallState;
use crate::server::peer::{PROGRESS, Peer, Unsent};

pub(super) struct Outbound {
    body: Body,
    state: CallState,
    peer: Peer,
    /// For a stream: tonic keeps a buffer as large as the largest message so far.
    standing: Option<Lease>,
    /// What is left of the frame under way.
    rest: Bytes,
    /// The reply that it belongs to, which may take several frames.
    reply: Option<Arc<Unsent>>,
}

impl Outbound {
    pub fn new(body: Body, state: CallState, peer: Peer, standing: Option<Lease>) -> Self {
        Self { body, state, peer, standing, rest: Bytes::new(), reply: None }
    }

    /// Handed on a piece at a time, so that the drop of each shows that the peer is reading.
    fn next_piece(&mut self) -> Frame<Bytes> {
        let bytes = self.rest.split_to(self.rest.len().min(PROGRESS));
        let reply = if self.rest.is_empty() && self.standing.is_some() {
            self.reply.take()
        } else {
            self.reply.clone()
        };
        Frame::data(match reply {
            Some(reply) => Bytes::from_owner(Piece { bytes, reply }),
            None => bytes,
        })
    }
}

impl http_body::Body for Outbound {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        if self.rest.is_empty() {
            self.rest = match ready!(Pin::new(&mut self.body).poll_frame(context))
                .map(|frame| frame.map(Frame::into_data))
            {
                Some(Ok(Ok(data))) => data,
                Some(Ok(Err(trailers))) => return Poll::Ready(Some(Ok(trailers))),
                Some(Err(status)) => return Poll::Ready(Some(Err(status))),
                None => return Poll::Ready(None),
            };
            let (leases, length) = (self.state.take_answered(), self.rest.len());
            if !leases.is_empty() {
                self.reply = Some(self.peer.watch(leases));
            }
            if let Some(standing) =
                self.standing.as_mut().filter(|standing| standing.bytes() < length)
            {
                standing.assume(length);
            }
        }
        Poll::Ready(Some(Ok(self.next_piece())))
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_empty() && self.body.is_end_stream()
    }
}

struct Piece {
    bytes: Bytes,
    reply: Arc<Unsent>,
}

impl AsRef<[u8]> for Piece {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Piece {
    fn drop(&mut self) {
        self.reply.note_progress();
    }
}
