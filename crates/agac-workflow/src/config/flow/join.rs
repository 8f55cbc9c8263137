//! Expands `join`: one action that merges the cases of a `route`, by taking each record's output
//! from the case that the record went through.

use agac_base::diagnostic::{Code, SpannedText};

use super::entry::FlowEntry;
use super::expander::FlowExpander;
use super::link::FlowLinker;
use crate::config::action_kind::WorkConfig;

/// A join whose action has been added, but not yet linked to its sources.
pub(super) struct JoinEntry {
    action_index: usize,
    /// The last action of each case, as `of` lists them.
    sources: Vec<SpannedText>,
}

impl FlowExpander<'_, '_> {
    pub(super) fn expand_join(&mut self, entry: &FlowEntry) -> Option<JoinEntry> {
        let sources = entry.node.texts_at("of");
        if sources.is_empty() {
            let finding =
                Code::InvalidFlow.error_at(&entry.name.span, "this join has nothing to join");
            self.report(finding.with_hint_text("list the last action of each case under `of`"));
            return None;
        }
        let action_index =
            self.action_list.add_generated(entry.name.clone(), WorkConfig::Join, self.defaults)?;
        let join = &mut self.action_list.actions[action_index];
        join.intent = "Takes each record from the case that it went through".into();
        join.flow.is_join = true;
        Some(JoinEntry { action_index, sources })
    }
}

impl FlowLinker<'_, '_> {
    /// Makes the join's action depend on each of its sources.
    pub(super) fn link_join(&mut self, join: &JoinEntry) {
        let mut dependencies: Vec<SpannedText> = Vec::new();
        for written in &join.sources {
            let Some(dependency) = self.resolve_join_source(written) else { continue };
            if dependencies.iter().any(|other| other.value == dependency.value) {
                let message = format!("`{}` is listed twice", dependency.value);
                self.report(
                    Code::InvalidFlow
                        .error_at(&dependency.span, message)
                        .with_hint_text("remove one"),
                );
            } else {
                dependencies.push(dependency);
            }
        }
        let action = &mut self.action_list.actions[join.action_index];
        action.is_well_formed &= dependencies.len() == join.sources.len();
        action.dependencies = dependencies;
    }

    /// Resolves an item of `of` to one action. The name of an included branch resolves to its
    /// output, if it has exactly one.
    fn resolve_join_source(&mut self, written: &SpannedText) -> Option<SpannedText> {
        let mut name = written.clone();
        if self.actions_named(&name.value).is_empty()
            && let Some(included) = self.find_instance(&name.value)
            && let [only] = &included.outputs()[..]
        {
            name.value.clone_from(only);
        }
        let index = *self.find_or_report(&name).first()?;
        if self.action_list.actions[index].version.is_some() {
            let message = format!("`{}` has versions, and a join takes one output", name.value);
            let hint = "merge the versions in an action of their own, and list that";
            self.report(Code::InvalidFlow.error_at(&name.span, message).with_hint_text(hint));
            return None;
        }
        self.check_accessible(index, &name).then_some(name)
    }
}
