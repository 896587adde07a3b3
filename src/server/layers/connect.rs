//! Plain HTTP by the Connect protocol: its headers on the way in, and its errors on the way out.
//!
//! To the layers within, such a request is a gRPC call that carries the mark [`Plain`].

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use futures_util::FutureExt;
use http::{HeaderValue, StatusCode, Version, header};
use serde_json::{Value, json};
use tonic::body::Body;
use tonic::{Code, Status};

use super::web::Origins;
use super::{Around, Inward, PendingResponse, Request, Response};
use crate::api::{descriptors, rpc};
use crate::error::printable_json;
use crate::server::json::to_value;
use crate::server::methods::Method;
use crate::server::metrics::code_name;
use crate::server::peer::Peer;

pub(super) const JSON: &str = "application/json";
/// The one compression that a request's body may have.
pub(super) const GZIP: &str = "gzip";

/// The extension of a request that is not gRPC, and of its reply.
#[derive(Clone, Copy)]
pub(super) struct Plain;

pub(super) fn is_plain(request: &Request) -> bool {
    request.extensions().get::<Plain>().is_some()
}

#[derive(Clone)]
pub(in crate::server) struct Connect(pub Origins);

/// Only a browser sends `Origin`. Its requests never count as gRPC, which would pass the checks on web pages by.
fn is_grpc(request: &Request) -> bool {
    let content_type = request.headers().get(header::CONTENT_TYPE);
    let subtype = content_type.and_then(|value| value.as_bytes().strip_prefix(b"application/grpc"));
    request.version() == Version::HTTP_2
        && matches!(subtype, Some([] | [b'+' | b';', ..]))
        && !request.headers().contains_key(header::ORIGIN)
}

impl Around for Connect {
    fn around(
        &self,
        _: &'static Method,
        mut request: Request,
        next: Inward<'_>,
    ) -> PendingResponse {
        if is_grpc(&request) {
            return next(request);
        }
        request.extensions_mut().insert(Plain);
        let (origin, peer) = (self.0.allowed(&request).cloned(), Peer::of(&request));
        let answer = next(request).map(move |response| {
            let status = Status::from_header_map(response.headers());
            let mut response = match status.filter(|status| status.code() != Code::Ok) {
                Some(status) => {
                    peer.note_refused();
                    refusal(status, response.extensions().get().copied())
                }
                None => response,
            };
            let headers = response.headers_mut();
            headers.remove(Status::GRPC_STATUS);
            headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
            if let Some(origin) = origin {
                headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
                headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, header::RETRY_AFTER.into());
                headers.insert(header::VARY, header::ORIGIN.into());
            }
            response
        });
        answer.boxed()
    }
}

/// A success, as the layers around see one.
pub(super) fn success(body: Body) -> Response {
    let mut response = Response::new(body);
    response.extensions_mut().insert(Plain);
    response.headers_mut().insert(Status::GRPC_STATUS, (Code::Ok as i32).into());
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(JSON));
    response
}

/// Connect's error, with the reason and the field beside it for callers who decode no protobuf.
fn refusal(status: Status, own_code: Option<StatusCode>) -> Response {
    let (code, status) = (status.code(), rpc::Status::from(status));
    let mut body = json!({"code": connect_name(code), "message": status.message});
    if let Some(info) = status.detail::<rpc::ErrorInfo>() {
        body["reason"] = info.reason.into();
    }
    if let Some(violation) =
        status.detail::<rpc::BadRequest>().and_then(|mut bad| bad.field_violations.pop())
    {
        body["field"] = violation.field.into();
    }
    body["details"] = status.details.iter().map(detail).collect();

    let mut response = success(Body::new(printable_json(&format!("{body}\n")).into_owned()));
    *response.status_mut() = own_code.unwrap_or_else(|| http_status(code));
    let hint = match response.status() {
        StatusCode::UNAUTHORIZED => Some(("www-authenticate", "Bearer")),
        StatusCode::METHOD_NOT_ALLOWED => Some(("allow", "POST")),
        StatusCode::UNSUPPORTED_MEDIA_TYPE => Some(("accept-post", JSON)),
        StatusCode::NOT_IMPLEMENTED => Some(("accept-encoding", GZIP)),
        _ => None,
    };
    if let Some((name, value)) = hint {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    if let Some(delay) = status.detail::<rpc::RetryInfo>().and_then(|info| info.retry_delay) {
        response
            .headers_mut()
            .insert(header::RETRY_AFTER, (delay.seconds + i64::from(delay.nanos > 0)).into());
    }
    response
}

fn detail(detail: &prost_types::Any) -> Value {
    let name = detail.type_url.rsplit('/').next().unwrap_or_default();
    let readable =
        descriptors().get_message_by_name(name).and_then(|own| to_value(own, &detail.value));
    json!({"type": name, "value": STANDARD_NO_PAD.encode(&detail.value), "debug": readable})
}

/// Connect writes the codes in snake case.
fn connect_name(code: Code) -> String {
    let letters = code_name(code).chars().enumerate();
    let words = letters.flat_map(|(place, letter)| {
        [(place > 0 && letter.is_uppercase()).then_some('_'), Some(letter.to_ascii_lowercase())]
    });
    words.flatten().collect()
}

/// The table of the Connect protocol.
fn http_status(code: Code) -> StatusCode {
    /// nginx's code for a caller that went away.
    const CLIENT_CLOSED_REQUEST: u16 = 499;
    match code {
        Code::InvalidArgument | Code::FailedPrecondition | Code::OutOfRange => {
            StatusCode::BAD_REQUEST
        }
        Code::Unauthenticated => StatusCode::UNAUTHORIZED,
        Code::PermissionDenied => StatusCode::FORBIDDEN,
        Code::NotFound => StatusCode::NOT_FOUND,
        Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
        Code::Cancelled => StatusCode::from_u16(CLIENT_CLOSED_REQUEST).unwrap_or_default(),
        Code::Unimplemented => StatusCode::NOT_IMPLEMENTED,
        Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        Code::DeadlineExceeded => StatusCode::GATEWAY_TIMEOUT,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}
