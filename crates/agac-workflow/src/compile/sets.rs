//! Compiles the operators on sets of records: resolves the fields that `unnest`, `dedupe`, `take`
//! and `group_by` name, and refuses the settings that cannot apply to a group.

use agac_base::diagnostic::{Code, Finding, FindingSeverity, Findings, SpannedText};
use agac_lang::template::PromptTemplate;
use serde_json::Value;

use super::copied_fields::written_drops;
use super::name_resolver::NameResolver;
use super::references::{dropped_but_read_error, resolve_reference};
use crate::config::{GroupingConfig, OperatorConfig, SortFieldConfig, WorkflowConfig};
use crate::plan::{
    ActionWork, Checks, ContextScope, Dedupe, FieldPath, Fold, GROUP_NAMESPACE, Grouping, Guard,
    LlmAction, ORIGIN_NAMESPACE, Plan, ReplySpec, SortField, Take, reads_members,
};

pub(super) fn compile_operator(
    resolver: &NameResolver,
    operator: &OperatorConfig,
    findings: &mut Findings,
) -> Option<ActionWork> {
    Some(match operator {
        OperatorConfig::Unnest { list } => {
            let path = resolve_field(resolver, list, findings)?;
            findings.extend(not_a_list_error(resolver, &path, list));
            ActionWork::Unnest(path)
        }
        OperatorConfig::Dedupe { fields, ignored } => {
            let fields = resolve_fields(resolver, fields, findings)?;
            ActionWork::Dedupe(Dedupe { fields, ignored: *ignored })
        }
        OperatorConfig::Take { count, order_by, per } => {
            let order_by = resolve_order(resolver, order_by, findings);
            let per = resolve_fields(resolver, per, findings);
            ActionWork::Take(Take { count: *count, order_by: order_by?, per: per? })
        }
    })
}

/// Resolves a reference that must name one field of a record.
fn resolve_field(
    resolver: &NameResolver,
    text: &SpannedText,
    findings: &mut Findings,
) -> Option<FieldPath> {
    let references = match resolve_reference(resolver, text, None, FindingSeverity::Error, findings)
    {
        Ok(references) => references,
        Err(finding) => {
            findings.extend(finding);
            return None;
        }
    };
    let hint = match &references[..] {
        [only] if only.path.is_empty() => "name each field, and not `*`",
        [only] if !resolver.is_record_namespace(&only.namespace) => {
            "name a field of the input or of an earlier action"
        }
        [only] => return Some([&only.namespace].into_iter().chain(&only.path).cloned().collect()),
        _ => "name one version of the action, such as `vote_1`",
    };
    let message = format!("`{}` is not one field of a record", text.value.trim());
    findings.push(Code::InvalidValue.error_at(&text.span, message).with_hint_text(hint));
    None
}

/// Resolves every field, so that each error is reported.
fn resolve_fields(
    resolver: &NameResolver,
    texts: &[SpannedText],
    findings: &mut Findings,
) -> Option<Vec<FieldPath>> {
    let paths: Vec<_> = texts.iter().map(|text| resolve_field(resolver, text, findings)).collect();
    paths.into_iter().collect()
}

fn resolve_order(
    resolver: &NameResolver,
    order_by: &[SortFieldConfig],
    findings: &mut Findings,
) -> Option<Vec<SortField>> {
    let texts: Vec<_> = order_by.iter().map(|sort| sort.field.clone()).collect();
    let paths = resolve_fields(resolver, &texts, findings)?;
    let with_direction =
        |(path, sort): (_, &SortFieldConfig)| SortField { path, is_descending: sort.is_descending };
    Some(paths.into_iter().zip(order_by).map(with_direction).collect())
}

/// Returns the error for unnesting a field whose schema allows no list.
fn not_a_list_error(
    resolver: &NameResolver,
    path: &FieldPath,
    text: &SpannedText,
) -> Option<Finding> {
    let (_, output) = resolver.producer(&path[0])?;
    let allows_list = match output.schema_at(&path[1..])?.get("type")? {
        Value::Array(types) => types.iter().any(|name| name == "array"),
        name => name == "array",
    };
    let message = format!("`{}` is not a list", text.value.trim());
    let hint = "give it a type such as `array[string]` in that action's schema";
    (!allows_list).then(|| Code::InvalidValue.error_at(&text.span, message).with_hint_text(hint))
}

/// Builds the [`Grouping`] of an action whose other parts are compiled.
pub(super) struct GroupingCompiler<'a> {
    pub(super) resolver: &'a NameResolver<'a>,
    pub(super) config: &'a GroupingConfig,
    pub(super) guard: Option<&'a Guard>,
    pub(super) scope: &'a ContextScope,
    pub(super) checks: &'a Checks,
    pub(super) findings: &'a mut Findings,
}

