//! Runs an action's `expect` rules on its outputs. Each output gets a [`Verdict`], which holds one
//! outcome for each rule and is stored inside that output.

use std::borrow::Cow;

use agac_base::diagnostic::quoted_list;
use agac_lang::checks::{CheckResult, ExpectRule, RuleOutcome, RuleSeverity, Verdict};
use agac_llm::SlotProvider;
use agac_store::record::{Outcome, RecordFailure};
use agac_workflow::plan::{Action, Expectations, PythonFunction, RuleTest};
use serde_json::{Value, json};

use super::executor::Executor;
use super::judge::{JudgeCase, JudgeRunner};
use super::leniency::action_leniency;
use super::task::{RunStop, TaskExit, TaskLog, TaskRequest};
use crate::workers::{CallConvention, FunctionCallError};

/// Checks the outputs of one task against the action's rules.
pub(super) struct RuleChecker<'a, S> {
    pub(super) executor: &'a Executor<'a>,
    pub(super) action: &'a Action,
    pub(super) expect: &'a Expectations,
    pub(super) request: &'a TaskRequest,
    pub(super) slots: &'a S,
    /// Which of the task's replies the outputs are from, counting from 1.
    pub(super) attempt: u32,
}

/// The state of one rule's check on one output, before the judges (the models of `llm_judge` rules)
/// are asked.
enum RuleProgress<'a> {
    Decided(RuleOutcome),
    AwaitingJudge { rule: &'a ExpectRule, case_count: usize },
}

impl<'a, S: SlotProvider> RuleChecker<'a, S> {
    /// Returns a verdict for each output. The judges are asked last, all at once.
    pub(super) async fn check_outputs(
        &self,
        outputs: &[&Value],
        log: &mut TaskLog,
    ) -> Result<Vec<Verdict>, TaskExit> {
        let rule_count = self.expect.rules.len();
        let mut progress = Vec::new();
        let mut judge_cases = Vec::new();
        for output in outputs {
            for rule_index in 0..rule_count {
                progress.push(self.start_rule(rule_index, output, &mut judge_cases).await?);
            }
        }
        let mut judge_results = self.judges().judge_cases(judge_cases, log).await?.into_iter();
        let mut outcomes = progress.into_iter().map(|progress| match progress {
            RuleProgress::Decided(outcome) => outcome,
            RuleProgress::AwaitingJudge { rule, case_count } => {
                RuleOutcome::from_results(rule, judge_results.by_ref().take(case_count).collect())
            }
        });
        let mut verdicts = Vec::new();
        for _ in outputs {
            verdicts.push(Verdict { outcomes: outcomes.by_ref().take(rule_count).collect() });
        }
        Ok(verdicts)
    }

    fn judges(&self) -> JudgeRunner<'a, S> {
        let Self { executor, action, request, slots, attempt, .. } = *self;
        JudgeRunner { executor, action, request, slots, attempt }
    }

    /// Decides a rule, unless it needs a judge. In that case it adds its cases to `judge_cases`.
    async fn start_rule(
        &self,
        rule_index: usize,
        output: &Value,
        judge_cases: &mut Vec<JudgeCase<'a>>,
    ) -> Result<RuleProgress<'a>, TaskExit> {
        let (rule, test) = &self.expect.rules[rule_index];
        let selected = match rule.skip_reason(output) {
            Err(error) => Err(CheckResult::Fail(error)),
            Ok(Some(reason)) => Err(CheckResult::NotApplicable(reason)),
            Ok(None) => rule.selector.select(output).map_err(CheckResult::Fail),
        };
        let values = match selected {
            Ok(values) => values,
            Err(result) => return Ok(RuleProgress::Decided(RuleOutcome::new(rule, result))),
        };
        let results = match test {
            RuleTest::Builtin(check) => {
                values.iter().map(|value| check.check(value).into()).collect()
            }
            RuleTest::Function(function) => {
                self.call_check_function(function, rule, &values).await?
            }
            RuleTest::Judge(judge) => {
                let judges = self.judges();
                judge_cases
                    .extend(values.iter().map(|value| judges.case(rule_index, judge, value)));
                return Ok(RuleProgress::AwaitingJudge { rule, case_count: values.len() });
            }
        };
        Ok(RuleProgress::Decided(RuleOutcome::from_results(rule, results)))
    }

    /// Calls a project's own check on each value. An exception in the function fails the check.
    async fn call_check_function(
        &self,
        function: &PythonFunction,
        rule: &ExpectRule,
        values: &[Cow<'_, Value>],
    ) -> Result<Vec<CheckResult>, TaskExit> {
        let mut params = rule.params.clone();
        params.shift_remove("row_condition");
        let python = self.executor.python;
        let timeout = self.action.function_timeout();
        let mut results = Vec::new();
        for value in values {
            let returned =
                python.call(function, CallConvention::Check, (value, &params), timeout).await;
            results.push(match returned {
                Ok(returned) if returned["passed"] == true => CheckResult::Pass(String::new()),
                Ok(returned) => {
                    CheckResult::Fail(returned["detail"].as_str().unwrap_or_default().into())
                }
                Err(FunctionCallError::Failed(failure)) => {
                    CheckResult::Fail(summarize_exception(failure))
                }
                Err(error) => return Err(error.into()),
            });
        }
        Ok(results)
    }
}

