//! Which files a model may read and write.

use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use agac_workflow::config::display_path;

/// A path in the project, which need not exist.
#[derive(PartialEq)]
pub(super) struct ConfinedPath {
    /// With every link followed.
    pub(super) real_path: PathBuf,
    /// With all links followed but the last.
    pub(super) entry_path: PathBuf,
    /// From the root and with slashes: as it was asked for, and where it leads.
    pub(super) relative_names: [String; 2],
}

/// `home` is `$AGAC_HOME`, which may lie inside a project.
pub(super) fn confine_path(
    root: &Path,
    home: Option<&Path>,
    written: &str,
) -> Result<ConfinedPath> {
    ensure!(!Path::new(written).starts_with("~"), "`{written}` is outside the project");
    let real_root = root.canonicalize()?;
    let asked = real_root.join(Path::new(written).strip_prefix(root).unwrap_or(written.as_ref()));
    let follow = |path| resolve_links(path).with_context(|| format!("cannot use `{written}`"));
    let real = follow(&asked)?;
    let entry = match asked.parent().zip(asked.file_name()).filter(|_| real != real_root) {
        Some((parent, name)) => follow(parent)?.join(name),
        None => real.clone(),
    };
    let home = home.and_then(|home| home.canonicalize().ok());
    for path in [&real, &entry] {
        ensure!(path.starts_with(&real_root), "`{written}` is outside the project");
        let is_settings = home.as_ref().is_some_and(|home| path.starts_with(home));
        ensure!(!is_settings, "`{written}` is among the assistant's own settings");
    }
    let names = [&asked, &real].map(|path| display_path(&real_root, path));
    if let Some(part) = names.iter().find_map(|name| forbidden_component(name)) {
        bail!("`{written}` is closed to the assistant, as is every `{part}`");
    }
    Ok(ConfinedPath { real_path: real, entry_path: entry, relative_names: names })
}

/// Follows the links of the part that exists.
fn resolve_links(path: &Path) -> Result<PathBuf> {
    for known in path.ancestors() {
        match known.symlink_metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            found => found?,
        };
        let mut real = known.canonicalize().context("a link in it leads nowhere")?;
        for part in path.strip_prefix(known)?.components() {
            ensure!(matches!(part, Component::Normal(_)), "`..` follows a folder that is missing");
            real.push(part);
        }
        return Ok(real);
    }
    bail!("no part of it exists")
}

/// Case is ignored, as some file systems ignore it.
fn forbidden_component(name: &str) -> Option<&'static str> {
    let name = name.to_lowercase();
    let parts: Vec<_> = name.split('/').collect();
    parts.iter().enumerate().find_map(|(index, part)| match *part {
        _ if part.starts_with(".env") => Some(".env*"),
        ".git" => Some(".git"),
        ".agac" if parts.get(index + 1) != Some(&"workflows") => Some(".agac"),
        _ => None,
    })
}

#[cfg(all(test, unix))]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn paths_stay_in_the_project_and_out_of_its_secrets() {
        let outer = tempfile::tempdir().unwrap();
        let root = outer.path().join("project");
        for folder in ["docs", ".git", ".agac/workflows", ".agac/runs", "home"] {
            fs::create_dir_all(root.join(folder)).unwrap();
        }
        fs::write(root.join(".env"), "").unwrap();
        let links = [("up", ".."), ("keys", ".env"), ("lost", "../new"), ("manual", "docs")];
        links.iter().for_each(|(name, target)| symlink(target, root.join(name)).unwrap());
        let inside = root.join("docs/a.md").display().to_string();
        let resolve = |path| confine_path(&root, Some(&root.join("home")), path);
        for (path, real) in [
            (".", ""),
            ("docs/../new/deep/a.yml", "new/deep/a.yml"),
            ("manual/a.md", "docs/a.md"),
            (&inside, "docs/a.md"),
            (".agac/workflows/w/index.ts", ".agac/workflows/w/index.ts"),
            (".gitignore", ".gitignore"),
        ] {
            assert_eq!(resolve(path).unwrap().relative_names[1], real);
        }
        let outside = outer.path().join("a").display().to_string();
        for (path, why) in [
            ("../a", "outside"),
            (&outside, "outside"),
            ("up/a", "outside"),
            ("new/../../a", "missing"),
            ("lost", "nowhere"),
            ("keys", ".env*"),
            ("docs/.ENV.local", ".env*"),
            (".git/hooks/pre-commit", ".git"),
            (".agac/workflows/../runs/a", ".agac"),
            ("home/assistant/config.json", "settings"),
            ("a\0b", "cannot use"),
        ] {
            let error = format!("{:#}", resolve(path).err().unwrap());
            assert!(error.contains(why), "{path}: {error}");
        }
    }
}
