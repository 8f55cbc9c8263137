//! Puts the stages together for one invocation: input, engine, store and `target/`.

mod assumed_reads;
mod batch;
mod dropped_columns;
mod environment_changes;
mod file_changes;
mod fitness;
mod guard_columns;
mod limits;
mod listing;
mod open_files;
mod rehearsal;
mod rerun;
mod retry;
mod review;
pub mod selector;
mod staging;
mod step;
mod terms;
mod upstream;
pub mod worker;
mod workflow_comparison;

use anyhow::Result;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

pub use self::batch::{AbandonMode, BatchError, BatchRunner};
pub use self::limits::{InputExtent, has_only_limited_runs};
use self::listing::ApiCachePolicy;
pub use self::open_files::raise_limit as raise_open_file_limit;
pub use self::rehearsal::dry_run;
pub use self::rerun::{RedoFilter, RedoRequest};
pub use self::retry::RetrySelection;
pub use self::terms::{BatchWaitOptions, RemoteWorkerOptions, ReviewHost, RunOptions};
pub use self::workflow_comparison::{WorkflowComparison, compare_with_workflow};
use crate::actions::{CallCache, Executor, RunStop};
use crate::context::ProjectContext;
use crate::distributed::{self, Coordinator, TemporalClient};
use crate::event::{Event, EventSink, notices_to};
use crate::output::{ActionStatus, RecordPublisher, RunReport, TargetDir};
use crate::scheduler::{self, EngineSettings};
use crate::workers::PythonWorkers;
use agac_agent::mcp::McpServerPool;
use agac_base::diagnostic::quoted_list;
use agac_llm::batch::Batch;
use agac_llm::{FatalError, FatalErrorKind, KeyRequirement, Transport};
use agac_store::record::{DispositionCounts, InvocationId, RunState, WorkflowGraph};
use agac_store::sqlite::{
    StopListener, StopReason, Store, StoreLocation, StoreUpgradeState, StoreWriter,
};
use agac_store::watch::ProjectFiles;
use agac_workflow::plan::Plan;

const IGNORED_REMOTE_WORK_WARNING: &str = "an earlier run may have left finished work with Temporal; without \
    --temporal, that is done again";

/// A run, held by this process.
pub struct WorkflowRunner<'a> {
    context: &'a ProjectContext,
    plan: &'a Plan,
    options: &'a RunOptions,
    graph: WorkflowGraph,
    /// Dropped while the run is still held.
    _stop_watch: StopListener,
    store: Store,
    events: EventSink,
    interrupt: CancellationToken,
    /// Cancelled by an interrupt, and by a fault that ends the work.
    stop: CancellationToken,
    python: PythonWorkers<'a>,
    mcp_servers: McpServerPool,
    remote_connection: Option<TemporalClient>,
    runtime: Runtime,
}

impl Drop for WorkflowRunner<'_> {
    fn drop(&mut self) {
        self.runtime.block_on(futures::future::join(self.python.close(), self.mcp_servers.close()));
        // No result rests on what is left, such as the files that exit handlers wrote.
        let _ = self.store_observations();
        let _ = self.store.snapshot_written_databases(&ProjectFiles::from_plan(self.plan));
    }
}

pub struct FinishedRun {
    pub report: RunReport,
    /// Why a vendor stopped the run.
    pub vendor_error: Option<FatalError>,
    pub status: RunStatus,
}

/// How an invocation ended. The values are the exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStatus {
    Done = 0,
    Failed = 1,
    FailedRecords = 3,
    Waiting = 4,
    OutOfQuota = 5,
    Interrupted = 130,
}

impl RunStatus {
    pub fn name(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Failed => "failed",
            Self::FailedRecords => "failed_records",
            Self::Waiting => "waiting",
            Self::OutOfQuota => "out_of_quota",
            Self::Interrupted => "interrupted",
        }
    }
}

impl<'a> WorkflowRunner<'a> {
    /// Cancelling `interrupt` ends the work in good order: calls in flight are finished and stored.
    pub fn open(
        context: &'a ProjectContext,
        plan: &'a Plan,
        terms: &'a RunOptions,
        events: EventSink,
        interrupt: CancellationToken,
    ) -> Result<Self> {
        let location = StoreLocation::new(&plan.io_dir, &plan.name).with_stepped(plan.is_stepped);
        Self::open_at(context, &location, plan, terms, events, interrupt)
    }

