//! Reads an action's `guard`: the condition that a record must meet for the action to run on it.

use agac_base::diagnostic::{Code, SpannedText};

use super::reader::{ActionHeader, ActionReader};
use super::yaml_node::YamlNode;
use crate::plan::{OnFalse, PythonFunction};

/// A guard whose condition has not been parsed yet.
pub struct GuardConfig {
    pub condition: SpannedText,
    /// The Python function that a `udf:` condition names.
    pub function: Option<PythonFunction>,
    /// Whether a record passes when that function raises an exception, or `None` if not set.
    pub passthrough_on_error: Option<bool>,
    pub on_false: OnFalse,
}

impl ActionReader<'_> {
    /// Reads a `guard`, which is either a condition or a map with a `condition`.
    pub(super) fn read_guard(
        &mut self,
        guard: &YamlNode,
        action: &ActionHeader,
    ) -> Option<GuardConfig> {
        let Some(condition) = guard.text().or_else(|| guard.text_at("condition")) else {
            if action.is_well_formed {
                let finding =
                    Code::MissingKey.error_at(&guard.span, "this guard has no `condition`");
                self.findings
                    .push(finding.with_hint_text("add one, such as `condition: rate.stars >= 4`"));
            }
            return None;
        };
        let function = match condition.value.trim().strip_prefix("udf:") {
            Some(name) => {
                let name = SpannedText { value: name.to_owned(), span: condition.span.clone() };
                Some(self.findings.ok_or_report(self.functions.find("udf_tool", &name))?)
            }
            None => None,
        };
        let on_false = match guard.lowercase_at("on_false").as_deref() {
            Some("skip") => OnFalse::Skip,
            Some("warn") => OnFalse::Warn,
            None if function.is_some() => OnFalse::Skip,
            _ => OnFalse::Filter,
        };
        let passthrough_on_error = guard.flag_at("passthrough_on_error");
        Some(GuardConfig { condition, function, passthrough_on_error, on_false })
    }
}
