//! Finds the folder of the user's settings, `$AGAC_HOME/assistant`, and keeps it private.

use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::{env, fs, io};

use agac_base::digest::DigestBuilder;
use agac_base::error::UserError;
use anyhow::{Context, Result, ensure};

/// A handle to the user's settings. It holds only their location.
#[derive(Clone, Debug)]
pub struct UserSettings {
    /// This is `None` for a user who has no home folder, and so no settings.
    agac_home: Option<PathBuf>,
}

impl UserSettings {
    /// Uses `$AGAC_HOME`, or else `~/.agac`.
    pub fn for_current_user() -> Self {
        match (user_env_var("AGAC_HOME"), env::home_dir()) {
            (Some(agac_home), _) => Self::from_dir(Path::new(&agac_home)),
            (None, Some(home)) => Self::from_dir(&home.join(".agac")),
            (None, None) => Self { agac_home: None },
        }
    }

    pub fn from_dir(agac_home: &Path) -> Self {
        let absolute = std::path::absolute(agac_home).unwrap_or_else(|_| agac_home.to_owned());
        Self { agac_home: Some(absolute) }
    }

    /// Returns `$AGAC_HOME` itself.
    pub(crate) fn base_dir(&self) -> Option<&Path> {
        self.agac_home.as_deref()
    }

    /// Returns the folder of a user's chats, relative to `assistant/`. `None` means the local
    /// admin.
    pub fn sessions_dir(user: Option<&str>) -> PathBuf {
        let digest = |name: &str| DigestBuilder::new().add_part(name).finish().to_string();
        Path::new("sessions").join(user.map_or("local".into(), digest))
    }

    /// Makes a folder under `assistant/` that only its owner can enter.
    pub fn create_private_dir(&self, relative: &Path) -> Result<PathBuf> {
        let base = self.base_dir().context(
            UserError::environment("there is no home folder").with_hint("set AGAC_HOME"),
        )?;
        let is_inside = relative.components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(is_inside, "{} is not inside the assistant's folder", relative.display());
        let assistant_dir = base.join("assistant");
        let folder: PathBuf = assistant_dir.components().chain(relative.components()).collect();
        create_for_owner(&assistant_dir, &folder)
            .with_context(|| format!("cannot write to {}", folder.display()))?;
        Ok(folder)
    }

    /// Returns the stored keys and the nodes' tokens, for masking.
    pub fn secrets(&self) -> Result<Vec<String>> {
        let keys = self.models()?.into_iter().filter_map(|model| model.api_key);
        let tokens = self.nodes()?.into_iter().map(|node| node.token);
        Ok(keys.chain(tokens).filter(|secret| !secret.is_empty()).collect())
    }
}

/// Creates `folder`, and restricts `assistant_dir` to its owner in case it was made by hand.
#[cfg(unix)]
fn create_for_owner(assistant_dir: &Path, folder: &Path) -> io::Result<()> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};

    const OWNER_ONLY: u32 = 0o700;
    const GROUP_AND_OTHERS: u32 = 0o077;
    fs::DirBuilder::new().mode(OWNER_ONLY).recursive(true).create(folder)?;
    if fs::metadata(assistant_dir)?.mode() & GROUP_AND_OTHERS != 0 {
        fs::set_permissions(assistant_dir, fs::Permissions::from_mode(OWNER_ONLY))?;
    }
    Ok(())
}

#[cfg(not(unix))]
fn create_for_owner(_assistant_dir: &Path, folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)
}

/// Reads a non-empty environment variable of the process. A project's `.env` is deliberately not
/// consulted for these settings.
pub(super) fn user_env_var(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}
