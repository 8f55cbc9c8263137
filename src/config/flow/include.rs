//! `include`: a copy of a branch's actions, with its inputs bound.

use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;

use super::Expander;
use super::branch::Branch;
use super::entry::{Entry, check_name};
use super::link::Linker;
use super::place::{Alias, Instance};
use crate::config::model::SERVER_SETTINGS;
use crate::config::node::{Kind, Node};
use crate::config::{merge, model};
use crate::diagnostic::{Code, Text};

/// A copy of a branch whose actions are read, and still name each other by their short names.
pub(super) struct Included {
    /// What `as` or the loop calls it; else the branch's name.
    pub(super) name: Text,
    pub(super) branch: Rc<Branch>,
    pub(super) prefix: String,
    pub(super) members: Range<usize>,
    /// The members that depend on no other.
    pub(super) firsts: Vec<usize>,
    pub(super) of_loop: Option<String>,
    /// The short names of its actions and of their versions.
    own: Vec<String>,
    removed: Vec<String>,
    inputs: IndexMap<String, Binding>,
}

pub(super) enum Binding {
    Outer(Text),
    /// An action of the branch, in the round with this prefix.
    Feedback {
        action: String,
        earlier: Option<String>,
    },
    Unbound,
}

impl Included {
    /// The full names of its outputs.
    pub(super) fn outputs(&self) -> Vec<String> {
        let kept = self.branch.outputs.iter().filter(|output| !self.removed.contains(output));
        kept.map(|output| format!("{}{output}", self.prefix)).collect()
    }
}

impl Expander<'_, '_> {
    pub(super) fn include(&mut self, entry: &Entry) -> Option<()> {
        let findings = &mut *self.roster.reader.findings;
        let branch = self.shelf.branch(&entry.name, findings)?;
        let (name, prefix) = match entry.node.text_at("as") {
            Some(name) => {
                findings.keep(check_name(&name))?;
                let prefix = format!("{}__", name.value);
                (name, prefix)
            }
            None => (entry.name.clone(), String::new()),
        };
        self.instantiate(entry, branch, name, prefix, IndexMap::new())
    }

    /// Adds the branch's actions. `inputs` are those that a loop has bound already.
    pub(super) fn instantiate(
        &mut self,
        entry: &Entry,
        branch: Rc<Branch>,
        name: Text,
        prefix: String,
        mut inputs: IndexMap<String, Binding>,
    ) -> Option<()> {
        if self.instances.iter().any(|other| other.name.value == name.value) {
            let message = format!("another copy of a branch is also named `{}`", name.value);
            let hint = "give each its own name, with `as` or `loop`";
            self.report(Code::InvalidName.at(&name.span, message).fix(hint));
            return None;
        }
        self.bind(entry, &branch, prefix.is_empty(), &mut inputs);
        let findings = &mut *self.roster.reader.findings;
        let (block, changes) = (entry.node.get("defaults"), entry.node.get("override"));
        if let Some(source) = block.and_then(|block| block.entry("data_source")) {
            let finding = Code::InvalidFlow.at(&source.key, "a branch reads its workflow's input");
            findings.push(finding.fix("move `data_source` to the workflow's `defaults`"));
        }
        for (action, change) in changes.into_iter().flat_map(Node::entries) {
            findings.keep(branch.check_action(action, &change.key));
            if let Some((_, key)) = change.value.entries().find(|(key, _)| *key == "name") {
                let finding = Code::InvalidFlow.at(&key.key, "`override` cannot rename an action");
                findings.push(finding.fix("use `as` to tell copies of a branch apart"));
            }
        }
        let mut removed = Vec::new();
        for action in entry.node.texts_at("remove") {
            findings.keep(branch.check_action(&action.value, &action.span));
            removed.push(action.value);
        }

        let defaults = self.defaults.clone().under(block);
        let (start, mut own) = (self.roster.actions.len(), Vec::new());
        for (action, item) in branch.actions.iter().filter(|(a, _)| !removed.contains(&a.value)) {
            let change = changes.and_then(|changes| changes.get(&action.value));
            let earlier = change.and_then(|change| earlier_server(item, change, &defaults.merged));
            let mut item = overridden(item, change);
            if let Some((earlier, change)) = earlier.as_ref().zip(change) {
                leave_server(&mut item, earlier, change, &defaults.merged);
            }
            let keeps_key = change.is_none_or(|change| change.get("api_key").is_none());
            if let Some(block) = block.filter(|_| keeps_key) {
                let findings = &mut *self.roster.reader.findings;
                model::check_branch_key(&item, &self.defaults.merged, block, findings);
            }
            let defaults = defaults.clone().under(earlier.as_ref());
            let source = item.get("version_consumption").and_then(|c| c.text_at("source"));
            if let Some(source) = source
                && matches!(inputs.get(&source.value), Some(Binding::Feedback { .. }))
            {
                let message = format!("`{}` is feedback, which round 1 lacks", source.value);
                let hint = "merge the versions in their own round, and feed that action back";
                self.report(Code::InvalidFlow.at(&source.span, message).fix(hint));
            }
            own.extend(self.roster.declare(&item, &defaults, &prefix));
            if self.roster.overfull {
                return None;
            }
        }
        let members = start..self.roster.actions.len();
        let is_first = |index: &usize| {
            !self.roster.actions[*index].dependencies.iter().any(|need| own.contains(&need.value))
        };
        let firsts = members.clone().filter(is_first).collect();
        let of_loop = entry.node.string_at("loop");
        self.instances.push(Included {
            name,
            branch,
            prefix,
            members,
            firsts,
            of_loop,
            own,
            removed,
            inputs,
        });
        Some(())
    }

