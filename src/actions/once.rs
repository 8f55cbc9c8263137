//! Work that is done once for a run: patching its state, and choosing its way.

use serde_json::Value;

use super::context::Context;
use super::{Exit, Job, Performer, Stop, Trail, tool};
use crate::checks::VERDICT_KEY;
use crate::diagnostic::quoted;
use crate::plan::{Action, Callback, Choice, Patcher, State, Work};
use crate::record::{Failure, Outcome};
use crate::text::clipped;
use crate::vendors::Slots;
use crate::workers::{Convention, node};

impl Performer<'_> {
    /// The outcome has at most one output, which is a map.
    pub(crate) async fn once(
        &self,
        action: &Action,
        (job, state): (Job, &State),
        slots: &impl Slots,
        trail: &mut Trail,
    ) -> Result<Outcome, Stop> {
        let outcome = match &action.work {
            Work::Patch(patcher) => match self.patch(action, patcher, (&job, state)).await {
                Ok(patch) => {
                    let outcome = Outcome::Done(vec![patch.into()]);
                    self.examine_tool(action, outcome, &job, slots, trail).await?
                }
                Err(exit) => exit.outcome()?,
            },
            _ => self.perform(action, job, slots, trail).await?,
        };
        Ok(match outcome {
            Outcome::Done(outputs) if outputs.len() > 1 => Outcome::Failed(
                Failure::new("the reply is a list, and a patch of the state is a map")
                    .hint("put the list in a field of the schema"),
            ),
            outcome => outcome,
        })
    }

    async fn patch(
        &self,
        action: &Action,
        patcher: &Patcher,
        (job, state): (&Job, &State),
    ) -> Result<Value, Exit> {
        let (name, patch) = match patcher {
            Patcher::Node(callback) => {
                (&callback.name, self.call_back(action, callback, node::Role::Node, state).await?)
            }
            Patcher::Python { function, schema } => {
                let limit = action.function_limit();
                let patch = match &job.view.cue {
                    Some(cue) => cue.stub(action, schema.clone(), &Context::of(state)),
                    None => self.python.call(function, Convention::Record, [state], limit).await?,
                };
                let held = schema.as_ref().filter(|_| patch.is_object());
                held.map_or(Ok(()), |schema| {
                    tool::check_row(&function.name, schema, &patch, &self.python.mask)
                })?;
                (&function.name, patch)
            }
        };
        match patch {
            Value::Null => Ok(State::new().into()),
            Value::Object(_) => Ok(patch),
            other => Err(Failure::new(format!("`{name}` returned something other than a patch"))
                .detail(clipped(&self.python.mask.apply(&other.to_string()), 80))
                .hint("return the keys of the state to replace, or nothing")
                .into()),
        }
    }

    /// The actions that are picked, or else the outcome that the choice's failure amounts to.
    pub(crate) async fn choose(
        &self,
        action: &Action,
        Choice { callback, targets }: &Choice,
        state: &State,
    ) -> Result<Result<Vec<String>, Outcome>, Stop> {
        let picked = async {
            let returned = self.call_back(action, callback, node::Role::Route, state).await?;
            let refuse = |what: String| {
                Failure::new(format!("the `condEdge` of `{}` returned {what}", callback.name)).hint(
                    format!(
                        "return an array of its targets: {}",
                        quoted(targets.keys().map(|it| &**it))
                    ),
                )
            };
            let shown = clipped(&returned.to_string(), 80).into_owned();
            let names: Vec<String> = serde_json::from_value(returned).map_err(|_| refuse(shown))?;
            let mut picked = Vec::new();
            for name in names {
                let undeclared = || refuse(format!("`{name}`, which it does not declare"));
                picked.extend_from_slice(targets.get(&name).ok_or_else(undeclared)?);
            }
            Ok::<_, Exit>(picked)
        };
        match picked.await {
            Ok(picked) => Ok(Ok(picked)),
            Err(exit) => exit.outcome().map(Err),
        }
    }

    async fn call_back(
        &self,
        action: &Action,
        callback: &Callback,
        role: node::Role,
        state: &State,
    ) -> Result<Value, Exit> {
        if self.journal.rehearsal {
            return Err(Exit::rehearsed());
        }
        Ok(self.context.node_worker().call(callback, role, state, action.function_limit()).await?)
    }
}

/// The keys of the state that an outcome replaces.
pub(crate) fn patch_of(action: &Action, outcome: &Outcome) -> State {
    let Outcome::Done(outputs) = outcome else { return State::new() };
    let mut patch = outputs[0].data.value().as_object().cloned().unwrap_or_default();
    if action.checks.expect.is_some() {
        patch.shift_remove(VERDICT_KEY);
    }
    patch
}
