//! Reading the tokens that say who may call.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::config::{Access, Address};
use crate::text_file::{decode, read_text};

/// A token is no flag, as any user of the machine can read a process's arguments.
const TOKEN_VARIABLE: &str = "LOSSD_TOKEN";

/// The tokens in `file`, then the one in the variable.
pub(crate) fn tokens(file: Option<&Path>) -> Result<Vec<String>> {
    // A secret that was made from a file still has that file's byte order mark.
    let variable = std::env::var_os(TOKEN_VARIABLE).map(|token| {
        decode(token.as_encoded_bytes(), TOKEN_VARIABLE)
            .map(|text| (TOKEN_VARIABLE.to_owned(), text))
    });
    let file = file.map(|path| read_text(path).map(|text| (path.display().to_string(), text)));
    let mut tokens = Vec::new();
    for source in file.into_iter().chain(variable) {
        let ((name, text), before) = (source?, tokens.len());
        tokens
            .extend(text.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned));
        // An empty secret is a mistake in the deployment, and must not switch the check off.
        ensure!(tokens.len() > before, "{name} holds no token");
        ensure!(
            tokens[before..].iter().all(|token| token.bytes().all(|byte| byte.is_ascii_graphic())),
            "{name} holds a token with a space or a character that is not ASCII"
        );
    }
    Ok(tokens)
}

impl Access {
    /// The tokens to accept. Refuses to leave a port open to the network by oversight.
    pub(super) fn tokens_for(&self, address: &Address) -> Result<Vec<String>> {
        let tokens = tokens(self.token_file.as_deref())?;
        let exposed =
            matches!(address, Address::Tcp(address) if !address.ip().to_canonical().is_loopback());
        if exposed && tokens.is_empty() && self.tls_client_ca.is_none() && !self.allow_anonymous {
            bail!(
                "{address} can be reached from other machines, and nothing says who may call. Set {TOKEN_VARIABLE} or --token-file, \
                 require client certificates with --tls-client-ca, or pass --allow-anonymous (LOSSD_ALLOW_ANONYMOUS=true)"
            );
        }
        Ok(tokens)
    }
}
