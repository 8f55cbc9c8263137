//! Compares what a sandbox run stored with what an expectations file says.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::{locate, names};
use crate::checks::VERDICT_KEY;
use crate::config::Project;
use crate::config::sandbox::{self as files, ABSENT, Claim, Expected, Stated};
use crate::diagnostic::{Code, Finding, Findings, Span};
use crate::field_path::dig_written;
use crate::output::Report;
use crate::plan::{ActionId, Match, Plan};
use crate::record::{Disposition, Family, Graph, Node, Record, State, Step};
use crate::store::{Call, Purpose, Store};
use crate::text::clipped;

/// The most characters of a value or a prompt that a message repeats.
const SHOWN: usize = 300;

/// An expectations file, with its names resolved.
pub(crate) struct Checklist {
    /// With none, only exit code 0 is expected.
    pub(crate) file: Option<PathBuf>,
    expected: Expected,
    /// For each entry of `actions`.
    actions: Vec<Vec<ActionId>>,
    /// For each item of `records`, and each entry of its `actions`.
    records: Vec<Vec<Vec<ActionId>>>,
}

#[derive(Default)]
pub(crate) struct Outcome {
    pub(crate) checked: u64,
    /// One for each expectation that does not hold.
    pub(crate) unmet: Vec<Finding>,
}

/// One thing that is expected of the matching records at one action.
struct Probe<'a> {
    node: &'a Node,
    claim: &'a (Claim, Span),
    /// The first record that falls short and how, and the number of them.
    missed: Option<(String, u64)>,
}

impl Checklist {
    /// `None` once an error is noted.
    pub(crate) fn read(
        project: &Project,
        plan: &Plan,
        written: Option<&Path>,
        findings: &mut Findings,
    ) -> Option<Self> {
        let file = written.map(|path| locate(project, path));
        let file = file.or_else(|| files::find(project, "sandbox_expected", &plan.name));
        let expected = match &file {
            Some(file) => Expected::read(project, file, findings)?,
            None => Expected::default(),
        };
        let actions = expected.actions.iter().map(|(name, _)| names::actions(plan, name, findings));
        let (actions, graph, mut records) = (actions.collect(), Graph::of(plan), Vec::new());
        for case in &expected.records {
            let ids = case.actions.iter().map(|(name, _)| names::actions(plan, name, findings));
            let ids: Vec<_> = ids.collect();
            for &id in ids.iter().flatten() {
                names::check_match((plan, &graph), case, id, findings);
            }
            records.push(ids);
        }
        (!findings.has_errors()).then_some(Self { file, expected, actions, records })
    }

    /// `mishaps` are the run's errors, broken rules and dropped results.
    pub(crate) fn compare(
        &self,
        (store, graph): (&Store, &Graph),
        exit_code: u8,
        mishaps: [u64; 3],
    ) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        if self.file.is_none() {
            let message = format!("the run's exit code is {exit_code}, not 0");
            outcome.note((exit_code != 0).then(|| Code::Unmet.unplaced(message)));
        }
        for stated in &self.expected.run {
            let actual = match stated.key.as_str() {
                "errors" => mishaps[0],
                "rules_broken" => mishaps[1],
                "batch_results_dropped" => mishaps[2],
                _ => exit_code.into(),
            };
            outcome.compare("the run", stated, &actual.to_string());
        }

        let mut probes = self.probes(graph);
        let (mut report, mut extras) = (Report::new(graph), vec![[0; 3]; graph.nodes.len()]);
        for family in store.replay(graph)? {
            let family = family?;
            report.add(&family);
            for node in &graph.nodes {
                let counts = extra_counts(&family, node);
                extras[node.id].iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
            }
            for (case, (matched, probes)) in self.expected.records.iter().zip(&mut probes) {
                if holds_match(&family, graph, &case.matches) {
                    *matched = true;
                    probes.iter_mut().try_for_each(|it| it.test(store, &family, &case.matches))?;
                }
            }
        }

