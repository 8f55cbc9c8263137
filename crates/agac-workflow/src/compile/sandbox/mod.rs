//! Converts a plan for a sandbox run, which executes the whole workflow on fake answers and keeps
//! its results apart from the real ones. A scenario says what those answers are. See
//! `docs/reference/sandbox.md`.

mod input;
mod mocks;
mod names;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use agac_base::diagnostic::{Code, Finding, Findings};
use agac_base::permissions::create_private_dir;

pub use self::names::{check_match, resolve_actions};
use super::options::SandboxOptions;
use crate::config::Project;
use crate::config::sandbox::{self as sandbox_config, Scenario};
use crate::plan::{InputSource, Plan, Sandbox};

/// Returns the folder that a sandbox run uses in place of `agent_io`.
pub fn sandbox_dir(io_dir: &Path) -> PathBuf {
    io_dir.join("sandbox")
}

/// Whether this value of `--scenario` names a built-in scenario instead of a file.
pub fn is_preset(scenario: &str) -> bool {
    matches!(scenario, "happy" | "chaos")
}

/// Converts `plan` for a sandbox run. Returns `None` if the scenario has an error.
pub(super) fn compile(
    project: &Project,
    mut plan: Plan,
    options: &SandboxOptions,
    findings: &mut Findings,
) -> Option<Plan> {
    let chosen = options.scenario.as_deref();
    let file = match chosen.filter(|chosen| !is_preset(chosen)) {
        Some(path) => Some(resolve_path(project, Path::new(path))),
        None => sandbox_config::find_file(project, "sandbox", &plan.name),
    };
    let mut scenario = match &file {
        Some(file) => Scenario::read(project, file, findings)?,
        None => Scenario::default(),
    };
    match chosen {
        Some("happy") => scenario.clear_faults(),
        Some("chaos") => scenario.use_chaos_faults(),
        _ => {}
    }
    let real_definitions = plan.actions.iter().map(|action| action.definition).collect();
    let injected_faults = Arc::default();
    mocks::apply_scenario(&mut plan, &scenario, options.is_retry, &injected_faults, findings);
    let rows_dir = input::replace_input(&mut plan, scenario.input.as_ref(), findings);

    plan.io_dir = sandbox_dir(&plan.io_dir);
    let mut copied_root = None;
    if !findings.has_errors() {
        copied_root = findings.ok_or_report(prepare_folders(&plan, options)).flatten();
    }
    for source in &mut plan.input_sources {
        if let InputSource::Upstream { io_dir, .. } = source {
            *io_dir = sandbox_dir(io_dir);
        }
    }
    let label = chosen.map(str::to_owned).or_else(|| Some(project.display_path(&file?)));
    plan.sandbox = Some(Sandbox {
        scenario_label: label.unwrap_or_else(|| "happy".into()),
        scenario_argument: chosen.map(str::to_owned),
        real_definitions,
        injected_faults,
        record_matchers: scenario
            .records
            .into_iter()
            .map(|case| (case.matches, case.span))
            .collect(),
        copied_root,
        _rows_dir: rows_dir,
    });
    if findings.has_errors() { None } else { Some(plan) }
}

/// Creates the private folder for the run's results. If the plan has Python functions, also copies
/// the project for them to work in, and returns the root of that copy.
fn prepare_folders(plan: &Plan, options: &SandboxOptions) -> Result<Option<PathBuf>, Finding> {
    create_private_dir(&plan.io_dir).map_err(|error| {
        let message = format!("cannot make {} private: {error}", plan.io_dir.display());
        Code::Environment
            .error_without_span(message)
            .with_hint_text("delete that folder, or run agac as its owner")
    })?;
    if plan.functions.is_empty() {
        return Ok(None);
    }
    (options.copy_project)()
}

/// Resolves a path from the command line: against the working directory if the file exists there,
/// or else against the project's root.
pub fn resolve_path(project: &Project, written: &Path) -> PathBuf {
    let from_working_dir = Some(project.working_dir.join(written)).filter(|path| path.exists());
    from_working_dir.unwrap_or_else(|| project.root.join(written))
}
