//! Every route, with who may use it. Names and ids travel in the query, and are only looked up.

use std::sync::Arc;

use axum::http::Method;

use super::api::{records, reviews, runs};
use super::reply::{Asked, Reply};
use super::{Server, assets, catalog, gate, signin};
use crate::home::Role::{self, Operator, Viewer};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Open,
    For(Role),
}

pub(super) struct Route {
    method: Method,
    /// One that ends in `*` takes all that starts like it.
    path: &'static str,
    pub(super) access: Access,
    pub(super) answer: Answer,
}

type Answer = fn(&Arc<Server>, &Asked) -> Reply;

const fn get(path: &'static str, access: Access, answer: Answer) -> Route {
    Route { method: Method::GET, path, access, answer }
}

const fn post(path: &'static str, access: Access, answer: Answer) -> Route {
    Route { method: Method::POST, path, access, answer }
}

pub(super) static ROUTES: [Route; 19] = [
    get("/signin", Access::Open, signin::by_link),
    post("/signin", Access::Open, signin::by_password),
    get("/assets/style.css", Access::Open, assets::file),
    get("/assets/icon.svg", Access::Open, assets::file),
    get("/", Access::For(Viewer), assets::page),
    get("/assets/*", Access::For(Viewer), assets::file),
    get("/api/me", Access::For(Viewer), signin::me),
    post("/api/signout", Access::For(Viewer), signin::sign_out),
    get("/api/workflows", Access::For(Viewer), catalog::answer),
    get("/api/runs", Access::For(Viewer), runs::list),
    get("/api/run", Access::For(Viewer), runs::overview),
    post("/api/run/command", Access::For(Operator), runs::command),
    post("/api/run/cancel", Access::For(Operator), runs::cancel),
    get("/api/run/records", Access::For(Viewer), records::page),
    get("/api/run/lineage", Access::For(Viewer), records::lineage),
    get("/api/run/changes", Access::For(Viewer), records::changes),
    get("/api/run/review", Access::For(Viewer), reviews::page),
    post("/api/run/review/decide", Access::For(Operator), reviews::decide),
    post("/api/run/review/finish", Access::For(Operator), reviews::finish),
];

impl Route {
    pub(super) fn takes(&self, method: &Method, path: &str) -> bool {
        let fits = self.path.strip_suffix('*').map_or(self.path == path, |it| path.starts_with(it));
        fits && self.method == method
    }
}

/// The gate is the only handler, so no route can be reached around it.
pub(super) fn router(server: Arc<Server>) -> axum::Router {
    axum::Router::new().fallback(gate::enter).with_state(server)
}

#[cfg(test)]
mod tests {
    use axum::extract::{Request, State};
    use axum::http::StatusCode;

    use super::*;

    #[tokio::test]
    async fn every_route_checks_the_host_the_origin_the_session_the_role_and_the_size() {
        let root = tempfile::tempdir().unwrap();
        let server = Server::new((root.path().into(), None), ([127, 0, 0, 1], 7).into(), None);
        let (host, origin) = ("127.0.0.1:7", "http://127.0.0.1:7");
        let open: Vec<_> =
            ROUTES.iter().filter(|it| it.access == Access::Open).map(|it| it.path).collect();
        assert_eq!(open, ["/signin", "/signin", "/assets/style.css", "/assets/icon.svg"]);
        let unknown = get("/api/unknown", Access::For(Viewer), signin::me);
        for route in ROUTES.iter().chain([&unknown]) {
            let ask = async |host: &str, origin: &str, role: Option<Role>, size: usize| {
                let cookie =
                    role.map_or("agac_7=guess".into(), |role| server.sessions.sample(role));
                let request = Request::builder().method(&route.method).uri(route.path);
                let request =
                    request.header("host", host).header("origin", origin).header("cookie", cookie);
                let request = request.body(vec![b' '; size].into()).unwrap();
                let response = gate::enter(State(server.clone()), request).await;
                assert!(response.headers().contains_key("content-security-policy"));
                assert!(!response.headers().contains_key("access-control-allow-origin"));
                response.status()
            };
            let (admin, path) = (Some(Role::Admin), route.path);
            assert_eq!(
                ask("rebound.test:7", origin, admin, 0).await,
                StatusCode::FORBIDDEN,
                "{path}"
            );
            if route.access != Access::Open {
                assert_eq!(ask(host, origin, None, 0).await, StatusCode::UNAUTHORIZED, "{path}");
            }
            if route.method == Method::GET {
                assert!(route.access != Access::For(Operator), "{path} must not change anything");
                continue;
            }
            for foreign in
                ["", "null", "http://127.0.0.1:8", "https://127.0.0.1:7", "http://localhost:7"]
            {
                assert_eq!(ask(host, foreign, admin, 0).await, StatusCode::FORBIDDEN, "{path}");
            }
            assert_eq!(
                ask(host, origin, admin, 2 << 20).await,
                StatusCode::PAYLOAD_TOO_LARGE,
                "{path}"
            );
            if path.starts_with("/api/run") {
                assert_eq!(
                    ask(host, origin, Some(Viewer), 0).await,
                    StatusCode::FORBIDDEN,
                    "{path}"
                );
                assert_eq!(
                    ask(host, origin, Some(Operator), 0).await,
                    StatusCode::BAD_REQUEST,
                    "{path}"
                );
            }
        }
    }
}
