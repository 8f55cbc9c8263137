//! Sessions, and the two ways to get one. Only hashes of their tokens are kept, in memory.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect};
use serde::Deserialize;
use serde_json::json;

use super::reply::{Asked, Refusal, Reply, data, file};
use super::{Server, locked};
use crate::digest::{Digest, Hasher};
use crate::home::{Accounts, Role};

const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
const WINDOW: Duration = Duration::from_secs(60);
/// Wrong passwords in one window, for one name and for all together.
const MOST_TRIES: [usize; 2] = [5, 60];

#[derive(Clone)]
pub(super) struct User {
    pub(super) name: String,
    pub(super) role: Role,
}

struct Session {
    user: User,
    /// The account's hash at signing in. The local admin has no account.
    password_hash: Option<String>,
    since: Instant,
}

pub(super) struct Sessions {
    /// Browsers share cookies between the ports of a host.
    cookie: String,
    invitations: Mutex<HashSet<Digest>>,
    open: Mutex<HashMap<Digest, Session>>,
    tries: Mutex<VecDeque<(Instant, Digest)>>,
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
        let (invitations, open, tries) = Default::default();
        Self { cookie: format!("agac_{port}"), invitations, open, tries }
    }

    pub(super) fn invite(&self) -> Result<String> {
        token().inspect(|token| {
            locked(&self.invitations).insert(hash(token));
        })
    }

    fn key(&self, headers: &HeaderMap) -> Option<Digest> {
        let cookies = headers.get_all(header::COOKIE).iter().filter_map(|it| it.to_str().ok());
        let mut pairs =
            cookies.flat_map(|it| it.split(';')).filter_map(|it| it.trim().split_once('='));
        pairs.find(|(name, _)| *name == self.cookie).map(|(_, token)| hash(token))
    }

    /// Removing an account or changing its password ends its sessions.
    pub(super) fn user(&self, headers: &HeaderMap, accounts: &Accounts) -> Result<Option<User>> {
        let open = locked(&self.open);
        let session = self.key(headers).and_then(|key| open.get(&key));
        let Some(Session { user, password_hash, .. }) =
            session.filter(|it| it.since.elapsed() < LIFETIME)
        else {
            return Ok(None);
        };
        let Some(then) = password_hash else { return Ok(Some(user.clone())) };
        let account = accounts.all()?.remove(&user.name).filter(|it| it.password_hash == *then);
        Ok(account.map(|account| User { role: account.role, ..user.clone() }))
    }

    /// Gives the cookie's name and value.
    fn begin(&self, user: User, password_hash: Option<String>) -> Result<String> {
        let (token, mut open) = (token()?, locked(&self.open));
        open.retain(|_, session| session.since.elapsed() < LIFETIME);
        open.insert(hash(&token), Session { user, password_hash, since: Instant::now() });
        Ok(format!("{}={token}", self.cookie))
    }

    #[cfg(test)]
    pub(super) fn sample(&self, role: Role) -> String {
        self.begin(User { name: "test".into(), role }, None).unwrap()
    }
}

fn welcome(server: &Server, user: User, password_hash: Option<String>) -> Reply {
    let secure = if server.origins.first().starts_with("https:") { "; Secure" } else { "" };
    let cookie = server.sessions.begin(user, password_hash)?;
    let cookie = format!(
        "{cookie}; Path=/; HttpOnly; SameSite=Strict; Max-Age={}{secure}",
        LIFETIME.as_secs()
    );
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to("/")).into_response())
}

/// `notice` is never a user's text.
pub(super) fn form(server: &Server, status: StatusCode, notice: &'static str) -> Reply {
    let hidden = if server.accounts.all()?.is_empty() { "hidden" } else { "" };
    let page = include_str!("signin.html").replace("NOTICE", notice).replace("HIDDEN", hidden);
    Ok((status, file(".html", page)).into_response())
}

pub(super) fn by_link(server: &Arc<Server>, asked: &Asked) -> Reply {
    #[derive(Deserialize)]
    struct Link {
        #[serde(default)]
        token: String,
    }
    let is_valid =
        locked(&server.sessions.invitations).remove(&hash(&asked.query::<Link>()?.token));
    match asked.user {
        _ if is_valid => {
            welcome(server, User { name: "local admin".into(), role: Role::Admin }, None)
        }
        Some(_) => Ok(Redirect::to("/").into_response()),
        None => form(
            server,
            StatusCode::UNAUTHORIZED,
            "That link has been used, or is not this server's.",
        ),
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
    match server.accounts.verify(&name, &password)? {
        Some(it) => welcome(server, User { name, role: it.role }, Some(it.password_hash)),
        None => {
            tries.push_back((Instant::now(), hash(&name)));
            form(server, StatusCode::UNAUTHORIZED, "The name or the password is wrong.")
        }
    }
}

pub(super) fn me(server: &Arc<Server>, asked: &Asked) -> Reply {
    let (user, project) = (asked.user.as_ref(), server.root.file_name().unwrap_or_default());
    let (name, role) = user.map(|user| (&user.name, user.role)).unzip();
    data(json!({"name": name, "role": role, "project": project.to_string_lossy()}))
}

pub(super) fn sign_out(server: &Arc<Server>, asked: &Asked) -> Reply {
    let key = server.sessions.key(&asked.headers).unwrap_or_default();
    locked(&server.sessions.open).remove(&key);
    data(json!({}))
}
