//! The tables of keys as text, for a model that is writing a workflow.

use anyhow::{Result, bail};

use super::{ACTION, INERT, Key, PROJECT, REFUSED, Shape, WORKFLOW};
use crate::config::flow;
use crate::diagnostic::suggest;
use crate::error::UserError;

/// What may be written at a dotted path of a workflow file, or after `project` of the project file.
pub(crate) fn reference(path: &str) -> Result<String> {
    let (mut shape, mut about) = (&WORKFLOW, "a workflow file");
    let mut walked: Vec<&str> = Vec::new();
    for part in path.split(['.', '[', ']']).map(str::trim) {
        // A list's items have the list's keys.
        if part.chars().all(|c| c.is_ascii_digit() || c == '*') {
            continue;
        }
        let entry = flow::entry_keys().into_iter().find(|(name, ..)| *name == part);
        (shape, about) = match (&walked[..], part, entry) {
            ([], "project", _) => (&PROJECT, "agent_actions.yml"),
            ([], "actions", _) => (&ACTION, "a list of actions and flow entries"),
            (["actions"], _, Some((_, keys, _))) => (keys, "a flow entry, in place of an action"),
            _ => match (keys(shape).into_iter().find(|key| key.name == part), shape) {
                (Some(key), _) => (&key.shape, key.about),
                (None, Shape::Dict(item)) => (*item, "an entry under a name of your choosing"),
                (None, _)
                    if walked.is_empty() && keys(&PROJECT).iter().any(|it| it.name == part) =>
                {
                    return reference(&format!("project.{path}"));
                }
                (None, _) => {
                    let names = keys(shape).into_iter().map(|key| key.name);
                    let hint = suggest(part, names, "ask for the key above it, such as `actions`");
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
    for key in keys(shape) {
        text += &format!("- {} ({}): {}\n", key.name, key.shape.describe(), key.about);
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
fn keys(shape: &'static Shape) -> Vec<&'static Key> {
    match shape {
        Shape::Map(tables) | Shape::Loose(tables) => {
            let all = tables.iter().copied().flatten();
            all.filter(|key| ![INERT, REFUSED].contains(&key.about)).collect()
        }
        Shape::List(item) | Shape::Dict(item) => keys(item),
        Shape::OneOf(shapes) => shapes.iter().flat_map(keys).collect(),
        _ => Vec::new(),
    }
}
