//! `$AGAC_HOME/assistant`: what the assistant keeps outside every project.
//!
//! Files are read for each use, so a change takes effect at once.

mod accounts;
mod address;
mod audit;
mod config;
mod file;
mod model;
mod node;
mod presets;

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};

pub use self::accounts::{UserAccount, UserAccounts, UserRole};
pub use self::config::AssistantConfig;
pub use self::model::ModelEntry;
pub use self::node::RemoteNode;
use agac_base::digest::DigestBuilder;
use agac_base::error::UserError;
use agac_base::text::truncate_chars;
pub use agac_workflow::plan::agent_names::{TOOL_NAMES, is_valid_id};

/// `None` for a user who has no home folder, and so no settings.
#[derive(Clone, Debug)]
pub struct UserSettings(Option<PathBuf>);

impl UserSettings {
    pub fn for_current_user() -> Self {
        let base = user_env_var("AGAC_HOME").map(PathBuf::from);
        base.or_else(|| Some(env::home_dir()?.join(".agac")))
            .map_or(Self(None), |base| Self::from_dir(&base))
    }

    pub fn from_dir(agac_home: &Path) -> Self {
        Self(Some(std::path::absolute(agac_home).unwrap_or_else(|_| agac_home.to_owned())))
    }

    /// `$AGAC_HOME` itself.
    pub(crate) fn base_dir(&self) -> Option<&Path> {
        self.0.as_deref()
    }

    /// Where a user's chats are, below the home. `None` is the local admin.
    pub fn sessions_dir(user: Option<&str>) -> PathBuf {
        let digest = |name: &str| DigestBuilder::new().add_part(name).finish().to_string();
        Path::new("sessions").join(user.map_or("local".into(), digest))
    }

    pub fn accounts(&self) -> UserAccounts {
        UserAccounts(self.clone())
    }

    /// Makes a folder under `assistant/` that only its owner can enter.
    pub fn create_private_dir(&self, below: &Path) -> Result<PathBuf> {
        let base = self.base_dir().context(
            UserError::environment("there is no home folder").with_hint("set AGAC_HOME"),
        )?;
        let is_inside = below.components().all(|step| matches!(step, Component::Normal(_)));
        ensure!(is_inside, "{} is not inside the assistant's folder", below.display());
        let top = base.join("assistant");
        let folder: PathBuf = top.components().chain(below.components()).collect();
        let make = || {
            let mut builder = fs::DirBuilder::new();
            #[cfg(unix)]
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            builder.recursive(true).create(&folder)?;
            // It may have been made by hand.
            #[cfg(unix)]
            if std::os::unix::fs::MetadataExt::mode(&fs::metadata(&top)?) & 0o077 != 0 {
                fs::set_permissions(&top, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
            }
            std::io::Result::Ok(())
        };
        make().with_context(|| format!("cannot write to {}", folder.display()))?;
        Ok(folder)
    }

    /// The stored keys and the nodes' tokens, for masking.
    pub fn secrets(&self) -> Result<Vec<String>> {
        let keys = self.models()?.into_iter().filter_map(|model| model.api_key);
        let tokens = self.nodes()?.into_iter().map(|node| node.token);
        Ok(keys.chain(tokens).filter(|secret| !secret.is_empty()).collect())
    }
}

/// A variable of the process. A project's `.env` has no say in these settings.
fn user_env_var(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn check_id(what: &str, text: &str) -> Result<()> {
    ensure!(
        is_valid_id(text),
        UserError::invalid(format!("`{}` cannot be {what}", truncate_chars(text, 40)))
            .with_hint("use 1 to 128 lowercase letters, digits and hyphens")
    );
    Ok(())
}

/// A key or a token, which goes into a header.
fn check_secret(what: &str, secret: &str) -> Result<()> {
    ensure!(
        secret.len() <= 8192 && secret.bytes().all(|byte| byte.is_ascii_graphic()),
        UserError::invalid(format!(
            "the {what} is too long, or has spaces or other characters that none has"
        ))
        .with_hint(format!("paste the {what} alone"))
    );
    Ok(())
}
