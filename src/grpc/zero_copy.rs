//! Sends large tensors without copying them.
//!
//! tonic encodes a message into one buffer, and that copy takes longer than most losses. Fields may
//! come in any order, so large tensors are taken out before encoding, travel beside the message as
//! an extension, and are appended to it by a layer.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BufMut, Bytes};
use http::Extensions;
use http_body::Frame;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};
use tonic::Status;
use tonic::body::Body;

use super::pb;

/// Below this many bytes, a copy is cheaper than another frame.
const SMALLEST: usize = 1 << 16;
/// The number of `data` in `Tensor`.
const DATA: u32 = 3;

/// Encoded fields that belong at the end of a call's one message.
#[derive(Clone)]
struct Detached(VecDeque<Bytes>);

/// Moves the large ones among `fields`, each given with its number, into `extensions`.
pub(super) fn detach<'a>(
    fields: impl IntoIterator<Item = (u32, &'a mut Option<pb::Tensor>)>,
    extensions: &mut Extensions,
) {
    let mut pieces = VecDeque::new();
    for (number, field) in fields {
        let Some(mut tensor) = field.take_if(|tensor| tensor.data.len() >= SMALLEST) else {
            continue;
        };
        let mut head = Vec::new();
        encode_key(number, WireType::LengthDelimited, &mut head);
        encode_varint(tensor.encoded_len() as u64, &mut head);
        let data = std::mem::take(&mut tensor.data);
        head.extend(tensor.encode_to_vec());
        encode_key(DATA, WireType::LengthDelimited, &mut head);
        encode_varint(data.len() as u64, &mut head);
        pieces.extend([head.into(), data]);
    }
    if !pieces.is_empty() {
        extensions.insert(Detached(pieces));
    }
}

/// Appends what was detached from a response.
#[cfg(feature = "cli")]
pub(crate) fn reattach_response(mut response: http::Response<Body>) -> http::Response<Body> {
    let detached = response.extensions_mut().remove();
    response.map(|body| append(body, detached))
}

/// Appends what was detached from a request.
pub(super) fn reattach_request(mut request: http::Request<Body>) -> http::Request<Body> {
    let detached = request.extensions_mut().remove();
    request.map(|body| append(body, detached))
}

fn append(body: Body, detached: Option<Detached>) -> Body {
    match detached {
        Some(detached) => {
            Body::new(Appended { body, detached: Some(detached), ready: VecDeque::new() })
        }
        None => body,
    }
}

struct Appended {
    body: Body,
    detached: Option<Detached>,
    ready: VecDeque<Bytes>,
}

impl http_body::Body for Appended {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        if let Some(piece) = self.ready.pop_front() {
            return Poll::Ready(Some(Ok(Frame::data(piece))));
        }
        let mut frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        if let Some(message) = frame.as_mut().and_then(|frame| frame.as_mut().ok()?.data_mut())
            && let Some(Detached(pieces)) = self.detached.take()
        {
            // tonic gives a message as one frame: a flag, its length, and its bytes.
            let (flag, length) = (message.get_u8(), message.get_u32() as usize);
            let Ok(length) = u32::try_from(length + pieces.iter().map(Bytes::len).sum::<usize>())
            else {
                return Poll::Ready(Some(Err(Status::resource_exhausted(
                    "a gRPC message holds at most 4 GiB",
                ))));
            };
            let mut framed = vec![flag];
            framed.put_u32(length);
            framed.put(&mut *message);
            (*message, self.ready) = (framed.into(), pieces);
        }
        Poll::Ready(frame)
    }
}
