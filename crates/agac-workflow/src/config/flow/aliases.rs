//! Resolves the short names that are used inside a branch, a reusable list of actions that a
//! workflow copies in. The names of the branch's actions and inputs become aliases for the full
//! names of the workflow's actions.

use std::sync::Arc;

use agac_base::diagnostic::{Code, SpannedText};
use indexmap::IndexMap;

use super::context::{BranchAlias, BranchInstance};
use super::included_branch::{BranchInputBinding, IncludedBranch};
use super::link::FlowLinker;

impl FlowLinker<'_, '_> {
    /// Gives each action of a branch its table of aliases, and rewrites its dependencies as full
    /// names.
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
            self.bind_members(included, &Arc::new(BranchInstance { aliases, ..instance }));
        }
    }

    /// Attaches `instance` to each action of one copy, and resolves the action's dependencies.
    fn bind_members(&mut self, included: &IncludedBranch, instance: &Arc<BranchInstance>) {
        let has_unbound_input =
            instance.aliases.values().any(|alias| matches!(alias, BranchAlias::Unbound));
        let findings = &mut *self.action_list.reader.findings;
        for action in &mut self.action_list.actions[included.members.clone()] {
            action.flow.branch_instance = Some(instance.clone());
            action.is_well_formed &= !has_unbound_input;
            for SpannedText { value: short_name, span } in std::mem::take(&mut action.dependencies)
            {
                let Some(alias) = instance.aliases.get(&short_name) else {
                    action.is_well_formed = false;
                    if self.action_list.is_complete {
                        findings.push(instance.unknown_name_error(&short_name, &span));
                    }
                    continue;
                };
                if let Some(target) = alias.target() {
                    action.dependencies.push(SpannedText { value: target.into(), span });
                }
            }
        }
    }

    /// Returns what each short name means in one copy of a branch.
    fn resolve_aliases(
        &mut self,
        included: &IncludedBranch,
        instances: &[BranchInstance],
    ) -> IndexMap<String, BranchAlias> {
        let own_alias = |name: &String| {
            (name.clone(), BranchAlias::Action(format!("{}{name}", included.prefix)))
        };
        let mut aliases: IndexMap<_, _> = included.short_names.iter().map(own_alias).collect();
        for (input, binding) in &included.inputs {
            let target = match binding {
                BranchInputBinding::WorkflowAction(action)
                    if self.check_bindable(action, instances) =>
                {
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
            // If the action has versions (`name_1`, `name_2`), the input gets an alias for each
            // one.
            let names = self
                .actions_named(&target)
                .iter()
                .map(|&index| &self.action_list.actions[index].name);
            let suffixes = names.filter_map(|name| name.value.strip_prefix(target.as_str()));
            for suffix in [""].into_iter().chain(suffixes) {
                let alias = match binding {
                    BranchInputBinding::Feedback { action, earlier_prefix } => {
                        BranchAlias::Feedback(
                            earlier_prefix
                                .as_ref()
                                .map(|prefix| format!("{prefix}{action}{suffix}")),
                        )
                    }
                    _ => BranchAlias::Action(format!("{target}{suffix}")),
                };
                aliases.entry(format!("{input}{suffix}")).or_insert(alias);
            }
        }
        aliases
    }

    /// Returns whether an input can be bound to `action`, which must exist and not be private to a
    /// branch. Reports an error if it cannot.
    fn check_bindable(&mut self, action: &SpannedText, instances: &[BranchInstance]) -> bool {
        let Some(&index) = self.find_or_report(action).first() else { return false };
        let instance_index =
            self.instances.iter().position(|included| included.members.contains(&index));
        let name = self.action_list.actions[index].prefixed_base_name();
        let error = instance_index.and_then(|instance_index| {
            instances[instance_index].private_access_error(&name, &action.span)
        });
        let Some(finding) = error else { return true };
        self.report(finding);
        false
    }

    /// Refuses an action of the workflow that has a name which is also used inside the branch. A
    /// reader of the branch should not have to wonder which of two actions a name means.
    fn check_shadowed_names(&mut self, included: &IncludedBranch) {
        let IncludedBranch { branch, prefix, inputs, short_names, .. } = included;
        if prefix.is_empty() {
            return;
        }
        let actions = branch.actions.iter().map(|(name, _)| name);
        let actions = actions.filter(|name| short_names.contains(&name.value));
        for name in actions.chain(&branch.inputs) {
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
