//! Resolves the action names and record matchers of a sandbox run's scenario, or of its
//! expectations file, against a plan. A scenario scripts the fake answers of a run, and a matcher
//! selects records by their fields.

use agac_base::diagnostic::{Code, Findings, SpannedText, unknown_name_hint};
use agac_lang::schema::Schema;

use crate::config::sandbox::SandboxCase;
use crate::plan::{Action, ActionId, ActionWork, ExpectedReply, Plan, ReplySpec};

/// Returns the action with exactly this name. Failing that, returns every copy made of it by
/// `versions` (`name_1`), a branch or a loop (`prefix__name`).
pub fn resolve_actions(plan: &Plan, name: &SpannedText, findings: &mut Findings) -> Vec<ActionId> {
    if let Some(action) = plan.actions.iter().find(|action| action.name == name.value) {
        return vec![action.id];
    }
    let branch_suffix = format!("__{}", name.value);
    let is_named = |action: &&Action| {
        let is_match =
            |candidate: &str| candidate == name.value || candidate.ends_with(&branch_suffix);
        let is_versioned = action.scope.version.is_some();
        is_match(&action.name)
            || is_versioned && action.name.rsplit_once('_').is_some_and(|(base, _)| is_match(base))
    };
    let found: Vec<_> = plan.actions.iter().filter(is_named).map(|action| action.id).collect();
    if found.is_empty() {
        let message = format!("`{}` has no action `{}`", plan.name, name.value);
        let fallback_hint = "to apply this file to one workflow, end its name with `.WORKFLOW.yml`";
        let hint = unknown_name_hint(
            &name.value,
            plan.actions.iter().map(|action| action.name.as_str()),
            fallback_hint,
        );
        findings.push(Code::UnknownAction.error_at(&name.span, message).with_hint(hint));
    }
    found
}

/// Checks that `case` matches only on namespaces that a record has when it reaches `action`.
pub fn check_match<T>(
    plan: &Plan,
    case: &SandboxCase<T>,
    action: ActionId,
    findings: &mut Findings,
) {
    let is_ancestor = plan.ancestors_of(action);
    let visible_namespaces = || {
        let actions = plan.actions.iter().filter(|other| is_ancestor[other.id]);
        ["source"].into_iter().chain(actions.map(|other| other.name.as_str()))
    };
    for path in &case.match_paths {
        let (namespace, field) = path.value.split_once('.').unwrap_or((&path.value, ""));
        if !visible_namespaces().any(|name| name == namespace) {
            let name = &plan.actions[action].name;
            let message = format!("a record has no `{namespace}` when it comes to `{name}`");
            let hint = match field {
                "" => format!("start with the namespace, as in `source.{namespace}`"),
                _ => unknown_name_hint(
                    namespace,
                    visible_namespaces(),
                    "match on a field of the input",
                ),
            };
            findings.push(Code::NotUpstream.error_at(&path.span, message).with_hint(hint));
        }
    }
}

/// Returns the schema that all of an action's outputs must meet, if it has one.
pub(super) fn output_schema(action: &Action) -> Option<&Schema> {
    match (&action.work, action.llm().map(|llm| &llm.reply)) {
        (ActionWork::Tool(tool), _) => Some(&tool.schema),
        (ActionWork::Mcp(mcp), _) => Some(&mcp.schema),
        (_, Some(ReplySpec::Fixed(ExpectedReply::Json { schema }))) => schema.as_deref(),
        _ => None,
    }
}
