//! Runs an action's rules on its outputs.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::judge::JudgeCase;
use super::policy::action_leniency;
use super::{Executor, RunStop, TaskExit, TaskLog, TaskRequest};
use crate::workers::{CallConvention, FunctionCallError};
use agac_base::diagnostic::quoted_list;
use agac_lang::checks::{CheckResult, ExpectRule, RuleOutcome, RuleSeverity, Verdict};
use agac_llm::SlotProvider;
use agac_store::record::{Outcome, RecordFailure};
use agac_workflow::plan::{Action, Expectations, PythonFunction, RuleTest};

pub(super) struct RuleChecker<'a, S> {
    pub(super) executor: &'a Executor<'a>,
    pub(super) action: &'a Action,
    pub(super) expect: &'a Expectations,
    pub(super) job: &'a TaskRequest,
    pub(super) slots: &'a S,
    /// Which of the task's replies the outputs are from.
    pub(super) attempt: u32,
}

enum RuleProgress<'a> {
    Decided(RuleOutcome),
    /// It waits for the marks of this many cases.
    AwaitingJudge(&'a ExpectRule, usize),
}

impl<'a, S: SlotProvider> RuleChecker<'a, S> {
    /// One for each output. The judges are asked last, all at once.
    pub(super) async fn check_outputs(
        &self,
        outputs: &[&Value],
        trail: &mut TaskLog,
    ) -> Result<Vec<Verdict>, TaskExit> {
        let (mut progress, mut cases) = (Vec::new(), Vec::new());
        for output in outputs {
            for index in 0..self.expect.rules.len() {
                progress.push(self.start_rule(index, output, &mut cases).await?);
            }
        }
        let mut marks = self.run_judges(cases, trail).await?.into_iter();
        let mut rulings = progress.into_iter().map(|progress| match progress {
            RuleProgress::Decided(ruling) => ruling,
            RuleProgress::AwaitingJudge(rule, count) => {
                RuleOutcome::from_results(rule, marks.by_ref().take(count).collect())
            }
        });
        let count = self.expect.rules.len();
        let verdict = |_| Verdict { outcomes: rulings.by_ref().take(count).collect() };
        Ok((0..outputs.len()).map(verdict).collect())
    }

    async fn start_rule(
        &self,
        index: usize,
        output: &Value,
        cases: &mut Vec<JudgeCase<'a>>,
    ) -> Result<RuleProgress<'a>, TaskExit> {
        let (rule, test) = &self.expect.rules[index];
        let selected = match rule.skip_reason(output) {
            Err(why) => Err(CheckResult::Fail(why)),
            Ok(Some(why)) => Err(CheckResult::NotApplicable(why)),
            Ok(None) => rule.selector.select(output).map_err(CheckResult::Fail),
        };
        let values = match selected {
            Ok(values) => values,
            Err(mark) => return Ok(RuleProgress::Decided(RuleOutcome::new(rule, mark))),
        };
        let marks = match test {
            RuleTest::Builtin(test) => {
                values.iter().map(|value| test.check(value).into()).collect()
            }
            RuleTest::Function(function) => {
                self.call_check_function(function, rule, &values).await?
            }
            RuleTest::Judge(judge) => {
                cases.extend(values.iter().map(|value| self.judge_case(index, judge, value)));
                return Ok(RuleProgress::AwaitingJudge(rule, values.len()));
            }
        };
        Ok(RuleProgress::Decided(RuleOutcome::from_results(rule, marks)))
    }

    async fn call_check_function(
        &self,
        function: &PythonFunction,
        rule: &ExpectRule,
        values: &[Cow<'_, Value>],
    ) -> Result<Vec<CheckResult>, TaskExit> {
        let mut params = rule.params.clone();
        params.shift_remove("row_condition");
        let (python, limit) = (self.executor.python, self.action.function_timeout());
        let mut marks = Vec::new();
        for value in values {
            marks.push(
                match python.call(function, CallConvention::Check, (value, &params), limit).await {
                    Ok(result) if result["passed"] == true => CheckResult::Pass(String::new()),
                    Ok(result) => {
                        CheckResult::Fail(result["detail"].as_str().unwrap_or_default().into())
                    }
                    Err(FunctionCallError::Failed(failure)) => {
                        let last =
                            failure.detail.as_deref().and_then(|detail| detail.lines().last());
                        let last = last.map(|line| format!(": {line}")).unwrap_or_default();
                        CheckResult::Fail(format!("{}{last}", failure.cause))
                    }
                    Err(fault) => return Err(fault.into()),
                },
            );
        }
        Ok(marks)
    }
}

