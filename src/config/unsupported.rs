//! The parts of the format that agac recognises but cannot run. Each is refused by name.

use super::node::Node;
use crate::diagnostic::{Code, Finding, Findings, Span, Text};

/// Older keys of an action that read as if they held data back: the key, its name in the message,
/// and what to write instead.
const RESTRICTIONS: [(&str, &str, &str); 3] = [
    ("where_clause", "`where_clause`", "write the condition as the action's `guard`"),
    ("reduce_key", "`reduce_key`", "group the records in a tool with `granularity: file`"),
    ("observe", "`observe` outside `context_scope`", "move it under `context_scope`"),
];

pub(super) fn refuse(span: &Span, what: &str, instead: &str) -> Finding {
    Code::Unsupported.at(span, format!("this version of agac does not support {what}")).fix(instead)
}

/// Refuses those of `keys` that are in use. Returns whether there were any.
pub(super) fn keys(map: &Node, keys: &[&str], findings: &mut Findings) -> bool {
    let mut found = false;
    for key in keys {
        if let Some(entry) = map.entry(key).filter(|entry| entry.value.flag() != Some(false)) {
            findings.push(refuse(&entry.key, &format!("`{key}`"), "remove it to run without it"));
            found = true;
        }
    }
    found
}

pub(super) fn project(file: &Node, findings: &mut Findings) {
    keys(file, &["connections", "knowledge"], findings);
}

pub(super) fn workflow(file: &Node, findings: &mut Findings) {
    keys(file, &["outputs"], findings);
}

pub(super) fn data_source(kind: &Text) -> Finding {
    let what = format!("input of type `{}`", kind.value);
    refuse(&kind.span, &what, "export the rows to a file in agent_io/staging/")
}

/// Returns false if what the action reads or yields is unknown without the refused part.
pub(super) fn action(action: &Node, findings: &mut Findings) -> bool {
    for (key, what, instead) in RESTRICTIONS {
        let entry = action.entry(key).filter(|entry| !entry.value.is_unset());
        findings.extend(entry.map(|entry| refuse(&entry.key, what, instead)));
    }
    let runs = |kind: &Text| {
        ["llm", "tool", "hitl", "mcp", "agent"].contains(&kind.value.to_lowercase().as_str())
    };
    if let Some(kind) = action.text_at("kind").filter(|kind| !runs(kind)) {
        let what = format!("`kind: {}`", kind.value);
        findings.push(refuse(
            &kind.span,
            &what,
            "use `kind: llm`, `tool`, `mcp`, `agent` or `hitl`",
        ));
        return false;
    }
    !action.get("context_scope").is_some_and(|scope| keys(scope, &["retrieve"], findings))
}
