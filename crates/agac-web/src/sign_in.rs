//! Authenticates requests, and holds the routes that sign people in and out. A person gets a
//! session by a one-time link or by a password. A program sends a bearer token with each request.

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect};
use serde::Deserialize;
use serde_json::json;

use crate::assets::SIGN_IN_HTML;
use crate::chat::Caller;
use crate::login_sessions::{SESSION_LIFETIME, SessionOwner, SignInGrant};
use crate::mutex::locked;
use crate::request::RouteRequest;
use crate::response::{RouteError, RouteResult, empty_response, file_response, json_response};
use crate::review_grant::REVIEWER_NAME;
use crate::server::WebServer;

/// The audit log's name for someone who could not be identified.
const UNKNOWN_ACTOR: &str = "unknown";

/// Returns the user whom a request's cookie identifies, or else its bearer token.
pub(crate) fn authenticate(server: &WebServer, headers: &HeaderMap) -> Result<Option<Caller>> {
    let accounts = server.user_settings.accounts();
    if let Some(user) = server.sessions.user(headers, &accounts)? {
        return Ok(Some(user));
    }
    let Some(token) = bearer_token(headers) else { return Ok(None) };
    let owner = accounts.find_by_token(token)?;
    Ok(owner.map(|(name, role)| Caller { name, role, is_local: false, is_remote: true }))
}

/// Returns a request's bearer token. Other schemes are ignored, since a proxy in front of the
/// server may use them for itself.
fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") { Some(token.trim()) } else { None }
}

/// Answers someone who has not signed in: with the form if they asked for a page, else an error.
pub(crate) fn reject_unauthenticated(
    server: &WebServer,
    path: &str,
    headers: &HeaderMap,
) -> RouteResult {
    if matches!(path, "/" | "/agent-settings") {
        return sign_in_form(server, StatusCode::UNAUTHORIZED, "");
    }
    if bearer_token(headers).is_none() {
        return Err(RouteError::unauthorized());
    }
    audit_failure(server, UNKNOWN_ACTOR, "token");
    Err(RouteError::new(StatusCode::UNAUTHORIZED, "the token is wrong, or has been revoked"))
}

#[derive(Deserialize)]
struct SignInLinkQuery {
    #[serde(default)]
    token: String,
}

pub(crate) fn by_link(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let SignInLinkQuery { token } = request.query()?;
    match server.sessions.redeem_link_token(&token) {
        Some(SignInGrant::Admin) => {
            let Caller { name, role, .. } = Caller::local();
            complete_sign_in(server, SessionOwner::User { name, role, password_hash: None })
        }
        Some(SignInGrant::Review(grant)) => {
            // A browser has only one session, so keep the grants from earlier review links.
            let mut grants = request.review_grants.clone();
            grants.push(grant);
            complete_sign_in(server, SessionOwner::Reviewer(grants))
        }
        // Someone who is signed in already may open a used link again.
        None if request.actor().is_ok() => Ok(Redirect::to("/").into_response()),
        None => {
            audit_failure(server, UNKNOWN_ACTOR, "link");
            let notice = "That link has been used, or is not this server's.";
            sign_in_form(server, StatusCode::UNAUTHORIZED, notice)
        }
    }
}

pub(crate) fn by_password(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let name = form_field(&request.body, "name")?.trim().to_owned();
    let password = form_field(&request.body, "password")?;
    // The lock is held to the end, so that passwords are hashed one at a time.
    let mut wrong_passwords = locked(&server.sign_in_limits.wrong_passwords);
    if !wrong_passwords.allows_attempt(&name) {
        return sign_in_form(
            server,
            StatusCode::TOO_MANY_REQUESTS,
            "Too many tries. Wait a minute.",
        );
    }
    let accounts = server.user_settings.accounts();
    if let Some(account) = accounts.verify_password(&name, &password)? {
        let password_hash = Some(account.password_hash);
        let owner = SessionOwner::User { name, role: account.role, password_hash };
        return complete_sign_in(server, owner);
    }
    wrong_passwords.record(&name);
    // A name without an account is not logged: it may be a password typed into the wrong field.
    let actor = if accounts.load_all()?.contains_key(&name) { &name } else { UNKNOWN_ACTOR };
    audit_failure(server, actor, "password");
    sign_in_form(server, StatusCode::UNAUTHORIZED, "The name or the password is wrong.")
}

/// Returns a field of a URL-encoded form, or an empty string if it is missing.
fn form_field(body: &[u8], field: &str) -> Result<String, RouteError> {
    // This URL serves only to decode the form, which is written like a query.
    let mut url = reqwest::Url::parse("form:/").map_err(RouteError::bad_request)?;
    url.set_query(std::str::from_utf8(body).ok());
    let found = url.query_pairs().find(|(name, _)| name == field);
    Ok(found.map(|(_, value)| value.into_owned()).unwrap_or_default())
}

pub(crate) fn current_user(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    json_response(json!({
        "name": request.actor()?,
        "role": request.user.as_ref().map(|user| user.role),
        "project": server.api.context().root().file_name().unwrap_or_default().to_string_lossy(),
        "reviews": request.review_grants,
    }))
}

pub(crate) fn sign_out(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    server.sessions.end_session(&request.headers);
    empty_response()
}

/// Starts a session, and redirects to the page with its cookie.
fn complete_sign_in(server: &WebServer, owner: SessionOwner) -> RouteResult {
    let (name, method) = match &owner {
        SessionOwner::User { name, password_hash: Some(_), .. } => (name.as_str(), "password"),
        SessionOwner::User { name, .. } => (name.as_str(), "link"),
        SessionOwner::Reviewer(_) => (REVIEWER_NAME, "link"),
    };
    audit(server, name, "signed_in", method);
    let secure = if server.origins.primary().starts_with("https:") { "; Secure" } else { "" };
    let max_age = SESSION_LIFETIME.as_secs();
    let cookie = server.sessions.create_session(owner)?;
    let cookie = format!("{cookie}; Path=/; HttpOnly; SameSite=Strict; Max-Age={max_age}{secure}");
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response())
}

/// Responds with the sign-in page, which hides its form if there are no accounts. `notice` is not
/// escaped, so it must never be a user's text.
fn sign_in_form(server: &WebServer, status: StatusCode, notice: &'static str) -> RouteResult {
    let hidden = if server.user_settings.accounts().load_all()?.is_empty() { "hidden" } else { "" };
    let page = SIGN_IN_HTML.replace("NOTICE", notice).replace("HIDDEN", hidden);
    Ok((status, file_response(".html", page)).into_response())
}

/// Writes a failed sign-in to the audit log, unless too many have been logged recently.
fn audit_failure(server: &WebServer, actor: &str, method: &'static str) {
    let mut audited = locked(&server.sign_in_limits.audited_failures);
    if audited.try_record(method) {
        audit(server, actor, "sign_in_failed", method);
    }
}

/// Writes to the audit log. A failure only warns, since the page must work without a home folder
/// that can be written to.
fn audit(server: &WebServer, actor: &str, event: &str, method: &str) {
    if let Err(error) = server.user_settings.audit(actor, event, json!({"by": method})) {
        let _ =
            writeln!(std::io::stderr(), "warning: a sign-in is not in the audit log: {error:#}");
    }
}
