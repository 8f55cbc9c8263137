//! A workflow's graph with no code: what a run that is under way cannot have changed.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use agac_base::diagnostic::quoted_list;
use agac_workflow::plan::{ActionWork, Plan};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct GraphShape {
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
    /// A route or a `condEdge` decides whether it is taken.
    pub(crate) conditional: bool,
}

impl GraphShape {
    pub fn from_plan(plan: &Plan) -> Self {
        let layers = plan.levels().map(|level| level.iter().map(|it| it.name.clone()).collect());
        let edges = plan.actions.iter().flat_map(|action| {
            action.needs.iter().map(|&need| &plan.actions[need]).map(|need| GraphShapeEdge {
                from: need.name.clone(),
                to: action.name.clone(),
                conditional: action.cond_edge_sources.contains(&need.id)
                    || matches!(need.work, ActionWork::Route(_)) && action.starts_case_or_round(),
            })
        });
        let run_level =
            plan.actions.iter().filter(|it| it.is_run_level()).map(|it| it.name.clone());
        Self {
            layers: layers.collect(),
            edges: edges.collect(),
            run_level_actions: run_level.collect(),
        }
    }

    /// How `now` differs from it, in words. Empty if it does not.
    pub(super) fn differences(&self, now: &Self) -> Vec<String> {
        let nodes = |it: &Self| it.layers.iter().flatten().cloned().collect::<BTreeSet<_>>();
        let edges = |it: &Self| -> BTreeSet<_> {
            let arrow = |edge: &GraphShapeEdge| if edge.conditional { "-?->" } else { "->" };
            it.edges
                .iter()
                .map(|edge| format!("{} {} {}", edge.from, arrow(edge), edge.to))
                .collect()
        };
        let kept = &nodes(self) & &nodes(now);
        let changes = [
            ("new actions", &nodes(now) - &nodes(self)),
            ("removed actions", &nodes(self) - &nodes(now)),
            ("new edges", &edges(now) - &edges(self)),
            ("removed edges", &edges(self) - &edges(now)),
            (
                "another granularity for",
                &(&self.run_level_actions ^ &now.run_level_actions) & &kept,
            ),
        ];
        (changes.iter().filter(|(_, names)| !names.is_empty()))
            .map(|(what, names)| {
                format!("{what} {}", quoted_list(names.iter().map(String::as_str)))
            })
            .collect()
    }
}
