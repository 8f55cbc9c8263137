//! The list of a workflow's actions, as it grows from the items of `actions:`.

use minijinja::Environment;

use super::action::{ActionConfig, Layers, Reader, output_format};
use super::expansion::Expansion;
use super::node::Node;
use super::versions::{self, Version};
use super::work::WorkConfig;
use super::{jinja, keys, merge, shape, unsupported};
use crate::diagnostic::{Code, Findings, Text};

const MAX_ACTIONS: usize = 2_000;

/// The settings that actions start from.
#[derive(Clone)]
pub(super) struct Defaults<'a> {
    pub(super) merged: Node,
    /// The blocks as written, weakest first.
    layers: Vec<&'a Node>,
}

impl<'a> Defaults<'a> {
    pub(super) fn new(project: &'a Node, workflow: &'a Node) -> Self {
        let layers = [project.get("default_agent_config"), workflow.get("defaults")];
        let layers = layers.into_iter().flatten().collect();
        Self { merged: merge::defaults(project, workflow), layers }
    }

    /// These with a stronger block over them.
    pub(super) fn under(mut self, block: Option<&'a Node>) -> Self {
        if let Some((block, entries)) = block.zip(self.merged.entries_mut()) {
            merge::overlay(entries, block);
            self.layers.push(block);
        }
        self
    }
}

pub(super) struct Roster<'a> {
    pub(super) reader: Reader<'a>,
    pub(super) actions: Vec<ActionConfig>,
    /// The names of actions with `is_operational: false`.
    pub(super) disabled: Vec<String>,
    /// False if an error hides some actions.
    pub(super) complete: bool,
    /// Whether there are more actions, or larger ones, than a workflow may have.
    pub(super) overfull: bool,
    expansion: Expansion,
    /// False if the files around the actions have errors.
    sound: bool,
    environment: Environment<'static>,
}

impl<'a> Roster<'a> {
    pub(super) fn new(reader: Reader<'a>, actions: Vec<ActionConfig>, sound: bool) -> Self {
        let (disabled, environment) = (Vec::new(), jinja::environment());
        Self {
            reader,
            actions,
            disabled,
            complete: true,
            overfull: false,
            expansion: Expansion::default(),
            sound,
            environment,
        }
    }

    /// Adds a written action, or each of its versions, with `prefix` before the name. Returns
    /// every name that it goes by without the prefix.
    pub(super) fn declare(
        &mut self,
        item: &Node,
        defaults: &Defaults,
        prefix: &str,
    ) -> Vec<String> {
        let declared = declaration(item, self.reader.findings);
        let Some((name, versions)) = declared.filter(|(name, all)| self.admit(name, all.len()))
        else {
            self.complete = false;
            return Vec::new();
        };
        let mut names = vec![name.value.clone()];
        for version in versions {
            let value = version.as_ref().map_or_else(|| name.value.clone(), Version::name);
            names.extend(version.is_some().then(|| value.clone()));
            let findings = &mut *self.reader.findings;
            let mut node = merge::action(&defaults.merged, item);
            let mut sound = self.sound;
            let expansion = &mut self.expansion;
            expansion.add_node(&node);
            sound &= versions::apply(
                &mut node,
                version.as_ref(),
                &self.environment,
                expansion,
                findings,
            );
            if expansion.is_past_limit() {
                findings.push(Expansion::refusal(&name.span));
                self.overfull = true;
                break;
            }
            sound &= shape::check(&mut node, &keys::ACTION, "an action", findings);
            if node.flag_at("is_operational") == Some(false) {
                self.disabled.extend([&name.value, &value].map(|name| format!("{prefix}{name}")));
                continue;
            }
            sound &= unsupported::action(&node, findings);
            let name = Text { value, span: name.span.clone() };
            let layers = Layers { merged: &node, own: item, inherited: &defaults.layers };
            let mut action = self.reader.action(&layers, name, version, sound);
            action.name.value.insert_str(0, prefix);
            prefix.clone_into(&mut action.place.prefix);
            if let WorkConfig::Llm(llm) = &action.work {
                for piece in llm.prompt.iter().flat_map(|prompt| &prompt.pieces) {
                    self.expansion.add_template(&piece.value);
                }
            }
            self.actions.push(action);
        }
        names
    }

    /// Adds an action that a flow entry stands for, and returns its index.
    pub(super) fn imply(
        &mut self,
        name: Text,
        work: WorkConfig,
        defaults: &Defaults,
    ) -> Option<usize> {
        if !self.admit(&name, 1) {
            return None;
        }
        let (merged, own) = (&defaults.merged, &Node::empty_map(&name.span));
        let mut action =
            ActionConfig { output_format: output_format(merged), ..ActionConfig::new(name, work) };
        // A router or a node may read the input, and must then take the rows that other actions would.
        if matches!(action.work, WorkConfig::Route(_) | WorkConfig::Node(_)) {
            let count = |key| merged.number_at(key).map(|count| count as u64);
            (action.record_limit, action.file_limit) = (count("record_limit"), count("file_limit"));
            action.chunking =
                self.reader.chunking(&Layers { merged, own, inherited: &defaults.layers });
        }
        self.actions.push(action);
        Some(self.actions.len() - 1)
    }

    fn admit(&mut self, name: &Text, count: usize) -> bool {
        let total = self.actions.len() + self.disabled.len() / 2 + count;
        if total > MAX_ACTIONS && !self.overfull {
            let message = format!("the workflow has more than {MAX_ACTIONS} actions");
            self.reader.findings.push(Code::Limit.at(&name.span, message).fix("split it"));
            self.overfull = true;
        }
        !self.overfull
    }
}

pub(super) fn name(item: &Node, findings: &mut Findings) -> Option<Text> {
    let name = item.text_at("name");
    if name.is_none() {
        let at = item.entries().next().map_or(&item.span, |(_, entry)| &entry.key);
        let at = item.get("name").map_or(at, |name| &name.span);
        let finding = Code::MissingKey.at(at, "this action has no `name`");
        findings.push(finding.fix("name it with text; only its first line starts with `-`"));
    }
    name
}

/// The name and versions of an action. One without `versions` has a single `None`.
fn declaration(item: &Node, findings: &mut Findings) -> Option<(Text, Vec<Option<Version>>)> {
    let name = name(item, findings)?;
    let Some(mut block) = item.get("versions").cloned() else { return Some((name, vec![None])) };
    if !shape::check(&mut block, &keys::VERSIONS, "versions", findings) {
        return None;
    }
    let versions = findings.keep(versions::expand(&name.value, &block))?;
    Some((name, versions.into_iter().map(Some).collect()))
}
