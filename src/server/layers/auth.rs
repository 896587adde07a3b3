//! Bearer tokens.

use std::sync::Arc;

use subtle::{Choice, ConstantTimeEq};

use super::{Around, Inward, PendingResponse, Request, refusal};
use crate::error::{Error, Reason};
use crate::server::methods::{Method, Role};
use crate::server::peer::Peer;

/// The tokens that are accepted. With none, every caller is.
#[derive(Clone)]
pub struct Auth(pub Arc<[String]>);

impl Auth {
    fn accepts(&self, request: &Request) -> bool {
        let header = request
            .headers()
            .get(http::header::AUTHORIZATION)
            .and_then(|header| header.to_str().ok()?.split_once(' '));
        let Some((_, offered)) = header.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        else {
            return false;
        };
        // Each comparison is as long as what was offered, so its time does not tell a token's length.
        let matches = |token: &String| {
            let stretched: Vec<u8> = token.bytes().cycle().take(offered.len()).collect();
            stretched.ct_eq(offered.as_bytes()) & token.len().ct_eq(&offered.len())
        };
        self.0.iter().fold(Choice::from(0), |found, token| found | matches(token)).into()
    }
}

impl Around for Auth {
    fn around(
        &self,
        method: &'static Method,
        request: Request,
        next: Inward<'_>,
    ) -> PendingResponse {
        if method.role == Role::Health {
            return next(request);
        } else if self.0.is_empty() || self.accepts(&request) {
            Peer::of(&request).note_caller();
            return next(request);
        }
        Box::pin(async {
            refusal(Error::general(
                Reason::Unauthenticated,
                "this server needs a valid token, as `authorization: Bearer TOKEN`",
            ))
        })
    }
}
