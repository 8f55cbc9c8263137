//! Expands `unnest`, `dedupe` and `take`, each into one action.

use agac_base::diagnostic::SpannedText;

use super::entry::FlowEntry;
use super::expander::FlowExpander;
use crate::config::action_kind::WorkConfig;
use crate::config::guard::GuardConfig;
use crate::config::sets::OperatorConfig;
use crate::plan::OnFalse;

impl FlowExpander<'_, '_> {
    pub(super) fn expand_unnest(&mut self, entry: &FlowEntry) -> Option<()> {
        let operator = OperatorConfig::unnest(&entry.node)?;
        self.add_operator(entry, operator, "Makes a record of each item of a list")?;
        Some(())
    }

    pub(super) fn expand_dedupe(&mut self, entry: &FlowEntry) -> Option<()> {
        let findings = &mut self.action_list.reader.findings;
        let operator = findings.ok_or_report(OperatorConfig::dedupe(&entry.node))?;
        let index = self.add_operator(entry, operator, "Keeps the first of equal records")?;
        self.action_list.actions[index].dependencies.extend(entry.node.texts_at("of"));
        Some(())
    }

    pub(super) fn expand_take(&mut self, entry: &FlowEntry) -> Option<()> {
        let operator = OperatorConfig::take(&entry.node)?;
        let index = self.add_operator(entry, operator, "Keeps the first records that qualify")?;
        let action = &mut self.action_list.actions[index];
        action.dependencies.extend(entry.node.texts_at("of"));
        action.guard = entry.node.text_at("where").map(filtering_guard);
        Some(())
    }

    /// Adds the entry's action, and returns its index.
    fn add_operator(
        &mut self,
        entry: &FlowEntry,
        operator: OperatorConfig,
        intent: &str,
    ) -> Option<usize> {
        let work = WorkConfig::Operator(operator);
        let index = self.action_list.add_generated(entry.name.clone(), work, self.defaults)?;
        let action = &mut self.action_list.actions[index];
        action.intent = intent.into();
        action.dependencies = entry.node.texts_at("dependencies");
        Some(index)
    }
}

fn filtering_guard(condition: SpannedText) -> GuardConfig {
    GuardConfig { condition, function: None, passthrough_on_error: None, on_false: OnFalse::Filter }
}
