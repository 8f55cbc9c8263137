//! How an action's output is checked, as it is written.

mod custom;
mod expect;
mod rule;
mod suite;
mod types;

pub(crate) use self::expect::ExpectConfig;
use self::rule::RuleConfig;
pub(crate) use self::rule::{JudgeConfig, RuleTestConfig};
use super::action::{ActionConfig, ActionReader, SettingLayers};
use super::node::YamlNode;
use super::work::WorkConfig;
use crate::plan::{OnExhausted, OnMismatch, RepromptPolicy};
use agac_base::diagnostic::Code;

pub(super) fn builtin_rule_names() -> impl Iterator<Item = &'static str> + Clone {
    types::BUILTIN_RULE_TYPES.iter().map(|it| it.name)
}

#[derive(Default)]
pub struct ChecksConfig {
    pub reprompt: Option<RepromptPolicy>,
    pub expect: Option<ExpectConfig>,
}

impl ChecksConfig {
    pub(crate) fn calls_model(&self) -> bool {
        let mut rules = self.expect.iter().flat_map(|expect| &expect.rules);
        rules.any(|rule| matches!(rule.test, RuleTestConfig::Judge(_)))
    }
}

impl ActionReader<'_> {
    pub(super) fn read_checks(
        &mut self,
        layers: &SettingLayers,
        action: &ActionConfig,
    ) -> ChecksConfig {
        match action.work {
            WorkConfig::Llm(_) => {
                let expect = self.read_expect(layers, action);
                ChecksConfig {
                    reprompt: self.read_reprompt(layers.merged, expect.is_some()),
                    expect,
                }
            }
            WorkConfig::Tool(_) | WorkConfig::Mcp(_) => {
                if let Some(entry) = layers.own.entry("reprompt").filter(|e| e.value.is_map()) {
                    let message = "a tool is never asked again, so `reprompt` does nothing here";
                    let hint = "to test its output, write `expect` with rules";
                    self.findings.push(
                        Code::Incompatible
                            .error_at(&entry.key_span, message)
                            .with_hint_text(hint)
                            .into_warning(),
                    );
                }
                ChecksConfig { reprompt: None, expect: self.read_expect(layers, action) }
            }
            _ => ChecksConfig::default(),
        }
    }

    fn read_reprompt(&mut self, node: &YamlNode, has_expect: bool) -> Option<RepromptPolicy> {
        let block = node.get("reprompt").filter(|block| block.is_map());
        if has_expect && block.is_none() {
            return None;
        }
        let name = block.and_then(|block| block.text_at("validation"));
        let strict = node.flag_at("strict_schema") == Some(true);
        let written =
            block.into_iter().chain([node]).find_map(|n| n.lowercase_at("on_schema_mismatch"));
        let on_mismatch = match written.as_deref() {
            Some("warn") => OnMismatch::Warn,
            Some("reject") => OnMismatch::Reject,
            None if strict => OnMismatch::Reject,
            None if name.is_some() => match block.map(read_on_exhausted) {
                Some(OnExhausted::ReturnLast) => OnMismatch::Warn,
                _ => OnMismatch::RepromptIfValid,
            },
            _ => OnMismatch::Reprompt,
        };
        let once = on_mismatch != OnMismatch::Reprompt || node.flag_at("reprompt") == Some(false);
        let count = |key, default| block.map(|b| b.number_at(key).map_or(default, |n| n as u32));
        let is_on = |key| block.and_then(|block| block.flag_at(key)) == Some(true);
        Some(RepromptPolicy {
            max_attempts: count("max_attempts", 2).unwrap_or(if once { 1 } else { 2 }),
            validation: name.and_then(|name| {
                self.findings.ok_or_report(self.functions.find("reprompt_validation", &name))
            }),
            strict: strict || on_mismatch == OnMismatch::Reject,
            on_mismatch,
            on_exhausted: block.map(read_on_exhausted),
            reflect: is_on("use_self_reflection"),
            critique_from_attempt: count("critique_after_attempt", 2)
                .filter(|_| is_on("use_llm_critique")),
        })
    }
}

fn read_on_exhausted(block: &YamlNode) -> OnExhausted {
    match block.lowercase_at("on_exhausted").as_deref() {
        Some("fail") => OnExhausted::Fail,
        Some("raise") => OnExhausted::Raise,
        Some("return_last") => OnExhausted::ReturnLast,
        _ => OnExhausted::Default,
    }
}
