//! A record as it enters an action, and as it leaves.

use std::sync::{Arc, OnceLock};

use serde_json::{Map, Value};
use uuid::Uuid;

use super::ancestry::Ancestry;
use super::identity::Identity;
use super::{DifferingFields, Failure, NO_ROW, Node, Outdated, Output, RecordPath, Row, Task};
use crate::digest::{Digest, Hasher};

/// A record on its way into an action.
#[derive(Debug)]
pub(crate) struct Input {
    pub(crate) row: Arc<Row>,
    pub(crate) identity: Identity,
    /// One record from each joined branch.
    pub(crate) parents: Vec<Arc<Record>>,
    pub(super) ancestry: Ancestry,
    /// Covers the whole content.
    pub(crate) digest: Digest,
    /// Below a row that a file tool made from several records, the content that they agree on.
    agreed: OnceLock<Option<Box<Map<String, Value>>>>,
}

impl Input {
    pub(super) fn of_row(row: &Arc<Row>) -> Self {
        Self {
            identity: Identity { path: RecordPath::row(), guid: row.guid, parent: None },
            digest: row.digest,
            row: row.clone(),
            parents: Vec::new(),
            ancestry: Ancestry::default(),
            agreed: OnceLock::new(),
        }
    }

    /// What an action is given when it works for the whole run.
    pub(crate) fn of_run() -> Self {
        Self::of_row(&Arc::new(Row {
            id: NO_ROW,
            position: 0,
            guid: Uuid::nil(),
            repeat_of: None,
            file: "".into(),
            file_index: 0,
            data: Value::Object(Default::default()).into(),
            feeds: 0,
            carried: None,
            gaps: Default::default(),
            digest: Digest::default(),
        }))
    }

    /// Unites `parents`, under the identity of the one that was split furthest.
    pub(super) fn of_parents(row: &Arc<Row>, parents: Vec<Arc<Record>>) -> Self {
        let Some(deepest) = parents.iter().max_by_key(|parent| parent.identity.path.as_str().len())
        else {
            return Self::of_row(row);
        };
        let ancestry = Ancestry::of(&parents);
        // Sorted, so that the order of `dependencies` does not matter.
        let mut digests: Vec<_> = parents.iter().map(|parent| parent.digest.0).collect();
        digests.sort_unstable();
        let digest = Hasher::new().part(digests.as_flattened()).finish();
        Self {
            row: row.clone(),
            identity: deepest.identity.clone(),
            parents,
            ancestry,
            digest,
            agreed: OnceLock::new(),
        }
    }

    /// `source`, or an ancestor's output, which is null if that action skipped the record.
    pub(crate) fn namespace(&self, name: &str) -> Option<&Value> {
        let whole = self.whole_namespace(name)?;
        Some(self.agreed().and_then(|agreed| agreed.get(name)).unwrap_or(whole))
    }

    fn whole_namespace(&self, name: &str) -> Option<&Value> {
        if name == "source" {
            return Some(self.row.data.value());
        }
        // Most actions read their parents, which takes no search.
        let mut above = self.parents.iter().chain(self.nearest_ancestors());
        above.find(|record| record.node.name == name).map(|record| record.value())
    }

    fn agreed(&self) -> Option<&Map<String, Value>> {
        let build = || {
            if !self.ancestry.has_differing {
                return None;
            }
            let mut content = owned(self.whole_content());
            for record in self.ancestors() {
                record.differing.remove_from(&mut content);
            }
            Some(Box::new(content))
        };
        self.agreed.get_or_init(build).as_deref()
    }

    /// The file tool above whose row lacks this field because its records differ in it.
    pub(crate) fn dropped_by(&self, namespace: &str, path: &[String]) -> Option<&str> {
        self.agreed()?;
        let field = format!("{namespace}.{}", path.join("."));
        let record = self.ancestors().into_iter().find(|record| record.differing.covers(&field))?;
        Some(&record.node.name)
    }

    /// Whether a file tool above chose to return no row for it, which is no failure.
    pub(crate) fn is_left_out(&self) -> bool {
        self.ancestry.is_left_out
    }

