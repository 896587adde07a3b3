//! Keeping web pages from driving the server through their visitors' browsers.
//!
//! A page can post a form to any address, but must ask before it sends JSON. It can also point its
//! own name at this server (DNS rebinding), and then need not ask, but `Host` gives that name away.

use std::net::IpAddr;
use std::sync::Arc;

use futures_util::FutureExt;
use http::uri::Authority;
use http::{HeaderValue, StatusCode, header};
use tonic::body::Body;

use super::connect::{is_plain, success};
use super::{Around, Inward, PendingResponse, Request, Response, refusal};
use crate::error::{Error, Reason, Result, quoted};
use crate::server::methods::Method;

/// The origins whose pages may call.
#[derive(Clone)]
pub(in crate::server) struct Origins(pub Arc<[String]>);

impl Origins {
    /// The request's origin, if it is one of them.
    pub(super) fn allowed<'a>(&self, request: &'a Request) -> Option<&'a HeaderValue> {
        let origin = request.headers().get(header::ORIGIN)?;
        self.0
            .iter()
            .any(|own| own.as_bytes().eq_ignore_ascii_case(origin.as_bytes()))
            .then_some(origin)
    }
}

#[derive(Clone)]
pub(in crate::server) struct WebGuard {
    pub origins: Origins,
    /// The server's names beside `localhost`. `None` if it has a token, which no page could know.
    pub hosts: Option<Arc<[String]>>,
}

impl WebGuard {
    fn check(&self, request: &Request) -> Result<()> {
        let shown = |text: &[u8]| quoted(&String::from_utf8_lossy(text));
        if let Some(origin) = request.headers().get(header::ORIGIN)
            && self.origins.allowed(request).is_none()
        {
            let problem = format!(
                "pages from {} may not call this server; see --allow-origin",
                shown(origin.as_bytes())
            );
            return Err(Error::general(Reason::Forbidden, problem));
        }
        let in_uri = request.uri().authority().map(|authority| authority.as_str().as_bytes());
        let in_headers = request.headers().get_all(header::HOST).iter().map(HeaderValue::as_bytes);
        let is_foreign =
            |host: &&[u8]| self.hosts.as_ref().is_some_and(|names| !is_own(host, names));
        match in_uri.into_iter().chain(in_headers).find(is_foreign) {
            Some(host) => {
                let problem = format!(
                    "a server with no token does not answer HTTP under the name {}; list it in --allow-host, or set a token",
                    shown(host)
                );
                Err(Error::general(Reason::Forbidden, problem))
            }
            None => Ok(()),
        }
    }
}

/// Nobody can point an IP address or `localhost` elsewhere.
fn is_own(host: &[u8], names: &[String]) -> bool {
    let Ok(authority) = Authority::try_from(host) else { return false };
    let name = authority.host().trim_matches(['[', ']']);
    name.parse::<IpAddr>().is_ok()
        || names
            .iter()
            .map(String::as_str)
            .chain(["localhost"])
            .any(|own| own.eq_ignore_ascii_case(name))
}

/// The answer to a browser that asks whether its page may call.
fn preflight() -> Response {
    let mut response = success(Body::empty());
    *response.status_mut() = StatusCode::NO_CONTENT;
    let allowed = "authorization, content-encoding, content-type, connect-protocol-version, connect-timeout-ms, \
        baggage, traceparent, tracestate, x-user-agent";
    response.headers_mut().extend([
        (header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST")),
        (header::ACCESS_CONTROL_ALLOW_HEADERS, HeaderValue::from_static(allowed)),
        (header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("3600")),
    ]);
    response
}

impl Around for WebGuard {
    fn around(&self, _: &'static Method, request: Request, next: Inward<'_>) -> PendingResponse {
        if !is_plain(&request) {
            return next(request);
        }
        let asks = request.method() == http::Method::OPTIONS
            && request.headers().contains_key(header::ORIGIN);
        match self.check(&request) {
            Err(error) => std::future::ready(refusal(error)).boxed(),
            Ok(()) if asks => std::future::ready(preflight()).boxed(),
            Ok(()) => next(request),
        }
    }
}