impl Executor<'_> {
    /// Adds a verdict to each row of a tool that has rules, or fails the record by them.
    pub(crate) async fn check_tool_outputs(
        &self,
        action: &Action,
        outcome: Outcome,
        job: &TaskRequest,
        slots: &impl SlotProvider,
        trail: &mut TaskLog,
    ) -> Result<Outcome, RunStop> {
        let (expect, mut rows) = match (&action.checks.expect, outcome) {
            (Some(expect), Outcome::Done(rows)) => (expect, rows),
            (_, outcome) => return Ok(outcome),
        };
        let outputs: Vec<_> = rows.iter().map(|row| row.data.value()).collect();
        let examiner = RuleChecker { executor: self, action, expect, job, slots, attempt: 1 };
        let verdicts = match Box::pin(examiner.check_outputs(&outputs, trail)).await {
            Ok(verdicts) => verdicts,
            Err(TaskExit::Outcome(outcome)) => return Ok(outcome),
            Err(TaskExit::Stop(stop)) => return Err(stop),
        };
        let is_fatal = |ruling: &&RuleOutcome| {
            ruling.fails_record() && expect.enforced_rule_ids.contains(&ruling.id)
        };
        for verdict in &verdicts {
            let failed: Vec<_> = verdict.outcomes.iter().filter(is_fatal).collect();
            if !failed.is_empty() {
                record_failed_verdict(verdict, trail);
                let failure = failed_rules_failure("the output", &failed)
                    .with_leniency(action_leniency(action));
                let hint = "fix the tool, or write `repair: none` to only record the verdict";
                return Ok(Outcome::Failed(failure.hint(hint)));
            }
        }
        let outputs = attach_verdicts(outputs.into_iter().cloned().collect(), &verdicts, trail);
        rows.iter_mut().zip(outputs).for_each(|(row, output)| row.data = output.into());
        Ok(Outcome::Done(rows))
    }
}

/// The failure of a record whose `subject`, such as its reply, did not pass these rules.
pub(super) fn failed_rules_failure(subject: &str, failed: &[&RuleOutcome]) -> RecordFailure {
    let ids = quoted_list(failed.iter().map(|ruling| ruling.id.as_str()));
    let verb =
        if failed.iter().all(|ruling| ruling.skipped) { "was not judged by" } else { "fails" };
    let details: Vec<_> = failed.iter().map(|ruling| ruling.detail.as_str()).collect();
    RecordFailure::new(format!("{subject} {verb} {ids}")).detail(details.join("; "))
}

/// Keeps the verdict of a record that has no output, so that `agac expect report` counts its rules.
pub(super) fn record_failed_verdict(verdict: &Verdict, trail: &mut TaskLog) {
    let mut output = json!({});
    verdict.attach_to(&mut output);
    trail.notes.failed_verdict = Some(output.into());
}

/// Puts each verdict into its output, and has the run's summary name the rules that failed.
pub(super) fn attach_verdicts(
    mut outputs: Vec<Value>,
    verdicts: &[Verdict],
    trail: &mut TaskLog,
) -> Vec<Value> {
    for (output, verdict) in outputs.iter_mut().zip(verdicts) {
        verdict.attach_to(output);
        for ruling in
            verdict.outcomes.iter().filter(|r| !r.passed && r.severity != RuleSeverity::Info)
        {
            let warning = match &ruling.id {
                id if ruling.skipped => format!("the output was kept, but `{id}` was not judged"),
                _ if verdict.is_structural() => "the output was kept, but breaks the schema".into(),
                id => format!("the output was kept, but fails `{id}`"),
            };
            if !trail.notes.warnings.contains(&warning) {
                trail.notes.warnings.push(warning);
            }
        }
    }
    outputs
}
