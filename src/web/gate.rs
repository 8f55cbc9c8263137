//! The one check that every request passes. What the table of routes does not open is refused.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use reqwest::Url;

use super::reply::{Asked, Refusal, Reply};
use super::reviewer::ReviewRight;
use super::routes::{Access, ROUTES};
use super::{Server, signin};

const MAX_BODY: usize = 1 << 20;
const BODY_TIME: Duration = Duration::from_secs(30);

const HEADERS: [(&str, &str); 5] = [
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
pub(super) struct Origins(Vec<String>);

impl Origins {
    pub(super) fn new(address: SocketAddr, public: Option<&Url>) -> Self {
        let own = [address.to_string(), format!("localhost:{}", address.port())];
        let own = own.map(|host| format!("http://{}", host.trim_end_matches(":80")));
        Self(public.map_or_else(|| own.into(), |url| vec![url.origin().ascii_serialization()]))
    }

    pub(super) fn first(&self) -> &str {
        &self.0[0]
    }

    /// Another name for this machine may be an attacker's, which a browser trusts as its own.
    pub(super) fn check(&self, method: &Method, headers: &HeaderMap) -> Result<(), Refusal> {
        let host = headers.get(header::HOST).and_then(|it| it.to_str().ok()).unwrap_or_default();
        let is_host = |origin: &&String| {
            origin.split("://").nth(1).is_some_and(|it| it.eq_ignore_ascii_case(host))
        };
        let origin = self
            .0
            .iter()
            .find(is_host)
            .ok_or_else(|| Refusal::forbidden(format!("open the page at {}", self.first())))?;
        if method == Method::GET || headers.get(header::ORIGIN).is_some_and(|it| it == origin) {
            return Ok(());
        }
        Err(Refusal::forbidden(format!("a change must come with `Origin: {origin}`")))
    }
}

pub(super) fn harden(reply: Reply) -> Response {
    let mut response = reply.into_response();
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

pub(super) async fn enter(State(server): State<Arc<Server>>, request: Request) -> Response {
    harden(admit(server, request).await)
}

async fn admit(server: Arc<Server>, request: Request) -> Reply {
    let (request, body) = request.into_parts();
    server.origins.check(&request.method, &request.headers)?;
    let (method, path) = (&request.method, request.uri.path());
    let found = ROUTES.iter().find_map(|route| Some((route, route.takes(method, path)?)));
    let (route, id) = found.unzip();
    let user = signin::caller(&server, &request.headers)?;
    let reviews = server.sessions.reviews(&request.headers);
    let names_own_review = || {
        let named = Query::<ReviewRight>::try_from_uri(&request.uri);
        named.is_ok_and(|Query(named)| reviews.contains(&named))
    };
    let route = match (route.map(|route| (route, route.access)), &user) {
        (Some((route, Access::Open)), _) => route,
        (_, None) if reviews.is_empty() => {
            return signin::turn_away(&server, path, &request.headers);
        }
        (Some((route, Access::AnySession)), None) => route,
        (Some((route, Access::Review(_))), None) if names_own_review() => route,
        (_, None) => return Err(Refusal::forbidden("a review's link opens only that review")),
        (Some((route, Access::Programs)), Some(_)) => route,
        (Some(_), Some(user)) if user.is_remote => {
            return Err(Refusal::forbidden("a token does not open that route"));
        }
        (Some((route, Access::AnySession)), Some(_)) => route,
        (Some((route, Access::For(role) | Access::Review(role))), Some(user))
            if user.role >= role =>
        {
            route
        }
        (Some(_), Some(_)) => return Err(Refusal::forbidden("your role may not do that")),
        (None, Some(_)) => return Err(Refusal::missing("there is no such route")),
    };
    let id = id.unwrap_or_default().to_owned();
    let body = tokio::time::timeout(BODY_TIME, axum::body::to_bytes(body, MAX_BODY)).await;
    let body =
        body.map_err(|_| Refusal(StatusCode::REQUEST_TIMEOUT, "the request is too slow".into()))?;
    let body =
        body.map_err(|_| Refusal(StatusCode::PAYLOAD_TOO_LARGE, "a request may hold 1 MB".into()))?;
    let asked = Asked { uri: request.uri, headers: request.headers, body, id, user, reviews };
    let answered = tokio::task::spawn_blocking(move || (route.answer)(&server, &asked)).await;
    answered.map_err(anyhow::Error::from)?
}