    /// Gives each input of the branch what the entry's `inputs` says.
    fn bind(
        &mut self,
        entry: &Entry,
        branch: &Branch,
        names_stay: bool,
        inputs: &mut IndexMap<String, Binding>,
    ) {
        for (input, written) in entry.node.get("inputs").into_iter().flat_map(Node::written) {
            let Some(action) = written.value.text() else { continue };
            if let Err(finding) = branch.check_input(input, &written.key) {
                self.report(finding);
            } else if inputs.contains_key(input) {
                let message = format!("`{input}` is in both `inputs` and `feedback`");
                let hint = "give the branch two inputs: one for the start, one for the feedback";
                self.report(Code::InvalidFlow.at(&written.key, message).fix(hint));
            } else if names_stay && action.value != input {
                let message = format!("without `as`, `{input}` can only be bound to its namesake");
                self.report(Code::InvalidFlow.at(&action.span, message).fix("add `as: some_name`"));
                inputs.insert(input.to_owned(), Binding::Unbound);
            } else {
                inputs.insert(input.to_owned(), Binding::Outer(action));
            }
        }
        for Text { value: input, .. } in &branch.inputs {
            if inputs.contains_key(input) {
                continue;
            }
            let span = entry.name.span.clone();
            let binding = if names_stay {
                Binding::Outer(Text { value: input.clone(), span })
            } else {
                let message =
                    format!("the input `{input}` of the branch `{}` is not bound", branch.name);
                let hint = format!("add `inputs: {{{input}: some_action}}`");
                self.report(Code::MissingKey.at(&span, message).hint(hint));
                Binding::Unbound
            };
            inputs.insert(input.clone(), binding);
        }
    }
}

/// An action with each key of `change` replaced whole, or deleted if it is null there. What it
/// drops stays dropped.
fn overridden(item: &Node, change: Option<&Node>) -> Node {
    let mut item = item.clone();
    let Some((entries, change)) = item.entries_mut().zip(change) else { return item };
    merge::keep_drops(entries, change);
    for (key, entry) in change.entries().filter(|(key, _)| !["name", "drops"].contains(key)) {
        match entry.value.kind {
            Kind::Null => entries.shift_remove(key),
            _ => entries.insert(key.to_owned(), entry.clone()),
        };
    }
    item
}

