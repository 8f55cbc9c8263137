//! `users.json`: the people who may sign in with a password, and their API tokens.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, ensure};
use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::UserSettings;
use agac_base::error::UserError;

const USERS_FILE: &str = "users.json";
const MIN_PASSWORD_CHARS: usize = 12;

/// Each may do all that those before it may.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UserRole {
    /// Reads
    Viewer,
    /// Also starts, steps and cancels runs, and reviews records
    Operator,
    /// Also has the assistant run commands and change files, as the server's own account
    Developer,
    /// Also manages settings, users, souls, skills and memory
    Admin,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct UserAccount {
    pub role: UserRole,
    /// Argon2id, as a PHC string.
    pub password_hash: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tokens: Vec<UserApiToken>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct UserApiToken {
    /// No secret. The token starts with `agac_<id>_`.
    pub id: String,
    pub created_at: String,
    /// BLAKE3. A token is random, so it needs no salt and no slow hash.
    hash: String,
}

type AccountsByName = BTreeMap<String, UserAccount>;

#[derive(Default, Serialize, Deserialize)]
struct UsersFile {
    users: AccountsByName,
}

pub struct UserAccounts(pub(super) UserSettings);

impl UserAccounts {
    pub fn for_current_user() -> Self {
        UserSettings::for_current_user().accounts()
    }

    pub fn load_all(&self) -> Result<AccountsByName> {
        Ok(self.0.read_json::<UsersFile>(USERS_FILE)?.users)
    }

    /// Replaces an account of the same name, whose tokens end with it.
    pub fn add(&self, actor: &str, name: &str, role: UserRole, password: &str) -> Result<()> {
        let fits = |c: char| c.is_ascii_alphanumeric() || "._-@".contains(c);
        ensure!(
            (1..=64).contains(&name.len()) && name.chars().all(fits),
            UserError::invalid("that cannot be a user's name")
                .with_hint("use up to 64 letters, digits and `._-@`")
        );
        ensure!(
            password.chars().count() >= MIN_PASSWORD_CHARS,
            UserError::invalid("the password is too short")
                .with_hint(format!("use at least {MIN_PASSWORD_CHARS} characters"))
        );
        let hash =
            Argon2::default().hash_password(password.as_bytes()).map_err(|it| anyhow!("{it}"))?;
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
            let chats = self.0.create_private_dir(&UserSettings::sessions_dir(Some(name)))?;
            let aside = chats.with_extension(format!("removed-{:08x}", fastrand::u32(..)));
            std::fs::rename(&chats, aside)
                .with_context(|| format!("cannot move {}", chats.display()))?;
            Ok(json!({"user": name}))
        })
    }

    /// An unknown name takes as long as a wrong password.
    pub fn verify_password(&self, name: &str, password: &str) -> Result<Option<UserAccount>> {
        let users = self.load_all()?;
        let Some(account) = users.get(name).or(users.values().next()) else { return Ok(None) };
        let hash = PasswordHash::new(&account.password_hash).map_err(|it| anyhow!("{it}"))?;
        let fits = Argon2::default().verify_password(password.as_bytes(), &hash).is_ok();
        Ok(users.get(name).filter(|_| fits).cloned())
    }

    /// Makes a token that acts as the user. It cannot be read again.
    pub fn add_token(&self, actor: &str, name: &str) -> Result<String> {
        let mut bytes = [0; 28];
        getrandom::fill(&mut bytes)
            .map_err(|error| anyhow!("there is no source of randomness: {error}"))?;
        let digits: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        let (id, secret) = digits.split_at(8);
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

    /// Ends one of the user's tokens, or with `None` all of them.
    pub fn revoke_tokens(&self, actor: &str, name: &str, id: Option<&str>) -> Result<()> {
        self.update_users(actor, "token_revoked", |users| {
            let tokens = &mut find_account(users, name)?.tokens;
            let ended = tokens.extract_if(.., |token| id.is_none_or(|id| token.id == id));
            let ids: Vec<_> = ended.map(|token| token.id).collect();
            ensure!(
                !ids.is_empty(),
                UserError::not_found(format!("`{name}` has no such token"))
                    .with_hint("`agac assistant user tokens` lists their ids")
            );
            Ok(json!({"user": name, "ids": ids}))
        })
    }

    /// The user whom a token stands for, with the role that they have now.
    pub fn find_by_token(&self, token: &str) -> Result<Option<(String, UserRole)>> {
        let given = blake3::hash(token.as_bytes());
        // Hashes are compared in constant time.
        let fits =
            |token: &UserApiToken| blake3::Hash::from_hex(&token.hash).is_ok_and(|it| it == given);
        let owner =
            self.load_all()?.into_iter().find(|(_, account)| account.tokens.iter().any(fits));
        Ok(owner.map(|(name, account)| (name, account.role)))
    }

    /// `change` gives the details for the audit log.
    fn update_users(
        &self,
        actor: &str,
        event: &str,
        change: impl FnOnce(&mut AccountsByName) -> Result<Value>,
    ) -> Result<()> {
        let lock = self.0.lock()?;
        let mut users = self.load_all()?;
        let details = change(&mut users)?;
        lock.write_json(USERS_FILE, &UsersFile { users })?;
        self.0.audit(actor, event, details)
    }
}

fn find_account<'a>(users: &'a mut AccountsByName, name: &str) -> Result<&'a mut UserAccount> {
    let hint = "`agac assistant user list` lists them";
    users
        .get_mut(name)
        .with_context(|| UserError::not_found(format!("there is no user `{name}`")).with_hint(hint))
}
