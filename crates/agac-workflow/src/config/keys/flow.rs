//! The keys of flow entries (the items of `actions:` that are not actions, such as `route`) and of
//! branch files, which contain reusable lists of actions.

use super::sets::{DEDUPE_SHAPE, TAKE_SHAPE, UNNEST_SHAPE};
use super::spec::ValueShape::{Any, Dict, Integer, List, Map, Text};
use super::spec::{KeySpec, ValueShape, key};
use super::tables::DEFAULTS_SHAPE;
use crate::config::yaml_node::YamlNode;

const MAX_ROUNDS: u32 = 10;

/// The keys of both `include` and `loop`, which say how a branch is copied in.
const BRANCH_USE_KEYS: &[KeySpec] = &[
    key("include", Text, "the name of a file in branches/, without its extension"),
    key("inputs", Dict(&Text), "a map from each input of the branch to an action"),
    key("defaults", DEFAULTS_SHAPE, "the settings that the branch's actions start from"),
    key("override", Dict(&Dict(&Any)), "a map from an action of the branch to its new keys"),
    key("remove", List(&Text), "a list of the branch's actions to leave out"),
];

const INCLUDE_SHAPE: ValueShape =
    Map(&[BRANCH_USE_KEYS, &[key("as", Text, "the name of this copy of the branch")]]);

const LOOP_SHAPE: ValueShape = Map(&[
    &[
        key("loop", Text, "the loop's name"),
        key("max_iterations", Integer(1, MAX_ROUNDS), "the most rounds for one record"),
        key("until", Text, "a condition such as `proof.ok == true`"),
        key("result", Text, "the action of the branch that the loop hands on"),
        key("feedback", Dict(&Text), "a map from an input to an action of the round before"),
    ],
    BRANCH_USE_KEYS,
]);

const ROUTE_SHAPE: ValueShape = Map(&[&[
    key("route", Text, "the route's name"),
    key("on", Text, "the field that chooses, such as `sort.aisle`"),
    key("cases", Dict(&List(&Text)), "a map from each value to the actions that it starts"),
    key("default", List(&Text), "what any other value starts, or `filter`"),
    key("dependencies", List(&Text), "for a route on the state, the actions that come before it"),
]]);

const JOIN_SHAPE: ValueShape = Map(&[&[
    key("join", Text, "the join's name"),
    key("of", List(&Text), "a list of the last action of each case"),
]]);

/// A kind of item of `actions:` that is not an action, but says how records move.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::config) enum FlowEntryKind {
    Loop,
    Route,
    Join,
    Unnest,
    Dedupe,
    Take,
    Include,
}

impl FlowEntryKind {
    /// A loop has an `include` key too, so `Include` comes last.
    const ALL: [Self; 7] = [
        Self::Loop,
        Self::Route,
        Self::Join,
        Self::Unnest,
        Self::Dedupe,
        Self::Take,
        Self::Include,
    ];

    /// Returns the kind of an item of `actions:`, or `None` for an ordinary action.
    pub(in crate::config) fn detect(item: &YamlNode) -> Option<Self> {
        // An item with a `name` and a `prompt` or an `impl` is an action, even if it also has a
        // stray flow key.
        if item.get("name").is_some() && item.get("prompt").or(item.get("impl")).is_some() {
            return None;
        }
        Self::ALL.into_iter().find(|kind| item.entries().any(|(key, _)| key == kind.key()))
    }

    /// Returns the key that gives an entry this kind.
    pub(in crate::config) fn key(self) -> &'static str {
        match self {
            Self::Loop => "loop",
            Self::Route => "route",
            Self::Join => "join",
            Self::Unnest => "unnest",
            Self::Dedupe => "dedupe",
            Self::Take => "take",
            Self::Include => "include",
        }
    }

    pub(in crate::config) fn keys(self) -> FlowEntryKeys {
        let (shape, required): (_, &[&str]) = match self {
            Self::Loop => (&LOOP_SHAPE, &["loop", "include", "max_iterations", "until", "result"]),
            Self::Route => (&ROUTE_SHAPE, &["route", "on", "cases", "default"]),
            Self::Join => (&JOIN_SHAPE, &["join", "of"]),
            Self::Unnest => (&UNNEST_SHAPE, &["unnest", "of"]),
            Self::Dedupe => (&DEDUPE_SHAPE, &["dedupe", "on"]),
            Self::Take => (&TAKE_SHAPE, &["take", "count"]),
            Self::Include => (&INCLUDE_SHAPE, &["include"]),
        };
        FlowEntryKeys { name: self.key(), shape, required }
    }
}

/// The keys of one kind of flow entry.
pub(in crate::config) struct FlowEntryKeys {
    /// The key that gives an entry this kind.
    pub(in crate::config) name: &'static str,
    pub(in crate::config) shape: &'static ValueShape,
    pub(in crate::config) required: &'static [&'static str],
}

/// Returns the keys of every kind of flow entry, in the order in which kinds are detected.
pub(super) fn all_entry_keys() -> [FlowEntryKeys; 7] {
    FlowEntryKind::ALL.map(FlowEntryKind::keys)
}

/// The keys of a file in `branches/`.
pub(in crate::config) const BRANCH_FILE_SHAPE: ValueShape = Map(&[&[
    key("branch", Text, "the branch's name"),
    key("description", Text, "free text"),
    key("inputs", Dict(&Text), "a map from each input's name to a description"),
    key("outputs", List(&Text), "a list of the actions that a workflow may read"),
    key("actions", List(&Dict(&Any)), "a list of actions, each starting with `- name:`"),
]]);
