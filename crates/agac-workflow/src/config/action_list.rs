//! Builds the list of a workflow's actions. Each item of `actions:` is merged with its defaults,
//! expanded into one copy per version if it has `versions`, checked and read.

use agac_base::diagnostic::{Code, Findings, SpannedText};
use minijinja::Environment;

use super::action::{ActionConfig, read_output_format};
use super::action_kind::WorkConfig;
use super::reader::{ActionReader, SettingLayers};
use super::size_limit::ExpandedSize;
use super::validation::check_shape;
use super::versions::ActionVersion;
use super::yaml_node::YamlNode;
use super::{jinja, keys, merge, unsupported, versions};

const MAX_ACTIONS: usize = 2_000;

/// The settings that actions start from.
#[derive(Clone)]
pub(super) struct ActionDefaults<'a> {
    pub(super) merged: YamlNode,
    /// The blocks of defaults as they are written, from lowest to highest precedence.
    layers: Vec<&'a YamlNode>,
}

impl<'a> ActionDefaults<'a> {
    pub(super) fn new(project: &'a YamlNode, workflow: &'a YamlNode) -> Self {
        let layers = [project.get("default_agent_config"), workflow.get("defaults")];
        let layers = layers.into_iter().flatten().collect();
        Self { merged: merge::merge_defaults(project, workflow), layers }
    }

    /// Returns these defaults overlaid with `block`, which takes precedence.
    pub(super) fn with_overrides(mut self, block: Option<&'a YamlNode>) -> Self {
        if let Some(block) = block
            && let Some(entries) = self.merged.entries_mut()
        {
            merge::overlay(entries, block);
            self.layers.push(block);
        }
        self
    }
}

/// The actions that have been read so far, and the reader that adds more.
pub(super) struct ActionList<'a> {
    pub(super) reader: ActionReader<'a>,
    pub(super) actions: Vec<ActionConfig>,
    /// The names of actions with `is_operational: false`.
    pub(super) disabled_names: Vec<String>,
    /// False if an error has left some actions out.
    pub(super) is_complete: bool,
    /// Whether there are more actions, or larger ones, than a workflow may have.
    pub(super) is_over_limit: bool,
    expanded_size: ExpandedSize,
    /// False if the project or workflow file has errors outside its actions.
    is_well_formed: bool,
    jinja_environment: Environment<'static>,
}

impl<'a> ActionList<'a> {
    pub(super) fn new(
        reader: ActionReader<'a>,
        actions: Vec<ActionConfig>,
        is_well_formed: bool,
    ) -> Self {
        Self {
            reader,
            actions,
            disabled_names: Vec::new(),
            is_complete: true,
            is_over_limit: false,
            expanded_size: ExpandedSize::default(),
            is_well_formed,
            jinja_environment: jinja::environment(),
        }
    }

    /// Adds a written action, or each of its versions, with `prefix` before the name. Returns its
    /// base name and its versions' names, without the prefix.
    pub(super) fn add_declared(
        &mut self,
        item: &YamlNode,
        defaults: &ActionDefaults,
        prefix: &str,
    ) -> Vec<String> {
        let Some((name, versions)) = read_name_and_versions(item, self.reader.findings) else {
            self.is_complete = false;
            return Vec::new();
        };
        if !self.check_capacity(&name, versions.len()) {
            self.is_complete = false;
            return Vec::new();
        }
        let mut names = vec![name.value.clone()];
        for version in versions {
            let versioned_name =
                version.as_ref().map_or_else(|| name.value.clone(), ActionVersion::name);
            if version.is_some() {
                names.push(versioned_name.clone());
            }
            let findings = &mut *self.reader.findings;
            let mut node = merge::merge_action(&defaults.merged, item);
            let mut is_well_formed = self.is_well_formed;
            let expanded_size = &mut self.expanded_size;
            expanded_size.add_node(&node);
            is_well_formed &= versions::apply(
                &mut node,
                version.as_ref(),
                &self.jinja_environment,
                expanded_size,
                findings,
            );
            if expanded_size.is_past_limit() {
                findings.push(ExpandedSize::limit_error(&name.span));
                self.is_over_limit = true;
                break;
            }
            is_well_formed &= check_shape(&mut node, &keys::ACTION_SHAPE, "an action", findings);
            if node.flag_at("is_operational") == Some(false) {
                self.disabled_names
                    .extend([&name.value, &versioned_name].map(|name| format!("{prefix}{name}")));
                continue;
            }
            is_well_formed &= unsupported::check_action(&node, findings);
            let name = SpannedText { value: versioned_name, span: name.span.clone() };
            let layers = SettingLayers { merged: &node, own: item, inherited: &defaults.layers };
            let mut action = self.reader.read_action(&layers, name, version, is_well_formed);
            action.name.value.insert_str(0, prefix);
            prefix.clone_into(&mut action.flow.prefix);
            if let WorkConfig::Llm(llm) = &action.work {
                for piece in llm.prompt.iter().flat_map(|prompt| &prompt.pieces) {
                    self.expanded_size.add_template(&piece.value);
                }
            }
            self.actions.push(action);
        }
        names
    }

