//! Builder workflows: the calls of `agac/api` become the actions that YAML would give.
//! See `docs/reference/typescript.md`.

mod sketch;
mod wiring;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use self::sketch::{
    BuilderCall, BuilderGraph, BuilderStep, CallSiteResolver, json_to_yaml_node, locate_argument,
};
use self::wiring::BuilderEdges;
use super::action::{ActionConfig, is_valid_folder_name};
use super::flow::{BranchAlias, BranchInstance};
use super::node::YamlNode;
use super::project::Project;
use super::roster::{ActionDefaults, ActionList};
use super::work::WorkConfig;
use super::{keys, shape};
use crate::plan::{BuilderCallback, OutputFormat, StateValues};
use agac_base::diagnostic::{Code, Finding, Span, SpannedText};
use agac_base::digest::Digest;

pub(super) struct BuilderWorkflow<'a> {
    graph: BuilderGraph,
    spans: CallSiteResolver<'a>,
    code_file: (PathBuf, Digest),
}

impl<'a> BuilderWorkflow<'a> {
    /// Runs the file's own code, but none of its nodes.
    pub(super) fn import(project: &'a Project, file: &Path) -> Result<Self, Finding> {
        let (sketch, places, code) = sketch::import_graph(project, file)?;
        Ok(Self { graph: sketch, spans: places, code_file: code })
    }

    /// What a workflow's YAML file would hold besides its actions.
    pub(super) fn options(&mut self) -> YamlNode {
        json_to_yaml_node(&self.graph.options, &self.spans.span_of(self.graph.call_site.as_ref()))
    }

    /// Adds its actions, and to `state` the initial values of its subgraphs.
    pub(super) fn expand(
        self,
        defaults: &ActionDefaults,
        roster: &mut ActionList,
        state: &mut StateValues,
    ) {
        let Self { graph: sketch, spans: places, code_file: code } = self;
        BuilderExpander { action_list: roster, spans: places, code_file: code, state }
            .expand_workflow(&sketch, defaults, "");
    }
}

struct BuilderExpander<'a, 'r> {
    action_list: &'a mut ActionList<'r>,
    spans: CallSiteResolver<'a>,
    code_file: (PathBuf, Digest),
    state: &'a mut StateValues,
}

/// The name in the plan of what the builder calls `prefix.node`.
fn to_plan_name(dotted: &str) -> String {
    dotted.replace('.', "__")
}

impl BuilderExpander<'_, '_> {
    /// `path` is its prefix and those around it, each followed by a dot.
    fn expand_workflow(
        &mut self,
        sketch: &BuilderGraph,
        defaults: &ActionDefaults,
        path: &str,
    ) -> BuilderEdges {
        let (first, mut wiring) = (self.action_list.actions.len(), BuilderEdges::default());
        for link in &sketch.calls {
            let (at, before) =
                (self.spans.span_of(link.call_site.as_ref()), self.action_list.actions.len());
            let (name, inner) = match &link.call {
                BuilderCall::Add { name, .. } => (locate_argument(name, &at), None),
                BuilderCall::Subgraph { prefix, child } => {
                    (locate_argument(prefix, &at), Some(child))
                }
                BuilderCall::Edge { .. } | BuilderCall::ConditionalEdge { .. } => continue,
            };
            if self.action_list.is_over_limit
                || self
                    .action_list
                    .reader
                    .findings
                    .ok_or_report(wiring.check_name_is_free(&name))
                    .is_none()
            {
                continue;
            }
            if let Some(child) = inner {
                let inner =
                    self.expand_subgraph(child, defaults, &format!("{path}{}.", name.value));
                wiring.add_subgraph(&name.value, inner);
            } else if let BuilderCall::Add { step, .. } = &link.call {
                self.expand_step(name.clone(), step, defaults, path);
                wiring.add_step(&name.value, before..self.action_list.actions.len());
            }
        }
        for link in &sketch.calls {
            let at = self.spans.span_of(link.call_site.as_ref());
            let callback = |name: &str| new_callback(&self.code_file, format!("{path}{name}"));
            let linked = wiring.add_edges(&link.call, &at, callback, &mut self.action_list.actions);
            if !self.action_list.is_over_limit {
                self.action_list.reader.findings.ok_or_report(linked);
            }
        }
        if !path.is_empty() {
            self.alias_subgraph_actions(first, path);
        }
        wiring
    }

