//! The table of all routes, with who may use each. `dispatch.rs` enforces that access. Handlers look
//! up or validate the names and ids in a request, and never trust them.

use std::sync::Arc;

use agac_agent::user_settings::UserRole::{self, Admin, Operator, Viewer};
use axum::http::Method;

use self::RouteAccess::{AnySession, MinRole, MinRoleOrReviewLink, Public, UserOrToken};
use crate::api::{
    changes, chat, library, lineage, records, reviews, run_control, run_list, run_overview,
    settings,
};
use crate::request::RouteRequest;
use crate::response::RouteResult;
use crate::server::WebServer;
use crate::{assets, catalog, sign_in};

/// Who may use a route.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RouteAccess {
    Public,
    /// Any user who has signed in or sent a token. No other route accepts a token.
    UserOrToken,
    /// A user who has signed in, with at least this role.
    MinRole(UserRole),
    /// Any browser session, even one that a review's one-time link started. Such a route must not
    /// expose any run's data.
    AnySession,
    /// A user with at least this role, or someone who has used the link of the review that the
    /// query names.
    MinRoleOrReviewLink(UserRole),
}

pub(crate) struct WebRoute {
    pub(crate) method: Method,
    /// The pattern of the path, in which a final `*` matches anything, and `{id}` one segment.
    pub(crate) path: &'static str,
    pub(crate) access: RouteAccess,
    pub(crate) handler: RouteHandler,
}

type RouteHandler = fn(&Arc<WebServer>, &RouteRequest) -> RouteResult;

const fn get(path: &'static str, access: RouteAccess, handler: RouteHandler) -> WebRoute {
    WebRoute { method: Method::GET, path, access, handler }
}

const fn post(path: &'static str, access: RouteAccess, handler: RouteHandler) -> WebRoute {
    WebRoute { method: Method::POST, path, access, handler }
}

/// The first route that matches a request takes it.
pub(crate) static ROUTES: &[WebRoute] = &[
    get("/signin", Public, sign_in::by_link),
    post("/signin", Public, sign_in::by_password),
    get("/assets/style.css", Public, assets::serve_file),
    get("/assets/icon.svg", Public, assets::serve_file),
    get("/assets/signin.js", Public, assets::serve_file),
    get("/", AnySession, assets::serve_index),
    get("/assets/*", AnySession, assets::serve_file),
    get("/api/me", AnySession, sign_in::current_user),
    post("/api/signout", AnySession, sign_in::sign_out),
    get("/api/workflows", UserOrToken, catalog::list_workflows),
    get("/api/files", MinRole(Viewer), catalog::files_version),
    get("/api/runs", MinRole(Viewer), run_list::list),
    get("/api/run", MinRole(Viewer), run_overview::overview),
    post("/api/run/command", MinRole(Operator), run_control::launch_command),
    post("/api/run/cancel", MinRole(Operator), run_control::cancel),
    get("/api/run/records", MinRole(Viewer), records::list),
    get("/api/run/lineage", MinRole(Viewer), lineage::read),
    get("/api/run/members", MinRole(Viewer), lineage::list_members),
    get("/api/run/changes", MinRole(Viewer), changes::list),
    get("/api/run/review", MinRoleOrReviewLink(Viewer), reviews::list),
    post("/api/run/review/decide", MinRoleOrReviewLink(Operator), reviews::decide),
    post("/api/run/review/undo", MinRoleOrReviewLink(Operator), reviews::undo),
    post("/api/run/review/finish", MinRoleOrReviewLink(Operator), reviews::finish),
    get("/api/assistant", MinRole(Viewer), chat::message_options),
    get("/api/assistant/sessions", UserOrToken, chat::list),
    post("/api/assistant/sessions", UserOrToken, chat::open),
    get("/api/assistant/sessions/{id}", UserOrToken, chat::read),
    get("/api/assistant/sessions/{id}/events", UserOrToken, chat::stream_events),
    post("/api/assistant/sessions/{id}/messages", UserOrToken, chat::send),
    post("/api/assistant/sessions/{id}/respond", UserOrToken, chat::respond),
    post("/api/assistant/sessions/{id}/safe-mode", UserOrToken, chat::turn_on_safe_mode),
    post("/api/assistant/sessions/{id}/cancel", UserOrToken, chat::cancel),
    post("/api/assistant/sessions/{id}/delete", UserOrToken, chat::delete),
    get("/agent-settings", MinRole(Admin), assets::serve_index),
    get("/api/settings", MinRole(Admin), settings::read),
    post("/api/settings/config", MinRole(Admin), settings::update_config),
    post("/api/settings/judge", MinRole(Admin), settings::test_bash_policy),
    post("/api/settings/model", MinRole(Admin), settings::put_model),
    post("/api/settings/model/remove", MinRole(Admin), settings::remove_model),
    post("/api/settings/node", MinRole(Admin), settings::put_node),
    post("/api/settings/node/remove", MinRole(Admin), settings::remove_node),
    post("/api/settings/user", MinRole(Admin), settings::put_user),
    post("/api/settings/user/remove", MinRole(Admin), settings::remove_user),
    post("/api/settings/token", MinRole(Admin), settings::add_token),
    post("/api/settings/token/remove", MinRole(Admin), settings::remove_token),
    get("/api/settings/library", MinRole(Admin), library::read),
    post("/api/settings/library", MinRole(Admin), library::write),
    post("/api/settings/library/remove", MinRole(Admin), library::remove),
    post("/api/settings/skill", MinRole(Admin), library::set_skill_enabled),
];

/// Returns the route for a request, with the segment of `path` that matched its `{id}`.
pub(crate) fn find_route<'a>(
    method: &Method,
    path: &'a str,
) -> Option<(&'static WebRoute, &'a str)> {
    ROUTES
        .iter()
        .filter(|route| route.method == method)
        .find_map(|route| Some((route, match_path(route.path, path)?)))
}

/// If `path` matches `pattern`, returns the segment for `{id}`, or an empty string if there is none.
fn match_path<'a>(pattern: &str, path: &'a str) -> Option<&'a str> {
    if let Some((before, after)) = pattern.split_once("{id}") {
        return path.strip_prefix(before)?.strip_suffix(after).filter(|id| !id.contains('/'));
    }
    let is_match = match pattern.strip_suffix('*') {
        Some(prefix) => path.starts_with(prefix),
        None => path == pattern,
    };
    if is_match { Some("") } else { None }
}