    /// Adds an action that a flow entry (`route`, `join` or `loop`) or a TypeScript workflow
    /// generates. Returns its index, or `None` if the workflow is full.
    pub(super) fn add_generated(
        &mut self,
        name: SpannedText,
        work: WorkConfig,
        defaults: &ActionDefaults,
    ) -> Option<usize> {
        if !self.check_capacity(&name, 1) {
            return None;
        }
        let merged = &defaults.merged;
        let own = &YamlNode::empty_map(&name.span);
        let mut action = ActionConfig {
            output_format: read_output_format(merged),
            ..ActionConfig::new(name, work)
        };
        // Any of these may read the input directly, and must then get the same rows as other
        // actions.
        if !matches!(action.work, WorkConfig::Join | WorkConfig::Upstream { .. }) {
            action.record_limit = merged.count_at("record_limit");
            action.file_limit = merged.count_at("file_limit");
            action.chunking = self.reader.read_chunking(&SettingLayers {
                merged,
                own,
                inherited: &defaults.layers,
            });
        }
        self.actions.push(action);
        Some(self.actions.len() - 1)
    }

    /// Returns whether `count` more actions fit in the workflow. Exceeding the limit is reported
    /// once.
    fn check_capacity(&mut self, name: &SpannedText, count: usize) -> bool {
        // Each disabled action is listed under two names: its version's and its base name.
        let total = self.actions.len() + self.disabled_names.len() / 2 + count;
        if total > MAX_ACTIONS && !self.is_over_limit {
            let message = format!("the workflow has more than {MAX_ACTIONS} actions");
            self.reader
                .findings
                .push(Code::Limit.error_at(&name.span, message).with_hint_text("split it"));
            self.is_over_limit = true;
        }
        !self.is_over_limit
    }
}

pub(super) fn read_action_name(item: &YamlNode, findings: &mut Findings) -> Option<SpannedText> {
    let name = item.text_at("name");
    if name.is_none() {
        let span = item.entries().next().map_or(&item.span, |(_, entry)| &entry.key_span);
        let span = item.get("name").map_or(span, |name| &name.span);
        let finding = Code::MissingKey.error_at(span, "this action has no `name`");
        findings
            .push(finding.with_hint_text("name it with text; only its first line starts with `-`"));
    }
    name
}

/// Reads the name and the versions of an action. Without `versions`, the list is a single `None`.
fn read_name_and_versions(
    item: &YamlNode,
    findings: &mut Findings,
) -> Option<(SpannedText, Vec<Option<ActionVersion>>)> {
    let name = read_action_name(item, findings)?;
    let Some(mut block) = item.get("versions").cloned() else { return Some((name, vec![None])) };
    if !check_shape(&mut block, &keys::VERSIONS_SHAPE, "versions", findings) {
        return None;
    }
    let versions = findings.ok_or_report(versions::expand(&name.value, &block))?;
    Some((name, versions.into_iter().map(Some).collect()))
}
