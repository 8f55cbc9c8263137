//! Picks finished work to pay for again.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexSet;
use uuid::Uuid;

use super::Runner;
use crate::event::Event;
use crate::expr::Expr;
use crate::plan::ActionId;
use crate::record::{Course, Family, Graph, Input, Record};
use crate::store::TaskKey;

/// What a run forgets before it starts.
pub(crate) enum Redo {
    Nothing,
    Everything,
    /// All that the marked actions did.
    Actions(Vec<bool>),
    /// What the `redone` actions did for the records that match at one of `actions`.
    Records {
        actions: Vec<ActionId>,
        redone: Vec<bool>,
        narrowing: Narrowing,
    },
}

#[derive(Default)]
pub(crate) struct Narrowing {
    /// Every field in it starts with a namespace.
    pub(crate) condition: Option<Expr>,
    pub(crate) records: Option<HashSet<Uuid>>,
}

impl Narrowing {
    /// The ids under which the matching records came to one of `actions`.
    pub(crate) fn matches(
        &self,
        family: &Family,
        graph: &Graph,
        actions: &[ActionId],
    ) -> IndexSet<Uuid> {
        let mut found = IndexSet::new();
        for node in actions.iter().map(|&id| &graph.nodes[id]) {
            let mut made = family.records(node).peekable();
            for step in family.steps(node) {
                let Some(input) = step.arrival.input() else { continue };
                let own = || made.next_if(|record| Arc::ptr_eq(&record.input, input));
                let own: Vec<_> = std::iter::from_fn(own).collect();
                if step.task.is_some() && self.takes(input, &own) {
                    found.insert(input.identity.guid);
                }
            }
        }
        found
    }

    /// `own` is what the action made of `input`.
    fn takes(&self, input: &Input, own: &[&Arc<Record>]) -> bool {
        let named = self.records.as_ref().is_none_or(|guids| {
            let mut ids = input.guids().chain(own.iter().map(|record| record.identity.guid));
            ids.any(|guid| guids.contains(&guid))
        });
        let Some(condition) = &self.condition else { return named };
        let holds = |record: Option<&Record>| {
            condition.holds(&|name| match record {
                Some(record) if record.node.name == name => Some(record.value()),
                _ => input.namespace(name),
            })
        };
        named && (own.iter().any(|record| holds(Some(record))) || own.is_empty() && holds(None))
    }
}

impl Runner<'_> {
    pub(super) fn forget(&self, redo: &Redo) -> Result<()> {
        let Self { graph, store, .. } = self;
        let marked = |marks: &[bool]| -> Vec<_> {
            graph.nodes.iter().filter(|node| marks[node.id]).collect()
        };
        if !matches!(redo, Redo::Nothing) {
            store.forget_outstanding()?;
        }
        let mut course: Course = store.get()?;
        course.deeds.retain(|name, _| match redo {
            Redo::Everything => false,
            Redo::Actions(marks) => marked(marks).iter().all(|node| node.name != *name),
            Redo::Nothing | Redo::Records { .. } => true,
        });
        store.set(&course)?;
        let (actions, redone, narrowing) = match redo {
            Redo::Nothing => return Ok(()),
            Redo::Everything => return self.abandon_batches().and_then(|()| store.forget_all()),
            Redo::Actions(marks) => {
                return store.forget_actions(marked(marks).iter().map(|node| node.name.as_str()));
            }
            Redo::Records { actions, redone, narrowing } => (actions, marked(redone), narrowing),
        };
        let mut tasks = Vec::new();
        for family in store.replay(graph)? {
            let family = family?;
            let guids = narrowing.matches(&family, graph, actions);
            for node in redone.iter().filter(|_| !guids.is_empty()) {
                let done = family.steps(node).iter();
                let done = done.filter_map(|step| step.arrival.ready().zip(step.task.clone()));
                let done = done.filter(|(input, _)| input.guids().any(|id| guids.contains(&id)));
                tasks.extend(done.map(|(input, task)| (TaskKey::new(node, input), task)));
            }
        }
        if tasks.is_empty() {
            (self.events)(Event::Warning("no stored record matches, so none is redone".into()));
        }
        store.forget(tasks.iter().map(|(key, task)| (key, task.as_ref())))
    }
}
