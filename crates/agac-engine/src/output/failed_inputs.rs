//! Names the input files that were not read whole, for people and for programs.

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::format::pluralize;
use agac_base::text::escape_controls;
use agac_data::input::InputReadError;
use agac_store::record::FailedInput;

/// How many remedies are spelled out, and how many files for each.
const MAX_LISTED: usize = 5;

/// As in `2 input files were not read whole`.
pub fn headline(inputs: &[FailedInput]) -> String {
    let verb = if inputs.len() == 1 { "was" } else { "were" };
    format!("{} {verb} not read whole", pluralize(inputs.len() as u64, "input file"))
}

/// The headline, and the first few files for each remedy. It is empty if there is no file.
pub fn describe(inputs: &[FailedInput]) -> String {
    if inputs.is_empty() {
        return String::new();
    }
    let mut by_hint: IndexMap<&str, Vec<(&FailedInput, &InputReadError)>> = IndexMap::new();
    for input in inputs {
        for fault in &input.errors {
            by_hint.entry(&fault.hint).or_default().push((input, fault));
        }
    }
    let mut lines = Vec::new();
    for (hint, faults) in by_hint.iter().take(MAX_LISTED) {
        lines.extend(faults.iter().take(MAX_LISTED).map(|(input, fault)| error_line(input, fault)));
        if faults.len() > MAX_LISTED {
            lines.push(format!(
                "and {}",
                pluralize((faults.len() - MAX_LISTED) as u64, "more file")
            ));
        }
        lines.push(format!("    hint: {hint}"));
    }
    let others: usize = by_hint.values().skip(MAX_LISTED).map(Vec::len).sum();
    if others > 0 {
        lines.push(format!("and {}", pluralize(others as u64, "other fault")));
    }
    let indented =
        lines.iter().map(|line| format!("  {}\n", escape_controls(&line.replace('\n', " "))));
    format!("{}:\n{}", headline(inputs), indented.collect::<String>())
}

fn error_line(input: &FailedInput, fault: &InputReadError) -> String {
    let kept = match input.kept_rows {
        0 => String::new(),
        rows => format!(" ({} kept)", pluralize(rows, "earlier record")),
    };
    fault.message_for_file(&input.file) + &kept
}

pub fn to_json(inputs: &[FailedInput]) -> Value {
    let each = inputs.iter().map(|input| {
        json!({"file": input.file, "faults": input.errors, "kept_records": input.kept_rows})
    });
    each.collect()
}
