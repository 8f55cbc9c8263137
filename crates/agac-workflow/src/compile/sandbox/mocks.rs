//! Applies a sandbox scenario, the file that scripts fake answers and faults, to a plan. Each
//! action gets a [`MockScript`] with the parts of the scenario that apply to it, and its models are
//! replaced with fakes. A tool really runs unless it is *stubbed*, which fakes its output too.

use std::sync::Arc;

use agac_base::diagnostic::{Code, Findings, SpannedText, unknown_name_hint};
use agac_base::digest::DigestBuilder;
use serde_json::json;

use super::names;
use crate::config::sandbox::{ActionMockConfig, SandboxCase, Scenario};
use crate::plan::{
    Action, ActionId, ActionWork, BatchFaults, ExpectedReply, Granularity, InjectedFaults,
    MockBehavior, MockScript, Plan, PythonFunction, ReplySpec, RuleTest, StatePatcher,
};

/// The mocks that name each action, by action id.
type MocksByAction<'a> = Vec<Vec<&'a ActionMockConfig>>;

/// A scenario with its names resolved against a plan.
struct ResolvedScenario<'a> {
    plan: &'a Plan,
    scenario: &'a Scenario,
    /// Each name whose batches are to fail, with the actions that it refers to.
    failing_batches: Vec<(&'a SpannedText, Vec<ActionId>)>,
    /// The mocks for all records.
    default_mocks: MocksByAction<'a>,
    /// Each item of the scenario's `records`, with its mocks.
    record_cases: Vec<(&'a SandboxCase<ActionMockConfig>, MocksByAction<'a>)>,
}

pub(super) fn apply_scenario(
    plan: &mut Plan,
    scenario: &Scenario,
    is_retry: bool,
    injected_faults: &Arc<InjectedFaults>,
    findings: &mut Findings,
) {
    let resolved = ResolvedScenario::new(plan, scenario, findings);
    let mut scripts = Vec::new();
    for action in &plan.actions {
        scripts.push(resolved.script_for(action, is_retry, injected_faults, findings));
    }
    for (action, script) in plan.actions.iter_mut().zip(scripts) {
        if script.is_stubbed {
            stub_tool(action, &mut plan.functions);
        }
        apply_mock(action, script);
    }
}

impl<'a> ResolvedScenario<'a> {
    fn new(plan: &'a Plan, scenario: &'a Scenario, findings: &mut Findings) -> Self {
        let mut failing_batches = Vec::new();
        for name in &scenario.failing_batch_actions {
            failing_batches.push((name, names::resolve_actions(plan, name, findings)));
        }
        let default_mocks = mocks_by_action(plan, &scenario.actions, findings);
        let mut record_cases = Vec::new();
        for case in &scenario.records {
            record_cases.push((case, mocks_by_action(plan, &case.actions, findings)));
        }
        Self { plan, scenario, failing_batches, default_mocks, record_cases }
    }

    /// Checks and merges all that the scenario says about one action.
    fn script_for(
        &self,
        action: &Action,
        is_retry: bool,
        injected_faults: &Arc<InjectedFaults>,
        findings: &mut Findings,
    ) -> MockScript {
        let default_mocks = &self.default_mocks[action.id];
        let is_stubbed = default_mocks.iter().find_map(|mock| mock.stub) == Some(true)
            || matches!(action.work, ActionWork::Mcp(_));
        let default_behavior = merge_mocks(action, is_stubbed, default_mocks, findings)
            .with_fallback(&self.scenario.defaults);
        let cases = self.record_cases.iter().filter(|(_, mocks)| !mocks[action.id].is_empty());
        let mut record_overrides = Vec::new();
        for (case, mocks) in cases.clone() {
            let behavior = merge_mocks(action, is_stubbed, &mocks[action.id], findings);
            record_overrides.push((case.matches.clone(), behavior));
        }
        for (case, _) in cases {
            names::check_match(self.plan, case, action.id, findings);
        }
        MockScript {
            seed: self.scenario.seed,
            default_behavior,
            record_overrides,
            is_stubbed,
            batch_faults: self.batch_faults(action, findings),
            is_retry,
            injected_faults: injected_faults.clone(),
        }
    }

    /// Returns the faults of the action's batches, or `None` if it makes no batches.
    fn batch_faults(&self, action: &Action, findings: &mut Findings) -> Option<BatchFaults> {
        let failing = self.failing_batches.iter().find(|(_, ids)| ids.contains(&action.id));
        if action.llm().is_some_and(|llm| llm.model.is_batched()) {
            let drop_rate = self.scenario.batch_drop_rate;
            return Some(BatchFaults { drop_rate, fails: failing.is_some() });
        }
        if let Some((name, _)) = failing {
            let message = format!("`{}` makes no batch", action.name);
            let hint = format!("write `{}: {{error: server_error}}` under `actions`", action.name);
            findings.push(Code::Incompatible.error_at(&name.span, message).with_hint(hint));
        }
        None
    }
}

