//! The files that a project's workflows read, which `clean` must leave alone.

use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use crate::config::{self, Project, WorkflowDir};
use crate::diagnostic::Findings;

/// What one workflow reads.
pub(super) struct Inputs {
    pub(super) workflow: String,
    /// False if the workflow has errors, so that it may read further places.
    pub(super) is_complete: bool,
    /// Its input and seed folders as it names them, with no link followed.
    folders: Vec<PathBuf>,
    /// The real paths of those folders, and of all that links in them lead to.
    roots: Vec<PathBuf>,
    /// The real folders that agac writes for it, which it skips if they lie below a root.
    skipped: Vec<PathBuf>,
}

impl Inputs {
    pub(super) fn of_all(project: &Project) -> Vec<Self> {
        project.discovered().iter().map(|home| Self::of(project, home)).collect()
    }

    fn of(project: &Project, home: &WorkflowDir) -> Self {
        let mut findings = Findings::default();
        let loaded = config::load(project, &home.name, None, &mut findings);
        let is_complete = loaded.is_some() && !findings.has_errors();
        let mut folders = vec![home.io_dir.join("staging")];
        let mut own = Vec::new();
        if let Some(workflow) = loaded {
            folders.push(workflow.source.folder);
            folders.extend(workflow.seed_folders);
            own = workflow.source.own;
        }
        let mut roots = Vec::new();
        for folder in &folders {
            let entries = WalkDir::new(folder).follow_links(true).into_iter();
            let entries = entries.filter_entry(|entry| {
                entry.depth() == 0 || !own.iter().any(|folder| folder == entry.path())
            });
            for entry in entries.flatten() {
                if entry.depth() == 0 || entry.path_is_symlink() {
                    roots.extend(entry.path().canonicalize());
                }
            }
        }
        let skipped = own.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
        Self { workflow: home.name.clone(), is_complete, folders, roots, skipped }
    }

    /// Whether deleting this folder, or this link, would take something that the workflow reads.
    pub(super) fn overlaps(&self, path: &Path) -> bool {
        if path.is_symlink() {
            return self.folders.iter().any(|folder| folder.starts_with(path));
        }
        let Ok(real) = path.canonicalize() else { return false };
        let is_skipped = self.skipped.iter().any(|folder| real.starts_with(folder));
        self.roots
            .iter()
            .any(|root| root.starts_with(&real) || real.starts_with(root) && !is_skipped)
    }
}
