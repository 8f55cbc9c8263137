//! The members of the groups that an action with `group_by` works on: what the action sees of each,
//! their order, and whether enough of them came through the actions above.
//!
//! Members are sorted by `order_by` and then by a digest of what the action sees of them. Their
//! order therefore depends on no file, position or id.

use std::ops::ControlFlow;
use std::rc::Rc;

use agac_base::digest::{Digest, DigestBuilder};
use agac_store::record::{ActionInput, Key, Outcome, RecordFailure};
use agac_store::sqlite::{SetEntry, SetEntryId, SetRole, SetTable};
use agac_workflow::plan::{Action, Grouping, MaxFailed, reads_members};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::operators::{has_outputs_for, key_values, sort_key};
use super::record_view::RecordView;
use super::run_namespaces::RunNamespaces;
use super::task::TaskExit;

/// The most JSON that one call is given of a group's members.
const MAX_MEMBER_BYTES: usize = 32 << 20;

/// The candidates for all the groups of one action.
pub(crate) struct GroupCollection {
    pub(crate) table: SetTable,
    /// Whether the action's prompt may print `group.members`.
    prompt_reads_members: bool,
    total_count: u64,
    /// How many records failed before they had a key, and so may belong to any group.
    keyless_count: u64,
}

/// What an action sees of one member.
#[derive(Serialize, Deserialize)]
pub(super) struct MemberFields {
    /// The observed fields, if they are sent to a model or given to a tool.
    pub(super) context: Option<Value>,
    /// The observed and passthrough fields, if the prompt reads the members.
    pub(super) variables: Option<Value>,
}

/// One group, for one action.
pub(crate) struct Group {
    collection: Rc<GroupCollection>,
    pub(super) key: Value,
    pub(super) members: Vec<GroupItem>,
    /// A digest of the key and of what the action sees of the members, in order.
    pub(super) digest: Digest,
    /// The warning that some failed records are missing, if `max_failed` lets the group go on.
    pub(crate) warning: Option<String>,
    /// The parts of a `fold` that failed in the last attempt.
    pub(crate) failed_parts: Vec<uuid::Uuid>,
}

/// A member of a group, or the result of a part of it. Its content is loaded only when it is sent.
#[derive(Clone, Copy)]
pub(super) struct GroupItem {
    pub(super) content: ItemContent,
    /// This is the same in every run for the same member, and differs between equal members.
    pub(super) id: u64,
    /// How many leading bits its sort key shares with that of the item before it.
    pub(super) shared_bits: u32,
    pub(super) tokens: u32,
}

/// Where the content of a [`GroupItem`] is.
#[derive(Clone, Copy)]
pub(super) enum ItemContent {
    /// A member, in the collection's table.
    Member(SetEntryId),
    /// The result with this index in its level of a `fold`.
    Result(usize),
}

impl GroupCollection {
    pub(crate) fn new(action: &Action) -> Result<Self> {
        Ok(Self {
            table: SetTable::new()?,
            prompt_reads_members: action.llm().is_some_and(|llm| reads_members(&llm.prompt)),
            total_count: 0,
            keyless_count: 0,
        })
    }

    pub(crate) fn add_member(
        &mut self,
        action: &Action,
        grouping: &Grouping,
        input: &ActionInput,
        run_namespaces: &RunNamespaces,
    ) -> Result<()> {
        let view = match RecordView::for_member(action, input, run_namespaces) {
            Ok(view) => view,
            Err(failure) => return self.add_unusable(grouping, input, failure),
        };
        let is_context_used = action.scope.sends_context;
        let fields = MemberFields {
            context: is_context_used.then(|| serde_json::to_value(&view.context)).transpose()?,
            variables: self.prompt_reads_members.then(|| view.variables.into()),
        };
        let text = serde_json::to_string(&fields)?;
        let mut sort = sort_key(input, &grouping.order_by);
        sort.push_bytes(DigestBuilder::new().add_part(&text).finish());
        self.total_count += 1;
        self.table.insert(&SetEntry { sort, ..new_entry(grouping, input) }, Some(&text))
    }

    /// Adds a member that fails its group.
    pub(crate) fn add_unusable(
        &mut self,
        grouping: &Grouping,
        input: &ActionInput,
        mut failure: RecordFailure,
    ) -> Result<()> {
        let place = format!("in the member {}", input.identity.guid);
        failure.detail =
            Some(failure.detail.map_or(place.clone(), |text| format!("{text}, {place}")));
        let mut entry = SetEntry { role: SetRole::Unusable, ..new_entry(grouping, input) };
        entry.sort.push_bytes(input.identity.guid);
        self.total_count += 1;
        self.table.insert(&entry, Some(&serde_json::to_string(&failure)?))
    }

    /// Counts a record that failed above against its group, or against all if it has no key yet.
    pub(crate) fn add_failed(&mut self, grouping: &Grouping, input: &ActionInput) -> Result<()> {
        if !has_outputs_for(input, &grouping.fields) {
            self.add_keyless(1);
            return Ok(());
        }
        self.total_count += 1;
        let entry = SetEntry { role: SetRole::FailedAbove, ..new_entry(grouping, input) };
        self.table.insert(&entry, None)
    }

    pub(crate) fn add_keyless(&mut self, count: u64) {
        self.total_count += count;
        self.keyless_count += count;
    }

