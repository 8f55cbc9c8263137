//! Joins branches by record path, never by position or by finishing time.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::family::{Entry, Gone};
use super::{Failure, Input, Node, Record, RecordPath, Row, State};

/// What the branches above make of one record.
#[derive(Debug)]
pub(crate) enum Arrival {
    Ready(Arc<Input>),
    /// A branch failed it.
    Blocked(Arc<Input>, String),
    /// No record of another branch belongs with it.
    Unmatched(Arc<Input>, Box<Failure>),
    Gone(RecordPath, Gone),
    Waiting(RecordPath),
}

impl Arrival {
    pub(crate) fn ready(&self) -> Option<&Arc<Input>> {
        match self {
            Self::Ready(input) => Some(input),
            _ => None,
        }
    }

    pub(crate) fn path(&self) -> &RecordPath {
        match self {
            Self::Ready(input) | Self::Blocked(input, _) | Self::Unmatched(input, _) => {
                &input.identity.path
            }
            Self::Gone(path, _) | Self::Waiting(path) => path,
        }
    }

    pub(crate) fn rank(&self) -> Option<u64> {
        self.input()?.rank()
    }

    pub(crate) fn input(&self) -> Option<&Arc<Input>> {
        match self {
            Self::Ready(input) | Self::Blocked(input, _) | Self::Unmatched(input, _) => Some(input),
            Self::Gone(..) | Self::Waiting(_) => None,
        }
    }
}

/// Entries of several branches that belong together: each one's path starts the longest.
#[derive(Clone)]
struct Group<'a> {
    path: &'a RecordPath,
    members: Vec<&'a Entry>,
    unmatched: bool,
}

impl<'a> Group<'a> {
    fn of(entry: &'a Entry) -> Self {
        Self { path: entry.path(), members: vec![entry], unmatched: false }
    }

    fn with(&self, entry: &'a Entry) -> Self {
        let mut group = self.clone();
        group.path = std::cmp::max_by_key(self.path, entry.path(), |path| path.as_str().len());
        group.members.push(entry);
        group
    }
}

pub(super) fn arrivals(row: &Arc<Row>, node: &Node, branches: &[&[Entry]]) -> Vec<Arrival> {
    if branches.is_empty() {
        return vec![match node.feed {
            Some(feed) if row.feeds >> feed & 1 == 0 => {
                Arrival::Gone(RecordPath::row(), Gone::OtherFeed)
            }
            _ => Arrival::Ready(Arc::new(Input::of_row(row))),
        }];
    }
    if !node.picks {
        return join(row, node, branches);
    }
    let gathered: Vec<_> = branches.iter().map(|branch| gather_elsewhere(branch)).collect();
    let mut arrivals = join(row, node, &gathered.iter().map(Vec::as_slice).collect::<Vec<_>>());
    // A record meets each piece that another branch made of it and then turned away.
    let mut seen = HashSet::new();
    arrivals.retain(|it| it.input().is_none_or(|input| seen.insert(input.identity.path.clone())));
    arrivals
}

fn join(row: &Arc<Row>, node: &Node, branches: &[&[Entry]]) -> Vec<Arrival> {
    let groups = branches[0].iter().map(Group::of).collect();
    let groups = branches[1..].iter().fold(groups, |groups, branch| pair(groups, branch));
    groups.into_iter().map(|group| arrival(row, node, &group)).collect()
}

/// Puts pieces that all went elsewhere together again, so that the way in which a branch split a
/// record that it never took has no bearing on the branch that took it.
fn gather_elsewhere(branch: &[Entry]) -> Vec<Entry> {
    let left = |entry: &Entry| matches!(entry, Entry::Gone(_, Gone::Elsewhere));
    let stayed = branch.iter().filter(|entry| !left(entry));
    let needed: HashSet<_> = stayed.flat_map(|entry| entry.path().ancestors()).collect();
    let mut gathered = HashSet::new();
    let gather = |entry| match Entry::path(entry).ancestors().find(|path| !needed.contains(path)) {
        Some(whole) => gathered.insert(whole).then(|| Entry::Gone(whole.into(), Gone::Elsewhere)),
        None => Some(entry.clone()),
    };
    branch.iter().filter_map(gather).collect()
}

