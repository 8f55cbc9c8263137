//! Closes the indirect ways by which a dropped field, or one that is only for judges, could reach
//! an action: through a seed file, or quoted in the verdict of another action's `expect` rules.

use std::path::PathBuf;

use agac_lang::checks::VERDICT_KEY;
use serde_json::Value;

use super::field_ref::FieldRef;

/// What is kept from an action besides the fields themselves.
#[derive(Default)]
pub struct WithheldData {
    /// Whether the action drops any field, or has one that only its judges see.
    pub has_hidden_fields: bool,
    pub(crate) hidden_details: Vec<HiddenVerdictDetail>,
    /// The files of the seeds that the action may not see whole.
    pub seed_files: Vec<PathBuf>,
    /// The dropped fields that no schema declares, so that only a record can show a misspelling.
    pub(crate) undeclared_drops: Vec<FieldRef>,
    /// Each namespace that holds an item of a list in the input row, with the path of that list.
    pub unnested_input_lists: Vec<(String, Vec<String>)>,
}

/// The `detail` in another action's verdict, which may quote a field that is held back.
pub struct HiddenVerdictDetail {
    pub namespace: String,
    /// The rule's id. `None` stands for every rule.
    pub(crate) rule_id: Option<String>,
}

impl WithheldData {
    /// Returns a copy of the output of the action `namespace` with the hidden details blank, or
    /// `None` if none is hidden.
    pub fn redact_details(&self, namespace: &str, output: &Value) -> Option<Value> {
        let hidden: Vec<_> =
            self.hidden_details.iter().filter(|detail| detail.namespace == namespace).collect();
        if hidden.is_empty() || output.get(VERDICT_KEY).is_none() {
            return None;
        }
        let mut output = output.clone();
        for outcome in output.get_mut(VERDICT_KEY)?.get_mut("outcomes")?.as_array_mut()? {
            let is_hidden = hidden
                .iter()
                .any(|detail| detail.rule_id.as_ref().is_none_or(|rule| outcome["id"] == *rule));
            if is_hidden && let Some(detail) = outcome.get_mut("detail") {
                *detail = "".into();
            }
        }
        Some(output)
    }
}
