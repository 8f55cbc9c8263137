//! Tests a record against an action's guard.

use indexmap::IndexMap;

use super::policy::leniency;
use super::{Exit, Globals, Performer, Stop, verdict};
use crate::plan::{Action, Condition, OnFalse};
use crate::record::{Failure, Input, Outcome};
use crate::workers::Convention;

// Stored tasks are recognized by these words, so they must not change.
pub(super) const GUARD_BROKE: &str = "the guard broke";
pub(super) const LET_THROUGH: &str = "let through, as the guard broke";

pub(crate) enum Verdict {
    /// The action works on the record. The warnings go with its outcome.
    Pass(Vec<String>),
    Turn(Outcome),
}

impl Performer<'_> {
    /// Tests the verdicts that the action requires, and its guard.
    pub(crate) async fn guard(
        &self,
        action: &Action,
        input: &Input,
        globals: &Globals,
    ) -> Result<Verdict, Stop> {
        match verdict::stop(action, input, &|name| globals.namespace(input, name)) {
            None => self.test_condition(action, input, globals).await,
            // A record that takes another case must stay free to reach the join.
            Some(stop) if action.starts_a_way() => {
                Ok(match self.test_condition(action, input, globals).await? {
                    Verdict::Pass(_) => Verdict::Turn(stop),
                    turned => turned,
                })
            }
            Some(stop) => Ok(Verdict::Turn(stop)),
        }
    }

    async fn test_condition(
        &self,
        action: &Action,
        input: &Input,
        globals: &Globals,
    ) -> Result<Verdict, Stop> {
        let Some(guard) = &action.guard else { return Ok(Verdict::Pass(Vec::new())) };
        let holds = match &guard.condition {
            Condition::Expr(expr) => {
                let tested = expr.holds(&|name| match name {
                    "version" => action.scope.version.as_ref(),
                    _ => globals.namespace(input, name),
                });
                match tested {
                    Ok(holds) => holds,
                    Err(error) => {
                        let failure = Failure::new(format!("`{}` cannot be tested", guard.text))
                            .detail(error.to_string())
                            .hint("fix the value, or rule it out in the condition with `!=` and `AND`");
                        return Ok(Verdict::Turn(Outcome::Failed(failure)));
                    }
                }
            }
            Condition::Function { function, .. } => {
                let version = action.scope.version.iter().map(|version| ("version", version));
                let content: IndexMap<_, _> = input.content().chain(version).collect();
                let limit = action.function_limit();
                let call = self.python.call(function, Convention::Guard, [content], limit);
                match Box::pin(call).await.map_err(Exit::from) {
                    Ok(value) => value == true,
                    Err(Exit::Stop(stop)) => return Err(stop),
                    Err(Exit::With(Outcome::Failed(failure))) => {
                        return Ok(raised(action, failure));
                    }
                    Err(Exit::With(outcome)) => return Ok(Verdict::Turn(outcome)),
                }
            }
        };
        if holds != guard.inverted {
            return Ok(Verdict::Pass(Vec::new()));
        }
        let reason = format!("guard `{}` is {holds}", guard.text);
        Ok(match guard.on_false {
            OnFalse::Filter => Verdict::Turn(Outcome::Filtered { reason }),
            OnFalse::Skip => Verdict::Turn(Outcome::Skipped { reason }),
            OnFalse::Elsewhere => Verdict::Turn(Outcome::Elsewhere),
            OnFalse::Warn => Verdict::Pass(vec![reason]),
        })
    }
}

/// What becomes of a record whose guard function failed.
fn raised(action: &Action, failure: Failure) -> Verdict {
    let leniency = leniency(action);
    if leniency.guard_errors {
        return Verdict::Pass(vec![format!("{LET_THROUGH}: {}", failure.cause)]);
    }
    let cause = format!("{GUARD_BROKE}: {}", failure.cause);
    Verdict::Turn(Outcome::Failed(Failure { cause, ..failure }.under(leniency)))
}
