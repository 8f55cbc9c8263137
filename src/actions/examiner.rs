//! Runs an action's rules on its outputs.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::judge::Case;
use super::policy::leniency;
use super::{Exit, Job, Performer, Stop, Trail};
use crate::checks::{Mark, Rule, Ruling, Severity, Verdict};
use crate::diagnostic::quoted;
use crate::plan::{Action, Expect, Function, Test};
use crate::record::{Failure, Outcome};
use crate::vendors::Slots;
use crate::workers::{Convention, Fault};

pub(super) struct Examiner<'a, S> {
    pub(super) performer: &'a Performer<'a>,
    pub(super) action: &'a Action,
    pub(super) expect: &'a Expect,
    pub(super) job: &'a Job,
    pub(super) slots: &'a S,
    /// Which of the task's replies the outputs are from.
    pub(super) attempt: u32,
}

enum Progress<'a> {
    Ruled(Ruling),
    /// It waits for the marks of this many cases.
    Judging(&'a Rule, usize),
}

impl<'a, S: Slots> Examiner<'a, S> {
    /// One for each output. The judges are asked last, all at once.
    pub(super) async fn verdicts(
        &self,
        outputs: &[&Value],
        trail: &mut Trail,
    ) -> Result<Vec<Verdict>, Exit> {
        let (mut progress, mut cases) = (Vec::new(), Vec::new());
        for output in outputs {
            for index in 0..self.expect.rules.len() {
                progress.push(self.begin(index, output, &mut cases).await?);
            }
        }
        let mut marks = self.judge(cases, trail).await?.into_iter();
        let mut rulings = progress.into_iter().map(|progress| match progress {
            Progress::Ruled(ruling) => ruling,
            Progress::Judging(rule, count) => {
                Ruling::of_values(rule, marks.by_ref().take(count).collect())
            }
        });
        let count = self.expect.rules.len();
        let verdict = |_| Verdict { outcomes: rulings.by_ref().take(count).collect() };
        Ok((0..outputs.len()).map(verdict).collect())
    }

    async fn begin(
        &self,
        index: usize,
        output: &Value,
        cases: &mut Vec<Case<'a>>,
    ) -> Result<Progress<'a>, Exit> {
        let (rule, test) = &self.expect.rules[index];
        let selected = match rule.waiver(output) {
            Err(why) => Err(Mark::Fail(why)),
            Ok(Some(why)) => Err(Mark::Waived(why)),
            Ok(None) => rule.selector.select(output).map_err(Mark::Fail),
        };
        let values = match selected {
            Ok(values) => values,
            Err(mark) => return Ok(Progress::Ruled(Ruling::new(rule, mark))),
        };
        let marks = match test {
            Test::Builtin(test) => values.iter().map(|value| test.check(value).into()).collect(),
            Test::Function(function) => self.call(function, rule, &values).await?,
            Test::Judge(judge) => {
                cases.extend(values.iter().map(|value| self.case(index, judge, value)));
                return Ok(Progress::Judging(rule, values.len()));
            }
        };
        Ok(Progress::Ruled(Ruling::of_values(rule, marks)))
    }

    async fn call(
        &self,
        function: &Function,
        rule: &Rule,
        values: &[Cow<'_, Value>],
    ) -> Result<Vec<Mark>, Exit> {
        let mut params = rule.params.clone();
        params.shift_remove("row_condition");
        let (python, limit) = (self.performer.python, self.action.function_limit());
        let mut marks = Vec::new();
        for value in values {
            marks.push(
                match python.call(function, Convention::Check, (value, &params), limit).await {
                    Ok(result) if result["passed"] == true => Mark::Pass(String::new()),
                    Ok(result) => Mark::Fail(result["detail"].as_str().unwrap_or_default().into()),
                    Err(Fault::Failed(failure)) => {
                        let last =
                            failure.detail.as_deref().and_then(|detail| detail.lines().last());
                        let last = last.map(|line| format!(": {line}")).unwrap_or_default();
                        Mark::Fail(format!("{}{last}", failure.cause))
                    }
                    Err(fault) => return Err(fault.into()),
                },
            );
        }
        Ok(marks)
    }
}

impl Performer<'_> {
    /// Adds a verdict to each row of a tool that has rules, or fails the record by them.
    pub(crate) async fn examine_tool(
        &self,
        action: &Action,
        outcome: Outcome,
        job: &Job,
        slots: &impl Slots,
        trail: &mut Trail,
    ) -> Result<Outcome, Stop> {
        let (expect, mut rows) = match (&action.checks.expect, outcome) {
            (Some(expect), Outcome::Done(rows)) => (expect, rows),
            (_, outcome) => return Ok(outcome),
        };
        let outputs: Vec<_> = rows.iter().map(|row| row.data.value()).collect();
        let examiner = Examiner { performer: self, action, expect, job, slots, attempt: 1 };
        let verdicts = match Box::pin(examiner.verdicts(&outputs, trail)).await {
            Ok(verdicts) => verdicts,
            Err(Exit::With(outcome)) => return Ok(outcome),
            Err(Exit::Stop(stop)) => return Err(stop),
        };
        let is_fatal =
            |ruling: &&Ruling| ruling.fails_record() && expect.enforced.contains(&ruling.id);
        for verdict in &verdicts {
            let failed: Vec<_> = verdict.outcomes.iter().filter(is_fatal).collect();
            if !failed.is_empty() {
                note_failed_verdict(verdict, trail);
                let failure = broken_rules("the output", &failed).under(leniency(action));
                let hint = "fix the tool, or write `repair: none` to only record the verdict";
                return Ok(Outcome::Failed(failure.hint(hint)));
            }
        }
        let outputs = attach(outputs.into_iter().cloned().collect(), &verdicts, trail);
        rows.iter_mut().zip(outputs).for_each(|(row, output)| row.data = output.into());
        Ok(Outcome::Done(rows))
    }
}

/// The failure of a record whose `subject`, such as its reply, did not pass these rules.
pub(super) fn broken_rules(subject: &str, failed: &[&Ruling]) -> Failure {
    let ids = quoted(failed.iter().map(|ruling| ruling.id.as_str()));
    let verb =
        if failed.iter().all(|ruling| ruling.skipped) { "was not judged by" } else { "fails" };
    let details: Vec<_> = failed.iter().map(|ruling| ruling.detail.as_str()).collect();
    Failure::new(format!("{subject} {verb} {ids}")).detail(details.join("; "))
}

/// Keeps the verdict of a record that has no output, so that `agac expect report` counts its rules.
pub(super) fn note_failed_verdict(verdict: &Verdict, trail: &mut Trail) {
    let mut output = json!({});
    verdict.attach(&mut output);
    trail.notes.failed_verdict = Some(output.into());
}

/// Puts each verdict into its output, and has the run's summary name the rules that failed.
pub(super) fn attach(
    mut outputs: Vec<Value>,
    verdicts: &[Verdict],
    trail: &mut Trail,
) -> Vec<Value> {
    for (output, verdict) in outputs.iter_mut().zip(verdicts) {
        verdict.attach(output);
        for ruling in verdict.outcomes.iter().filter(|r| !r.passed && r.severity != Severity::Info)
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
