//! Finds workflows: in the project, and on the shelves of folders that hold nothing else.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::project::{is_non_source_dir, lowercase_extension};

const BUILDER_FILES: [&str; 4] = ["index.ts", "index.mts", "index.js", "index.mjs"];
/// In the project's root or the home folder, each holds a shelf named `workflows`.
pub(super) const MARKER_FOLDERS: [&str; 2] = [".agac", ".dagman"];

#[derive(Clone, Debug)]
pub struct WorkflowDir {
    pub name: String,
    /// The folder that holds `agent_config` or a builder's file.
    pub dir: PathBuf,
    pub io_dir: PathBuf,
    pub(super) is_in_workflows_dir: bool,
    /// It lies on a shelf of the home folder.
    pub is_global: bool,
}

impl WorkflowDir {
    fn from_dir(dir: &Path) -> Option<Self> {
        let (name, io_dir) = (dir.file_name()?.to_str()?.to_owned(), dir.join("agent_io"));
        Some(Self {
            name,
            dir: dir.to_owned(),
            io_dir,
            is_in_workflows_dir: false,
            is_global: false,
        })
    }

    /// For results that are kept apart from their workflow.
    pub fn from_results_dir(name: &str, folder: &Path) -> Self {
        let (name, dir, io_dir) = (name.to_owned(), folder.to_owned(), folder.to_owned());
        Self { name, dir, io_dir, is_in_workflows_dir: false, is_global: false }
    }

    pub fn definition_file(&self) -> Option<PathBuf> {
        let yaml = |end| self.dir.join("agent_config").join(format!("{}.{end}", self.name));
        let built = BUILDER_FILES.map(|name| self.dir.join(name));
        ["yml", "yaml"].map(yaml).into_iter().chain(built).find(|path| path.exists())
    }

    /// Whether loading it runs the project's code.
    pub fn is_builder(&self) -> bool {
        self.definition_file().is_some_and(|file| file.parent() == Some(&self.dir))
    }
}

/// What walks of folders find, in order of path.
#[derive(Default)]
pub(super) struct ProjectTree {
    pub(super) workflows: Vec<WorkflowDir>,
    /// Those that may be prompts or schemas.
    pub(super) files: Vec<PathBuf>,
}

impl ProjectTree {
    pub(super) fn walk(root: &Path) -> Self {
        let mut tree = Self::default();
        // A link may lead to a workflow that is also reached directly.
        let mut seen = BTreeSet::new();
        let entries = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        let wanted = |entry: &walkdir::DirEntry| {
            entry.depth() == 0 || !entry.file_type().is_dir() || !is_non_source_dir(entry.path())
        };
        for entry in entries.filter_entry(wanted).flatten() {
            let (path, name) = (entry.path(), entry.file_name());
            let Some(dir) = path.parent() else { continue };
            let marks_a_workflow = if entry.file_type().is_file() {
                if matches!(lowercase_extension(path).as_str(), "md" | "yml" | "yaml" | "json") {
                    tree.files.push(path.to_owned());
                }
                BUILDER_FILES.iter().any(|known| name == *known)
                    && (dir.join("agent_io").is_dir()
                        || dir.parent().is_some_and(|it| it.ends_with("agent_workflow")))
            } else {
                name == "agent_config"
            };
            if marks_a_workflow
                && let Some(found) = WorkflowDir::from_dir(dir)
                && seen.insert((found.name.clone(), dir.canonicalize().ok()))
            {
                tree.workflows.push(found);
            }
        }
        tree
    }

    /// Adds the workflows of a shelf, except those whose names are taken.
    pub(super) fn add_workflows_dir(&mut self, shelf: &Path, is_global: bool) {
        let entries = WalkDir::new(shelf).min_depth(1).max_depth(1).sort_by_file_name();
        for found in entries.into_iter().flatten().filter_map(|it| WorkflowDir::from_dir(it.path()))
        {
            let is_workflow =
                found.definition_file().is_some() || found.dir.join("agent_config").is_dir();
            if is_workflow && self.workflows.iter().all(|known| known.name != found.name) {
                self.files.extend(Self::walk(&found.dir).files);
                self.workflows.push(WorkflowDir { is_in_workflows_dir: true, is_global, ..found });
            }
        }
    }
}
