//! Each place where a workflow names a field of its input files.

use super::ActionConfigsByName;
use crate::config::{ActionConfig, FlowGate, McpArgumentConfig, RuleTestConfig, WorkConfig};
use crate::locator::TextLocator;
use crate::plan::{Action, ActionWork, GuardCondition, Plan};
use agac_base::diagnostic::{Span, SpannedText};

/// How much a mention counts on its field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FieldRequirement {
    /// Any row that lacks it fails.
    Always,
    /// A row may lack it, but the mention is pointless if all do.
    Sometimes,
    /// Only some kinds of row get that far, and the input may hold none of them.
    Conditional,
    /// The workflow says that it may be missing.
    Optional,
}

pub(super) struct InputFieldReference {
    /// The keys below `source`. There is at least one.
    pub(super) path: Vec<String>,
    pub(super) span: Span,
    pub(super) requirement: FieldRequirement,
}

#[derive(Default)]
pub(super) struct InputFieldReferences {
    pub(super) all: Vec<InputFieldReference>,
}

pub(super) fn collect(plan: &Plan, written: &ActionConfigsByName) -> InputFieldReferences {
    let mut mentions = InputFieldReferences::default();
    // By action: whether some records do not pass it, and whether its rows are another workflow's.
    let (mut turns, mut linked) = (Vec::<bool>::new(), Vec::<bool>::new());
    for action in &plan.actions {
        let below = |marks: &[bool]| action.needs.iter().any(|&need| marks[need]);
        let (is_behind, is_linked) = (below(&turns), below(&linked));
        turns.push(
            is_behind || action.guard.is_some() || matches!(action.work, ActionWork::Route(_)),
        );
        linked.push(is_linked || matches!(action.work, ActionWork::Upstream));
        let Some(&config) = written.get(action.name.as_str()).filter(|_| !is_linked) else {
            continue;
        };
        let start = mentions.all.len();
        mentions.add_route_and_guard_fields(action, config, written);
        let steered = mentions.all.len();
        mentions.add_scope_fields(config);
        mentions.add_prompt_fields(action, config);
        for (index, mention) in mentions.all.iter_mut().enumerate().skip(start) {
            let is_dropped = (action.scope.drop.iter())
                .any(|drop| drop.namespace == "source" && mention.path.starts_with(&drop.path));
            if mention.requirement == FieldRequirement::Optional || index >= steered && is_dropped {
                mention.requirement = FieldRequirement::Optional;
            } else if is_behind || index >= steered && action.guard.is_some() {
                mention.requirement = FieldRequirement::Conditional;
            }
        }
    }
    mentions
}

impl InputFieldReferences {
    fn add(&mut self, path: &[impl AsRef<str>], at: impl FnOnce() -> Span, need: FieldRequirement) {
        let mut path: Vec<_> = path.iter().map(|step| step.as_ref().to_owned()).collect();
        path.pop_if(|last| last == "*");
        if path.len() > 1 && path.remove(0) == "source" {
            self.all.push(InputFieldReference { path, span: at(), requirement: need });
        }
    }

    fn add_dotted_path(&mut self, text: &SpannedText, need: FieldRequirement) {
        let written = text.value.trim();
        let need = if written.ends_with('?') { FieldRequirement::Optional } else { need };
        let path: Vec<_> = written.trim_end_matches('?').split('.').collect();
        self.add(&path, || text.span.clone(), need);
    }

    /// What decides whether, or which way, a record goes on.
    fn add_route_and_guard_fields(
        &mut self,
        action: &Action,
        config: &ActionConfig,
        written: &ActionConfigsByName,
    ) {
        if let WorkConfig::Route(route) = &config.work {
            self.add_dotted_path(
                &route.on,
                if route.filters_unmatched {
                    FieldRequirement::Sometimes
                } else {
                    FieldRequirement::Always
                },
            );
        }
        let text = match &config.flow.gate {
            Some(FlowGate::NextRound { after }) => {
                written.get(after.as_str()).and_then(|result| result.flow.until.as_ref())
            }
            Some(FlowGate::Case { .. }) => None,
            None => config.guard.as_ref().map(|guard| &guard.condition),
        };
        let condition = action.guard.as_ref().map(|guard| &guard.condition);
        let (Some(GuardCondition::Expr(condition)), Some(text)) = (condition, text) else { return };
        let probed = condition.null_tested_paths();
        let locator = TextLocator::new(text);
        for field in condition.fields() {
            let is_probed = probed.contains(&field.path[..]);
            let need =
                if is_probed { FieldRequirement::Optional } else { FieldRequirement::Sometimes };
            self.add(&field.path, || locator.locate(field.span.clone()), need);
        }
    }

    fn add_scope_fields(&mut self, config: &ActionConfig) {
        for (text, default) in &config.scope.observe {
            self.add_dotted_path(
                text,
                if default.is_some() {
                    FieldRequirement::Optional
                } else {
                    FieldRequirement::Always
                },
            );
        }
        config
            .scope
            .passthrough
            .iter()
            .for_each(|text| self.add_dotted_path(text, FieldRequirement::Sometimes));
        config
            .scope
            .drop
            .iter()
            .for_each(|text| self.add_dotted_path(text, FieldRequirement::Optional));
        for seed in &config.scope.chosen_seeds {
            let key = ["context_scope", "seed", &seed.name, "select_by"];
            self.add(
                &["source", &seed.field],
                || config.span_of(&key),
                FieldRequirement::Sometimes,
            );
        }
        if let WorkConfig::Mcp(mcp) = &config.work {
            let is_observed =
                |text: &SpannedText| config.scope.observe.iter().any(|it| it.0.value == text.value);
            for (_, argument) in &mcp.arguments {
                match argument {
                    McpArgumentConfig::Text(text) if !is_observed(text) => {
                        self.add_dotted_path(text, FieldRequirement::Always)
                    }
                    _ => {}
                }
            }
        }
        let model = config.model.iter().filter(|_| matches!(config.work, WorkConfig::Llm(_)));
        model
            .flat_map(|model| &model.attachments)
            .for_each(|it| self.add_dotted_path(it, FieldRequirement::Always));
        for rule in config.checks.expect.iter().flat_map(|expect| &expect.rules) {
            if let RuleTestConfig::Judge(judge) = &rule.test {
                judge
                    .context
                    .iter()
                    .for_each(|text| self.add_dotted_path(text, FieldRequirement::Always));
            }
        }
    }

    fn add_prompt_fields(&mut self, action: &Action, config: &ActionConfig) {
        let (Some(llm), WorkConfig::Llm(written)) = (action.llm(), &config.work) else { return };
        let Some(text) = &written.prompt else { return };
        let source = llm.prompt.source();
        let mut tags = source.split("{{").skip(1).filter_map(|rest| rest.split("}}").next());
        let has_branches = source.contains("{%")
            || tags.any(|tag| tag.split_whitespace().any(|it| ["if", "and", "or"].contains(&it)));
        let locator = text.locator();
        for read in llm.prompt.reads() {
            let observed = action.scope.observe.iter().find(|reference| {
                reference.namespace == read.path[0] && reference.path == read.path[1..]
            });
            let need = match observed {
                // The scope has a mention of its own.
                Some(_) if config.scope.is_explicit => continue,
                _ if read.is_guarded => FieldRequirement::Optional,
                None if has_branches => FieldRequirement::Conditional,
                _ => FieldRequirement::Always,
            };
            let at = || locator.locate(&read.span).unwrap_or_else(|| config.name.span.clone());
            self.add(&read.path, at, need);
        }
    }
}
