//! Files that the binary carries, and writes into a user's folders.

pub(crate) mod examples;
pub(crate) mod skill;
pub(crate) mod starter;

use std::borrow::Cow;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};

use agac_base::diagnostic::quoted_list;
use agac_base::error::UserError;
use agac_engine::output::format;
use agac_workflow::config::ConfigFileKind;

/// Files of the repository, each with its path below `$folder`.
macro_rules! carried {
    ($folder:literal: $($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/", $folder, $path)))),*]
    };
}
use carried;

/// Relative paths, with slashes, and their text.
#[derive(Default)]
pub(crate) struct Bundle {
    files: Vec<(String, Cow<'static, str>)>,
    /// Written only where there is no such file yet.
    files_if_missing: &'static [(&'static str, &'static str)],
}

impl Bundle {
    /// What every new project gets.
    fn for_new_project() -> Self {
        let extras = &[
            (".gitignore", include_str!("starter/gitignore")),
            (".env.example", include_str!("starter/env.example")),
        ];
        Self { files: Vec::new(), files_if_missing: extras }
    }

    /// A settings file gets a first line that leads editors to its schema, which is added too.
    fn add(&mut self, path: impl Into<String>, text: impl Into<Cow<'static, str>>) {
        let (path, mut text) = (path.into(), text.into());
        if let Some(kind) = ConfigFileKind::from_path(&path) {
            let schema = format!(".editor/{}", kind.schema_file_name());
            let up = "../".repeat(path.matches('/').count());
            let up = if up.is_empty() { "./" } else { &up };
            text = format!("# yaml-language-server: $schema={up}{schema}\n{text}").into();
            if !self.files.iter().any(|(known, _)| *known == schema) {
                self.files.push((schema, kind.json_schema().into()));
            }
        }
        self.files.push((path, text));
    }

    /// Refuses a folder in which writing would change a file.
    pub(crate) fn check_no_conflicts(&self, folder: &Path) -> Result<()> {
        let differing = self.files.iter().filter(|(path, text)| {
            let file = folder.join(path);
            file.symlink_metadata().is_ok() && !fs::read(file).is_ok_and(|it| it == text.as_bytes())
        });
        let names: Vec<_> = differing.map(|(path, _)| path.as_str()).collect();
        if !names.is_empty() {
            bail!(
                UserError::conflict(format!(
                    "{} already has other versions of {}",
                    format::display_path(folder),
                    quoted_list(names)
                ))
                .with_hint("add --force to replace them; other files are left alone")
            );
        }
        Ok(())
    }

    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        let extras = self.files_if_missing.iter().filter(|(path, _)| !folder.join(path).exists());
        let files = self.files.iter().map(|(path, text)| (path.as_str(), text.as_ref()));
        for (path, text) in files.chain(extras.copied()) {
            let file = folder.join(path);
            fs::create_dir_all(file.parent().unwrap_or(folder))
                .and_then(|()| fs::write(&file, text))
                .with_context(|| format!("cannot write {}", format::display_path(&file)))?;
        }
        Ok(())
    }
}
