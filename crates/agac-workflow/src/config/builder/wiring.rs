//! The names of one builder workflow, and the edges between them.

use std::collections::{BTreeSet, HashSet};

use indexmap::IndexMap;

use super::invalid_flow_error;
use super::sketch::{BuilderCall, EdgeEnd, locate_argument};
use crate::config::action::ActionConfig;
use crate::plan::{BuilderCallback, CondEdge};
use agac_base::diagnostic::{Code, Finding, Span, SpannedText, unknown_name_hint};

/// Actions go by their index in the roster.
#[derive(Default)]
pub(super) struct BuilderEdges {
    ports_by_name: IndexMap<String, EdgePorts>,
    members: Vec<usize>,
    /// Those that an edge leads into, and out of.
    with_incoming_edge: HashSet<usize>,
    with_outgoing_edge: HashSet<usize>,
    /// Those with an edge to `END`.
    with_edge_to_end: BTreeSet<usize>,
}

/// Where an edge into a name leads, and where one out of it starts.
#[derive(Clone, Default)]
struct EdgePorts {
    entries: Vec<usize>,
    exits: Vec<usize>,
    is_subgraph: bool,
}

impl BuilderEdges {
    pub(super) fn check_name_is_free(&self, name: &SpannedText) -> Result<(), Finding> {
        if !self.ports_by_name.contains_key(&name.value) {
            return Ok(());
        }
        let message = format!("another node or subgraph is also named `{}`", name.value);
        Err(Code::InvalidName.error_at(&name.span, message).with_hint_text("rename one"))
    }

    /// An action with versions is several.
    pub(super) fn add_step(&mut self, name: &str, actions: std::ops::Range<usize>) {
        let (entries, exits) = (actions.clone().collect(), actions.clone().collect());
        self.ports_by_name
            .insert(name.to_owned(), EdgePorts { entries, exits, is_subgraph: false });
        self.members.extend(actions);
    }

    pub(super) fn add_subgraph(&mut self, prefix: &str, child: Self) {
        let members = || child.members.iter().copied();
        let entries = members().filter(|it| !child.with_incoming_edge.contains(it)).collect();
        let exits = members().filter(|it| {
            !child.with_outgoing_edge.contains(it) || child.with_edge_to_end.contains(it)
        });
        let whole = EdgePorts { entries, exits: exits.collect(), is_subgraph: true };
        self.ports_by_name.insert(prefix.to_owned(), whole);
        self.ports_by_name.extend(
            child.ports_by_name.into_iter().map(|(name, it)| (format!("{prefix}.{name}"), it)),
        );
        self.members.extend(child.members);
        self.with_incoming_edge.extend(child.with_incoming_edge);
        self.with_outgoing_edge.extend(child.with_outgoing_edge);
    }

    pub(super) fn add_edges(
        &mut self,
        call: &BuilderCall,
        at: &Span,
        callback: impl Fn(&str) -> BuilderCallback,
        actions: &mut [ActionConfig],
    ) -> Result<(), Finding> {
        let (from, targets, is_choice) = match call {
            BuilderCall::Edge { from, to } => (from, std::slice::from_ref(to), false),
            BuilderCall::ConditionalEdge { from, targets } => (from, &targets[..], true),
            BuilderCall::Add { .. } | BuilderCall::Subgraph { .. } => return Ok(()),
        };
        let source = match from {
            EdgeEnd::Name(name) => self.find_ports(name, at)?,
            EdgeEnd::Start => EdgePorts::default(),
            EdgeEnd::End => {
                return Err(invalid_flow_error(at, "nothing follows `END`", "swap the two ends"));
            }
        };
        let mut picks = IndexMap::new();
        for target in targets {
            let name = match target {
                EdgeEnd::Name(name) => name,
                EdgeEnd::Start => {
                    return Err(invalid_flow_error(at, "nothing leads to `START`", "name a node"));
                }
                EdgeEnd::End => {
                    self.with_edge_to_end.extend(&source.exits);
                    continue;
                }
            };
            let (entries, span) =
                (self.find_ports(name, at)?.entries, locate_argument(name, at).span);
            for (&before, &after) in
                source.exits.iter().flat_map(|a| entries.iter().map(move |b| (a, b)))
            {
                let need = actions[before].name.value.clone();
                actions[after].flow.choosing_dependencies.extend(is_choice.then(|| need.clone()));
                actions[after].dependencies.push(SpannedText { value: need, span: span.clone() });
                actions[after].flow.has_builder_edges = true;
                self.with_outgoing_edge.insert(before);
                self.with_incoming_edge.insert(after);
            }
            picks.insert(
                name.clone(),
                entries.iter().map(|&it| actions[it].name.value.clone()).collect(),
            );
        }
        if !is_choice {
            return Ok(());
        }
        let (EdgeEnd::Name(name), &[chooser], false) =
            (from, &source.exits[..], source.is_subgraph)
        else {
            let hint = "add a node there, and put the `condEdge` on that";
            return Err(invalid_flow_error(at, "a `condEdge` starts at one node", hint));
        };
        let choice = CondEdge { callback: callback(name), targets: picks };
        match actions[chooser].flow.choice.replace(choice) {
            Some(_) => {
                let message = format!("`{name}` has a second `condEdge`");
                Err(invalid_flow_error(
                    at,
                    &message,
                    "merge the two; one function may pick several targets",
                ))
            }
            None => Ok(()),
        }
    }

    fn find_ports(&self, name: &str, at: &Span) -> Result<EdgePorts, Finding> {
        self.ports_by_name.get(name).cloned().ok_or_else(|| {
            let hint =
                unknown_name_hint(name, self.ports_by_name.keys().map(String::as_str), "`add` it");
            Code::UnknownAction
                .error_at(&locate_argument(name, at).span, format!("there is no node `{name}`"))
                .with_hint(hint)
        })
    }
}
