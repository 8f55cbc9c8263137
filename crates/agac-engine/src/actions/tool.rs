//! A tool that is given one record.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::to_raw_value;
use uuid::Uuid;

use super::split_limit::check_split_size;
use super::{Executor, TaskExit, TaskRequest, is_empty_output, outcome_from_outputs};
use crate::distributed::RemoteTask;
use crate::workers::{CallConvention, FunctionCallError, PythonWorkers};
use agac_agent::ErrorMask;
use agac_base::error::UserError;
use agac_base::text::truncate_chars;
use agac_lang::schema::Schema;
use agac_store::record::{Outcome, RecordFailure, RowId};
use agac_workflow::plan::{Action, ToolAction};

impl Executor<'_> {
    pub(super) async fn run_record_tool(
        &self,
        action: &Action,
        tool: &ToolAction,
        job: &TaskRequest,
    ) -> Result<Outcome, TaskExit> {
        // Inside a branch, a tool knows other actions by their short names.
        let mut data = IndexMap::new();
        for (name, value) in &job.view.context.0 {
            let aliases = action.scope.aliases.iter();
            let short = aliases.filter(|(_, full)| full.as_ref() == Some(name));
            let before = data.len();
            data.extend(short.map(|(short, _)| (short, value)));
            if data.len() == before {
                data.insert(name, value);
            }
        }
        let returned = match &job.view.mock {
            Some(cue) => cue.stub_output(action, Some(tool.schema.clone()), &job.view.context),
            None => self.call_tool(action, tool, (job.row, job.guid), [data]).await?,
        };
        let outputs = match returned {
            Value::Null => Vec::new(),
            Value::Array(rows) => rows,
            row => vec![row],
        };
        check_split_size(outputs.len(), 1)?;
        if !is_empty_output(&outputs) {
            outputs
                .iter()
                .try_for_each(|output| check_tool_row(tool, output, &self.python.mask))?;
        }
        Ok(outcome_from_outputs(action, outputs))
    }

    /// Calls its function, here or on a worker.
    pub(super) async fn call_tool(
        &self,
        action: &Action,
        tool: &ToolAction,
        record: (RowId, Uuid),
        args: impl Serialize,
    ) -> Result<Value, TaskExit> {
        let errand = || to_raw_value(&args).map(RemoteTask::Function);
        if let Some(returned) = self.run_remotely(action, record, errand).await? {
            return Ok(returned);
        }
        match call_tool_function(self.python, action, tool, args).await {
            Err(FunctionCallError::Unavailable(error)) if action.is_remote => {
                let (why, name) = (UserError::from_chain(&error).message, &tool.function.name);
                Err(RecordFailure::new(format!("it is too large for Temporal, and the coordinator cannot run `{name}`"))
                    .detail(why)
                    .hint("install the tool's packages on the coordinator, or pass large data by its path")
                    .into())
            }
            returned => Ok(returned?),
        }
    }
}

pub(super) async fn call_tool_function(
    python: &PythonWorkers<'_>,
    action: &Action,
    tool: &ToolAction,
    args: impl Serialize,
) -> Result<Value, FunctionCallError> {
    let (convention, limit) = match action.file_tool().is_some() {
        true => (CallConvention::File, action.timeout),
        false => (CallConvention::Record, Some(action.function_timeout())),
    };
    python.call_tool(action.id, &tool.function, convention, args, limit).await
}

/// Unlike a model's reply, a tool's row may hold no field that its schema lacks.
pub(super) fn check_tool_row(
    tool: &ToolAction,
    row: &Value,
    mask: &ErrorMask,
) -> Result<(), RecordFailure> {
    check_row_schema(&tool.function.name, &tool.schema, row, mask)
}

pub(super) fn check_row_schema(
    name: &str,
    schema: &Schema,
    row: &Value,
    mask: &ErrorMask,
) -> Result<(), RecordFailure> {
    if !row.is_object() {
        return Err(RecordFailure::new(format!("`{name}` returned something other than a dict"))
            .detail(truncate_chars(&mask.apply(&row.to_string()), 80))
            .hint("return a dict, or a list of dicts"));
    }
    match schema.check_closed(row) {
        errors if errors.is_empty() => Ok(()),
        errors => Err(RecordFailure::new(format!("the output of `{name}` breaks the schema"))
            .detail(mask.apply(&errors.join("; ")))
            .hint("the action's `schema` must list every field that the tool returns")),
    }
}