/// The settings that an action has for its server, if `change` gives it another. They become a
/// block of defaults, so that the action keeps only those that suit the new server.
fn earlier_server(item: &Node, change: &Node, defaults: &Node) -> Option<Node> {
    let is_changed = ["model_vendor", "base_url"]
        .iter()
        .any(|key| mentions(change, key) && change.word_at(key) != item.word_at(key));
    if !is_changed || SERVER_SETTINGS.iter().all(|key| item.get(key).is_none()) {
        return None;
    }
    let loses_address = item.get("base_url").is_some() && deletes(change, "base_url");
    let mut block = item.clone();
    let entries = block.entries_mut()?;
    entries.retain(|key, _| match key.as_str() {
        "model_vendor" => true,
        "base_url" => !loses_address,
        "api_key" => !loses_address && !mentions(change, key),
        "vendor_params" => !mentions(change, key),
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
fn leave_server(item: &mut Node, earlier: &Node, change: &Node, defaults: &Node) {
    let Some(entries) = item.entries_mut() else { return };
    entries.retain(|key, _| !SERVER_SETTINGS.contains(&key.as_str()) || mentions(change, key));
    // A deleted vendor must not come back as an inherited one.
    if earlier.get("model_vendor").is_some()
        && deletes(change, "model_vendor")
        && let Some(vendor) = defaults.entry("model_vendor")
    {
        entries.insert("model_vendor".to_owned(), vendor.clone());
    }
}

fn mentions(change: &Node, key: &str) -> bool {
    change.entries().any(|(name, _)| name == key)
}

fn deletes(change: &Node, key: &str) -> bool {
    mentions(change, key) && change.get(key).is_none()
}

impl Linker<'_, '_> {
    /// Tells each action of a branch what its short names mean, and writes its dependencies in full.
    pub(super) fn bind_instances(&mut self) {
        let instances: Vec<_> = (self.instances.iter())
            .map(|included| Instance {
                branch: included.branch.name.clone(),
                aliases: IndexMap::new(),
                removed: included.removed.clone(),
                outputs: included.outputs(),
                of_loop: included.of_loop.clone(),
            })
            .collect();
        let aliases: Vec<_> =
            self.instances.iter().map(|included| self.aliases(included, &instances)).collect();
        for ((included, instance), aliases) in self.instances.iter().zip(instances).zip(aliases) {
            self.check_shadows(included);
            let instance = Arc::new(Instance { aliases, ..instance });
            let unbound = instance.aliases.values().any(|alias| matches!(alias, Alias::Unbound));
            for action in &mut self.roster.actions[included.members.clone()] {
                action.place.instance = Some(instance.clone());
                action.sound &= !unbound;
                for need in std::mem::take(&mut action.dependencies) {
                    let Some(alias) = instance.aliases.get(&need.value) else {
                        action.sound = false;
                        if self.roster.complete {
                            self.roster
                                .reader
                                .findings
                                .push(instance.unknown(&need.value, &need.span));
                        }
                        continue;
                    };
                    let full =
                        alias.target().map(|name| Text { value: name.into(), span: need.span });
                    action.dependencies.extend(full);
                }
            }
        }
    }

    fn aliases(&mut self, included: &Included, all: &[Instance]) -> IndexMap<String, Alias> {
        let full =
            |name: &String| (name.clone(), Alias::Action(format!("{}{name}", included.prefix)));
        let mut aliases: IndexMap<_, _> = included.own.iter().map(full).collect();
        for (input, binding) in &included.inputs {
            let target = match binding {
                Binding::Outer(action) if self.can_bind(action, all) => action.value.clone(),
                Binding::Feedback { action, .. } => format!("{}{action}", included.prefix),
                Binding::Outer(_) | Binding::Unbound => {
                    aliases.insert(input.clone(), Alias::Unbound);
                    continue;
                }
            };
            // An input bound to a versioned action has versions too.
            let names = self.named(&target).iter().map(|&index| &self.roster.actions[index].name);
            let endings = names.filter_map(|name| name.value.strip_prefix(target.as_str()));
            for ending in [""].into_iter().chain(endings) {
                let alias = match binding {
                    Binding::Feedback { action, earlier } => Alias::Feedback(
                        earlier.as_ref().map(|prefix| format!("{prefix}{action}{ending}")),
                    ),
                    _ => Alias::Action(format!("{target}{ending}")),
                };
                aliases.entry(format!("{input}{ending}")).or_insert(alias);
            }
        }
        aliases
    }

    fn can_bind(&mut self, action: &Text, all: &[Instance]) -> bool {
        let Some(&index) = self.find(action).first() else { return false };
        let home = self.instances.iter().position(|included| included.members.contains(&index));
        let name = self.roster.actions[index].shared_name();
        let refusal = home.and_then(|home| all[home].refuse_outsider(&name, &action.span));
        refusal.map(|finding| self.report(finding)).is_none()
    }

    /// A reader of the branch should not have to wonder which of two actions a name means.
    fn check_shadows(&mut self, included: &Included) {
        let Included { branch, prefix, inputs, own, .. } = included;
        let actions = branch.actions.iter().map(|(name, _)| name);
        let actions = actions.filter(|name| own.contains(&name.value));
        for name in actions.chain(&branch.inputs).filter(|_| !prefix.is_empty()) {
            let name = &name.value;
            let is_itself = match inputs.get(name) {
                Some(Binding::Outer(action)) => action.value == *name,
                Some(Binding::Unbound) => true,
                Some(Binding::Feedback { .. }) | None => false,
            };
            let other = self.named(name).first().map(|&index| &self.roster.actions[index]);
            if let Some(other) = other.filter(|other| !is_itself && !other.is_implied()) {
                let message =
                    format!("`{name}` is also a name inside the branch `{}`", branch.name);
                let finding = Code::InvalidName.at(&other.name.span, message);
                self.report(finding.fix("rename this action, or the one in the branch"));
            }
        }
    }
}
