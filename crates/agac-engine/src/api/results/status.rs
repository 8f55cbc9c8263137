//! Reports how far each action of a workflow is, also while a run is going on.

use agac_base::text::escape_controls;
use agac_store::record::{DispositionCounts, FailedInput};
use agac_store::sqlite::TakeResult;
use anyhow::Result;
use serde::{Serialize, Serializer};

use super::stored::{StoredResults, not_run_note};
use crate::api::project::ProjectApi;
use crate::api::report::Report;
use crate::output::format::{number, table};
use crate::output::{ActionReport, ActionStatus, RunReport, failed_inputs};
use crate::runner;

#[derive(Serialize)]
pub struct StatusReport {
    workflow: String,
    running: bool,
    /// Whether only the start of the input has been read, as every run had a limit.
    limited: bool,
    actions: Vec<ActionStatusEntry>,
    #[serde(serialize_with = "serialize_failed_inputs")]
    failed_inputs: Vec<FailedInput>,
}

#[derive(Serialize)]
struct ActionStatusEntry {
    action: String,
    status: &'static str,
    dispositions: DispositionCounts,
    outdated: u64,
    /// How many records a `take` lacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    shortfall: Option<u64>,
    /// Sentences that say why records are outdated or lacking.
    #[serde(skip)]
    notes: Vec<String>,
    /// Whether the action was added to the workflow after the last run.
    #[serde(skip)]
    is_new: bool,
}

fn serialize_failed_inputs<S: Serializer>(
    inputs: &[FailedInput],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    failed_inputs::to_json(inputs).serialize(serializer)
}

impl ProjectApi {
    pub fn status(&self, name: &str) -> Result<StatusReport> {
        let location = self.store_location(name)?;
        let mut status = StatusReport {
            workflow: name.to_owned(),
            running: false,
            limited: false,
            actions: Vec::new(),
            failed_inputs: Vec::new(),
        };
        if !location.exists() {
            status.running = location.is_busy();
            return Ok(status);
        }
        let (StoredResults { store, graph }, current) = self.compare_results(name)?;
        status.limited = runner::has_only_limited_runs(&store)?;
        let report = RunReport::load(&store, &graph)?;
        status.running = location.is_busy();
        status.failed_inputs = report.failed_inputs;
        for action in &report.actions {
            status.actions.push(ActionStatusEntry::from_report(action, status.running));
        }
        if let Some(plan) = current.plan
            && !status.actions.is_empty()
        {
            let added = plan.actions.iter().filter(|action| graph.find(&action.name).is_err());
            status.actions.extend(added.map(|action| ActionStatusEntry::new_action(&action.name)));
        }
        Ok(status)
    }
}

impl ActionStatusEntry {
    fn from_report(report: &ActionReport, is_running: bool) -> Self {
        Self {
            action: report.node.name.clone(),
            status: report.status(is_running).name(),
            dispositions: report.counts,
            outdated: report.outdated_count(),
            shortfall: report.short_take.map(TakeResult::shortfall),
            notes: report.outdated_lines().chain(report.shortfall_line()).collect(),
            is_new: false,
        }
    }

    fn new_action(name: &str) -> Self {
        Self {
            action: name.to_owned(),
            status: ActionStatus::Pending.name(),
            dispositions: DispositionCounts::default(),
            outdated: 0,
            shortfall: None,
            notes: Vec::new(),
            is_new: true,
        }
    }

    fn table_row(&self) -> Vec<String> {
        let counts = &self.dispositions;
        let mut row = vec![self.action.clone(), self.status.to_owned()];
        row.extend(
            [counts.total(), counts.success, counts.failures(), counts.waiting()].map(number),
        );
        row
    }
}

impl Report for StatusReport {
    fn text(&self) -> String {
        if self.actions.is_empty() {
            return String::new();
        }
        let (new_actions, known_actions): (Vec<_>, Vec<_>) =
            self.actions.iter().partition(|entry| entry.is_new);
        let rows: Vec<_> = known_actions.iter().map(|entry| entry.table_row()).collect();
        let mut text = table(&["action", "status", "in", "ok", "failed", "waiting"], &rows);
        for line in known_actions.iter().flat_map(|entry| &entry.notes) {
            text += &format!("{}\n", escape_controls(line));
        }
        for entry in new_actions {
            let action = escape_controls(&entry.action);
            text += &format!("{action} has been added, and has not run.\n");
        }
        text += &failed_inputs::describe(&self.failed_inputs);
        if self.limited {
            text += "Only the start of the input has been read, as the last run had a limit.\n";
        }
        text
    }

    fn note(&self) -> Option<String> {
        self.actions.is_empty().then(|| not_run_note(&self.workflow))
    }
}
