//! `agac run` runs a workflow. On request it also runs the workflows that this one reads
//! (upstream), or those that read it (downstream).

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use agac_base::error::UserError;
use agac_engine::api::runs::{self, PlanRequest};
use agac_engine::api::{ApiNotice, ProjectApi};
use agac_engine::output::format::pluralize;
use agac_engine::runner::RunStatus;
use agac_llm::FatalErrorKind;
use agac_workflow::compile::{LinkedWorkflows, workflow_chain};
use agac_workflow::plan::Plan;
use anyhow::Result;

use super::args::WorkflowArg;
use super::foreground::{run_and_record, run_with_progress};
use super::print::{buffered_stdout, print_error, print_notice};
use super::run_args::{ConcurrencyArgs, RunOptionsArgs, RunSelectionArgs, SandboxRunArgs};
use super::run_results;
use super::session::Session;
use super::state_args::StateOverlayArgs;
use super::temporal::TemporalArgs;
use crate::terminal::ProgressReporter;

/// Run a workflow, or go on where the last run stopped
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  agac run -a my_workflow --concurrency-limit 20

Exit codes: 0 done, 1 error, 2 usage, 3 some records or input files failed, 4 waiting,
5 out of quota or budget, 130 interrupted. AGAC_EXIT_CODES=lenient turns 3 and 4 into 0.")]
pub(super) struct RunArgs {
    #[command(flatten)]
    workflow: WorkflowArg,
    /// Look for Python functions in this folder, in place of the project's
    #[arg(short, long, value_name = "DIR")]
    user_code: Option<PathBuf>,
    /// Accepted for Agent Actions' scripts; tools always run
    #[arg(long, hide = true)]
    use_tools: bool,
    /// Try each model's key on its server before any record is sent
    #[arg(long, conflicts_with = "temporal")]
    verify_keys: bool,
    /// First run the workflows that this one reads
    #[arg(long, conflicts_with_all = ["select", "rerun"])]
    upstream: bool,
    /// Afterwards run the workflows that read this one
    #[arg(long, conflicts_with_all = ["select", "rerun"])]
    downstream: bool,
    #[command(flatten)]
    pub(super) sandbox: SandboxRunArgs,
    #[command(flatten)]
    concurrency: ConcurrencyArgs,
    #[command(flatten)]
    options: RunOptionsArgs,
    #[command(flatten)]
    temporal: TemporalArgs,
    #[command(flatten)]
    overlay: StateOverlayArgs,
    #[command(flatten)]
    selection: RunSelectionArgs,
    /// List the records that --rerun matches, and change nothing
    #[arg(long, requires = "rerun")]
    dry_run: bool,
}

pub(super) fn run(args: RunArgs, session: &Session) -> Result<ExitCode> {
    let api = session.api()?;
    let project = api.project()?;
    let linked = LinkedWorkflows { upstream: args.upstream, downstream: args.downstream };
    let names = workflow_chain(&project, &args.workflow.name, linked);
    if args.dry_run {
        let plans = compile_plans(&args, api, &names)?;
        return print_rerun_matches(&args, api, &plans[0]);
    }
    Ok(run_and_record(api, &project, &names, || run_all(&args, api, &names, session.is_quiet)))
}

fn compile_plans(args: &RunArgs, api: &ProjectApi, names: &[String]) -> Result<Vec<Arc<Plan>>> {
    let request = PlanRequest {
        workflow: args.workflow.name.clone(),
        user_code: args.user_code.clone(),
        state_overlay: args.overlay.values()?,
        calls_models: !args.dry_run,
        is_distributed: args.temporal.is_enabled(),
        scenario: args.sandbox.scenario.clone(),
        is_retry: false,
    };
    names.iter().map(|name| api.compile_for_run(name, &request)).collect()
}

/// Runs the workflows in order, and stops at the first that does not finish.
fn run_all(
    args: &RunArgs,
    api: &ProjectApi,
    names: &[String],
    is_quiet: bool,
) -> Result<RunStatus> {
    let plans = compile_plans(args, api, names)?;
    let remote_workers = args.temporal.remote_worker_options(&plans)?;
    let mut options = args.options.to_run_options(api, &plans)?;
    options.remote_workers = remote_workers;
    if args.verify_keys
        && let Some(status) = verify_keys(&plans, is_quiet)?
    {
        run_results::end_unfinished(status, "a key did not pass --verify-keys");
        return Ok(status);
    }
    let selection = args.selection.to_selection();
    let mut overall = RunStatus::Done;
    for plan in &plans {
        let (settings, redo) = selection.resolve(plan, args.concurrency.settings())?;
        let status = run_with_progress(api, plan, &options, is_quiet, |runner| {
            runner.run(&settings, &redo).map(Some)
        })?;
        print_notice(ApiNotice::Findings(&runs::unused_scenario_cases(plan)?));
        match status {
            RunStatus::Done => {}
            RunStatus::FailedRecords => overall = RunStatus::FailedRecords,
            unfinished => return Ok(unfinished),
        }
    }
    Ok(overall)
}

/// Prints an error for each key that does not work. If any key fails, returns the status with which
/// the run must end.
fn verify_keys(plans: &[Arc<Plan>], is_quiet: bool) -> Result<Option<RunStatus>> {
    let Some(first) = plans.first() else { return Ok(None) };
    let progress = ProgressReporter::new(first, is_quiet);
    let verified = runs::verify_keys(plans, progress.event_sink());
    progress.finish();
    let errors = verified?;
    if errors.is_empty() {
        return Ok(None);
    }
    let is_quota = errors.iter().all(|error| error.kind == FatalErrorKind::Quota);
    for error in errors {
        print_error(&UserError::from(error).to_string());
    }
    Ok(Some(if is_quota { RunStatus::OutOfQuota } else { RunStatus::Failed }))
}

/// Prints the stored records that `--rerun` matches, in the form that `--records` reads.
fn print_rerun_matches(args: &RunArgs, api: &ProjectApi, plan: &Plan) -> Result<ExitCode> {
    let selection = args.selection.to_selection();
    let mut out = buffered_stdout();
    let mut count = 0;
    api.find_rerun_matches(plan, &selection, |guid| {
        count += 1;
        Ok(writeln!(out, "{guid}")?)
    })?;
    out.flush()?;
    let records = pluralize(count, "record");
    let actions = selection.rerun.join(", ");
    print_notice(ApiNotice::Note(format!("A rerun would redo {records} from {actions} down.")));
    Ok(ExitCode::SUCCESS)
}
