//! Expands `route` into an action (the router) that picks each record's case. The first actions of
//! each case get a gate, a generated condition that lets in only that case's records.

use agac_base::diagnostic::{Code, Finding, Findings, SpannedText};

use super::context::FlowGate;
use super::entry::FlowEntry;
use super::expander::FlowExpander;
use super::link::FlowLinker;
use crate::config::action_kind::{RouteConfig, WorkConfig};
use crate::config::yaml;
use crate::config::yaml_node::{YamlKind, YamlNode};

/// A route whose router has been added, but not yet linked to its cases.
pub(super) struct RouteEntry {
    router: String,
    /// Each case, with the actions that it starts as they are written. `default` is included,
    /// unless it is `filter`.
    cases: Vec<(SpannedText, YamlNode)>,
    /// The router's index and the name `state`, if `on` starts with it. Whether that means the
    /// run's state or an action named `state` is known only once all actions have been added.
    state_reference: Option<(usize, SpannedText)>,
}

impl FlowExpander<'_, '_> {
    pub(super) fn expand_route(&mut self, entry: &FlowEntry) -> Option<RouteEntry> {
        let node = &entry.node;
        let findings = &mut *self.action_list.reader.findings;
        let on = node.text_at("on")?;
        let producer = findings.ok_or_report(producing_action(&on))?;
        let is_on_state = producer.as_ref().is_some_and(|producer| producer.value == "state");
        if !is_on_state && let Some(entry) = node.entry("dependencies") {
            let message = "only a route on the state takes `dependencies`";
            let hint = "remove them; it follows the action whose field it reads";
            findings
                .push(Code::InvalidFlow.error_at(&entry.key_span, message).with_hint_text(hint));
        }
        let written = node.entry("cases")?;
        let default = node.entry("default")?;
        if written.value.entries().next().is_none() {
            let finding = Code::InvalidFlow.error_at(&written.key_span, "this route has no cases");
            findings.push(finding.with_hint_text("add one, such as `small: [post]`"));
        }
        let mut cases = Vec::new();
        for (case, target) in written.value.entries() {
            let case = SpannedText { value: case.to_owned(), span: target.key_span.clone() };
            if findings.ok_or_report(check_case_name(&case)).is_some() {
                cases.push((case, target.value.clone()));
            }
        }
        let filters_unmatched = default.value.string().is_some_and(|word| word == "filter");
        let intent = format!("Chooses a case by {}", on.value.trim());
        let values = cases.iter().map(|(case, _)| case.clone()).collect();
        let are_cases_valid = cases.len() == written.value.entries().count();
        let work = WorkConfig::Route(RouteConfig { on, cases: values, filters_unmatched });
        if !filters_unmatched {
            let case = SpannedText { value: "default".into(), span: default.key_span.clone() };
            cases.push((case, default.value.clone()));
        }
        let index = self.action_list.add_generated(entry.name.clone(), work, self.defaults)?;
        let router = &mut self.action_list.actions[index];
        router.intent = intent;
        router.is_well_formed = are_cases_valid;
        router.dependencies.extend(node.texts_at("dependencies"));
        let mut state_reference = None;
        match producer {
            Some(name) if is_on_state => state_reference = Some((index, name)),
            Some(name) => router.dependencies.push(name),
            None => {}
        }
        Some(RouteEntry { router: entry.name.value.clone(), cases, state_reference })
    }
}

/// Returns the action whose field chooses the case, or `None` for a field of the input.
fn producing_action(on: &SpannedText) -> Result<Option<SpannedText>, Finding> {
    let path: Vec<_> = on.value.trim().split('.').collect();
    if path.len() < 2
        || path.iter().any(|step| step.is_empty() || *step == "*")
        || ["seed", "version", "workflow"].contains(&path[0])
    {
        return Err(Code::InvalidValue
            .error_at(&on.span, "`on` takes one field of an action, of the input or of the state")
            .with_hint_text("write one such as `sort.aisle` or `source.country`"));
    }
    if path[0] == "source" {
        return Ok(None);
    }
    Ok(Some(SpannedText { value: path[0].into(), span: on.span.clone() }))
}

