//! `join`: one action that takes each record back from the case that it went through.

use super::FlowExpander;
use super::entry::FlowEntry;
use super::link::FlowLinker;
use crate::config::work::WorkConfig;
use agac_base::diagnostic::{Code, SpannedText};

pub(super) struct JoinEntry {
    action_index: usize,
    sources: Vec<SpannedText>,
}

impl FlowExpander<'_, '_> {
    pub(super) fn expand_join(&mut self, entry: &FlowEntry) -> Option<JoinEntry> {
        let of = entry.node.texts_at("of");
        if of.is_empty() {
            let finding =
                Code::InvalidFlow.error_at(&entry.name.span, "this join has nothing to join");
            self.report(finding.with_hint_text("list the last action of each case under `of`"));
            return None;
        }
        let action =
            self.action_list.add_generated(entry.name.clone(), WorkConfig::Pick, self.defaults)?;
        let join = &mut self.action_list.actions[action];
        join.intent = "Takes each record from the case that it went through".into();
        join.flow.is_join = true;
        Some(JoinEntry { action_index: action, sources: of })
    }
}

impl FlowLinker<'_, '_> {
    pub(super) fn link_join(&mut self, join: &JoinEntry) {
        let mut needs: Vec<SpannedText> = Vec::new();
        for written in &join.sources {
            let Some(need) = self.resolve_join_source(written) else { continue };
            if needs.iter().any(|other| other.value == need.value) {
                let message = format!("`{}` is listed twice", need.value);
                self.report(
                    Code::InvalidFlow.error_at(&need.span, message).with_hint_text("remove one"),
                );
            } else {
                needs.push(need);
            }
        }
        let action = &mut self.action_list.actions[join.action_index];
        action.is_well_formed &= needs.len() == join.sources.len();
        action.dependencies = needs;
    }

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
