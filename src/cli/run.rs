//! `agac run`

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use clap::builder::RangedU64ValueParser;

use super::choice::RunSelectionArgs;
use super::workflow::{self, WorkflowArg};
use super::{describe, interrupt, print_error, print_stderr, results, sandbox};
use crate::cli::flag_values::FlagValue;
use crate::terminal::{ProgressReporter, RunSummary, log};
use agac_base::error::UserError;
use agac_base::shutdown;
use agac_engine::event::notices_to;
use agac_engine::output::RunResultDetails;
use agac_engine::runner::{FinishedRun, RunOptions, RunStatus, WorkflowRunner};
use agac_engine::scheduler::{EngineSettings, ExecutionMode};
use agac_llm::{FatalErrorKind, Transport};
use agac_workflow::compile::{self, CompileOptions};
use agac_workflow::plan::{Action, Plan};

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
    sandbox: sandbox::SandboxRunArgs,
    #[command(flatten)]
    pace: ConcurrencyArgs,
    #[command(flatten)]
    terms: super::terms::RunOptionsArgs,
    #[command(flatten)]
    temporal: super::temporal::TemporalArgs,
    #[command(flatten)]
    overlay: super::stepping::StateOverlayArgs,
    #[command(flatten)]
    choice: RunSelectionArgs,
    /// List the records that --rerun matches, and change nothing
    #[arg(long, requires = "rerun")]
    dry_run: bool,
}

#[derive(clap::Args)]
pub(super) struct ConcurrencyArgs {
    /// The order of work; the results are the same in each
    #[arg(short, long, value_name = "MODE", default_value = "auto", ignore_case = true)]
    #[arg(value_parser = ExecutionMode::parser())]
    execution_mode: ExecutionMode,
    /// Most requests in flight, and most actions of one level at work (1 to 50)
    #[arg(long, value_name = "N", default_value_t = EngineSettings::default().concurrency_limit)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=50))]
    concurrency_limit: usize,
    /// Most requests in flight, in place of --concurrency-limit (1 to 4096)
    #[arg(long, value_name = "N")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=4096))]
    max_in_flight: Option<usize>,
}

impl ConcurrencyArgs {
    pub(super) fn settings(&self) -> EngineSettings {
        EngineSettings {
            mode: self.execution_mode,
            concurrency_limit: self.concurrency_limit,
            max_in_flight: self.max_in_flight,
            ..EngineSettings::default()
        }
    }
}

pub(super) fn run(args: RunArgs, quiet: bool) -> Result<ExitCode> {
    args.sandbox.enable_if_requested();
    let project = workflow::find_project()?;
    let names =
        compile::workflow_chain(&project, &args.workflow.name, args.upstream, args.downstream);
    if args.dry_run {
        let plans = compile_plans(&args, &names)?;
        return args.choice.print_rerun_matches(&plans[0]).map(|()| ExitCode::SUCCESS);
    }
    Ok(results::run_and_record(&project, &names, || run_all(&args, &names, quiet)))
}

fn compile_plans(args: &RunArgs, names: &[String]) -> Result<Vec<Arc<Plan>>> {
    let mut plans = Vec::new();
    for name in names {
        let mut options = CompileOptions {
            check_keys: !args.dry_run && !args.temporal.is_enabled(),
            user_code: args.user_code.clone(),
            is_distributed: args.temporal.is_enabled(),
            ..CompileOptions::default()
        };
        if *name == args.workflow.name {
            options.state_overlay = args.overlay.values()?;
        }
        plans.push(args.sandbox.compile_plan((name, &args.workflow.name), &options, false)?);
    }
    Ok(plans)
}

/// Runs the workflows in order, as far as the first that does not finish.
fn run_all(args: &RunArgs, names: &[String], quiet: bool) -> Result<RunStatus> {
    let plans = compile_plans(args, names)?;
    let workers = args.temporal.remote_worker_options(&plans)?;
    let terms = RunOptions { remote_workers: workers, ..args.terms.to_run_options(&plans)? };
    if args.verify_keys
        && let Some(ending) = verify_keys(&plans, quiet)?
    {
        results::end_unfinished(ending, "a key did not pass --verify-keys");
        return Ok(ending);
    }
    let mut worst = RunStatus::Done;
    for plan in &plans {
        let (settings, redo) = args.choice.resolve(plan, args.pace.settings())?;
        let ending = run_with_progress(plan, &terms, quiet, |runner| {
            runner.run(&settings, &redo).map(Some)
        })?;
        sandbox::warn_of_unmatched(plan)?;
        match ending {
            RunStatus::Done => {}
            RunStatus::FailedRecords => worst = RunStatus::FailedRecords,
            ending => return Ok(ending),
        }
    }
    Ok(worst)
}

