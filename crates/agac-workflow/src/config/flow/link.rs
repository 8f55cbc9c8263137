//! The second pass over flow entries (`include`, `route`, `join` and `loop`), which resolves the
//! names that they use once all actions are known. Each kind of entry adds a `link_*` method in its
//! own file.

use std::collections::HashMap;

use agac_base::diagnostic::{Code, Finding, SpannedText, quoted_list, unknown_name_hint};

use super::included_branch::IncludedBranch;
use crate::config::action_list::ActionList;

/// Connects the actions of flow entries to the actions that the entries name.
pub(super) struct FlowLinker<'a, 'r> {
    pub(super) action_list: &'a mut ActionList<'r>,
    pub(super) instances: &'a [IncludedBranch],
    /// The indexes of the actions that each name refers to. The base name of an action with
    /// `versions` refers to all of its copies.
    indexes_by_name: HashMap<String, Vec<usize>>,
}

impl<'a, 'r> FlowLinker<'a, 'r> {
    pub(super) fn new(
        action_list: &'a mut ActionList<'r>,
        instances: &'a [IncludedBranch],
    ) -> Self {
        let mut names: HashMap<_, Vec<_>> = HashMap::new();
        for (index, action) in action_list.actions.iter().enumerate() {
            names.entry(action.name.value.clone()).or_default().push(index);
            if action.version.is_some() {
                names.entry(action.prefixed_base_name()).or_default().push(index);
            }
        }
        Self { action_list, instances, indexes_by_name: names }
    }

    pub(super) fn report(&mut self, finding: Finding) {
        self.action_list.reader.findings.push(finding);
    }

    pub(super) fn actions_named(&self, name: &str) -> &[usize] {
        self.indexes_by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// Finds the copy of a branch (a reusable list of actions) with this name. A loop's name finds
    /// its first round.
    pub(super) fn find_instance(&self, name: &str) -> Option<&'a IncludedBranch> {
        let has_name = |included: &&IncludedBranch| {
            included.loop_name.as_ref().unwrap_or(&included.name.value) == name
        };
        self.instances.iter().find(has_name)
    }

    /// Returns the indexes of the actions that a name refers to. Reports an error if there are
    /// none, unless an earlier error may have left the action out.
    pub(super) fn find_or_report(&mut self, name: &SpannedText) -> Vec<usize> {
        let wanted = name.value.as_str();
        let found = self.actions_named(wanted).to_vec();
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

    /// Returns whether the workflow may read an action. Reports an error if it may not.
    pub(super) fn check_accessible(&mut self, index: usize, name: &SpannedText) -> bool {
        let error = self.action_list.actions[index].private_access_error(&name.span);
        let Some(finding) = error else { return true };
        self.report(finding);
        false
    }

    /// Refuses the workflow's own dependencies on a branch as a whole, or on its private actions.
    pub(super) fn check_dependencies(&mut self) {
        for index in 0..self.action_list.actions.len() {
            if self.action_list.actions[index].flow.branch_instance.is_some() {
                continue;
            }
            let mut dependencies =
                std::mem::take(&mut self.action_list.actions[index].dependencies);
            let written_count = dependencies.len();
            dependencies.retain(|dependency| match self.actions_named(&dependency.value).first() {
                Some(&first) => self.check_accessible(first, dependency),
                None => {
                    // Any other unknown name is kept, for the compiler to report.
                    self.find_instance(&dependency.value).is_none()
                        || !self.find_or_report(dependency).is_empty()
                }
            });
            let action = &mut self.action_list.actions[index];
            action.is_well_formed &= dependencies.len() == written_count;
            action.dependencies = dependencies;
        }
    }
}
