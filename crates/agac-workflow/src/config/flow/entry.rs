//! The four kinds of flow entry, and their keys.

use crate::config::keys::ValueShape::{Any, Dict, Integer, List, Map, Text as Word};
use crate::config::keys::{DEFAULTS_SHAPE, KeySpec, ValueShape, key};
use crate::config::node::YamlNode;
use crate::config::shape;
use agac_base::diagnostic::{Code, Finding, Findings, SpannedText};

const MAX_ROUNDS: u32 = 10;
/// Leaves room in a folder's name for the actions that it is put before.
const MAX_NAME_BYTES: usize = 100;

const BRANCH_USE_KEYS: &[KeySpec] = &[
    key("include", Word, "the name of a file in branches/, without its extension"),
    key("inputs", Dict(&Word), "a map from each input of the branch to an action"),
    key("defaults", DEFAULTS_SHAPE, "the settings that the branch's actions start from"),
    key("override", Dict(&Dict(&Any)), "a map from an action of the branch to its new keys"),
    key("remove", List(&Word), "a list of the branch's actions to leave out"),
];

const INCLUDE_SHAPE: ValueShape =
    Map(&[BRANCH_USE_KEYS, &[key("as", Word, "the name of this copy of the branch")]]);

const LOOP_SHAPE: ValueShape = Map(&[
    &[
        key("loop", Word, "the loop's name"),
        key("max_iterations", Integer(1, MAX_ROUNDS), "the most rounds for one record"),
        key("until", Word, "a condition such as `proof.ok == true`"),
        key("result", Word, "the action of the branch that the loop hands on"),
        key("feedback", Dict(&Word), "a map from an input to an action of the round before"),
    ],
    BRANCH_USE_KEYS,
]);

const ROUTE_SHAPE: ValueShape = Map(&[&[
    key("route", Word, "the route's name"),
    key("on", Word, "the field that chooses, such as `sort.aisle`"),
    key("cases", Dict(&List(&Word)), "a map from each value to the actions that it starts"),
    key("default", List(&Word), "what any other value starts, or `filter`"),
    key("dependencies", List(&Word), "for a route on the state, the actions that come before it"),
]]);

const JOIN_SHAPE: ValueShape = Map(&[&[
    key("join", Word, "the join's name"),
    key("of", List(&Word), "a list of the last action of each case"),
]]);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FlowEntryKind {
    Loop,
    Route,
    Join,
    Include,
}

impl FlowEntryKind {
    /// A loop has an `include` too, so that comes last.
    const ALL: [Self; 4] = [Self::Loop, Self::Route, Self::Join, Self::Include];

    /// `None` for an ordinary action.
    pub(super) fn detect(item: &YamlNode) -> Option<Self> {
        let mut sorts = Self::ALL.into_iter();
        sorts.find(|sort| item.entries().any(|(key, _)| key == sort.key())).filter(|_| {
            // With a name and work of its own, it is an action that has a stray key.
            item.get("name").is_none() || item.get("prompt").or(item.get("impl")).is_none()
        })
    }

    pub(super) fn key(self) -> &'static str {
        match self {
            Self::Loop => "loop",
            Self::Route => "route",
            Self::Join => "join",
            Self::Include => "include",
        }
    }

    fn shape_and_required_keys(self) -> (&'static ValueShape, &'static [&'static str]) {
        match self {
            Self::Loop => (&LOOP_SHAPE, &["loop", "include", "max_iterations", "until", "result"]),
            Self::Route => (&ROUTE_SHAPE, &["route", "on", "cases", "default"]),
            Self::Join => (&JOIN_SHAPE, &["join", "of"]),
            Self::Include => (&INCLUDE_SHAPE, &["include"]),
        }
    }
}

/// For each sort: the key that marks it, all its keys, and those that it needs.
pub(in crate::config) fn entry_keys()
-> [(&'static str, &'static ValueShape, &'static [&'static str]); 4] {
    FlowEntryKind::ALL.map(|sort| {
        (sort.key(), sort.shape_and_required_keys().0, sort.shape_and_required_keys().1)
    })
}

/// An entry whose keys are all there, and of the right types.
pub(super) struct FlowEntry {
    /// The value of its first key: for an `include`, the branch.
    pub(super) name: SpannedText,
    pub(super) node: YamlNode,
}

impl FlowEntry {
    pub(super) fn read(
        sort: FlowEntryKind,
        item: &YamlNode,
        findings: &mut Findings,
    ) -> Option<Self> {
        let (mut node, (shape, required)) = (item.clone(), sort.shape_and_required_keys());
        if !shape::check(&mut node, shape, &format!("this `{}`", sort.key()), findings) {
            return None;
        }
        let at = item.entries().find(|(key, _)| *key == sort.key())?.1.key_span.clone();
        let Map(tables) = shape else { return None };
        let missing: Vec<_> = (tables.iter().copied().flatten())
            .filter(|key| required.contains(&key.name) && node.get(key.name).is_none())
            .collect();
        for KeySpec { name, description: about, .. } in &missing {
            let finding =
                Code::MissingKey.error_at(&at, format!("this `{}` has no `{name}`", sort.key()));
            findings.push(finding.with_hint(format!("`{name}` is {about}")));
        }
        let name = node.text_at(sort.key()).filter(|_| missing.is_empty())?;
        if sort != FlowEntryKind::Include {
            findings
                .ok_or_report(check_name(&name).and_then(|()| check_no_version_suffix(&name)))?;
        }
        Some(Self { name, node })
    }
}

/// Full names are made by joining names with `__`, and must be readable in a guard.
pub(super) fn check_name(name: &SpannedText) -> Result<(), Finding> {
    let value = &name.value;
    if value.starts_with(|c: char| c.is_ascii_alphabetic())
        && value.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !value.contains("__")
        && !value.ends_with('_')
        && value.len() <= MAX_NAME_BYTES
    {
        return Ok(());
    }
    let hint = format!(
        "use up to {MAX_NAME_BYTES} letters and digits, starting with a letter, with single `_` between"
    );
    Err(Code::InvalidName
        .error_at(&name.span, format!("`{value}` cannot be a name here"))
        .with_hint(hint))
}

fn check_no_version_suffix(name: &SpannedText) -> Result<(), Finding> {
    match name.value.rsplit_once('_') {
        Some((stem, end)) if end.chars().all(|c| c.is_ascii_digit()) => Err(Code::InvalidName
            .error_at(&name.span, format!("`{}` reads like a version of `{stem}`", name.value))
            .with_hint(format!("write `{stem}{end}`"))),
        _ => Ok(()),
    }
}
