//! Turning a call in JSON into a gRPC call, and its reply back, within the budget and on the engine.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{FutureExt, TryFutureExt};
use http::{StatusCode, header};
use http_body::{Body as _, Frame};
use http_body_util::{BodyExt, StreamBody};
use prost_reflect::MethodDescriptor;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};
use tonic::body::Body;
use tonic::{Code, Status};

use super::connect::{GZIP, JSON, is_plain, success};
use super::framing::PREFIX_BYTES;
use super::inbound::AdmissionTerms;
use super::outbound::Outbound;
use super::{Around, Inward, PendingResponse, Request, Response, refusal};
use crate::engine::{Budget, Engine};
use crate::error::{Error, Reason, Result};
use crate::grpc::handlers::call_state::CallState;
use crate::numeric::{Context, Cost};
use crate::server::json::{self, Charged};
use crate::server::methods::{Method, Role};
use crate::server::peer::{Awaited, PROGRESS, Peer};

const OPENAPI_PATH: &str = "/openapi.json";
const IDENTITY: &str = "identity";
/// Parsing or printing a byte of numbers takes about this long.
const NANOSECONDS_A_BYTE: f64 = 10.0;

#[derive(Clone)]
pub(in crate::server) struct Transcode {
    pub terms: Arc<AdmissionTerms>,
    pub engine: Engine,
}

impl Around for Transcode {
    fn around(
        &self,
        method: &'static Method,
        mut request: Request,
        next: Inward<'_>,
    ) -> PendingResponse {
        if !is_plain(&request) {
            return next(request);
        } else if request.uri().path() == OPENAPI_PATH && request.method() == http::Method::GET {
            return std::future::ready(success(Body::new(json::document().to_owned()))).boxed();
        }
        let descriptor = match check(method, &request) {
            Ok(descriptor) => descriptor,
            Err((code, problem)) => {
                let mut response = refusal(Error::general(Reason::Unsupported, problem));
                response.extensions_mut().insert(code);
                return std::future::ready(response).boxed();
            }
        };
        let call = JsonCall {
            method,
            descriptor,
            // Health is outside the budget.
            budget: if method.role == Role::Work {
                self.terms.budget.for_call()
            } else {
                Budget::new(usize::MAX)
            },
            layer: self.clone(),
            state: request.extensions().get().cloned().unwrap_or_default(),
            peer: Peer::of(&request),
            is_gzipped: coding(&request).eq_ignore_ascii_case(GZIP),
        };
        request.extensions_mut().insert(call.budget.clone());
        // The layers within are not polled until the message is there.
        let (sender, message) = oneshot::channel();
        let frame = message.map_ok(Frame::data).map_err(|_| Status::from(Error::internal()));
        let json =
            std::mem::replace(request.body_mut(), Body::new(StreamBody::new(frame.into_stream())));
        let inner = next(request);
        let terms = self.terms.clone();
        let answer = async move {
            let awaited = call.peer.awaits_reply();
            drop(sender.send(call.message(json).await?));
            call.reply(inner.await, awaited).await
        };
        answer
            .unwrap_or_else(move |error| {
                terms.metrics.usage.count_if_shed(&error);
                refusal(error)
            })
            .boxed()
    }
}

fn coding(request: &Request) -> &str {
    let value = request.headers().get(header::CONTENT_ENCODING);
    value.map_or(IDENTITY, |value| value.to_str().unwrap_or_default())
}

/// The method that a request is for, or else the HTTP status and the reason to refuse it.
fn check(
    method: &Method,
    request: &Request,
) -> Result<&'static MethodDescriptor, (StatusCode, &'static str)> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or("?"));
    let content_type = header(header::CONTENT_TYPE.as_str()).unwrap_or_default();
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    let Some(descriptor) = json::descriptor(method) else {
        return Err(match method.server_streaming {
            true => (StatusCode::UNSUPPORTED_MEDIA_TYPE, "this method is a stream, and needs gRPC"),
            false => {
                (StatusCode::NOT_FOUND, "there is no such method; GET /openapi.json lists them")
            }
        });
    };
    if request.method() != http::Method::POST {
        Err((StatusCode::METHOD_NOT_ALLOWED, "methods are called with POST"))
    } else if !media_type.eq_ignore_ascii_case(JSON) {
        Err((
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "send the header `content-type: application/json`, or use gRPC over HTTP/2",
        ))
    } else if ![IDENTITY, GZIP].iter().any(|known| coding(request).eq_ignore_ascii_case(known)) {
        Err((StatusCode::NOT_IMPLEMENTED, "the body must be sent as it is, or compressed by gzip"))
    } else if header("connect-protocol-version").is_some_and(|version| version != "1") {
        Err((StatusCode::NOT_IMPLEMENTED, "this server has only version 1 of the Connect protocol"))
    } else {
        Ok(descriptor)
    }
}

struct JsonCall {
    method: &'static Method,
    descriptor: &'static MethodDescriptor,
    layer: Transcode,
    budget: Budget,
    state: CallState,
    peer: Peer,
    is_gzipped: bool,
}

