//! Expands `include`, which copies the actions of a branch (a reusable list of actions) into the
//! workflow and binds the branch's inputs. Each round of a `loop` is such a copy too.

use std::rc::Rc;

use agac_base::diagnostic::{Code, SpannedText};
use indexmap::IndexMap;

use super::branch::BranchFile;
use super::entry::{FlowEntry, check_name};
use super::expander::FlowExpander;
use super::included_branch::{BranchInputBinding, IncludedBranch};
use super::overrides::{OverriddenAction, override_action};
use crate::config::model;
use crate::config::yaml_node::YamlNode;

impl FlowExpander<'_, '_> {
    pub(super) fn expand_include(&mut self, entry: &FlowEntry) -> Option<()> {
        let findings = &mut *self.action_list.reader.findings;
        let branch = self.branch_loader.load(&entry.name, findings)?;
        let (name, prefix) = match entry.node.text_at("as") {
            Some(name) => {
                findings.ok_or_report(check_name(&name))?;
                let prefix = format!("{}__", name.value);
                (name, prefix)
            }
            None => (entry.name.clone(), String::new()),
        };
        self.instantiate_branch(entry, branch, name, prefix, IndexMap::new())
    }

    /// Adds a copy of the branch's actions, with `prefix` before each name. `inputs` contains the
    /// feedback inputs that a loop has already bound.
    pub(super) fn instantiate_branch(
        &mut self,
        entry: &FlowEntry,
        branch: Rc<BranchFile>,
        name: SpannedText,
        prefix: String,
        mut inputs: IndexMap<String, BranchInputBinding>,
    ) -> Option<()> {
        if self.instances.iter().any(|other| other.name.value == name.value) {
            let message = format!("another copy of a branch is also named `{}`", name.value);
            let hint = "give each its own name, with `as` or `loop`";
            self.report(Code::InvalidName.error_at(&name.span, message).with_hint_text(hint));
            return None;
        }
        self.bind_inputs(entry, &branch, &prefix, &mut inputs);
        self.check_adjustments(entry, &branch);
        let removed_actions = entry.node.strings_at("remove");

        let start = self.action_list.actions.len();
        let defaults = self.defaults.clone().with_overrides(entry.node.get("defaults"));
        let mut short_names = Vec::new();
        for (action_name, written) in &branch.actions {
            if removed_actions.contains(&action_name.value) {
                continue;
            }
            let action_override =
                entry.node.get("override").and_then(|changes| changes.get(&action_name.value));
            let OverriddenAction { action, old_server_settings } =
                override_action(written, action_override, &defaults.merged);
            let keeps_api_key = action_override
                .is_none_or(|action_override| action_override.get("api_key").is_none());
            if keeps_api_key && let Some(block) = entry.node.get("defaults") {
                let findings = &mut *self.action_list.reader.findings;
                model::check_branch_key(&action, &self.defaults.merged, block, findings);
            }
            self.check_consumed_versions(&action, &inputs);
            let defaults = defaults.clone().with_overrides(old_server_settings.as_ref());
            short_names.extend(self.action_list.add_declared(&action, &defaults, &prefix));
            if self.action_list.is_over_limit {
                return None;
            }
        }

        let members = start..self.action_list.actions.len();
        let is_first = |index: &usize| {
            let dependencies = &self.action_list.actions[*index].dependencies;
            !dependencies.iter().any(|dependency| short_names.contains(&dependency.value))
        };
        let first_members = members.clone().filter(is_first).collect();
        self.instances.push(IncludedBranch {
            name,
            branch,
            prefix,
            members,
            first_members,
            loop_name: entry.node.string_at("loop"),
            short_names,
            removed_actions,
            inputs,
        });
        Some(())
    }

    /// Checks the entry's `defaults`, `override` and `remove` against the branch.
    fn check_adjustments(&mut self, entry: &FlowEntry, branch: &BranchFile) {
        let findings = &mut *self.action_list.reader.findings;
        if let Some(source) =
            entry.node.get("defaults").and_then(|block| block.entry("data_source"))
        {
            let finding =
                Code::InvalidFlow.error_at(&source.key_span, "a branch reads its workflow's input");
            findings
                .push(finding.with_hint_text("move `data_source` to the workflow's `defaults`"));
        }
        for (action, change) in entry.node.entries_at("override") {
            findings.ok_or_report(branch.check_has_action(action, &change.key_span));
            if let Some((_, key)) = change.value.entries().find(|(key, _)| *key == "name") {
                let finding =
                    Code::InvalidFlow.error_at(&key.key_span, "`override` cannot rename an action");
                findings.push(finding.with_hint_text("use `as` to tell copies of a branch apart"));
            }
        }
        for action in entry.node.texts_at("remove") {
            findings.ok_or_report(branch.check_has_action(&action.value, &action.span));
        }
    }

    /// Refuses a `version_consumption` whose source is a loop's feedback (the previous round's
    /// output), since the first round has no feedback.
    fn check_consumed_versions(
        &mut self,
        action: &YamlNode,
        inputs: &IndexMap<String, BranchInputBinding>,
    ) {
        let source = action.get("version_consumption").and_then(|block| block.text_at("source"));
        if let Some(source) = source
            && matches!(inputs.get(&source.value), Some(BranchInputBinding::Feedback { .. }))
        {
            let message = format!("`{}` is feedback, which round 1 lacks", source.value);
            let hint = "merge the versions in their own round, and feed that action back";
            self.report(Code::InvalidFlow.error_at(&source.span, message).with_hint_text(hint));
        }
    }
    /// Binds each input of the branch as the entry's `inputs` says. In a copy with no prefix, each
    /// input is bound to the workflow's action of the same name.
    fn bind_inputs(
        &mut self,
        entry: &FlowEntry,
        branch: &BranchFile,
        prefix: &str,
        inputs: &mut IndexMap<String, BranchInputBinding>,
    ) {
        let keeps_names = prefix.is_empty();
        for (input, written) in entry.node.non_null_entries_at("inputs") {
            let Some(action) = written.value.text() else { continue };
            if let Err(finding) = branch.check_has_input(input, &written.key_span) {
                self.report(finding);
            } else if inputs.contains_key(input) {
                let message = format!("`{input}` is in both `inputs` and `feedback`");
                let hint = "give the branch two inputs: one for the start, one for the feedback";
                self.report(
                    Code::InvalidFlow.error_at(&written.key_span, message).with_hint_text(hint),
                );
            } else if keeps_names && action.value != input {
                let message = format!("without `as`, `{input}` can only be bound to its namesake");
                self.report(
                    Code::InvalidFlow
                        .error_at(&action.span, message)
                        .with_hint_text("add `as: some_name`"),
                );
                inputs.insert(input.to_owned(), BranchInputBinding::Unbound);
            } else {
                inputs.insert(input.to_owned(), BranchInputBinding::WorkflowAction(action));
            }
        }
        for SpannedText { value: input, .. } in &branch.inputs {
            if inputs.contains_key(input) {
                continue;
            }
            let span = entry.name.span.clone();
            let binding = if keeps_names {
                BranchInputBinding::WorkflowAction(SpannedText { value: input.clone(), span })
            } else {
                let message =
                    format!("the input `{input}` of the branch `{}` is not bound", branch.name);
                let hint = format!("add `inputs: {{{input}: some_action}}`");
                self.report(Code::MissingKey.error_at(&span, message).with_hint(hint));
                BranchInputBinding::Unbound
            };
            inputs.insert(input.clone(), binding);
        }
    }
}
