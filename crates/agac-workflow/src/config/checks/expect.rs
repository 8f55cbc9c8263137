//! Reads an action's `expect` block: the rules that its output must meet, and how a reply that
//! fails them is repaired by asking the model again.

use std::collections::HashSet;

use agac_base::diagnostic::{Code, Span};
use agac_lang::checks::RepairTemplate;

use super::reprompt::read_on_exhausted;
use super::rule::RuleConfig;
use super::suite;
use super::suite::RawRule;
use crate::config::action_kind::WorkConfig;
use crate::config::reader::{ActionHeader, ActionReader, SettingLayers, written_schema};
use crate::config::unsupported::unsupported_error;
use crate::config::yaml_node::YamlNode;
use crate::plan::{OnExhausted, RepairPolicy};

/// The keys that mean nothing unless the model can be asked again.
const REPAIR_KEYS: [&str; 2] = ["max_iterations", "on_exhausted"];
const DEFAULT_MAX_ITERATIONS: u32 = 3;

pub struct ExpectConfig {
    /// The place of the `expect` key.
    pub span: Span,
    /// The name of this set of rules: its file's name, or else a name derived from the action's
    /// name.
    pub suite: String,
    pub rules: Vec<RuleConfig>,
    pub repair: Option<RepairPolicy>,
    /// Whether the action is a tool, and a failed rule of severity `error` fails the record.
    pub(crate) fails_tool_record: bool,
    /// The maximum number of values that this action's judges (models that test a rule) are asked
    /// about.
    pub judge_budget: Option<usize>,
    /// Whether judges' calls go into a batch. It is `None` if `judge_mode` is not set.
    pub(crate) batch_judges: Option<bool>,
}

