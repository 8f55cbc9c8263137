//! Sandbox runs: a whole workflow on fake answers, apart from its real results.
//! See `docs/reference/sandbox.md`.

mod input;
mod mocks;
mod names;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::names::{check_match, resolve_actions};
use super::options::SandboxOptions;
use crate::config::Project;
use crate::config::sandbox::{self as files, Scenario};
use crate::plan::{InputSource, Plan, Sandbox};
use agac_base::diagnostic::{Code, Finding, Findings};
use agac_base::permissions::create_private_dir;

/// Where a sandbox run keeps what a real run keeps in `agent_io`.
pub fn sandbox_dir(io_dir: &Path) -> PathBuf {
    io_dir.join("sandbox")
}

pub fn is_preset(scenario: &str) -> bool {
    matches!(scenario, "happy" | "chaos")
}

/// Finishes `plan` as that of a sandbox run. Returns `None` if the scenario has an error.
pub(super) fn compile(
    project: &Project,
    mut plan: Plan,
    options: &SandboxOptions,
    findings: &mut Findings,
) -> Option<Plan> {
    let chosen = options.scenario.as_deref();
    let file = match chosen.filter(|chosen| !is_preset(chosen)) {
        Some(path) => Some(resolve_path(project, Path::new(path))),
        None => files::find_file(project, "sandbox", &plan.name),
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
    let written_definitions = plan.actions.iter().map(|action| action.definition).collect();
    let mishaps = Arc::default();
    mocks::apply_scenario(&mut plan, &scenario, options.is_retry, &mishaps, findings);
    let rows = input::replace_input(&mut plan, scenario.input.as_ref(), findings);

    plan.io_dir = sandbox_dir(&plan.io_dir);
    let mut copied_root = None;
    if !findings.has_errors() {
        copied_root = findings.ok_or_report(prepare_folders(&plan, options)).flatten();
    }
    for feed in &mut plan.input_sources {
        if let InputSource::Upstream { io_dir, .. } = feed {
            *io_dir = sandbox_dir(io_dir);
        }
    }
    let name = chosen.map(str::to_owned).or_else(|| Some(project.display_path(&file?)));
    plan.sandbox = Some(Sandbox {
        scenario_label: name.unwrap_or_else(|| "happy".into()),
        scenario_argument: chosen.map(str::to_owned),
        real_definitions: written_definitions,
        injected_faults: mishaps,
        record_matchers: scenario
            .records
            .into_iter()
            .map(|case| (case.matches, case.span))
            .collect(),
        copied_root,
        _rows_dir: rows,
    });
    (!findings.has_errors()).then_some(plan)
}

/// Makes the private folder of the run's results, and the copy in which its functions work.
/// Returns the root of that copy.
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

/// A file that an option names: from the working directory, else from the project's root.
pub fn resolve_path(project: &Project, written: &Path) -> PathBuf {
    let here = std::path::absolute(written).ok().filter(|path| path.exists());
    here.unwrap_or_else(|| project.root.join(written))
}
