//! The `expect` block.

use std::collections::HashSet;

use super::{RuleConfig, on_exhausted, suite};
use crate::checks::Template;
use crate::config::action::{ActionConfig, Layers, Reader};
use crate::config::node::Node;
use crate::config::unsupported::refuse;
use crate::diagnostic::{Code, Span};
use crate::plan::{OnExhausted, Repair};

/// The keys that mean nothing unless a reply can be asked for again.
const REPAIR_KEYS: [&str; 2] = ["max_iterations", "on_exhausted"];

pub(crate) struct ExpectConfig {
    /// The block's key.
    pub(crate) place: Span,
    pub(crate) suite: String,
    pub(crate) rules: Vec<RuleConfig>,
    pub(crate) repair: Option<Repair>,
    /// Whether it is a tool's block, whose `error` rules fail the record.
    pub(crate) fails_a_tool: bool,
    pub(crate) judge_budget: Option<usize>,
    /// `judge_mode`: whether judges' calls go into a batch, if that is written.
    pub(crate) batch_judges: Option<bool>,
}

impl Reader<'_> {
    pub(super) fn expect(
        &mut self,
        layers: &Layers,
        action: &ActionConfig,
    ) -> Option<ExpectConfig> {
        if let Some((_, entry)) = layers.own.entries().find(|(name, _)| *name == "expect")
            && layers.merged.get("expect").is_none()
            && action.sound
        {
            let finding = Code::InvalidRule.at(&entry.key, "an empty `expect` checks nothing");
            let hint = "write `expect: {}` to apply the schema's rules, or indent its keys";
            self.findings.push(finding.fix(hint).warning());
        }
        let entry = layers.merged.entry("expect").filter(|entry| entry.value.is_map())?;
        let (block, own) = (&entry.value, layers.own.get("expect"));
        let is_tool = action.work.is_tool();
        if is_tool && own.is_none() && block.get("expectations").or(block.get("suite")).is_none() {
            return None;
        }
        let repair = if is_tool {
            own.into_iter().for_each(|own| self.refuse_repair_of_tool(own));
            None
        } else {
            self.repair(block, own)
        };
        let (suite, written) = self.written_rules(layers.merged, block, action)?;
        if written.is_empty() && repair.is_none() {
            let finding = Code::InvalidRule
                .at(&entry.key, "this `expect` has no rules and repairs nothing")
                .fix("list rules under `expectations`, here or in the schema");
            self.findings.extend((own.is_some() && action.sound).then_some(finding));
            return None;
        }
        let rules = written.iter().filter_map(|(node, field)| self.rule(node, field.as_ref()));
        let rules: Vec<_> = rules.collect();
        let mut ids = HashSet::new();
        for id in written.iter().filter_map(|(node, _)| node.text_at("id")) {
            if !ids.insert(id.value.clone()) || id.value == "_structural" {
                let message = format!("the id `{}` is taken by another rule", id.value);
                self.findings.push(Code::InvalidName.at(&id.span, message).fix("rename one"));
            }
        }
        Some(ExpectConfig {
            place: entry.key.clone(),
            suite,
            rules,
            repair,
            fails_a_tool: is_tool
                && !is_none(block)
                && on_exhausted(block) != OnExhausted::ReturnLast,
            judge_budget: block.number_at("judge_budget").map(|count| count as usize),
            batch_judges: block.word_at("judge_mode").map(|mode| mode == "batch"),
        })
    }

    /// The rules, after the name of the place that they come from.
    fn written_rules(
        &mut self,
        merged: &Node,
        block: &Node,
        action: &ActionConfig,
    ) -> Option<(String, Vec<suite::Written>)> {
        let name = &action.name.value;
        let (finding, hint) = match (block.get("expectations"), block.get("suite")) {
            (Some(_), Some(suite)) => (
                Code::Incompatible.at(&suite.span, "`expect` has both `suite` and `expectations`"),
                "keep one; a suite's file can hold all the rules",
            ),
            (Some(list), None) if list.items().is_empty() => (
                Code::InvalidRule.at(&list.span, "the list of `expectations` is empty"),
                "add a rule, or remove the key to use the schema's own",
            ),
            (Some(list), None) => {
                let rules = list.items().iter().map(|rule| (rule.clone(), None));
                return Some((format!("{name}:inline"), rules.collect()));
            }
            (None, Some(suite)) => {
                let file = self.library.schema(suite, self.findings)?;
                let rules = suite::rules(&file.node, self.findings);
                if !rules.is_empty() {
                    return Some((suite.string()?, rules));
                }
                (
                    Code::InvalidRule.at(&suite.span, "this suite's file holds no rules"),
                    "add `expectations:` at its top level, or under a field",
                )
            }
            (None, None) => {
                // A plain text reply has no schema, but the file may still hold its rules.
                let schema = action.work.schema().cloned().or_else(|| {
                    let written = merged.get("schema").or(merged.get("schema_name"))?;
                    self.library.schema(written, self.findings)
                });
                let rules = schema.as_ref().map(|schema| suite::rules(&schema.node, self.findings));
                let file = schema.and_then(|schema| schema.name.clone());
                let suite = file.unwrap_or_else(|| format!("{name}:schema"));
                return Some((suite, rules.unwrap_or_default()));
            }
        };
        self.findings.push(finding.fix(hint));
        None
    }

    fn refuse_repair_of_tool(&mut self, own: &Node) {
        let repair = own.entry("repair").filter(|_| !is_none(own));
        for entry in repair.into_iter().chain(REPAIR_KEYS.iter().filter_map(|key| own.entry(key))) {
            let finding = Code::Incompatible.at(&entry.key, "a tool's output cannot be repaired");
            self.findings
                .push(finding.fix("remove this key; `repair: none` keeps an output that fails"));
        }
    }

    fn repair(&mut self, block: &Node, own: Option<&Node>) -> Option<Repair> {
        if is_none(block) {
            // An action may turn repair off under defaults that tune it.
            let level = own.filter(|own| is_none(own)).unwrap_or(block);
            for key in REPAIR_KEYS {
                self.findings.extend(level.entry(key).map(|entry| {
                    Code::Incompatible
                        .at(&entry.key, format!("`{key}` means nothing beside `repair: none`"))
                        .fix("remove it, or write `repair: auto`")
                }));
            }
            return None;
        }
        if let Some(own_prompt) = block.get("repair").filter(|repair| repair.is_map()) {
            let instead = "write `repair: auto`, and give each rule a `hint`";
            self.findings.push(refuse(&own_prompt.span, "a prompt under `repair`", instead));
        }
        let after_structure = match block.get("structural") {
            Some(structural) if structural.is_map() => self.template(structural),
            _ => block
                .word_at("structural")
                .filter(|mode| mode == "auto")
                .map(|_| Template::standard()),
        };
        Some(Repair {
            after_rule: (block.word_at("repair").as_deref() != Some("retry"))
                .then(Template::standard),
            after_structure,
            iterations: block.number_at("max_iterations").map_or(3, |count| count as u32),
            on_exhausted: on_exhausted(block),
        })
    }

    fn template(&mut self, structural: &Node) -> Option<Template> {
        let Some(written) = structural.text_at("prompt") else {
            let finding = Code::MissingKey.at(&structural.span, "`structural` has no `prompt`");
            self.findings.push(finding.fix("write `{prompt: $file.Name}`, `auto` or `retry`"));
            return None;
        };
        let text = self.findings.keep(self.prompts.resolve(&written))?;
        self.findings.keep(Template::parse(&text.source()).map_err(|error| {
            let at = text.locate(&error.span).unwrap_or(written.span);
            Code::Syntax.at(&at, error.message).hint(error.hint)
        }))
    }
}

fn is_none(block: &Node) -> bool {
    block.word_at("repair").as_deref() == Some("none")
}
