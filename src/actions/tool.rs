//! A tool that is given one record.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use serde_json::value::to_raw_value;
use uuid::Uuid;

use super::split_limit::check_split;
use super::{Exit, Job, Performer, conclude, is_empty};
use crate::agent::ErrorMask;
use crate::error::UserError;
use crate::fleet::Errand;
use crate::plan::{Action, Tool};
use crate::record::{Failure, Outcome, RowId};
use crate::schema::Schema;
use crate::text::clipped;
use crate::workers::{Convention, Fault, Python};

impl Performer<'_> {
    pub(super) async fn record_tool(
        &self,
        action: &Action,
        tool: &Tool,
        job: &Job,
    ) -> Result<Outcome, Exit> {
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
        let returned = match &job.view.cue {
            Some(cue) => cue.stub(action, Some(tool.schema.clone()), &job.view.context),
            None => self.call_tool(action, tool, (job.row, job.guid), [data]).await?,
        };
        let outputs = match returned {
            Value::Null => Vec::new(),
            Value::Array(rows) => rows,
            row => vec![row],
        };
        check_split(outputs.len(), 1)?;
        if !is_empty(&outputs) {
            outputs.iter().try_for_each(|output| check(tool, output, &self.python.mask))?;
        }
        Ok(conclude(action, outputs))
    }

    /// Calls its function, here or on a worker.
    pub(super) async fn call_tool(
        &self,
        action: &Action,
        tool: &Tool,
        record: (RowId, Uuid),
        args: impl Serialize,
    ) -> Result<Value, Exit> {
        let errand = || to_raw_value(&args).map(Errand::Function);
        if let Some(returned) = self.away(action, record, errand).await? {
            return Ok(returned);
        }
        match call(self.python, action, tool, args).await {
            Err(Fault::Unavailable(error)) if action.is_spread => {
                let (why, name) = (UserError::from_chain(&error).message, &tool.function.name);
                Err(Failure::new(format!("it is too large for Temporal, and the coordinator cannot run `{name}`"))
                    .detail(why)
                    .hint("install the tool's packages on the coordinator, or pass large data by its path")
                    .into())
            }
            returned => Ok(returned?),
        }
    }
}

pub(super) async fn call(
    python: &Python<'_>,
    action: &Action,
    tool: &Tool,
    args: impl Serialize,
) -> Result<Value, Fault> {
    let (convention, limit) = match tool.per_file {
        true => (Convention::File, action.timeout),
        false => (Convention::Record, Some(action.function_limit())),
    };
    python.call_tool(action.id, &tool.function, convention, args, limit).await
}

/// Unlike a model's reply, a tool's row may hold no field that its schema lacks.
pub(super) fn check(tool: &Tool, row: &Value, mask: &ErrorMask) -> Result<(), Failure> {
    check_row(&tool.function.name, &tool.schema, row, mask)
}

pub(super) fn check_row(
    name: &str,
    schema: &Schema,
    row: &Value,
    mask: &ErrorMask,
) -> Result<(), Failure> {
    if !row.is_object() {
        return Err(Failure::new(format!("`{name}` returned something other than a dict"))
            .detail(clipped(&mask.apply(&row.to_string()), 80))
            .hint("return a dict, or a list of dicts"));
    }
    match schema.check_closed(row) {
        errors if errors.is_empty() => Ok(()),
        errors => Err(Failure::new(format!("the output of `{name}` breaks the schema"))
            .detail(mask.apply(&errors.join("; ")))
            .hint("the action's `schema` must list every field that the tool returns")),
    }
}
