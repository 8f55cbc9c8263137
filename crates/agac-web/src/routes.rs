//! Every route, with who may use it. Names and ids are looked up or checked, never trusted.

use std::sync::Arc;

use axum::http::Method;

use super::api::{chat, library, records, reviews, runs, settings};
use super::reply::{RouteRequest, RouteResult};
use super::{WebServer, assets, catalog, gate, signin};
use agac_agent::user_settings::UserRole::{self, Admin, Operator, Viewer};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RouteAccess {
    Public,
    /// Any user, signed in or by a token. No other route takes a token.
    UserOrToken,
    MinRole(UserRole),
    /// Any session, also one that a review's link began. Such a route gives nothing of any run.
    AnySession,
    /// That role, or the link of the review that the query names.
    MinRoleOrReviewLink(UserRole),
}

pub(super) struct WebRoute {
    method: Method,
    /// One that ends in `*` takes all that starts like it, and `{id}` takes one segment.
    path: &'static str,
    pub(super) access: RouteAccess,
    pub(super) handler: RouteHandler,
}

type RouteHandler = fn(&Arc<WebServer>, &RouteRequest) -> RouteResult;

const fn get(path: &'static str, access: RouteAccess, answer: RouteHandler) -> WebRoute {
    WebRoute { method: Method::GET, path, access, handler: answer }
}

const fn post(path: &'static str, access: RouteAccess, answer: RouteHandler) -> WebRoute {
    WebRoute { method: Method::POST, path, access, handler: answer }
}

pub(super) static ROUTES: &[WebRoute] = &[
    get("/signin", RouteAccess::Public, signin::by_link),
    post("/signin", RouteAccess::Public, signin::by_password),
    get("/assets/style.css", RouteAccess::Public, assets::serve_file),
    get("/assets/icon.svg", RouteAccess::Public, assets::serve_file),
    get("/", RouteAccess::AnySession, assets::serve_index),
    get("/assets/*", RouteAccess::AnySession, assets::serve_file),
    get("/api/me", RouteAccess::AnySession, signin::current_user),
    post("/api/signout", RouteAccess::AnySession, signin::sign_out),
    get("/api/workflows", RouteAccess::UserOrToken, catalog::list_workflows),
    get("/api/runs", RouteAccess::MinRole(Viewer), runs::list),
    get("/api/run", RouteAccess::MinRole(Viewer), runs::overview),
    post("/api/run/command", RouteAccess::MinRole(Operator), runs::launch_command),
    post("/api/run/cancel", RouteAccess::MinRole(Operator), runs::cancel),
    get("/api/run/records", RouteAccess::MinRole(Viewer), records::list),
    get("/api/run/lineage", RouteAccess::MinRole(Viewer), records::lineage),
    get("/api/run/changes", RouteAccess::MinRole(Viewer), records::changes),
    get("/api/run/review", RouteAccess::MinRoleOrReviewLink(Viewer), reviews::list),
    post("/api/run/review/decide", RouteAccess::MinRoleOrReviewLink(Operator), reviews::decide),
    post("/api/run/review/finish", RouteAccess::MinRoleOrReviewLink(Operator), reviews::finish),
    get("/api/assistant", RouteAccess::MinRole(Viewer), chat::message_options),
    get("/api/assistant/sessions", RouteAccess::UserOrToken, chat::list),
    post("/api/assistant/sessions", RouteAccess::UserOrToken, chat::open),
    get("/api/assistant/sessions/{id}", RouteAccess::UserOrToken, chat::read),
    get("/api/assistant/sessions/{id}/events", RouteAccess::UserOrToken, chat::stream_events),
    post("/api/assistant/sessions/{id}/messages", RouteAccess::UserOrToken, chat::send),
    post("/api/assistant/sessions/{id}/respond", RouteAccess::UserOrToken, chat::respond),
    post("/api/assistant/sessions/{id}/cancel", RouteAccess::UserOrToken, chat::cancel),
    post("/api/assistant/sessions/{id}/delete", RouteAccess::UserOrToken, chat::delete),
    get("/agent-settings", RouteAccess::MinRole(Admin), assets::serve_index),
    get("/api/settings", RouteAccess::MinRole(Admin), settings::read),
    post("/api/settings/config", RouteAccess::MinRole(Admin), settings::update_config),
    post("/api/settings/judge", RouteAccess::MinRole(Admin), settings::test_bash_policy),
    post("/api/settings/model", RouteAccess::MinRole(Admin), settings::put_model),
    post("/api/settings/model/remove", RouteAccess::MinRole(Admin), settings::remove_model),
    post("/api/settings/node", RouteAccess::MinRole(Admin), settings::put_node),
    post("/api/settings/node/remove", RouteAccess::MinRole(Admin), settings::remove_node),
    post("/api/settings/user", RouteAccess::MinRole(Admin), settings::put_user),
    post("/api/settings/user/remove", RouteAccess::MinRole(Admin), settings::remove_user),
    post("/api/settings/token", RouteAccess::MinRole(Admin), settings::add_token),
    post("/api/settings/token/remove", RouteAccess::MinRole(Admin), settings::remove_token),
    get("/api/settings/library", RouteAccess::MinRole(Admin), library::read),
    post("/api/settings/library", RouteAccess::MinRole(Admin), library::write),
    post("/api/settings/library/remove", RouteAccess::MinRole(Admin), library::remove),
    post("/api/settings/skill", RouteAccess::MinRole(Admin), library::set_skill_enabled),
];

