//! Who is asking: sessions, the two ways to get one, and programs' tokens.
//! Only hashes of the sessions' cookies are kept, in memory.

use std::collections::{HashMap, VecDeque};
use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect};
use serde::Deserialize;
use serde_json::{Value, json};

use super::reply::{RouteError, RouteRequest, RouteResult, file_response, json_response};
use super::reviewer::{REVIEWER_NAME, ReviewGrant};
use super::{WebServer, locked};
use crate::chat::Caller;
use agac_agent::user_settings::{UserAccounts, UserRole};
use agac_base::digest::{Digest, DigestBuilder};

const SESSION_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
const RATE_LIMIT_WINDOW: Duration = Duration::from_secs(60);
/// Wrong passwords in one window, for one name and for all together.
const MAX_FAILED_ATTEMPTS: [usize; 2] = [5, 60];
/// Audited failures of each kind in one window, so that a stranger cannot flush the log.
const MAX_AUDITED_FAILURES: usize = 60;

/// Whose a session is.
#[derive(Clone)]
enum SessionOwner {
    User {
        name: String,
        role: UserRole,
        /// The account's hash at signing in. The local admin has no account.
        password_hash: Option<String>,
    },
    /// Someone who has used the links of these reviews, and has no role.
    Reviewer(Vec<ReviewGrant>),
}

struct LoginSession {
    owner: SessionOwner,
    started_at: Instant,
}

/// What a link that has not been used yet gives.
pub(super) enum SignInGrant {
    Admin,
    Review(ReviewGrant),
}

pub(super) struct LoginSessions {
    /// Browsers share cookies between the ports of a host.
    cookie_name: String,
    unused_links: Mutex<HashMap<Digest, SignInGrant>>,
    active: Mutex<HashMap<Digest, LoginSession>>,
    failed_attempts: Mutex<VecDeque<(Instant, Digest)>>,
    audited_failures: Mutex<VecDeque<(Instant, &'static str)>>,
}

fn hash(text: &str) -> Digest {
    DigestBuilder::new().add_part(text).finish()
}

fn random_token() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes)
        .map_err(|error| anyhow!("there is no source of randomness: {error}"))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

impl LoginSessions {
    pub(super) fn new(port: u16) -> Self {
        let (invitations, open, tries, noted) = Default::default();
        Self {
            cookie_name: format!("agac_{port}"),
            unused_links: invitations,
            active: open,
            failed_attempts: tries,
            audited_failures: noted,
        }
    }

    pub(super) fn issue_link_token(&self, invitation: SignInGrant) -> Result<String> {
        let token = random_token()?;
        locked(&self.unused_links).insert(hash(&token), invitation);
        Ok(token)
    }

    fn session_key(&self, headers: &HeaderMap) -> Option<Digest> {
        let cookies = headers.get_all(header::COOKIE).iter().filter_map(|it| it.to_str().ok());
        let mut pairs =
            cookies.flat_map(|it| it.split(';')).filter_map(|it| it.trim().split_once('='));
        pairs.find(|(name, _)| *name == self.cookie_name).map(|(_, token)| hash(token))
    }

    fn owner(&self, headers: &HeaderMap) -> Option<SessionOwner> {
        let open = locked(&self.active);
        let session = open.get(&self.session_key(headers)?)?;
        (session.started_at.elapsed() < SESSION_LIFETIME).then(|| session.owner.clone())
    }

    /// Removing an account or changing its password ends its sessions.
    fn user(&self, headers: &HeaderMap, accounts: &UserAccounts) -> Result<Option<Caller>> {
        let Some(SessionOwner::User { name, role, password_hash }) = self.owner(headers) else {
            return Ok(None);
        };
        let is_local = password_hash.is_none();
        let caller = |role| Caller { name: name.clone(), role, is_local, is_remote: false };
        let Some(then) = password_hash else { return Ok(Some(caller(role))) };
        let account =
            accounts.load_all()?.remove(&name).filter(|account| account.password_hash == then);
        Ok(account.map(|account| caller(account.role)))
    }

    /// The reviews whose links the request's session has used.
    pub(super) fn review_grants(&self, headers: &HeaderMap) -> Vec<ReviewGrant> {
        match self.owner(headers) {
            Some(SessionOwner::Reviewer(reviews)) => reviews,
            _ => Vec::new(),
        }
    }

    /// Gives the cookie's name and value.
    fn create_session(&self, holder: SessionOwner) -> Result<String> {
        let token = random_token()?;
        let mut open = locked(&self.active);
        open.retain(|_, session| session.started_at.elapsed() < SESSION_LIFETIME);
        open.insert(hash(&token), LoginSession { owner: holder, started_at: Instant::now() });
        Ok(format!("{}={token}", self.cookie_name))
    }

    #[cfg(test)]
    pub(super) fn test_cookie(&self, role: UserRole) -> String {
        self.create_session(SessionOwner::User { name: "test".into(), role, password_hash: None })
            .unwrap()
    }

    #[cfg(test)]
    pub(super) fn test_reviewer_cookie(&self, run: &str, action: &str) -> String {
        let right = ReviewGrant { run: run.into(), action: action.into() };
        self.create_session(SessionOwner::Reviewer(vec![right])).unwrap()
    }
}

/// A proxy in front may use other schemes for itself.
fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

pub(super) fn authenticate(server: &WebServer, headers: &HeaderMap) -> Result<Option<Caller>> {
    let accounts = server.user_settings.accounts();
    match (server.sessions.user(headers, &accounts)?, bearer_token(headers)) {
        (None, Some(token)) => {
            let remote = |(name, role)| Caller { name, role, is_local: false, is_remote: true };
            Ok(accounts.find_by_token(token)?.map(remote))
        }
        (user, _) => Ok(user),
    }
}

