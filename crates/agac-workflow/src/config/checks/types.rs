//! The keys that a rule may have, and the parameters of each built-in rule type.

use crate::config::keys::ValueShape::{Any, Dict, Flag, Integer, List, Map, Number, Text, Word};
use crate::config::keys::{KeySpec, ValueShape, key};

const SIZE: ValueShape = Integer(0, u32::MAX);

pub(super) const RULE_SHAPE: ValueShape = Map(&[RULE_KEYS]);

pub(super) const RULE_KEYS: &[KeySpec] = &[
    key("type", Text, "the kind of rule, such as `not_null`"),
    key("field", List(&Text), "an output field, `name[*]` for its items, or a list of fields"),
    key("params", Dict(&Any), "a map of the type's arguments"),
    key("severity", Word(&["error", "warn", "info"]), "how grave a failure is"),
    key("id", Text, "the rule's name"),
    key("hint", Text, "advice for the model when the rule fails"),
];

/// A built-in type of rule.
pub(super) struct BuiltinRuleType {
    pub(super) name: &'static str,
    pub(super) params: ValueShape,
    /// The names of the parameters that a rule must give.
    pub(super) required: &'static [&'static str],
    /// Whether it tests the whole output, and so takes no `field`.
    pub(super) tests_whole_output: bool,
}

/// Builds a [`BuiltinRuleType`] from its name, its required parameters, whether it tests the whole
/// output, and the keys of its parameters.
macro_rules! rule_type {
    ($name:literal, $required:expr, $whole:literal $(, $key:expr)* $(,)?) => {
        BuiltinRuleType {
            name: $name,
            params: Map(&[&[$($key,)* key("row_condition", Text, "a condition such as `n > 0`")]]),
            required: &$required,
            tests_whole_output: $whole,
        }
    };
}

const MIN: KeySpec = key("min", SIZE, "the least count");
const MAX: KeySpec = key("max", SIZE, "the greatest count");
const NEGATE: KeySpec = key("negate", Flag, "whether a match fails the rule");

pub(super) const BUILTIN_RULE_TYPES: &[BuiltinRuleType] = &[
    rule_type!("not_null", [], false),
    rule_type!("no_null_fields", [], true, key("exclude", List(&Text), "a list of fields")),
    rule_type!("item_count", [], false, key("equals", SIZE, "the exact count"), MIN, MAX),
    rule_type!("word_count_between", [], false, MIN, MAX),
    rule_type!(
        "word_count_ratio",
        ["max_ratio"],
        false,
        key("max_ratio", Number(1.0, 1e6), "the longest item's words over the shortest's"),
    ),
    rule_type!("accepted_values", ["values"], false, key("values", List(&Any), "a list of values")),
    rule_type!(
        "matches_regex",
        ["pattern"],
        false,
        key("pattern", Text, "a Python regular expression"),
        NEGATE,
    ),
    rule_type!(
        "match_like_pattern",
        ["like_pattern"],
        false,
        key("like_pattern", Text, "text with `%` and `_` as wildcards"),
        NEGATE,
    ),
    rule_type!(
        "no_forbidden_phrases",
        ["phrases"],
        false,
        key("phrases", List(&Text), "a list of phrases"),
        key("case_sensitive", Flag, "whether case matters"),
    ),
    rule_type!(
        "contains_terms_from",
        ["terms"],
        false,
        key("terms", List(&Text), "a list of terms"),
        key("min_matches", SIZE, "how many of the terms must occur"),
    ),
    rule_type!(
        "expression",
        ["condition"],
        true,
        key("condition", Text, "a condition such as `low < high`"),
    ),
    rule_type!(
        "llm_judge",
        ["rule"],
        false,
        key("rule", Text, "what the value must meet, in words"),
        key("model", Text, "another model of the action's vendor"),
        key("votes", Integer(1, 99), "how many times the judge is asked"),
        key("context", List(&Text), "a list of fields such as `source.text`"),
    ),
];

pub(in crate::config) fn builtin_rule_names() -> impl Iterator<Item = &'static str> + Clone {
    BUILTIN_RULE_TYPES.iter().map(|rule_type| rule_type.name)
}
