//! Runs a tool action on one record: calls the project's Python function with the fields that the
//! action observes, and checks the rows that it returns against the schema.

use agac_agent::ErrorMask;
use agac_base::error::UserError;
use agac_base::text::truncate_chars;
use agac_lang::schema::Schema;
use agac_store::record::{Outcome, RecordFailure, RowId};
use agac_workflow::plan::{Action, ContextScope, ToolAction};
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::to_raw_value;
use uuid::Uuid;

use super::executor::Executor;
use super::observed_context::{ObservedContext, ObservedFields};
use super::outputs::{MAX_QUOTED_CHARS, is_empty_output, outcome_from_outputs};
use super::split_limit::check_split_size;
use super::task::{TaskExit, TaskRequest};
use crate::distributed::RemoteTask;
use crate::workers::{CallConvention, FunctionCallError, PythonWorkers};

impl Executor<'_> {
    pub(super) async fn run_record_tool(
        &self,
        action: &Action,
        tool: &ToolAction,
        request: &TaskRequest,
    ) -> Result<Outcome, TaskExit> {
        let observed = &request.view.context;
        let returned = match &request.view.mock {
            Some(mock) => mock.stub_output(action, Some(tool.schema.clone()), observed),
            None => {
                let argument = tool_argument(&action.scope, observed);
                self.call_tool(action, tool, request.row, request.guid, [argument]).await?
            }
        };
        let outputs = match returned {
            Value::Null => Vec::new(),
            Value::Array(rows) => rows,
            row => vec![row],
        };
        check_split_size(outputs.len(), 1)?;
        if !is_empty_output(&outputs) {
            for output in &outputs {
                check_tool_row(tool, output, &self.python.mask)?;
            }
        }
        Ok(outcome_from_outputs(action, outputs))
    }

    /// Calls the tool's function for the record `guid` of `row`, on a remote worker or here.
    pub(super) async fn call_tool(
        &self,
        action: &Action,
        tool: &ToolAction,
        row: RowId,
        guid: Uuid,
        arguments: impl Serialize,
    ) -> Result<Value, TaskExit> {
        let remote_task = || to_raw_value(&arguments).map(RemoteTask::Function);
        if let Some(returned) = self.run_remotely(action, row, guid, remote_task).await? {
            return Ok(returned);
        }
        match call_tool_function(self.python, action, tool, arguments).await {
            // A remote tool is called here only if its data is too large to send.
            Err(FunctionCallError::Unavailable(error)) if action.is_remote => {
                let name = &tool.function.name;
                let cause = format!(
                    "it is too large for Temporal, and the coordinator cannot run `{name}`"
                );
                let hint = "install the tool's packages on the coordinator, or pass large data by \
                            its path";
                let detail = UserError::from_chain(&error).message;
                Err(RecordFailure::new(cause).detail(detail).hint(hint).into())
            }
            returned => Ok(returned?),
        }
    }
}

/// Returns the observed fields by namespace. Inside a branch (a reusable list of actions), a tool
/// knows the other actions by their short names, which then replace the full ones.
fn tool_argument<'a>(
    scope: &'a ContextScope,
    observed: &'a ObservedContext,
) -> IndexMap<&'a String, &'a ObservedFields> {
    let mut argument = IndexMap::new();
    for (name, fields) in &observed.0 {
        let count_before = argument.len();
        for (short_name, full_name) in &scope.aliases {
            if full_name.as_ref() == Some(name) {
                argument.insert(short_name, fields);
            }
        }
        if argument.len() == count_before {
            argument.insert(name, fields);
        }
    }
    argument
}

/// Calls the tool's function in a Python process on this machine.
pub(super) async fn call_tool_function(
    python: &PythonWorkers<'_>,
    action: &Action,
    tool: &ToolAction,
    arguments: impl Serialize,
) -> Result<Value, FunctionCallError> {
    // A tool that is given a whole file has no time limit by default.
    let (convention, timeout) = if action.file_tool().is_some() {
        (CallConvention::File, action.timeout)
    } else {
        (CallConvention::Record, Some(action.function_timeout()))
    };
    python.call_tool(action.id, &tool.function, convention, arguments, timeout).await
}

pub(super) fn check_tool_row(
    tool: &ToolAction,
    row: &Value,
    mask: &ErrorMask,
) -> Result<(), RecordFailure> {
    check_row_schema(&tool.function.name, &tool.schema, row, mask)
}

/// Checks a row that a function returned. Unlike a model's reply, it may hold no field that the
/// schema lacks. `mask` keeps secrets out of the failure.
pub(super) fn check_row_schema(
    function_name: &str,
    schema: &Schema,
    row: &Value,
    mask: &ErrorMask,
) -> Result<(), RecordFailure> {
    if !row.is_object() {
        let cause = format!("`{function_name}` returned something other than a dict");
        return Err(RecordFailure::new(cause)
            .detail(truncate_chars(&mask.apply(&row.to_string()), MAX_QUOTED_CHARS))
            .hint("return a dict, or a list of dicts"));
    }
    let errors = schema.check_closed(row);
    if errors.is_empty() {
        return Ok(());
    }
    Err(RecordFailure::new(format!("the output of `{function_name}` breaks the schema"))
        .detail(mask.apply(&errors.join("; ")))
        .hint("the action's `schema` must list every field that the tool returns"))
}