/// Checks that a case's name is text that a field could be matched against.
fn check_case_name(case: &SpannedText) -> Result<(), Finding> {
    let SpannedText { value, span } = case;
    let is_unquoted = span.file.text[span.range.clone()] == *value;
    let is_text = || {
        let node = yaml::parse(value, &|_| span.clone(), &mut Findings::default());
        !node.is_ok_and(|node| {
            matches!(node.kind, YamlKind::Null | YamlKind::Bool(_) | YamlKind::Number(_))
        })
    };
    let (message, hint) = if value.is_empty() || value == "default" {
        let message = "a case cannot be empty, or be named `default`".to_owned();
        (message, "such values take the route's own `default`")
    } else if value.contains(|c: char| c.is_control() || matches!(c, '"' | '\'' | '\\')) {
        let message = "a case cannot hold a quote, a backslash or a control character".to_owned();
        (message, "route on a field with plainer values")
    } else if is_unquoted && !is_text() {
        let message =
            format!("YAML does not read `{value}` as text, and a route matches only text");
        (message, "put it in quotes if the field holds text; else use guards")
    } else {
        return Ok(());
    };
    Err(Code::InvalidFlow.error_at(span, message).with_hint_text(hint))
}

impl FlowLinker<'_, '_> {
    /// Puts a gate on the first actions of each case.
    pub(super) fn link_route(&mut self, route: &RouteEntry) {
        if let Some((router, name)) = &route.state_reference
            && !self.actions_named(&name.value).is_empty()
        {
            self.action_list.actions[*router].dependencies.push(name.clone());
        }
        for (case, target) in &route.cases {
            let names: Vec<_> = target.items().iter().filter_map(YamlNode::text).collect();
            if names.is_empty() {
                let message = format!("the case `{}` starts nothing", case.value);
                let hint = "list its first actions; `default: filter` ends the records of no case";
                self.report(Code::InvalidFlow.error_at(&case.span, message).with_hint_text(hint));
            }
            for name in names {
                // If an action and an included branch share the name, a list item means the action
                // and a single name means the branch.
                let names_action = matches!(target.kind, YamlKind::List(_))
                    && !self.actions_named(&name.value).is_empty();
                let first_actions = match self.find_instance(&name.value) {
                    Some(included) if included.loop_name.is_some() || !names_action => {
                        included.first_members.clone()
                    }
                    _ => self.find_or_report(&name),
                };
                for first in first_actions {
                    let case = SpannedText { value: case.value.clone(), span: name.span.clone() };
                    if let Err(finding) = self.add_case_gate(first, &route.router, case) {
                        self.report(finding);
                    }
                }
            }
        }
    }

    /// Makes the action at `index` wait for the router, and accept only the records of `case`.
    fn add_case_gate(
        &mut self,
        index: usize,
        router: &str,
        case: SpannedText,
    ) -> Result<(), Finding> {
        let action = &mut self.action_list.actions[index];
        let name = action.prefixed_base_name();
        let fail = |at, message: String, hint| {
            Err(Code::InvalidFlow.error_at(at, message).with_hint_text(hint))
        };
        if let Some(guard) = &action.guard {
            let message = format!("`{}` starts a case, so it takes no guard", action.base_name());
            let hint = "put the guard on an action before the route, or later in the case";
            return fail(&guard.condition.span, message, hint);
        }
        match (&action.flow.gate, &action.work) {
            (Some(FlowGate::Case { router, case: other }), _) => fail(
                &case.span,
                format!("`{name}` already starts the case `{}` of `{router}`", other.value),
                "give each case its own actions; a branch can be included twice",
            ),
            (Some(FlowGate::NextRound { .. }), _)
            | (_, WorkConfig::Join | WorkConfig::Upstream { .. }) => {
                let message = format!("`{name}` cannot start a case");
                fail(&case.span, message, "name an action, a route, a loop or a copy of a branch")
            }
            (None, _) => {
                action
                    .dependencies
                    .push(SpannedText { value: router.into(), span: case.span.clone() });
                action.flow.gate = Some(FlowGate::Case { router: router.into(), case });
                Ok(())
            }
        }
    }
}