impl ActionReader<'_> {
    pub(super) fn read_expect(
        &mut self,
        layers: &SettingLayers,
        action: &ActionHeader,
        work: &WorkConfig,
    ) -> Option<ExpectConfig> {
        if let Some((_, entry)) = layers.own.entries().find(|(name, _)| *name == "expect")
            && layers.merged.get("expect").is_none()
            && action.is_well_formed
        {
            let finding =
                Code::InvalidRule.error_at(&entry.key_span, "an empty `expect` checks nothing");
            let hint = "write `expect: {}` to apply the schema's rules, or indent its keys";
            self.findings.push(finding.with_hint_text(hint).into_warning());
        }
        let entry = layers.merged.entry("expect").filter(|entry| entry.value.is_map())?;
        let block = &entry.value;
        let own = layers.own.get("expect");
        let is_tool = work.is_tool();
        // A tool ignores an inherited `expect` that names no rules.
        if is_tool && own.is_none() && block.get("expectations").or(block.get("suite")).is_none() {
            return None;
        }
        let repair = if is_tool {
            if let Some(own) = own {
                self.reject_tool_repair(own);
            }
            None
        } else {
            self.read_repair(block, own)
        };
        let (suite, written) = self.collect_raw_rules(layers.merged, block, action, work)?;
        if written.is_empty() && repair.is_none() {
            if own.is_some() && action.is_well_formed {
                let finding = Code::InvalidRule
                    .error_at(&entry.key_span, "this `expect` has no rules and repairs nothing");
                self.findings.push(
                    finding
                        .with_hint_text("list rules under `expectations`, here or in the schema"),
                );
            }
            return None;
        }
        let rules = written
            .iter()
            .filter_map(|rule| self.read_rule(&rule.node, rule.parent_field.as_ref()))
            .collect();
        self.check_ids_are_unique(&written);
        Some(ExpectConfig {
            span: entry.key_span.clone(),
            suite,
            rules,
            repair,
            fails_tool_record: is_tool
                && !is_repair_disabled(block)
                && read_on_exhausted(block) != OnExhausted::ReturnLast,
            judge_budget: block.number_at("judge_budget").map(|count| count as usize),
            batch_judges: block.lowercase_at("judge_mode").map(|mode| mode == "batch"),
        })
    }

    fn check_ids_are_unique(&mut self, rules: &[RawRule]) {
        let mut ids = HashSet::new();
        for id in rules.iter().filter_map(|rule| rule.node.text_at("id")) {
            // `_structural` is the id of the built-in check against the schema.
            if !ids.insert(id.value.clone()) || id.value == "_structural" {
                let message = format!("the id `{}` is taken by another rule", id.value);
                self.findings.push(
                    Code::InvalidName.error_at(&id.span, message).with_hint_text("rename one"),
                );
            }
        }
    }

    /// Collects the rules from `expectations`, from the file that `suite` names, or else from the
    /// action's schema. Returns the name of the suite, and the rules.
    fn collect_raw_rules(
        &mut self,
        merged: &YamlNode,
        block: &YamlNode,
        action: &ActionHeader,
        work: &WorkConfig,
    ) -> Option<(String, Vec<RawRule>)> {
        let name = &action.name.value;
        let (finding, hint) = match (block.get("expectations"), block.get("suite")) {
            (Some(_), Some(suite)) => (
                Code::Incompatible
                    .error_at(&suite.span, "`expect` has both `suite` and `expectations`"),
                "keep one; a suite's file can hold all the rules",
            ),
            (Some(list), None) if list.items().is_empty() => (
                Code::InvalidRule.error_at(&list.span, "the list of `expectations` is empty"),
                "add a rule, or remove the key to use the schema's own",
            ),
            (Some(list), None) => {
                let rules = list
                    .items()
                    .iter()
                    .map(|rule| RawRule { node: rule.clone(), parent_field: None });
                return Some((format!("{name}:inline"), rules.collect()));
            }
            (None, Some(suite)) => {
                let file = self.assets.load_schema(suite, self.findings)?;
                let rules = suite::collect_rules(&file.node, self.findings);
                if !rules.is_empty() {
                    return Some((suite.string()?, rules));
                }
                (
                    Code::InvalidRule.error_at(&suite.span, "this suite's file holds no rules"),
                    "add `expectations:` at its top level, or under a field",
                )
            }
            (None, None) => {
                // A plain text reply has no schema, but the file may still contain its rules.
                let schema = work.schema().cloned().or_else(|| {
                    let written = written_schema(merged)?;
                    self.assets.load_schema(written, self.findings)
                });
                let rules =
                    schema.as_ref().map(|schema| suite::collect_rules(&schema.node, self.findings));
                let file = schema.and_then(|schema| schema.name.clone());
                let suite = file.unwrap_or_else(|| format!("{name}:schema"));
                return Some((suite, rules.unwrap_or_default()));
            }
        };
        self.findings.push(finding.with_hint_text(hint));
        None
    }

    /// Reports repair settings on a tool, since only a model can be asked to repair its output.
    fn reject_tool_repair(&mut self, own: &YamlNode) {
        let repair = if is_repair_disabled(own) { None } else { own.entry("repair") };
        for entry in repair.into_iter().chain(REPAIR_KEYS.iter().filter_map(|key| own.entry(key))) {
            let finding =
                Code::Incompatible.error_at(&entry.key_span, "a tool's output cannot be repaired");
            self.findings.push(
                finding
                    .with_hint_text("remove this key; `repair: none` keeps an output that fails"),
            );
        }
    }

    /// Reads the repair policy from the merged `block`. `own` is the action's own `expect`.
    fn read_repair(&mut self, block: &YamlNode, own: Option<&YamlNode>) -> Option<RepairPolicy> {
        if is_repair_disabled(block) {
            // Only the block that turns repair off is checked, since an action may turn it off
            // while its defaults still configure it.
            let disabling_block = own.filter(|own| is_repair_disabled(own)).unwrap_or(block);
            for key in REPAIR_KEYS {
                if let Some(entry) = disabling_block.entry(key) {
                    let message = format!("`{key}` means nothing beside `repair: none`");
                    let finding = Code::Incompatible.error_at(&entry.key_span, message);
                    self.findings
                        .push(finding.with_hint_text("remove it, or write `repair: auto`"));
                }
            }
            return None;
        }
        if let Some(own_prompt) = block.get("repair").filter(|repair| repair.is_map()) {
            let instead = "write `repair: auto`, and give each rule a `hint`";
            self.findings.push(unsupported_error(
                &own_prompt.span,
                "a prompt under `repair`",
                instead,
            ));
        }
        let structure_failure_prompt = match block.get("structural") {
            Some(structural) if structural.is_map() => self.read_repair_template(structural),
            _ if block.lowercase_at("structural").as_deref() == Some("auto") => {
                Some(RepairTemplate::standard())
            }
            _ => None,
        };
        // `retry` asks again with no feedback.
        let rule_failure_prompt = match block.lowercase_at("repair").as_deref() {
            Some("retry") => None,
            _ => Some(RepairTemplate::standard()),
        };
        Some(RepairPolicy {
            rule_failure_prompt,
            structure_failure_prompt,
            max_iterations: block
                .number_at("max_iterations")
                .map_or(DEFAULT_MAX_ITERATIONS, |count| count as u32),
            on_exhausted: read_on_exhausted(block),
        })
    }

    fn read_repair_template(&mut self, structural: &YamlNode) -> Option<RepairTemplate> {
        let Some(written) = structural.text_at("prompt") else {
            let finding =
                Code::MissingKey.error_at(&structural.span, "`structural` has no `prompt`");
            self.findings
                .push(finding.with_hint_text("write `{prompt: $file.Name}`, `auto` or `retry`"));
            return None;
        };
        let text = self.findings.ok_or_report(self.prompts.resolve(&written))?;
        self.findings.ok_or_report(RepairTemplate::parse(&text.source()).map_err(|error| {
            let at = text.locate(&error.span).unwrap_or(written.span);
            Code::Syntax.error_at(&at, error.message).with_hint(error.hint)
        }))
    }
}

fn is_repair_disabled(block: &YamlNode) -> bool {
    block.lowercase_at("repair").as_deref() == Some("none")
}
