//! Reads `reprompt` and `on_schema_mismatch`, which say when a model is asked again after a reply
//! that breaks its schema or fails a validation function.

use crate::config::reader::ActionReader;
use crate::config::yaml_node::YamlNode;
use crate::plan::{OnExhausted, OnMismatch, RepromptPolicy};

const DEFAULT_MAX_ATTEMPTS: u32 = 2;
const DEFAULT_CRITIQUE_AFTER_ATTEMPT: u32 = 2;

impl ActionReader<'_> {
    /// Reads the policy of a model action, which has a policy even without a `reprompt` block.
    pub(super) fn read_reprompt(&mut self, action: &YamlNode) -> RepromptPolicy {
        let block = action.get("reprompt").filter(|block| block.is_map());
        let count_or = |key, default| {
            block.and_then(|block| block.number_at(key)).map_or(default, |count| count as u32)
        };
        let is_on = |key| block.and_then(|block| block.flag_at(key)) == Some(true);

        let on_mismatch = read_on_mismatch(action, block);
        let asks_once = block.is_none()
            && (on_mismatch != OnMismatch::Reprompt || action.flag_at("reprompt") == Some(false));
        let validation = block.and_then(|block| block.text_at("validation"));
        let critique_from_attempt = if is_on("use_llm_critique") {
            Some(count_or("critique_after_attempt", DEFAULT_CRITIQUE_AFTER_ATTEMPT))
        } else {
            None
        };
        RepromptPolicy {
            max_attempts: if asks_once {
                1
            } else {
                count_or("max_attempts", DEFAULT_MAX_ATTEMPTS)
            },
            validation: validation.and_then(|name| {
                self.findings.ok_or_report(self.functions.find("reprompt_validation", &name))
            }),
            strict: action.flag_at("strict_schema") == Some(true)
                || on_mismatch == OnMismatch::Reject,
            on_mismatch,
            on_exhausted: block.map(read_on_exhausted),
            reflect: is_on("use_self_reflection"),
            critique_from_attempt,
        }
    }
}

/// Reads what happens to a reply that breaks the schema. `block` is the action's `reprompt`.
fn read_on_mismatch(action: &YamlNode, block: Option<&YamlNode>) -> OnMismatch {
    let written = block
        .and_then(|block| block.lowercase_at("on_schema_mismatch"))
        .or_else(|| action.lowercase_at("on_schema_mismatch"));
    let has_validation = block.is_some_and(|block| block.text_at("validation").is_some());
    match written.as_deref() {
        Some("warn") => OnMismatch::Warn,
        Some("reject") => OnMismatch::Reject,
        None if action.flag_at("strict_schema") == Some(true) => OnMismatch::Reject,
        None if has_validation => match block.map(read_on_exhausted) {
            Some(OnExhausted::ReturnLast) => OnMismatch::Warn,
            _ => OnMismatch::RepromptIfValid,
        },
        _ => OnMismatch::Reprompt,
    }
}

/// Reads what happens to a record whose last reply still fails, from `reprompt` or `expect`.
pub(super) fn read_on_exhausted(block: &YamlNode) -> OnExhausted {
    match block.lowercase_at("on_exhausted").as_deref() {
        Some("fail") => OnExhausted::Fail,
        Some("raise") => OnExhausted::Raise,
        Some("return_last") => OnExhausted::ReturnLast,
        _ => OnExhausted::Default,
    }
}