/// Reports every key that does not work. `None` if all do.
fn verify_keys(plans: &[Arc<Plan>], quiet: bool) -> Result<Option<RunStatus>> {
    let Some(first) = plans.first() else { return Ok(None) };
    let progress = ProgressReporter::new(first, quiet);
    let transport = Transport::new(notices_to(progress.event_sink()), shutdown::token());
    let models = plans.iter().flat_map(|plan| &plan.actions).flat_map(Action::models);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let halts = runtime.block_on(transport.verify_keys(models));
    progress.finish();
    let halts = halts?;
    for halt in &halts {
        print_error(&UserError::from(halt.clone()).to_string());
    }
    let is_quota = halts.iter().all(|halt| halt.kind == FatalErrorKind::Quota);
    Ok(halts.first().map(|_| if is_quota { RunStatus::OutOfQuota } else { RunStatus::Failed }))
}

/// Does `work` with progress shown and signals heard, then prints how it ended. `work` gives
/// `None` if it found nothing to run.
pub(super) fn run_with_progress(
    plan: &Plan,
    terms: &RunOptions,
    quiet: bool,
    work: impl FnOnce(&WorkflowRunner) -> Result<Option<FinishedRun>>,
) -> Result<RunStatus> {
    let started = Instant::now();
    results::record_start(&plan.name, &plan.io_dir);
    let progress = ProgressReporter::new(plan, quiet);
    let record_error = |error: &anyhow::Error| {
        let work = RunResultDetails::from_report(None, &progress.finish());
        results::record_end(&plan.name, RunStatus::Failed, Some(describe(error)), work);
    };
    let runner = WorkflowRunner::open(
        workflow::context()?,
        plan,
        terms,
        progress.event_sink(),
        interrupt::listen(progress.event_sink())?,
    )
    .inspect_err(record_error)?;
    let finished = work(&runner);
    let batches = runner.open_batches().unwrap_or_default();
    let standing = if matches!(finished, Ok(None)) { runner.current_result().ok() } else { None };
    drop(runner);
    let spent = progress.finish();
    let Some(FinishedRun { report, vendor_error: halt, status: ending }) =
        finished.inspect_err(record_error)?
    else {
        let report = standing.as_ref().map(|standing| &standing.report);
        results::record_end(
            &plan.name,
            RunStatus::Done,
            None,
            RunResultDetails::from_report(report, &spent),
        );
        return Ok(RunStatus::Done);
    };

    if !log::is_json() && (!quiet || ending != RunStatus::Done) {
        print_stderr(RunSummary {
            workflow: &plan.name,
            sandbox: plan.sandbox.as_ref(),
            flags: terms.remote_workers.as_ref().map_or("", |workers| &workers.flags),
            report: &report,
            spent: &spent,
            open_batches: &batches,
            was_stopped_early: halt.is_some() || ending == RunStatus::Interrupted,
            elapsed: started.elapsed(),
            target: &plan.io_dir.join("target"),
        });
    }
    let error = halt.map(|halt| UserError::from(halt).to_string());
    if let Some(error) = &error {
        print_stderr("\n");
        print_error(error);
    }
    results::record_end(
        &plan.name,
        ending,
        error,
        RunResultDetails::from_report(Some(&report), &spent),
    );
    Ok(ending)
}

pub(super) fn exit_code(ending: RunStatus) -> ExitCode {
    let lenient =
        workflow::environment().get("AGAC_EXIT_CODES").is_some_and(|value| value == "lenient");
    if lenient && matches!(ending, RunStatus::FailedRecords | RunStatus::Waiting) {
        print_stderr(format_args!(
            "Exit code 0 in place of {}, as AGAC_EXIT_CODES=lenient.\n",
            ending as u8
        ));
        return ExitCode::SUCCESS;
    }
    ExitCode::from(ending as u8)
}
