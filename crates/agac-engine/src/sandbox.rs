//! Compares what a sandbox run stored with what an expectations file says.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use crate::output::RunReport;
use agac_base::diagnostic::{Code, Finding, Findings, Span};
use agac_base::field_path::value_at_dotted;
use agac_base::text::truncate_chars;
use agac_lang::checks::VERDICT_KEY;
use agac_store::record::{
    ActionNode, Disposition, Record, RecordState, RecordStep, RowTree, WorkflowGraph,
};
use agac_store::sqlite::{CallPurpose, Store, StoredCall};
use agac_workflow::compile::sandbox::{check_match, resolve_actions, resolve_path};
use agac_workflow::config::Project;
use agac_workflow::config::sandbox::{
    self as files, ABSENT_DISPOSITION, ExpectedValue, RecordAssertionConfig,
    SandboxExpectationsConfig,
};
use agac_workflow::plan::{ActionId, Plan, RecordMatcher};

/// The most characters of a value or a prompt that a message repeats.
const MAX_QUOTED_CHARS: usize = 300;

/// An expectations file, with its names resolved.
pub struct ResolvedExpectations {
    /// With none, only exit code 0 is expected.
    pub file: Option<PathBuf>,
    expected: SandboxExpectationsConfig,
    /// For each entry of `actions`.
    action_ids: Vec<Vec<ActionId>>,
    /// For each item of `records`, and each entry of its `actions`.
    record_action_ids: Vec<Vec<Vec<ActionId>>>,
}

#[derive(Default)]
pub struct ExpectationResults {
    pub checked_count: u64,
    /// One for each expectation that does not hold.
    pub unmet: Vec<Finding>,
}

/// One thing that is expected of the matching records at one action.
struct RecordAssertionCheck<'a> {
    node: &'a ActionNode,
    claim: &'a (RecordAssertionConfig, Span),
    /// The first record that falls short and how, and the number of them.
    mismatch: Option<(String, u64)>,
}

impl ResolvedExpectations {
    /// `None` once an error is noted.
    pub fn load(
        project: &Project,
        plan: &Plan,
        written: Option<&Path>,
        findings: &mut Findings,
    ) -> Option<Self> {
        let file = written.map(|path| resolve_path(project, path));
        let file = file.or_else(|| files::find_file(project, "sandbox_expected", &plan.name));
        let expected = match &file {
            Some(file) => SandboxExpectationsConfig::read(project, file, findings)?,
            None => SandboxExpectationsConfig::default(),
        };
        let actions =
            expected.actions.iter().map(|(name, _)| resolve_actions(plan, name, findings));
        let actions = actions.collect();
        let mut records = Vec::new();
        for case in &expected.records {
            let ids = case.actions.iter().map(|(name, _)| resolve_actions(plan, name, findings));
            let ids: Vec<_> = ids.collect();
            for &id in ids.iter().flatten() {
                check_match(plan, case, id, findings);
            }
            records.push(ids);
        }
        (!findings.has_errors()).then_some(Self {
            file,
            expected,
            action_ids: actions,
            record_action_ids: records,
        })
    }

    /// `mishaps` are the run's errors, broken rules and dropped results.
    pub fn check_run(
        &self,
        (store, graph): (&Store, &WorkflowGraph),
        exit_code: u8,
        mishaps: [u64; 3],
    ) -> Result<ExpectationResults> {
        let mut outcome = ExpectationResults::default();
        if self.file.is_none() {
            let message = format!("the run's exit code is {exit_code}, not 0");
            outcome.add_check((exit_code != 0).then(|| Code::Unmet.error_without_span(message)));
        }
        for stated in &self.expected.run {
            let actual = match stated.key.as_str() {
                "errors" => mishaps[0],
                "rules_broken" => mishaps[1],
                "batch_results_dropped" => mishaps[2],
                _ => exit_code.into(),
            };
            outcome.check_value("the run", stated, &actual.to_string());
        }

        let mut probes = self.record_assertions(graph);
        let (mut report, mut extras) = (RunReport::new(graph), vec![[0; 3]; graph.nodes.len()]);
        for family in store.resolved_row_trees(graph)? {
            let family = family?;
            report.add_row_tree(&family);
            for node in &graph.nodes {
                let counts = extra_counts(&family, node);
                extras[node.id].iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
            }
            for (case, (matched, probes)) in self.expected.records.iter().zip(&mut probes) {
                if has_matching_record(&family, graph, &case.matches) {
                    *matched = true;
                    probes
                        .iter_mut()
                        .try_for_each(|it| it.check_row_tree(store, &family, &case.matches))?;
                }
            }
        }

        for ((_, all), ids) in self.expected.actions.iter().zip(&self.action_ids) {
            for (stated, &id) in all.iter().flat_map(|it| ids.iter().map(move |id| (it, id))) {
                let (action, [calls, guard_skipped, failed_checks]) =
                    (&report.actions[id], extras[id]);
                let actual = match stated.key.as_str() {
                    "status" => action.status(false).name().to_owned(),
                    "total" => action.counts.total().to_string(),
                    "records" => action.records.to_string(),
                    "skipped" => action.counts.skipped().to_string(),
                    "calls" => calls.to_string(),
                    "guard_skipped" => guard_skipped.to_string(),
                    "failed_checks" => failed_checks.to_string(),
                    key => serde_json::to_value(action.counts)?[key].to_string(),
                };
                outcome.check_value(&format!("`{}`", action.node.name), stated, &actual);
            }
        }
        for (case, (matched, probes)) in self.expected.records.iter().zip(probes) {
            if matched {
                probes.into_iter().for_each(|probe| outcome.add_check(probe.into_finding()));
            } else {
                outcome.add_check(Some(no_match_finding(&case.span)));
            }
        }
        Ok(outcome)
    }

