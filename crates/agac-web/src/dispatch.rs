//! Authorizes and dispatches every HTTP request. It checks the request's origin, identifies the
//! user, checks that user's access to the route, and then calls the route's handler. Whatever the
//! table in `routes.rs` does not allow is refused.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Query, Request, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::Response;

use crate::chat::Caller;
use crate::listener::serve_router;
use crate::request::RouteRequest;
use crate::response::{RouteError, RouteResult};
use crate::review_grant::ReviewGrant;
use crate::routes::{RouteAccess, WebRoute, find_route};
use crate::security::with_security_headers;
use crate::server::WebServer;
use crate::sign_in;

const MAX_BODY_BYTES: usize = 1 << 20;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

impl WebServer {
    /// Serves requests on the calling thread, until the process ends.
    pub fn serve(self: Arc<Self>, listener: TcpListener) -> anyhow::Result<()> {
        let server = self.clone();
        std::thread::spawn(move || {
            server.run_caches.index_latest_run(&server.api.context().project());
        });
        // The router has only this handler, so no route can be reached without the checks.
        serve_router(listener, axum::Router::new().fallback(handle_request).with_state(self))
    }
}

async fn handle_request(State(server): State<Arc<WebServer>>, request: Request) -> Response {
    let accepted = request.headers().get(header::ACCEPT).and_then(|value| value.to_str().ok());
    let wants_page = accepted.is_some_and(|types| types.starts_with("text/html"));
    with_security_headers(match authorize_and_dispatch(server, request).await {
        Err(error) if wants_page => Ok(error.into_page()),
        result => result,
    })
}

async fn authorize_and_dispatch(server: Arc<WebServer>, request: Request) -> RouteResult {
    let (head, body) = request.into_parts();
    server.origins.check(&head.method, &head.headers)?;
    let path = head.uri.path();
    let (route, path_id) = find_route(&head.method, path).unzip();
    let user = sign_in::authenticate(&server, &head.headers)?;
    let review_grants = server.sessions.review_grants(&head.headers);
    let route = match (route, &user) {
        (Some(route), _) if route.access == RouteAccess::Public => route,
        (_, Some(user)) => authorize_user(route, user)?,
        (_, None) if review_grants.is_empty() => {
            return sign_in::reject_unauthenticated(&server, path, &head.headers);
        }
        (_, None) => authorize_reviewer(route, &review_grants, &head.uri)?,
    };
    let request = RouteRequest {
        path_id: path_id.unwrap_or_default().to_owned(),
        body: read_body(body).await?,
        uri: head.uri,
        headers: head.headers,
        user,
        review_grants,
    };
    let handled = tokio::task::spawn_blocking(move || (route.handler)(&server, &request)).await;
    handled.map_err(anyhow::Error::from)?
}

/// Returns the route if a user, who has signed in or sent a token, may use it.
fn authorize_user<'a>(
    route: Option<&'a WebRoute>,
    user: &Caller,
) -> Result<&'a WebRoute, RouteError> {
    let route = route.ok_or_else(|| RouteError::not_found("there is no such route"))?;
    match route.access {
        RouteAccess::Public | RouteAccess::UserOrToken => Ok(route),
        _ if user.is_remote => Err(RouteError::forbidden("a token does not open that route")),
        RouteAccess::AnySession => Ok(route),
        RouteAccess::MinRole(role) | RouteAccess::MinRoleOrReviewLink(role) => {
            if user.role < role {
                return Err(RouteError::forbidden(
                    "your role may not do that; an admin can change it",
                ));
            }
            Ok(route)
        }
    }
}

/// Returns the route if a reviewer may use it. A reviewer has no account, and has signed in only
/// through the one-time links of the reviews in `grants`.
fn authorize_reviewer<'a>(
    route: Option<&'a WebRoute>,
    grants: &[ReviewGrant],
    uri: &Uri,
) -> Result<&'a WebRoute, RouteError> {
    let is_allowed = |route: &&WebRoute| match route.access {
        RouteAccess::Public | RouteAccess::AnySession => true,
        RouteAccess::MinRoleOrReviewLink(_) => {
            Query::try_from_uri(uri).is_ok_and(|Query(review)| grants.contains(&review))
        }
        RouteAccess::UserOrToken | RouteAccess::MinRole(_) => false,
    };
    route
        .filter(is_allowed)
        .ok_or_else(|| RouteError::forbidden("a review's link opens only that review"))
}

