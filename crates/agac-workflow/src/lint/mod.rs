//! The warnings that only `agac validate` gives. They need more than a workflow's definition: its
//! input, the text of its files, or the rest of the project.

mod action_configs;
mod columns;
mod input_references;
mod secrets;
mod unused;

use std::sync::Arc;

use agac_base::diagnostic::Findings;

use self::action_configs::action_configs_by_name;
pub use self::unused::ProjectUsage;
use crate::compile::{self, CompileOptions, CompileResult};
use crate::config::{self, Project, WorkflowConfig};
use crate::plan::Plan;

/// Compiles a workflow as [`compile::compile`] does, and adds the lint warnings if there is no
/// error. What the workflow uses is added to `usage`.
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
    CompileResult { plan: plan.map(Arc::new), findings, scenario_findings: Findings::default() }
}

/// Compiles a workflow that has been loaded with these `findings`, and runs the lints that need no
/// other workflow.
pub fn lint_loaded_workflow(
    project: &Project,
    workflow: &WorkflowConfig,
    options: &CompileOptions,
    findings: &mut Findings,
) -> Option<Plan> {
    let plan = compile::compile_loaded(project, workflow, options, findings)?;
    columns::check(&plan, &action_configs_by_name(workflow), findings);
    secrets::check(project, workflow, findings);
    Some(plan)
}