    /// Returns a digest of the failures that concern every group.
    pub(crate) fn failures_digest(&self) -> Digest {
        let total = if self.keyless_count > 0 { self.total_count } else { 0 };
        let counts = [self.keyless_count, total].map(u64::to_le_bytes);
        DigestBuilder::new().add_part(counts.as_flattened()).finish()
    }

    /// Returns the group whose row is `input`, or the outcome of a group that cannot be worked on.
    pub(crate) fn load_group(
        self: &Rc<Self>,
        action: &Action,
        grouping: &Grouping,
        input: &ActionInput,
    ) -> Result<Result<Group, Outcome>> {
        let key_value = &input.row.data.value()["key"];
        let key = match (grouping.fields.len(), key_value) {
            (0, _) => Key::default(),
            (2.., Value::Array(values)) => Key::from_values(values),
            _ => Key::from_values([key_value]),
        };
        let mut members = MemberListBuilder::default();
        let mut failed_count = 0;
        let mut unusable = None;
        self.table.visit(&key, |index, entry| {
            match entry.role {
                SetRole::Member => members.push(index, entry.sort),
                SetRole::FailedAbove => failed_count += 1,
                SetRole::Unusable => unusable = unusable.or(Some(index)),
                SetRole::Rejected => {}
            }
            Ok(ControlFlow::Continue(()))
        })?;
        if let Some(index) = unusable {
            return Ok(Err(Outcome::Failed(serde_json::from_str(&self.table.text(index)?)?)));
        }
        let size = members.items.len() as u64 + failed_count;
        let limit = action.max_failed.unwrap_or(MaxFailed::Count(0));
        if !limit.allows_in_group(failed_count, size, self.keyless_count, self.total_count) {
            let reason = format!(
                "the group is held back, as {}; retry them, or allow that many with `max_failed`",
                self.describe_failures(failed_count)
            );
            return Ok(Err(Outcome::HeldBack { reason }));
        }
        if members.items.is_empty() {
            return Ok(Err(Outcome::Filtered { reason: "all its records failed".to_owned() }));
        }
        let has_failures = failed_count + self.keyless_count > 0;
        Ok(Ok(Group {
            collection: self.clone(),
            key: key_value.clone(),
            digest: members.hasher.add_part(key_value.to_string()).finish(),
            members: members.items,
            warning: has_failures.then(|| "the group may lack records that failed".to_owned()),
            failed_parts: Vec::new(),
        }))
    }

    fn describe_failures(&self, own_count: u64) -> String {
        match self.keyless_count {
            0 => format!("{own_count} of its records failed"),
            keyless => format!("{} of the records that may be in it failed", own_count + keyless),
        }
    }
}

/// Whether `input` is a member of one of the groups of `action`, and not such a group itself. The
/// action must have a `group_by`.
pub(super) fn is_member(action: &Action, input: &ActionInput) -> bool {
    input.row.row_set() != action.row_set
}

fn new_entry(grouping: &Grouping, input: &ActionInput) -> SetEntry {
    let values = key_values(input, &grouping.fields);
    let key_json = match values[..] {
        [] => Value::Null.to_string(),
        [only] => only.to_string(),
        _ => values.iter().copied().cloned().collect::<Value>().to_string(),
    };
    SetEntry {
        key: Key::from_values(values),
        guid: input.identity.guid,
        record: input.digest,
        key_json,
        ..SetEntry::default()
    }
}

/// Turns a group's sorted entries into items.
#[derive(Default)]
struct MemberListBuilder {
    items: Vec<GroupItem>,
    hasher: DigestBuilder,
    /// The sort key of the last member, followed by `repeat`.
    previous: Key,
    /// How many members before the last one had its sort key.
    repeat: u32,
}

impl MemberListBuilder {
    fn push(&mut self, index: SetEntryId, mut sort: Key) {
        let is_repeat = self.previous.as_bytes().starts_with(sort.as_bytes());
        self.repeat = if is_repeat { self.repeat + 1 } else { 0 };
        sort.push_bytes(self.repeat.to_be_bytes());
        self.hasher.add_part(sort.as_bytes());
        let digest = DigestBuilder::new().add_part(sort.as_bytes()).finish();
        self.items.push(GroupItem {
            content: ItemContent::Member(index),
            id: u128::from_le_bytes(digest.0) as u64,
            shared_bits: shared_bits(self.previous.as_bytes(), sort.as_bytes()),
            tokens: 0,
        });
        self.previous = sort;
    }
}

fn shared_bits(first: &[u8], second: &[u8]) -> u32 {
    let mut bits = 0;
    for (left, right) in first.iter().zip(second) {
        bits += (left ^ right).leading_zeros();
        if left != right {
            break;
        }
    }
    bits
}

impl Group {
    /// Loads those of `items` that are members.
    pub(super) fn load_members(&self, items: &[GroupItem]) -> Result<Vec<MemberFields>, TaskExit> {
        let mut loaded = Vec::with_capacity(items.len());
        let mut bytes = 0;
        for item in items {
            let ItemContent::Member(entry) = item.content else { continue };
            let text = self.collection.table.text(entry)?;
            bytes += text.len();
            if bytes > MAX_MEMBER_BYTES {
                let cause = format!("the group's members take over {} MiB", MAX_MEMBER_BYTES >> 20);
                let hint = "observe fewer fields, group more finely, or add a `fold`";
                return Err(RecordFailure::new(cause).hint(hint).into());
            }
            loaded.push(serde_json::from_str(&text).map_err(anyhow::Error::from)?);
        }
        Ok(loaded)
    }
}
