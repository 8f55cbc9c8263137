//! Checks the values that several settings files hold: ids, keys, and the URLs to which keys are
//! sent. No message repeats a key or a URL, as a URL may hold a secret.

use std::net::IpAddr;

use agac_base::error::UserError;
use agac_base::text::truncate_chars;
use agac_workflow::plan::agent_names::is_valid_id;
use anyhow::{Context, Result, ensure};
use reqwest::Url;

/// The maximum that a message quotes of a name that is not valid.
pub(super) const MAX_QUOTED_NAME_CHARS: usize = 40;
/// The maximum that a message quotes of an id that was not found. No valid id is longer.
pub(super) const MAX_QUOTED_ID_CHARS: usize = 128;
const MAX_SECRET_BYTES: usize = 8192;
/// A query parameter whose name holds one of these words is treated as a credential.
const CREDENTIAL_WORDS: [&str; 6] = ["key", "token", "secret", "password", "auth", "sig"];

/// Checks an id. `what` names it in the message, as in "a model's id".
pub(super) fn check_id(what: &str, text: &str) -> Result<()> {
    let quoted = truncate_chars(text, MAX_QUOTED_NAME_CHARS);
    ensure!(
        is_valid_id(text),
        UserError::invalid(format!("`{quoted}` cannot be {what}"))
            .with_hint("use 1 to 128 lowercase letters, digits and hyphens")
    );
    Ok(())
}

/// Checks that a key or a token can go into an HTTP header.
pub(super) fn check_secret(what: &str, secret: &str) -> Result<()> {
    ensure!(
        secret.len() <= MAX_SECRET_BYTES && secret.bytes().all(|byte| byte.is_ascii_graphic()),
        UserError::invalid(format!(
            "the {what} is too long, or has spaces or other characters that none has"
        ))
        .with_hint(format!("paste the {what} alone"))
    );
    Ok(())
}

/// Parses an HTTP or HTTPS URL, and refuses one that holds credentials.
pub(super) fn parse_url(written: &str) -> Result<Url> {
    let url = Url::parse(written).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context(
        UserError::invalid("the URL is not valid")
            .with_hint("start it with `https://` or `http://`"),
    )?;
    let is_secret = |name: &str| CREDENTIAL_WORDS.iter().any(|word| name.contains(word));
    ensure!(
        url.username().is_empty()
            && url.password().is_none()
            && !url.query_pairs().any(|(name, _)| is_secret(&name.to_lowercase())),
        UserError::invalid("the URL holds credentials")
            .with_hint("leave them out, and give the key or token by itself")
    );
    Ok(url)
}

pub(super) fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
}
