//! An MCP action: one call of a server's tool, with arguments from the record.

use serde_json::{Map, Value};

use super::context::Context;
use super::{Exit, Job, Performer, conclude, is_empty};
use crate::fleet::Errand;
use crate::mcp::Servers;
use crate::plan::{Action, Argument, Mcp};
use crate::record::{Failure, Outcome};
use crate::vendors::Slots;
use crate::workers::Fault;

impl Performer<'_> {
    pub(super) async fn mcp(
        &self,
        action: &Action,
        mcp @ Mcp { tool, arguments, schema }: &Mcp,
        job: &Job,
        slots: &impl Slots,
    ) -> Result<Outcome, Exit> {
        let seen = &job.view.context;
        let output = match &job.view.cue {
            Some(cue) => cue.stub(action, Some(schema.clone()), seen),
            None if self.journal.rehearsal => return Err(Exit::rehearsed()),
            None => {
                let given = |(name, it): &(String, _)| Some((name.clone(), value(it, seen)?));
                let arguments: Map<_, _> = arguments.iter().filter_map(given).collect();
                let _slot = slots.acquire().await;
                match self
                    .away(action, (job.row, job.guid), || Ok(Errand::Mcp(arguments.clone())))
                    .await?
                {
                    Some(output) => output,
                    None => call(self.servers, action, mcp, arguments).await?,
                }
            }
        };
        let outputs = vec![output];
        // The server is not the user's, so it may return more than the schema lists.
        let mut errors = schema.check(&outputs[0]);
        if errors.is_empty() {
            errors.extend(schema.check_any_field(&outputs[0]));
        }
        if !errors.is_empty() && !is_empty(&outputs) {
            let label = format!("{}.{}", tool.server.name, tool.name);
            let fields = outputs[0].as_object().into_iter().flat_map(Map::keys);
            let fields = crate::diagnostic::quoted(fields.map(String::as_str).take(20));
            return Err(Failure::new(format!("the output of `{label}` breaks the schema"))
                .detail(self.python.mask.apply(&format!("{}; it has {fields}", errors.join("; "))))
                .hint("make the action's `schema` fit what the tool returns")
                .into());
        }
        Ok(conclude(action, outputs))
    }
}

pub(super) async fn call(
    servers: &Servers,
    action: &Action,
    mcp: &Mcp,
    arguments: Map<String, Value>,
) -> Result<Value, Fault> {
    Ok(servers.call(&mcp.tool, arguments, action.function_limit()).await?.into_output())
}

fn value(argument: &Argument, seen: &Context) -> Option<Value> {
    let reference = match argument {
        Argument::Constant(value) => return Some(value.clone()),
        Argument::Field(reference) => reference,
    };
    Some(seen.get(reference).unwrap_or_default().into_owned())
        .filter(|it| !it.is_null() || reference.default.is_none())
}
