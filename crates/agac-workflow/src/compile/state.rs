//! What an action reads of the run's state, and what one that works once may not read.

use super::view::NameResolver;
use crate::plan::{ActionWork, ContextScope, Guard};
use agac_base::diagnostic::{Code, Findings};

/// Notes in `scope` the keys that are read.
pub(super) fn collect_state_reads(
    view: &NameResolver,
    (guard, work): (Option<&Guard>, &ActionWork),
    scope: &mut ContextScope,
    findings: &mut Findings,
) {
    let action = view.action;
    let references = || scope.observe.iter().chain(&scope.passthrough).chain(&scope.attachments);
    let is_of_the_run = |name: &str| {
        ["seed", "version", "workflow"].contains(&name) || view.is_state_namespace(name)
    };
    if let Some(it) = references().find(|it| action.is_run_level && !is_of_the_run(&it.namespace)) {
        let message = format!(
            "`{}` runs once, so it cannot read a record's `{}`",
            action.base_name(),
            it.namespace
        );
        let hint = "read `state`, which holds what earlier run-level actions gave; a tool with \
                    `granularity: file` can sum up records";
        findings.push(Code::NotInScope.error_at(&action.name.span, message).with_hint_text(hint));
    }
    let (reads, on) = match work {
        ActionWork::Llm(llm) => (llm.prompt.reads(), None),
        ActionWork::Route(route) => (Vec::new(), Some(&route.field_path[..])),
        _ => (Vec::new(), None),
    };
    let paths =
        reads.iter().map(|it| &it.path[..]).chain(guard.into_iter().flat_map(Guard::field_paths));
    let paths = paths.chain(on).map(|path| (&path[0], path.get(1)));
    let paths = paths.chain(references().map(|it| (&it.namespace, it.path.first())));
    let mut keys: Vec<_> = paths
        .filter(|(name, _)| view.is_state_namespace(name))
        .map(|(_, key)| key.cloned())
        .collect();
    keys.sort();
    keys.dedup();
    if !keys.is_empty() && !view.has_state() {
        let message = format!("`{}` reads `state`, but the workflow has none", action.base_name());
        let hint = "give the workflow a `state:` with the initial values";
        findings.push(
            Code::UnknownName
                .error_at(&action.name.span, message)
                .with_hint_text(hint)
                .into_warning(),
        );
    }
    scope.state_keys = keys;
}