    /// For each item of `records`, whether a record has matched it, and its probes.
    fn record_assertions<'a>(
        &'a self,
        graph: &'a WorkflowGraph,
    ) -> Vec<(bool, Vec<RecordAssertionCheck<'a>>)> {
        let cases = self.expected.records.iter().zip(&self.record_action_ids).map(|(case, ids)| {
            let mut probes = Vec::new();
            for ((_, claims), ids) in case.actions.iter().zip(ids) {
                for node in ids.iter().map(|&id| &*graph.nodes[id]) {
                    probes.extend(claims.iter().map(|claim| RecordAssertionCheck {
                        node,
                        claim,
                        mismatch: None,
                    }));
                }
            }
            (false, probes)
        });
        cases.collect()
    }
}

impl ExpectationResults {
    fn add_check(&mut self, unmet: Option<Finding>) {
        self.checked_count += 1;
        self.unmet.extend(unmet);
    }

    fn check_value(&mut self, subject: &str, stated: &ExpectedValue, actual: &str) {
        let unmet = describe_difference(stated, actual);
        self.add_check(
            unmet.map(|how| Code::Unmet.error_at(&stated.span, format!("{subject}: {how}"))),
        );
    }
}

fn describe_difference(
    ExpectedValue { key, value, .. }: &ExpectedValue,
    actual: &str,
) -> Option<String> {
    (actual != value).then(|| format!("`{key}` is {actual}, not {value}"))
}

/// A warning for each item of the scenario's `records` that no record has matched.
pub fn unmatched_case_warnings(
    plan: &Plan,
    store: &Store,
    graph: &WorkflowGraph,
) -> Result<Vec<Finding>> {
    let mut left: Vec<_> =
        plan.sandbox.iter().flat_map(|sandbox| &sandbox.record_matchers).collect();
    let mut families = store.resolved_row_trees(graph)?;
    while !left.is_empty()
        && let Some(family) = families.next().transpose()?
    {
        left.retain(|(matches, _)| !has_matching_record(&family, graph, matches));
    }
    Ok(left.into_iter().map(|(_, span)| no_match_finding(span).into_warning()).collect())
}

fn no_match_finding(span: &Span) -> Finding {
    let hint = "compare it with the records that `agac records --sandbox` prints";
    Code::Unmet.error_at(span, "no record matches this").with_hint_text(hint)
}

fn is_match(step: &RecordStep, matches: &RecordMatcher) -> bool {
    step.join_result.input().is_some_and(|input| matches.matches(|name| input.namespace(name)))
}

fn has_matching_record(family: &RowTree, graph: &WorkflowGraph, matches: &RecordMatcher) -> bool {
    graph.nodes.iter().flat_map(|node| family.steps(node)).any(|step| is_match(step, matches))
}

fn call_count(step: &RecordStep) -> usize {
    step.task.as_ref().map_or(0, |task| task.calls.len())
}

/// Calls, records that were skipped here, and records that were kept though they fail a rule.
fn extra_counts(family: &RowTree, node: &ActionNode) -> [usize; 3] {
    let records = || family.records(node);
    [
        family.steps(node).iter().map(call_count).sum(),
        records().filter(|record| matches!(record.state, RecordState::Skipped { .. })).count(),
        records().filter(|record| record.value()[VERDICT_KEY]["overall_pass"] == false).count(),
    ]
}

impl RecordAssertionCheck<'_> {
    fn check_row_tree(
        &mut self,
        store: &Store,
        family: &RowTree,
        matches: &RecordMatcher,
    ) -> Result<()> {
        let steps = family.steps(self.node).iter();
        let steps = steps.filter(|step| step.disposition().is_some() && is_match(step, matches));
        let mut steps: Vec<_> = steps.map(Some).collect();
        if steps.is_empty() {
            steps.push(None);
        }
        for step in steps {
            let input = step.and_then(|step| step.join_result.input());
            let is_own = |record: &&Arc<Record>| {
                record.output().is_some() && input.is_some_and(|it| Arc::ptr_eq(&record.input, it))
            };
            let outputs = family.records(self.node).filter(is_own).map(AsRef::as_ref).collect();
            if let Some(how) =
                (RecordAtAction { step, outputs }).describe_mismatch(&self.claim.0, store)?
            {
                let guid = input.map_or(family.row.guid, |input| input.identity.guid);
                let first = || (format!("record {}: {how}", &guid.to_string()[..8]), 0);
                self.mismatch.get_or_insert_with(first).1 += 1;
            }
        }
        Ok(())
    }

    fn into_finding(self) -> Option<Finding> {
        let (first, count) = self.mismatch?;
        let others = if count > 1 { format!(" (and {} more)", count - 1) } else { String::new() };
        Some(Code::Unmet.error_at(&self.claim.1, format!("`{}`, {first}{others}", self.node.name)))
    }
}