/// Pairs each group with the entry that it was split from, or with those that were split from it.
fn pair<'a>(groups: Vec<Group<'a>>, branch: &'a [Entry]) -> Vec<Group<'a>> {
    let mut at = HashMap::with_capacity(branch.len());
    let mut below: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, entry) in branch.iter().enumerate() {
        at.insert(entry.path().as_str(), index);
        entry.path().ancestors().for_each(|path| below.entry(path).or_default().push(index));
    }
    let mut paired = Vec::with_capacity(groups.len());
    let mut aggregates = HashSet::new();
    for group in groups {
        let path = group.path.as_str();
        let above = group.path.ancestors().chain([path]).find_map(|path| at.get(path));
        let partners = above.map(std::slice::from_ref).or(below.get(path).map(Vec::as_slice));
        if group.path.is_aggregate() {
            aggregates.extend(partners.into_iter().flatten().copied());
        }
        match partners {
            Some(partners) => paired.extend(partners.iter().map(|&i| group.with(&branch[i]))),
            None => paired.push(Group { unmatched: true, ..group }),
        }
    }
    // Only an aggregate can lie outside all that the other branches cover.
    let left = branch
        .iter()
        .enumerate()
        .filter(|(index, entry)| entry.path().is_aggregate() && !aggregates.contains(index));
    paired.extend(left.map(|(_, entry)| Group { unmatched: true, ..Group::of(entry) }));
    paired
}

fn arrival(row: &Arc<Row>, node: &Node, group: &Group) -> Arrival {
    let mut parents = Vec::with_capacity(group.members.len());
    let (mut waiting, mut gone) = (false, Vec::new());
    for member in &group.members {
        match member {
            Entry::Gone(_, why) => gone.push(*why),
            Entry::Waiting(_) => waiting = true,
            Entry::Record(record) => parents.push(record.clone()),
        }
    }
    let ends = |why: &Gone| match why {
        Gone::Elsewhere => !node.picks,
        Gone::Filtered | Gone::OverLimit => true,
        Gone::OtherFeed => false,
    };
    let nothing_came = parents.is_empty() && !waiting;
    let ended = gone.iter().copied().filter(ends).min();
    if let Some(why) = ended.or(gone.iter().copied().min().filter(|_| nothing_came)) {
        return Arrival::Gone(group.path.clone(), why);
    }
    if waiting {
        return Arrival::Waiting(group.path.clone());
    }
    let blocked = parents.iter().find_map(|parent| blocks(parent));
    let input = Arc::new(Input::of_parents(row, parents));
    match (blocked, mismatch(group, &gone).filter(|_| !node.picks || node.gathers)) {
        (Some(reason), _) => Arrival::Blocked(input, reason),
        (None, Some(failure)) => Arrival::Unmatched(input, failure.into()),
        (None, None) => Arrival::Ready(input),
    }
}

/// Why the branches' records do not belong together.
fn mismatch(group: &Group, gone: &[Gone]) -> Option<Failure> {
    let (cause, hint) = if gone.contains(&Gone::OtherFeed) {
        (
            "its branches start from different rows, so they cannot be joined",
            "give their first actions the same input and the same `chunk_config`",
        )
    } else if !group.unmatched {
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
    Some(Failure::new(cause).hint(hint))
}

fn blocks(record: &Record) -> Option<String> {
    match &record.state {
        State::Failed(_) => Some(format!("failed at {}", record.node.name)),
        State::Unprocessed { reason } => Some(reason.clone()),
        State::Processed(_) | State::Skipped { .. } => None,
    }
}
