//! Does the work that happens once for a whole run and not for each record: a run-level action,
//! whose output is a patch of the run's state, and a `condEdge`, which picks the actions to run
//! next.

use agac_base::diagnostic::quoted_list;
use agac_base::text::truncate_chars;
use agac_lang::checks::VERDICT_KEY;
use agac_llm::SlotProvider;
use agac_store::record::{Outcome, RecordFailure};
use agac_workflow::plan::{
    Action, ActionWork, BuilderCallback, CondEdge, StatePatcher, StateValues,
};
use serde_json::Value;

use super::executor::Executor;
use super::observed_context::ObservedContext;
use super::outputs::MAX_QUOTED_CHARS;
use super::task::{RunStop, TaskExit, TaskLog, TaskRequest};
use super::tool::check_row_schema;
use crate::workers::CallConvention;
use crate::workers::node::NodeCallbackKind;

impl Executor<'_> {
    /// Runs a run-level action. The outcome has at most one output, which is a JSON object.
    pub(crate) async fn execute_run_level(
        &self,
        action: &Action,
        request: TaskRequest,
        state: &StateValues,
        slots: &impl SlotProvider,
        log: &mut TaskLog,
    ) -> Result<Outcome, RunStop> {
        let outcome = match &action.work {
            ActionWork::StatePatch(patcher) => {
                match self.compute_state_patch(action, patcher, &request, state).await {
                    Ok(patch) => {
                        let outcome = Outcome::Done(vec![patch.into()]);
                        self.check_tool_outputs(action, outcome, &request, slots, log).await?
                    }
                    Err(exit) => exit.into_outcome()?,
                }
            }
            _ => self.execute_task(action, request, slots, log).await?,
        };
        Ok(match outcome {
            Outcome::Done(outputs) if outputs.len() > 1 => Outcome::Failed(
                RecordFailure::new("the reply is a list, and a patch of the state is a map")
                    .hint("put the list in a field of the schema"),
            ),
            outcome => outcome,
        })
    }

    /// Calls the project's TypeScript or Python function, and returns the keys that it replaces.
    async fn compute_state_patch(
        &self,
        action: &Action,
        patcher: &StatePatcher,
        request: &TaskRequest,
        state: &StateValues,
    ) -> Result<Value, TaskExit> {
        let (name, returned) = match patcher {
            StatePatcher::Node(callback) => {
                let returned = self
                    .call_node_callback(action, callback, NodeCallbackKind::Node, state)
                    .await?;
                (&callback.name, returned)
            }
            StatePatcher::Python { function, schema } => {
                let returned = match &request.view.mock {
                    Some(mock) => {
                        let observed = ObservedContext::from_namespaces(state);
                        mock.stub_output(action, schema.clone(), &observed)
                    }
                    None => {
                        let timeout = action.function_timeout();
                        self.python.call(function, CallConvention::Record, [state], timeout).await?
                    }
                };
                if let Some(schema) = schema
                    && returned.is_object()
                {
                    check_row_schema(&function.name, schema, &returned, &self.python.mask)?;
                }
                (&function.name, returned)
            }
        };
        match returned {
            Value::Null => Ok(StateValues::new().into()),
            Value::Object(_) => Ok(returned),
            other => {
                let text = self.python.mask.apply(&other.to_string());
                Err(RecordFailure::new(format!("`{name}` returned something other than a patch"))
                    .detail(truncate_chars(&text, MAX_QUOTED_CHARS))
                    .hint("return the keys of the state to replace, or nothing")
                    .into())
            }
        }
    }

    /// Returns the names of the actions that a `condEdge` picks. The inner error is the outcome to
    /// store if the callback fails or this is a dry run. The outer error stops the run.
    pub(crate) async fn choose_branches(
        &self,
        action: &Action,
        edge: &CondEdge,
        state: &StateValues,
    ) -> Result<Result<Vec<String>, Outcome>, RunStop> {
        let kind = NodeCallbackKind::Route;
        match self.call_node_callback(action, &edge.callback, kind, state).await {
            Ok(returned) => Ok(picked_actions(edge, returned).map_err(Outcome::Failed)),
            Err(exit) => exit.into_outcome().map(Err),
        }
    }

    async fn call_node_callback(
        &self,
        action: &Action,
        callback: &BuilderCallback,
        kind: NodeCallbackKind,
        state: &StateValues,
    ) -> Result<Value, TaskExit> {
        if self.call_cache.is_dry_run {
            return Err(TaskExit::parked_for_dry_run());
        }
        let timeout = action.function_timeout();
        Ok(self.context.node_worker().call(callback, kind, state, timeout).await?)
    }
}

/// Resolves the target names that the callback of a `condEdge` returned to names of actions.
fn picked_actions(
    CondEdge { callback, targets }: &CondEdge,
    returned: Value,
) -> Result<Vec<String>, RecordFailure> {
    let failure = |what: &str| {
        let declared = quoted_list(targets.keys().map(String::as_str));
        RecordFailure::new(format!("the `condEdge` of `{}` returned {what}", callback.name))
            .hint(format!("return an array of its targets: {declared}"))
    };
    let quoted = truncate_chars(&returned.to_string(), MAX_QUOTED_CHARS).into_owned();
    let names: Vec<String> = serde_json::from_value(returned).map_err(|_| failure(&quoted))?;
    let mut picked = Vec::new();
    for name in names {
        let Some(actions) = targets.get(&name) else {
            return Err(failure(&format!("`{name}`, which it does not declare")));
        };
        picked.extend_from_slice(actions);
    }
    Ok(picked)
}

/// Returns the keys of the state that a run-level action's outcome replaces, with their new values.
pub(crate) fn state_patch(action: &Action, outcome: &Outcome) -> StateValues {
    let Outcome::Done(outputs) = outcome else { return StateValues::new() };
    let mut patch = outputs[0].data.value().as_object().cloned().unwrap_or_default();
    if action.checks.expect.is_some() {
        patch.shift_remove(VERDICT_KEY);
    }
    patch
}
