//! Puts the stages together for one invocation: input, engine, store and `target/`.

mod assumed_reads;
mod batch;
mod comparison;
mod dropped_columns;
mod fitness;
mod guard_columns;
mod limits;
mod listing;
mod open_files;
mod outdating;
mod rehearsal;
mod rerun;
mod retry;
mod review;
pub(crate) mod selector;
mod staging;
mod step;
mod terms;
mod upstream;
mod watching;
pub(crate) mod worker;

use anyhow::Result;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

pub(crate) use self::batch::{Abandon, Courier, Snag};
pub(crate) use self::comparison::{Comparison, compare};
pub(crate) use self::limits::{Extent, is_trial};
use self::listing::SavedAnswer;
pub(crate) use self::open_files::raise_limit as raise_open_file_limit;
pub(crate) use self::rehearsal::rehearse;
pub(crate) use self::rerun::{Narrowing, Redo};
pub(crate) use self::retry::Selection;
pub(crate) use self::terms::{Host, Terms, Wait, Workers};
use crate::actions::{Journal, Performer, Stop};
use crate::context::ProjectContext;
use crate::diagnostic::quoted;
use crate::engine::{self, Settings};
use crate::event::{Event, Events, notices_to};
use crate::fleet::{self, Fleet, Link};
use crate::mcp::Servers;
use crate::output::{Publisher, Report, Status, Target};
use crate::plan::Plan;
use crate::record::{Course, Graph, InvocationId, Tally};
use crate::store::{Location, StopReason, StopWatch, Store, Upgrade, Writer};
use crate::vendors::batch::Batch;
use crate::vendors::{Halt, HaltKind, Keys, Transport};
use crate::watch::ProjectFiles;
use crate::workers::Python;

const PASSED_OVER: &str = "an earlier run may have left finished work with Temporal; without \
    --temporal, that is done again";

/// A run, held by this process.
pub(crate) struct Runner<'a> {
    context: &'a ProjectContext,
    plan: &'a Plan,
    terms: &'a Terms,
    graph: Graph,
    /// Dropped while the run is still held.
    _stop_watch: StopWatch,
    store: Store,
    events: Events,
    interrupt: CancellationToken,
    /// Cancelled by an interrupt, and by a fault that ends the work.
    stop: CancellationToken,
    python: Python<'a>,
    servers: Servers,
    link: Option<Link>,
    runtime: Runtime,
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        self.runtime.block_on(futures::future::join(self.python.close(), self.servers.close()));
        // No result rests on what is left, such as the files that exit handlers wrote.
        let _ = self.store_observations();
        let _ = self.store.keep_written_databases(&ProjectFiles::of(self.plan));
    }
}

pub(crate) struct Finished {
    pub(crate) report: Report,
    /// Why a vendor stopped the run.
    pub(crate) halt: Option<Halt>,
    pub(crate) ending: Ending,
}

/// How an invocation ended. The values are the exit codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Done = 0,
    Failed = 1,
    FailedRecords = 3,
    Waiting = 4,
    OutOfQuota = 5,
    Interrupted = 130,
}

impl Ending {
    pub(crate) fn name(self) -> &'static str {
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

impl<'a> Runner<'a> {
    /// Cancelling `interrupt` ends the work in good order: calls in flight are finished and stored.
    pub(crate) fn claim(
        context: &'a ProjectContext,
        plan: &'a Plan,
        terms: &'a Terms,
        events: Events,
        interrupt: CancellationToken,
    ) -> Result<Self> {
        let location = Location::new(&plan.io_dir, &plan.name).stepped(plan.is_stepped);
        Self::claim_at(context, &location, plan, terms, events, interrupt)
    }

