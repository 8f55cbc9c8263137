//! A project's folder: its root, its workflows and the files that are found by name.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::bail;

use super::discovery::{MARKS, Tree, WorkflowDir};
use super::env_file;
use crate::diagnostic::{Code, Finding, Findings, SourceFile, quoted, suggest};
use crate::text::printable;

const PROJECT_FILES: [&str; 3] = ["agent_actions.yml", "agent_actions.yaml", ".agent_actions.yml"];
pub(super) const MAX_FILE_BYTES: u64 = 10 << 20;

static FROM_ENV_FILE: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub(crate) struct Project {
    pub(crate) root: PathBuf,
    /// The folder of macros for workflow files.
    pub(crate) templates: PathBuf,
    /// Problems in `.env`, which are shown with each workflow's own.
    pub(super) findings: Findings,
    shelf: Option<PathBuf>,
    tree: OnceLock<Tree>,
}

impl Project {
    /// As [`Self::around`], but it must be a project, or at least have a workflow.
    pub(crate) fn find(cwd: &Path, shelf: Option<PathBuf>) -> anyhow::Result<Self> {
        let project = Self::around(cwd, shelf);
        if project.is_bare() && project.discovered().is_empty() {
            bail!(
                "no agent_actions.yml in {} or above it; run agac inside a project",
                cwd.display()
            );
        }
        Ok(project)
    }

    /// Finds the project around `cwd`, and adds its `.env` to the environment. Call it before any
    /// thread starts. `shelf` replaces all the places where workflows are looked for.
    pub(crate) fn around(cwd: &Path, shelf: Option<PathBuf>) -> Self {
        let home = std::env::home_dir();
        let is_root = |dir: &&Path| {
            let is_shelved = dir.parent().is_some_and(|parent| parent.ends_with("workflows"));
            dir.join("agent_config").is_dir() && !is_shelved
                || MARKS.iter().any(|mark| dir.join(mark).is_dir()) && home.as_deref() != Some(dir)
        };
        let root = cwd.ancestors().find(|dir| project_file(dir).is_some());
        let root = root.or_else(|| cwd.ancestors().find(is_root)).unwrap_or(cwd);
        let mut findings = Findings::default();
        let env = root.join(".env");
        if env.is_file() {
            match read(root, &env) {
                Err(finding) => findings.push(finding),
                Ok(file) => {
                    for (name, value) in env_file::parse(&file, &mut findings) {
                        if std::env::var_os(&name).is_none() {
                            FROM_ENV_FILE
                                .lock()
                                .unwrap_or_else(PoisonError::into_inner)
                                .push(name.clone());
                            // SAFETY: no other thread has started, so none reads the environment.
                            unsafe { std::env::set_var(name, value) };
                        }
                    }
                }
            }
        }
        Self { findings, shelf, ..Self::at(root) }
    }

    /// The project at a known root, as it is now. It leaves the environment alone.
    pub(crate) fn reopen(root: &Path, shelf: Option<PathBuf>) -> Self {
        Self { shelf, ..Self::at(root) }
    }

