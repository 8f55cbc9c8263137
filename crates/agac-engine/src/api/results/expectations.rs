//! Lists the `expect` rules of a workflow, and counts the stored outputs that passed and failed
//! them.

use std::sync::Arc;

use agac_base::error::UserError;
use agac_base::pyjson;
use agac_base::text::{escape_controls, truncate_chars};
use agac_lang::checks::{ExpectRule, RuleScore, Verdict, VerdictCounts};
use agac_store::record::{FailedInput, Record, RecordState, RecordStep};
use agac_workflow::compile::{self, CompileOptions};
use agac_workflow::plan::{ActionId, Expectations, Plan};
use anyhow::{Result, bail};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::stored::{CurrentWorkflow, StoredResults};
use crate::api::project::ProjectApi;
use crate::api::report::Report;
use crate::output::failed_inputs;
use crate::output::format::{number, pluralize, table};

/// The most characters of a rule's parameters that the table shows.
const MAX_PARAMS_CHARS: usize = 80;

/// The rules that a run would apply.
pub struct RuleList {
    workflow: String,
    plan: Arc<Plan>,
    actions: Vec<ActionId>,
}

/// The stored verdicts, by action and by rule.
pub struct ExpectationReport {
    workflow: String,
    actions: Vec<ActionScore>,
    /// Why verdicts may be outdated although they are not marked so.
    doubt: Option<String>,
    failed_inputs: Vec<FailedInput>,
}

#[derive(Default)]
struct ActionScore {
    action: String,
    verdicts: VerdictCounts,
    /// The number of records that a run has yet to finish.
    waiting: u64,
    /// Whether the stored run has this action and at least one input row.
    is_reached: bool,
}

impl ProjectApi {
    pub fn list_rules(&self, name: &str, action: Option<&str>) -> Result<RuleList> {
        let plan = self.compile(name, &CompileOptions::default())?;
        let actions = actions_with_rules(&plan, action)?;
        Ok(RuleList { workflow: name.to_owned(), plan, actions })
    }

    /// Counts the stored verdicts. This also works while the workflow's files are broken.
    pub fn expectation_report(
        &self,
        name: &str,
        action: Option<&str>,
    ) -> Result<ExpectationReport> {
        let (results, CurrentWorkflow { plan, doubt }) = if self.store_location(name)?.exists() {
            let (results, current) = self.compare_results(name)?;
            (Some(results), current)
        } else {
            let plan = compile::compile(&self.project()?, name, &CompileOptions::default()).plan;
            (None, CurrentWorkflow { plan, doubt: None })
        };
        let names: Vec<&String> = match (&plan, &results) {
            (Some(plan), _) => {
                let ids = actions_with_rules(plan, action)?;
                ids.into_iter().map(|id| &plan.actions[id].name).collect()
            }
            (None, Some(results)) => {
                results.chosen_nodes(action)?.into_iter().map(|node| &node.name).collect()
            }
            (None, None) => Vec::new(),
        };
        let mut actions: Vec<_> = names
            .into_iter()
            .map(|name| ActionScore { action: name.clone(), ..ActionScore::default() })
            .collect();
        let mut failed_inputs = Vec::new();
        if let Some(results) = &results {
            add_stored_verdicts(results, &mut actions)?;
            failed_inputs = results.store.failed_inputs()?;
        }
        // Without a plan, only a stored verdict shows that an action has rules.
        if plan.is_none() {
            actions.retain(|score| score.verdicts.verified > 0);
        }
        Ok(ExpectationReport { workflow: name.to_owned(), actions, doubt, failed_inputs })
    }
}

/// The actions that have an `expect` block, narrowed to `only` if that is given.
fn actions_with_rules(plan: &Plan, only: Option<&str>) -> Result<Vec<ActionId>> {
    let names: Vec<_> = plan.actions.iter().map(|action| action.name.as_str()).collect();
    if let Some(name) = only
        && !names.contains(&name)
    {
        let hint = format!("name one of {}", names.join(", "));
        bail!(UserError::not_found(format!("there is no action `{name}`")).with_hint(hint));
    }
    let chosen = plan.actions.iter().filter(|action| only.is_none_or(|only| only == action.name));
    Ok(chosen.filter(|action| action.checks.expect.is_some()).map(|action| action.id).collect())
}