    fn open_at(
        context: &'a ProjectContext,
        location: &StoreLocation,
        plan: &'a Plan,
        terms: &'a RunOptions,
        events: EventSink,
        interrupt: CancellationToken,
    ) -> Result<Self> {
        let store = Store::open_for_writing(location)?;
        // One thread is enough for thousands of calls a second, and the cheapest for each.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let link = terms
            .remote_workers
            .as_ref()
            .map(|it| runtime.block_on(TemporalClient::connect(&it.address, context.environment())))
            .transpose()?;
        let stop = interrupt.child_token();
        context.node_worker().print_to(events.clone());
        let python = PythonWorkers::new(plan, context.isolation(), events.clone(), stop.clone());
        let _stop_watch = store.watch_for_stop({
            let interrupt = interrupt.clone();
            let stop = stop.clone();
            let events = events.clone();
            move |reason| match reason {
                StopReason::Requested => {
                    interrupt.cancel();
                    let text = "cancelled in `agac ui`; storing the calls in flight";
                    events(Event::Warning(text.into()));
                }
                StopReason::StoreDeleted => stop.cancel(),
            }
        });
        Ok(Self {
            context,
            plan,
            options: terms,
            graph: WorkflowGraph::from_plan(plan),
            _stop_watch,
            store,
            events,
            interrupt,
            mcp_servers: McpServerPool::new(context.location().clone(), stop.clone()),
            stop,
            python,
            remote_connection: link,
            runtime,
        })
    }

    /// Reads the input and does whatever is not done. `redo` gets new answers.
    pub fn run(&self, settings: &EngineSettings, redo: &RedoRequest) -> Result<FinishedRun> {
        self.check_open_files(settings)?;
        let saved = ApiCachePolicy {
            may_resume: !matches!(redo, RedoRequest::Everything),
            may_replace: true,
        };
        if !self.stage_input(settings, saved)? {
            let report = RunReport::load(&self.store, &self.graph)?;
            return Ok(FinishedRun { report, vendor_error: None, status: RunStatus::Interrupted });
        }
        self.store.save_setting(&settings.limits)?;
        self.store.start_tracking_changes(&self.graph)?;
        self.request_redo(redo, settings)?;
        self.init_run_state()?;
        self.run_invocation("run", settings)
    }

    fn run_invocation(&self, command: &str, settings: &EngineSettings) -> Result<FinishedRun> {
        let finished = self.execute_and_report(command, settings);
        self.store.recover_if_deleted()?;
        finished
    }

    fn execute_and_report(&self, command: &str, settings: &EngineSettings) -> Result<FinishedRun> {
        let Self { plan, graph, store, .. } = self;
        self.mark_outdated()?;
        store.save_setting(graph)?;
        let target = TargetDir::open(&plan.io_dir, store, graph)?;
        let invocation = store.begin_invocation(command)?;
        let drive_once = || self.execute(invocation, settings, Some(&target));
        let drive = || self.execute_until_files_stable(settings, drive_once);
        let rounds = || self.run_rounds(invocation, &target, drive);
        let earlier_batches = store.batches()?.len();
        let worked = self.run_with_reviews(settings, &target, rounds);
        let was_refused = self.failed_before_first_answer(invocation, &worked, earlier_batches)?;
        if was_refused {
            self.withdraw_redo(invocation)?;
        }
        let halt = match worked {
            Ok(()) | Err(RunStop::Cancelled) => None,
            Err(RunStop::Vendor(halt)) => Some(halt),
            Err(RunStop::Fatal(error)) => return Err(error),
        };
        let report =
            if was_refused { RunReport::load(store, graph)? } else { target.sync_and_report()? };
        let mut report = self.narrow_report_to_limits(report, settings)?;
        let course: RunState = store.load_setting()?;
        if plan.is_stateful() && !was_refused && !course.is_being_redone() {
            target.write_state(&course.state)?;
        }
        report.actions.retain(|action| settings.is_selected(action.node.id));
        let ending = self.run_status(&report, halt.as_ref());
        if matches!(ending, RunStatus::Done | RunStatus::FailedRecords | RunStatus::Failed) {
            self.warn_of_unwritten(&report.unwritten_files);
        }
        if matches!(ending, RunStatus::Done | RunStatus::FailedRecords) {
            self.clear_finished_marks(invocation, settings)?;
        }
        store.end_invocation(invocation, ending.name())?;
        Ok(FinishedRun { report, vendor_error: halt, status: ending })
    }

    /// Whether a fault, such as a bad key, stopped the run before its first answer. Such a run
    /// leaves the earlier results and `target/` as they were.
    fn failed_before_first_answer(
        &self,
        invocation: InvocationId,
        worked: &Result<(), RunStop>,
        earlier_batches: usize,
    ) -> Result<bool> {
        Ok(matches!(worked, Err(RunStop::Vendor(_) | RunStop::Fatal(_)))
            && !self.store.has_answers_from(invocation)?
            && self.store.batches()?.len() <= earlier_batches)
    }

    /// Clears the marks that an invocation which did all its work has no more use for.
    fn clear_finished_marks(
        &self,
        invocation: InvocationId,
        settings: &EngineSettings,
    ) -> Result<()> {
        if settings.is_limited() {
            // The marks that are left lie past the limit.
            return self.withdraw_redo(invocation);
        }
        if !settings.is_full_run() {
            return Ok(());
        }
        self.store.finish_redo()?;
        let upgrade: StoreUpgradeState = self.store.load_setting()?;
        if upgrade.retests_guards {
            self.store.save_setting(&StoreUpgradeState { retests_guards: false, ..upgrade })?;
        }
        Ok(())
    }

