//! The types that the tables of keys are made of: a key, and the shape of the values that it
//! accepts.

/// One key that a map may have.
pub(in crate::config) struct KeySpec {
    pub(in crate::config) name: &'static str,
    pub(in crate::config) shape: ValueShape,
    /// The text that completes the sentence "`name` is ...", for hints and editors.
    pub(in crate::config) description: &'static str,
}

/// The values that a key accepts.
pub(in crate::config) enum ValueShape {
    Any,
    Text,
    Flag,
    /// Only `false`, which turns off an inherited block.
    False,
    /// A whole number between two bounds, inclusive.
    Integer(u32, u32),
    /// A number between two bounds, inclusive.
    Number(f64, f64),
    /// One of these words, in upper or lower case.
    Word(&'static [&'static str]),
    /// A list. A single item is treated as a list of one.
    List(&'static ValueShape),
    /// A map whose keys the user chooses.
    Dict(&'static ValueShape),
    /// A map with the keys of these tables.
    Map(&'static [&'static [KeySpec]]),
    /// A map whose unknown keys get a warning instead of an error, even on an action.
    LenientMap(&'static [&'static [KeySpec]]),
    OneOf(&'static [ValueShape]),
}

pub(in crate::config) const fn key(
    name: &'static str,
    shape: ValueShape,
    description: &'static str,
) -> KeySpec {
    KeySpec { name, shape, description }
}

pub(super) const IGNORED_DESCRIPTION: &str = "accepted, and has no effect";
pub(super) const UNSUPPORTED_DESCRIPTION: &str =
    "part of a feature that this version does not support";

/// Describes a key that is accepted for the sake of older projects, and has no effect.
pub(super) const fn ignored_key(name: &'static str) -> KeySpec {
    key(name, ValueShape::Any, IGNORED_DESCRIPTION)
}

/// Describes a key that is recognised only so that it can be refused by name.
pub(super) const fn unsupported_key(name: &'static str) -> KeySpec {
    key(name, ValueShape::Any, UNSUPPORTED_DESCRIPTION)
}

pub(super) const POSITIVE_INTEGER: ValueShape = ValueShape::Integer(1, u32::MAX);
