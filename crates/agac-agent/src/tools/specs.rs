//! What a model is told of each built-in tool: its name, its purpose and its arguments.
//!
//! This text is part of each request, and a stored call is looked up by its request, so editing the
//! text prevents stored calls from being reused.

use agac_llm::ToolSpec;
use serde_json::{Value, json};

use crate::tool_arguments::build_tool_spec;

fn string_parameter(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

fn integer_parameter(description: &str) -> Value {
    json!({"type": "integer", "description": description})
}

fn enum_parameter(words: &[&str]) -> Value {
    json!({"type": "string", "enum": words})
}

pub(super) fn built_in_specs() -> Vec<ToolSpec> {
    let path = string_parameter("From the project's root.");
    vec![
        build_tool_spec(
            "bash",
            "Run a command in the project's root, with no input. Returns its exit code and output. \
             Keep it plain: substitutions, heredocs and `sh -c` count as denied.",
            json!({
                "command": string_parameter("The command."),
                "timeout": integer_parameter("Seconds. Default 120, at most 600."),
            }),
            &["command"],
        ),
        build_tool_spec(
            "read",
            "Read a text file of the project as numbered lines, or list a folder.",
            json!({
                "path": path,
                "offset": integer_parameter("The first line. Default 1."),
                "limit": integer_parameter("The most lines. Default 2000."),
            }),
            &["path"],
        ),
        build_tool_spec(
            "patch",
            "Create a file, replace one exact piece of it, or delete it. Returns the validator's \
             findings on the workflows afterwards: mend every error.",
            json!({
                "path": path,
                "operation": enum_parameter(&["create", "replace", "delete"]),
                "content": string_parameter("For create: the whole file."),
                "old_string":
                    string_parameter("For replace: text that the file holds exactly once."),
                "new_string": string_parameter("For replace: what takes its place."),
            }),
            &["path", "operation"],
        ),
        build_tool_spec(
            "think",
            "Note a thought. It changes nothing.",
            json!({"thought": string_parameter("The thought.")}),
            &["thought"],
        ),
        build_tool_spec(
            "read_schema",
            "Look up the keys that a workflow file may have.",
            json!({
                "path": string_parameter(
                    "Such as `actions`, `actions.guard` or `project`. Default: the top."
                ),
            }),
            &[],
        ),
        build_tool_spec(
            "workflow",
            "`ls` lists the workflows, `show` gives one's graph, `ps` lists stepped runs, `start` \
             begins one, and `next` executes its next level, which may cost money.",
            json!({
                "command": enum_parameter(&["ls", "show", "ps", "start", "next"]),
                "target": string_parameter("A workflow for show and start; a run's id for next."),
            }),
            &["command"],
        ),
        build_tool_spec(
            "results",
            "Look at a run: `status` counts each action's records, `failures` lists the failed \
             ones with reasons, `records` pages through an action's, `lineage` traces one with its \
             prompts and replies, and `usage` gives the cost.",
            json!({
                "command": enum_parameter(&["status", "failures", "records", "lineage", "usage"]),
                "workflow": string_parameter("A workflow's name, or a stepped run's id."),
                "action": string_parameter("Needed for records; narrows failures."),
                "record": string_parameter("For lineage: a source_guid, or its first six digits."),
                "offset": integer_parameter("For records: how many to pass over."),
            }),
            &["command", "workflow"],
        ),
        build_tool_spec(
            "search_skills",
            "List the skills: guides to load with `use_skill`.",
            json!({
                "query": string_parameter("Words to look for."),
                "tags": {"type": "array", "items": {"type": "string"}},
            }),
            &[],
        ),
        build_tool_spec(
            "use_skill",
            "Load a skill's text. The skill `agac` is the manual.",
            json!({
                "id": string_parameter("The skill's id."),
                "page": string_parameter("A file that its text links to."),
            }),
            &["id"],
        ),
        build_tool_spec(
            "list_remote_nodes",
            "List the other machines whose assistants you may ask.",
            json!({}),
            &[],
        ),
        build_tool_spec(
            "remote_agent",
            "Ask the assistant on another machine. It knows nothing of this conversation.",
            json!({
                "node": string_parameter("The node's name."),
                "message": string_parameter("What it is to do."),
            }),
            &["node", "message"],
        ),
    ]
}
