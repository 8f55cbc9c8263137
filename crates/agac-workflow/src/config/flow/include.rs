//! `include`: a copy of a branch's actions, with its inputs bound.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;

use super::FlowExpander;
use super::branch::BranchFile;
use super::entry::{FlowEntry, check_name};
use super::link::FlowLinker;
use super::place::{BranchAlias, BranchInstance};
use crate::config::model::SERVER_SETTINGS;
use crate::config::node::{YamlKind, YamlNode};
use crate::config::{merge, model};
use agac_base::diagnostic::{Code, SpannedText};

/// A copy of a branch whose actions are read, and still name each other by their short names.
pub(super) struct IncludedBranch {
    /// What `as` or the loop calls it; else the branch's name.
    pub(super) name: SpannedText,
    pub(super) branch: Rc<BranchFile>,
    pub(super) prefix: String,
    pub(super) members: Range<usize>,
    /// The members that depend on no other.
    pub(super) first_members: Vec<usize>,
    pub(super) loop_name: Option<String>,
    /// The short names of its actions and of their versions.
    short_names: Vec<String>,
    removed_actions: Vec<String>,
    inputs: IndexMap<String, BranchInputBinding>,
}

pub(super) enum BranchInputBinding {
    WorkflowAction(SpannedText),
    /// An action of the branch, in the round with this prefix.
    Feedback {
        action: String,
        earlier: Option<String>,
    },
    Unbound,
}

