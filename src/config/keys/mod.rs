//! Every key of the project and workflow files, in all generations, with the values it takes.

mod agent;
mod checks;
mod editor;
mod input;
mod model;
pub(super) mod protective;
mod reference;

use Shape::{Any, Dict, Flag, Integer, List, Loose, Map, Number, OneOf, Text, Word};
pub(crate) use editor::FileKind;
pub(super) use input::DEFAULTS_ONLY;
pub(crate) use reference::reference;

pub(super) struct Key {
    pub(super) name: &'static str,
    pub(super) shape: Shape,
    /// Completes the sentence "`name` is ...".
    pub(super) about: &'static str,
}

pub(super) enum Shape {
    Any,
    Text,
    Flag,
    /// Turns off an inherited block.
    False,
    Integer(u32, u32),
    Number(f64, f64),
    /// In any case.
    Word(&'static [&'static str]),
    /// A lone item stands for a list of one.
    List(&'static Shape),
    /// Names of the user's choosing.
    Dict(&'static Shape),
    Map(&'static [&'static [Key]]),
    /// A map whose unknown keys are only warned of, even on an action.
    Loose(&'static [&'static [Key]]),
    OneOf(&'static [Shape]),
}

pub(super) const fn key(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, about }
}

const INERT: &str = "accepted, and has no effect";
const REFUSED: &str = "part of a feature that this version does not support";

const fn inert(name: &'static str) -> Key {
    key(name, Any, INERT)
}

const fn refused(name: &'static str) -> Key {
    key(name, Any, REFUSED)
}

const COUNT: Shape = Integer(1, u32::MAX);
pub(super) const DEFAULTS: Shape =
    Loose(&[INHERITED, model::KEYS, checks::KEYS, input::CHUNKING, DEFAULTS_ONLY]);
const OUTPUT_FORMAT: Key = key(
    "output_format",
    Word(&["records", "json", "jsonl", "none"]),
    "the form of the files in target/",
);
const TOOL_PATH: Key = key("tool_path", List(&Text), "the folders of Python tools");

pub(super) const ACTION: Shape = Map(&[OWN, INHERITED, model::KEYS, checks::KEYS, input::CHUNKING]);

pub(super) const PROJECT: Shape = Loose(&[PROJECT_OWN, model::PROJECT]);

const PROJECT_OWN: &[Key] = &[
    key("default_agent_config", DEFAULTS, "the settings that every action starts from"),
    key("schema_path", Text, "the folder of schemas"),
    key("seed_data_path", Text, "the name of the seed folder"),
    key("seed_data_paths", List(&Text), "a list of further seed folders"),
    key("required_by_default", Flag, "whether schema fields are required unless marked"),
    key("project_name", Text, "a label"),
    TOOL_PATH,
    OUTPUT_FORMAT,
    inert("output_storage"),
    inert("chunk_config"),
    key("mcp_servers", Dict(&Map(&[MCP_SERVER])), "a map of MCP servers, each with a `command`"),
    refused("connections"),
    refused("knowledge"),
];

const MCP_SERVER: &[Key] = &[
    key("command", Text, "the program that serves over stdio"),
    key("args", List(&Text), "a list of the program's arguments"),
    key("env", Dict(&OneOf(&[Text, Flag])), "a map of the variables that the program is given"),
    key("cwd", Text, "the folder that the program runs in"),
];

const SERVER: Key = key("server", Text, "the name of one of the project's `mcp_servers`");
const TOOL: Key = key("tool", Text, "the name of that server's tool");

pub(super) const WORKFLOW: Shape = Loose(&[&[
    key("name", Text, "the workflow's name"),
    key("description", Text, "free text"),
    key("version", Text, "free text"),
    key("author", Text, "free text"),
    key("repository", Text, "free text"),
    key("license", Text, "free text"),
    key("state", Dict(&Any), "a map of the values that a run's state starts with"),
    key("defaults", DEFAULTS, "the settings that this workflow's actions start from"),
    // Each is checked as an `ACTION` once its defaults and version are filled in.
    key("actions", List(&Dict(&Any)), "a list of actions, each starting with `- name:`"),
    TOOL_PATH,
    inert("storage"),
    inert("batch_preparation_concurrency"),
    key("upstream", List(&Map(&[UPSTREAM])), "a list of workflows that this one reads"),
    refused("outputs"),
]]);

const INTENT: Key = key("intent", Text, "a line that says what the action is for");
const TIMEOUT: Key = key(
    "timeout",
    Number(0.001, 604_800.0),
    "the seconds that one call of a function or tool may take",
);

/// The options of a builder's `node`.
pub(super) const NODE: Shape = Map(&[&[INTENT, TIMEOUT]]);

const UPSTREAM: &[Key] = &[
    key("workflow", Text, "the name of another workflow in the project"),
    key("actions", List(&Text), "a list of its actions that this workflow reads"),
];

