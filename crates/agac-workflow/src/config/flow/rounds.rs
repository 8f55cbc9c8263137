//! `loop`: a copy of a branch for each round, and one action that takes each record's last result.

use std::ops::Range;

use super::FlowExpander;
use super::branch::BranchFile;
use super::entry::FlowEntry;
use super::include::BranchInputBinding;
use super::link::FlowLinker;
use super::place::FlowGate;
use crate::config::node::YamlNode;
use crate::config::work::WorkConfig;
use agac_base::diagnostic::{Code, Finding, SpannedText};

pub(super) struct LoopEntry {
    /// The action that ends the loop.
    end_action_index: usize,
    instances: Range<usize>,
    until: SpannedText,
    result: SpannedText,
    /// The actions that are fed back.
    feedback: Vec<SpannedText>,
}

impl FlowExpander<'_, '_> {
    pub(super) fn expand_loop(&mut self, entry: &FlowEntry) -> Option<LoopEntry> {
        let (node, findings) = (&entry.node, &mut *self.action_list.reader.findings);
        let branch = self.branch_loader.load(&node.text_at("include")?, findings)?;
        let (until, result) = (node.text_at("until")?, node.text_at("result")?);
        let mut faults: Vec<_> =
            check_loop_output(&branch, node, &result).err().into_iter().collect();
        if until.value.trim().starts_with("udf:") {
            let finding = Code::InvalidFlow.error_at(&until.span, "`until` cannot call a function");
            faults.push(
                finding.with_hint_text("make it a tool of the branch, and test the tool's output"),
            );
        }
        let mut feedback = Vec::new();
        for (input, written) in
            node.get("feedback").into_iter().flat_map(YamlNode::non_null_entries)
        {
            let action = written.value.text()?;
            faults.extend(branch.check_has_input(input, &written.key_span).err());
            faults.extend(check_loop_output(&branch, node, &action).err());
            feedback.push((input, action));
        }
        if !faults.is_empty() {
            findings.extend(faults);
            return None;
        }

        let (start, most) = (self.instances.len(), node.number_at("max_iterations")? as usize);
        let mut earlier = None;
        for round in 1..=most {
            let name = format!("{}_iter{round}", entry.name.value);
            let prefix = format!("{name}__");
            let inputs = feedback.iter().map(|(input, action)| {
                let (action, earlier) = (action.value.clone(), Option::clone(&earlier));
                ((*input).to_owned(), BranchInputBinding::Feedback { action, earlier })
            });
            let name = SpannedText { value: name, span: entry.name.span.clone() };
            self.instantiate_branch(entry, branch.clone(), name, prefix.clone(), inputs.collect())?;
            earlier = Some(prefix);
        }
        let action =
            self.action_list.add_generated(entry.name.clone(), WorkConfig::Pick, self.defaults)?;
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

fn check_loop_output(
    branch: &BranchFile,
    entry: &YamlNode,
    action: &SpannedText,
) -> Result<(), Finding> {
    branch.check_has_action(&action.value, &action.span)?;
    let name = &action.value;
    let (message, hint) = if entry.texts_at("remove").iter().any(|gone| gone.value == *name) {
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
    pub(super) fn link_loop(&mut self, rounds: &LoopEntry) {
        let instances = self.instances;
        let mut earlier: Option<&str> = None;
        for round in &instances[rounds.instances.clone()] {
            let full = |prefix: &str, name: &SpannedText| SpannedText {
                value: format!("{prefix}{}", name.value),
                span: name.span.clone(),
            };
            let result = full(&round.prefix, &rounds.result);
            let Some(index) = self.find_loop_result(&result) else {
                // The rounds lie just before the action that ends them.
                let unlinked =
                    &mut self.action_list.actions[round.members.start..=rounds.end_action_index];
                unlinked.iter_mut().for_each(|action| action.is_well_formed = false);
                return;
            };
            self.action_list.actions[index].flow.until = Some(rounds.until.clone());
            self.action_list.actions[rounds.end_action_index].dependencies.push(result);
            for index in round.members.clone() {
                self.check_loop_member(index, round.first_members.contains(&index));
            }
            if let Some(earlier) = earlier {
                for &first in &round.first_members {
                    let action = &mut self.action_list.actions[first];
                    let needs = [&rounds.result].into_iter().chain(&rounds.feedback);
                    action.dependencies.extend(needs.map(|need| full(earlier, need)));
                    let after = full(earlier, &rounds.result).value;
                    action.flow.gate = Some(FlowGate::NextRound { after });
                }
            }
            earlier = Some(&round.prefix);
        }
    }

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

    fn check_loop_member(&mut self, index: usize, is_first: bool) {
        let action = &self.action_list.actions[index];
        let (label, findings) = (action.base_name(), &mut *self.action_list.reader.findings);
        if let Some(guard) = action.guard.as_ref().filter(|_| is_first) {
            let message = format!("`{label}` starts each round of a loop, so it takes no guard");
            let hint = "put the guard on an action before the loop";
            findings.push(
                Code::InvalidFlow.error_at(&guard.condition.span, message).with_hint_text(hint),
            );
        }
        if matches!(&action.work, WorkConfig::Tool(tool) if tool.is_per_file) {
            let message = format!("`{label}` takes whole files, but records leave a loop singly");
            let hint = "use `granularity: record`, or move it after the loop";
            findings
                .push(Code::InvalidFlow.error_at(&action.name.span, message).with_hint_text(hint));
        }
    }
}
