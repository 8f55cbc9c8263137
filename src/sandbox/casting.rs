//! Gives each action its share of a scenario, and the fake vendor in place of its models.

use std::sync::Arc;

use serde_json::json;

use super::names;
use crate::config::sandbox::{Role, Scenario};
use crate::diagnostic::{Code, Findings, suggest};
use crate::digest::Hasher;
use crate::plan::{
    Action, BatchFaults, Mishaps, Part, Patcher, Plan, Reply, Script, Test, Wanted, Work,
};
use crate::record::Graph;

pub(super) fn cast(
    plan: &mut Plan,
    scenario: &Scenario,
    is_retry: bool,
    mishaps: &Arc<Mishaps>,
    findings: &mut Findings,
) {
    let graph = Graph::of(plan);
    let mut scripts = Vec::new();
    let failing = scenario.failing.iter().map(|name| (name, names::actions(plan, name, findings)));
    let failing: Vec<_> = failing.collect();
    let usual = roles(plan, &scenario.actions, findings);
    let cases: Vec<_> =
        scenario.records.iter().map(|case| (case, roles(plan, &case.actions, findings))).collect();
    for action in &plan.actions {
        let own = &usual[action.id];
        let stub = own.iter().find_map(|role| role.stub) == Some(true)
            || matches!(action.work, Work::Mcp(_));
        let mut merged = |roles: &[&Role]| {
            roles.iter().for_each(|role| vet(action, stub, role, findings));
            roles.iter().map(|role| &role.part).fold(Part::default(), Part::or)
        };
        let usual = merged(own).or(&scenario.defaults);
        let cases: Vec<_> =
            cases.iter().filter(|(_, roles)| !roles[action.id].is_empty()).collect();
        let parts =
            cases.iter().map(|(case, roles)| (case.matches.clone(), merged(&roles[action.id])));
        let parts = parts.collect();
        for (case, _) in cases {
            names::check_match((plan, &graph), case, action.id, findings);
        }
        let fails = failing.iter().find(|(_, ids)| ids.contains(&action.id));
        let batch = action.llm().filter(|llm| llm.model.is_batched());
        let batch =
            batch.map(|_| BatchFaults { drop_rate: scenario.drop_rate, fails: fails.is_some() });
        if let Some((name, _)) = fails.filter(|_| batch.is_none()) {
            let message = format!("`{}` makes no batch", action.name);
            let hint = format!("write `{}: {{error: server_error}}` under `actions`", action.name);
            findings.push(Code::Incompatible.at(&name.span, message).hint(hint));
        }
        let (seed, mishaps) = (scenario.seed, mishaps.clone());
        scripts.push(Script { seed, usual, cases: parts, stub, batch, is_retry, mishaps });
    }
    for (action, script) in plan.actions.iter_mut().zip(scripts) {
        // A stubbed tool's file is not imported for its sake, so the packages it needs may be absent.
        match &mut action.work {
            Work::Tool(tool) if script.stub => {
                plan.functions.retain(|function| *function != tool.function);
                (tool.per_file, tool.workers) = (false, 1);
            }
            Work::Patch(Patcher::Python { function, .. }) if script.stub => {
                plan.functions.retain(|other| other != function);
            }
            _ => {}
        }
        direct(action, script);
    }
}

/// By action, the roles that name it, with the one that has its very name first.
fn roles<'a>(plan: &Plan, written: &'a [Role], findings: &mut Findings) -> Vec<Vec<&'a Role>> {
    let mut roles = vec![Vec::new(); plan.actions.len()];
    for role in written {
        for id in names::actions(plan, &role.name, findings) {
            let at = if plan.actions[id].name == role.name.value { 0 } else { roles[id].len() };
            roles[id].insert(at, role);
        }
    }
    roles
}

fn direct(action: &mut Action, script: Script) {
    if let Work::Llm(llm) = &mut action.work {
        llm.model.fake();
    }
    for (_, test) in action.checks.expect.iter_mut().flat_map(|expect| &mut expect.rules) {
        if let Test::Judge(judge) = test {
            judge.model.fake();
        }
    }
    // An edit to the scenario redoes what it touches, as one to the workflow does.
    let Script { seed, usual, cases, stub, batch, is_retry: _, mishaps: _ } = &script;
    let retry = action.llm().map(|llm| (llm.model.retry, llm.model.batching.resends_missing));
    let written = format!("{:?}", (seed, usual, cases, stub, batch, retry));
    if action.models().next().is_some() || *stub {
        action.definition = Hasher::new().part(action.definition).part(written).finish();
    }
    action.script = Some(Arc::new(script));
}

/// Refuses what could have no effect on this action.
fn vet(action: &Action, stub: bool, role: &Role, findings: &mut Findings) {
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
        findings.push(Code::Incompatible.at(&key.span, format!("`{name}` {message}")).fix(hint));
    }
    let schema = names::schema(action);
    let is_text = |wanted: &Wanted| matches!(wanted, Wanted::Fixed(Reply::Text { .. }));
    let is_closed = schema.is_some_and(|schema| !schema.is_open())
        || action.llm().is_some_and(|llm| is_text(&llm.reply));
    let fields = || action.yields.iter().map(|field| field.name.as_str());
    for (field, value) in &role.pins {
        if is_closed && !fields().any(|known| known == field.value) {
            let message = format!("`{name}` has no field `{}`", field.value);
            let hint = suggest(&field.value, fields(), "give a whole `reply`");
            findings.push(Code::UnknownField.at(&field.span, message).hint(hint));
        } else if let Some(schema) = schema {
            // The other fields are missing from both, so what is new is this one's fault.
            let (before, after) = (json!({}), json!({&field.value: value}));
            let before = schema.check(&before);
            if let Some(fault) = schema.check(&after).into_iter().find(|it| !before.contains(it)) {
                let message = format!("this value breaks the schema of `{name}`: {fault}");
                let hint = "if a faulty reply is what you mean to test, write it under `reply`";
                findings.push(Code::InvalidValue.at(&field.span, message).fix(hint).warning());
            }
        }
    }
}