/// The page works without a home folder that can be written to, so this only warns.
fn audit(server: &WebServer, actor: &str, event: &str, details: Value) {
    if let Err(error) = server.user_settings.audit(actor, event, details) {
        let _ =
            writeln!(std::io::stderr(), "warning: a sign-in is not in the audit log: {error:#}");
    }
}

fn audit_failure(server: &WebServer, actor: &str, means: &'static str) {
    let mut noted = locked(&server.sessions.audited_failures);
    noted.retain(|(at, _)| at.elapsed() < RATE_LIMIT_WINDOW);
    if noted.iter().filter(|(_, by)| *by == means).count() < MAX_AUDITED_FAILURES {
        noted.push_back((Instant::now(), means));
        audit(server, actor, "sign_in_failed", json!({"by": means}));
    }
}

/// Answers someone who has not signed in.
pub(super) fn reject_unauthenticated(
    server: &WebServer,
    path: &str,
    headers: &HeaderMap,
) -> RouteResult {
    if matches!(path, "/" | "/agent-settings") {
        return sign_in_form(server, StatusCode::UNAUTHORIZED, "");
    } else if bearer_token(headers).is_none() {
        return Err(RouteError::unauthorized());
    }
    audit_failure(server, "unknown", "token");
    Err(RouteError(StatusCode::UNAUTHORIZED, "the token is wrong, or has been revoked".into()))
}

fn complete_sign_in(server: &WebServer, holder: SessionOwner) -> RouteResult {
    let (name, means) = match &holder {
        SessionOwner::User { name, password_hash: Some(_), .. } => (name.as_str(), "password"),
        SessionOwner::User { name, .. } => (name.as_str(), "link"),
        SessionOwner::Reviewer(_) => (REVIEWER_NAME, "link"),
    };
    audit(server, name, "signed_in", json!({"by": means}));
    let secure = if server.origins.primary().starts_with("https:") { "; Secure" } else { "" };
    let cookie = server.sessions.create_session(holder)?;
    let cookie = format!(
        "{cookie}; Path=/; HttpOnly; SameSite=Strict; Max-Age={}{secure}",
        SESSION_LIFETIME.as_secs()
    );
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response())
}

/// `notice` is never a user's text.
fn sign_in_form(server: &WebServer, status: StatusCode, notice: &'static str) -> RouteResult {
    let hidden = if server.user_settings.accounts().load_all()?.is_empty() { "hidden" } else { "" };
    let page = include_str!("signin.html").replace("NOTICE", notice).replace("HIDDEN", hidden);
    Ok((status, file_response(".html", page)).into_response())
}

pub(super) fn by_link(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    #[derive(Deserialize)]
    struct Link {
        #[serde(default)]
        token: String,
    }
    let invitation =
        locked(&server.sessions.unused_links).remove(&hash(&asked.query::<Link>()?.token));
    match invitation {
        Some(SignInGrant::Admin) => {
            let Caller { name, role, .. } = Caller::local();
            complete_sign_in(server, SessionOwner::User { name, role, password_hash: None })
        }
        // A browser has one session, so the link of a second review adds to the first.
        Some(SignInGrant::Review(right)) => {
            let reviews = asked.review_grants.iter().cloned().chain([right]);
            complete_sign_in(server, SessionOwner::Reviewer(reviews.collect()))
        }
        None if asked.actor().is_ok() => Ok(Redirect::to("/").into_response()),
        None => {
            audit_failure(server, "unknown", "link");
            let notice = "That link has been used, or is not this server's.";
            sign_in_form(server, StatusCode::UNAUTHORIZED, notice)
        }
    }
}

pub(super) fn by_password(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    let mut url = reqwest::Url::parse("form:/").map_err(RouteError::bad_request)?;
    url.set_query(std::str::from_utf8(&asked.body).ok());
    let field = |key| url.query_pairs().find(|it| it.0 == key).map(|it| it.1).unwrap_or_default();
    let (name, password) = (field("name").trim().to_owned(), field("password"));
    // Held throughout, so that passwords are hashed one at a time.
    let mut tries = locked(&server.sessions.failed_attempts);
    tries.retain(|(at, _)| at.elapsed() < RATE_LIMIT_WINDOW);
    let own = tries.iter().filter(|(_, who)| *who == hash(&name)).count();
    if own >= MAX_FAILED_ATTEMPTS[0] || tries.len() >= MAX_FAILED_ATTEMPTS[1] {
        return sign_in_form(
            server,
            StatusCode::TOO_MANY_REQUESTS,
            "Too many tries. Wait a minute.",
        );
    }
    match server.user_settings.accounts().verify_password(&name, &password)? {
        Some(account) => {
            let password_hash = Some(account.password_hash);
            complete_sign_in(server, SessionOwner::User { name, role: account.role, password_hash })
        }
        None => {
            tries.push_back((Instant::now(), hash(&name)));
            // Any other name may be a password that was typed into the wrong field.
            let is_known = server.user_settings.accounts().load_all()?.contains_key(&name);
            audit_failure(server, if is_known { &name } else { "unknown" }, "password");
            sign_in_form(server, StatusCode::UNAUTHORIZED, "The name or the password is wrong.")
        }
    }
}

pub(super) fn current_user(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    json_response(json!({
        "name": asked.actor()?,
        "role": asked.user.as_ref().map(|user| user.role),
        "project": server.context.root().file_name().unwrap_or_default().to_string_lossy(),
        "reviews": asked.review_grants,
    }))
}

pub(super) fn sign_out(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    let key = server.sessions.session_key(&asked.headers).unwrap_or_default();
    locked(&server.sessions.active).remove(&key);
    json_response(json!({}))
}