impl JsonCall {
    /// The gRPC message, with its prefix, for the JSON in `body`.
    async fn message(&self, body: Body) -> Result<Bytes> {
        let most = self.layer.terms.most_bytes(self.method);
        let (mut json, input) = (self.receive(body, most).await?, self.descriptor.input());
        if self.is_gzipped {
            let inflate = move |gzip: &[u8], out: &mut Charged, context: &Context| {
                json::inflate(gzip, out, most, context)
            };
            json =
                self.convert(json::inflation_cost(json.bytes.len(), most), json, inflate).await?;
        }
        let mut message = self
            .convert(transcoding_cost(&json), json, move |json, out, context| {
                out.push(&[0; PREFIX_BYTES])?;
                json::to_protobuf(&input, json, out, most, context)
            })
            .await?
            .bytes;
        let length = (message.len() - PREFIX_BYTES) as u32;
        message[1..PREFIX_BYTES].copy_from_slice(&length.to_be_bytes());
        Ok(message.into())
    }

    async fn receive(&self, mut body: Body, most: usize) -> Result<Charged> {
        let (terms, mut json) = (&self.layer.terms, Charged::new(&self.budget));
        let within_limit = |length| json::within_limit(length, most);
        json.room(within_limit(body.size_hint().lower() as usize)?)?;
        let (mut stall, mut milestone) = (Instant::now() + terms.stall_timeout, PROGRESS);
        while let Some(frame) = timeout_at(stall, body.frame())
            .await
            .map_err(|_| AdmissionTerms::stalled(terms.stall_timeout))?
        {
            let frame = frame.map_err(|_| {
                self.state.abandon();
                Error::general(
                    Reason::MalformedMessage,
                    "the request ended before its body was whole",
                )
            })?;
            let data = frame.into_data().unwrap_or_default();
            self.peer.backlog().note_taken(data.len());
            if within_limit(json.bytes.len() + data.len())? >= milestone {
                (stall, milestone) = (
                    Instant::now() + terms.stall_timeout,
                    json.bytes.len() + data.len() + PROGRESS,
                );
            }
            json.push(&data)?;
        }
        Ok(json)
    }

    /// The reply in JSON. A refusal is left as it is, for the outermost layer.
    async fn reply(&self, response: Response, awaited: Awaited) -> Result<Response> {
        if response.headers().contains_key(Status::GRPC_STATUS) {
            return Ok(response);
        }
        let (mut body, mut message) = (response.into_body(), Charged::new(&self.budget));
        while let Some(frame) = body.frame().await {
            match frame.map(Frame::into_data) {
                Ok(Ok(data)) => message.push(&data)?,
                Ok(Err(trailers)) => {
                    let status = trailers.trailers_ref().and_then(Status::from_header_map);
                    if let Some(status) = status.filter(|status| status.code() != Code::Ok) {
                        return Ok(status.into_http());
                    }
                }
                Err(status) => return Ok(status.into_http()),
            }
        }
        drop(body);
        let output = self.descriptor.output();
        let Charged { bytes, lease } = self
            .convert(transcoding_cost(&message), message, move |framed, out, context| {
                json::to_json(
                    &output,
                    framed.get(PREFIX_BYTES..).unwrap_or_default(),
                    out,
                    context,
                )?;
                out.push(b"\n")
            })
            .await?;
        let length = bytes.len();
        self.state.answer(lease);
        let whole = Body::new(http_body_util::Full::new(Bytes::from_owner(JsonReply {
            bytes,
            _awaited: awaited,
        })));
        let mut response =
            success(Body::new(Outbound::new(whole, self.state.clone(), self.peer.clone(), None)));
        response.headers_mut().insert(header::CONTENT_LENGTH, length.into());
        Ok(response)
    }

    /// Runs `conversion` where its `cost` says that it should, so that a large one holds no connection up.
    async fn convert(
        &self,
        cost: Cost,
        input: Charged,
        conversion: impl Fn(&[u8], &mut Charged, &Context) -> Result<()> + Send + 'static,
    ) -> Result<Charged> {
        let job = move |context: &Context| {
            let mut out = Charged::new(input.lease.budget());
            conversion(&input.bytes, &mut out, context).map(|()| out)
        };
        let running = self.layer.engine.run(
            Context::default(),
            self.state.deadline(),
            cost,
            0,
            self.budget.lease(),
            job,
        );
        let finished = running.await?;
        self.state.add_timing(finished.timing);
        finished.outcome
    }
}

fn transcoding_cost(input: &Charged) -> Cost {
    // A string may be copied once on its way.
    let bytes = input.bytes.len() as f64;
    Cost { nanoseconds: NANOSECONDS_A_BYTE * bytes, bytes, ..Cost::default() }
}

/// A reply's JSON. Its peer has nothing to say until the last of it is sent.
struct JsonReply {
    bytes: Vec<u8>,
    _awaited: Awaited,
}

impl AsRef<[u8]> for JsonReply {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
