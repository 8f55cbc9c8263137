//! Collects each place where a workflow names a field of its input files, with how much it relies
//! on that field. The `columns` lint then looks for those fields in the input.

use agac_base::diagnostic::{Span, SpannedText};

use super::action_configs::ActionConfigsByName;
use crate::config::{ActionConfig, FlowGate, McpArgumentConfig, RuleTestConfig, WorkConfig};
use crate::locator::TextLocator;
use crate::plan::{Action, ActionWork, GuardCondition, Plan};

/// How much a reference relies on its field being there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FieldRequirement {
    /// Any row that lacks the field fails.
    Always,
    /// A row may lack the field, but the reference is pointless if all do.
    Sometimes,
    /// Only some kinds of row get that far, and the input may hold none of them.
    Conditional,
    /// The workflow says that the field may be missing.
    Optional,
}

pub(super) struct InputFieldReference {
    /// The keys below `source`. There is at least one.
    pub(super) path: Vec<String>,
    pub(super) span: Span,
    pub(super) requirement: FieldRequirement,
}

#[derive(Default)]
struct InputReferenceCollector {
    all: Vec<InputFieldReference>,
}

pub(super) fn collect(plan: &Plan, configs: &ActionConfigsByName) -> Vec<InputFieldReference> {
    let mut collector = InputReferenceCollector::default();
    // For each action, whether a guard or a route at or above it turns some records away.
    let mut is_selective = Vec::new();
    // For each action, whether its rows come from another workflow.
    let mut has_upstream_rows = Vec::new();
    for action in &plan.actions {
        let any_dependency = |flags: &[bool]| action.needs.iter().any(|&need| flags[need]);
        let is_below_condition = any_dependency(&is_selective);
        let is_below_upstream = any_dependency(&has_upstream_rows);
        let has_condition = action.guard.is_some() || matches!(action.work, ActionWork::Route(_));
        is_selective.push(is_below_condition || has_condition);
        has_upstream_rows.push(is_below_upstream || matches!(action.work, ActionWork::Upstream));
        if is_below_upstream {
            continue;
        }
        let Some(&config) = configs.get(action.name.as_str()) else { continue };

        let conditions_start = collector.all.len();
        collector.add_route_and_guard_fields(action, config, configs);
        if is_below_condition {
            collector.mark_conditional_from(conditions_start);
        }

        let reads_start = collector.all.len();
        collector.add_scope_fields(config);
        collector.add_argument_fields(config);
        collector.add_attachment_and_judge_fields(config);
        collector.add_prompt_fields(action, config);
        collector.mark_dropped_as_optional_from(reads_start, action);
        if is_below_condition || action.guard.is_some() {
            collector.mark_conditional_from(reads_start);
        }
    }
    collector.all
}

impl InputReferenceCollector {
    /// Notes that only some rows come to the references from index `start` on.
    fn mark_conditional_from(&mut self, start: usize) {
        for reference in &mut self.all[start..] {
            if reference.requirement != FieldRequirement::Optional {
                reference.requirement = FieldRequirement::Conditional;
            }
        }
    }

    fn mark_dropped_as_optional_from(&mut self, start: usize, action: &Action) {
        for reference in &mut self.all[start..] {
            let is_dropped = action.scope.drop.iter().any(|dropped| {
                dropped.namespace == "source" && reference.path.starts_with(&dropped.path)
            });
            if is_dropped {
                reference.requirement = FieldRequirement::Optional;
            }
        }
    }

    /// Adds a reference if `path` leads to a field of `source`.
    fn add(
        &mut self,
        path: &[impl AsRef<str>],
        locate: impl FnOnce() -> Span,
        requirement: FieldRequirement,
    ) {
        let mut path: Vec<_> = path.iter().map(|step| step.as_ref().to_owned()).collect();
        path.pop_if(|last| last == "*");
        if path.len() > 1 && path.remove(0) == "source" {
            self.all.push(InputFieldReference { path, span: locate(), requirement });
        }
    }

    fn add_dotted_path(&mut self, text: &SpannedText, requirement: FieldRequirement) {
        let written = text.value.trim();
        let requirement =
            if written.ends_with('?') { FieldRequirement::Optional } else { requirement };
        let path: Vec<_> = written.trim_end_matches('?').split('.').collect();
        self.add(&path, || text.span.clone(), requirement);
    }