    fn warn_of_unwritten(&self, files: &[String]) {
        if files.is_empty() || self.plan.is_stepped {
            return;
        }
        (self.events)(Event::Warning(format!(
            "this run has not written {} in target/, as an action failed or records are \
             unfinished; `agac records` shows the results so far",
            quoted_list(files.iter().map(String::as_str))
        )));
    }

    fn report_start(&self) -> Result<()> {
        let (rows, files) = (self.store.row_count()?, self.store.file_names()?.len());
        (self.events)(Event::Started { rows, files });
        Ok(())
    }

    /// Those that are still open.
    pub fn open_batches(&self) -> Result<Vec<Batch>> {
        self.store.open_batches()
    }

    /// With no `target`, it is a rehearsal.
    fn execute(
        &self,
        invocation: i64,
        settings: &EngineSettings,
        target: Option<&TargetDir>,
    ) -> Result<Result<(), RunStop>> {
        let Self {
            plan, graph, store, events, stop, python, mcp_servers: servers, runtime, ..
        } = self;
        let _entered = runtime.enter();
        self.take_review_decisions(settings)?;
        let writer = store.start_writer(invocation)?;
        let rehearsal = target.is_none();
        let (transport, fleet) = (
            Transport::new(notices_to(events.clone()), stop.clone()),
            self.remote_dispatcher(settings, &writer),
        );
        let transport = transport.with_key_requirement(match (rehearsal, &fleet) {
            (true, _) => KeyRequirement::Unused,
            (false, Some(_)) => KeyRequirement::Optional,
            (false, None) => KeyRequirement::Required,
        });
        let (log, budget) = (store.call_reader()?, self.options.budget.as_ref());
        let journal = CallCache {
            reader: log,
            writer: &writer,
            budget,
            remote_workers: fleet.as_ref(),
            is_dry_run: rehearsal,
            stop,
            events: events.clone(),
        };
        // A retry must not be handed the very results that failed.
        let takes_over = !rehearsal && settings.only_rows.is_none();
        let outstanding = if takes_over { store.outstanding_chunks()? } else { Vec::new() };
        let is_passed_over = fleet.is_none() && !outstanding.is_empty();
        if is_passed_over {
            events(Event::Warning(IGNORED_REMOTE_WORK_WARNING.into()));
        }
        let performer = Executor::new(
            self.context,
            plan,
            &transport,
            journal,
            (python, servers),
            events.clone(),
        )?;
        let (publisher, stored) =
            RecordPublisher::start(target.map(|target| target.folder.clone()));
        let work = scheduler::execute(scheduler::EngineContext {
            plan,
            graph,
            settings,
            limited_rows: self.rows_within_limits(settings)?,
            invocation,
            store,
            writer: &writer,
            executor: &performer,
            events: events.clone(),
            stop: stop.clone(),
            backlog: stored,
        });
        let result = match &fleet {
            Some(fleet) => {
                match runtime.block_on(fleet.dispatch_during(
                    work,
                    outstanding,
                    settings.is_full_run(),
                )) {
                    (Ok(()) | Err(RunStop::Cancelled), Some(halt)) => Err(RunStop::Vendor(halt)),
                    (result, _) => result,
                }
            }
            None => runtime.block_on(work),
        };
        drop(performer);
        drop(fleet);
        let published = publisher.finish();
        writer.close()?;
        if is_passed_over && result.is_ok() && settings.is_full_run() {
            store.clear_outstanding_chunks()?;
        }
        published.map(|()| result)
    }

    fn remote_dispatcher(
        &self,
        settings: &EngineSettings,
        writer: &StoreWriter,
    ) -> Option<Coordinator<'_>> {
        let (link, workers) =
            self.remote_connection.as_ref().zip(self.options.remote_workers.as_ref())?;
        let own = self.plan.actions.iter().filter_map(|action| action.record_concurrency);
        Some(Coordinator::new(distributed::CoordinatorContext {
            client: link,
            plan: self.plan,
            selected_actions: self
                .plan
                .actions
                .iter()
                .filter(|it| settings.is_selected(it.id))
                .collect(),
            default_queue: &workers.default_queue,
            slots: own.fold(settings.shared_slot_count(), usize::max),
            chunk_journal: writer.chunk_writer(),
            events: self.events.clone(),
            stop: &self.stop,
        }))
    }

    fn run_status(&self, report: &RunReport, halt: Option<&FatalError>) -> RunStatus {
        let waiting = report.is_unfinished();
        match halt.map(|halt| &halt.kind) {
            Some(FatalErrorKind::Misconfigured) => RunStatus::Failed,
            Some(FatalErrorKind::Quota) => RunStatus::OutOfQuota,
            None if self.interrupt.is_cancelled() => RunStatus::Interrupted,
            None if report
                .actions
                .iter()
                .any(|action| action.status(false) == ActionStatus::Failed) =>
            {
                RunStatus::Failed
            }
            None if waiting => RunStatus::Waiting,
            None if report.sum(DispositionCounts::failures) > 0
                || !report.failed_inputs.is_empty() =>
            {
                RunStatus::FailedRecords
            }
            None => RunStatus::Done,
        }
    }
}
