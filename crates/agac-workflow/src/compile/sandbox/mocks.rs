//! Gives each action its share of a scenario, and the fake vendor in place of its models.

use std::sync::Arc;

use serde_json::json;

use super::names;
use crate::config::sandbox::{ActionMockConfig, Scenario};
use crate::plan::{
    Action, ActionWork, BatchFaults, ExpectedReply, Granularity, InjectedFaults, MockBehavior,
    MockScript, Plan, ReplySpec, RuleTest, StatePatcher,
};
use agac_base::diagnostic::{Code, Findings, unknown_name_hint};
use agac_base::digest::DigestBuilder;

pub(super) fn apply_scenario(
    plan: &mut Plan,
    scenario: &Scenario,
    is_retry: bool,
    mishaps: &Arc<InjectedFaults>,
    findings: &mut Findings,
) {
    let mut scripts = Vec::new();
    let failing = scenario
        .failing_batch_actions
        .iter()
        .map(|name| (name, names::resolve_actions(plan, name, findings)));
    let failing: Vec<_> = failing.collect();
    let usual = mocks_by_action(plan, &scenario.actions, findings);
    let cases: Vec<_> = scenario
        .records
        .iter()
        .map(|case| (case, mocks_by_action(plan, &case.actions, findings)))
        .collect();
    for action in &plan.actions {
        let own = &usual[action.id];
        let stub = own.iter().find_map(|role| role.stub) == Some(true)
            || matches!(action.work, ActionWork::Mcp(_));
        let mut merged = |roles: &[&ActionMockConfig]| {
            roles.iter().for_each(|role| check_mock(action, stub, role, findings));
            roles
                .iter()
                .map(|role| &role.mock)
                .fold(MockBehavior::default(), MockBehavior::with_fallback)
        };
        let usual = merged(own).with_fallback(&scenario.defaults);
        let cases: Vec<_> =
            cases.iter().filter(|(_, roles)| !roles[action.id].is_empty()).collect();
        let parts =
            cases.iter().map(|(case, roles)| (case.matches.clone(), merged(&roles[action.id])));
        let parts = parts.collect();
        for (case, _) in cases {
            names::check_match(plan, case, action.id, findings);
        }
        let fails = failing.iter().find(|(_, ids)| ids.contains(&action.id));
        let batch = action.llm().filter(|llm| llm.model.is_batched());
        let batch = batch
            .map(|_| BatchFaults { drop_rate: scenario.batch_drop_rate, fails: fails.is_some() });
        if let Some((name, _)) = fails.filter(|_| batch.is_none()) {
            let message = format!("`{}` makes no batch", action.name);
            let hint = format!("write `{}: {{error: server_error}}` under `actions`", action.name);
            findings.push(Code::Incompatible.error_at(&name.span, message).with_hint(hint));
        }
        let (seed, mishaps) = (scenario.seed, mishaps.clone());
        scripts.push(MockScript {
            seed,
            default_behavior: usual,
            record_overrides: parts,
            is_stubbed: stub,
            batch_faults: batch,
            is_retry,
            injected_faults: mishaps,
        });
    }
    for (action, script) in plan.actions.iter_mut().zip(scripts) {
        // A stubbed tool's file is not imported for its sake, so the packages it needs may be absent.
        match &mut action.work {
            ActionWork::Tool(tool) if script.is_stubbed => {
                plan.functions.retain(|function| *function != tool.function);
                tool.workers = 1;
                action.granularity = Granularity::Record;
            }
            ActionWork::StatePatch(StatePatcher::Python { function, .. }) if script.is_stubbed => {
                plan.functions.retain(|other| other != function);
            }
            _ => {}
        }
        apply_mock(action, script);
    }
}