/// The keys that only an action may have.
pub(super) const OWN: &[Key] = &[
    key("name", Text, "the action's name"),
    INTENT,
    key("dependencies", List(&Text), "a list of the actions that come before this one"),
    key("prompt", Text, "a template, or `$file.Name` for one in the prompt store"),
    key("schema", OneOf(&[Text, Dict(&Any)]), "a schema file's name, or a map of fields"),
    key("schema_name", Text, "a schema file's name"),
    key("guard", OneOf(&[Text, Map(&[GUARD])]), "a condition, or a map with `condition`"),
    key("versions", VERSIONS, "a map such as `{range: [1, 3]}`"),
    key("version_consumption", Loose(&[CONSUMPTION]), "a map such as `{source: vote}`"),
    key("impl", Text, "the name of a tool's function"),
    key("hitl", Loose(&[REVIEW]), "a map with `instructions`"),
    key("queue", Text, "the workers that it goes to in a run with --temporal"),
    key("schema_options", List(&Text), "the schemas that a function may pick from"),
    SERVER,
    TOOL,
    key(
        "arguments",
        Dict(&Any),
        "a map from each of an MCP tool's parameters to a field or a constant",
    ),
    inert("defaults"),
];

/// The keys that an action takes from `defaults` and `default_agent_config`.
const INHERITED: &[Key] = &[
    key(
        "kind",
        Word(&["llm", "tool", "hitl", "mcp", "agent", "source", "seed"]),
        "what does the work",
    ),
    agent::KEY,
    key("context_scope", Map(&[SCOPE]), "a map such as `{observe: [source.text]}`"),
    key("granularity", Word(&["record", "file", "run"]), "how much one call is given"),
    key("json_mode", Flag, "whether the reply is JSON"),
    key("output_field", Text, "the field that holds a plain text reply"),
    key("on_empty", Word(&["warn", "error", "skip"]), "what becomes of an empty reply"),
    key("is_operational", Flag, "whether the action runs"),
    key("record_limit", COUNT, "the most records taken from each file"),
    key("file_limit", COUNT, "the most files taken"),
    key("max_failed", Text, "how many failed records an aggregate may lack, such as `2` or `5%`"),
    key("record_concurrency", Integer(1, 4096), "how many of its records are in flight at once"),
    key("prompt_debug", Flag, "whether each prompt is printed"),
    TIMEOUT,
    key("hitl_timeout", Integer(5, 3600), "the seconds that a review may take"),
    OUTPUT_FORMAT,
    inert("constraints"),
    inert("max_execution_time"),
    inert("enable_caching"),
    refused("where_clause"),
    inert("policy"),
    inert("idempotency_key"),
    inert("interceptors"),
    inert("version_mode"),
    inert("primary_dependency"),
    refused("reduce_key"),
    refused("observe"),
    key("drops", List(&Text), "another spelling of `context_scope.drop`"),
];

const REVIEW: &[Key] = &[
    key("instructions", Text, "what the reviewer is asked to look for"),
    key("port", Integer(1024, 65535), "the port of a waiting run's page"),
    key("timeout", Integer(5, 3600), "the seconds that a run waits for the review"),
    key("require_comment_on_reject", Flag, "whether a rejection must say why"),
    key("rejection_reasons", List(&Text), "a list of labels to pick from"),
];

const SEEDS: Shape = Dict(&OneOf(&[Text, Map(&[SEED_FILE, CHOSEN_SEED])]));

const SEED_FILE: &[Key] = &[
    key("file", Text, "the seed's file, such as `$file:rates.csv`"),
    key("encoding", Text, "the encoding of a table, such as `windows-1252`"),
    key("delimiter", Text, "the character between CSV cells"),
    key("header_row", COUNT, "the line that names the columns, counted from 1"),
    key("sheet", List(&Text), "the sheets to read in a workbook, or `*` for all"),
    key("summary_rows", Word(&["skip", "keep"]), "whether rows of totals or units are read"),
];

const CHOSEN_SEED: &[Key] = &[
    key("select_by", Text, "the field of the input that picks the file, such as `source.country`"),
    key("files", Dict(&Text), "a map from each value of that field to a file"),
];

const SCOPE: &[Key] = &[
    key("observe", List(&OneOf(&[Text, Map(&[OBSERVED])])), "a list of fields sent to the model"),
    key("passthrough", List(&Text), "a list of fields that only the prompt may read"),
    key("drop", List(&Text), "a list of fields that the action may not see"),
    key("seed", SEEDS, "a map such as `{rules: $file:rules.json}`"),
    key("seed_path", SEEDS, "a map such as `{rules: $file:rules.json}`"),
    refused("retrieve"),
];

const OBSERVED: &[Key] = &[
    key("field", Text, "a reference such as `source.text`"),
    key("optional", Flag, "whether a record may lack the field"),
    key("default", Any, "what stands in for a missing field"),
];

const GUARD: &[Key] = &[
    key("condition", Text, "a condition such as `rate.stars >= 4`"),
    key("on_false", Word(&["filter", "skip", "warn"]), "what becomes of a record that fails it"),
    key("passthrough_on_error", Flag, "whether a record passes when a `udf:` guard raises"),
];

pub(super) const VERSIONS: Shape = Loose(&[&[
    key("range", List(&Text), "two bounds such as `[1, 3]`, or a list of values"),
    key("param", Text, "the name of the version's variable"),
    inert("mode"),
]]);

const CONSUMPTION: &[Key] = &[
    key("source", Text, "the name of a versioned action"),
    key("pattern", Word(&["merge", "match"]), "how the versions are joined"),
];