        for ((_, all), ids) in self.expected.actions.iter().zip(&self.actions) {
            for (stated, &id) in all.iter().flat_map(|it| ids.iter().map(move |id| (it, id))) {
                let (action, [calls, guard_skipped, failed_checks]) =
                    (&report.actions[id], extras[id]);
                let actual = match stated.key.as_str() {
                    "status" => action.status(false).name().to_owned(),
                    "total" => action.tally.total().to_string(),
                    "records" => action.records.to_string(),
                    "skipped" => action.tally.skipped().to_string(),
                    "calls" => calls.to_string(),
                    "guard_skipped" => guard_skipped.to_string(),
                    "failed_checks" => failed_checks.to_string(),
                    key => serde_json::to_value(action.tally)?[key].to_string(),
                };
                outcome.compare(&format!("`{}`", action.node.name), stated, &actual);
            }
        }
        for (case, (matched, probes)) in self.expected.records.iter().zip(probes) {
            if matched {
                probes.into_iter().for_each(|probe| outcome.note(probe.finding()));
            } else {
                outcome.note(Some(no_match(&case.span)));
            }
        }
        Ok(outcome)
    }

    /// For each item of `records`, whether a record has matched it, and its probes.
    fn probes<'a>(&'a self, graph: &'a Graph) -> Vec<(bool, Vec<Probe<'a>>)> {
        let cases = self.expected.records.iter().zip(&self.records).map(|(case, ids)| {
            let mut probes = Vec::new();
            for ((_, claims), ids) in case.actions.iter().zip(ids) {
                for node in ids.iter().map(|&id| &*graph.nodes[id]) {
                    probes.extend(claims.iter().map(|claim| Probe { node, claim, missed: None }));
                }
            }
            (false, probes)
        });
        cases.collect()
    }
}

impl Outcome {
    fn note(&mut self, unmet: Option<Finding>) {
        self.checked += 1;
        self.unmet.extend(unmet);
    }

    fn compare(&mut self, subject: &str, stated: &Stated, actual: &str) {
        let unmet = differs(stated, actual);
        self.note(unmet.map(|how| Code::Unmet.at(&stated.span, format!("{subject}: {how}"))));
    }
}

fn differs(Stated { key, value, .. }: &Stated, actual: &str) -> Option<String> {
    (actual != value).then(|| format!("`{key}` is {actual}, not {value}"))
}

/// A warning for each item of the scenario's `records` that no record has matched.
pub(crate) fn unmatched(plan: &Plan, store: &Store, graph: &Graph) -> Result<Vec<Finding>> {
    let mut left: Vec<_> = plan.sandbox.iter().flat_map(|sandbox| &sandbox.cases).collect();
    let mut families = store.replay(graph)?;
    while !left.is_empty()
        && let Some(family) = families.next().transpose()?
    {
        left.retain(|(matches, _)| !holds_match(&family, graph, matches));
    }
    Ok(left.into_iter().map(|(_, span)| no_match(span).warning()).collect())
}

fn no_match(span: &Span) -> Finding {
    let hint = "compare it with the records that `agac records --sandbox` prints";
    Code::Unmet.at(span, "no record matches this").fix(hint)
}

fn is_match(step: &Step, matches: &Match) -> bool {
    step.arrival.input().is_some_and(|input| matches.holds(|name| input.namespace(name)))
}

fn holds_match(family: &Family, graph: &Graph, matches: &Match) -> bool {
    graph.nodes.iter().flat_map(|node| family.steps(node)).any(|step| is_match(step, matches))
}

fn call_count(step: &Step) -> usize {
    step.task.as_ref().map_or(0, |task| task.calls.len())
}

/// Calls, records that were skipped here, and records that were kept though they fail a rule.
fn extra_counts(family: &Family, node: &Node) -> [usize; 3] {
    let records = || family.records(node);
    [
        family.steps(node).iter().map(call_count).sum(),
        records().filter(|record| matches!(record.state, State::Skipped { .. })).count(),
        records().filter(|record| record.value()[VERDICT_KEY]["overall_pass"] == false).count(),
    ]
}

impl Probe<'_> {
    fn test(&mut self, store: &Store, family: &Family, matches: &Match) -> Result<()> {
        let steps = family.steps(self.node).iter();
        let steps = steps.filter(|step| step.disposition().is_some() && is_match(step, matches));
        let mut steps: Vec<_> = steps.map(Some).collect();
        if steps.is_empty() {
            steps.push(None);
        }
        for step in steps {
            let input = step.and_then(|step| step.arrival.input());
            let is_own = |record: &&Arc<Record>| {
                record.output().is_some() && input.is_some_and(|it| Arc::ptr_eq(&record.input, it))
            };
            let outputs = family.records(self.node).filter(is_own).map(AsRef::as_ref).collect();
            if let Some(how) = (Passage { step, outputs }).shortfall(&self.claim.0, store)? {
                let guid = input.map_or(family.row.guid, |input| input.identity.guid);
                let first = || (format!("record {}: {how}", &guid.to_string()[..8]), 0);
                self.missed.get_or_insert_with(first).1 += 1;
            }
        }
        Ok(())
    }

    fn finding(self) -> Option<Finding> {
        let (first, count) = self.missed?;
        let others = if count > 1 { format!(" (and {} more)", count - 1) } else { String::new() };
        Some(Code::Unmet.at(&self.claim.1, format!("`{}`, {first}{others}", self.node.name)))
    }
}

