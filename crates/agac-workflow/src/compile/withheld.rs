//! Finds the indirect ways by which an action could see a hidden field: a seed (reference data)
//! file that contains the field, or another action's `expect` verdict that quotes it. A field is
//! hidden if it is dropped, or shown only to judges, the models that test `expect` rules.

use agac_lang::checks::VERDICT_KEY;

use super::action_parts::CompiledActionParts;
use super::graph::DependencyGraph;
use super::name_resolver::NameResolver;
use super::output::DeclaredOutput;
use crate::plan::dropped::path_below;
use crate::plan::withheld::HiddenVerdictDetail;
use crate::plan::{ActionWork, ContextScope, FieldRef, RuleTest};

/// Fills `scope.withheld` from the action's own drops and judges. Call it before `scope.drop` is
/// pruned.
pub(super) fn compile(resolver: &NameResolver, scope: &mut ContextScope) {
    scope.withheld.has_hidden_fields = !scope.drop.is_empty() || !scope.judge_only.is_empty();
    for FieldRef { namespace, path, .. } in &scope.drop {
        let is_field = path.first().is_some_and(|first| first != VERDICT_KEY);
        if is_field && resolver.producer(namespace).is_some() && reads_verdict(scope, namespace) {
            scope
                .withheld
                .hidden_details
                .push(HiddenVerdictDetail { namespace: namespace.clone(), rule_id: None });
        }
    }
    for (name, file) in &resolver.action.scope.seed_files {
        let mut hidden = scope.drop.iter().chain(&scope.judge_only);
        if hidden.any(|field| field.namespace == "seed" && path_below(name, &field.path).is_some())
        {
            scope.withheld.seed_files.push(file.clone());
        }
    }
}

/// Hides an earlier judge's reasons from each model action that sees fewer fields than that judge
/// did, since the reasons may quote those fields. `outputs` and `parts` have an item for each
/// action of the workflow.
pub(super) fn hide_judge_reasons(
    graph: &DependencyGraph,
    outputs: &[DeclaredOutput],
    parts: &mut [Option<CompiledActionParts>],
) {
    for index in 0..parts.len() {
        let Some(CompiledActionParts { scope, work: ActionWork::Llm(_), .. }) = &parts[index]
        else {
            continue;
        };
        let mut details = Vec::new();
        for (producer, output) in outputs.iter().enumerate() {
            let namespace = &graph.action(producer).name.value;
            if !reads_verdict(scope, namespace) {
                continue;
            }
            for origin in &output.origins {
                let judged = graph.indexes_named(&origin.name).first();
                let rules = match judged.and_then(|&judged| parts[judged].as_ref()) {
                    Some(CompiledActionParts { work: ActionWork::Upstream, .. }) | None => {
                        origin.rules_with_context.clone()
                    }
                    Some(judged) => rules_with_hidden_context(judged, scope),
                };
                for rule in rules {
                    details.push(HiddenVerdictDetail {
                        namespace: namespace.clone(),
                        rule_id: Some(rule),
                    });
                }
            }
        }
        if let Some(reader) = &mut parts[index] {
            reader.scope.withheld.hidden_details.extend(details);
        }
    }
}

/// Returns the ids of the rules whose judge is shown a field that neither its action nor `reader`
/// sees.
fn rules_with_hidden_context(judged: &CompiledActionParts, reader: &ContextScope) -> Vec<String> {
    let is_shown = |field: &FieldRef| {
        let mut observed = reader.observe.iter().filter(|read| !reader.judge_only.contains(read));
        observed.any(|read| read.covers(field))
            && !reader.drop.iter().any(|dropped| dropped.covers(field) || field.covers(dropped))
    };
    let is_hidden = |field: &FieldRef| judged.scope.judge_only.contains(field) && !is_shown(field);
    let mut ids = Vec::new();
    for (rule, test) in judged.checks.expect.iter().flat_map(|expect| &expect.rules) {
        if let RuleTest::Judge(judge) = test
            && judge.context.iter().any(is_hidden)
        {
            ids.push(rule.id.clone());
        }
    }
    ids
}

fn reads_verdict(scope: &ContextScope, namespace: &str) -> bool {
    scope.observe.iter().chain(&scope.passthrough).any(|read| {
        read.namespace == namespace && read.path.first().is_none_or(|first| first == VERDICT_KEY)
    })
}
