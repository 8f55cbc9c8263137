//! Expands `loop` into a copy of a branch (a reusable list of actions) for each round, up to
//! `max_iterations`, and one action that takes each record's last result. A record skips the later
//! rounds once `until` is true.

use std::ops::Range;

use agac_base::diagnostic::{Code, Finding, SpannedText};

use super::branch::BranchFile;
use super::context::FlowGate;
use super::entry::FlowEntry;
use super::expander::FlowExpander;
use super::included_branch::BranchInputBinding;
use super::link::FlowLinker;
use crate::config::action_kind::WorkConfig;
use crate::config::yaml_node::YamlNode;

/// A loop whose rounds have been added, but not yet linked to each other.
pub(super) struct LoopEntry {
    /// The action that ends the loop.
    end_action_index: usize,
    /// The indexes of its rounds among the copies of branches.
    instances: Range<usize>,
    until: SpannedText,
    /// The action of the branch whose output the loop passes on.
    result: SpannedText,
    /// The actions whose outputs are inputs of the next round.
    feedback: Vec<SpannedText>,
}

impl FlowExpander<'_, '_> {
    pub(super) fn expand_loop(&mut self, entry: &FlowEntry) -> Option<LoopEntry> {
        let node = &entry.node;
        let findings = &mut *self.action_list.reader.findings;
        let branch = self.branch_loader.load(&node.text_at("include")?, findings)?;
        let until = node.text_at("until")?;
        let result = node.text_at("result")?;
        let mut errors = Vec::new();
        errors.extend(check_loop_output(&branch, node, &result).err());
        if until.value.trim().starts_with("udf:") {
            let finding = Code::InvalidFlow.error_at(&until.span, "`until` cannot call a function");
            errors.push(
                finding.with_hint_text("make it a tool of the branch, and test the tool's output"),
            );
        }
        let mut feedback = Vec::new();
        for (input, written) in node.non_null_entries_at("feedback") {
            let action = written.value.text()?;
            errors.extend(branch.check_has_input(input, &written.key_span).err());
            errors.extend(check_loop_output(&branch, node, &action).err());
            feedback.push((input, action));
        }
        if !errors.is_empty() {
            findings.extend(errors);
            return None;
        }

        let start = self.instances.len();
        let max_rounds = node.count_at("max_iterations")?;
        let mut earlier_prefix: Option<String> = None;
        for round in 1..=max_rounds {
            let name = format!("{}_iter{round}", entry.name.value);
            let prefix = format!("{name}__");
            let inputs = feedback.iter().map(|(input, action)| {
                let binding = BranchInputBinding::Feedback {
                    action: action.value.clone(),
                    earlier_prefix: earlier_prefix.clone(),
                };
                ((*input).to_owned(), binding)
            });
            let name = SpannedText { value: name, span: entry.name.span.clone() };
            self.instantiate_branch(entry, branch.clone(), name, prefix.clone(), inputs.collect())?;
            earlier_prefix = Some(prefix);
        }
        let action =
            self.action_list.add_generated(entry.name.clone(), WorkConfig::Join, self.defaults)?;
        self.action_list.actions[action].intent =
            format!("Takes {} from each record's last round", result.value);
        let feedback = feedback.into_iter().map(|(_, action)| action).collect();
        Some(LoopEntry {
            end_action_index: action,
            instances: start..self.instances.len(),
            until,
            result,
            feedback,
        })
    }
}

/// Checks that an action which the loop reads is an output of the branch, and is not removed.
fn check_loop_output(
    branch: &BranchFile,
    entry: &YamlNode,
    action: &SpannedText,
) -> Result<(), Finding> {
    branch.check_has_action(&action.value, &action.span)?;
    let name = &action.value;
    let (message, hint) = if entry.texts_at("remove").iter().any(|removed| removed.value == *name) {
        (format!("the loop needs `{name}`, but removes it"), "take it out of `remove`")
    } else if !branch.outputs.contains(name) {
        let message = format!("`{name}` is not an output of the branch `{}`", branch.name);
        (message, "list it under the branch's `outputs`")
    } else {
        return Ok(());
    };
    Err(Code::InvalidFlow.error_at(&action.span, message).with_hint_text(hint))
}

impl FlowLinker<'_, '_> {
    /// Makes each round wait for the one before it, and the loop's end for all of them.
    pub(super) fn link_loop(&mut self, loop_entry: &LoopEntry) {
        let instances = self.instances;
        let mut earlier_prefix: Option<&str> = None;
        for round in &instances[loop_entry.instances.clone()] {
            let full_name = |prefix: &str, name: &SpannedText| SpannedText {
                value: format!("{prefix}{}", name.value),
                span: name.span.clone(),
            };
            let result = full_name(&round.prefix, &loop_entry.result);
            let Some(index) = self.find_loop_result(&result) else {
                // Marks this round, the later rounds and the loop's end as malformed. They are
                // contiguous in the action list.
                let unlinked = &mut self.action_list.actions
                    [round.members.start..=loop_entry.end_action_index];
                for action in unlinked {
                    action.is_well_formed = false;
                }
                return;
            };
            self.action_list.actions[index].flow.until = Some(loop_entry.until.clone());
            self.action_list.actions[loop_entry.end_action_index].dependencies.push(result);
            for index in round.members.clone() {
                if round.first_members.contains(&index) {
                    self.reject_guard_on_round_start(index);
                }
                self.reject_file_tool(index);
            }
            if let Some(earlier_prefix) = earlier_prefix {
                for &first in &round.first_members {
                    let action = &mut self.action_list.actions[first];
                    let dependencies = [&loop_entry.result].into_iter().chain(&loop_entry.feedback);
                    action.dependencies.extend(
                        dependencies.map(|dependency| full_name(earlier_prefix, dependency)),
                    );
                    let after = full_name(earlier_prefix, &loop_entry.result).value;
                    action.flow.gate = Some(FlowGate::NextRound { after });
                }
            }
            earlier_prefix = Some(&round.prefix);
        }
    }

    /// Returns the index of a round's result action. Reports an error if it is missing or has
    /// versions.
    fn find_loop_result(&mut self, name: &SpannedText) -> Option<usize> {
        let index = *self.find_or_report(name).first()?;
        let action = &self.action_list.actions[index];
        if action.version.is_none() {
            return Some(index);
        }
        let message = format!("`{}` has versions, and a loop has one result", action.base_name());
        let hint = "merge the versions in an action of their own, and make that the `result`";
        self.report(Code::InvalidFlow.error_at(&name.span, message).with_hint_text(hint));
        None
    }

    fn reject_guard_on_round_start(&mut self, index: usize) {
        let action = &self.action_list.actions[index];
        if let Some(guard) = &action.guard {
            let name = action.base_name();
            let message = format!("`{name}` starts each round of a loop, so it takes no guard");
            let finding = Code::InvalidFlow.error_at(&guard.condition.span, message);
            self.report(finding.with_hint_text("put the guard on an action before the loop"));
        }
    }

    fn reject_file_tool(&mut self, index: usize) {
        let action = &self.action_list.actions[index];
        if matches!(&action.work, WorkConfig::Tool(tool) if tool.is_per_file) {
            let name = action.base_name();
            let message = format!("`{name}` takes whole files, but records leave a loop singly");
            let finding = Code::InvalidFlow.error_at(&action.name.span, message);
            self.report(
                finding.with_hint_text("use `granularity: record`, or move it after the loop"),
            );
        }
    }
}
