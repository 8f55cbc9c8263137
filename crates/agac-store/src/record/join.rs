//! Works out which records of one input row reach an action, by joining the branches that it
//! depends on.
//!
//! Records are matched by their paths, never by position or by finishing time. A piece of a split
//! record goes with the record that it was split from.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::path_entry::{ExclusionReason, PathEntry};
use super::{ActionInput, ActionNode, InputRow, Record, RecordFailure, RecordPath, RecordState};

/// The result of joining an action's branches for one record.
#[derive(Debug)]
pub enum JoinResult {
    /// The action may work on the record.
    Ready(Arc<ActionInput>),
    /// A branch failed the record, for the given reason.
    Blocked(Arc<ActionInput>, String),
    /// No record of another branch belongs with the record.
    Unmatched(Arc<ActionInput>, Box<RecordFailure>),
    /// No record at this path reaches the action.
    Excluded(RecordPath, ExclusionReason),
    /// A branch has no result for this path yet.
    Waiting(RecordPath),
    /// The record would reach the action, but only a `take` needs that, and it has enough.
    NotNeeded(RecordPath),
}

impl JoinResult {
    pub fn ready_input(&self) -> Option<&Arc<ActionInput>> {
        match self {
            Self::Ready(input) => Some(input),
            _ => None,
        }
    }

    pub fn path(&self) -> &RecordPath {
        match self {
            Self::Ready(input) | Self::Blocked(input, _) | Self::Unmatched(input, _) => {
                &input.identity.path
            }
            Self::Excluded(path, _) | Self::Waiting(path) | Self::NotNeeded(path) => path,
        }
    }

    pub fn rank(&self) -> Option<u64> {
        self.input()?.rank()
    }

    pub fn input(&self) -> Option<&Arc<ActionInput>> {
        match self {
            Self::Ready(input) | Self::Blocked(input, _) | Self::Unmatched(input, _) => Some(input),
            Self::Excluded(..) | Self::Waiting(_) | Self::NotNeeded(_) => None,
        }
    }

    /// Whether the record has yet to get a current result from every action above.
    pub fn is_unsettled(&self) -> bool {
        matches!(self, Self::Waiting(_)) || self.input().is_some_and(|input| input.is_outdated())
    }

    /// Whether a limit on records or files ended the record above.
    pub fn is_over_limit(&self) -> bool {
        matches!(self, Self::Excluded(_, ExclusionReason::OverLimit))
    }

    /// Whether the record ended above, by a guard's or a route's choice.
    pub fn is_filtered_or_routed_away(&self) -> bool {
        matches!(self, Self::Excluded(_, ExclusionReason::Filtered | ExclusionReason::OtherBranch))
    }

    /// Returns what this becomes in a row that a `take` does not need.
    pub(super) fn into_not_needed(self) -> Self {
        match self {
            Self::Excluded(_, reason) if reason != ExclusionReason::NotNeeded => self,
            _ => Self::NotNeeded(self.path().clone()),
        }
    }
}

/// Entries of several branches that belong together, because each one's path is a prefix of the
/// longest.
#[derive(Clone)]
struct JoinGroup<'a> {
    path: &'a RecordPath,
    members: Vec<&'a PathEntry>,
    is_unmatched: bool,
}

impl<'a> JoinGroup<'a> {
    fn from_entry(entry: &'a PathEntry) -> Self {
        Self { path: entry.path(), members: vec![entry], is_unmatched: false }
    }

    fn with_entry(&self, entry: &'a PathEntry) -> Self {
        let mut group = self.clone();
        group.path = std::cmp::max_by_key(self.path, entry.path(), |path| path.as_str().len());
        group.members.push(entry);
        group
    }
}

/// Returns what reaches an action with `group_by` in the row of one of its groups.
pub(super) fn group_result(row: &Arc<InputRow>) -> JoinResult {
    if row.is_placeholder() {
        return JoinResult::Waiting(RecordPath::root());
    }
    JoinResult::Ready(Arc::new(ActionInput::from_row(row)))
}

/// Joins the entries of `node`'s branches. A first action, which has none, is given the row itself.
pub(super) fn join_results(
    row: &Arc<InputRow>,
    node: &ActionNode,
    branches: &[&[PathEntry]],
) -> Vec<JoinResult> {
    if branches.is_empty() {
        return vec![match node.input_source {
            Some(source) if row.source_mask >> source & 1 == 0 => {
                JoinResult::Excluded(RecordPath::root(), ExclusionReason::OtherSource)
            }
            _ => JoinResult::Ready(Arc::new(ActionInput::from_row(row))),
        }];
    }
    if !node.accepts_any_branch {
        return join_branches(row, node, branches);
    }
    let merged_branches: Vec<_> =
        branches.iter().map(|branch| merge_unrouted_pieces(branch)).collect();
    let mut join_results =
        join_branches(row, node, &merged_branches.iter().map(Vec::as_slice).collect::<Vec<_>>());
    // A record is paired with each piece that another branch split from it and then sent elsewhere,
    // but must reach the action only once.
    let mut seen = HashSet::new();
    join_results.retain(|result| {
        result.input().is_none_or(|input| seen.insert(input.identity.path.clone()))
    });
    join_results
}

fn join_branches(
    row: &Arc<InputRow>,
    node: &ActionNode,
    branches: &[&[PathEntry]],
) -> Vec<JoinResult> {
    let groups = branches[0].iter().map(JoinGroup::from_entry).collect();
    let groups =
        branches[1..].iter().fold(groups, |groups, branch| pair_with_branch(groups, branch));
    groups.into_iter().map(|group| resolve_group(row, node, &group)).collect()
}

