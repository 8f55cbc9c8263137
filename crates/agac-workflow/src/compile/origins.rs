//! Whose output each namespace holds. A join, a loop and an `upstream` link hand on the output of
//! other actions under a name of their own.

use super::graph::DependencyGraph;
use super::output::DeclaredOutput;
use super::withheld;
use crate::config::{ActionConfig, WorkConfig};

/// An action whose output a namespace may hold.
#[derive(Clone, PartialEq)]
pub(super) struct OutputOrigin {
    pub(super) name: String,
    /// The name that its versions share, and its short names inside a branch.
    other_names: [String; 3],
    /// The ids of its rules whose judges may see more than it does.
    pub(super) rules_with_context: Vec<String>,
}

impl OutputOrigin {
    fn from_action(action: &ActionConfig) -> Self {
        let name = action.name.value.clone();
        let short = name[action.flow.prefix.len()..].to_owned();
        let other_names = [action.prefixed_base_name(), short, action.base_name().to_owned()];
        Self { name, other_names, rules_with_context: withheld::rules_with_context(action) }
    }

    pub(super) fn has_name(&self, name: &str) -> bool {
        self.name == name || self.other_names.iter().any(|other| other == name)
    }
}

/// Gives each output its origins, of which the first is its own action. An output that comes from
/// another workflow keeps those that it has.
pub(super) fn assign_origins(graph: &DependencyGraph, outputs: &mut [DeclaredOutput]) {
    for (index, output) in outputs.iter_mut().enumerate() {
        output.origins.insert(0, OutputOrigin::from_action(graph.action(index)));
    }
    let levels = graph.levels().unwrap_or_default();
    let is_pick = |index: &usize| matches!(graph.action(*index).work, WorkConfig::Pick);
    let mut picks: Vec<_> = (0..levels.len()).filter(is_pick).collect();
    picks.sort_by_key(|&index| levels[index]);
    for pick in picks {
        let handed_on: Vec<_> =
            graph.needs(pick).flat_map(|need| outputs[need].origins.clone()).collect();
        for origin in handed_on {
            if !outputs[pick].origins.contains(&origin) {
                outputs[pick].origins.push(origin);
            }
        }
    }
}
