//! The keys of the `agent` block of a `kind: agent` action.

use super::mcp::{SERVER_KEY, TOOL_KEY};
use super::spec::ValueShape::{Flag, Integer, List, Map, Number, OneOf, Text, Word};
use super::spec::{KeySpec, POSITIVE_INTEGER, key};

pub(super) const AGENT_BLOCK_KEY: KeySpec =
    key("agent", Map(&[AGENT_KEYS]), "a map such as `{tools: [read, bash]}`");

const AGENT_KEYS: &[KeySpec] = &[
    key(
        "tools",
        List(&OneOf(&[Text, Map(&[&[SERVER_KEY, TOOL_KEY]])])),
        "a list of built-in tools by name, and of MCP tools as `{server: x, tool: y}`",
    ),
    key("model", Text, "the id of one of the assistant's models"),
    key("soul", Text, "the id of a file in assistant/souls/"),
    key("skills", List(&Text), "a list of the ids of folders in assistant/skills/"),
    key("instructions", Text, "text that is added to the system prompt"),
    key("memory", Flag, "whether the system prompt holds the project's and the workflow's memory"),
    key(
        "web_search",
        OneOf(&[Flag, Map(&[WEB_SEARCH_KEYS])]),
        "true, or a map such as `{enabled: true, max_uses: 3}`",
    ),
    key("max_iterations", Integer(1, 1000), "the most turns of the model for one record"),
    key(
        "max_cost",
        Number(0.000_001, 1e6),
        "the dollars after which a record gets no further turn",
    ),
    key("read_paths", List(&Text), "a list of the files and folders to read besides seed data"),
    key("write_paths", List(&Text), "a list of the files and folders to patch in safe mode"),
    key("safe_mode", Flag, "whether each command and change that no rule allows is refused"),
    key(
        "bash_policy",
        Map(&[BASH_POLICY_KEYS]),
        "a map with `rules`, which a command must pass too",
    ),
];

const WEB_SEARCH_KEYS: &[KeySpec] = &[
    key("enabled", Flag, "whether the model may use its vendor's search"),
    key("max_uses", POSITIVE_INTEGER, "the most searches in one turn"),
    key("allowed_domains", List(&Text), "a list of the only domains to draw on"),
    key("blocked_domains", List(&Text), "a list of domains not to draw on"),
    key("user_location", Map(&[LOCATION_KEYS]), "a map such as `{country: FR}`"),
];

const LOCATION_KEYS: &[KeySpec] = &[
    key("city", Text, "a city's name"),
    key("region", Text, "a region's name"),
    key("country", Text, "a country's code of two letters"),
    key("timezone", Text, "a time zone such as `Europe/Paris`"),
];

const BASH_POLICY_KEYS: &[KeySpec] = &[
    key(
        "rules",
        List(&Map(&[BASH_RULE_KEYS])),
        "a list such as `[{pattern: '^git log', action: allow}]`",
    ),
    key(
        "default_behavior",
        Word(&["ask", "allow", "deny"]),
        "what holds for a command that no rule matches",
    ),
    key(
        "deny_behavior",
        Word(&["ask_user", "block"]),
        "whether a denial holds outside safe mode too",
    ),
];

const BASH_RULE_KEYS: &[KeySpec] = &[
    key("name", Text, "a label"),
    key("pattern", Text, "a regular expression"),
    key("action", Word(&["allow", "deny"]), "what holds for a command that it matches"),
    key("enabled", Flag, "whether the rule counts"),
];
