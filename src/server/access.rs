//! Reading the tokens that say who may call.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::config::{Access, Address};

/// A token is no flag, as any user of the machine can read a process's arguments.
const TOKEN_VARIABLE: &str = "LOSSD_TOKEN";

pub(crate) fn read(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The tokens in `file`, then the one in the variable.
pub(crate) fn tokens(file: Option<&Path>) -> Result<Vec<String>> {
    let variable = std::env::var_os(TOKEN_VARIABLE)
        .map(|token| Ok((TOKEN_VARIABLE.to_owned(), token.to_string_lossy().into_owned())));
    let file = file.map(|path| read(path).map(|text| (path.display().to_string(), text)));
    let mut tokens = Vec::new();
    for source in file.into_iter().chain(variable) {
        let ((name, text), before) = (source?, tokens.len());
        tokens.extend(
            text.trim_start_matches('\u{feff}')
                .lines()
                .map(str::trim)
                .filter(|line| !line.is_empty())
                .map(str::to_owned),
        );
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