async fn read_body(body: Body) -> Result<Bytes, RouteError> {
    match tokio::time::timeout(BODY_TIMEOUT, axum::body::to_bytes(body, MAX_BODY_BYTES)).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(_)) => {
            Err(RouteError::new(StatusCode::PAYLOAD_TOO_LARGE, "a request may hold 1 MB"))
        }
        Err(_) => Err(RouteError::new(StatusCode::REQUEST_TIMEOUT, "the request is too slow")),
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use agac_agent::user_settings::UserRole::{self, Admin, Developer, Operator, Viewer};
    use agac_agent::user_settings::UserSettings;
    use agac_engine::context::ProjectContext;
    use agac_workflow::config::ProjectLocation;
    use axum::http::Method;

    use super::*;
    use crate::routes::ROUTES;

    const HOST: &str = "127.0.0.1:7";
    const ORIGIN: &str = "http://127.0.0.1:7";

    #[derive(Clone, Copy)]
    struct TestRequest<'a> {
        server: &'a Arc<WebServer>,
        method: &'a Method,
        path: &'a str,
        host: &'a str,
        origin: &'a str,
        /// The name and the value of the header that says who is asking.
        credential: (&'a str, &'a str),
        body_size: usize,
    }

    impl TestRequest<'_> {
        /// Sends the request, checks the headers that every response needs, and returns the status.
        async fn status(self) -> u16 {
            let (credential_name, credential_value) = self.credential;
            let request = Request::builder()
                .method(self.method)
                .uri(self.path)
                .header("host", self.host)
                .header("origin", self.origin)
                .header(credential_name, credential_value)
                .body(vec![b' '; self.body_size].into())
                .unwrap();
            let response = handle_request(State(self.server.clone()), request).await;
            assert!(response.headers().contains_key("content-security-policy"));
            assert!(!response.headers().contains_key("access-control-allow-origin"));
            response.status().as_u16()
        }
    }

    /// Returns a server with the assistant turned on, and an admin's `Authorization` header.
    fn server_and_token(root: &Path) -> (Arc<WebServer>, String) {
        let settings = UserSettings::from_dir(&root.join("home"));
        settings
            .update_config("test", |config| {
                config.enabled = true;
                Ok(())
            })
            .unwrap();
        settings.accounts().add("test", "robot", Admin, "twelve letters").unwrap();
        let token = format!("Bearer {}", settings.accounts().add_token("test", "robot").unwrap());
        let context = ProjectContext::new(ProjectLocation::discover(root, None));
        (WebServer::new(context, settings, HOST.parse().unwrap(), None), token)
    }

    async fn check_host_origin_and_size(admin: TestRequest<'_>) {
        let path = admin.path;
        assert_eq!(TestRequest { host: "rebound.test:7", ..admin }.status().await, 403, "{path}");
        if admin.method != Method::POST {
            return;
        }
        for origin in
            ["http://127.0.0.1:8", "https://127.0.0.1:7", "http://localhost:7", "", "null"]
        {
            assert_eq!(TestRequest { origin, ..admin }.status().await, 403, "{path}");
        }
        assert_eq!(TestRequest { body_size: 2 << 20, ..admin }.status().await, 413, "{path}");
        if !ROUTES.iter().any(|route| route.path == path && route.method == Method::GET) {
            assert_eq!(TestRequest { method: &Method::GET, ..admin }.status().await, 404, "{path}");
        }
    }

    async fn check_wrong_credentials(admin: TestRequest<'_>) {
        for credential in [("cookie", "agac_7=guess"), ("authorization", "Bearer guess")] {
            assert_eq!(TestRequest { credential, ..admin }.status().await, 401, "{}", admin.path);
        }
    }

    async fn check_review_link(admin: TestRequest<'_>) {
        let path = admin.path;
        if path == "/api/signout" {
            return;
        }
        let cookie = admin.server.sessions.test_reviewer_cookie("flow", "check");
        let reviewer = TestRequest { credential: ("cookie", &cookie), ..admin };
        let is_page_frame = matches!(path, "/" | "/assets/*" | "/api/me");
        for query in ["run=flow&action=other", "run=other&action=check", "run=flow&action=check"] {
            let is_own_review =
                path.starts_with("/api/run/review") && query == "run=flow&action=check";
            let status =
                TestRequest { path: &format!("{path}?{query}"), ..reviewer }.status().await;
            assert_eq!(status != 403, is_page_frame || is_own_review, "{path}?{query}");
        }
    }

    async fn check_token_and_roles(admin: TestRequest<'_>, token: &str) {
        let path = admin.path;
        let status = TestRequest { credential: ("authorization", token), ..admin }.status().await;
        assert_eq!(status != 403, path.starts_with("/api/assistant/sessions"), "{path}");
        for role in [Viewer, Operator, Developer, Admin] {
            let cookie = admin.server.sessions.test_cookie(role);
            let status = TestRequest { credential: ("cookie", &cookie), ..admin }.status().await;
            assert_eq!(
                status == 403,
                role < documented_role(admin.method, path),
                "{path} {role:?}"
            );
        }
    }

    /// Returns the least role that the docs give for a route.
    fn documented_role(method: &Method, path: &str) -> UserRole {
        if path.contains("settings") {
            Admin
        } else if path.starts_with("/api/run") && method == Method::POST {
            Operator
        } else {
            Viewer
        }
    }

    #[test]
    fn only_the_sign_in_page_is_public() {
        let public = ROUTES.iter().filter(|route| route.access == RouteAccess::Public);
        let paths: Vec<_> = public.map(|route| route.path).collect();
        assert_eq!(
            paths,
            ["/signin", "/signin", "/assets/style.css", "/assets/icon.svg", "/assets/signin.js"]
        );
    }

    #[tokio::test]
    async fn every_route_checks_the_host_the_origin_the_session_the_role_and_the_size() {
        let root = tempfile::tempdir().unwrap();
        let (server, token) = server_and_token(root.path());
        let unknown = WebRoute {
            method: Method::GET,
            path: "/api/unknown",
            access: RouteAccess::MinRole(Viewer),
            handler: sign_in::current_user,
        };
        for route in ROUTES.iter().chain([&unknown]) {
            let cookie = server.sessions.test_cookie(Admin);
            let admin = TestRequest {
                server: &server,
                method: &route.method,
                path: &route.path.replace("{id}", "one"),
                host: HOST,
                origin: ORIGIN,
                credential: ("cookie", &cookie),
                body_size: 0,
            };
            check_host_origin_and_size(admin).await;
            if route.access == RouteAccess::Public {
                continue;
            }
            check_wrong_credentials(admin).await;
            check_review_link(admin).await;
            // Listing the workflows would start the current executable, which here is this test.
            if !matches!(route.path, "/api/workflows" | "/api/unknown") {
                check_token_and_roles(admin, &token).await;
            }
        }
    }
}
