//! Work that is done once for a run: patching its state, and choosing its way.

use serde_json::Value;

use super::context::ObservedContext;
use super::{Executor, RunStop, TaskExit, TaskLog, TaskRequest, tool};
use crate::workers::{CallConvention, node};
use agac_base::diagnostic::quoted_list;
use agac_base::text::truncate_chars;
use agac_lang::checks::VERDICT_KEY;
use agac_llm::SlotProvider;
use agac_store::record::{Outcome, RecordFailure};
use agac_workflow::plan::{
    Action, ActionWork, BuilderCallback, CondEdge, StatePatcher, StateValues,
};

impl Executor<'_> {
    /// The outcome has at most one output, which is a map.
    pub(crate) async fn execute_run_level(
        &self,
        action: &Action,
        (job, state): (TaskRequest, &StateValues),
        slots: &impl SlotProvider,
        trail: &mut TaskLog,
    ) -> Result<Outcome, RunStop> {
        let outcome = match &action.work {
            ActionWork::StatePatch(patcher) => {
                match self.compute_state_patch(action, patcher, (&job, state)).await {
                    Ok(patch) => {
                        let outcome = Outcome::Done(vec![patch.into()]);
                        self.check_tool_outputs(action, outcome, &job, slots, trail).await?
                    }
                    Err(exit) => exit.into_outcome()?,
                }
            }
            _ => self.execute_task(action, job, slots, trail).await?,
        };
        Ok(match outcome {
            Outcome::Done(outputs) if outputs.len() > 1 => Outcome::Failed(
                RecordFailure::new("the reply is a list, and a patch of the state is a map")
                    .hint("put the list in a field of the schema"),
            ),
            outcome => outcome,
        })
    }

    async fn compute_state_patch(
        &self,
        action: &Action,
        patcher: &StatePatcher,
        (job, state): (&TaskRequest, &StateValues),
    ) -> Result<Value, TaskExit> {
        let (name, patch) = match patcher {
            StatePatcher::Node(callback) => (
                &callback.name,
                self.call_node_callback(action, callback, node::NodeCallbackKind::Node, state)
                    .await?,
            ),
            StatePatcher::Python { function, schema } => {
                let limit = action.function_timeout();
                let patch = match &job.view.mock {
                    Some(cue) => cue.stub_output(
                        action,
                        schema.clone(),
                        &ObservedContext::from_namespaces(state),
                    ),
                    None => {
                        self.python.call(function, CallConvention::Record, [state], limit).await?
                    }
                };
                let held = schema.as_ref().filter(|_| patch.is_object());
                held.map_or(Ok(()), |schema| {
                    tool::check_row_schema(&function.name, schema, &patch, &self.python.mask)
                })?;
                (&function.name, patch)
            }
        };
        match patch {
            Value::Null => Ok(StateValues::new().into()),
            Value::Object(_) => Ok(patch),
            other => {
                Err(RecordFailure::new(format!("`{name}` returned something other than a patch"))
                    .detail(truncate_chars(&self.python.mask.apply(&other.to_string()), 80))
                    .hint("return the keys of the state to replace, or nothing")
                    .into())
            }
        }
    }

    /// The actions that are picked, or else the outcome that the choice's failure amounts to.
    pub(crate) async fn choose_branches(
        &self,
        action: &Action,
        CondEdge { callback, targets }: &CondEdge,
        state: &StateValues,
    ) -> Result<Result<Vec<String>, Outcome>, RunStop> {
        let picked = async {
            let returned = self
                .call_node_callback(action, callback, node::NodeCallbackKind::Route, state)
                .await?;
            let refuse = |what: String| {
                RecordFailure::new(format!("the `condEdge` of `{}` returned {what}", callback.name))
                    .hint(format!(
                        "return an array of its targets: {}",
                        quoted_list(targets.keys().map(|it| &**it))
                    ))
            };
            let shown = truncate_chars(&returned.to_string(), 80).into_owned();
            let names: Vec<String> = serde_json::from_value(returned).map_err(|_| refuse(shown))?;
            let mut picked = Vec::new();
            for name in names {
                let undeclared = || refuse(format!("`{name}`, which it does not declare"));
                picked.extend_from_slice(targets.get(&name).ok_or_else(undeclared)?);
            }
            Ok::<_, TaskExit>(picked)
        };
        match picked.await {
            Ok(picked) => Ok(Ok(picked)),
            Err(exit) => exit.into_outcome().map(Err),
        }
    }

    async fn call_node_callback(
        &self,
        action: &Action,
        callback: &BuilderCallback,
        role: node::NodeCallbackKind,
        state: &StateValues,
    ) -> Result<Value, TaskExit> {
        if self.call_cache.is_dry_run {
            return Err(TaskExit::parked_for_dry_run());
        }
        Ok(self
            .context
            .node_worker()
            .call(callback, role, state, action.function_timeout())
            .await?)
    }
}

/// The keys of the state that an outcome replaces.
pub(crate) fn state_patch(action: &Action, outcome: &Outcome) -> StateValues {
    let Outcome::Done(outputs) = outcome else { return StateValues::new() };
    let mut patch = outputs[0].data.value().as_object().cloned().unwrap_or_default();
    if action.checks.expect.is_some() {
        patch.shift_remove(VERDICT_KEY);
    }
    patch
}
