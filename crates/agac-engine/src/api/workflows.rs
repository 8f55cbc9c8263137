//! Lists the workflows that can be run from a folder, and describes one of them.
//!
//! These calls serve stepped runs, which need no project file and give each error a code.

use std::sync::Arc;

use agac_base::diagnostic::{FindingSeverity, Findings};
use agac_base::error::UserError;
use agac_base::text::{escape_controls, truncate_chars};
use agac_workflow::compile::{CompileOptions, compile};
use agac_workflow::config::{Project, WorkflowDir};
use agac_workflow::plan::Plan;
use anyhow::Result;
use serde::Serialize;

use super::project::{ApiNotice, ProjectApi};
use super::report::Report;
use crate::output::diagram;
use crate::output::format::table;
use crate::stepping::{GraphShape, GraphShapeEdge, coded_error};

/// The most characters of a description that the table shows.
const MAX_DESCRIPTION_CHARS: usize = 100;

/// Where the errors of a workflow that fails its checks are reported.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FindingsPlace {
    /// As a notice, with their source text.
    Notice,
    /// In the error's message, one to a line, for a caller that reads only that.
    ErrorMessage,
}

#[derive(Serialize)]
#[serde(transparent)]
pub struct WorkflowList(Vec<WorkflowEntry>);

#[derive(Serialize)]
struct WorkflowEntry {
    name: String,
    version: Option<String>,
    description: Option<String>,
    /// `global` for a workflow in the user's home folder, otherwise `local`.
    scope: &'static str,
    path: String,
    /// Why the workflow fails its checks.
    error: Option<String>,
}

#[derive(Serialize)]
pub struct WorkflowDetails {
    #[serde(flatten)]
    entry: WorkflowEntry,
    author: Option<String>,
    repository: Option<String>,
    license: Option<String>,
    layers: Vec<Vec<String>>,
    edges: Vec<GraphShapeEdge>,
    /// The workflow's file, from the project's root.
    #[serde(skip)]
    short_path: String,
    #[serde(skip)]
    pub plan: Arc<Plan>,
}

impl ProjectApi {
    /// The workflows of the project and of the home folder, including broken ones.
    pub fn list_workflows(&self) -> WorkflowList {
        let project = self.context().project();
        let mut entries = Vec::new();
        for workflow in project.all_workflows() {
            let compiled = compile(&project, &workflow.name, &CompileOptions::default());
            let mut entry = WorkflowEntry::new(&project, workflow, compiled.plan.as_deref());
            if compiled.plan.is_none() {
                entry.error = Some(error_lines(&compiled.findings));
            }
            entries.push(entry);
        }
        WorkflowList(entries)
    }

    pub fn describe_workflow(&self, name: &str, place: FindingsPlace) -> Result<WorkflowDetails> {
        let project = self.context().project();
        let plan = self.compile_with_codes(&project, name, &CompileOptions::default(), place)?;
        let shape = GraphShape::from_plan(&plan);
        Ok(WorkflowDetails {
            entry: WorkflowEntry::new(&project, &project.workflow(name)?, Some(&plan)),
            author: plan.metadata.author.clone(),
            repository: plan.metadata.repository.clone(),
            license: plan.metadata.license.clone(),
            layers: shape.layers,
            edges: shape.edges,
            short_path: project.display_workflow_file(name),
            plan,
        })
    }

    /// Builds a workflow's plan, or returns an error that has a code for scripts.
    pub(super) fn compile_with_codes(
        &self,
        project: &Project,
        name: &str,
        options: &CompileOptions,
        place: FindingsPlace,
    ) -> Result<Arc<Plan>> {
        if let Err(error) = project.workflow(name) {
            return Err(coded_error("workflow_not_found", UserError::from_chain(&error)));
        }
        let compiled = compile(project, name, options);
        let mut message = format!("`{name}` did not pass its checks");
        if compiled.plan.is_none() && place == FindingsPlace::ErrorMessage {
            message += &format!(":\n{}", error_lines(&compiled.findings));
        } else {
            self.notify(ApiNotice::Findings(&compiled.findings));
        }
        compiled.plan.ok_or_else(|| coded_error("invalid_workflow", UserError::invalid(message)))
    }
}

/// The errors among `findings`, each on one line with its place and its hint.
fn error_lines(findings: &Findings) -> String {
    let mut lines = Vec::new();
    for finding in findings.as_slice() {
        if finding.severity != FindingSeverity::Error {
            continue;
        }
        let mut line = String::new();
        if let Some(span) = &finding.span {
            line += &format!("{}:{}: ", span.file.path, span.position().0);
        }
        line += &finding.message;
        if let Some(hint) = &finding.hint {
            line += &format!("; {hint}");
        }
        lines.push(line);
    }
    lines.join("\n")
}

impl WorkflowEntry {
    fn new(project: &Project, workflow: &WorkflowDir, plan: Option<&Plan>) -> Self {
        let path = workflow.definition_file().unwrap_or_else(|| project.root.join(&workflow.dir));
        Self {
            name: workflow.name.clone(),
            version: plan.and_then(|plan| plan.metadata.version.clone()),
            description: plan.map(|plan| plan.description.clone()).filter(|text| !text.is_empty()),
            scope: if workflow.is_global { "global" } else { "local" },
            path: path.to_string_lossy().into_owned(),
            error: None,
        }
    }

    fn table_row(&self) -> Vec<String> {
        let about = match first_line(self.error.as_deref()) {
            "" => {
                let description = first_line(self.description.as_deref());
                truncate_chars(description, MAX_DESCRIPTION_CHARS).into_owned()
            }
            error => format!("ERROR {error}"),
        };
        let name = first_line(Some(&self.name));
        let version = first_line(self.version.as_deref());
        vec![self.scope.into(), name.into(), version.into(), about]
    }
}

fn first_line(text: Option<&str>) -> &str {
    text.and_then(|text| text.lines().next()).unwrap_or_default()
}

impl Report for WorkflowList {
    fn text(&self) -> String {
        if self.0.is_empty() {
            return String::new();
        }
        let rows: Vec<_> = self.0.iter().map(WorkflowEntry::table_row).collect();
        table(&["scope", "name", "version", "description"], &rows)
    }

    fn note(&self) -> Option<String> {
        self.0.is_empty().then(|| "There are no workflows here. `agac init .` writes one.".into())
    }
}

impl Report for WorkflowDetails {
    /// The workflow's metadata, and a drawing of its graph.
    fn text(&self) -> String {
        let facts = [
            ("name:", Some(self.entry.name.as_str())),
            ("version:", self.entry.version.as_deref()),
            ("description:", self.entry.description.as_deref()),
            ("scope:", Some(self.entry.scope)),
            ("path:", Some(self.short_path.as_str())),
            ("author:", self.author.as_deref()),
            ("repository:", self.repository.as_deref()),
            ("license:", self.license.as_deref()),
        ];
        let mut text = String::new();
        for (label, value) in facts {
            if let Some(value) = value {
                text += &format!("{label:13}{}\n", escape_controls(value.trim()));
            }
        }
        format!("{text}\n{}", diagram::render_terminal(&self.plan))
    }
}
