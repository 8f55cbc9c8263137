//! Tracks which of a project's prompts, schemas and branches (reusable lists of actions) have been
//! loaded, so that a lint can report those that no workflow uses.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use agac_base::diagnostic::{SourceFile, Span};
use walkdir::WalkDir;

use super::discovery::WorkflowDir;
use super::files::{file_stem, is_non_source_dir, lowercase_extension};
use super::project::Project;
use super::prompts;

/// The assets that one or more workflows have loaded.
#[derive(Default)]
pub struct ProjectAssets {
    /// Every schema file that a workflow could name.
    pub(super) schema_files: BTreeSet<PathBuf>,
    pub(super) used_schemas: HashSet<PathBuf>,
    /// The file and the name of each prompt block that was loaded.
    pub(super) used_prompts: HashSet<(PathBuf, String)>,
    pub(crate) used_branches: HashSet<String>,
}

/// A prompt, a schema or a branch, with the name that a workflow would use for it.
pub enum ProjectAsset {
    Prompt(String),
    Schema(String),
    Branch(String),
}

impl ProjectAssets {
    pub(crate) fn merge(&mut self, other: Self) {
        let Self { schema_files, used_schemas, used_prompts, used_branches } = other;
        self.schema_files.extend(schema_files);
        self.used_schemas.extend(used_schemas);
        self.used_prompts.extend(used_prompts);
        self.used_branches.extend(used_branches);
    }

    /// Returns the assets that have not been loaded, each with its place.
    pub fn unused(&self, project: &Project) -> Vec<(ProjectAsset, Span)> {
        let first_line = |path: &Path| {
            let file = project.read_file(path).ok()?;
            Some(Span::new(&file, 0..file.text.find('\n').unwrap_or(file.text.len())))
        };
        let prompt_files: HashSet<_> = self.used_prompts.iter().map(|(path, _)| path).collect();
        let workflow_dirs = project.workflows().iter().map(|workflow| &workflow.dir);
        let branch_folders: HashSet<_> =
            workflow_dirs.chain([&project.root]).map(|dir| dir.join("branches")).collect();
        let mut unused = Vec::new();
        for path in &project.tree().files {
            let name = file_stem(path);
            if self.schema_files.contains(path) {
                if !self.used_schemas.contains(path)
                    && let Some(span) = first_line(path)
                {
                    unused.push((ProjectAsset::Schema(name.into()), span));
                }
            } else if lowercase_extension(path) == "md" {
                // Other Markdown files are skipped, since their prompt blocks may be mere examples.
                let is_in_prompt_store =
                    project.display_path(path).split('/').any(|part| part == "prompt_store");
                if prompt_files.contains(path)
                    || is_in_prompt_store && !name.eq_ignore_ascii_case("readme")
                {
                    unused.extend(self.unused_prompts(project, path));
                }
            } else if path.parent().is_some_and(|folder| branch_folders.contains(folder))
                && lowercase_extension(path) != "json"
                && !self.used_branches.contains(name)
            {
                unused.extend(first_line(path).map(|at| (ProjectAsset::Branch(name.into()), at)));
            }
        }
        unused
    }

    fn unused_prompts(&self, project: &Project, path: &Path) -> Vec<(ProjectAsset, Span)> {
        // This only feeds a lint, so an unreadable file is skipped.
        let Ok(file) = project.read_file(path) else { return Vec::new() };
        (prompts::opening_tags(&file.text))
            .filter(|(name, _)| !self.used_prompts.contains(&(path.to_owned(), (*name).to_owned())))
            .map(|(name, tag)| {
                (ProjectAsset::Prompt(format!("{}.{name}", file_stem(path))), Span::new(&file, tag))
            })
            .collect()
    }
}

impl Project {
    /// Returns the project file and a workflow's file, omitting either if it cannot be read.
    pub fn settings_files(&self, workflow: &str) -> Vec<Arc<SourceFile>> {
        let paths = [
            self.config_file(),
            self.find_workflow(workflow).ok().and_then(WorkflowDir::definition_file),
        ];
        paths.iter().flatten().filter_map(|path| self.read_file(path).ok()).collect()
    }

    /// Returns the files that may name a prompt, a schema or a branch: settings, templates and
    /// code.
    pub(crate) fn referencing_files(
        &self,
        tool_folders: &BTreeSet<PathBuf>,
    ) -> Vec<Arc<SourceFile>> {
        let workflow_dirs = self.workflows().iter().map(|workflow| &workflow.dir);
        let own =
            workflow_dirs.flat_map(|dir| ["agent_config", "branches"].map(|name| dir.join(name)));
        let shared = [self.templates_dir.clone(), self.root.join("branches")];
        let walk = |folder| {
            let entries = WalkDir::new(folder).follow_links(true).into_iter();
            entries
                .filter_entry(|entry| entry.depth() == 0 || !is_non_source_dir(entry.path()))
                .flatten()
        };
        let entries = own.chain(shared).chain(tool_folders.iter().cloned()).flat_map(walk);
        let files = entries.filter(|entry| entry.file_type().is_file());
        let paths: BTreeSet<_> =
            files.map(walkdir::DirEntry::into_path).chain(self.config_file()).collect();
        let extensions = ["yml", "yaml", "j2", "jinja", "jinja2", "py", "ts", "js", "mts", "mjs"];
        let paths =
            paths.iter().filter(|path| extensions.contains(&lowercase_extension(path).as_str()));
        paths.filter_map(|path| self.read_file(path).ok()).collect()
    }
}
