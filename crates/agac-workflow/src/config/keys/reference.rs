//! Writes the tables of keys as plain text, for a model that is writing a workflow and asks what a
//! key accepts.

use agac_base::diagnostic::unknown_name_hint;
use agac_base::error::UserError;
use anyhow::{Result, bail};

use super::flow::all_entry_keys;
use super::spec::{IGNORED_DESCRIPTION, KeySpec, UNSUPPORTED_DESCRIPTION, ValueShape};
use super::tables::{ACTION_SHAPE, PROJECT_SHAPE, WORKFLOW_SHAPE};

/// Describes what may be written at a dotted path of a workflow file. A path that starts with
/// `project` is in the project file.
pub fn key_reference(path: &str) -> Result<String> {
    let mut shape = &WORKFLOW_SHAPE;
    let mut description = "a workflow file";
    let mut walked: Vec<&str> = Vec::new();
    for part in path.split(['.', '[', ']']).map(str::trim) {
        // A list index or `*` is skipped, since a list is described by its items' keys.
        if part.chars().all(|c| c.is_ascii_digit() || c == '*') {
            continue;
        }
        let entry = all_entry_keys().into_iter().find(|entry| entry.name == part);
        (shape, description) = match (&walked[..], part, entry) {
            ([], "project", _) => (&PROJECT_SHAPE, "agent_actions.yml"),
            ([], "actions", _) => (&ACTION_SHAPE, "a list of actions and flow entries"),
            (["actions"], _, Some(entry)) => (entry.shape, "a flow entry, in place of an action"),
            _ => match (effective_keys(shape).into_iter().find(|key| key.name == part), shape) {
                (Some(key), _) => (&key.shape, key.description),
                (None, ValueShape::Dict(item)) => (*item, "an entry under a name of your choosing"),
                (None, _)
                    if walked.is_empty()
                        && effective_keys(&PROJECT_SHAPE).iter().any(|key| key.name == part) =>
                {
                    return key_reference(&format!("project.{path}"));
                }
                (None, _) => {
                    bail!(unknown_key_error(part, &walked, shape));
                }
            },
        };
        walked.push(part);
    }
    let mut text = format!("{} ({}): {description}\n", walked.join("."), shape.describe());
    for key in effective_keys(shape) {
        text += &format!("- {} ({}): {}\n", key.name, key.shape.describe(), key.description);
    }
    match walked[..] {
        [] => text = format!("A workflow file{text}The project file's keys are under `project`.\n"),
        ["actions"] => {
            let entries = all_entry_keys().map(|entry| format!("`actions.{}`", entry.name));
            text += &format!("The flow entries are {}.\n", entries.join(", "));
        }
        _ => {}
    }
    Ok(text)
}

fn unknown_key_error(name: &str, parent_path: &[&str], parent: &'static ValueShape) -> UserError {
    let names = effective_keys(parent).into_iter().map(|key| key.name);
    let hint = unknown_name_hint(name, names, "ask for the key above it, such as `actions`");
    let message = format!("there is no key `{name}` in `{}`", parent_path.join("."));
    UserError::not_found(message).with_hint(hint)
}

/// Returns the keys inside a shape, without those that are ignored or unsupported.
fn effective_keys(shape: &'static ValueShape) -> Vec<&'static KeySpec> {
    match shape {
        ValueShape::Map(tables) | ValueShape::LenientMap(tables) => {
            let all = tables.iter().copied().flatten();
            all.filter(|key| {
                ![IGNORED_DESCRIPTION, UNSUPPORTED_DESCRIPTION].contains(&key.description)
            })
            .collect()
        }
        ValueShape::List(item) | ValueShape::Dict(item) => effective_keys(item),
        ValueShape::OneOf(shapes) => shapes.iter().flat_map(effective_keys).collect(),
        _ => Vec::new(),
    }
}
