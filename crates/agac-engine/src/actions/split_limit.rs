//! Limits the number of records that one input row is split into, since they are all in memory at
//! once. An action splits a record by returning several outputs for it.

use agac_store::record::{ActionInput, Outcome, Record, RecordFailure};

const MAX_SPLIT_RECORDS: usize = 500_000;

/// Fails if a record may not be split into this many `parts`. `earlier_factor` is the product of
/// the sizes of the splits that made the record.
pub(super) fn check_split_size(parts: usize, earlier_factor: usize) -> Result<(), RecordFailure> {
    if parts.saturating_mul(earlier_factor) <= MAX_SPLIT_RECORDS {
        return Ok(());
    }
    let detail = match earlier_factor {
        1 => format!("it has {parts} rows"),
        _ => format!(
            "it has {parts} rows, and the splits above it multiply that by {earlier_factor}"
        ),
    };
    Err(RecordFailure::new("the output splits its input row into more than 500,000 records")
        .detail(detail)
        .hint("divide the data into more input rows, or return it as a list in one field"))
}

/// Returns `outcome`, or a failure if its split is too large together with those above `input`. The
/// total is estimated by multiplying this record's own split sizes, because a running count of all
/// records would depend on timing.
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

/// Returns the number of outputs of the task that made `record`. A row that a file tool made from
/// several records is not a split, and counts as 1.
fn split_size(record: &Record) -> usize {
    match record.task.as_ref().map(|task| task.effective_outcome()) {
        Some(Outcome::Done(outputs))
            if record.output().is_some_and(|output| !output.is_combined()) =>
        {
            outputs.len()
        }
        _ => 1,
    }
}
