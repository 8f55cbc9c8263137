//! The tables of keys as text, for a model that is writing a workflow.

use anyhow::{Result, bail};

use super::{
    ACTION_SHAPE, IGNORED_DESCRIPTION, KeySpec, PROJECT_SHAPE, UNSUPPORTED_DESCRIPTION, ValueShape,
    WORKFLOW_SHAPE,
};
use crate::config::flow;
use agac_base::diagnostic::unknown_name_hint;
use agac_base::error::UserError;

/// What may be written at a dotted path of a workflow file, or after `project` of the project file.
pub fn key_reference(path: &str) -> Result<String> {
    let (mut shape, mut about) = (&WORKFLOW_SHAPE, "a workflow file");
    let mut walked: Vec<&str> = Vec::new();
    for part in path.split(['.', '[', ']']).map(str::trim) {
        // A list's items have the list's keys.
        if part.chars().all(|c| c.is_ascii_digit() || c == '*') {
            continue;
        }
        let entry = flow::entry_keys().into_iter().find(|(name, ..)| *name == part);
        (shape, about) = match (&walked[..], part, entry) {
            ([], "project", _) => (&PROJECT_SHAPE, "agent_actions.yml"),
            ([], "actions", _) => (&ACTION_SHAPE, "a list of actions and flow entries"),
            (["actions"], _, Some((_, keys, _))) => (keys, "a flow entry, in place of an action"),
            _ => match (effective_keys(shape).into_iter().find(|key| key.name == part), shape) {
                (Some(key), _) => (&key.shape, key.description),
                (None, ValueShape::Dict(item)) => (*item, "an entry under a name of your choosing"),
                (None, _)
                    if walked.is_empty()
                        && effective_keys(&PROJECT_SHAPE).iter().any(|it| it.name == part) =>
                {
                    return key_reference(&format!("project.{path}"));
                }
                (None, _) => {
                    let names = effective_keys(shape).into_iter().map(|key| key.name);
                    let hint = unknown_name_hint(
                        part,
                        names,
                        "ask for the key above it, such as `actions`",
                    );
                    bail!(
                        UserError::not_found(format!(
                            "there is no key `{part}` in `{}`",
                            walked.join(".")
                        ))
                        .with_hint(hint)
                    );
                }
            },
        };
        walked.push(part);
    }
    let mut text = format!("{} ({}): {about}\n", walked.join("."), shape.describe());
    for key in effective_keys(shape) {
        text += &format!("- {} ({}): {}\n", key.name, key.shape.describe(), key.description);
    }
    match walked[..] {
        [] => text = format!("A workflow file{text}The project file's keys are under `project`.\n"),
        ["actions"] => {
            let entries = flow::entry_keys().map(|(name, ..)| format!("`actions.{name}`"));
            text += &format!("The flow entries are {}.\n", entries.join(", "));
        }
        _ => {}
    }
    Ok(text)
}

/// Those that have an effect.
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
