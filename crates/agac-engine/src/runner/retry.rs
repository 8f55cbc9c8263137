//! Picks failed records, to redo them or to give them up.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use uuid::Uuid;

use super::{FinishedRun, WorkflowRunner};
use crate::event::Event;
use crate::output::RunReport;
use crate::scheduler::{EngineSettings, InputLimits};
use agac_store::record::{Disposition, Outcome, RowId, Task, WorkflowGraph};
use agac_store::sqlite::{Store, TaskKey};

#[derive(Default)]
pub struct RetrySelection {
    /// Only failures at this action and below it.
    pub from_action: Option<String>,
    /// Only this record, and those split from it.
    pub record: Option<Uuid>,
}

pub struct FailedTask {
    pub key: TaskKey,
    pub guid: Uuid,
    pub reason: String,
    pub(super) task: Arc<Task>,
}

impl RetrySelection {
    pub fn find_failed(&self, store: &Store, graph: &WorkflowGraph) -> Result<Vec<FailedTask>> {
        let chosen = match &self.from_action {
            Some(name) => graph.with_descendants([graph.find(name)?.id]),
            None => vec![true; graph.nodes.len()],
        };
        let mut found = Vec::new();
        for family in store.resolved_row_trees_without_source(graph)? {
            let family = family?;
            for node in graph.nodes.iter().filter(|node| chosen[node.id]) {
                for step in family.steps(node) {
                    let (Some(input), Some(task), Some(failure)) =
                        (step.join_result.ready_input(), &step.task, step.failure())
                    else {
                        continue;
                    };
                    if self.record.is_none_or(|guid| input.descends_from(guid)) {
                        found.push(FailedTask {
                            key: TaskKey::new(node, input),
                            guid: input.identity.guid,
                            reason: failure.reason(),
                            task: task.clone(),
                        });
                    }
                }
            }
        }
        Ok(found)
    }
}

impl WorkflowRunner<'_> {
    pub fn failed_tasks(&self, selection: &RetrySelection) -> Result<Vec<FailedTask>> {
        selection.find_failed(&self.store, &self.graph)
    }

    /// Redoes these tasks with new calls, and carries their records through the actions below.
    /// The rows in `also` go on too.
    /// While a pass mends a record, another takes what `selection` finds then, up to `passes`.
    pub fn retry(
        &self,
        mut failed: Vec<FailedTask>,
        also: &HashSet<RowId>,
        selection: &RetrySelection,
        passes: u32,
        settings: EngineSettings,
    ) -> Result<FinishedRun> {
        self.check_open_files(&settings)?;
        let mut settings = EngineSettings { limits: self.store.load_setting()?, ..settings };
        // A failure past the last run's limit comes from an earlier run, which had none.
        let trial_rows = self.rows_within_limits(&settings)?;
        if trial_rows
            .is_some_and(|rows| failed.iter().any(|failed| !rows.contains(&failed.key.row)))
        {
            settings.limits = InputLimits::default();
        }
        self.apply_state_edits()?;
        let mut pass = 1;
        loop {
            self.redo_failures(&failed)?;
            let rows = failed.iter().map(|failed| failed.key.row).chain(also.iter().copied());
            settings.only_rows = Some(rows.collect());
            let finished = self.run_invocation("retry", &settings)?;
            if pass == passes || self.stop.is_cancelled() {
                return Ok(finished);
            }
            let still = self.failed_tasks(selection)?;
            let place = |failed: &FailedTask| (failed.key.node.id, failed.guid);
            let places: HashSet<_> = still.iter().map(place).collect();
            if still.is_empty() || failed.iter().all(|failed| places.contains(&place(failed))) {
                return Ok(finished);
            }
            (failed, pass) = (still, pass + 1);
            (self.events)(Event::Note(format!("Pass {pass}: {} still failed", failed.len())));
        }
    }

    /// Asks the next invocation for new answers to these tasks.
    pub(super) fn redo_failures(&self, failed: &[FailedTask]) -> Result<()> {
        let names: HashSet<_> = failed.iter().map(|failed| failed.key.node.name.as_str()).collect();
        self.request_redo_of_run_tasks(|name| names.contains(name))?;
        self.store.request_redo(failed.iter().map(|failed| &failed.key))
    }

    /// If a task is parked, the rows that wait for it or for their turn.
    pub fn parked_rows(&self) -> Result<HashSet<RowId>> {
        let (mut rows, mut is_parked) = (HashSet::new(), false);
        for family in self.store.resolved_row_trees_without_source(&self.graph)? {
            let family = family?;
            let steps = self.graph.nodes.iter().flat_map(|node| family.steps(node));
            for disposition in steps.filter_map(|step| step.disposition()) {
                is_parked |= disposition == Disposition::Deferred;
                if disposition.is_waiting() {
                    rows.insert(family.row.id);
                }
            }
        }
        Ok(if is_parked { rows } else { HashSet::new() })
    }

    /// How the run stands, with nothing done.
    pub fn current_result(&self) -> Result<FinishedRun> {
        let report = RunReport::load(&self.store, &self.graph)?;
        Ok(FinishedRun { status: self.run_status(&report, None), report, vendor_error: None })
    }

    /// Marks these records as filtered, for good. Nothing runs.
    pub fn dismiss(&self, failed: &[FailedTask], reason: &str) -> Result<()> {
        let dismissed = failed.iter().map(|failed| {
            let outcome = Outcome::Dismissed { reason: reason.to_owned() };
            let mut task =
                Task { outcome, outdated: None, redo: None, ..Task::clone(&failed.task) };
            task.notes.kept_outcome = None;
            (failed.key.clone(), task)
        });
        let invocation = self.store.begin_invocation("retry")?;
        self.store.replace_tasks(invocation, &dismissed.collect::<Vec<_>>())?;
        self.store.end_invocation(invocation, self.current_result()?.status.name())
    }
}
