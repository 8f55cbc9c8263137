//! Resolves the names in a scenario or an expectations file against a plan.

use crate::config::sandbox::Case;
use crate::diagnostic::{Code, Findings, Text, suggest};
use crate::plan::{Action, ActionId, Plan, Reply, Wanted, Work};
use crate::record::Graph;
use crate::schema::Schema;

/// The action of this name; or else all its versions, and its copies in branches and loops.
pub(super) fn actions(plan: &Plan, name: &Text, findings: &mut Findings) -> Vec<ActionId> {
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
        let hint = suggest(&name.value, plan.actions.iter().map(|it| it.name.as_str()), otherwise);
        findings.push(Code::UnknownAction.at(&name.span, message).hint(hint));
    }
    found
}

/// Whether `case` can match a record on its way into `action`. If not, that is noted.
pub(super) fn check_match<T>(
    (plan, graph): (&Plan, &Graph),
    case: &Case<T>,
    action: ActionId,
    findings: &mut Findings,
) {
    let above = graph.with_ancestors(plan.actions[action].needs.iter().copied());
    let visible = || {
        let actions = plan.actions.iter().filter(|other| above[other.id]);
        ["source"].into_iter().chain(actions.map(|other| other.name.as_str()))
    };
    for path in &case.paths {
        let (namespace, field) = path.value.split_once('.').unwrap_or((&path.value, ""));
        if !visible().any(|name| name == namespace) {
            let name = &plan.actions[action].name;
            let message = format!("a record has no `{namespace}` when it comes to `{name}`");
            let hint = match field {
                "" => format!("start with the namespace, as in `source.{namespace}`"),
                _ => suggest(namespace, visible(), "match on a field of the input"),
            };
            findings.push(Code::NotUpstream.at(&path.span, message).hint(hint));
        }
    }
}

/// The schema that all of an action's outputs are held to.
pub(super) fn schema(action: &Action) -> Option<&Schema> {
    match (&action.work, action.llm().map(|llm| &llm.reply)) {
        (Work::Tool(tool), _) => Some(&tool.schema),
        (Work::Mcp(mcp), _) => Some(&mcp.schema),
        (_, Some(Wanted::Fixed(Reply::Json { schema }))) => schema.as_deref(),
        _ => None,
    }
}
