//! Reads and changes `users.json`: the people who may sign in to `agac ui` with a password, and
//! their API tokens. The `actor` parameter is the name under which the audit log records a change.

use std::collections::BTreeMap;

use agac_base::error::UserError;
use anyhow::{Context, Result, anyhow, ensure};
use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::folder::UserSettings;

const USERS_FILE: &str = "users.json";
const MIN_PASSWORD_CHARS: usize = 12;
const MAX_NAME_BYTES: usize = 64;
const TOKEN_RANDOM_BYTES: usize = 28;
/// This many of a token's hexadecimal digits are its public id.
const TOKEN_ID_DIGITS: usize = 8;

/// What a user may do. Each role includes the rights of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UserRole {
    /// May read.
    Viewer,
    /// May also start, step and cancel runs, and review records.
    Operator,
    /// May also have the assistant run commands and change files, as the server's own account.
    Developer,
    /// May also manage settings, users, souls, skills and memory.
    Admin,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct UserAccount {
    pub role: UserRole,
    /// The password's Argon2id hash, as a PHC string.
    pub password_hash: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tokens: Vec<UserApiToken>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct UserApiToken {
    /// The id is not secret. The token starts with `agac_<id>_`.
    pub id: String,
    pub created_at: String,
    /// The token's BLAKE3 hash. A token is random, so it needs no salt and no slow hash.
    hash: String,
}

type AccountsByName = BTreeMap<String, UserAccount>;

#[derive(Default, Serialize, Deserialize)]
struct UsersFile {
    users: AccountsByName,
}

/// A handle to the accounts in `users.json`.
pub struct UserAccounts {
    settings: UserSettings,
}

impl UserSettings {
    pub fn accounts(&self) -> UserAccounts {
        UserAccounts { settings: self.clone() }
    }
}

impl UserAccounts {
    pub fn for_current_user() -> Self {
        UserSettings::for_current_user().accounts()
    }

    pub fn load_all(&self) -> Result<AccountsByName> {
        Ok(self.settings.read_json::<UsersFile>(USERS_FILE)?.users)
    }

    /// Adds an account. It replaces any account of the same name, whose tokens then stop working.
    pub fn add(&self, actor: &str, name: &str, role: UserRole, password: &str) -> Result<()> {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-@".contains(c);
        ensure!(
            (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(is_allowed),
            UserError::invalid("that cannot be a user's name")
                .with_hint("use up to 64 letters, digits and `._-@`")
        );
        ensure!(
            password.chars().count() >= MIN_PASSWORD_CHARS,
            UserError::invalid("the password is too short")
                .with_hint(format!("use at least {MIN_PASSWORD_CHARS} characters"))
        );
        let hash = Argon2::default()
            .hash_password(password.as_bytes())
            .map_err(|error| anyhow!("{error}"))?;
        let account = UserAccount { role, password_hash: hash.to_string(), tokens: Vec::new() };
        self.update_users(actor, "user_saved", |users| {
            let replaced = users.insert(name.to_owned(), account).is_some();
            Ok(json!({"user": name, "role": role, "replaced": replaced}))
        })
    }

    pub fn remove(&self, actor: &str, name: &str) -> Result<()> {
        self.update_users(actor, "user_removed", |users| {
            find_account(users, name)?;
            users.remove(name);
            // A later user of that name must not find these chats.
            let sessions_dir =
                self.settings.create_private_dir(&UserSettings::sessions_dir(Some(name)))?;
            let archive_dir =
                sessions_dir.with_extension(format!("removed-{:08x}", fastrand::u32(..)));
            std::fs::rename(&sessions_dir, archive_dir)
                .with_context(|| format!("cannot move {}", sessions_dir.display()))?;
            Ok(json!({"user": name}))
        })
    }

    /// Returns the account if the password is right. An unknown name is checked against another
    /// user's hash, so that it takes as long as a wrong password.
    pub fn verify_password(&self, name: &str, password: &str) -> Result<Option<UserAccount>> {
        let users = self.load_all()?;
        let Some(account) = users.get(name).or(users.values().next()) else { return Ok(None) };
        let hash = PasswordHash::new(&account.password_hash).map_err(|error| anyhow!("{error}"))?;
        if Argon2::default().verify_password(password.as_bytes(), &hash).is_err() {
            return Ok(None);
        }
        Ok(users.get(name).cloned())
    }

    /// Makes a token that acts as the user. Only its hash is stored, so the token cannot be shown
    /// again.
    pub fn add_token(&self, actor: &str, name: &str) -> Result<String> {
        let mut bytes = [0; TOKEN_RANDOM_BYTES];
        getrandom::fill(&mut bytes)
            .map_err(|error| anyhow!("there is no source of randomness: {error}"))?;
        let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        let (id, secret) = digits.split_at(TOKEN_ID_DIGITS);
        let token = format!("agac_{id}_{secret}");
        self.update_users(actor, "token_added", |users| {
            find_account(users, name)?.tokens.push(UserApiToken {
                id: id.to_owned(),
                created_at: format!("{:.0}", jiff::Timestamp::now()),
                hash: blake3::hash(token.as_bytes()).to_string(),
            });
            Ok(json!({"user": name, "id": id}))
        })?;
        Ok(token)
    }

    /// Revokes one of the user's tokens, or with `None` all of them.
    pub fn revoke_tokens(&self, actor: &str, name: &str, id: Option<&str>) -> Result<()> {
        self.update_users(actor, "token_revoked", |users| {
            let tokens = &mut find_account(users, name)?.tokens;
            let revoked = tokens.extract_if(.., |token| id.is_none_or(|id| token.id == id));
            let ids: Vec<_> = revoked.map(|token| token.id).collect();
            ensure!(
                !ids.is_empty(),
                UserError::not_found(format!("`{name}` has no such token"))
                    .with_hint("`agac assistant user tokens` lists their ids")
            );
            Ok(json!({"user": name, "ids": ids}))
        })
    }

    /// Returns the name of the user who owns a token, and the role that they have now.
    pub fn find_by_token(&self, token: &str) -> Result<Option<(String, UserRole)>> {
        let given = blake3::hash(token.as_bytes());
        // `blake3::Hash` compares in constant time.
        let is_given_token = |stored: &UserApiToken| {
            blake3::Hash::from_hex(&stored.hash).is_ok_and(|hash| hash == given)
        };
        let owner = self
            .load_all()?
            .into_iter()
            .find(|(_, account)| account.tokens.iter().any(is_given_token));
        Ok(owner.map(|(name, account)| (name, account.role)))
    }

    /// Applies `change` under the settings' lock, and audits it with the details that it returns.
    fn update_users(
        &self,
        actor: &str,
        event: &str,
        change: impl FnOnce(&mut AccountsByName) -> Result<Value>,
    ) -> Result<()> {
        let lock = self.settings.lock()?;
        let mut users = self.load_all()?;
        let details = change(&mut users)?;
        lock.write_json(USERS_FILE, &UsersFile { users })?;
        self.settings.audit(actor, event, details)
    }
}

fn find_account<'a>(users: &'a mut AccountsByName, name: &str) -> Result<&'a mut UserAccount> {
    let hint = "`agac assistant user list` lists them";
    users
        .get_mut(name)
        .with_context(|| UserError::not_found(format!("there is no user `{name}`")).with_hint(hint))
}
