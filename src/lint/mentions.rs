//! Each place where a workflow names a field of its input files.

use super::Written;
use crate::config::{ActionConfig, ArgumentConfig, Gate, TestConfig, WorkConfig};
use crate::diagnostic::{Span, Text};
use crate::locator::Locator;
use crate::plan::{Action, Condition, Plan, Work};

/// How much a mention counts on its field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Need {
    /// Any row that lacks it fails.
    Always,
    /// A row may lack it, but the mention is pointless if all do.
    Sometimes,
    /// Only some kinds of row get that far, and the input may hold none of them.
    Conditional,
    /// The workflow says that it may be missing.
    Optional,
}

pub(super) struct Mention {
    /// The keys below `source`. There is at least one.
    pub(super) path: Vec<String>,
    pub(super) at: Span,
    pub(super) need: Need,
}

#[derive(Default)]
pub(super) struct Mentions {
    pub(super) all: Vec<Mention>,
}

pub(super) fn collect(plan: &Plan, written: &Written) -> Mentions {
    let mut mentions = Mentions::default();
    // By action: whether some records do not pass it, and whether its rows are another workflow's.
    let (mut turns, mut linked) = (Vec::<bool>::new(), Vec::<bool>::new());
    for action in &plan.actions {
        let below = |marks: &[bool]| action.needs.iter().any(|&need| marks[need]);
        let (is_behind, is_linked) = (below(&turns), below(&linked));
        turns.push(is_behind || action.guard.is_some() || matches!(action.work, Work::Route(_)));
        linked.push(is_linked || matches!(action.work, Work::Upstream));
        let Some(&config) = written.get(action.name.as_str()).filter(|_| !is_linked) else {
            continue;
        };
        let start = mentions.all.len();
        mentions.steering(action, config, written);
        let steered = mentions.all.len();
        mentions.scope(config);
        mentions.prompt(action, config);
        for (index, mention) in mentions.all.iter_mut().enumerate().skip(start) {
            let is_dropped = (action.scope.drop.iter())
                .any(|drop| drop.namespace == "source" && mention.path.starts_with(&drop.path));
            if mention.need == Need::Optional || index >= steered && is_dropped {
                mention.need = Need::Optional;
            } else if is_behind || index >= steered && action.guard.is_some() {
                mention.need = Need::Conditional;
            }
        }
    }
    mentions
}

impl Mentions {
    fn add(&mut self, path: &[impl AsRef<str>], at: impl FnOnce() -> Span, need: Need) {
        let mut path: Vec<_> = path.iter().map(|step| step.as_ref().to_owned()).collect();
        path.pop_if(|last| last == "*");
        if path.len() > 1 && path.remove(0) == "source" {
            self.all.push(Mention { path, at: at(), need });
        }
    }

    fn reference(&mut self, text: &Text, need: Need) {
        let written = text.value.trim();
        let need = if written.ends_with('?') { Need::Optional } else { need };
        let path: Vec<_> = written.trim_end_matches('?').split('.').collect();
        self.add(&path, || text.span.clone(), need);
    }

    /// What decides whether, or which way, a record goes on.
    fn steering(&mut self, action: &Action, config: &ActionConfig, written: &Written) {
        if let WorkConfig::Route(route) = &config.work {
            self.reference(&route.on, if route.filters { Need::Sometimes } else { Need::Always });
        }
        let text = match &config.place.gate {
            Some(Gate::Again { after }) => {
                written.get(after.as_str()).and_then(|result| result.place.until.as_ref())
            }
            Some(Gate::Case { .. }) => None,
            None => config.guard.as_ref().map(|guard| &guard.condition),
        };
        let condition = action.guard.as_ref().map(|guard| &guard.condition);
        let (Some(Condition::Expr(condition)), Some(text)) = (condition, text) else { return };
        let probed = condition.probed();
        let locator = Locator::new(text);
        for field in condition.fields() {
            let is_probed = probed.contains(&field.path[..]);
            let need = if is_probed { Need::Optional } else { Need::Sometimes };
            self.add(&field.path, || locator.locate(field.span.clone()), need);
        }
    }

    fn scope(&mut self, config: &ActionConfig) {
        for (text, default) in &config.scope.observe {
            self.reference(text, if default.is_some() { Need::Optional } else { Need::Always });
        }
        config.scope.passthrough.iter().for_each(|text| self.reference(text, Need::Sometimes));
        config.scope.drop.iter().for_each(|text| self.reference(text, Need::Optional));
        for seed in &config.scope.chosen_seeds {
            let key = ["context_scope", "seed", &seed.name, "select_by"];
            self.add(&["source", &seed.field], || config.place_of(&key), Need::Sometimes);
        }
        if let WorkConfig::Mcp(mcp) = &config.work {
            let is_observed =
                |text: &Text| config.scope.observe.iter().any(|it| it.0.value == text.value);
            for (_, argument) in &mcp.arguments {
                match argument {
                    ArgumentConfig::Text(text) if !is_observed(text) => {
                        self.reference(text, Need::Always)
                    }
                    _ => {}
                }
            }
        }
        let model = config.model.iter().filter(|_| matches!(config.work, WorkConfig::Llm(_)));
        model.flat_map(|model| &model.attachments).for_each(|it| self.reference(it, Need::Always));
        for rule in config.checks.expect.iter().flat_map(|expect| &expect.rules) {
            if let TestConfig::Judge(judge) = &rule.test {
                judge.context.iter().for_each(|text| self.reference(text, Need::Always));
            }
        }
    }

    fn prompt(&mut self, action: &Action, config: &ActionConfig) {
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
                Some(_) if config.scope.listed => continue,
                _ if read.guarded => Need::Optional,
                None if has_branches => Need::Conditional,
                _ => Need::Always,
            };
            let at = || locator.locate(&read.span).unwrap_or_else(|| config.name.span.clone());
            self.add(&read.path, at, need);
        }
    }
}