fn add_stored_verdicts(results: &StoredResults, scores: &mut [ActionScore]) -> Result<()> {
    let StoredResults { store, graph } = results;
    let mut stored_actions = Vec::new();
    for score in scores {
        if let Ok(node) = graph.find(&score.action) {
            stored_actions.push((score, node, graph.with_ancestors([node.id])));
        }
    }
    for tree in store.resolved_row_trees_without_source(graph)? {
        let tree = tree?;
        for (score, node, is_on_path) in &mut stored_actions {
            score.is_reached = true;
            // Earlier actions count too: a record that an outdated guard filtered there may still
            // reach this action.
            let path = graph.nodes.iter().filter(|other| is_on_path[other.id]);
            let waiting = path.map(|other| count_waiting(tree.steps(other))).max();
            score.waiting += waiting.unwrap_or(0) as u64;
            for record in tree.records(node) {
                add_verdict(&mut score.verdicts, record);
            }
        }
    }
    Ok(())
}

fn add_verdict(verdicts: &mut VerdictCounts, record: &Record) {
    if record.outdated_reason().is_some() {
        return;
    }
    match &record.state {
        RecordState::Processed(_) => verdicts.add(Verdict::from_output(record.value())),
        RecordState::Failed(_) => {
            let kept = record.task.as_ref().and_then(|task| task.notes.failed_verdict.as_ref());
            verdicts.add(kept.and_then(|output| Verdict::from_output(output.value())));
        }
        _ => {}
    }
}

fn count_waiting(steps: &[RecordStep]) -> usize {
    let dispositions = steps.iter().filter_map(RecordStep::disposition);
    dispositions.filter(|disposition| disposition.is_waiting()).count()
}

impl RuleList {
    fn blocks(&self) -> impl Iterator<Item = (&str, &Expectations)> {
        let actions = self.actions.iter().map(|&id| &self.plan.actions[id]);
        actions.filter_map(|action| Some((action.name.as_str(), action.checks.expect.as_ref()?)))
    }
}

impl Serialize for RuleList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let actions = self.blocks().map(|(action, expect)| rules_json(action, expect));
        json!({"workflow": self.workflow, "actions": actions.collect::<Value>()})
            .serialize(serializer)
    }
}

impl Report for RuleList {
    fn text(&self) -> String {
        let sections: Vec<_> =
            self.blocks().map(|(action, expect)| rules_text(action, expect)).collect();
        sections.join("\n")
    }

    fn note(&self) -> Option<String> {
        self.actions.is_empty().then(|| "There is no `expect` block.".into())
    }
}

fn rules_json(action: &str, expect: &Expectations) -> Value {
    let rules = expect.rules.iter().map(|(rule, _)| {
        let ExpectRule { id, kind, selector, severity, params, hint, .. } = rule;
        json!({
            "id": id, "type": kind, "field": selector.to_json(),
            "severity": severity, "params": params, "hint": hint,
        })
    });
    json!({
        "action": action, "suite": expect.suite, "repair": expect.repair_mode(),
        "executes": true, "inert_because": null, "rules": rules.collect::<Value>(),
    })
}

fn rules_text(action: &str, expect: &Expectations) -> String {
    let heading = format!("{} (repair: {})", escape_controls(action), expect.repair_mode());
    if expect.rules.is_empty() {
        return format!("{heading}: no rules; replies must fit the schema\n");
    }
    let mut rows = Vec::new();
    for (rule, _) in &expect.rules {
        let params: Vec<_> = (rule.params.iter())
            .map(|(name, value)| format!("{name}={}", pyjson::to_spaced_json(value)))
            .collect();
        rows.push(vec![
            rule.id.clone(),
            rule.kind.clone(),
            rule.selector.to_string(),
            rule.severity.name().into(),
            truncate_chars(&params.join(", "), MAX_PARAMS_CHARS).into_owned(),
        ]);
    }
    format!("{heading}\n{}", table(&["Rule", "Type", "Field", "Severity", "Params"], &rows))
}