    /// What its row brings from another workflow.
    pub(crate) fn carried(&self) -> impl Iterator<Item = (&str, &Value)> {
        let carried = self.row.carried.as_ref().and_then(|data| data.value().as_object());
        carried.into_iter().flatten().map(|(name, value)| (name.as_str(), value))
    }

    /// Its place in what the last file tool above returned for its file.
    pub(crate) fn rank(&self) -> Option<u64> {
        self.ancestry.rank.map(|(_, rank)| rank)
    }

    /// Its id, and those of the records that it was split from. Some come more than once.
    pub(crate) fn guids(&self) -> impl Iterator<Item = Uuid> {
        let above = if self.ancestry.has_other_guid { self.ancestors() } else { Vec::new() };
        [self.row.guid].into_iter().chain(above.into_iter().map(|record| record.identity.guid))
    }

    /// Whether any result above it is outdated.
    pub(crate) fn is_outdated(&self) -> bool {
        self.row.waits_upstream() || self.ancestry.is_outdated
    }

    /// Whether this is the record `guid`, or was split from it.
    pub(crate) fn stems_from(&self, guid: Uuid) -> bool {
        self.guids().any(|own| own == guid)
    }

    /// Every namespace, in order.
    pub(crate) fn content(&self) -> impl Iterator<Item = (&str, &Value)> {
        let agreed = self.agreed();
        self.whole_content().map(move |(name, whole)| {
            (name, agreed.and_then(|agreed| agreed.get(name)).unwrap_or(whole))
        })
    }

    fn whole_content(&self) -> impl Iterator<Item = (&str, &Value)> {
        let above =
            self.ancestors().into_iter().map(|record| (record.node.name.as_str(), record.value()));
        let carried = self.carried().filter(|(name, _)| self.whole_namespace(name).is_none());
        [("source", self.row.data.value())].into_iter().chain(carried).chain(above)
    }
}

fn owned<'a>(content: impl Iterator<Item = (&'a str, &'a Value)>) -> Map<String, Value> {
    content.map(|(name, value)| (name.to_owned(), value.clone())).collect()
}

#[derive(Clone, Debug)]
pub(crate) enum State {
    Processed(Output),
    Skipped {
        reason: String,
    },
    Failed(Box<Failure>),
    /// It failed further up, or a file tool left it out or holds it back.
    Unprocessed {
        reason: String,
    },
}

impl State {
    pub(crate) fn name(&self) -> &'static str {
        match self {
            Self::Processed(_) => "processed",
            Self::Skipped { .. } => "guard_skipped",
            Self::Failed(failure) if failure.exhausted => "exhausted",
            Self::Failed(_) => "failed",
            Self::Unprocessed { .. } => "cascade_skipped",
        }
    }

    /// Whether later actions work on it.
    pub(crate) fn goes_on(&self) -> bool {
        matches!(self, Self::Processed(_) | Self::Skipped { .. })
    }

    pub(crate) fn reason(&self) -> Option<String> {
        match self {
            Self::Processed(_) => None,
            Self::Skipped { reason } | Self::Unprocessed { reason } => Some(reason.clone()),
            Self::Failed(failure) => Some(failure.reason()),
        }
    }
}

/// A record as one action left it.
#[derive(Debug)]
pub(crate) struct Record {
    pub(crate) node: Arc<Node>,
    pub(crate) input: Arc<Input>,
    pub(crate) identity: Identity,
    pub(crate) state: State,
    /// `None` where the state follows from the branches above, with no work done.
    pub(crate) task: Option<Arc<Task>>,
    digest: Digest,
    /// The earlier fields that it does not hand on, if a file tool made it from several records.
    pub(super) differing: DifferingFields,
    /// The earlier namespaces without those fields.
    agreed: OnceLock<Box<Map<String, Value>>>,
}

impl Record {
    pub(super) fn new(
        node: &Arc<Node>,
        input: &Arc<Input>,
        identity: Identity,
        state: State,
        task: Option<&Arc<Task>>,
    ) -> Arc<Self> {
        Self::build(node, input, identity, state, task, DifferingFields::default())
    }

