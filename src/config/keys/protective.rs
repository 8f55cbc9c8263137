//! Tells a harmless unknown key from one that was meant to have an effect.

use super::{INERT, Key};
use crate::config::node::Node;

/// The keys that hold data back or say where it goes. They are refused wherever they have no effect.
const PROTECTIVE: [&str; 19] = [
    "api_key",
    "base_url",
    "context_scope",
    "data_source",
    "default_agent_config",
    "defaults",
    "drop",
    "drops",
    "endpoints",
    "file_limit",
    "guard",
    "is_operational",
    "model_vendor",
    "observe",
    "passthrough",
    "queue",
    "record_limit",
    "reduce_key",
    "where_clause",
];

/// What other programs call such settings. At the top of a file, these words may be mere labels.
const SYNONYMS: [&str; 16] = [
    "api_base",
    "api_url",
    "columns",
    "condition",
    "conditional_clause",
    "endpoint",
    "exclude",
    "filter",
    "host",
    "provider",
    "proxy",
    "redact",
    "skip_if",
    "url",
    "vendor",
    "where",
];

/// The blocks in which every key counts, also where they are inherited.
pub(in crate::config) const STRICT_BLOCKS: [&str; 3] = ["context_scope", "agent", "endpoints"];

/// Free text, which changes no result.
pub(in crate::config) const LABELS: [&str; 8] = [
    "author",
    "description",
    "intent",
    "license",
    "project_name",
    "repository",
    "title",
    "version",
];

/// Whether ignoring the unknown key `name` could do harm. `known` are the keys of its map.
pub(in crate::config) fn must_be_refused<'a>(
    name: &str,
    value: &Node,
    mut known: impl Iterator<Item = &'a Key>,
    is_top_level: bool,
) -> bool {
    let written = letters(name);
    let distance = |key: &str| strsim::osa_distance(&written, &letters(key));
    let is_protective = PROTECTIVE.iter().any(|key| {
        // `time_limit` is two letters from `file_limit`.
        let is_long = key.len() >= 8 && !key.ends_with("_limit");
        distance(key) <= if is_long { 2 } else { 1 }
    });
    let is_near_miss = known.any(|key| match key.name {
        _ if key.about == INERT || LABELS.contains(&key.name) => false,
        // `top_k`, `stage` and `date` are words of their own.
        "top_p" | "state" | "name" => distance(key.name) == 0,
        _ => distance(key.name) <= 1,
    });
    // At the top of a file, an unknown key often holds a YAML anchor with such settings.
    let is_other_spelling = !is_top_level
        && (SYNONYMS.iter().any(|synonym| distance(synonym) == 0)
            || value.written().any(|(inner, _)| PROTECTIVE.contains(&inner)));
    is_protective || is_near_miss || is_other_spelling
}

/// `baseURL` and `base-url` have the same letters as `base_url`.
fn letters(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}
