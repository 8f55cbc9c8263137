//! The URLs to which keys and tokens are sent. No message repeats one, as it may hold a secret.

use std::net::IpAddr;

use anyhow::{Context, Result, ensure};
use reqwest::Url;

use agac_base::error::UserError;

pub(super) fn parse_url(written: &str) -> Result<Url> {
    let url = Url::parse(written).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.context(
        UserError::invalid("the URL is not valid")
            .with_hint("start it with `https://` or `http://`"),
    )?;
    let is_secret = |name: &str| {
        ["key", "token", "secret", "password", "auth", "sig"].iter().any(|it| name.contains(it))
    };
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