impl GroupingCompiler<'_> {
    pub(super) fn compile(
        mut self,
        work: &ActionWork,
        fold_prompt: Option<PromptTemplate>,
    ) -> Option<Grouping> {
        let Self { resolver, config, .. } = self;
        let fields = resolve_fields(resolver, &config.fields, self.findings);
        let order_by = resolve_order(resolver, &config.order_by, self.findings);
        // The key is shown to the model and to later actions, so it must not be a dropped field.
        for (path, text) in fields.iter().flatten().zip(&config.fields) {
            if self.scope.dropped_paths_inside(&path[0], &path[1..].join(".")) != Some(Vec::new()) {
                self.findings.push(dropped_but_read_error(resolver, text, "`group_by`"));
            }
        }
        self.check_settings();
        let guard_tests_members = self.check_guard();
        let fold = config
            .fold
            .as_ref()
            .map(|fold| Fold { max_tokens: fold.max_tokens, prompt: fold_prompt });
        if let (Some(fold), ActionWork::Llm(llm)) = (&fold, work) {
            self.check_fold(fold, llm);
        }
        let written =
            written_drops(resolver).filter(|dropped| dropped.namespace == GROUP_NAMESPACE);
        let dropped_paths = written.map(|dropped| dropped.path).collect();
        Some(Grouping {
            fields: fields?,
            order_by: order_by?,
            guard_tests_members,
            fold,
            dropped_paths,
        })
    }

    /// Refuses the settings that need a single record.
    fn check_settings(&mut self) {
        if self.resolver.producer(GROUP_NAMESPACE).is_some() {
            let message = "`group_by` needs the name `group`, which an action has";
            self.refuse("group_by", message, "rename that action");
        }
        if !self.scope.attachments.is_empty() {
            let hint = "describe each file in an earlier action, and group the descriptions";
            self.refuse("attachments", "a group has no `attachments`", hint);
        }
        if !self.scope.per_record_seeds.is_empty() {
            let message = "a group cannot choose a seed with `select_by`";
            self.refuse("context_scope", message, "name one file for the seed");
        }
        let judges = self.checks.expect.iter().flat_map(|expect| expect.judges());
        let mut judged = judges.flat_map(|(_, judge)| &judge.context);
        if judged.any(|field| {
            field.namespace != GROUP_NAMESPACE
                && self.resolver.is_record_namespace(&field.namespace)
        }) {
            let message = "the judge of a group cannot be shown one member's field";
            self.refuse("expect", message, "write `context: [group.members]`");
        }
    }

    /// Returns whether the guard tests the members, as it does unless it reads `group`.
    fn check_guard(&mut self) -> bool {
        let paths = self.guard.map(Guard::field_paths).unwrap_or_default();
        let record_paths = paths.iter().filter(|path| self.resolver.is_record_namespace(&path[0]));
        let (of_group, of_members): (Vec<&&[String]>, Vec<_>) =
            record_paths.partition(|path| path[0] == GROUP_NAMESPACE);
        if !of_group.is_empty() && !of_members.is_empty() {
            let message = "a guard tests either the group or its members, not both";
            self.refuse("guard", message, "test the members in an earlier action's guard");
        }
        if of_group.iter().any(|path| path.get(1).is_some_and(|field| field == "members")) {
            let hint = "test `group.count` or `group.key`, or name a member's field";
            self.refuse("guard", "a guard cannot read `group.members`", hint);
        }
        of_group.is_empty()
    }

    fn check_fold(&mut self, fold: &Fold, llm: &LlmAction) {
        let mut listed = self.scope.observe.iter().chain(&self.scope.passthrough);
        let has_member_fields =
            listed.any(|field| self.resolver.is_record_namespace(&field.namespace));
        if !has_member_fields && self.resolver.action.is_well_formed {
            let hint = "list the members' fields, as in `context_scope: {observe: [source.text]}`";
            self.refuse("fold", "this `fold` has nothing to reduce", hint);
        }
        if fold.prompt.is_none() && reads_members(&llm.prompt) {
            let message = "the prompt reads `group.members`, so it cannot also combine results";
            let hint = "add a `fold.prompt`; there, each member has a `count` and a `result`";
            self.refuse("fold", message, hint);
        }
        if !llm.dispatched_functions.is_empty() || matches!(llm.reply, ReplySpec::Dispatched(_)) {
            let hint = "call the function in a tool action before this one";
            self.refuse("fold", "an action with `fold` takes no `dispatch_task`", hint);
        }
        if self.checks.judge_budget().is_some() {
            let hint = "judge the group's result in a later action";
            self.refuse("fold", "an action with `fold` takes no `judge_budget`", hint);
        }
    }

    fn refuse(&mut self, key: &str, message: &str, hint: &str) {
        let span = self.resolver.action.span_of(&[key]);
        self.findings.push(Code::Incompatible.error_at(&span, message).with_hint_text(hint));
    }
}

/// Refuses `origin.chunk` in a workflow whose chunks have no one number.
pub(super) fn check_chunk_numbers(workflow: &WorkflowConfig, plan: &Plan, findings: &mut Findings) {
    if plan.has_one_chunk_setting() || !plan.reads_origin() {
        return;
    }
    for action in &plan.actions {
        let mut fields = action.named_fields();
        if fields.any(|(namespace, path)| namespace == ORIGIN_NAMESPACE && path == ["chunk"])
            && let Some(config) =
                workflow.actions.iter().find(|config| config.name.value == action.name)
        {
            let message = "`origin.chunk` is not known, as documents are cut in several ways";
            let hint = "give all first actions the same chunk settings";
            findings
                .push(Code::Incompatible.error_at(&config.name.span, message).with_hint_text(hint));
        }
    }
}
