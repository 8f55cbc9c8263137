//! The browser sessions of a server, and the one-time links that start them. Only hashes of the
//! cookies and of the links' tokens are kept, and only in memory.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use agac_agent::user_settings::{UserAccounts, UserRole};
use agac_base::digest::{Digest, DigestBuilder};
use anyhow::{Result, anyhow};
use axum::http::{HeaderMap, header};

use crate::chat::Caller;
use crate::mutex::locked;
use crate::review_grant::ReviewGrant;

pub(crate) const SESSION_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
const TOKEN_BYTES: usize = 24;

/// Who a session belongs to.
#[derive(Clone)]
pub(crate) enum SessionOwner {
    User {
        name: String,
        role: UserRole,
        /// The account's password hash at the time of signing in. The local admin has no account.
        password_hash: Option<String>,
    },
    /// Someone who has signed in through the one-time links of these reviews, and has no role.
    Reviewer(Vec<ReviewGrant>),
}

struct LoginSession {
    owner: SessionOwner,
    started_at: Instant,
}

impl LoginSession {
    fn is_expired(&self) -> bool {
        self.started_at.elapsed() >= SESSION_LIFETIME
    }
}

/// What a one-time link gives to the person who opens it.
pub(crate) enum SignInGrant {
    Admin,
    Review(ReviewGrant),
}

pub(crate) struct LoginSessions {
    /// The name includes the port, because browsers share cookies between the ports of a host.
    cookie_name: String,
    /// The grants of the links that have not been opened, by the hash of their token.
    unused_links: Mutex<HashMap<Digest, SignInGrant>>,
    /// The sessions, by the hash of their cookie's value.
    active: Mutex<HashMap<Digest, LoginSession>>,
}

impl LoginSessions {
    pub(crate) fn new(port: u16) -> Self {
        Self {
            cookie_name: format!("agac_{port}"),
            unused_links: Mutex::default(),
            active: Mutex::default(),
        }
    }

    pub(crate) fn issue_link_token(&self, grant: SignInGrant) -> Result<String> {
        let token = random_token()?;
        locked(&self.unused_links).insert(hash(&token), grant);
        Ok(token)
    }

    /// Returns a link's grant, unless the token is unknown or has been redeemed before.
    pub(crate) fn redeem_link_token(&self, token: &str) -> Option<SignInGrant> {
        locked(&self.unused_links).remove(&hash(token))
    }

    /// Starts a session, and returns its cookie as `name=value`.
    pub(crate) fn create_session(&self, owner: SessionOwner) -> Result<String> {
        let token = random_token()?;
        let mut active = locked(&self.active);
        active.retain(|_, session| !session.is_expired());
        active.insert(hash(&token), LoginSession { owner, started_at: Instant::now() });
        Ok(format!("{}={token}", self.cookie_name))
    }

    pub(crate) fn end_session(&self, headers: &HeaderMap) {
        if let Some(key) = self.session_key(headers) {
            locked(&self.active).remove(&key);
        }
    }

    /// Returns the user whose cookie a request carries. The account is read again each time, so
    /// removing it or changing its password ends its sessions.
    pub(crate) fn user(
        &self,
        headers: &HeaderMap,
        accounts: &UserAccounts,
    ) -> Result<Option<Caller>> {
        let Some(SessionOwner::User { name, role, password_hash }) = self.owner(headers) else {
            return Ok(None);
        };
        let Some(hash_at_sign_in) = password_hash else {
            return Ok(Some(Caller { name, role, is_local: true, is_remote: false }));
        };
        match accounts.load_all()?.remove(&name) {
            Some(account) if account.password_hash == hash_at_sign_in => {
                Ok(Some(Caller { name, role: account.role, is_local: false, is_remote: false }))
            }
            _ => Ok(None),
        }
    }

    /// Returns the reviews whose links the request's session has used.
    pub(crate) fn review_grants(&self, headers: &HeaderMap) -> Vec<ReviewGrant> {
        match self.owner(headers) {
            Some(SessionOwner::Reviewer(grants)) => grants,
            _ => Vec::new(),
        }
    }

    fn owner(&self, headers: &HeaderMap) -> Option<SessionOwner> {
        let active = locked(&self.active);
        let session = active.get(&self.session_key(headers)?)?;
        if session.is_expired() { None } else { Some(session.owner.clone()) }
    }

    fn session_key(&self, headers: &HeaderMap) -> Option<Digest> {
        let (_, token) = headers
            .get_all(header::COOKIE)
            .iter()
            .filter_map(|value| value.to_str().ok())
            .flat_map(|cookies| cookies.split(';'))
            .filter_map(|cookie| cookie.trim().split_once('='))
            .find(|(name, _)| *name == self.cookie_name)?;
        Some(hash(token))
    }

    #[cfg(test)]
    pub(crate) fn test_cookie(&self, role: UserRole) -> String {
        let owner = SessionOwner::User { name: "test".into(), role, password_hash: None };
        self.create_session(owner).unwrap()
    }

    #[cfg(test)]
    pub(crate) fn test_reviewer_cookie(&self, run: &str, action: &str) -> String {
        let grant = ReviewGrant { run: run.into(), action: action.into() };
        self.create_session(SessionOwner::Reviewer(vec![grant])).unwrap()
    }
}

pub(crate) fn hash(text: &str) -> Digest {
    DigestBuilder::new().add_part(text).finish()
}

fn random_token() -> Result<String> {
    let mut bytes = [0; TOKEN_BYTES];
    getrandom::fill(&mut bytes)
        .map_err(|error| anyhow!("there is no source of randomness: {error}"))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}
