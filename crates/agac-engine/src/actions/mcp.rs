//! An MCP action: one call of a server's tool, with arguments from the record.

use serde_json::{Map, Value};

use super::context::ObservedContext;
use super::{Executor, TaskExit, TaskRequest, is_empty_output, outcome_from_outputs};
use crate::distributed::RemoteTask;
use crate::workers::FunctionCallError;
use agac_agent::mcp::McpServerPool;
use agac_llm::SlotProvider;
use agac_store::record::{Outcome, RecordFailure};
use agac_workflow::plan::{Action, McpAction, McpArgument};

impl Executor<'_> {
    pub(super) async fn run_mcp_action(
        &self,
        action: &Action,
        mcp @ McpAction { tool, arguments, schema }: &McpAction,
        job: &TaskRequest,
        slots: &impl SlotProvider,
    ) -> Result<Outcome, TaskExit> {
        let seen = &job.view.context;
        let output = match &job.view.mock {
            Some(cue) => cue.stub_output(action, Some(schema.clone()), seen),
            None if self.call_cache.is_dry_run => return Err(TaskExit::parked_for_dry_run()),
            None => {
                let given =
                    |(name, it): &(String, _)| Some((name.clone(), argument_value(it, seen)?));
                let arguments: Map<_, _> = arguments.iter().filter_map(given).collect();
                let _slot = slots.acquire().await;
                match self
                    .run_remotely(action, (job.row, job.guid), || {
                        Ok(RemoteTask::Mcp(arguments.clone()))
                    })
                    .await?
                {
                    Some(output) => output,
                    None => call_server_tool(self.servers, action, mcp, arguments).await?,
                }
            }
        };
        let outputs = vec![output];
        // The server is not the user's, so it may return more than the schema lists.
        let mut errors = schema.check(&outputs[0]);
        if errors.is_empty() {
            errors.extend(schema.check_any_field(&outputs[0]));
        }
        if !errors.is_empty() && !is_empty_output(&outputs) {
            let label = format!("{}.{}", tool.server.name, tool.name);
            let fields = outputs[0].as_object().into_iter().flat_map(Map::keys);
            let fields = agac_base::diagnostic::quoted_list(fields.map(String::as_str).take(20));
            return Err(RecordFailure::new(format!("the output of `{label}` breaks the schema"))
                .detail(self.python.mask.apply(&format!("{}; it has {fields}", errors.join("; "))))
                .hint("make the action's `schema` fit what the tool returns")
                .into());
        }
        Ok(outcome_from_outputs(action, outputs))
    }
}

pub(super) async fn call_server_tool(
    servers: &McpServerPool,
    action: &Action,
    mcp: &McpAction,
    arguments: Map<String, Value>,
) -> Result<Value, FunctionCallError> {
    Ok(servers.call(&mcp.tool, arguments, action.function_timeout()).await?.into_output())
}

fn argument_value(argument: &McpArgument, seen: &ObservedContext) -> Option<Value> {
    let reference = match argument {
        McpArgument::Constant(value) => return Some(value.clone()),
        McpArgument::Field(reference) => reference,
    };
    Some(seen.get(reference).unwrap_or_default().into_owned())
        .filter(|it| !it.is_null() || reference.default.is_none())
}