/// By action, the roles that name it, with the one that has its very name first.
fn mocks_by_action<'a>(
    plan: &Plan,
    written: &'a [ActionMockConfig],
    findings: &mut Findings,
) -> Vec<Vec<&'a ActionMockConfig>> {
    let mut roles = vec![Vec::new(); plan.actions.len()];
    for role in written {
        for id in names::resolve_actions(plan, &role.name, findings) {
            let at = if plan.actions[id].name == role.name.value { 0 } else { roles[id].len() };
            roles[id].insert(at, role);
        }
    }
    roles
}

fn apply_mock(action: &mut Action, script: MockScript) {
    if let ActionWork::Llm(llm) = &mut action.work {
        llm.model.replace_with_fake();
    }
    for (_, test) in action.checks.expect.iter_mut().flat_map(|expect| &mut expect.rules) {
        if let RuleTest::Judge(judge) = test {
            judge.model.replace_with_fake();
        }
    }
    // An edit to the scenario redoes what it touches, as one to the workflow does.
    let MockScript {
        seed,
        default_behavior: usual,
        record_overrides: cases,
        is_stubbed: stub,
        batch_faults: batch,
        is_retry: _,
        injected_faults: _,
    } = &script;
    let retry = action.llm().map(|llm| (llm.model.retry, llm.model.batching.resends_missing));
    let written = format!("{:?}", (seed, usual, cases, stub, batch, retry));
    if action.models().next().is_some() || *stub {
        action.definition =
            DigestBuilder::new().add_part(action.definition).add_part(written).finish();
    }
    action.mock_script = Some(Arc::new(script));
}

/// Refuses what could have no effect on this action.
fn check_mock(action: &Action, stub: bool, role: &ActionMockConfig, findings: &mut Findings) {
    let name = &action.name;
    for key in &role.keys {
        let (message, hint) = match (key.value.as_str(), action.work.kind()) {
            ("stub", "llm" | "agent") => {
                ("is a model action, and is always faked", "remove `stub`")
            }
            ("stub", "mcp") if role.stub == Some(false) => {
                ("calls an MCP server, and is always faked", "remove `stub`")
            }
            ("judge" | "stub" | "pin" | "reply", "mcp") => continue,
            ("judge" | "stub", "tool") | (_, "llm" | "agent") => continue,
            ("pin" | "reply", "tool") if stub => continue,
            ("pin" | "reply", "tool") => {
                ("is a tool that really runs", "give it `stub: true` under the top `actions`")
            }
            (_, "tool" | "mcp") => {
                ("is a tool, and calls no model", "use `stub`, `pin` or `reply`")
            }
            _ => ("calls neither a model nor a tool", "pin the action above it instead"),
        };
        findings.push(
            Code::Incompatible
                .error_at(&key.span, format!("`{name}` {message}"))
                .with_hint_text(hint),
        );
    }
    let schema = names::output_schema(action);
    let is_text =
        |wanted: &ReplySpec| matches!(wanted, ReplySpec::Fixed(ExpectedReply::Text { .. }));
    let is_closed = schema.is_some_and(|schema| !schema.allows_extra_fields())
        || action.llm().is_some_and(|llm| is_text(&llm.reply));
    let fields = || action.output_fields.iter().map(|field| field.name.as_str());
    for (field, value) in &role.pinned_fields {
        if is_closed && !fields().any(|known| known == field.value) {
            let message = format!("`{name}` has no field `{}`", field.value);
            let hint = unknown_name_hint(&field.value, fields(), "give a whole `reply`");
            findings.push(Code::UnknownField.error_at(&field.span, message).with_hint(hint));
        } else if let Some(schema) = schema {
            // The other fields are missing from both, so what is new is this one's fault.
            let (before, after) = (json!({}), json!({&field.value: value}));
            let before = schema.check(&before);
            if let Some(fault) = schema.check(&after).into_iter().find(|it| !before.contains(it)) {
                let message = format!("this value breaks the schema of `{name}`: {fault}");
                let hint = "if a faulty reply is what you mean to test, write it under `reply`";
                findings.push(
                    Code::InvalidValue
                        .error_at(&field.span, message)
                        .with_hint_text(hint)
                        .into_warning(),
                );
            }
        }
    }
}