impl IncludedBranch {
    /// The full names of its outputs.
    pub(super) fn outputs(&self) -> Vec<String> {
        let kept =
            self.branch.outputs.iter().filter(|output| !self.removed_actions.contains(output));
        kept.map(|output| format!("{}{output}", self.prefix)).collect()
    }
}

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

    /// Adds the branch's actions. `inputs` are those that a loop has bound already.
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
        self.bind_inputs(entry, &branch, prefix.is_empty(), &mut inputs);
        let findings = &mut *self.action_list.reader.findings;
        let (block, changes) = (entry.node.get("defaults"), entry.node.get("override"));
        if let Some(source) = block.and_then(|block| block.entry("data_source")) {
            let finding =
                Code::InvalidFlow.error_at(&source.key_span, "a branch reads its workflow's input");
            findings
                .push(finding.with_hint_text("move `data_source` to the workflow's `defaults`"));
        }
        for (action, change) in changes.into_iter().flat_map(YamlNode::entries) {
            findings.ok_or_report(branch.check_has_action(action, &change.key_span));
            if let Some((_, key)) = change.value.entries().find(|(key, _)| *key == "name") {
                let finding =
                    Code::InvalidFlow.error_at(&key.key_span, "`override` cannot rename an action");
                findings.push(finding.with_hint_text("use `as` to tell copies of a branch apart"));
            }
        }
        let mut removed = Vec::new();
        for action in entry.node.texts_at("remove") {
            findings.ok_or_report(branch.check_has_action(&action.value, &action.span));
            removed.push(action.value);
        }

        let defaults = self.defaults.clone().with_overrides(block);
        let (start, mut own) = (self.action_list.actions.len(), Vec::new());
        for (action, item) in branch.actions.iter().filter(|(a, _)| !removed.contains(&a.value)) {
            let change = changes.and_then(|changes| changes.get(&action.value));
            let earlier =
                change.and_then(|change| replaced_server_settings(item, change, &defaults.merged));
            let mut item = apply_override(item, change);
            if let Some((earlier, change)) = earlier.as_ref().zip(change) {
                remove_old_server_settings(&mut item, earlier, change, &defaults.merged);
            }
            let keeps_key = change.is_none_or(|change| change.get("api_key").is_none());
            if let Some(block) = block.filter(|_| keeps_key) {
                let findings = &mut *self.action_list.reader.findings;
                model::check_branch_key(&item, &self.defaults.merged, block, findings);
            }
            let defaults = defaults.clone().with_overrides(earlier.as_ref());
            let source = item.get("version_consumption").and_then(|c| c.text_at("source"));
            if let Some(source) = source
                && matches!(inputs.get(&source.value), Some(BranchInputBinding::Feedback { .. }))
            {
                let message = format!("`{}` is feedback, which round 1 lacks", source.value);
                let hint = "merge the versions in their own round, and feed that action back";
                self.report(Code::InvalidFlow.error_at(&source.span, message).with_hint_text(hint));
            }
            own.extend(self.action_list.add_declared(&item, &defaults, &prefix));
            if self.action_list.is_over_limit {
                return None;
            }
        }
        let members = start..self.action_list.actions.len();
        let is_first = |index: &usize| {
            !self.action_list.actions[*index]
                .dependencies
                .iter()
                .any(|need| own.contains(&need.value))
        };
        let firsts = members.clone().filter(is_first).collect();
        let of_loop = entry.node.string_at("loop");
        self.instances.push(IncludedBranch {
            name,
            branch,
            prefix,
            members,
            first_members: firsts,
            loop_name: of_loop,
            short_names: own,
            removed_actions: removed,
            inputs,
        });
        Some(())
    }

    /// Gives each input of the branch what the entry's `inputs` says.
    fn bind_inputs(
        &mut self,
        entry: &FlowEntry,
        branch: &BranchFile,
        names_stay: bool,
        inputs: &mut IndexMap<String, BranchInputBinding>,
    ) {
        for (input, written) in
            entry.node.get("inputs").into_iter().flat_map(YamlNode::non_null_entries)
        {
            let Some(action) = written.value.text() else { continue };
            if let Err(finding) = branch.check_has_input(input, &written.key_span) {
                self.report(finding);
            } else if inputs.contains_key(input) {
                let message = format!("`{input}` is in both `inputs` and `feedback`");
                let hint = "give the branch two inputs: one for the start, one for the feedback";
                self.report(
                    Code::InvalidFlow.error_at(&written.key_span, message).with_hint_text(hint),
                );
            } else if names_stay && action.value != input {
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
            let binding = if names_stay {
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

/// An action with each key of `change` replaced whole, or deleted if it is null there. What it
/// drops stays dropped.
fn apply_override(item: &YamlNode, change: Option<&YamlNode>) -> YamlNode {
    let mut item = item.clone();
    let Some((entries, change)) = item.entries_mut().zip(change) else { return item };
    merge::preserve_drops(entries, change);
    for (key, entry) in change.entries().filter(|(key, _)| !["name", "drops"].contains(key)) {
        match entry.value.kind {
            YamlKind::Null => entries.shift_remove(key),
            _ => entries.insert(key.to_owned(), entry.clone()),
        };
    }
    item
}

/// The settings that an action has for its server, if `change` gives it another. They become a
/// block of defaults, so that the action keeps only those that suit the new server.
fn replaced_server_settings(
    item: &YamlNode,
    change: &YamlNode,
    defaults: &YamlNode,
) -> Option<YamlNode> {
    let is_changed = ["model_vendor", "base_url"]
        .iter()
        .any(|key| has_key(change, key) && change.lowercase_at(key) != item.lowercase_at(key));
    if !is_changed || SERVER_SETTINGS.iter().all(|key| item.get(key).is_none()) {
        return None;
    }
    let loses_address = item.get("base_url").is_some() && deletes_key(change, "base_url");
    let mut block = item.clone();
    let entries = block.entries_mut()?;
    entries.retain(|key, _| match key.as_str() {
        "model_vendor" => true,
        "base_url" => !loses_address,
        "api_key" => !loses_address && !has_key(change, key),
        "vendor_params" => !has_key(change, key),
        _ => false,
    });
    // An address with no vendor beside it is refused on another vendor, and not passed over.
    if item.get("model_vendor").or(item.get("base_url")).is_none()
        && let Some(vendor) = defaults.entry("model_vendor")
    {
        entries.insert("model_vendor".to_owned(), vendor.clone());
    }
    Some(block)
}

/// Takes from an overridden action the settings that were written for its `earlier` server.
fn remove_old_server_settings(
    item: &mut YamlNode,
    earlier: &YamlNode,
    change: &YamlNode,
    defaults: &YamlNode,
) {
    let Some(entries) = item.entries_mut() else { return };
    entries.retain(|key, _| !SERVER_SETTINGS.contains(&key.as_str()) || has_key(change, key));
    // A deleted vendor must not come back as an inherited one.
    if earlier.get("model_vendor").is_some()
        && deletes_key(change, "model_vendor")
        && let Some(vendor) = defaults.entry("model_vendor")
    {
        entries.insert("model_vendor".to_owned(), vendor.clone());
    }
}

fn has_key(change: &YamlNode, key: &str) -> bool {
    change.entries().any(|(name, _)| name == key)
}

fn deletes_key(change: &YamlNode, key: &str) -> bool {
    has_key(change, key) && change.get(key).is_none()
}

impl FlowLinker<'_, '_> {
    /// Tells each action of a branch what its short names mean, and writes its dependencies in full.
    pub(super) fn bind_instances(&mut self) {
        let instances: Vec<_> = (self.instances.iter())
            .map(|included| BranchInstance {
                branch_name: included.branch.name.clone(),
                aliases: IndexMap::new(),
                removed_actions: included.removed_actions.clone(),
                outputs: included.outputs(),
                loop_name: included.loop_name.clone(),
            })
            .collect();
        let aliases: Vec<_> = self
            .instances
            .iter()
            .map(|included| self.resolve_aliases(included, &instances))
            .collect();
        for ((included, instance), aliases) in self.instances.iter().zip(instances).zip(aliases) {
            self.check_shadowed_names(included);
            let instance = Arc::new(BranchInstance { aliases, ..instance });
            let unbound =
                instance.aliases.values().any(|alias| matches!(alias, BranchAlias::Unbound));
            for action in &mut self.action_list.actions[included.members.clone()] {
                action.flow.branch_instance = Some(instance.clone());
                action.is_well_formed &= !unbound;
                for need in std::mem::take(&mut action.dependencies) {
                    let Some(alias) = instance.aliases.get(&need.value) else {
                        action.is_well_formed = false;
                        if self.action_list.is_complete {
                            self.action_list
                                .reader
                                .findings
                                .push(instance.unknown_name_error(&need.value, &need.span));
                        }
                        continue;
                    };
                    let full = alias
                        .target()
                        .map(|name| SpannedText { value: name.into(), span: need.span });
                    action.dependencies.extend(full);
                }
            }
        }
    }

    fn resolve_aliases(
        &mut self,
        included: &IncludedBranch,
        all: &[BranchInstance],
    ) -> IndexMap<String, BranchAlias> {
        let full = |name: &String| {
            (name.clone(), BranchAlias::Action(format!("{}{name}", included.prefix)))
        };
        let mut aliases: IndexMap<_, _> = included.short_names.iter().map(full).collect();
        for (input, binding) in &included.inputs {
            let target = match binding {
                BranchInputBinding::WorkflowAction(action) if self.check_bindable(action, all) => {
                    action.value.clone()
                }
                BranchInputBinding::Feedback { action, .. } => {
                    format!("{}{action}", included.prefix)
                }
                BranchInputBinding::WorkflowAction(_) | BranchInputBinding::Unbound => {
                    aliases.insert(input.clone(), BranchAlias::Unbound);
                    continue;
                }
            };
            // An input bound to a versioned action has versions too.
            let names = self
                .actions_named(&target)
                .iter()
                .map(|&index| &self.action_list.actions[index].name);
            let endings = names.filter_map(|name| name.value.strip_prefix(target.as_str()));
            for ending in [""].into_iter().chain(endings) {
                let alias = match binding {
                    BranchInputBinding::Feedback { action, earlier } => BranchAlias::Feedback(
                        earlier.as_ref().map(|prefix| format!("{prefix}{action}{ending}")),
                    ),
                    _ => BranchAlias::Action(format!("{target}{ending}")),
                };
                aliases.entry(format!("{input}{ending}")).or_insert(alias);
            }
        }
        aliases
    }

    fn check_bindable(&mut self, action: &SpannedText, all: &[BranchInstance]) -> bool {
        let Some(&index) = self.find_or_report(action).first() else { return false };
        let home = self.instances.iter().position(|included| included.members.contains(&index));
        let name = self.action_list.actions[index].prefixed_base_name();
        let refusal = home.and_then(|home| all[home].private_access_error(&name, &action.span));
        refusal.map(|finding| self.report(finding)).is_none()
    }

    /// A reader of the branch should not have to wonder which of two actions a name means.
    fn check_shadowed_names(&mut self, included: &IncludedBranch) {
        let IncludedBranch { branch, prefix, inputs, short_names: own, .. } = included;
        let actions = branch.actions.iter().map(|(name, _)| name);
        let actions = actions.filter(|name| own.contains(&name.value));
        for name in actions.chain(&branch.inputs).filter(|_| !prefix.is_empty()) {
            let name = &name.value;
            let is_itself = match inputs.get(name) {
                Some(BranchInputBinding::WorkflowAction(action)) => action.value == *name,
                Some(BranchInputBinding::Unbound) => true,
                Some(BranchInputBinding::Feedback { .. }) | None => false,
            };
            let other =
                self.actions_named(name).first().map(|&index| &self.action_list.actions[index]);
            if let Some(other) = other.filter(|other| !is_itself && !other.is_flow_generated()) {
                let message =
                    format!("`{name}` is also a name inside the branch `{}`", branch.name);
                let finding = Code::InvalidName.error_at(&other.name.span, message);
                self.report(finding.with_hint_text("rename this action, or the one in the branch"));
            }
        }
    }
}
