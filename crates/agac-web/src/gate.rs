//! The one check that every request passes. What the table of routes does not open is refused.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use reqwest::Url;

use super::reply::{RouteError, RouteRequest, RouteResult};
use super::reviewer::ReviewGrant;
use super::routes::{ROUTES, RouteAccess};
use super::{WebServer, signin};

const MAX_BODY_BYTES: usize = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

const SECURITY_HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    // With no referrer at all, a browser would send the form's `Origin` as null.
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// The addresses under which the page may be reached, as `scheme://host`.
pub(super) struct AllowedOrigins(Vec<String>);

impl AllowedOrigins {
    pub(super) fn new(address: SocketAddr, public: Option<&Url>) -> Self {
        let own = [address.to_string(), format!("localhost:{}", address.port())];
        let own = own.map(|host| format!("http://{}", host.trim_end_matches(":80")));
        Self(public.map_or_else(|| own.into(), |url| vec![url.origin().ascii_serialization()]))
    }

    pub(super) fn primary(&self) -> &str {
        &self.0[0]
    }

    /// Another name for this machine may be an attacker's, which a browser trusts as its own.
    pub(super) fn check(&self, method: &Method, headers: &HeaderMap) -> Result<(), RouteError> {
        let host = headers.get(header::HOST).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let is_host = |origin: &&String| {
            origin.split("://").nth(1).is_some_and(|it| it.eq_ignore_ascii_case(host))
        };
        let origin =
            self.0.iter().find(is_host).ok_or_else(|| {
                RouteError::forbidden(format!("open the page at {}", self.primary()))
            })?;
        if method == Method::GET || headers.get(header::ORIGIN).is_some_and(|it| it == origin) {
            return Ok(());
        }
        Err(RouteError::forbidden(format!("a change must come with `Origin: {origin}`")))
    }
}

pub(super) fn with_security_headers(reply: RouteResult) -> Response {
    let mut response = reply.into_response();
    for (name, value) in SECURITY_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub(super) async fn handle_request(
    State(server): State<Arc<WebServer>>,
    request: Request,
) -> Response {
    with_security_headers(authorize_and_dispatch(server, request).await)
}

async fn authorize_and_dispatch(server: Arc<WebServer>, request: Request) -> RouteResult {
    let (request, body) = request.into_parts();
    server.origins.check(&request.method, &request.headers)?;
    let (method, path) = (&request.method, request.uri.path());
    let found = ROUTES.iter().find_map(|route| Some((route, route.match_request(method, path)?)));
    let (route, id) = found.unzip();
    let user = signin::authenticate(&server, &request.headers)?;
    let reviews = server.sessions.review_grants(&request.headers);
    let names_own_review = || {
        let named = Query::<ReviewGrant>::try_from_uri(&request.uri);
        named.is_ok_and(|Query(named)| reviews.contains(&named))
    };
    let route = match (route.map(|route| (route, route.access)), &user) {
        (Some((route, RouteAccess::Public)), _) => route,
        (_, None) if reviews.is_empty() => {
            return signin::reject_unauthenticated(&server, path, &request.headers);
        }
        (Some((route, RouteAccess::AnySession)), None) => route,
        (Some((route, RouteAccess::MinRoleOrReviewLink(_))), None) if names_own_review() => route,
        (_, None) => return Err(RouteError::forbidden("a review's link opens only that review")),
        (Some((route, RouteAccess::UserOrToken)), Some(_)) => route,
        (Some(_), Some(user)) if user.is_remote => {
            return Err(RouteError::forbidden("a token does not open that route"));
        }
        (Some((route, RouteAccess::AnySession)), Some(_)) => route,
        (
            Some((route, RouteAccess::MinRole(role) | RouteAccess::MinRoleOrReviewLink(role))),
            Some(user),
        ) if user.role >= role => route,
        (Some(_), Some(_)) => return Err(RouteError::forbidden("your role may not do that")),
        (None, Some(_)) => return Err(RouteError::not_found("there is no such route")),
    };
    let id = id.unwrap_or_default().to_owned();
    let body = tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, MAX_BODY_BYTES)).await;
    let body = body
        .map_err(|_| RouteError(StatusCode::REQUEST_TIMEOUT, "the request is too slow".into()))?;
    let body = body
        .map_err(|_| RouteError(StatusCode::PAYLOAD_TOO_LARGE, "a request may hold 1 MB".into()))?;
    let asked = RouteRequest {
        uri: request.uri,
        headers: request.headers,
        body,
        path_id: id,
        user,
        review_grants: reviews,
    };
    let answered = tokio::task::spawn_blocking(move || (route.handler)(&server, &asked)).await;
    answered.map_err(anyhow::Error::from)?
}
