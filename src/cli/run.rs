//! `agac run`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use clap::builder::RangedU64ValueParser;

use super::choice::Choice;
use super::workflow::{self, Agent};
use super::{complain, describe, interrupt, results, sandbox, tell};
use crate::compile::{self, Options};
use crate::engine::{Mode, Settings};
use crate::error::UserError;
use crate::event::notices_to;
use crate::output::{Progress, Summary, Work, log};
use crate::plan::{Action, Plan};
use crate::runner::{Ending, Finished, Runner, Terms};
use crate::shutdown;
use crate::vendors::{HaltKind, Transport};

/// Run a workflow, or go on where the last run stopped
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  agac run -a my_workflow --concurrency-limit 20

Exit codes: 0 done, 1 error, 2 usage, 3 some records or input files failed, 4 waiting,
5 out of quota or budget, 130 interrupted. AGAC_EXIT_CODES=lenient turns 3 and 4 into 0.")]
pub(super) struct Args {
    #[command(flatten)]
    workflow: Agent,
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
    sandbox: sandbox::Flags,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    terms: super::terms::Args,
    #[command(flatten)]
    temporal: super::temporal::Flags,
    #[command(flatten)]
    overlay: super::stepping::Overlay,
    #[command(flatten)]
    choice: Choice,
    /// List the records that --rerun matches, and change nothing
    #[arg(long, requires = "rerun")]
    dry_run: bool,
}

#[derive(clap::Args)]
pub(super) struct Pace {
    /// The order of work; the results are the same in each
    #[arg(short, long, value_name = "MODE", default_value = "auto", ignore_case = true)]
    execution_mode: Mode,
    /// Most requests in flight, and most actions of one level at work (1 to 50)
    #[arg(long, value_name = "N", default_value_t = Settings::default().concurrency_limit)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=50))]
    concurrency_limit: usize,
    /// Most requests in flight, in place of --concurrency-limit (1 to 4096)
    #[arg(long, value_name = "N")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=4096))]
    max_in_flight: Option<usize>,
}

impl Pace {
    pub(super) fn settings(&self) -> Settings {
        Settings {
            mode: self.execution_mode,
            concurrency_limit: self.concurrency_limit,
            max_in_flight: self.max_in_flight,
            ..Settings::default()
        }
    }
}

pub(super) fn run(args: Args, quiet: bool) -> Result<ExitCode> {
    args.sandbox.choose();
    let project = workflow::project()?;
    let names = compile::chain(&project, &args.workflow.name, args.upstream, args.downstream);
    if args.dry_run {
        let plans = plans(&args, &names)?;
        return args.choice.list_matches(&plans[0]).map(|()| ExitCode::SUCCESS);
    }
    Ok(results::record(&project, &names, || run_all(&args, &names, quiet)))
}

fn plans(args: &Args, names: &[String]) -> Result<Vec<Plan>> {
    let options = Options {
        check_keys: !args.dry_run && !args.temporal.is_on(),
        user_code: args.user_code.clone(),
    };
    let mut plans = names
        .iter()
        .map(|name| args.sandbox.plan((name, &args.workflow.name), &options, false))
        .collect::<Result<Vec<_>>>()?;
    for plan in plans.iter_mut().filter(|plan| plan.name == args.workflow.name) {
        args.overlay.apply(plan)?;
    }
    Ok(plans)
}

/// Runs the workflows in order, as far as the first that does not finish.
fn run_all(args: &Args, names: &[String], quiet: bool) -> Result<Ending> {
    let mut plans = plans(args, names)?;
    let workers = args.temporal.spread(&mut plans)?;
    let terms = Terms { workers, ..args.terms.for_plans(&plans)? };
    if args.verify_keys
        && let Some(ending) = verify_keys(&plans, quiet)?
    {
        results::end_unfinished(ending, "a key did not pass --verify-keys");
        return Ok(ending);
    }
    let mut worst = Ending::Done;
    for plan in &plans {
        let (settings, redo) = args.choice.resolve(plan, args.pace.settings())?;
        let ending = watch(plan, &terms, quiet, |runner| runner.run(&settings, &redo).map(Some))?;
        sandbox::warn_of_unmatched(plan)?;
        match ending {
            Ending::Done => {}
            Ending::FailedRecords => worst = Ending::FailedRecords,
            ending => return Ok(ending),
        }
    }
    Ok(worst)
}