    /// The record for one of a task's outputs.
    pub(super) fn of_output(
        node: &Arc<Node>,
        input: &Arc<Input>,
        identity: Identity,
        output: &Output,
        task: Option<&Arc<Task>>,
    ) -> Arc<Self> {
        let state = match task.and_then(|task| task.notes.held_back.as_ref()) {
            Some(reason) if output.is_combined() => State::Unprocessed { reason: reason.clone() },
            _ => State::Processed(output.clone()),
        };
        Self::build(node, input, identity, state, task, output.differing.clone())
    }

    fn build(
        node: &Arc<Node>,
        input: &Arc<Input>,
        identity: Identity,
        state: State,
        task: Option<&Arc<Task>>,
        differing: DifferingFields,
    ) -> Arc<Self> {
        let mut hasher = Hasher::new();
        hasher.part(input.digest).part(&node.name).part(identity.guid);
        if !differing.is_empty() {
            hasher.part(serde_json::to_vec(&differing).unwrap_or_default());
        }
        let digest = match &state {
            State::Processed(output) => hasher.part(output.data.text()),
            other => hasher.part(other.name()),
        }
        .finish();
        Arc::new(Self {
            node: node.clone(),
            input: input.clone(),
            identity,
            state,
            task: task.cloned(),
            digest,
            differing,
            agreed: OnceLock::new(),
        })
    }

    pub(crate) fn output(&self) -> Option<&Output> {
        match &self.state {
            State::Processed(output) => Some(output),
            _ => None,
        }
    }

    pub(crate) fn outdated(&self) -> Option<Outdated> {
        let own = self.task.as_ref().and_then(|task| task.outdated);
        own.or_else(|| self.input.is_outdated().then_some(Outdated::Input))
    }

    /// The state that readers are shown, with the reason for any but `processed`.
    pub(crate) fn shown_state(&self) -> (&'static str, Option<String>) {
        match self.outdated() {
            Some(outdated) => ("outdated", Some(outdated.reason().to_owned())),
            None => (self.state.name(), self.state.reason()),
        }
    }

    /// The action at which it failed, here or above, and the failure.
    pub(crate) fn failure(&self) -> Option<(&str, &Failure)> {
        let mut records = self.input.ancestors().into_iter().map(AsRef::as_ref).chain([self]);
        records.find_map(|record| match &record.state {
            State::Failed(failure) => Some((record.node.name.as_str(), failure.as_ref())),
            _ => None,
        })
    }

    /// Its own namespace.
    pub(crate) fn value(&self) -> &Value {
        self.output().map_or(&Value::Null, |output| output.data.value())
    }

    /// Every namespace, ending with its own. The row of a group has the id of the first record that
    /// it names, and shows all of that record's fields.
    pub(crate) fn content(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.namespaces(self.identity.path.is_aggregate())
    }

    /// One namespace of [`Self::content`].
    pub(crate) fn namespace(&self, name: &str) -> Option<&Value> {
        if name == self.node.name {
            return Some(self.value());
        }
        let above = self.input.namespace(name).filter(|_| self.differing.is_empty());
        above.or_else(|| self.content().find(|(own, _)| *own == name).map(|(_, value)| value))
    }

    /// As [`Self::content`], but as the actions below see it.
    pub(crate) fn content_below(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.namespaces(true)
    }

    fn namespaces(&self, only_agreed: bool) -> impl Iterator<Item = (&str, &Value)> {
        let agreed = (only_agreed && !self.differing.is_empty()).then(|| {
            self.agreed.get_or_init(|| {
                let mut content = owned(self.input.content());
                self.differing.remove_from(&mut content);
                Box::new(content)
            })
        });
        let own_name = self.node.name.as_str();
        self.input
            .content()
            .filter(move |(name, _)| *name != own_name)
            .map(move |(name, whole)| {
                (name, agreed.and_then(|agreed| agreed.get(name)).unwrap_or(whole))
            })
            .chain([(own_name, self.value())])
    }

    /// Sorts the records of one file. Those that a file tool did not return come last.
    pub(crate) fn rank(&self) -> u64 {
        self.output().and_then(|output| output.rank).or(self.input.rank()).unwrap_or(u64::MAX)
    }

    pub(crate) fn stems_from(&self, guid: Uuid) -> bool {
        self.identity.guid == guid || self.input.stems_from(guid)
    }

    pub(crate) fn target_id(&self) -> Uuid {
        self.identity.target_id(&self.node.name)
    }
}
