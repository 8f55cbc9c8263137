//! Traces whose output each namespace holds. A join, a loop and an `upstream` link hand on the
//! output of other actions under a name of their own, and a `drop` must follow a field there.

use super::graph::DependencyGraph;
use super::output::{DeclaredOutput, OutputOrigin};
use crate::config::{ActionConfig, RuleTestConfig, WorkConfig};

/// Gives each output its origins, of which the first is its own action. An output that comes from
/// another workflow keeps those that it has.
pub(super) fn assign_origins(graph: &DependencyGraph, outputs: &mut [DeclaredOutput]) {
    for (index, output) in outputs.iter_mut().enumerate() {
        output.origins.insert(0, origin_of(graph.action(index)));
    }
    let is_join = |index: &usize| matches!(graph.action(*index).work, WorkConfig::Join);
    for join in graph.indexes_by_level().into_iter().filter(is_join) {
        let handed_on: Vec<_> =
            graph.needs(join).flat_map(|need| outputs[need].origins.clone()).collect();
        for origin in handed_on {
            if !outputs[join].origins.contains(&origin) {
                outputs[join].origins.push(origin);
            }
        }
    }
}

fn origin_of(action: &ActionConfig) -> OutputOrigin {
    let name = action.name.value.clone();
    let short_name = name[action.flow.prefix.len()..].to_owned();
    let other_names = [action.prefixed_base_name(), short_name, action.base_name().to_owned()];
    OutputOrigin { name, other_names, rules_with_context: rules_with_context(action) }
}

/// Returns the ids of the rules whose judge has a `context` that `observe` does not list. This is
/// all that is known of an action in another workflow.
fn rules_with_context(action: &ActionConfig) -> Vec<String> {
    let is_observed = |field: &str| {
        action.scope.observe.iter().any(|(observed, _)| match observed.value.strip_suffix('*') {
            Some(start) => field.starts_with(start),
            None => observed.value == field,
        })
    };
    let mut ids = Vec::new();
    for rule in action.checks.expect.iter().flat_map(|expect| &expect.rules) {
        if let RuleTestConfig::Judge(judge) = &rule.test
            && !judge.context.iter().all(|field| is_observed(&field.value))
        {
            ids.push(rule.rule.id.clone());
        }
    }
    ids
}
