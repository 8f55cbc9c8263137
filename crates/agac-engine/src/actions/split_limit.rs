//! Bounds the records that one input row is split into, since they are all in memory at once.

use agac_store::record::{ActionInput, Outcome, Record, RecordFailure};

const MAX_SPLIT_RECORDS: usize = 500_000;

/// Fails if a record may not be split into this many `parts`. `above` is the product of the sizes
/// of the splits that made the record.
pub(super) fn check_split_size(parts: usize, above: usize) -> Result<(), RecordFailure> {
    if parts.saturating_mul(above) <= MAX_SPLIT_RECORDS {
        return Ok(());
    }
    let detail = match above {
        1 => format!("it has {parts} rows"),
        _ => format!("it has {parts} rows, and the splits above it multiply that by {above}"),
    };
    Err(RecordFailure::new("the output splits its input row into more than 500,000 records")
        .detail(detail)
        .hint("divide the data into more input rows, or return it as a list in one field"))
}

/// The outcome, or a failure if its split is too large together with the splits above `input`.
/// Sizes are multiplied and not added up, so that the result does not depend on timing.
pub(crate) fn enforce_split_limit(outcome: Outcome, input: &ActionInput) -> Outcome {
    let parts = match &outcome {
        Outcome::Done(outputs) if outputs.len() > 1 => outputs.len(),
        _ => return outcome,
    };
    let sizes = input.nearest_ancestors().map(|record| split_size(record));
    match check_split_size(parts, sizes.fold(1, usize::saturating_mul)) {
        Ok(()) => outcome,
        Err(failure) => Outcome::Failed(failure),
    }
}

/// The rows that a file tool made from several records are no split of one.
fn split_size(record: &Record) -> usize {
    match record.task.as_ref().map(|task| task.effective_outcome()) {
        Some(Outcome::Done(outputs)) if record.output().is_some_and(|own| !own.is_combined()) => {
            outputs.len()
        }
        _ => 1,
    }
}