    fn expand_subgraph(
        &mut self,
        child: &BuilderGraph,
        defaults: &ActionDefaults,
        path: &str,
    ) -> BuilderEdges {
        let mut options =
            json_to_yaml_node(&child.options, &self.spans.span_of(child.call_site.as_ref()));
        shape::check(
            &mut options,
            &keys::WORKFLOW_SHAPE,
            "a workflow's options",
            self.action_list.reader.findings,
        );
        for (key, value) in child.options["state"].as_object().into_iter().flatten() {
            self.state.entry(key).or_insert_with(|| value.clone());
        }
        self.expand_workflow(child, &defaults.clone().with_overrides(options.get("defaults")), path)
    }

    fn expand_step(
        &mut self,
        name: SpannedText,
        step: &BuilderStep,
        defaults: &ActionDefaults,
        path: &str,
    ) {
        let (at, prefix) = (self.spans.span_of(step.call_site.as_ref()), to_plan_name(path));
        let mut written = json_to_yaml_node(&step.settings, &at);
        if step.kind == "action" {
            let named = json_to_yaml_node(
                &serde_json::json!({"name": Value::from(to_plan_name(&name.value))}),
                &name.span,
            );
            let entries = named.entries().map(|(key, entry)| (key.to_owned(), entry.clone()));
            written
                .entries_mut()
                .into_iter()
                .zip([entries])
                .for_each(|(all, more)| all.extend(more));
            let first = self.action_list.actions.len();
            self.action_list.add_declared(&written, defaults, &prefix);
            let needs =
                self.action_list.actions[first..].iter_mut().flat_map(|it| &mut it.dependencies);
            return needs
                .for_each(|need| need.value = format!("{prefix}{}", to_plan_name(&need.value)));
        }
        shape::check(
            &mut written,
            &keys::BUILDER_NODE_SHAPE,
            "a node's options",
            self.action_list.reader.findings,
        );
        let work =
            WorkConfig::BuilderNode(new_callback(&self.code_file, format!("{path}{}", name.value)));
        let name = SpannedText { value: format!("{prefix}{}", to_plan_name(&name.value)), ..name };
        if name.value.len() == prefix.len() {
            let finding = Code::InvalidName.error_at(&name.span, "a node's name is empty");
            self.action_list.reader.findings.push(finding.with_hint_text("name it"));
        }
        let Some(index) = self.action_list.add_generated(name, work, defaults) else { return };
        let node = &mut self.action_list.actions[index];
        (node.is_run_level, node.timeout) = (true, written.seconds_at("timeout"));
        (node.intent, node.flow.prefix) = (written.string_at("intent").unwrap_or_default(), prefix);
        if !is_valid_folder_name(&node.name.value) {
            node.output_format = OutputFormat::None;
        }
    }

    /// Lets a subgraph's actions know each other by the names that they were written under.
    fn alias_subgraph_actions(&mut self, first: usize, path: &str) {
        let (members, prefix) = (&mut self.action_list.actions[first..], to_plan_name(path));
        let names = members.iter().flat_map(|it| [it.name.value.clone(), it.prefixed_base_name()]);
        let aliases =
            names.map(|full| (full[prefix.len()..].to_owned(), BranchAlias::Action(full)));
        let aliases: IndexMap<_, _> = aliases.collect();
        let outputs = members.iter().map(ActionConfig::prefixed_base_name).collect();
        let instance = Arc::new(BranchInstance::new(path.trim_end_matches('.'), aliases, outputs));
        for member in members {
            member.flow.branch_instance.get_or_insert_with(|| instance.clone());
        }
    }
}

fn new_callback((file, digest): &(PathBuf, Digest), name: String) -> BuilderCallback {
    BuilderCallback { file: file.clone(), name, digest: *digest }
}

fn invalid_flow_error(at: &Span, message: &str, hint: &str) -> Finding {
    Code::InvalidFlow.error_at(at, message).with_hint_text(hint)
}