/// If all the pieces of a split record were routed to another branch, replaces them with one entry
/// for the whole record. The split in this branch then does not affect the branch that the record
/// took.
fn merge_unrouted_pieces(branch: &[PathEntry]) -> Vec<PathEntry> {
    let went_elsewhere =
        |entry: &PathEntry| matches!(entry, PathEntry::Excluded(_, ExclusionReason::OtherBranch));
    let stayed = branch.iter().filter(|entry| !went_elsewhere(entry));
    let needed: HashSet<_> = stayed.flat_map(|entry| entry.path().ancestors()).collect();
    let mut merged_paths = HashSet::new();
    let mut entries = Vec::new();
    for entry in branch {
        let Some(whole) = entry.path().ancestors().find(|path| !needed.contains(path)) else {
            entries.push(entry.clone());
            continue;
        };
        if merged_paths.insert(whole) {
            entries.push(PathEntry::Excluded(whole.into(), ExclusionReason::OtherBranch));
        }
    }
    entries
}

/// Pairs each group with the entry that it was split from, or with those that were split from it.
fn pair_with_branch<'a>(groups: Vec<JoinGroup<'a>>, branch: &'a [PathEntry]) -> Vec<JoinGroup<'a>> {
    let mut index_by_path = HashMap::with_capacity(branch.len());
    let mut pieces_by_path: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, entry) in branch.iter().enumerate() {
        index_by_path.insert(entry.path().as_str(), index);
        for path in entry.path().ancestors() {
            pieces_by_path.entry(path).or_default().push(index);
        }
    }
    let mut paired = Vec::with_capacity(groups.len());
    let mut paired_aggregates = HashSet::new();
    for group in groups {
        let path = group.path.as_str();
        let above = group.path.ancestors().chain([path]).find_map(|path| index_by_path.get(path));
        let partners =
            above.map(std::slice::from_ref).or(pieces_by_path.get(path).map(Vec::as_slice));
        if group.path.is_aggregate() {
            paired_aggregates.extend(partners.into_iter().flatten().copied());
        }
        match partners {
            Some(partners) => {
                paired.extend(partners.iter().map(|&index| group.with_entry(&branch[index])));
            }
            None => paired.push(JoinGroup { is_unmatched: true, ..group }),
        }
    }
    // Every branch covers all of the row's paths, so only an aggregate (a row that a file tool made
    // from no record in particular) can be left without a partner.
    let unpaired = branch
        .iter()
        .enumerate()
        .filter(|(index, entry)| entry.path().is_aggregate() && !paired_aggregates.contains(index));
    paired.extend(
        unpaired.map(|(_, entry)| JoinGroup { is_unmatched: true, ..JoinGroup::from_entry(entry) }),
    );
    paired
}

/// Decides what the action is given for one group of entries.
fn resolve_group(row: &Arc<InputRow>, node: &ActionNode, group: &JoinGroup) -> JoinResult {
    let mut parents = Vec::with_capacity(group.members.len());
    let mut is_waiting = false;
    let mut exclusions = Vec::new();
    for member in &group.members {
        match member {
            PathEntry::Excluded(_, reason) => exclusions.push(*reason),
            PathEntry::Waiting(_) => is_waiting = true,
            PathEntry::Record(record) => parents.push(record.clone()),
        }
    }
    let ends_record = |reason: &ExclusionReason| match reason {
        ExclusionReason::OtherBranch => !node.accepts_any_branch,
        ExclusionReason::Filtered | ExclusionReason::OverLimit | ExclusionReason::NotNeeded => true,
        ExclusionReason::OtherSource => false,
    };
    let nothing_came = parents.is_empty() && !is_waiting;
    let exclusion = match exclusions.iter().copied().filter(ends_record).min() {
        None if nothing_came => exclusions.iter().copied().min(),
        ending => ending,
    };
    if let Some(reason) = exclusion {
        return JoinResult::Excluded(group.path.clone(), reason);
    }
    if is_waiting {
        return JoinResult::Waiting(group.path.clone());
    }
    let blocked = parents.iter().find_map(|parent| blocking_reason(parent));
    let input = Arc::new(ActionInput::from_parents(row, parents));
    if let Some(reason) = blocked {
        return JoinResult::Blocked(input, reason);
    }
    let must_match = !node.accepts_any_branch || node.gathers_branches;
    if must_match && let Some(failure) = mismatch_failure(group, &exclusions) {
        return JoinResult::Unmatched(input, failure.into());
    }
    JoinResult::Ready(input)
}

/// Returns the failure to report if the branches' records do not belong together.
fn mismatch_failure(group: &JoinGroup, exclusions: &[ExclusionReason]) -> Option<RecordFailure> {
    let (cause, hint) = if exclusions.contains(&ExclusionReason::OtherSource) {
        (
            "its branches start from different rows, so they cannot be joined",
            "give their first actions the same input and the same `chunk_config`",
        )
    } else if !group.is_unmatched {
        return None;
    } else if group.path.is_aggregate() {
        (
            "a file tool made this row from no record in particular, so it cannot be joined",
            "have the tool name the row's inputs with `source_index`, or depend on the tool alone",
        )
    } else {
        (
            "its branches split the record separately, so they cannot be joined",
            "split in one action above both branches, or gather one branch with a file tool",
        )
    };
    Some(RecordFailure::new(cause).hint(hint))
}

/// Returns why later actions cannot work on `record`, if they cannot.
fn blocking_reason(record: &Record) -> Option<String> {
    match &record.state {
        RecordState::Failed(_) => Some(format!("failed at {}", record.node.name)),
        RecordState::Unprocessed { reason } => Some(reason.clone()),
        RecordState::Processed(_) | RecordState::Skipped { .. } => None,
    }
}