/// Reports every key that does not work. `None` if all do.
fn verify_keys(plans: &[Plan], quiet: bool) -> Result<Option<Ending>> {
    let Some(first) = plans.first() else { return Ok(None) };
    let progress = Progress::new(first, quiet);
    let transport = Transport::new(notices_to(progress.events()), shutdown::token());
    let models = plans.iter().flat_map(|plan| &plan.actions).flat_map(Action::models);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let halts = runtime.block_on(transport.verify(models));
    progress.finish();
    let halts = halts?;
    for halt in &halts {
        complain(&UserError::from(halt.clone()).to_string());
    }
    let is_quota = halts.iter().all(|halt| halt.kind == HaltKind::Quota);
    Ok(halts.first().map(|_| if is_quota { Ending::OutOfQuota } else { Ending::Failed }))
}

/// Does `work` with progress shown and signals heard, then prints how it ended. `work` gives
/// `None` if it found nothing to run.
pub(super) fn watch(
    plan: &Plan,
    terms: &Terms,
    quiet: bool,
    work: impl FnOnce(&Runner) -> Result<Option<Finished>>,
) -> Result<Ending> {
    let started = Instant::now();
    results::begin(&plan.name, &plan.io_dir);
    let progress = Progress::new(plan, quiet);
    let record_error = |error: &anyhow::Error| {
        let work = Work::of(None, &progress.finish());
        results::end(&plan.name, Ending::Failed, Some(describe(error)), work);
    };
    let runner = Runner::claim(
        workflow::context()?,
        plan,
        terms,
        progress.events(),
        interrupt::listen(progress.events())?,
    )
    .inspect_err(record_error)?;
    let finished = work(&runner);
    let batches = runner.batches().unwrap_or_default();
    let standing = if matches!(finished, Ok(None)) { runner.standing().ok() } else { None };
    drop(runner);
    let spent = progress.finish();
    let Some(Finished { report, halt, ending }) = finished.inspect_err(record_error)? else {
        let report = standing.as_ref().map(|standing| &standing.report);
        results::end(&plan.name, Ending::Done, None, Work::of(report, &spent));
        return Ok(Ending::Done);
    };

    if !log::is_json() && (!quiet || ending != Ending::Done) {
        tell(Summary {
            workflow: &plan.name,
            sandbox: plan.sandbox.as_ref(),
            flags: terms.workers.as_ref().map_or("", |workers| &workers.flags),
            report: &report,
            spent: &spent,
            batches: &batches,
            cut_short: halt.is_some() || ending == Ending::Interrupted,
            elapsed: started.elapsed(),
            target: &plan.io_dir.join("target"),
        });
    }
    let error = halt.map(|halt| UserError::from(halt).to_string());
    if let Some(error) = &error {
        tell("\n");
        complain(error);
    }
    results::end(&plan.name, ending, error, Work::of(Some(&report), &spent));
    Ok(ending)
}

pub(super) fn exit_code(ending: Ending) -> ExitCode {
    let lenient =
        workflow::environment().get("AGAC_EXIT_CODES").is_some_and(|value| value == "lenient");
    if lenient && matches!(ending, Ending::FailedRecords | Ending::Waiting) {
        tell(format_args!(
            "Exit code 0 in place of {}, as AGAC_EXIT_CODES=lenient.\n",
            ending as u8
        ));
        return ExitCode::SUCCESS;
    }
    ExitCode::from(ending as u8)
}