    fn claim_at(
        context: &'a ProjectContext,
        location: &Location,
        plan: &'a Plan,
        terms: &'a Terms,
        events: Events,
        interrupt: CancellationToken,
    ) -> Result<Self> {
        let store = Store::claim(location)?;
        // One thread is enough for thousands of calls a second, and the cheapest for each.
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let link = terms
            .workers
            .as_ref()
            .map(|it| runtime.block_on(Link::connect(&it.address, context.environment())))
            .transpose()?;
        let stop = interrupt.child_token();
        context.node_worker().print_to(events.clone());
        let python = Python::new(plan, context.isolation(), events.clone(), stop.clone());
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
            terms,
            graph: Graph::of(plan),
            _stop_watch,
            store,
            events,
            interrupt,
            servers: Servers::new(context.location().clone(), stop.clone()),
            stop,
            python,
            link,
            runtime,
        })
    }

    /// Reads the input and does whatever is not done. `redo` gets new answers.
    pub(crate) fn run(&self, settings: &Settings, redo: &Redo) -> Result<Finished> {
        self.check_open_files(settings)?;
        let saved =
            SavedAnswer { may_resume: !matches!(redo, Redo::Everything), may_replace: true };
        if !self.stage(settings, saved)? {
            let report = Report::of(&self.store, &self.graph)?;
            return Ok(Finished { report, halt: None, ending: Ending::Interrupted });
        }
        self.store.set(&settings.limits)?;
        self.store.begin_changes(&self.graph)?;
        self.request_redo(redo, settings)?;
        self.begin_course()?;
        self.work("run", settings)
    }

    fn work(&self, command: &str, settings: &Settings) -> Result<Finished> {
        let finished = self.work_and_settle(command, settings);
        self.store.recover_if_deleted()?;
        finished
    }

    fn work_and_settle(&self, command: &str, settings: &Settings) -> Result<Finished> {
        let Self { plan, graph, store, .. } = self;
        self.mark_outdated()?;
        store.set(graph)?;
        let target = Target::claim(&plan.io_dir, store, graph)?;
        let invocation = store.begin_invocation(command)?;
        let drive_once = || self.drive(invocation, settings, Some(&target));
        let drive = || self.drive_until_files_settle(settings, drive_once);
        let rounds = || self.rounds(invocation, &target, drive);
        let earlier_batches = store.batches()?.len();
        let worked = self.attend(settings, &target, rounds);
        let was_refused = self.was_refused(invocation, &worked, earlier_batches)?;
        if was_refused {
            self.withdraw_redo(invocation)?;
        }
        let halt = match worked {
            Ok(()) | Err(Stop::Cancelled) => None,
            Err(Stop::Vendor(halt)) => Some(halt),
            Err(Stop::Broken(error)) => return Err(error),
        };
        let report = if was_refused { Report::of(store, graph)? } else { target.settle()? };
        let mut report = self.within_limits(report, settings)?;
        let course: Course = store.get()?;
        if plan.is_stateful() && !was_refused && !course.is_being_redone() {
            target.write_state(&course.state)?;
        }
        report.actions.retain(|action| settings.selects(action.node.id));
        let ending = self.ending(&report, halt.as_ref());
        if matches!(ending, Ending::Done | Ending::FailedRecords | Ending::Failed) {
            self.warn_of_unwritten(&report.unwritten_files);
        }
        if matches!(ending, Ending::Done | Ending::FailedRecords) {
            self.close_finished(invocation, settings)?;
        }
        store.end_invocation(invocation, ending.name())?;
        Ok(Finished { report, halt, ending })
    }

    /// Whether a fault, such as a bad key, stopped the run before its first answer. Such a run
    /// leaves the earlier results and `target/` as they were.
    fn was_refused(
        &self,
        invocation: InvocationId,
        worked: &Result<(), Stop>,
        earlier_batches: usize,
    ) -> Result<bool> {
        Ok(matches!(worked, Err(Stop::Vendor(_) | Stop::Broken(_)))
            && !self.store.has_answers_from(invocation)?
            && self.store.batches()?.len() <= earlier_batches)
    }

    /// Clears the marks that an invocation which did all its work has no more use for.
    fn close_finished(&self, invocation: InvocationId, settings: &Settings) -> Result<()> {
        if settings.is_limited() {
            // The marks that are left lie past the limit.
            return self.withdraw_redo(invocation);
        }
        if !settings.is_whole() {
            return Ok(());
        }
        self.store.finish_redo()?;
        let upgrade: Upgrade = self.store.get()?;
        if upgrade.retests_guards {
            self.store.set(&Upgrade { retests_guards: false, ..upgrade })?;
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
            quoted(files.iter().map(String::as_str))
        )));
    }

    fn announce(&self) -> Result<()> {
        let (rows, files) = (self.store.row_count()?, self.store.file_names()?.len());
        (self.events)(Event::Started { rows, files });
        Ok(())
    }

    /// Those that are still open.
    pub(crate) fn batches(&self) -> Result<Vec<Batch>> {
        self.store.open_batches()
    }

    /// With no `target`, it is a rehearsal.
    fn drive(
        &self,
        invocation: i64,
        settings: &Settings,
        target: Option<&Target>,
    ) -> Result<Result<(), Stop>> {
        let Self { plan, graph, store, events, stop, python, servers, runtime, .. } = self;
        let _entered = runtime.enter();
        self.take_decisions(settings)?;
        let writer = store.writer(invocation)?;
        let rehearsal = target.is_none();
        let (transport, fleet) = (
            Transport::new(notices_to(events.clone()), stop.clone()),
            self.fleet(settings, &writer),
        );
        let transport = transport.with_keys(match (rehearsal, &fleet) {
            (true, _) => Keys::Unused,
            (false, Some(_)) => Keys::Optional,
            (false, None) => Keys::Needed,
        });
        let (log, budget) = (store.call_log()?, self.terms.budget.as_ref());
        let journal = Journal {
            log,
            writer: &writer,
            budget,
            fleet: fleet.as_ref(),
            rehearsal,
            stop,
            events: events.clone(),
        };
        // A retry must not be handed the very results that failed.
        let takes_over = !rehearsal && settings.only_rows.is_none();
        let outstanding = if takes_over { store.outstanding()? } else { Vec::new() };
        let is_passed_over = fleet.is_none() && !outstanding.is_empty();
        if is_passed_over {
            events(Event::Warning(PASSED_OVER.into()));
        }
        let performer = Performer::new(
            self.context,
            plan,
            &transport,
            journal,
            (python, servers),
            events.clone(),
        )?;
        let (publisher, stored) = Publisher::start(target.map(|target| target.folder.clone()));
        let work = engine::drive(engine::Parts {
            plan,
            graph,
            settings,
            trial_rows: self.trial_rows(settings)?,
            invocation,
            store,
            writer: &writer,
            performer: &performer,
            events: events.clone(),
            stop: stop.clone(),
            stored,
        });
        let result = match &fleet {
            Some(fleet) => {
                match runtime.block_on(fleet.during(work, outstanding, settings.is_whole())) {
                    (Ok(()) | Err(Stop::Cancelled), Some(halt)) => Err(Stop::Vendor(halt)),
                    (result, _) => result,
                }
            }
            None => runtime.block_on(work),
        };
        drop(performer);
        drop(fleet);
        let published = publisher.finish();
        writer.close()?;
        if is_passed_over && result.is_ok() && settings.is_whole() {
            store.forget_outstanding()?;
        }
        published.map(|()| result)
    }

    fn fleet(&self, settings: &Settings, writer: &Writer) -> Option<Fleet<'_>> {
        let (link, workers) = self.link.as_ref().zip(self.terms.workers.as_ref())?;
        let own = self.plan.actions.iter().filter_map(|action| action.record_concurrency);
        Some(Fleet::new(fleet::Parts {
            link,
            plan: self.plan,
            selected: self.plan.actions.iter().filter(|it| settings.selects(it.id)).collect(),
            queue: &workers.queue,
            slots: own.fold(settings.slots(), usize::max),
            ledger: writer.ledger(),
            events: self.events.clone(),
            stop: &self.stop,
        }))
    }

    fn ending(&self, report: &Report, halt: Option<&Halt>) -> Ending {
        let waiting = report.is_unfinished();
        match halt.map(|halt| &halt.kind) {
            Some(HaltKind::Misconfigured) => Ending::Failed,
            Some(HaltKind::Quota) => Ending::OutOfQuota,
            None if self.interrupt.is_cancelled() => Ending::Interrupted,
            None if report.actions.iter().any(|action| action.status(false) == Status::Failed) => {
                Ending::Failed
            }
            None if waiting => Ending::Waiting,
            None if report.sum(Tally::failures) > 0 || !report.failed_inputs.is_empty() => {
                Ending::FailedRecords
            }
            None => Ending::Done,
        }
    }
}
