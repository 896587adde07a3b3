//! A request body that admits each message as its length arrives, before any of it is buffered.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http_body::Frame;
use tokio::time::Sleep;
use tonic::Status;
use tonic::body::Body;

use super::framing::{Framing, PREFIX_BYTES, Prefix};
use crate::engine::{Budget, Lease};
use crate::error::{Error, Reason, Result};
use crate::grpc::handlers::call_state::{Admitted, CHUNKS_HELD, CallState};
use crate::server::methods::{Method, Role};
use crate::server::metrics::Metrics;
use crate::server::peer::{PROGRESS, Peer};

/// Health and reflection are outside the budget, so their messages must be small.
const SMALL_MESSAGE: usize = 4 << 10;
/// An idle stream that holds memory is given this many stall timeouts.
const IDLE_TIMEOUTS: u32 = 20;

/// The terms on which messages are admitted.
pub(in crate::server) struct AdmissionTerms {
    pub budget: Budget,
    pub max_message_bytes: usize,
    pub stall_timeout: Duration,
    pub metrics: Arc<Metrics>,
}

impl AdmissionTerms {
    pub(super) fn most_bytes(&self, method: &Method) -> usize {
        if method.role == Role::Work { self.max_message_bytes } else { SMALL_MESSAGE }
    }

    pub(super) fn stalled(timeout: Duration) -> Error {
        let problem = format!(
            "the request sent less than a mebibyte in {} s; see --stall-timeout-seconds",
            timeout.as_secs_f64()
        );
        Error::general(Reason::Stalled, problem)
    }
}

pub(super) struct Inbound {
    body: Body,
    method: &'static Method,
    terms: Arc<AdmissionTerms>,
    /// The call's own.
    budget: Budget,
    state: CallState,
    peer: Peer,
    held_back: bool,
    framing: Framing,
    messages: usize,
    /// For a stream: tonic keeps a buffer as large as the largest message so far.
    standing: Option<Lease>,
    /// Started when the body first has to wait, and dropped when it has made progress.
    stall: Option<Pin<Box<Sleep>>>,
    since_progress: usize,
    /// Held back until the messages before it in the same frame have been passed on.
    refusal: Option<Error>,
}

impl Inbound {
    pub fn new(
        body: Body,
        method: &'static Method,
        terms: Arc<AdmissionTerms>,
        budget: Budget,
        state: CallState,
        peer: Peer,
    ) -> Self {
        let standing =
            (method.client_streaming && method.role == Role::Work).then(|| budget.lease());
        Self {
            body,
            method,
            terms,
            budget,
            state,
            peer,
            held_back: false,
            framing: Framing::default(),
            messages: 0,
            standing,
            stall: None,
            since_progress: 0,
            refusal: None,
        }
    }

    /// An upload holds memory from its first message to its last, so its rate is kept across them.
    fn is_upload(&self) -> bool {
        self.method.name == "FitStream"
    }

    /// A stream is held back from when it is handed data until it next waits for more.
    fn set_held_back(&mut self, held_back: bool) {
        if self.method.client_streaming
            && std::mem::replace(&mut self.held_back, held_back) != held_back
        {
            self.peer.backlog().count_stream(held_back);
        }
    }

