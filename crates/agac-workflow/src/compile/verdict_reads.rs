//! Finds out whether an action reads the verdict of a review (approved or rejected) or of a loop
//! (the fields that its `until` tests). Only such an action is given the records that did not pass.

use agac_base::field_path::is_within;
use agac_lang::template::TemplateRead;

use super::function_text::FunctionText;
use crate::config::WorkflowConfig;
use crate::plan::{
    Action, ActionId, ActionWork, FieldRef, GuardCondition, Plan, PythonFunction, RequiredVerdict,
    VerdictKind,
};

pub(super) struct VerdictReadDetector<'a> {
    workflow: &'a WorkflowConfig,
    plan: &'a Plan,
    /// The namespaces (action names) whose fields contain the verdict.
    namespaces: Vec<&'a str>,
    /// The verdict's fields in such a namespace, written with dots.
    fields: Vec<String>,
    /// Whether a prompt or a scope must include all of `fields` to count as reading the verdict.
    needs_all_fields: bool,
    /// Whether the namespaces also contain the loop's actual result. A wildcard read then does not
    /// count as reading the verdict.
    includes_work_output: bool,
}

impl<'a> VerdictReadDetector<'a> {
    /// Creates a detector for one verdict. `holders` are the actions whose output contains it.
    pub(super) fn new(
        workflow: &'a WorkflowConfig,
        plan: &'a Plan,
        verdict: &RequiredVerdict,
        holders: &[ActionId],
    ) -> Self {
        let fields = match &verdict.kind {
            VerdictKind::Review => vec!["hitl_status".into(), "rejection_reason".into()],
            VerdictKind::Loop { last_result, until, .. } => (until.fields().iter())
                .filter(|field| field.path[0] == *last_result)
                .map(|field| field.path[1..].join("."))
                .collect(),
        };
        let namespaces = holders.iter().map(|&id| plan.actions[id].name.as_str()).collect();
        let needs_all_fields = matches!(verdict.kind, VerdictKind::Loop { .. });
        let includes_work_output =
            matches!(verdict.kind, VerdictKind::Loop { is_critique: false, .. });
        Self { workflow, plan, namespaces, fields, needs_all_fields, includes_work_output }
    }

    pub(super) fn is_read_by(&self, action: &Action) -> bool {
        if self.fields.iter().any(|field| self.is_read_by_condition(action, field)) {
            return true;
        }
        let is_shown = |field: &String| self.is_in_prompt_or_scope(action, field);
        self.fields.iter().any(is_shown)
            && (!self.needs_all_fields || self.fields.iter().all(is_shown))
    }

    /// Whether the action's guard or route, or the `until` of the loop that it ends, reads `field`.
    fn is_read_by_condition(&self, action: &Action, field: &str) -> bool {
        let mut paths = action.tested_paths();
        if let ActionWork::Join = action.work {
            let results = action.needs.iter().map(|&need| &self.plan.actions[need]);
            let conditions = results.filter_map(|result| result.until.as_ref());
            paths.extend(conditions.flat_map(|until| until.fields()).map(|read| &read.path[..]));
        }
        // A bare namespace only shows whether its action was skipped.
        let is_named =
            |path: &&[String]| path.len() > 1 && self.covers(&path[0], &path[1..], field);
        if paths.iter().any(is_named) {
            return true;
        }
        match action.guard.as_ref().map(|guard| &guard.condition) {
            Some(GuardCondition::Function { function, .. }) => {
                self.is_read_by_function(function, field)
            }
            _ => false,
        }
    }

    /// Whether a guard's function names a namespace that contains the verdict, and looks `field`
    /// up.
    fn is_read_by_function(&self, function: &PythonFunction, field: &str) -> bool {
        let text = FunctionText::load(function);
        self.namespaces.iter().any(|namespace| text.has_string_literal(namespace))
            && text.has_key_lookup(field.rsplit('.').next().unwrap_or(field))
    }

    /// Whether the action's prompt or scope includes `field`.
    fn is_in_prompt_or_scope(&self, action: &Action, field: &str) -> bool {
        let scope = &action.scope;
        let covers =
            |reference: &FieldRef| self.covers(&reference.namespace, &reference.path, field);
        let path: Vec<_> = field.split('.').map(str::to_owned).collect();
        if scope.drop.iter().any(covers)
            || self.namespaces.iter().any(|namespace| scope.is_dropped(namespace, &path))
        {
            return false;
        }
        let is_specific = |path: &[String]| !(self.includes_work_output && path.is_empty());
        let mut configs = self.workflow.actions.iter();
        let has_explicit_scope =
            configs.any(|other| other.name.value == action.name && other.scope.is_explicit);
        let mut observed = scope.observe.iter().filter(|field| !scope.judge_only.contains(field));
        // Without an explicit scope, a model action's `observe` only approximates what its prompt
        // reads, so the prompt is checked instead.
        let is_observed = (has_explicit_scope || action.llm().is_none())
            && observed.any(|reference| is_specific(&reference.path) && covers(reference));
        let mut passed_through =
            scope.passthrough.iter().filter(|reference| !reference.path.is_empty());
        let is_in_prompt = action.llm().is_some_and(|llm| {
            llm.prompt.reads().iter().any(|read| {
                let alias = scope.aliases.get(&read.path[0]).and_then(Option::as_ref);
                self.covers(alias.unwrap_or(&read.path[0]), &read.path[1..], field)
                    && is_specific(&read.path[1..])
                    && !is_skip_check(llm.prompt.source(), read)
            })
        });
        is_observed || is_in_prompt || passed_through.any(covers)
    }

    /// Whether reading `path` in `namespace` reads all or a part of `field`.
    fn covers(&self, namespace: &str, path: &[String], field: &str) -> bool {
        let dotted = path.join(".");
        self.namespaces.contains(&namespace)
            && (path.is_empty() || is_within(field, &dotted) || is_within(&dotted, field))
    }
}

/// Whether a read only tests that an action was not skipped, as in `{% if review %}`.
fn is_skip_check(prompt: &str, read: &TemplateRead) -> bool {
    let before = prompt.get(..read.span.start).unwrap_or_default().trim_end();
    let word = before.rsplit(|c: char| !c.is_alphabetic()).next().unwrap_or_default();
    read.path.len() == 1 && ["if", "elif", "not", "and", "or"].contains(&word)
}
