//! `agac run`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use clap::builder::RangedU64ValueParser;
use tokio_util::sync::CancellationToken;

use super::choice::Choice;
use super::results::Recorder;
use super::workflow::{self, Agent};
use super::{complain, interrupt, sandbox, tell};
use crate::compile::{self, Options};
use crate::engine::{Mode, Settings};
use crate::output::{Progress, Summary, Work, log};
use crate::plan::{Action, Plan};
use crate::runner::{Ending, Finished, Runner, Terms};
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
    let recorder = Recorder::start(&args.workflow.name);
    let refused = |error: &anyhow::Error| {
        if !args.dry_run {
            recorder.refused(error);
        }
    };
    let options = Options {
        check_keys: !args.dry_run && !args.temporal.is_on(),
        user_code: args.user_code.clone(),
    };
    let names =
        compile::chain(&workflow::project()?, &args.workflow.name, args.upstream, args.downstream);
    let mut plans = names
        .iter()
        .map(|name| args.sandbox.plan((name, &args.workflow.name), &options, false))
        .collect::<Result<Vec<_>>>()
        .inspect_err(refused)?;
    for plan in plans.iter_mut().filter(|plan| plan.name == args.workflow.name) {
        args.overlay.apply(plan).inspect_err(refused)?;
    }
    if args.dry_run {
        return args.choice.list_matches(&plans[0]).map(|()| ExitCode::SUCCESS);
    }
    let workers = args.temporal.spread(&mut plans).inspect_err(refused)?;
    let terms = Terms { workers, ..args.terms.for_plans(&plans).inspect_err(refused)? };
    if args.verify_keys
        && let Some(ending) = verify_keys(&plans, quiet).inspect_err(refused)?
    {
        let (io_dir, error) = (&plans[0].io_dir, "a key did not pass --verify-keys".to_owned());
        Recorder::start(&plans[0].name).ended(io_dir, ending, Some(error), Work::of(None, &[]));
        return Ok(exit_code(ending));
    }
    let mut worst = Ending::Done;
    for plan in &plans {
        let (settings, redo) =
            args.choice.resolve(plan, args.pace.settings()).inspect_err(refused)?;
        let ending = watch(plan, &terms, quiet, |runner| runner.run(&settings, &redo).map(Some))?;
        sandbox::warn_of_unmatched(plan)?;
        match ending {
            Ending::Done => {}
            Ending::FailedRecords => worst = Ending::FailedRecords,
            ending => return Ok(exit_code(ending)),
        }
    }
    Ok(exit_code(worst))
}

/// Reports every key that does not work. `None` if all do.
fn verify_keys(plans: &[Plan], quiet: bool) -> Result<Option<Ending>> {
    let Some(first) = plans.first() else { return Ok(None) };
    let progress = Progress::new(first, quiet);
    let transport = Transport::new(progress.events(), CancellationToken::new());
    let models = plans.iter().flat_map(|plan| &plan.actions).flat_map(Action::models);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let halts = runtime.block_on(transport.verify(models));
    progress.finish();
    let halts = halts?;
    for halt in &halts {
        complain(&format!("{}\nhint: {}", halt.message, halt.hint));
    }
    let is_quota = halts.iter().all(|halt| halt.kind == HaltKind::Quota);
    Ok(halts.first().map(|_| if is_quota { Ending::OutOfQuota } else { Ending::Failed }))
}

/// Does `work` with progress shown and signals heard, then prints how it ended.
pub(super) fn watch(
    plan: &Plan,
    terms: &Terms,
    quiet: bool,
    work: impl FnOnce(&Runner) -> Result<Option<Finished>>,
) -> Result<Ending> {
    let (started, recorder) = (Instant::now(), Recorder::start(&plan.name));
    let progress = Progress::new(plan, quiet);
    let runner =
        Runner::claim(plan, terms, progress.events(), interrupt::listen(progress.events())?)
            .inspect_err(|error| recorder.refused(error))?;
    let finished = work(&runner);
    let batches = runner.batches().unwrap_or_default();
    drop(runner);
    let spent = progress.finish();
    let finished = finished.inspect_err(|error| {
        let error = Some(format!("{error:#}"));
        recorder.ended(&plan.io_dir, Ending::Failed, error, Work::of(None, &spent));
    });
    let Some(Finished { report, halt, ending }) = finished? else { return Ok(Ending::Done) };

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
    let error = halt.map(|halt| format!("{}\nhint: {}", halt.message, halt.hint));
    if let Some(error) = &error {
        tell("\n");
        complain(error);
    }
    recorder.ended(&plan.io_dir, ending, error, Work::of(Some(&report), &spent));
    Ok(ending)
}

pub(super) fn exit_code(ending: Ending) -> ExitCode {
    let lenient = std::env::var("AGAC_EXIT_CODES").is_ok_and(|value| value == "lenient");
    if lenient && matches!(ending, Ending::FailedRecords | Ending::Waiting) {
        tell(format_args!(
            "Exit code 0 in place of {}, as AGAC_EXIT_CODES=lenient.\n",
            ending as u8
        ));
        return ExitCode::SUCCESS;
    }
    ExitCode::from(ending as u8)
}
