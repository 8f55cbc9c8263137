//! Reports the input files that could not be read in full, as text and as JSON. The text groups the
//! files by the hint that says how to fix them.

use agac_base::text::escape_controls;
use agac_data::input::InputReadError;
use agac_store::record::FailedInput;
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::format::pluralize;

/// The most hints that are listed, and the most files for each.
const MAX_LISTED: usize = 5;

/// Returns a line such as `2 input files were not read whole`.
pub(crate) fn headline(inputs: &[FailedInput]) -> String {
    let verb = if inputs.len() == 1 { "was" } else { "were" };
    format!("{} {verb} not read whole", pluralize(inputs.len() as u64, "input file"))
}

/// Returns the headline, and the first few files for each hint. It is empty if there is no file.
pub fn describe(inputs: &[FailedInput]) -> String {
    if inputs.is_empty() {
        return String::new();
    }
    let mut by_hint: IndexMap<&str, Vec<(&FailedInput, &InputReadError)>> = IndexMap::new();
    for input in inputs {
        for error in &input.errors {
            by_hint.entry(&error.hint).or_default().push((input, error));
        }
    }
    let mut lines = Vec::new();
    for (hint, errors) in by_hint.iter().take(MAX_LISTED) {
        lines.extend(errors.iter().take(MAX_LISTED).map(|(input, error)| error_line(input, error)));
        if errors.len() > MAX_LISTED {
            lines.push(format!(
                "and {}",
                pluralize((errors.len() - MAX_LISTED) as u64, "more file")
            ));
        }
        lines.push(format!("    hint: {hint}"));
    }
    let others: usize = by_hint.values().skip(MAX_LISTED).map(Vec::len).sum();
    if others > 0 {
        lines.push(format!("and {}", pluralize(others as u64, "other error")));
    }
    let indented =
        lines.iter().map(|line| format!("  {}\n", escape_controls(&line.replace('\n', " "))));
    format!("{}:\n{}", headline(inputs), indented.collect::<String>())
}

fn error_line(input: &FailedInput, error: &InputReadError) -> String {
    let kept = match input.kept_rows {
        0 => String::new(),
        rows => format!(" ({} kept)", pluralize(rows, "earlier record")),
    };
    error.message_for_file(&input.file) + &kept
}

pub fn to_json(inputs: &[FailedInput]) -> Value {
    let entries = inputs.iter().map(|input| {
        json!({"file": input.file, "faults": input.errors, "kept_records": input.kept_rows})
    });
    entries.collect()
}
