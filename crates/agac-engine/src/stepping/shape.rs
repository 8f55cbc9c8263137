//! The shape of a workflow's graph: its actions and edges, without their code or prompts. A stepped
//! run stores the shape that it began with, and refuses to go on once that has changed.

use std::collections::BTreeSet;

use agac_base::diagnostic::quoted_list;
use agac_workflow::plan::{ActionWork, Plan};
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct GraphShape {
    /// The names of the actions, level by level.
    pub layers: Vec<Vec<String>>,
    pub edges: Vec<GraphShapeEdge>,
    /// The actions that work once for the whole run.
    #[serde(rename = "run_level")]
    pub(crate) run_level_actions: BTreeSet<String>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GraphShapeEdge {
    pub from: String,
    pub to: String,
    /// Whether a route or a `condEdge` decides if this edge is followed.
    pub(crate) conditional: bool,
}

impl GraphShape {
    pub fn from_plan(plan: &Plan) -> Self {
        let mut shape = Self::default();
        for level in plan.levels() {
            shape.layers.push(level.iter().map(|action| action.name.clone()).collect());
        }
        for action in &plan.actions {
            for &need in &action.needs {
                let source = &plan.actions[need];
                let is_routed =
                    matches!(source.work, ActionWork::Route(_)) && action.starts_case_or_round();
                shape.edges.push(GraphShapeEdge {
                    from: source.name.clone(),
                    to: action.name.clone(),
                    conditional: is_routed || action.cond_edge_sources.contains(&source.id),
                });
            }
            if action.is_run_level() {
                shape.run_level_actions.insert(action.name.clone());
            }
        }
        shape
    }

    /// Says in words how `current` differs from this shape. The list is empty if they are equal.
    pub(super) fn differences(&self, current: &Self) -> Vec<String> {
        let old_actions = self.action_names();
        let new_actions = current.action_names();
        let old_edges = self.edge_labels();
        let new_edges = current.edge_labels();
        // On sets, `-` is the difference, `&` the intersection and `^` the symmetric difference.
        let kept_actions = &old_actions & &new_actions;
        let changed_granularity = &self.run_level_actions ^ &current.run_level_actions;
        let changes = [
            ("new actions", &new_actions - &old_actions),
            ("removed actions", &old_actions - &new_actions),
            ("new edges", &new_edges - &old_edges),
            ("removed edges", &old_edges - &new_edges),
            ("another granularity for", &changed_granularity & &kept_actions),
        ];
        changes
            .iter()
            .filter(|(_, names)| !names.is_empty())
            .map(|(label, names)| {
                format!("{label} {}", quoted_list(names.iter().map(String::as_str)))
            })
            .collect()
    }

    fn action_names(&self) -> BTreeSet<String> {
        self.layers.iter().flatten().cloned().collect()
    }

    fn edge_labels(&self) -> BTreeSet<String> {
        let label = |edge: &GraphShapeEdge| {
            let arrow = if edge.conditional { "-?->" } else { "->" };
            format!("{} {arrow} {}", edge.from, edge.to)
        };
        self.edges.iter().map(label).collect()
    }
}
