//! The built-in tools that need no front, and what a model is told of them.

pub(super) mod bash;
mod child;
pub(super) mod commands;
pub(super) mod patch;
pub(super) mod read;
pub(super) mod remote;
pub(super) mod skills;

use serde::Deserialize;
use serde_json::{Value, json};

use super::spec;
use crate::vendors::ToolSpec;

/// The arguments of `read_schema`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Key {
    #[serde(default)]
    pub(super) path: String,
}

fn text(about: &str) -> Value {
    json!({"type": "string", "description": about})
}

fn integer(about: &str) -> Value {
    json!({"type": "integer", "description": about})
}

fn word(words: &[&str]) -> Value {
    json!({"type": "string", "enum": words})
}

pub(super) fn specs() -> Vec<ToolSpec> {
    let path = text("From the project's root.");
    vec![
        spec(
            "bash",
            "Run a command in the project's root, with no input. Returns its exit code and output. \
             Keep it plain: substitutions, heredocs and `sh -c` count as denied.",
            json!({"command": text("The command."), "timeout": integer("Seconds. Default 120, at most 600.")}),
            &["command"],
        ),
        spec(
            "read",
            "Read a text file of the project as numbered lines, or list a folder.",
            json!({
                "path": path,
                "offset": integer("The first line. Default 1."),
                "limit": integer("The most lines. Default 2000."),
            }),
            &["path"],
        ),
        spec(
            "patch",
            "Create a file, replace one exact piece of it, or delete it. Returns the validator's \
             findings on the workflows afterwards: mend every error.",
            json!({
                "path": path,
                "operation": word(&["create", "replace", "delete"]),
                "content": text("For create: the whole file."),
                "old_string": text("For replace: text that the file holds exactly once."),
                "new_string": text("For replace: what takes its place."),
            }),
            &["path", "operation"],
        ),
        spec(
            "think",
            "Note a thought. It changes nothing.",
            json!({"thought": text("The thought.")}),
            &["thought"],
        ),
        spec(
            "read_schema",
            "Look up the keys that a workflow file may have.",
            json!({"path": text("Such as `actions`, `actions.guard` or `project`. Default: the top.")}),
            &[],
        ),
        spec(
            "workflow",
            "`ls` lists the workflows, `show` gives one's graph, `ps` lists stepped runs, `start` \
             begins one, and `next` executes its next level, which may cost money.",
            json!({
                "command": word(&["ls", "show", "ps", "start", "next"]),
                "target": text("A workflow for show and start; a run's id for next."),
            }),
            &["command"],
        ),
        spec(
            "results",
            "Look at a run: `status` counts each action's records, `failures` lists the failed ones \
             with reasons, `records` pages through an action's, `lineage` traces one with its \
             prompts and replies, and `usage` gives the cost.",
            json!({
                "command": word(&["status", "failures", "records", "lineage", "usage"]),
                "workflow": text("A workflow's name, or a stepped run's id."),
                "action": text("Needed for records; narrows failures."),
                "record": text("For lineage: a source_guid, or its first six digits."),
                "offset": integer("For records: how many to pass over."),
            }),
            &["command", "workflow"],
        ),
        spec(
            "search_skills",
            "List the skills: guides to load with `use_skill`.",
            json!({"query": text("Words to look for."), "tags": {"type": "array", "items": {"type": "string"}}}),
            &[],
        ),
        spec(
            "use_skill",
            "Load a skill's text. The skill `agac` is the manual.",
            json!({"id": text("The skill's id."), "page": text("A file that its text links to.")}),
            &["id"],
        ),
        spec(
            "list_remote_nodes",
            "List the other machines whose assistants you may ask.",
            json!({}),
            &[],
        ),
        spec(
            "remote_agent",
            "Ask the assistant on another machine. It knows nothing of this conversation.",
            json!({"node": text("The node's name."), "message": text("What it is to do.")}),
            &["node", "message"],
        ),
    ]
}
