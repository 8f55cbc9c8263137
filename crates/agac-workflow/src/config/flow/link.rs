//! Looks up the names that flow entries use.

use std::collections::HashMap;

use super::include::IncludedBranch;
use crate::config::roster::ActionList;
use agac_base::diagnostic::{Code, Finding, SpannedText, quoted_list, unknown_name_hint};

pub(super) struct FlowLinker<'a, 'r> {
    pub(super) action_list: &'a mut ActionList<'r>,
    pub(super) instances: &'a [IncludedBranch],
    /// An action's name gives itself; the name that versions share gives them all.
    indexes_by_name: HashMap<String, Vec<usize>>,
}

impl<'a, 'r> FlowLinker<'a, 'r> {
    pub(super) fn new(roster: &'a mut ActionList<'r>, instances: &'a [IncludedBranch]) -> Self {
        let mut names: HashMap<_, Vec<_>> = HashMap::new();
        for (index, action) in roster.actions.iter().enumerate() {
            names.entry(action.name.value.clone()).or_default().push(index);
            if action.version.is_some() {
                names.entry(action.prefixed_base_name()).or_default().push(index);
            }
        }
        Self { action_list: roster, instances, indexes_by_name: names }
    }

    pub(super) fn report(&mut self, finding: Finding) {
        self.action_list.reader.findings.push(finding);
    }

    pub(super) fn actions_named(&self, name: &str) -> &[usize] {
        self.indexes_by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// The copy of a branch that goes by this name; for a loop, its first round.
    pub(super) fn find_instance(&self, name: &str) -> Option<&'a IncludedBranch> {
        let goes_by =
            |it: &&IncludedBranch| it.loop_name.as_ref().unwrap_or(&it.name.value) == name;
        self.instances.iter().find(goes_by)
    }

    /// The actions that a name stands for. If there are none, that is reported.
    pub(super) fn find_or_report(&mut self, name: &SpannedText) -> Vec<usize> {
        let (found, wanted) = (self.actions_named(&name.value).to_vec(), name.value.as_str());
        if !found.is_empty() {
            return found;
        }
        let (message, hint) = if self.action_list.disabled_names.contains(&name.value) {
            let message = format!("`{wanted}` is needed here, but it has `is_operational: false`");
            (message, "turn it on, or take it out of this entry".to_owned())
        } else if let Some(included) = self.find_instance(wanted) {
            let outputs = included.outputs();
            let outputs = quoted_list(outputs.iter().map(String::as_str));
            let message = format!("`{wanted}` is a copy of a branch, not an action");
            (message, format!("name one of its outputs: {outputs}"))
        } else if !self.action_list.is_complete {
            return found;
        } else {
            let outside = self.action_list.actions.iter().enumerate().filter(|(index, _)| {
                !self.instances.iter().any(|included| included.members.contains(index))
            });
            let mut names: Vec<_> =
                outside.map(|(_, action)| action.prefixed_base_name()).collect();
            for included in self.instances.iter().filter(|included| included.loop_name.is_none()) {
                names.extend(included.outputs());
            }
            names.dedup();
            let hint = match wanted {
                "source" => "every action can read `source` as it is".to_owned(),
                _ => unknown_name_hint(wanted, names.iter().map(String::as_str), "add that action"),
            };
            (format!("the workflow has no action `{wanted}`"), hint)
        };
        self.report(Code::UnknownAction.error_at(&name.span, message).with_hint(hint));
        found
    }

    /// Whether the workflow may read an action. If not, that is reported.
    pub(super) fn check_accessible(&mut self, index: usize, name: &SpannedText) -> bool {
        let refusal = self.action_list.actions[index].private_access_error(&name.span);
        refusal.map(|finding| self.report(finding)).is_none()
    }

    /// Refuses the workflow's own dependencies on a branch as a whole, or on its insides.
    pub(super) fn check_dependencies(&mut self) {
        for index in 0..self.action_list.actions.len() {
            if self.action_list.actions[index].flow.branch_instance.is_some() {
                continue;
            }
            let mut needs = std::mem::take(&mut self.action_list.actions[index].dependencies);
            let written = needs.len();
            needs.retain(|need| match self.actions_named(&need.value).first() {
                Some(&first) => self.check_accessible(first, need),
                None => {
                    self.find_instance(&need.value).is_none()
                        || !self.find_or_report(need).is_empty()
                }
            });
            let action = &mut self.action_list.actions[index];
            action.is_well_formed &= needs.len() == written;
            action.dependencies = needs;
        }
    }
}