    /// Adds the fields that decide whether, or which way, a record goes on.
    fn add_route_and_guard_fields(
        &mut self,
        action: &Action,
        config: &ActionConfig,
        configs: &ActionConfigsByName,
    ) {
        if let WorkConfig::Route(route) = &config.work {
            let requirement = if route.filters_unmatched {
                FieldRequirement::Sometimes
            } else {
                FieldRequirement::Always
            };
            self.add_dotted_path(&route.on, requirement);
        }
        for field in config.key_fields() {
            self.add_dotted_path(field, FieldRequirement::Sometimes);
        }
        let text = match &config.flow.gate {
            Some(FlowGate::NextRound { after }) => {
                configs.get(after.as_str()).and_then(|result| result.flow.until.as_ref())
            }
            Some(FlowGate::Case { .. }) => None,
            None => config.guard.as_ref().map(|guard| &guard.condition),
        };
        let condition = action.guard.as_ref().map(|guard| &guard.condition);
        let (Some(GuardCondition::Expr(condition)), Some(text)) = (condition, text) else { return };
        let null_tested = condition.null_tested_paths();
        let locator = TextLocator::new(text);
        for field in condition.fields() {
            let is_null_tested = null_tested.contains(&field.path[..]);
            let requirement = if is_null_tested {
                FieldRequirement::Optional
            } else {
                FieldRequirement::Sometimes
            };
            self.add(&field.path, || locator.locate(field.span.clone()), requirement);
        }
    }

    fn add_scope_fields(&mut self, config: &ActionConfig) {
        for (text, default) in &config.scope.observe {
            let requirement = if default.is_some() {
                FieldRequirement::Optional
            } else {
                FieldRequirement::Always
            };
            self.add_dotted_path(text, requirement);
        }
        for text in &config.scope.passthrough {
            self.add_dotted_path(text, FieldRequirement::Sometimes);
        }
        for text in &config.scope.drop {
            self.add_dotted_path(text, FieldRequirement::Optional);
        }
        for seed in &config.scope.per_record_seeds {
            let key = ["context_scope", "seed", &seed.name, "select_by"];
            self.add(
                &["source", &seed.field],
                || config.span_of(&key),
                FieldRequirement::Sometimes,
            );
        }
    }

    /// Adds the fields that an MCP action's arguments name and `observe` does not.
    fn add_argument_fields(&mut self, config: &ActionConfig) {
        let WorkConfig::Mcp(mcp) = &config.work else { return };
        for (_, argument) in &mcp.arguments {
            if let McpArgumentConfig::Text(text) = argument
                && !config.scope.observe.iter().any(|(observed, _)| observed.value == text.value)
            {
                self.add_dotted_path(text, FieldRequirement::Always);
            }
        }
    }

    fn add_attachment_and_judge_fields(&mut self, config: &ActionConfig) {
        if let (WorkConfig::Llm(_), Some(model)) = (&config.work, &config.model) {
            for text in &model.attachments {
                self.add_dotted_path(text, FieldRequirement::Always);
            }
        }
        for rule in config.checks.expect.iter().flat_map(|expect| &expect.rules) {
            if let RuleTestConfig::Judge(judge) = &rule.test {
                for text in &judge.context {
                    self.add_dotted_path(text, FieldRequirement::Always);
                }
            }
        }
    }

    fn add_prompt_fields(&mut self, action: &Action, config: &ActionConfig) {
        let (Some(llm), WorkConfig::Llm(written)) = (action.llm(), &config.work) else { return };
        let Some(text) = &written.prompt else { return };
        let source = llm.prompt.source();
        let mut tags = source.split("{{").skip(1).filter_map(|rest| rest.split("}}").next());
        let has_branches = source.contains("{%")
            || tags
                .any(|tag| tag.split_whitespace().any(|word| ["if", "and", "or"].contains(&word)));
        let locator = text.locator();
        for read in llm.prompt.reads() {
            let observed = action.scope.observe.iter().find(|reference| {
                reference.namespace == read.path[0] && reference.path == read.path[1..]
            });
            let requirement = match observed {
                // The scope has a reference of its own.
                Some(_) if config.scope.is_explicit => continue,
                _ if read.is_guarded => FieldRequirement::Optional,
                None if has_branches => FieldRequirement::Conditional,
                _ => FieldRequirement::Always,
            };
            let locate = || locator.locate(&read.span).unwrap_or_else(|| config.name.span.clone());
            self.add(&read.path, locate, requirement);
        }
    }
}
