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

use super::reply::{Asked, Refusal, Reply, data, file};
use super::reviewer::{REVIEWER, ReviewRight};
use super::{Server, locked};
use crate::chat::Caller;
use crate::digest::{Digest, Hasher};
use crate::home::{Accounts, Role};

const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
const WINDOW: Duration = Duration::from_secs(60);
/// Wrong passwords in one window, for one name and for all together.
const MOST_TRIES: [usize; 2] = [5, 60];
/// Audited failures of each kind in one window, so that a stranger cannot flush the log.
const MOST_NOTED: usize = 60;

/// Whose a session is.
#[derive(Clone)]
enum Holder {
    User {
        name: String,
        role: Role,
        /// The account's hash at signing in. The local admin has no account.
        password_hash: Option<String>,
    },
    /// Someone who has used the links of these reviews, and has no role.
    Reviewer(Vec<ReviewRight>),
}

struct Session {
    holder: Holder,
    since: Instant,
}

/// What a link that has not been used yet gives.
pub(super) enum Invitation {
    Admin,
    Review(ReviewRight),
}

pub(super) struct Sessions {
    /// Browsers share cookies between the ports of a host.
    cookie: String,
    invitations: Mutex<HashMap<Digest, Invitation>>,
    open: Mutex<HashMap<Digest, Session>>,
    tries: Mutex<VecDeque<(Instant, Digest)>>,
    noted: Mutex<VecDeque<(Instant, &'static str)>>,
}

fn hash(text: &str) -> Digest {
    Hasher::new().part(text).finish()
}

fn token() -> Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes)
        .map_err(|error| anyhow!("there is no source of randomness: {error}"))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}

impl Sessions {
    pub(super) fn new(port: u16) -> Self {
        let (invitations, open, tries, noted) = Default::default();
        Self { cookie: format!("agac_{port}"), invitations, open, tries, noted }
    }

    pub(super) fn invite(&self, invitation: Invitation) -> Result<String> {
        let token = token()?;
        locked(&self.invitations).insert(hash(&token), invitation);
        Ok(token)
    }

    fn key(&self, headers: &HeaderMap) -> Option<Digest> {
        let cookies = headers.get_all(header::COOKIE).iter().filter_map(|it| it.to_str().ok());
        let mut pairs =
            cookies.flat_map(|it| it.split(';')).filter_map(|it| it.trim().split_once('='));
        pairs.find(|(name, _)| *name == self.cookie).map(|(_, token)| hash(token))
    }

    fn holder(&self, headers: &HeaderMap) -> Option<Holder> {
        let open = locked(&self.open);
        let session = open.get(&self.key(headers)?)?;
        (session.since.elapsed() < LIFETIME).then(|| session.holder.clone())
    }

    /// Removing an account or changing its password ends its sessions.
    fn user(&self, headers: &HeaderMap, accounts: &Accounts) -> Result<Option<Caller>> {
        let Some(Holder::User { name, role, password_hash }) = self.holder(headers) else {
            return Ok(None);
        };
        let is_local = password_hash.is_none();
        let caller = |role| Caller { name: name.clone(), role, is_local, is_remote: false };
        let Some(then) = password_hash else { return Ok(Some(caller(role))) };
        let account = accounts.all()?.remove(&name).filter(|account| account.password_hash == then);
        Ok(account.map(|account| caller(account.role)))
    }

    /// The reviews whose links the request's session has used.
    pub(super) fn reviews(&self, headers: &HeaderMap) -> Vec<ReviewRight> {
        match self.holder(headers) {
            Some(Holder::Reviewer(reviews)) => reviews,
            _ => Vec::new(),
        }
    }

    /// Gives the cookie's name and value.
    fn begin(&self, holder: Holder) -> Result<String> {
        let token = token()?;
        let mut open = locked(&self.open);
        open.retain(|_, session| session.since.elapsed() < LIFETIME);
        open.insert(hash(&token), Session { holder, since: Instant::now() });
        Ok(format!("{}={token}", self.cookie))
    }

    #[cfg(test)]
    pub(super) fn sample(&self, role: Role) -> String {
        self.begin(Holder::User { name: "test".into(), role, password_hash: None }).unwrap()
    }

    #[cfg(test)]
    pub(super) fn sample_reviewer(&self, run: &str, action: &str) -> String {
        let right = ReviewRight { run: run.into(), action: action.into() };
        self.begin(Holder::Reviewer(vec![right])).unwrap()
    }
}

/// A proxy in front may use other schemes for itself.
fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

pub(super) fn caller(server: &Server, headers: &HeaderMap) -> Result<Option<Caller>> {
    let accounts = server.home.accounts();
    match (server.sessions.user(headers, &accounts)?, bearer(headers)) {
        (None, Some(token)) => {
            let remote = |(name, role)| Caller { name, role, is_local: false, is_remote: true };
            Ok(accounts.by_token(token)?.map(remote))
        }
        (user, _) => Ok(user),
    }
}

/// The page works without a home folder that can be written to, so this only warns.
fn audit(server: &Server, actor: &str, event: &str, details: Value) {
    if let Err(error) = server.home.audit(actor, event, details) {
        let _ =
            writeln!(std::io::stderr(), "warning: a sign-in is not in the audit log: {error:#}");
    }
}