    /// The variables that `.env` has set. A child that inherited them would miss an edit to it.
    pub(crate) fn variables() -> Vec<String> {
        FROM_ENV_FILE.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// What `.env` says now.
    pub(crate) fn env_file(&self) -> Vec<(String, String)> {
        let file = self.read(&self.root.join(".env")).into_iter();
        file.flat_map(|file| env_file::parse(&file, &mut Findings::default())).collect()
    }

    /// Takes any folder for a project, and leaves the environment alone.
    pub(crate) fn at(root: &Path) -> Self {
        let (findings, tree) = Default::default();
        Self {
            root: root.to_owned(),
            templates: root.join("templates"),
            findings,
            shelf: None,
            tree,
        }
    }

    /// Its own, without the global ones.
    pub(crate) fn workflows(&self) -> &[WorkflowDir] {
        let all = self.discovered();
        &all[..all.partition_point(|workflow| !workflow.is_global)]
    }

    pub(crate) fn discovered(&self) -> &[WorkflowDir] {
        &self.tree().workflows
    }

    /// It may be any folder, such as the user's home, which must not be walked.
    fn is_bare(&self) -> bool {
        self.file().is_none() && !self.root.join("agent_config").is_dir()
    }

    fn survey(&self) -> Tree {
        let mut tree = Tree::default();
        let usual = ["agent_workflow", "prompt_store", "schema", "branches"];
        let usual = usual.map(|name| self.root.join(name));
        for folder in if self.is_bare() { &usual[..] } else { std::slice::from_ref(&self.root) } {
            let Tree { workflows, files } = Tree::walk(folder);
            tree.workflows.extend(workflows);
            tree.files.extend(files);
        }
        if let Some(shelf) = &self.shelf {
            tree.workflows.clear();
            tree.shelve(shelf, false);
            let mut seen = std::collections::HashSet::new();
            tree.files.retain(|file| seen.insert(file.clone()));
            return tree;
        }
        let home = std::env::home_dir();
        for base in [Some(&self.root), home.as_ref()].into_iter().flatten() {
            for mark in MARKS {
                tree.shelve(&base.join(mark).join("workflows"), Some(base) == home.as_ref());
            }
        }
        tree
    }

    pub(crate) fn workflow(&self, name: &str) -> anyhow::Result<WorkflowDir> {
        match self.lookup(name) {
            Ok(workflow) => Ok(workflow.clone()),
            Err(Finding { message, hint, .. }) => {
                bail!("{}; {}", printable(&message), printable(&hint.unwrap_or_default()))
            }
        }
    }

    /// A workflow's file as messages give it, or the project's if there is no such workflow.
    pub(crate) fn workflow_file(&self, name: &str) -> String {
        let found = self.lookup(name).ok().and_then(WorkflowDir::file).or_else(|| self.file());
        found.map_or_else(|| PROJECT_FILES[0].to_owned(), |path| self.show(&path))
    }

    pub(super) fn lookup(&self, name: &str) -> Result<&WorkflowDir, Finding> {
        let found: Vec<_> = self.discovered().iter().filter(|found| found.name == name).collect();
        match found[..] {
            [workflow] => Ok(workflow),
            [] => {
                let names = self.discovered().iter().map(|workflow| workflow.name.as_str());
                let create = format!("create agent_workflow/{name}/agent_config/{name}.yml");
                Err(Code::UnknownWorkflow
                    .unplaced(format!("the project has no workflow `{name}`"))
                    .hint(suggest(name, names, &create)))
            }
            _ => {
                let dirs: Vec<_> = found.iter().map(|found| self.show(&found.dir)).collect();
                let dirs = quoted(dirs.iter().map(String::as_str));
                Err(Code::AmbiguousFile
                    .unplaced(format!("several workflows are named `{name}`: {dirs}"))
                    .fix("rename all but one"))
            }
        }
    }

    pub(super) fn tree(&self) -> &Tree {
        self.tree.get_or_init(|| self.survey())
    }

    pub(super) fn file(&self) -> Option<PathBuf> {
        project_file(&self.root)
    }

    pub(super) fn read(&self, path: &Path) -> Result<Arc<SourceFile>, Finding> {
        read(&self.root, path)
    }

    /// A path as messages give it.
    pub(crate) fn show(&self, path: &Path) -> String {
        show(&self.root, path)
    }
}

/// Whether a folder holds data, build output or another project.
pub(crate) fn is_foreign(dir: &Path) -> bool {
    let name = dir.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with('.')
        || matches!(&*name, "agent_io" | "node_modules" | "__pycache__")
        || (name == "target" && dir.with_file_name("Cargo.toml").exists())
        || is_environment_or_cache(dir)
        || project_file(dir).is_some()
}

pub(crate) fn is_environment_or_cache(dir: &Path) -> bool {
    ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"].iter().any(|mark| dir.join(mark).exists())
}

/// Whether a folder holds agac's own stores or logs.
pub(crate) fn is_run_data(dir: &Path) -> bool {
    let names = ["agent_io/store", "agent_io/logs", "agent_io/sandbox", ".agac/runs"];
    names.iter().any(|name| dir.ends_with(name))
}

fn project_file(dir: &Path) -> Option<PathBuf> {
    PROJECT_FILES.iter().map(|name| dir.join(name)).find(|path| path.is_file())
}

pub(super) fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

pub(super) fn stem(path: &Path) -> &str {
    path.file_stem().and_then(|stem| stem.to_str()).unwrap_or_default()
}

pub(crate) fn show(root: &Path, path: &Path) -> String {
    let relative = path.strip_prefix(root).unwrap_or(path);
    relative.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

/// Reads a file with its line ends made `\n`, so that a checkout's style changes no prompt.
pub(super) fn read(root: &Path, path: &Path) -> Result<Arc<SourceFile>, Finding> {
    let shown = show(root, path);
    if path.metadata().is_ok_and(|metadata| metadata.len() > MAX_FILE_BYTES) {
        return Err(Code::Limit
            .unplaced(format!("{shown} is larger than {} MB", MAX_FILE_BYTES >> 20))
            .fix("split it, or stage bulk data as input"));
    }
    match crate::text::read(path) {
        Ok(text) => Ok(Arc::new(SourceFile { path: shown, text: text.replace("\r\n", "\n") })),
        Err(error) => Err(Code::UnreadableFile
            .unplaced(format!("cannot read {shown}: {error}"))
            .fix("it must be a readable file of UTF-8 text")),
    }
}
