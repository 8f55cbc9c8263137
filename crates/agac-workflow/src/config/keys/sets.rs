//! The keys of the operators on sets of records: the entries `unnest`, `dedupe` and `take`, and an
//! action's `group_by`.

use super::spec::ValueShape::{List, Map, Text, Word};
use super::spec::{KeySpec, POSITIVE_INTEGER, ValueShape, key};

const DEPENDENCIES_KEY: KeySpec =
    key("dependencies", List(&Text), "further actions that come before this entry");
const RECORDS_KEY: KeySpec = key("of", List(&Text), "the action whose records come in");
const ORDER_BY_KEY: KeySpec =
    key("order_by", List(&Text), "a list of fields to sort by, such as `rate.stars desc`");

pub(super) const UNNEST_SHAPE: ValueShape = Map(&[&[
    key("unnest", Text, "the entry's name"),
    key("of", Text, "the field that holds the list, such as `find.tags`"),
    DEPENDENCIES_KEY,
]]);

pub(super) const DEDUPE_SHAPE: ValueShape = Map(&[&[
    key("dedupe", Text, "the entry's name"),
    key("on", List(&Text), "a list of the fields in which duplicates are equal"),
    key(
        "ignore",
        List(&Word(&["case", "spaces", "punctuation"])),
        "a list of the differences that do not count",
    ),
    RECORDS_KEY,
    DEPENDENCIES_KEY,
]]);

pub(super) const TAKE_SHAPE: ValueShape = Map(&[&[
    key("take", Text, "the entry's name"),
    RECORDS_KEY,
    key("count", POSITIVE_INTEGER, "how many records are kept"),
    key("where", Text, "a condition such as `judge.passed`"),
    ORDER_BY_KEY,
    key("per", List(&Text), "the fields for each of whose values `count` records are kept"),
    DEPENDENCIES_KEY,
]]);

/// The keys of an action that works on groups.
pub(in crate::config) const GROUPING_KEYS: &[KeySpec] = &[
    key("group_by", List(&Text), "a list of the fields that make a group's key, or `all`"),
    ORDER_BY_KEY,
    key("fold", Map(&[FOLD_KEYS]), "a map such as `{max_tokens: 4000}`"),
];

const FOLD_KEYS: &[KeySpec] = &[
    key("max_tokens", POSITIVE_INTEGER, "the most tokens of members that one call is given"),
    key("prompt", Text, "the template that combines the results of a group's parts"),
];