/// Returns the failure's cause with the last line of its traceback.
fn summarize_exception(failure: RecordFailure) -> String {
    match failure.detail.as_deref().and_then(|detail| detail.lines().last()) {
        Some(last_line) => format!("{}: {last_line}", failure.cause),
        None => failure.cause,
    }
}

impl Executor<'_> {
    /// Adds a verdict to each row of a tool that has rules, or fails the record if a row breaks an
    /// enforced rule. Any other outcome is returned as it is.
    pub(crate) async fn check_tool_outputs(
        &self,
        action: &Action,
        outcome: Outcome,
        request: &TaskRequest,
        slots: &impl SlotProvider,
        log: &mut TaskLog,
    ) -> Result<Outcome, RunStop> {
        let Some(expect) = &action.checks.expect else { return Ok(outcome) };
        let Outcome::Done(mut rows) = outcome else { return Ok(outcome) };
        let outputs: Vec<_> = rows.iter().map(|row| row.data.value()).collect();
        let checker = RuleChecker { executor: self, action, expect, request, slots, attempt: 1 };
        let verdicts = match Box::pin(checker.check_outputs(&outputs, log)).await {
            Ok(verdicts) => verdicts,
            Err(exit) => return exit.into_outcome(),
        };
        let breaks_enforced_rule = |outcome: &&RuleOutcome| {
            outcome.fails_record() && expect.enforced_rule_ids.contains(&outcome.id)
        };
        for verdict in &verdicts {
            let failed: Vec<_> = verdict.outcomes.iter().filter(breaks_enforced_rule).collect();
            if !failed.is_empty() {
                record_failed_verdict(verdict, log);
                let failure = failed_rules_failure("the output", &failed)
                    .with_leniency(action_leniency(action))
                    .hint("fix the tool, or write `repair: none` to only record the verdict");
                return Ok(Outcome::Failed(failure));
            }
        }
        let outputs = attach_verdicts(outputs.into_iter().cloned().collect(), &verdicts, log);
        for (row, output) in rows.iter_mut().zip(outputs) {
            row.data = output.into();
        }
        Ok(Outcome::Done(rows))
    }
}

/// Returns the failure of a record whose `subject`, such as "the reply", did not pass these rules.
pub(super) fn failed_rules_failure(subject: &str, failed: &[&RuleOutcome]) -> RecordFailure {
    let ids = quoted_list(failed.iter().map(|outcome| outcome.id.as_str()));
    let all_skipped = failed.iter().all(|outcome| outcome.skipped);
    let verb = if all_skipped { "was not judged by" } else { "fails" };
    let details: Vec<_> = failed.iter().map(|outcome| outcome.detail.as_str()).collect();
    RecordFailure::new(format!("{subject} {verb} {ids}")).detail(details.join("; "))
}

/// Keeps the verdict of a record that has no output, so that `agac expect report` counts its rules.
pub(super) fn record_failed_verdict(verdict: &Verdict, log: &mut TaskLog) {
    let mut output = json!({});
    verdict.attach_to(&mut output);
    log.notes.failed_verdict = Some(output.into());
}

/// Puts each verdict into its output, and adds a warning to `log` for each rule that did not pass.
pub(super) fn attach_verdicts(
    mut outputs: Vec<Value>,
    verdicts: &[Verdict],
    log: &mut TaskLog,
) -> Vec<Value> {
    for (output, verdict) in outputs.iter_mut().zip(verdicts) {
        verdict.attach_to(output);
        for outcome in &verdict.outcomes {
            if outcome.passed || outcome.severity == RuleSeverity::Info {
                continue;
            }
            let id = &outcome.id;
            log.warn_once(if outcome.skipped {
                format!("the output was kept, but `{id}` was not judged")
            } else if verdict.is_structural() {
                "the output was kept, but breaks the schema".into()
            } else {
                format!("the output was kept, but fails `{id}`")
            });
        }
    }
    outputs
}