impl WebRoute {
    /// Gives what stands for `{id}`, which is empty if the route has none.
    pub(super) fn match_request<'a>(&self, method: &Method, path: &'a str) -> Option<&'a str> {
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
pub(super) fn router(server: Arc<WebServer>) -> axum::Router {
    axum::Router::new().fallback(gate::handle_request).with_state(server)
}

#[cfg(test)]
mod tests {
    use axum::extract::{Request, State};

    use super::*;
    use agac_agent::user_settings::UserSettings;

    const HOST: &str = "127.0.0.1:7";
    const ORIGIN: &str = "http://127.0.0.1:7";

    #[derive(Clone, Copy)]
    struct Try<'a> {
        server: &'a Arc<WebServer>,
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
            let response = gate::handle_request(State(self.server.clone()), request).await;
            assert!(response.headers().contains_key("content-security-policy"));
            assert!(!response.headers().contains_key("access-control-allow-origin"));
            response.status().as_u16()
        }
    }

    /// The least role, as the docs give it.
    fn least_role(route: &WebRoute) -> UserRole {
        match route.path {
            path if path.contains("settings") => Admin,
            path if path.starts_with("/api/run") && route.method == Method::POST => Operator,
            _ => Viewer,
        }
    }

    #[tokio::test]
    async fn every_route_checks_the_host_the_origin_the_session_the_role_and_the_size() {
        let root = tempfile::tempdir().unwrap();
        let home = UserSettings::from_dir(&root.path().join("home"));
        home.update_config("test", |config| {
            config.enabled = true;
            Ok(())
        })
        .unwrap();
        home.accounts().add("test", "robot", Admin, "twelve letters").unwrap();
        let token = format!("Bearer {}", home.accounts().add_token("test", "robot").unwrap());
        let server = &WebServer::new(
            agac_engine::context::ProjectContext::new(
                agac_workflow::config::ProjectLocation::discover(root.path(), None),
            ),
            home,
            HOST.parse().unwrap(),
            None,
        );
        let open: Vec<_> =
            ROUTES.iter().filter(|it| it.access == RouteAccess::Public).map(|it| it.path).collect();
        assert_eq!(open, ["/signin", "/signin", "/assets/style.css", "/assets/icon.svg"]);

        let unknown = get("/api/unknown", RouteAccess::MinRole(Viewer), signin::current_user);
        for route in ROUTES.iter().chain([&unknown]) {
            let (method, path) = (&route.method, &*route.path.replace("{id}", "one"));
            let cookie = server.sessions.test_cookie(Admin);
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
            if route.access == RouteAccess::Public {
                continue;
            }
            for proof in [("cookie", "agac_7=guess"), ("authorization", "Bearer guess")] {
                assert_eq!(Try { proof, ..admin }.status().await, 401, "{path}");
            }
            let cookie = server.sessions.test_reviewer_cookie("flow", "check");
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
            for role in [Viewer, Operator, UserRole::Developer, Admin] {
                let cookie = server.sessions.test_cookie(role);
                let status = Try { proof: ("cookie", &cookie), ..admin }.status().await;
                assert_eq!(status == 403, role < least_role(route), "{path} {role:?}");
            }
        }
    }
}