/// What one record met at one action.
struct RecordAtAction<'a> {
    /// `None` if it did not come there.
    step: Option<&'a RecordStep>,
    outputs: Vec<&'a Record>,
}

impl RecordAtAction<'_> {
    /// How `claim` is wrong, if it is.
    fn describe_mismatch(
        &self,
        claim: &RecordAssertionConfig,
        store: &Store,
    ) -> Result<Option<String>> {
        let disposition = self
            .step
            .and_then(RecordStep::disposition)
            .map_or(ABSENT_DISPOSITION, Disposition::name);
        let reason = self.step.and_then(RecordStep::reason);
        let why = reason
            .as_ref()
            .map(|it| format!(" ({})", truncate_chars(it, MAX_QUOTED_CHARS)))
            .unwrap_or_default();
        let lacks = |what: &str| Some(format!("it has no {what}, as it is {disposition}{why}"));
        Ok(match claim {
            RecordAssertionConfig::Equals(stated) => match stated.key.as_str() {
                "records" => describe_difference(stated, &self.outputs.len().to_string()),
                "calls" => {
                    describe_difference(stated, &self.step.map_or(0, call_count).to_string())
                }
                _ => (disposition != stated.value)
                    .then(|| format!("it is {disposition}{why}, not {}", stated.value)),
            },
            RecordAssertionConfig::Field { .. } | RecordAssertionConfig::Holds(_)
                if self.outputs.is_empty() =>
            {
                lacks("output")
            }
            RecordAssertionConfig::Field { item: Some(item), .. }
                if *item >= self.outputs.len() =>
            {
                Some(format!("it has no output number {}", item + 1))
            }
            RecordAssertionConfig::Field { item, path, value } => {
                let outputs = item.map_or(&self.outputs[..], |item| &self.outputs[item..=item]);
                outputs.iter().find_map(|record| match value_at_dotted(record.value(), path) {
                    Some(found) if RecordMatcher::values_equal(found, value) => None,
                    Some(found) => Some(format!(
                        "`{path}` is {}, not {}",
                        display_value(found),
                        display_value(value)
                    )),
                    None => {
                        Some(format!("there is no `{path}` in {}", display_value(record.value())))
                    }
                })
            }
            RecordAssertionConfig::Holds(condition) => self.outputs.iter().find_map(|record| {
                let root = |name: &str| match record.content().find(|(own, _)| *own == name) {
                    Some((_, namespace)) => Some(namespace),
                    None => record.value().get(name),
                };
                let how = || format!("`{condition}` is false of {}", display_value(record.value()));
                match condition.evaluate(&root) {
                    Ok(holds) => (!holds).then(how),
                    Err(error) => Some(format!("`{condition}` cannot be tested: {error}")),
                }
            }),
            RecordAssertionConfig::ReasonContains(text) => match reason {
                Some(reason) if reason.contains(text) => None,
                _ => Some(format!("it is {disposition}{why}, with no word of {text:?}")),
            },
            RecordAssertionConfig::PromptContains(text)
            | RecordAssertionConfig::PromptLacks(text) => {
                let ids = self.step.and_then(|step| step.task.as_ref()).map(|task| &task.calls);
                let calls =
                    ids.into_iter().flatten().filter_map(|&id| store.latest_call(id).transpose());
                let calls = calls.collect::<Result<Vec<_>>>()?;
                let Some(first) = calls.first() else { return Ok(lacks("call")) };
                let mut having = calls.iter().filter(|call| was_sent(call, text));
                match claim {
                    RecordAssertionConfig::PromptLacks(_) => {
                        having.next().map(|_| format!("a model was sent {text:?}"))
                    }
                    _ if having.any(|call| !matches!(call.purpose, CallPurpose::Judge)) => None,
                    _ => {
                        let sent = format!("{}\n{}", first.prompt, first.context);
                        Some(format!(
                            "the model was not sent {text:?}, but {:?}",
                            truncate_chars(&sent, MAX_QUOTED_CHARS)
                        ))
                    }
                }
            }
        })
    }
}

/// The observed fields go as JSON, in which the same text may be spelled with escapes.
fn was_sent(call: &StoredCall, text: &str) -> bool {
    let quoted = agac_base::pyjson::to_spaced_json(text);
    let escaped = &quoted[1..quoted.len() - 1];
    [&call.prompt, &call.context].iter().any(|sent| sent.contains(text) || sent.contains(escaped))
}

fn display_value(value: &Value) -> String {
    truncate_chars(&value.to_string(), MAX_QUOTED_CHARS).into_owned()
}