/// What one record met at one action.
struct Passage<'a> {
    /// `None` if it did not come there.
    step: Option<&'a Step>,
    outputs: Vec<&'a Record>,
}

impl Passage<'_> {
    /// How `claim` is wrong, if it is.
    fn shortfall(&self, claim: &Claim, store: &Store) -> Result<Option<String>> {
        let disposition = self.step.and_then(Step::disposition).map_or(ABSENT, Disposition::name);
        let reason = self.step.and_then(Step::reason);
        let why =
            reason.as_ref().map(|it| format!(" ({})", clipped(it, SHOWN))).unwrap_or_default();
        let lacks = |what: &str| Some(format!("it has no {what}, as it is {disposition}{why}"));
        Ok(match claim {
            Claim::Is(stated) => match stated.key.as_str() {
                "records" => differs(stated, &self.outputs.len().to_string()),
                "calls" => differs(stated, &self.step.map_or(0, call_count).to_string()),
                _ => (disposition != stated.value)
                    .then(|| format!("it is {disposition}{why}, not {}", stated.value)),
            },
            Claim::Field { .. } | Claim::Holds(_) if self.outputs.is_empty() => lacks("output"),
            Claim::Field { item: Some(item), .. } if *item >= self.outputs.len() => {
                Some(format!("it has no output number {}", item + 1))
            }
            Claim::Field { item, path, value } => {
                let outputs = item.map_or(&self.outputs[..], |item| &self.outputs[item..=item]);
                outputs.iter().find_map(|record| match dig_written(record.value(), path) {
                    Some(found) if Match::same(found, value) => None,
                    Some(found) => {
                        Some(format!("`{path}` is {}, not {}", shown(found), shown(value)))
                    }
                    None => Some(format!("there is no `{path}` in {}", shown(record.value()))),
                })
            }
            Claim::Holds(condition) => self.outputs.iter().find_map(|record| {
                let root = |name: &str| match record.content().find(|(own, _)| *own == name) {
                    Some((_, namespace)) => Some(namespace),
                    None => record.value().get(name),
                };
                let how = || format!("`{condition}` is false of {}", shown(record.value()));
                match condition.holds(&root) {
                    Ok(holds) => (!holds).then(how),
                    Err(error) => Some(format!("`{condition}` cannot be tested: {error}")),
                }
            }),
            Claim::Reason(text) => match reason {
                Some(reason) if reason.contains(text) => None,
                _ => Some(format!("it is {disposition}{why}, with no word of {text:?}")),
            },
            Claim::Sent(text) | Claim::Unsent(text) => {
                let ids = self.step.and_then(|step| step.task.as_ref()).map(|task| &task.calls);
                let calls = ids.into_iter().flatten().filter_map(|&id| store.call(id).transpose());
                let calls = calls.collect::<Result<Vec<_>>>()?;
                let Some(first) = calls.first() else { return Ok(lacks("call")) };
                let mut having = calls.iter().filter(|call| was_sent(call, text));
                match claim {
                    Claim::Unsent(_) => having.next().map(|_| format!("a model was sent {text:?}")),
                    _ if having.any(|call| !matches!(call.purpose, Purpose::Judge)) => None,
                    _ => {
                        let sent = format!("{}\n{}", first.prompt, first.context);
                        Some(format!(
                            "the model was not sent {text:?}, but {:?}",
                            clipped(&sent, SHOWN)
                        ))
                    }
                }
            }
        })
    }
}

/// The observed fields go as JSON, in which the same text may be spelled with escapes.
fn was_sent(call: &Call, text: &str) -> bool {
    let quoted = crate::pyjson::spaced(text);
    let escaped = &quoted[1..quoted.len() - 1];
    [&call.prompt, &call.context].iter().any(|sent| sent.contains(text) || sent.contains(escaped))
}

fn shown(value: &Value) -> String {
    clipped(&value.to_string(), SHOWN).into_owned()
}
