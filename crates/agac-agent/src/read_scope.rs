//! Decides which files an agent action's `read` tool may open: seed data, and the paths that the
//! action lists in `read_paths`.
//!
//! The action's `context_scope` decides what it sees of a record, so the tool may not open input
//! files or results unless `read_paths` names them. A "real path" here is an absolute one with
//! every link followed.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use agac_base::diagnostic::Findings;
use agac_data::input::DataSource;
use agac_workflow::config::{self, Project, ProjectLocation};
use agac_workflow::plan::withheld::WithheldData;
use agac_workflow::plan::{AgentSpec, Plan};

use crate::confined_path::confine_path;
use crate::library::{AgentLibrary, LibraryKind};

/// Where a workflow's records are, by real path.
struct RecordPaths {
    input_folder: Option<PathBuf>,
    /// The input files, with links resolved, and the folders of the store, results and logs.
    paths: HashSet<PathBuf>,
}

impl RecordPaths {
    fn from_source(source: &DataSource) -> Self {
        // If the input cannot be listed, only the generated folders are known to hold records.
        let files = source.list_files().map(|listing| listing.files).unwrap_or_default();
        let paths = files.iter().map(|file| &file.path).chain(&source.generated_folders);
        Self {
            input_folder: source.folder.canonicalize().ok(),
            paths: paths.filter_map(|path| path.canonicalize().ok()).collect(),
        }
    }

    /// Finds the records of the project's other workflows. A workflow that is built in TypeScript
    /// or JavaScript is left out, since loading it would run its code.
    fn from_other_workflows(plan: &Plan) -> Vec<Self> {
        let project = Project::open(&ProjectLocation::new(&plan.root, &plan.environment));
        let others = project
            .workflows()
            .iter()
            .filter(|other| other.name != plan.name && !other.is_builder());
        let loaded = others.filter_map(|other| {
            config::load_workflow(&project, &other.name, None, &mut Findings::default())
        });
        loaded.map(|workflow| Self::from_source(&workflow.source)).collect()
    }
}

/// The files that one agent action may read.
pub struct ReadScope {
    root: PathBuf,
    /// The paths that need not be listed: the seed folders, and the agent's skills and memory.
    implied_paths: Vec<PathBuf>,
    /// The agent's `read_paths`.
    listed_paths: Vec<PathBuf>,
    /// This workflow's records, and the seed files that the agent may not see whole.
    records: RecordPaths,
    /// The records of the other workflows. They matter only if there are `listed_paths`.
    other_records: Vec<RecordPaths>,
    /// Whether whole records would show the agent a field that is held back from it.
    pub(super) hides_fields: bool,
}

impl ReadScope {
    /// `enabled_skills` come from the assistant's settings, and apply if the agent names no skills.
    pub fn new(
        plan: &Plan,
        agent: &AgentSpec,
        withheld: &WithheldData,
        enabled_skills: &[String],
    ) -> Self {
        let mut implied_paths = plan.seed_folders.clone();
        if agent.tools.iter().any(|tool| tool == "use_skill") {
            for id in agent.skills.as_deref().unwrap_or(enabled_skills) {
                let Ok(file) = LibraryKind::Skill.relative_path(id) else { continue };
                implied_paths
                    .extend(Path::new(&file).parent().map(|folder| plan.root.join(folder)));
            }
        }
        if agent.memory {
            let files = [
                LibraryKind::Memory.relative_path("global").ok(),
                AgentLibrary::memory_file(&plan.name),
            ];
            implied_paths.extend(files.iter().flatten().map(|file| plan.root.join(file)));
        }
        let mut records = RecordPaths::from_source(&plan.source);
        records
            .paths
            .extend(withheld.seed_files.iter().filter_map(|file| file.canonicalize().ok()));
        let other_records = if agent.read_paths.is_empty() {
            Vec::new()
        } else {
            RecordPaths::from_other_workflows(plan)
        };
        Self {
            root: plan.root.canonicalize().unwrap_or_else(|_| plan.root.clone()),
            implied_paths,
            listed_paths: agent.read_paths.iter().map(|path| plan.root.join(path)).collect(),
            records,
            other_records,
            hides_fields: withheld.has_hidden_fields,
        }
    }

    /// Whether the file or folder at a real path may be read. Records are readable only below a
    /// listed path that itself names records. Listing a parent folder, such as the project's root,
    /// is not enough.
    fn is_readable(&self, real: &Path) -> bool {
        let covers = |allowed: &PathBuf| real.starts_with(allowed);
        if self.contains_records(real) {
            let names_records = |listed: &PathBuf| {
                self.contains_records(listed) || self.records.input_folder.as_ref() == Some(listed)
            };
            return self
                .real_paths(&self.listed_paths)
                .filter(names_records)
                .any(|path| covers(&path));
        }
        // Another workflow's input is readable only through a path that names the file itself, or
        // that lies in that workflow's input folder.
        let owners = self.other_records.iter().filter(|other| other.paths.contains(real));
        let input_folders: Vec<_> =
            owners.filter_map(|other| other.input_folder.as_ref()).collect();
        let is_specific_enough = |listed: &PathBuf| {
            input_folders.is_empty()
                || listed == real
                || input_folders.iter().any(|folder| listed.starts_with(folder))
        };
        self.real_paths(&self.implied_paths)
            .chain(self.real_paths(&self.listed_paths).filter(is_specific_enough))
            .any(|path| covers(&path))
    }

    /// Whether a real path may be read, or is a folder on the way to one that may.
    pub(super) fn is_visible(&self, real: &Path) -> bool {
        self.is_readable(real)
            || self.allowed_paths().any(|path| path.starts_with(real) && self.is_readable(&path))
    }

    fn allowed_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.real_paths(&self.implied_paths).chain(self.real_paths(&self.listed_paths))
    }

    /// Resolves those of `paths` that exist now. Nothing is cached, since a tool may make one of
    /// them during the run.
    fn real_paths(&self, paths: &[PathBuf]) -> impl Iterator<Item = PathBuf> {
        let confined = paths
            .iter()
            .filter_map(|path| confine_path(&self.root, None, &path.to_string_lossy()).ok());
        confined.map(|path| path.real_path).filter(|real| real.exists())
    }

    /// Whether a real path is in any `agent_io` folder, or among this workflow's records.
    fn contains_records(&self, real: &Path) -> bool {
        let inside = real.strip_prefix(&self.root).unwrap_or(real);
        inside.iter().any(|name| name.eq_ignore_ascii_case("agent_io"))
            || real.ancestors().any(|path| self.records.paths.contains(path))
    }
}