    fn admit(&mut self, Prefix { compressed, length }: Prefix) -> Result<()> {
        self.terms.metrics.methods[self.method.index].received.inc();
        self.messages += 1;
        let most = self.terms.most_bytes(self.method);
        if compressed {
            return Err(Error::general(
                Reason::MalformedMessage,
                "the message is compressed, which would hide its size; send it as it is",
            ));
        } else if self.messages > 1 && !self.method.client_streaming {
            return Err(Error::general(
                Reason::MalformedMessage,
                "this method takes one message, and a second was sent",
            ));
        } else if length > most {
            let problem = format!(
                "the message has {length} bytes; the limit is {most}. Send it in parts through a stream, or raise --max-message-mib"
            );
            return Err(Error::general(Reason::LimitExceeded, problem));
        } else if self.method.role != Role::Work {
            return Ok(());
        }
        let mut lease = match self.method.client_streaming {
            true => self.budget.for_call().lease(),
            false => self.budget.lease(),
        };
        if self.is_upload() {
            let reservation = self.state.reservation();
            if length <= reservation.chunk_length {
                self.state.admit(Admitted { lease, length });
                return Ok(());
            }
            // Trying again is no use if the upload itself is in the way: its rows, this chunk, the
            // one before and the stream's buffer.
            lease.budget().require_room(reservation.bytes + (CHUNKS_HELD + 2) * length)?;
        }
        // A call usually needs as much again for its result. Counting that now spares an upload
        // that would be refused when it was done.
        lease.reserve(length, 2 * length + 1024)?;
        if let Some(standing) = self.standing.as_mut().filter(|standing| standing.bytes() < length)
        {
            standing.assume(length);
        }
        self.state.admit(Admitted { lease, length });
        Ok(())
    }

    /// Admits the messages that begin in `data`, and cuts it short before one that is refused.
    fn inspect(&mut self, data: &mut Bytes) {
        self.peer.backlog().note_taken(data.len());
        self.set_held_back(true);
        let mut rest = &data[..];
        while let Some(prefix) = self.framing.next_prefix(&mut rest) {
            // The wait for a message to begin is not part of the wait for it to arrive.
            if !self.is_upload() {
                self.stall = None;
            }
            if let Err(error) = self.admit(prefix) {
                self.terms.metrics.usage.count_if_shed(&error);
                self.refusal = Some(error);
                return data.truncate((data.len() - rest.len()).saturating_sub(PREFIX_BYTES));
            }
        }
        self.since_progress += data.len();
        if self.since_progress >= PROGRESS
            || (self.framing.is_between_messages() && !data.is_empty() && !self.is_upload())
        {
            (self.stall, self.since_progress) = (None, 0);
        }
    }

    /// Ready once the peer has kept the call waiting for too long.
    fn poll_stall(&mut self, context: &mut Context<'_>) -> Poll<Error> {
        // Between messages only an upload is half done. Any other stream may rest.
        let resting =
            self.method.client_streaming && self.framing.is_between_messages() && !self.is_upload();
        if resting && self.standing.as_ref().is_none_or(|standing| standing.bytes() < PROGRESS) {
            return Poll::Pending;
        }
        let timeout = self.terms.stall_timeout * if resting { IDLE_TIMEOUTS } else { 1 };
        ready!(
            self.stall
                .get_or_insert_with(|| Box::pin(tokio::time::sleep(timeout)))
                .as_mut()
                .poll(context)
        );
        Poll::Ready(AdmissionTerms::stalled(timeout))
    }
}

impl Drop for Inbound {
    fn drop(&mut self) {
        self.set_held_back(false);
        self.peer.backlog().clear_unless_held();
    }
}

impl http_body::Body for Inbound {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let error = match self.refusal.clone() {
            Some(refusal) => refusal,
            None => match Pin::new(&mut self.body).poll_frame(context) {
                Poll::Ready(Some(Ok(mut frame))) => {
                    frame.data_mut().into_iter().for_each(|data| self.inspect(data));
                    return Poll::Ready(Some(Ok(frame)));
                }
                Poll::Ready(None)
                    if !self.framing.is_between_messages()
                        || (self.messages == 0 && !self.method.client_streaming) =>
                {
                    Error::general(
                        Reason::MalformedMessage,
                        "the request ended before its message was whole",
                    )
                }
                Poll::Ready(None) => return Poll::Ready(None),
                Poll::Ready(broken) => {
                    self.state.abandon();
                    return Poll::Ready(broken);
                }
                Poll::Pending => {
                    self.set_held_back(false);
                    ready!(self.poll_stall(context))
                }
            },
        };
        Poll::Ready(Some(Err(error.into())))
    }
}
