//! The warnings that only `agac validate` gives. They need more than a workflow's definition: its
//! input, the text of its files, or the rest of the project.

mod columns;
mod mentions;
mod secrets;
mod unused;

pub use self::unused::ProjectUsage;
use crate::compile::{self, CompileOptions, CompileResult};
use crate::config::{self, Project, WorkflowConfig};
use crate::plan::Plan;
use agac_base::diagnostic::Findings;

/// As [`compile::compile`], with the further warnings if there is no error. `usage` learns what
/// the workflow uses.
pub fn lint_workflow(
    project: &Project,
    name: &str,
    options: &CompileOptions,
    usage: &mut ProjectUsage,
) -> CompileResult {
    let mut findings = Findings::default();
    let workflow =
        config::load_workflow(project, name, options.user_code.as_deref(), &mut findings);
    let plan = workflow.and_then(|workflow| {
        let plan = lint_loaded_workflow(project, &workflow, options, &mut findings)?;
        usage.add_workflow(workflow, &plan);
        Some(plan)
    });
    CompileResult {
        plan: plan.map(std::sync::Arc::new),
        findings,
        scenario_findings: Findings::default(),
    }
}

/// The checks that need no other workflow, for one that has been loaded with these `findings`.
pub fn lint_loaded_workflow(
    project: &Project,
    workflow: &WorkflowConfig,
    options: &CompileOptions,
    findings: &mut Findings,
) -> Option<Plan> {
    let plan = compile::compile_loaded(project, workflow, options, findings)?;
    let written = workflow.actions.iter().map(|action| (action.name.value.as_str(), action));
    columns::check(&plan, &written.collect(), findings);
    secrets::check(project, workflow, findings);
    Some(plan)
}

/// A workflow's actions as they are written, by name.
type ActionConfigsByName<'a> = std::collections::HashMap<&'a str, &'a config::ActionConfig>;
