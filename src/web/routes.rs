//! Every route, with who may use it. Names and ids are looked up or checked, never trusted.

use std::sync::Arc;

use axum::http::Method;

use super::api::{chat, library, records, reviews, runs, settings};
use super::reply::{Asked, Reply};
use super::{Server, assets, catalog, gate, signin};
use crate::home::Role::{self, Admin, Operator, Viewer};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    Open,
    /// Any user, signed in or by a token. No other route takes a token.
    Programs,
    For(Role),
    /// Any session, also one that a review's link began. Such a route gives nothing of any run.
    AnySession,
    /// That role, or the link of the review that the query names.
    Review(Role),
}

pub(super) struct Route {
    method: Method,
    /// One that ends in `*` takes all that starts like it, and `{id}` takes one segment.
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

pub(super) static ROUTES: &[Route] = &[
    get("/signin", Access::Open, signin::by_link),
    post("/signin", Access::Open, signin::by_password),
    get("/assets/style.css", Access::Open, assets::file),
    get("/assets/icon.svg", Access::Open, assets::file),
    get("/", Access::AnySession, assets::page),
    get("/assets/*", Access::AnySession, assets::file),
    get("/api/me", Access::AnySession, signin::me),
    post("/api/signout", Access::AnySession, signin::sign_out),
    get("/api/workflows", Access::Programs, catalog::answer),
    get("/api/runs", Access::For(Viewer), runs::list),
    get("/api/run", Access::For(Viewer), runs::overview),
    post("/api/run/command", Access::For(Operator), runs::command),
    post("/api/run/cancel", Access::For(Operator), runs::cancel),
    get("/api/run/records", Access::For(Viewer), records::page),
    get("/api/run/lineage", Access::For(Viewer), records::lineage),
    get("/api/run/changes", Access::For(Viewer), records::changes),
    get("/api/run/review", Access::Review(Viewer), reviews::page),
    post("/api/run/review/decide", Access::Review(Operator), reviews::decide),
    post("/api/run/review/finish", Access::Review(Operator), reviews::finish),
    get("/api/assistant", Access::For(Viewer), chat::offer),
    get("/api/assistant/sessions", Access::Programs, chat::list),
    post("/api/assistant/sessions", Access::Programs, chat::open),
    get("/api/assistant/sessions/{id}", Access::Programs, chat::read),
    get("/api/assistant/sessions/{id}/events", Access::Programs, chat::events),
    post("/api/assistant/sessions/{id}/messages", Access::Programs, chat::send),
    post("/api/assistant/sessions/{id}/respond", Access::Programs, chat::respond),
    post("/api/assistant/sessions/{id}/cancel", Access::Programs, chat::cancel),
    post("/api/assistant/sessions/{id}/delete", Access::Programs, chat::delete),
    get("/agent-settings", Access::For(Admin), assets::page),
    get("/api/settings", Access::For(Admin), settings::all),
    post("/api/settings/config", Access::For(Admin), settings::configure),
    post("/api/settings/judge", Access::For(Admin), settings::judge),
    post("/api/settings/model", Access::For(Admin), settings::put_model),
    post("/api/settings/model/remove", Access::For(Admin), settings::remove_model),
    post("/api/settings/node", Access::For(Admin), settings::put_node),
    post("/api/settings/node/remove", Access::For(Admin), settings::remove_node),
    post("/api/settings/user", Access::For(Admin), settings::put_user),
    post("/api/settings/user/remove", Access::For(Admin), settings::remove_user),
    post("/api/settings/token", Access::For(Admin), settings::add_token),
    post("/api/settings/token/remove", Access::For(Admin), settings::remove_token),
    get("/api/settings/library", Access::For(Admin), library::read),
    post("/api/settings/library", Access::For(Admin), library::write),
    post("/api/settings/library/remove", Access::For(Admin), library::remove),
    post("/api/settings/skill", Access::For(Admin), library::switch_skill),
];

impl Route {
    /// Gives what stands for `{id}`, which is empty if the route has none.
    pub(super) fn takes<'a>(&self, method: &Method, path: &'a str) -> Option<&'a str> {
        if self.method != method {
            return None;
        } else if let Some((before, after)) = self.path.split_once("{id}") {
            return path.strip_prefix(before)?.strip_suffix(after).filter(|id| !id.contains('/'));
        }
        let fits = self.path.strip_suffix('*').map_or(self.path == path, |it| path.starts_with(it));
        fits.then_some("")
    }
}

/// The gate is the only handler, so no route can be reached around it.
pub(super) fn router(server: Arc<Server>) -> axum::Router {
    axum::Router::new().fallback(gate::enter).with_state(server)
}

#[cfg(test)]
mod tests {
    use axum::extract::{Request, State};

    use super::*;
    use crate::home::Home;

