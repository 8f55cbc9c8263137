//! Resolves the names in a scenario or an expectations file against a plan.

use crate::config::sandbox::SandboxCase;
use crate::plan::{Action, ActionId, ActionWork, ExpectedReply, Plan, ReplySpec};
use agac_base::diagnostic::{Code, Findings, SpannedText, unknown_name_hint};
use agac_lang::schema::Schema;

/// The action of this name; or else all its versions, and its copies in branches and loops.
pub fn resolve_actions(plan: &Plan, name: &SpannedText, findings: &mut Findings) -> Vec<ActionId> {
    if let Some(action) = plan.actions.iter().find(|action| action.name == name.value) {
        return vec![action.id];
    }
    let ending = format!("__{}", name.value);
    let is_named = |action: &&Action| {
        let base = action.scope.version.as_ref().and(action.name.rsplit_once('_'));
        let mut names = base.map(|(base, _)| base).into_iter().chain([action.name.as_str()]);
        names.any(|own| own == name.value || own.ends_with(&ending))
    };
    let found: Vec<_> = plan.actions.iter().filter(is_named).map(|action| action.id).collect();
    if found.is_empty() {
        let message = format!("`{}` has no action `{}`", plan.name, name.value);
        let otherwise = "put the name of the workflow that has it before this file's `.yml`";
        let hint = unknown_name_hint(
            &name.value,
            plan.actions.iter().map(|it| it.name.as_str()),
            otherwise,
        );
        findings.push(Code::UnknownAction.error_at(&name.span, message).with_hint(hint));
    }
    found
}

/// Whether `case` can match a record on its way into `action`. If not, that is noted.
pub fn check_match<T>(
    plan: &Plan,
    case: &SandboxCase<T>,
    action: ActionId,
    findings: &mut Findings,
) {
    let above = plan.ancestors_of(action);
    let visible = || {
        let actions = plan.actions.iter().filter(|other| above[other.id]);
        ["source"].into_iter().chain(actions.map(|other| other.name.as_str()))
    };
    for path in &case.match_paths {
        let (namespace, field) = path.value.split_once('.').unwrap_or((&path.value, ""));
        if !visible().any(|name| name == namespace) {
            let name = &plan.actions[action].name;
            let message = format!("a record has no `{namespace}` when it comes to `{name}`");
            let hint = match field {
                "" => format!("start with the namespace, as in `source.{namespace}`"),
                _ => unknown_name_hint(namespace, visible(), "match on a field of the input"),
            };
            findings.push(Code::NotUpstream.error_at(&path.span, message).with_hint(hint));
        }
    }
}

/// The schema that all of an action's outputs are held to.
pub(super) fn output_schema(action: &Action) -> Option<&Schema> {
    match (&action.work, action.llm().map(|llm| &llm.reply)) {
        (ActionWork::Tool(tool), _) => Some(&tool.schema),
        (ActionWork::Mcp(mcp), _) => Some(&mcp.schema),
        (_, Some(ReplySpec::Fixed(ExpectedReply::Json { schema }))) => schema.as_deref(),
        _ => None,
    }
}