impl ExpectationReport {
    /// Fails unless the results are complete and current, and at least `percent` of each action's
    /// records passed.
    pub fn check_pass_rate(&self, percent: f64) -> Result<()> {
        if let Some(doubt) = &self.doubt {
            let message =
                format!("--fail-under cannot tell whether the verdicts are current, as {doubt}");
            let hint = "use the files and the variables that the run had, or run it again";
            bail!(UserError::conflict(message).with_hint(hint));
        }
        if self.actions.is_empty() {
            let hint = "give an action an `expect` block, and run it";
            bail!(UserError::invalid("--fail-under has nothing to test").with_hint(hint));
        }
        let mut misses = String::new();
        for score in &self.actions {
            if let Some(reason) = score.reason_for_miss(percent) {
                misses += &format!("\n  {}: {reason}", score.action);
            }
        }
        if !misses.is_empty() {
            bail!("--fail-under {percent} was missed{misses}");
        }
        if !self.failed_inputs.is_empty() {
            let files = failed_inputs::describe(&self.failed_inputs);
            bail!("--fail-under {percent} was missed, as {}", files.trim_end());
        }
        Ok(())
    }

    fn actions_with_records(&self) -> impl Iterator<Item = &ActionScore> {
        self.actions.iter().filter(|score| score.verdicts.total() + score.waiting > 0)
    }
}

impl Serialize for ExpectationReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let actions: Value = self.actions_with_records().map(ActionScore::to_json).collect();
        json!({"workflow": self.workflow, "actions": actions}).serialize(serializer)
    }
}

impl Report for ExpectationReport {
    fn text(&self) -> String {
        let sections: Vec<_> = self.actions_with_records().map(ActionScore::text).collect();
        sections.join("\n")
    }

    fn note(&self) -> Option<String> {
        let note = "No verdicts are stored. A run writes them for each action with `expect`.";
        self.actions_with_records().next().is_none().then(|| note.into())
    }
}

impl ActionScore {
    fn reason_for_miss(&self, percent: f64) -> Option<String> {
        if !self.is_reached {
            Some("it has not run".into())
        } else if self.waiting > 0 {
            let records = pluralize(self.waiting, "record");
            Some(format!("the run has {records} left, unfinished or outdated"))
        } else if !self.verdicts.meets_threshold(percent) {
            Some(self.pass_rate_text())
        } else {
            None
        }
    }

    fn to_json(&self) -> Value {
        let verdicts = &self.verdicts;
        let rules = verdicts.rules().into_iter().map(|rule| {
            let RuleScore { id, kind, severity, passed, failed, skipped } = rule;
            json!({
                "id": id, "type": kind, "severity": severity, "passed": passed,
                "failed": failed, "skipped": skipped, "pass_rate": rule.pass_rate(),
            })
        });
        json!({
            "action": self.action, "records": verdicts.verified, "records_passed": verdicts.passed,
            "records_total": verdicts.total(), "unverified": verdicts.unverified,
            "pass_rate": verdicts.pass_rate(), "rules": rules.collect::<Value>(),
        })
    }

    fn text(&self) -> String {
        let mut text = format!("{}: {}", escape_controls(&self.action), self.pass_rate_text());
        if self.verdicts.unverified > 0 {
            text += &format!(", {} with no verdict", number(self.verdicts.unverified));
        }
        if self.waiting > 0 {
            text += &format!(", {} more still to run", number(self.waiting));
        }
        text.push('\n');
        let mut rows = Vec::new();
        for RuleScore { id, kind, severity, passed, failed, skipped } in self.verdicts.rules() {
            let mut row = vec![id.clone(), kind.clone(), severity.name().to_owned()];
            row.extend([*passed, *failed, *skipped].map(number));
            row.push(format_percent(*passed, passed + failed));
            rows.push(row);
        }
        if !rows.is_empty() {
            let header = ["Rule", "Type", "Severity", "Passed", "Failed", "Skipped", "Rate"];
            text += &table(&header, &rows);
        }
        text
    }

    fn pass_rate_text(&self) -> String {
        let passed = self.verdicts.passed;
        let total = self.verdicts.total();
        let percent = format_percent(passed, total);
        format!("{} of {} passed ({percent})", number(passed), pluralize(total, "record"))
    }
}

/// Rounds down, so that a rate never reads as reaching a threshold that it misses.
fn format_percent(part: u64, whole: u64) -> String {
    match (part * 1000).checked_div(whole) {
        Some(tenths) => format!("{}.{}%", tenths / 10, tenths % 10),
        None => "-".into(),
    }
}
