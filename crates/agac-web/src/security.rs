//! Protects the page from other sites that are open in the same browser, by checking each request's
//! `Host` and `Origin`, and by adding security headers to each response.

use std::net::SocketAddr;

use axum::http::{HeaderMap, HeaderValue, Method, header};
use axum::response::{IntoResponse, Response};
use reqwest::Url;

use crate::response::{RouteError, RouteResult};

const SECURITY_HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    // With no referrer at all, a browser would send the sign-in form's `Origin` as null.
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// The addresses under which the page may be reached, as `scheme://host`. There is at least one.
pub(crate) struct AllowedOrigins(Vec<String>);

impl AllowedOrigins {
    /// Allows only `public_url` if there is one, and otherwise the server's own address.
    pub(crate) fn new(address: SocketAddr, public_url: Option<&Url>) -> Self {
        if let Some(url) = public_url {
            return Self(vec![url.origin().ascii_serialization()]);
        }
        let hosts = [address.to_string(), format!("localhost:{}", address.port())];
        // Browsers leave out the default port.
        Self(hosts.map(|host| format!("http://{}", host.trim_end_matches(":80"))).into())
    }

    /// Returns the origin to use in links.
    pub(crate) fn primary(&self) -> &str {
        &self.0[0]
    }

    /// Checks that a request is for an allowed host, and that any request other than a GET comes
    /// from the page itself. An attacker's host name could otherwise resolve to this machine (DNS
    /// rebinding).
    pub(crate) fn check(&self, method: &Method, headers: &HeaderMap) -> Result<(), RouteError> {
        let host = headers.get(header::HOST).and_then(|value| value.to_str().ok());
        let Some(origin) = self.find_by_host(host.unwrap_or_default()) else {
            return Err(RouteError::forbidden(format!("open the page at {}", self.primary())));
        };
        let is_same_origin = headers.get(header::ORIGIN).is_some_and(|sent| sent == origin);
        if method == Method::GET || is_same_origin {
            return Ok(());
        }
        Err(RouteError::forbidden(format!("a change must come with `Origin: {origin}`")))
    }

    fn find_by_host(&self, host: &str) -> Option<&String> {
        self.0.iter().find(|origin| {
            origin.split_once("://").is_some_and(|(_, allowed)| allowed.eq_ignore_ascii_case(host))
        })
    }
}

pub(crate) fn with_security_headers(result: RouteResult) -> Response {
    let mut response = result.into_response();
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
