//! Traces which actions' output each namespace (a named group of a record's fields) may contain. A
//! join, a loop and an `upstream` link re-export other actions' output under their own name, and a
//! `drop` must hide a field under that name too. An `unnest` does the same with a list's items.

use super::graph::DependencyGraph;
use super::output::{DeclaredOutput, OutputOrigin};
use super::references::{add_reference, new_reference, parse_reference};
use crate::config::{ActionConfig, OperatorConfig, RuleTestConfig, WorkConfig};
use crate::plan::{FieldRef, PLAIN_ITEM_FIELD};

/// Fills in each output's origins. The first origin is the output's own action. An output that
/// comes from another workflow also keeps the origins that it had there.
pub(super) fn assign_origins(graph: &DependencyGraph, outputs: &mut [DeclaredOutput]) {
    for (index, output) in outputs.iter_mut().enumerate() {
        output.origins.insert(0, origin_of(graph.action(index)));
    }
    for index in graph.indexes_by_level() {
        match &graph.action(index).work {
            WorkConfig::Join => {
                let inherited: Vec<_> =
                    graph.needs(index).flat_map(|need| outputs[need].origins.clone()).collect();
                for origin in inherited {
                    if !outputs[index].origins.contains(&origin) {
                        outputs[index].origins.push(origin);
                    }
                }
            }
            WorkConfig::Operator(OperatorConfig::Unnest { list }) => {
                let list = parse_reference(&list.value);
                let producer = graph.indexes_named(&list.namespace).first();
                let names = field_names(producer.map(|&producer| &outputs[producer]), list);
                outputs[index].origins[0].unnested_lists = names;
            }
            _ => {}
        }
    }
}

/// Returns every reference that names `field`, which is part of `output`, or of the input row.
pub(super) fn field_names(output: Option<&DeclaredOutput>, field: FieldRef) -> Vec<FieldRef> {
    let in_item = match field.path.split_first() {
        Some((first, rest)) if first == PLAIN_ITEM_FIELD => vec![rest, &field.path],
        _ => vec![&field.path[..]],
    };
    let mut names = vec![field.clone()];
    for origin in output.iter().flat_map(|output| &output.origins) {
        for name in origin.other_names.iter().chain([&origin.name]) {
            add_reference(&mut names, new_reference(name, &field.path));
        }
        for list in &origin.unnested_lists {
            for path in &in_item {
                let whole_path = [&list.path[..], path].concat();
                add_reference(&mut names, new_reference(&list.namespace, &whole_path));
            }
        }
    }
    names
}

fn origin_of(action: &ActionConfig) -> OutputOrigin {
    let name = action.name.value.clone();
    let short_name = name[action.flow.prefix.len()..].to_owned();
    let other_names = [action.prefixed_base_name(), short_name, action.base_name().to_owned()];
    let rules_with_context = rules_with_context(action);
    OutputOrigin { name, other_names, rules_with_context, unnested_lists: Vec::new() }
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
