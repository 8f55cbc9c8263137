//! The settings of the operators that work on sets of records: `unnest`, `dedupe`, `take`, and an
//! action's `group_by` and `fold`.

use agac_lang::template::PromptTemplate;

/// The namespace that holds a group's key and count.
pub const GROUP_NAMESPACE: &str = "group";
/// The namespace that says where in the input a record comes from.
pub const ORIGIN_NAMESPACE: &str = "origin";
/// The field of an `unnest` that holds an item which is not an object.
pub const PLAIN_ITEM_FIELD: &str = "value";

/// One field of a record: a namespace, then the keys inside it.
pub type FieldPath = Vec<String>;

/// One item of `order_by`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SortField {
    pub path: FieldPath,
    pub is_descending: bool,
}

/// Keeps the first of the records that are equal in some fields.
pub struct Dedupe {
    pub fields: Vec<FieldPath>,
    pub ignored: IgnoredDifferences,
}

/// The differences between two texts that do not keep them from being duplicates.
#[derive(Clone, Copy, Debug, Default)]
pub struct IgnoredDifferences {
    pub case: bool,
    pub spaces: bool,
    pub punctuation: bool,
}

impl IgnoredDifferences {
    /// Returns the words for these differences, as `ignore` lists them.
    pub fn names(self) -> Vec<&'static str> {
        let Self { case, spaces, punctuation } = self;
        let all = [(case, "case"), (spaces, "spaces"), (punctuation, "punctuation")];
        all.into_iter().filter(|(is_ignored, _)| *is_ignored).map(|(_, name)| name).collect()
    }
}

/// Keeps the first records. The entry's `where` is the action's guard.
pub struct Take {
    pub count: u64,
    /// The order in which records are taken. Ties, and all records if it is empty, go by the input.
    pub order_by: Vec<SortField>,
    /// The fields for each of whose values `count` records are taken.
    pub per: Vec<FieldPath>,
}

/// How an action gathers records into groups, on each of which it works once.
pub struct Grouping {
    /// The fields whose values make a group's key. `group_by: all` has none.
    pub fields: Vec<FieldPath>,
    /// The order of a group's members.
    pub order_by: Vec<SortField>,
    /// Whether the action's guard picks the members. If not, it tests whole groups.
    pub guard_tests_members: bool,
    pub fold: Option<Fold>,
    /// The paths below `group` that the action lists under `drop`.
    pub dropped_paths: Vec<Vec<String>>,
}

/// Reduces a large group in parts, and then reduces the parts' results.
pub struct Fold {
    /// The most tokens of members, or of results, that one call is given.
    pub max_tokens: u64,
    /// The prompt that combines results, if it is not the action's own.
    pub prompt: Option<PromptTemplate>,
}

/// Whether a prompt may print a group's members.
pub fn reads_members(prompt: &PromptTemplate) -> bool {
    prompt.reads().iter().any(|read| {
        read.path[0] == GROUP_NAMESPACE && read.path.get(1).is_none_or(|field| field == "members")
    })
}