fn audit_failure(server: &Server, actor: &str, means: &'static str) {
    let mut noted = locked(&server.sessions.noted);
    noted.retain(|(at, _)| at.elapsed() < WINDOW);
    if noted.iter().filter(|(_, by)| *by == means).count() < MOST_NOTED {
        noted.push_back((Instant::now(), means));
        audit(server, actor, "sign_in_failed", json!({"by": means}));
    }
}

/// Answers someone who has not signed in.
pub(super) fn turn_away(server: &Server, path: &str, headers: &HeaderMap) -> Reply {
    if matches!(path, "/" | "/agent-settings") {
        return form(server, StatusCode::UNAUTHORIZED, "");
    } else if bearer(headers).is_none() {
        return Err(Refusal::stranger());
    }
    audit_failure(server, "unknown", "token");
    Err(Refusal(StatusCode::UNAUTHORIZED, "the token is wrong, or has been revoked".into()))
}

fn welcome(server: &Server, holder: Holder) -> Reply {
    let (name, means) = match &holder {
        Holder::User { name, password_hash: Some(_), .. } => (name.as_str(), "password"),
        Holder::User { name, .. } => (name.as_str(), "link"),
        Holder::Reviewer(_) => (REVIEWER, "link"),
    };
    audit(server, name, "signed_in", json!({"by": means}));
    let secure = if server.origins.first().starts_with("https:") { "; Secure" } else { "" };
    let cookie = server.sessions.begin(holder)?;
    let cookie = format!(
        "{cookie}; Path=/; HttpOnly; SameSite=Strict; Max-Age={}{secure}",
        LIFETIME.as_secs()
    );
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response())
}

/// `notice` is never a user's text.
fn form(server: &Server, status: StatusCode, notice: &'static str) -> Reply {
    let hidden = if server.home.accounts().all()?.is_empty() { "hidden" } else { "" };
    let page = include_str!("signin.html").replace("NOTICE", notice).replace("HIDDEN", hidden);
    Ok((status, file(".html", page)).into_response())
}

pub(super) fn by_link(server: &Arc<Server>, asked: &Asked) -> Reply {
    #[derive(Deserialize)]
    struct Link {
        #[serde(default)]
        token: String,
    }
    let invitation =
        locked(&server.sessions.invitations).remove(&hash(&asked.query::<Link>()?.token));
    match invitation {
        Some(Invitation::Admin) => {
            let Caller { name, role, .. } = Caller::local();
            welcome(server, Holder::User { name, role, password_hash: None })
        }
        // A browser has one session, so the link of a second review adds to the first.
        Some(Invitation::Review(right)) => {
            let reviews = asked.reviews.iter().cloned().chain([right]);
            welcome(server, Holder::Reviewer(reviews.collect()))
        }
        None if asked.actor().is_ok() => Ok(Redirect::to("/").into_response()),
        None => {
            audit_failure(server, "unknown", "link");
            let notice = "That link has been used, or is not this server's.";
            form(server, StatusCode::UNAUTHORIZED, notice)
        }
    }
}

pub(super) fn by_password(server: &Arc<Server>, asked: &Asked) -> Reply {
    let mut url = reqwest::Url::parse("form:/").map_err(Refusal::invalid)?;
    url.set_query(std::str::from_utf8(&asked.body).ok());
    let field = |key| url.query_pairs().find(|it| it.0 == key).map(|it| it.1).unwrap_or_default();
    let (name, password) = (field("name").trim().to_owned(), field("password"));
    // Held throughout, so that passwords are hashed one at a time.
    let mut tries = locked(&server.sessions.tries);
    tries.retain(|(at, _)| at.elapsed() < WINDOW);
    let own = tries.iter().filter(|(_, who)| *who == hash(&name)).count();
    if own >= MOST_TRIES[0] || tries.len() >= MOST_TRIES[1] {
        return form(server, StatusCode::TOO_MANY_REQUESTS, "Too many tries. Wait a minute.");
    }
    match server.home.accounts().verify(&name, &password)? {
        Some(account) => {
            let password_hash = Some(account.password_hash);
            welcome(server, Holder::User { name, role: account.role, password_hash })
        }
        None => {
            tries.push_back((Instant::now(), hash(&name)));
            // Any other name may be a password that was typed into the wrong field.
            let is_known = server.home.accounts().all()?.contains_key(&name);
            audit_failure(server, if is_known { &name } else { "unknown" }, "password");
            form(server, StatusCode::UNAUTHORIZED, "The name or the password is wrong.")
        }
    }
}

pub(super) fn me(server: &Arc<Server>, asked: &Asked) -> Reply {
    data(json!({
        "name": asked.actor()?,
        "role": asked.user.as_ref().map(|user| user.role),
        "project": server.context.root().file_name().unwrap_or_default().to_string_lossy(),
        "reviews": asked.reviews,
    }))
}

pub(super) fn sign_out(server: &Arc<Server>, asked: &Asked) -> Reply {
    let key = server.sessions.key(&asked.headers).unwrap_or_default();
    locked(&server.sessions.open).remove(&key);
    data(json!({}))
}
