//! Turns the `edge` and `condEdge` calls of a builder (TypeScript) workflow into dependencies
//! between its actions.

use std::collections::{BTreeSet, HashSet};

use agac_base::diagnostic::{Code, Finding, Span, SpannedText, unknown_name_hint};
use indexmap::IndexMap;

use super::import::{BuilderCall, EdgeEnd, locate_argument};
use crate::config::action::ActionConfig;
use crate::plan::{BuilderCallback, CondEdge};

/// The steps and edges of one graph. Actions are identified by their index in the action list.
#[derive(Default)]
pub(super) struct BuilderEdges {
    ports_by_name: IndexMap<String, EdgePorts>,
    /// All the actions of the graph and of its subgraphs.
    members: Vec<usize>,
    /// The actions that an edge leads into.
    with_incoming_edge: HashSet<usize>,
    /// The actions that an edge leads out of.
    with_outgoing_edge: HashSet<usize>,
    /// The actions with an edge to `END`.
    with_edge_to_end: BTreeSet<usize>,
}

/// The actions that a step's or a subgraph's name refers to when it is used in an edge.
#[derive(Clone, Default)]
struct EdgePorts {
    /// The actions that an edge into the name leads to.
    entries: Vec<usize>,
    /// The actions that an edge out of the name starts at.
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

    /// Registers a step, which is several actions if `versions` expands it into copies.
    pub(super) fn add_step(&mut self, name: &str, actions: std::ops::Range<usize>) {
        let indexes: Vec<_> = actions.clone().collect();
        let ports = EdgePorts { entries: indexes.clone(), exits: indexes, is_subgraph: false };
        self.ports_by_name.insert(name.to_owned(), ports);
        self.members.extend(actions);
    }

    /// Registers a subgraph under `prefix`, and each of its steps as `prefix.name`.
    pub(super) fn add_subgraph(&mut self, prefix: &str, child: Self) {
        let members = || child.members.iter().copied();
        let entries = members().filter(|index| !child.with_incoming_edge.contains(index)).collect();
        let exits = members().filter(|index| {
            !child.with_outgoing_edge.contains(index) || child.with_edge_to_end.contains(index)
        });
        let ports = EdgePorts { entries, exits: exits.collect(), is_subgraph: true };
        self.ports_by_name.insert(prefix.to_owned(), ports);
        self.ports_by_name.extend(
            child
                .ports_by_name
                .into_iter()
                .map(|(name, ports)| (format!("{prefix}.{name}"), ports)),
        );
        self.members.extend(child.members);
        self.with_incoming_edge.extend(child.with_incoming_edge);
        self.with_outgoing_edge.extend(child.with_outgoing_edge);
    }

    /// Adds the dependencies that an `edge` or `condEdge` call describes. `callback` maps a step's
    /// name to the function that chooses among the targets of a step's `condEdge`.
    pub(super) fn add_edges(
        &mut self,
        call: &BuilderCall,
        call_span: &Span,
        callback: impl Fn(&str) -> BuilderCallback,
        actions: &mut [ActionConfig],
    ) -> Result<(), Finding> {
        let (from, targets, is_conditional) = match call {
            BuilderCall::Edge { from, to } => (from, std::slice::from_ref(to), false),
            BuilderCall::ConditionalEdge { from, targets } => (from, &targets[..], true),
            BuilderCall::Add { .. } | BuilderCall::Subgraph { .. } => return Ok(()),
        };
        let source = match from {
            EdgeEnd::Name(name) => self.find_ports(name, call_span)?,
            EdgeEnd::Start => EdgePorts::default(),
            EdgeEnd::End => {
                return Err(invalid_flow_error(
                    call_span,
                    "nothing follows `END`",
                    "swap the two ends",
                ));
            }
        };
        let mut actions_by_target = IndexMap::new();
        for target in targets {
            let name = match target {
                EdgeEnd::Name(name) => name,
                EdgeEnd::Start => {
                    return Err(invalid_flow_error(
                        call_span,
                        "nothing leads to `START`",
                        "name a node",
                    ));
                }
                EdgeEnd::End => {
                    self.with_edge_to_end.extend(&source.exits);
                    continue;
                }
            };
            let entries = self.find_ports(name, call_span)?.entries;
            let span = locate_argument(name, call_span).span;
            for &from_index in &source.exits {
                for &to_index in &entries {
                    let dependency = actions[from_index].name.value.clone();
                    let action = &mut actions[to_index];
                    if is_conditional {
                        action.flow.choosing_dependencies.push(dependency.clone());
                    }
                    action.dependencies.push(SpannedText { value: dependency, span: span.clone() });
                    action.flow.has_builder_edges = true;
                    self.with_outgoing_edge.insert(from_index);
                    self.with_incoming_edge.insert(to_index);
                }
            }
            actions_by_target.insert(
                name.clone(),
                entries.iter().map(|&index| actions[index].name.value.clone()).collect(),
            );
        }
        if !is_conditional {
            return Ok(());
        }
        let (name, chooser) = match (from, &source.exits[..]) {
            (EdgeEnd::Name(name), &[chooser]) if !source.is_subgraph => (name, chooser),
            _ => {
                let hint = "add a node there, and put the `condEdge` on that";
                return Err(invalid_flow_error(call_span, "a `condEdge` starts at one node", hint));
            }
        };
        let choice = CondEdge { callback: callback(name), targets: actions_by_target };
        match actions[chooser].flow.choice.replace(choice) {
            Some(_) => {
                let message = format!("`{name}` has a second `condEdge`");
                Err(invalid_flow_error(
                    call_span,
                    &message,
                    "merge the two; one function may pick several targets",
                ))
            }
            None => Ok(()),
        }
    }

    fn find_ports(&self, name: &str, call_span: &Span) -> Result<EdgePorts, Finding> {
        self.ports_by_name.get(name).cloned().ok_or_else(|| {
            let hint =
                unknown_name_hint(name, self.ports_by_name.keys().map(String::as_str), "`add` it");
            Code::UnknownAction
                .error_at(
                    &locate_argument(name, call_span).span,
                    format!("there is no node `{name}`"),
                )
                .with_hint(hint)
        })
    }
}

fn invalid_flow_error(span: &Span, message: &str, hint: &str) -> Finding {
    Code::InvalidFlow.error_at(span, message).with_hint_text(hint)
}