    const HOST: &str = "127.0.0.1:7";
    const ORIGIN: &str = "http://127.0.0.1:7";

    #[derive(Clone, Copy)]
    struct Try<'a> {
        server: &'a Arc<Server>,
        method: &'a Method,
        path: &'a str,
        host: &'a str,
        origin: &'a str,
        /// A header that says who asks.
        proof: (&'a str, &'a str),
        size: usize,
    }

    impl Try<'_> {
        async fn status(self) -> u16 {
            let request = Request::builder().method(self.method).uri(self.path);
            let request = request.header("host", self.host).header("origin", self.origin);
            let request = request.header(self.proof.0, self.proof.1);
            let request = request.body(vec![b' '; self.size].into()).unwrap();
            let response = gate::enter(State(self.server.clone()), request).await;
            assert!(response.headers().contains_key("content-security-policy"));
            assert!(!response.headers().contains_key("access-control-allow-origin"));
            response.status().as_u16()
        }
    }

    /// The least role, as the docs give it.
    fn least_role(route: &Route) -> Role {
        match route.path {
            path if path.contains("settings") => Admin,
            path if path.starts_with("/api/run") && route.method == Method::POST => Operator,
            _ => Viewer,
        }
    }

    #[tokio::test]
    async fn every_route_checks_the_host_the_origin_the_session_the_role_and_the_size() {
        let root = tempfile::tempdir().unwrap();
        let home = Home::at(&root.path().join("home"));
        home.change_config("test", |config| {
            config.enabled = true;
            Ok(())
        })
        .unwrap();
        home.accounts().add("test", "robot", Admin, "twelve letters").unwrap();
        let token = format!("Bearer {}", home.accounts().add_token("test", "robot").unwrap());
        let server = &Server::new(
            crate::context::ProjectContext::new(crate::config::ProjectLocation::discover(
                root.path(),
                None,
            )),
            home,
            HOST.parse().unwrap(),
            None,
        );
        let open: Vec<_> =
            ROUTES.iter().filter(|it| it.access == Access::Open).map(|it| it.path).collect();
        assert_eq!(open, ["/signin", "/signin", "/assets/style.css", "/assets/icon.svg"]);

        let unknown = get("/api/unknown", Access::For(Viewer), signin::me);
        for route in ROUTES.iter().chain([&unknown]) {
            let (method, path) = (&route.method, &*route.path.replace("{id}", "one"));
            let cookie = server.sessions.sample(Admin);
            let proof = ("cookie", &*cookie);
            let admin = Try { server, method, path, host: HOST, origin: ORIGIN, proof, size: 0 };
            assert_eq!(Try { host: "rebound.test:7", ..admin }.status().await, 403, "{path}");
            if method == Method::POST {
                let foreign = ["http://127.0.0.1:8", "https://127.0.0.1:7", "http://localhost:7"];
                for origin in foreign.into_iter().chain(["", "null"]) {
                    assert_eq!(Try { origin, ..admin }.status().await, 403, "{path}");
                }
                assert_eq!(Try { size: 2 << 20, ..admin }.status().await, 413, "{path}");
                if !ROUTES.iter().any(|it| it.path == route.path && it.method == Method::GET) {
                    assert_eq!(Try { method: &Method::GET, ..admin }.status().await, 404, "{path}");
                }
            }
            if route.access == Access::Open {
                continue;
            }
            for proof in [("cookie", "agac_7=guess"), ("authorization", "Bearer guess")] {
                assert_eq!(Try { proof, ..admin }.status().await, 401, "{path}");
            }
            let cookie = server.sessions.sample_reviewer("flow", "check");
            let reviewer = Try { proof: ("cookie", &cookie), ..admin };
            let is_frame = matches!(path, "/" | "/assets/*" | "/api/me" | "/api/signout");
            for query in
                ["run=flow&action=other", "run=other&action=check", "run=flow&action=check"]
            {
                if path == "/api/signout" {
                    continue;
                }
                let is_own =
                    path.starts_with("/api/run/review") && query == "run=flow&action=check";
                let status = Try { path: &format!("{path}?{query}"), ..reviewer }.status().await;
                assert_eq!(status != 403, is_frame || is_own, "{path}?{query}");
            }
            // The first would start the binary, which here is this test.
            if matches!(path, "/api/workflows" | "/api/unknown") {
                continue;
            }
            let status = Try { proof: ("authorization", &token), ..admin }.status().await;
            assert_eq!(status != 403, path.starts_with("/api/assistant/sessions"), "{path}");
            for role in [Viewer, Operator, Role::Developer, Admin] {
                let cookie = server.sessions.sample(role);
                let status = Try { proof: ("cookie", &cookie), ..admin }.status().await;
                assert_eq!(status == 403, role < least_role(route), "{path} {role:?}");
            }
        }
    }
}