/// Checks the mocks against the action and merges them. If several mocks set a key, the first one
/// wins.
fn merge_mocks(
    action: &Action,
    is_stubbed: bool,
    mocks: &[&ActionMockConfig],
    findings: &mut Findings,
) -> MockBehavior {
    let mut behavior = MockBehavior::default();
    for config in mocks {
        check_mock_keys(action, is_stubbed, config, findings);
        check_pinned_fields(action, config, findings);
        behavior = behavior.with_fallback(&config.mock);
    }
    behavior
}

/// Removes a stubbed tool's function from the plan's `functions`, so that the tool's file need not
/// be imported and its packages need not be installed. The tool then runs once per record.
fn stub_tool(action: &mut Action, functions: &mut Vec<PythonFunction>) {
    match &mut action.work {
        ActionWork::Tool(tool) => {
            functions.retain(|function| *function != tool.function);
            tool.workers = 1;
            action.granularity = Granularity::Record;
        }
        ActionWork::StatePatch(StatePatcher::Python { function, .. }) => {
            functions.retain(|other| other != function);
        }
        _ => {}
    }
}

/// Finds the mocks that name each action. A mock with the action's exact name comes first, so that
/// it takes precedence.
fn mocks_by_action<'a>(
    plan: &Plan,
    configs: &'a [ActionMockConfig],
    findings: &mut Findings,
) -> MocksByAction<'a> {
    let mut mocks = vec![Vec::new(); plan.actions.len()];
    for mock in configs {
        for id in names::resolve_actions(plan, &mock.name, findings) {
            let position =
                if plan.actions[id].name == mock.name.value { 0 } else { mocks[id].len() };
            mocks[id].insert(position, mock);
        }
    }
    mocks
}

/// Gives the action its script and fake models, and makes its definition digest cover the script.
fn apply_mock(action: &mut Action, script: MockScript) {
    if let ActionWork::Llm(llm) = &mut action.work {
        llm.model.replace_with_fake();
    }
    for (_, test) in action.checks.expect.iter_mut().flat_map(|expect| &mut expect.rules) {
        if let RuleTest::Judge(judge) = test {
            judge.model.replace_with_fake();
        }
    }
    // Editing the scenario, like editing the workflow, must redo the affected results.
    let MockScript {
        seed,
        default_behavior,
        record_overrides,
        is_stubbed,
        batch_faults,
        is_retry: _,
        injected_faults: _,
    } = &script;
    let retry = action.llm().map(|llm| (llm.model.retry, llm.model.batching.resends_missing));
    // The `Debug` text is hashed, so renaming a field of these types redoes sandbox results.
    let debug_text = format!(
        "{:?}",
        (seed, default_behavior, record_overrides, is_stubbed, batch_faults, retry)
    );
    if action.models().next().is_some() || *is_stubbed {
        action.definition =
            DigestBuilder::new().add_part(action.definition).add_part(debug_text).finish();
    }
    action.mock_script = Some(Arc::new(script));
}

/// Refuses the keys of a mock that could have no effect on this action.
fn check_mock_keys(
    action: &Action,
    is_stubbed: bool,
    mock: &ActionMockConfig,
    findings: &mut Findings,
) {
    let name = &action.name;
    for key in &mock.keys {
        let (message, hint) = match (key.value.as_str(), action.work.kind()) {
            ("stub", "llm" | "agent") => {
                ("is a model action, and is always faked", "remove `stub`")
            }
            ("stub", "mcp") if mock.stub == Some(false) => {
                ("calls an MCP server, and is always faked", "remove `stub`")
            }
            // continue => The arms that `continue` are the valid combinations.
            ("judge" | "stub" | "pin" | "reply", "mcp") => continue,
            ("judge" | "stub", "tool") | (_, "llm" | "agent") => continue,
            ("pin" | "reply", "tool") if is_stubbed => continue,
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
}

/// Checks the values under a mock's `pin`, which fixes single output fields, against the action's
/// output.
fn check_pinned_fields(action: &Action, mock: &ActionMockConfig, findings: &mut Findings) {
    let name = &action.name;
    let schema = names::output_schema(action);
    let is_text = |reply: &ReplySpec| matches!(reply, ReplySpec::Fixed(ExpectedReply::Text { .. }));
    let forbids_extra_fields = schema.is_some_and(|schema| !schema.allows_extra_fields())
        || action.llm().is_some_and(|llm| is_text(&llm.reply));
    let fields = || action.output_fields.iter().map(|field| field.name.as_str());
    for (field, value) in &mock.pinned_fields {
        if forbids_extra_fields && !fields().any(|known| known == field.value) {
            let message = format!("`{name}` has no field `{}`", field.value);
            let hint = unknown_name_hint(&field.value, fields(), "give a whole `reply`");
            findings.push(Code::UnknownField.error_at(&field.span, message).with_hint(hint));
        } else if let Some(schema) = schema {
            // The other fields are missing from both objects, so a new violation is this field's.
            let violations_without = schema.check(&json!({}));
            let mut violations = schema.check(&json!({&field.value: value})).into_iter();
            if let Some(violation) = violations.find(|found| !violations_without.contains(found)) {
                let message = format!("this value breaks the schema of `{name}`: {violation}");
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
