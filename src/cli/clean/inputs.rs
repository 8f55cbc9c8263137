//! Finds the files that a project's workflows read, which `agac clean` must leave alone. Paths are
//! compared with their symbolic links resolved, and the links themselves are protected too.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use agac_base::diagnostic::Findings;
use agac_workflow::config::sandbox::{self, Scenario, ScenarioInput};
use agac_workflow::config::{self, Project, WorkflowDir};
use walkdir::WalkDir;

/// The places from which one workflow reads its input and its seed data (reference files that all
/// records share).
pub(super) struct WorkflowInputPaths {
    pub(super) workflow: String,
    /// This is false if the workflow has errors, in which case it may read further places.
    pub(super) is_complete: bool,
    /// The links that are followed on the way to its input and seed data.
    links: HashSet<PathBuf>,
    /// The real paths of its input and seed folders, and of the targets of the links in them.
    roots: Vec<PathBuf>,
    /// The subset of `roots` that holds its seed data or its sandbox's input.
    seed_roots: Vec<PathBuf>,
    /// The real paths of the workflow's output folders. They are not read as input, even if they
    /// are below one of `roots`.
    output_dirs: Vec<PathBuf>,
}

impl WorkflowInputPaths {
    pub(super) fn load_all(project: &Project) -> Vec<Self> {
        project
            .all_workflows()
            .iter()
            .map(|workflow_dir| Self::load(project, workflow_dir))
            .collect()
    }

    fn load(project: &Project, workflow_dir: &WorkflowDir) -> Self {
        let mut findings = Findings::default();
        let loaded = config::load_workflow(project, &workflow_dir.name, None, &mut findings);
        let is_complete = loaded.is_some() && !findings.has_errors();
        let mut folders = vec![workflow_dir.io_dir.join("staging")];
        let mut seed_folders = Vec::from_iter(sandbox_input(project, workflow_dir));
        let mut generated_dirs = Vec::new();
        if let Some(workflow) = loaded {
            folders.push(workflow.source.folder);
            seed_folders.extend(workflow.seed_folders);
            generated_dirs = workflow.source.generated_folders;
        }
        let mut links = HashSet::new();
        let seed_roots = real_roots(&seed_folders, &generated_dirs, &mut links);
        let roots =
            [real_roots(&folders, &generated_dirs, &mut links), seed_roots.clone()].concat();
        let output_dirs =
            generated_dirs.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
        Self {
            workflow: workflow_dir.name.clone(),
            is_complete,
            links,
            roots,
            seed_roots,
            output_dirs,
        }
    }

    /// Whether a file in `staging` is there as seed data or as a sandbox's input.
    pub(super) fn is_seed(&self, file: &Path, staging: &Path) -> bool {
        let Some(file) = canonicalize_parent(file) else { return false };
        let Ok(staging) = staging.canonicalize() else { return false };
        let mut roots_in_staging =
            self.seed_roots.iter().filter(|root| root.starts_with(&staging) && **root != staging);
        roots_in_staging.any(|root| file.starts_with(root))
    }

    /// Whether deleting this folder, or this link, would remove something that the workflow reads.
    pub(super) fn overlaps(&self, path: &Path) -> bool {
        let holds_link = canonicalize_parent(path)
            .is_some_and(|path| self.links.iter().any(|link| link.starts_with(&path)));
        if holds_link || path.is_symlink() {
            return holds_link;
        }
        let Ok(real) = path.canonicalize() else { return false };
        let is_skipped = self.output_dirs.iter().any(|folder| real.starts_with(folder));
        self.roots
            .iter()
            .any(|root| root.starts_with(&real) || (real.starts_with(root) && !is_skipped))
    }
}

/// Returns the file or folder that the workflow's sandbox scenario (`sandbox.yml`) names as its
/// `input`.
fn sandbox_input(project: &Project, workflow_dir: &WorkflowDir) -> Option<PathBuf> {
    let file = sandbox::find_file(project, "sandbox", &workflow_dir.name)?;
    match Scenario::read(project, &file, &mut Findings::default())?.input? {
        ScenarioInput::Path(path) => Some(project.root.join(path.value)),
        ScenarioInput::Inline(_) => None,
    }
}

/// Returns the real paths of `folders` and of the targets of the links in them, without entering
/// agac's own `generated_dirs`. Adds the links on the way to `links`.
fn real_roots(
    folders: &[PathBuf],
    generated_dirs: &[PathBuf],
    links: &mut HashSet<PathBuf>,
) -> Vec<PathBuf> {
    let mut roots = Vec::new();
    for folder in folders {
        add_links(folder, links);
        let entries = WalkDir::new(folder).follow_links(true).into_iter();
        let entries = entries.filter_entry(|entry| {
            entry.depth() == 0 || !generated_dirs.iter().any(|folder| folder == entry.path())
        });
        for entry in entries.flatten() {
            if entry.depth() == 0 || entry.path_is_symlink() {
                roots.extend(entry.path().canonicalize());
                add_links(entry.path(), links);
            }
        }
    }
    roots
}

/// Adds each link that is followed to reach `path`.
fn add_links(path: &Path, links: &mut HashSet<PathBuf>) {
    for link in path.ancestors().filter(|path| path.is_symlink()).filter_map(canonicalize_parent) {
        if links.insert(link.clone())
            && let Some(folder) = link.parent()
            && let Ok(target) = link.read_link()
        {
            add_links(&folder.join(target), links);
        }
    }
}

/// Returns the real path of an entry, which is not followed if it is a link.
fn canonicalize_parent(path: &Path) -> Option<PathBuf> {
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}
