//! Reads the checks on an action's output: `reprompt`, which asks the model again after an invalid
//! reply, and `expect`, which tests the output against rules.

mod builtin;
mod custom;
mod expect;
mod reprompt;
mod rule;
mod suite;
mod types;

use agac_base::diagnostic::Code;

pub(crate) use self::expect::ExpectConfig;
pub(crate) use self::rule::{JudgeConfig, RuleTestConfig};
pub(super) use self::types::builtin_rule_names;
use super::action_kind::WorkConfig;
use super::reader::{ActionHeader, ActionReader, SettingLayers};
use super::yaml_node::YamlNode;
use crate::plan::RepromptPolicy;

#[derive(Default)]
pub struct ChecksConfig {
    pub reprompt: Option<RepromptPolicy>,
    pub expect: Option<ExpectConfig>,
}

impl ChecksConfig {
    /// Returns whether any rule asks a model to judge the output.
    pub(crate) fn calls_model(&self) -> bool {
        let mut rules = self.expect.iter().flat_map(|expect| &expect.rules);
        rules.any(|rule| matches!(rule.test, RuleTestConfig::Judge(_)))
    }
}

impl ActionReader<'_> {
    /// Reads the checks that suit this kind of action. Only model actions and tools have checks.
    pub(super) fn read_checks(
        &mut self,
        layers: &SettingLayers,
        action: &ActionHeader,
        work: &WorkConfig,
    ) -> ChecksConfig {
        match work {
            WorkConfig::Llm(_) => {
                let expect = self.read_expect(layers, action, work);
                // With `expect` and no `reprompt` block, only `expect` asks the model again.
                let has_reprompt = layers.merged.get("reprompt").is_some_and(YamlNode::is_map);
                let reprompt = if expect.is_none() || has_reprompt {
                    Some(self.read_reprompt(layers.merged))
                } else {
                    None
                };
                ChecksConfig { reprompt, expect }
            }
            WorkConfig::Tool(_) | WorkConfig::Mcp(_) => {
                if let Some(entry) = layers.own.entry("reprompt")
                    && entry.value.is_map()
                {
                    let message = "a tool is never asked again, so `reprompt` does nothing here";
                    let hint = "to test its output, write `expect` with rules";
                    self.findings.push(
                        Code::Incompatible
                            .error_at(&entry.key_span, message)
                            .with_hint_text(hint)
                            .into_warning(),
                    );
                }
                ChecksConfig { reprompt: None, expect: self.read_expect(layers, action, work) }
            }
            _ => ChecksConfig::default(),
        }
    }
}
