//! Redoes a workflow's failed records, or marks some of them as filtered, so that they are not
//! retried.

use std::collections::HashSet;

use agac_base::error::UserError;
use anyhow::{Result, bail};
use uuid::Uuid;

use crate::api::project::{ApiNotice, ProjectApi};
use crate::output::format::pluralize;
use crate::runner::{
    AbandonMode, FailedTask, FinishedRun, RetrySelection, RunStatus, WorkflowRunner,
};
use crate::scheduler::EngineSettings;

pub struct RetryRequest {
    pub workflow: String,
    pub selection: RetrySelection,
    /// The most passes over the failed records. Retrying ends earlier if a pass fixes none.
    pub max_passes: u32,
    /// Whether to give up the open batches, and send their requests again.
    pub abandons_batches: bool,
    /// Whether the command waits until the open batches are finished.
    pub waits_for_batches: bool,
}

impl ProjectApi {
    /// Redoes the failed records that `request` selects. Returns `None` if there was nothing to
    /// retry and the workflow is done.
    pub fn retry(
        &self,
        runner: &WorkflowRunner,
        request: &RetryRequest,
        settings: EngineSettings,
    ) -> Result<Option<FinishedRun>> {
        let selection = &request.selection;
        let failed = runner.failed_tasks(selection)?;
        if request.abandons_batches {
            runner.abandon_batches(AbandonMode::Always)?;
        }
        let resumes_parked_rows =
            request.abandons_batches || (request.waits_for_batches && selection.record.is_none());
        let parked = if resumes_parked_rows { runner.parked_rows()? } else { HashSet::new() };
        if !failed.is_empty() || !parked.is_empty() {
            return runner
                .retry(failed, &parked, selection, request.max_passes, settings)
                .map(Some);
        }
        if let Some(guid) = selection.record {
            let message = format!("record {guid} has not failed");
            bail!(UserError::invalid(message).with_hint(list_hint(&request.workflow)));
        }
        self.notify(ApiNotice::Note("There is no failed record to retry.".into()));
        let current = runner.current_result()?;
        Ok((current.status != RunStatus::Done).then_some(current))
    }

    /// Marks failed records, each given as an action and a `source_guid`, as filtered.
    pub fn dismiss_failed(
        &self,
        runner: &WorkflowRunner,
        workflow: &str,
        records: &[(String, Uuid)],
        reason: &str,
    ) -> Result<()> {
        let is_same = |(action, guid): &(String, Uuid), task: &FailedTask| {
            *action == task.key.node.name && *guid == task.guid
        };
        let mut failed = runner.failed_tasks(&RetrySelection::default())?;
        failed.retain(|task| records.iter().any(|record| is_same(record, task)));
        for record in records {
            if !failed.iter().any(|task| is_same(record, task)) {
                let (action, guid) = record;
                let message = format!("record {guid} has not failed at `{action}`");
                bail!(UserError::invalid(message).with_hint(list_hint(workflow)));
            }
        }
        runner.dismiss(&failed, reason)?;
        let count = pluralize(failed.len() as u64, "record");
        self.notify(ApiNotice::Note(format!("Marked {count} as filtered.")));
        Ok(())
    }
}

fn list_hint(workflow: &str) -> String {
    format!("`agac retry -a {workflow} --dry-run` lists the failed records")
}
