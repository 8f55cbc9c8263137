//! Traces which actions' output each namespace (a named group of a record's fields) may contain. A
//! join, a loop and an `upstream` link re-export other actions' output under their own name, and a
//! `drop` must hide a field under that name too.

use super::graph::DependencyGraph;
use super::output::{DeclaredOutput, OutputOrigin};
use crate::config::{ActionConfig, RuleTestConfig, WorkConfig};

/// Fills in each output's origins. The first origin is the output's own action. An output that
/// comes from another workflow also keeps the origins that it had there.
pub(super) fn assign_origins(graph: &DependencyGraph, outputs: &mut [DeclaredOutput]) {
    for (index, output) in outputs.iter_mut().enumerate() {
        output.origins.insert(0, origin_of(graph.action(index)));
    }
    let is_join = |index: &usize| matches!(graph.action(*index).work, WorkConfig::Join);
    for join in graph.indexes_by_level().into_iter().filter(is_join) {
        let inherited: Vec<_> =
            graph.needs(join).flat_map(|need| outputs[need].origins.clone()).collect();
        for origin in inherited {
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

/// Returns the ids of the rules whose judge has a `context` that `observe` does not list. This
/// approximation is used for an action in another workflow, whose compiled scope is not available.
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
