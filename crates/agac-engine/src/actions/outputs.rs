//! Turns the outputs of a model or a tool into a task's outcome, following `on_empty`.

use agac_store::record::{Outcome, RecordFailure};
use agac_workflow::plan::{Action, OnEmpty};
use serde_json::Value;

/// The most characters of an unusable output that a failure quotes.
pub(super) const MAX_QUOTED_CHARS: usize = 80;

/// Whether there is no output, or only one object with no fields.
pub(super) fn is_empty_output(outputs: &[Value]) -> bool {
    match outputs {
        [] => true,
        [Value::Object(fields)] => fields.is_empty(),
        _ => false,
    }
}

pub(super) fn outcome_from_outputs(action: &Action, outputs: Vec<Value>) -> Outcome {
    const EMPTY: &str = "the output is empty";
    if !is_empty_output(&outputs) {
        return Outcome::Done(outputs.into_iter().map(Into::into).collect());
    }
    let failure = RecordFailure::new(EMPTY).hint("set `on_empty: skip` to pass such records on");
    match action.on_empty {
        OnEmpty::Skip => Outcome::Skipped { reason: EMPTY.into() },
        OnEmpty::Warn => Outcome::Failed(failure),
        OnEmpty::Error => Outcome::Failed(RecordFailure { fatal: true, ..failure }),
    }
}
