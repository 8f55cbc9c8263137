//! Sandbox runs: a whole workflow on fake answers, apart from its real results.
//! See `docs/reference/sandbox.md`.

mod casting;
mod check;
mod input;
mod names;

use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::check::{ExpectationResults, ResolvedExpectations, unmatched_case_warnings};
use crate::context::ProjectContext;
use agac_base::diagnostic::{Code, Finding, Findings};
use agac_base::permissions::create_private_dir;
use agac_workflow::config::Project;
use agac_workflow::config::sandbox::{self as files, Scenario};
use agac_workflow::plan::{InputSource, Plan, Sandbox};

/// Where a sandbox run keeps what a real run keeps in `agent_io`.
pub fn sandbox_dir(io_dir: &Path) -> PathBuf {
    io_dir.join("sandbox")
}

pub fn is_preset(scenario: &str) -> bool {
    matches!(scenario, "happy" | "chaos")
}

/// Turns the plan of a real run into that of a sandbox run. `chosen` is a preset or the path of a
/// scenario. `None` once an error is noted.
pub fn sandbox_plan(
    context: &ProjectContext,
    project: &Project,
    mut plan: Plan,
    chosen: Option<&str>,
    is_retry: bool,
    findings: &mut Findings,
) -> Option<Plan> {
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
    casting::apply_scenario(&mut plan, &scenario, is_retry, &mishaps, findings);
    let rows = input::replace_input(&mut plan, scenario.input.as_ref(), findings);

    plan.io_dir = sandbox_dir(&plan.io_dir);
    if !findings.has_errors() {
        findings.ok_or_report(prepare_folders(context, &plan));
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
        copied_root: context.isolation().copied_root(),
        _rows_dir: rows,
    });
    (!findings.has_errors()).then_some(plan)
}

/// Makes the private folder of the run's results, and the copy in which its functions work.
fn prepare_folders(context: &ProjectContext, plan: &Plan) -> Result<(), Finding> {
    create_private_dir(&plan.io_dir).map_err(|error| {
        let message = format!("cannot make {} private: {error}", plan.io_dir.display());
        Code::Environment
            .error_without_span(message)
            .with_hint_text("delete that folder, or run agac as its owner")
    })?;
    if plan.functions.is_empty() {
        return Ok(());
    }
    context.isolation().prepare()
}

/// A file that an option names: from the working directory, else from the project's root.
fn resolve_path(project: &Project, written: &Path) -> PathBuf {
    let here = std::path::absolute(written).ok().filter(|path| path.exists());
    here.unwrap_or_else(|| project.root.join(written))
}
