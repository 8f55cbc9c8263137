//! Builds and prints a lineage: one input row and all that was done with it, as a tree that forks
//! where an action splits a record into several.
//!
//! Records are found by their path, which names the splits that lead from the row to the record.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter, Write};
use std::sync::Arc;

use agac_base::text::escape_controls;
use agac_store::record::{
    ActionInput, ActionNode, Disposition, JoinResult, Outcome, Record, RecordStep, RowTree, Task,
    WorkflowGraph,
};
use agac_store::sqlite::{ReviewDecision, Store};
use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use uuid::Uuid;

use super::trace::CallTrace;

/// An input row, and its steps through the workflow.
#[derive(Serialize)]
pub struct Lineage {
    source_guid: Uuid,
    file: String,
    /// The input row, or null for a group.
    source: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<LineageGroup>,
    steps: Vec<LineageStep>,
}

#[derive(Serialize)]
struct LineageGroup {
    key: Value,
    count: usize,
    members: Vec<Uuid>,
}

/// What happened to a record at one action.
#[derive(Serialize)]
struct LineageStep {
    action: String,
    disposition: &'static str,
    reason: Option<String>,
    /// Whether the stored result is not what a run would give now. If so, `reason` says why.
    outdated: bool,
    guard: Option<LineageGuard>,
    /// At a review, what a person decided.
    #[serde(skip_serializing_if = "Option::is_none")]
    decision: Option<LineageDecision>,
    warnings: Vec<String>,
    calls: Vec<CallTrace>,
    /// This is null if the record was split here.
    output: Value,
    /// The records from which a file tool (one that takes a whole file) made the output, if they
    /// are several.
    producer_source_guids: Vec<Uuid>,
    splits: Vec<LineageSplit>,
}

#[derive(Serialize)]
struct LineageGuard {
    condition: String,
    /// One of `passed`, `warned` and `stopped`.
    outcome: &'static str,
}

#[derive(Serialize)]
struct LineageDecision {
    status: &'static str,
    by: String,
    at: String,
    comment: String,
}

impl From<ReviewDecision> for LineageDecision {
    fn from(decision: ReviewDecision) -> Self {
        Self {
            status: decision.status(),
            by: decision.decided_by,
            at: decision.decided_at,
            comment: decision.comment,
        }
    }
}

/// A record with an id of its own, which an action made from another.
#[derive(Serialize)]
struct LineageSplit {
    source_guid: Uuid,
    /// The record's place among those that the step made, from 1.
    number: usize,
    /// How many records the step made. Those that are not on the way are left out of the lineage.
    out_of: usize,
    output: Value,
    /// Whether the record sums up a whole file, and is only stored under this row.
    aggregate: bool,
    producer_source_guids: Vec<Uuid>,
    steps: Vec<LineageStep>,
}

/// An index of one row's steps and records, from which the tree is built.
struct LineageBuilder<'a> {
    store: &'a Store,
    graph: &'a WorkflowGraph,
    /// The steps, by the path of the incoming record, in the plan's order.
    steps: HashMap<&'a str, Vec<(&'a ActionNode, &'a RecordStep)>>,
    /// The records, by their action's id and the path of the record that they were made from.
    records_by_parent: HashMap<(usize, &'a str), Vec<&'a Arc<Record>>>,
    /// For each path on the way to the record that was asked for, the next one.
    next_path: HashMap<&'a str, &'a str>,
}

fn remove_calls(steps: &mut [LineageStep]) {
    for step in steps {
        step.calls.clear();
        for split in &mut step.splits {
            remove_calls(&mut split.steps);
        }
    }
}

impl Lineage {
    /// The path of an input row.
    pub const ROW_PATH: &str = "row";
    /// Leaves out the prompts and the replies.
    pub fn remove_calls(&mut self) {
        remove_calls(&mut self.steps);
    }

    /// Builds the lineage from the row to the record at `path`, including everything derived from
    /// that record.
    pub fn load(
        store: &Store,
        graph: &WorkflowGraph,
        row_tree: &RowTree,
        path: &str,
    ) -> Result<Self> {
        let builder = LineageBuilder::new(store, graph, row_tree, path);
        let row = &row_tree.row;
        let mut source = row.data.value().clone();
        let mut group = None;
        if row.row_set().is_some() {
            let members = store.group_members(row.id)?;
            let key = source.take()["key"].take();
            group = Some(LineageGroup { key, count: members.len(), members });
        }
        Ok(Self {
            source_guid: row.guid,
            file: row.file.to_string(),
            source,
            group,
            steps: builder.steps_below(Self::ROW_PATH)?,
        })
    }

    /// Displays the tree without the prompts and the replies.
    pub fn display_without_calls(&self) -> impl Display {
        fmt::from_fn(|f| self.write(f, false))
    }

    fn write(&self, f: &mut Formatter<'_>, with_calls: bool) -> fmt::Result {
        let mut text = format!("record {} of {}\n", self.source_guid, self.file);
        let stem = if self.steps.is_empty() { "  " } else { "│ " };
        match &self.group {
            None => writeln!(text, "{stem}source  {}", self.source)?,
            Some(LineageGroup { key, members, .. }) => {
                writeln!(text, "{stem}group   {key}")?;
                for member in members {
                    writeln!(text, "{stem}member  {member}")?;
                }
            }
        }
        let steps = self.steps.iter().map(|step| step.render(with_calls));
        f.write_str(&escape_controls(&(text + &render_branches(steps))))
    }
}

impl Display for Lineage {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write(f, true)
    }
}

impl<'a> LineageBuilder<'a> {
    fn new(
        store: &'a Store,
        graph: &'a WorkflowGraph,
        row_tree: &'a RowTree,
        wanted_path: &'a str,
    ) -> Self {
        let mut builder = Self {
            store,
            graph,
            steps: HashMap::new(),
            records_by_parent: HashMap::new(),
            next_path: HashMap::new(),
        };
        let mut parent_paths = HashMap::new();
        for node in &graph.nodes {
            for step in row_tree.steps(node) {
                let path = match &step.join_result {
                    JoinResult::Waiting(path) | JoinResult::NotNeeded(path) => Some(path),
                    joined => joined.input().map(|input| &input.identity.path),
                };
                if let Some(path) = path {
                    builder.steps.entry(path.as_str()).or_default().push((node, step));
                }
            }
            for record in row_tree.records(node) {
                let parent = record.input.identity.path.as_str();
                builder.records_by_parent.entry((node.id, parent)).or_default().push(record);
                parent_paths.entry(record.identity.path.as_str()).or_insert(parent);
            }
        }
        let mut child = wanted_path;
        while let Some(parent) = parent_paths.remove(child)
            && parent != child
        {
            builder.next_path.insert(parent, child);
            child = parent;
        }
        builder
    }

    /// Returns the steps of the record at `path`. A step that splits the record holds the steps of
    /// the parts, which may join any of the other steps, so it comes after those.
    fn steps_below(&self, path: &str) -> Result<Vec<LineageStep>> {
        let mut steps = self.steps.get(path).cloned().unwrap_or_default();
        let splitting = steps.iter().map(|(node, _)| node.id).filter(|&action| {
            let mut records = self.records_by_parent.get(&(action, path)).into_iter().flatten();
            records.any(|record| record.identity.path.as_str() != path)
        });
        let is_at_or_below_split = self.graph.with_descendants(splitting);
        steps.sort_by_key(|(node, _)| is_at_or_below_split[node.id]);
        steps.iter().map(|(node, step)| self.build_step(node, step, path)).collect()
    }

    fn build_step(&self, node: &ActionNode, step: &RecordStep, path: &str) -> Result<LineageStep> {
        let task = step.task.as_deref();
        let outdated = step.outdated_reason().is_some();
        let records = self.records_by_parent.get(&(node.id, path)).map_or(&[][..], Vec::as_slice);
        let (unsplit, split_off): (Vec<&Arc<Record>>, Vec<_>) =
            records.iter().copied().partition(|record| record.identity.path.as_str() == path);
        let next = self.next_path.get(path);
        let out_of = split_off.len();
        let on_the_way = (1..)
            .zip(split_off)
            .filter(|(_, record)| next.is_none_or(|next| record.identity.path.as_str() == *next));
        let splits = on_the_way.map(|(number, record)| {
            Ok(LineageSplit {
                source_guid: record.identity.guid,
                number,
                out_of,
                output: record.value().clone(),
                aggregate: record.output().is_some_and(|output| output.is_aggregate),
                producer_source_guids: producer_guids(record),
                steps: self.steps_below(record.identity.path.as_str())?,
            })
        });
        let reason = match task.map(|task| &task.outcome) {
            Some(Outcome::Consumed) if step.reason().is_none() => {
                Some("the tool folded it into another record".into())
            }
            Some(Outcome::OverLimit) => Some("it lies past a record or file limit".into()),
            _ => step.reason(),
        };
        Ok(LineageStep {
            action: node.name.clone(),
            disposition: step.disposition().map_or("over_limit", Disposition::name),
            reason,
            outdated,
            guard: if outdated { None } else { task.and_then(|task| guard_outcome(node, task)) },
            decision: self.store.decision_on_step(&node.name, step)?.map(Into::into),
            warnings: task.map(|task| task.notes.warnings.clone()).unwrap_or_default(),
            calls: self.call_traces(step.join_result.ready_input().map(Arc::as_ref), task)?,
            output: unsplit.first().map(|record| record.value().clone()).unwrap_or_default(),
            producer_source_guids: unsplit
                .first()
                .map(|record| producer_guids(record))
                .unwrap_or_default(),
            splits: splits.collect::<Result<_>>()?,
        })
    }

    fn call_traces(
        &self,
        input: Option<&ActionInput>,
        task: Option<&Task>,
    ) -> Result<Vec<CallTrace>> {
        match (input, task) {
            (Some(input), Some(task)) => CallTrace::load_for_task(self.store, input, task),
            _ => Ok(Vec::new()),
        }
    }
}

fn producer_guids(record: &Record) -> Vec<Uuid> {
    record.output().map(|output| output.sources.clone()).unwrap_or_default()
}

/// Says what the action's guard did with the record, if the action has one and it was tested.
fn guard_outcome(node: &ActionNode, task: &Task) -> Option<LineageGuard> {
    let condition = node.guard.clone()?;
    let is_from_guard =
        |text: &String| text.starts_with("guard `") || text.contains("the guard broke");
    let outcome = match &task.outcome {
        Outcome::OverLimit => return None,
        Outcome::Elsewhere => "stopped",
        Outcome::Filtered { reason } | Outcome::Skipped { reason } if is_from_guard(reason) => {
            "stopped"
        }
        _ if task.notes.warnings.iter().any(is_from_guard) => "warned",
        _ => "passed",
    };
    Some(LineageGuard { condition, outcome })
}

impl LineageStep {
    fn render(&self, with_calls: bool) -> String {
        let mut heading = format!("{}: {}", self.action, self.disposition);
        if self.calls.len() > 1 {
            heading += &format!(", {} calls", self.calls.len());
        }
        let is_stopped = self.guard.as_ref().is_some_and(|guard| guard.outcome == "stopped");
        let repeats_guard = |reason: &&String| is_stopped && !reason.contains("broke");
        let mut body = String::new();
        if let Some(LineageGuard { condition, outcome }) = &self.guard {
            body += &labelled_lines("guard", &format!("{outcome}: {}", condition.trim()));
        }
        if let Some(reason) = self.reason.as_ref().filter(|reason| !repeats_guard(reason)) {
            body += &labelled_lines("reason", reason);
        }
        if let Some(LineageDecision { status, by, at, .. }) = &self.decision {
            body += &labelled_lines("review", &format!("{status} by {by} at {at}"));
        }
        body.extend(self.warnings.iter().map(|warning| labelled_lines("warning", warning)));
        if with_calls {
            for call in &self.calls {
                let text = call.to_string();
                // A trace starts with its record, which the tree has named already.
                body += text.split_once(", ").map_or(text.as_str(), |(_record, rest)| rest);
            }
        }
        body += &render_output(&self.output, &self.producer_source_guids);
        let splits = self.splits.iter().map(|split| {
            let aggregate_note =
                if split.aggregate { ", which stands for the whole file" } else { "" };
            let steps = split.steps.iter().map(|step| step.render(with_calls));
            let result = render_output(&split.output, &split.producer_source_guids);
            format!(
                "record {}{aggregate_note}\n{result}{}",
                split.source_guid,
                render_branches(steps)
            )
        });
        format!("{heading}\n{body}{}", render_branches(splits))
    }
}

fn render_output(output: &Value, producers: &[Uuid]) -> String {
    let producers: Vec<_> = producers.iter().map(Uuid::to_string).collect();
    let output = if output.is_null() { String::new() } else { output.to_string() };
    labelled_lines("from", &producers.join("\n")) + &labelled_lines("output", &output)
}

/// Puts `label` before the first line of `text`, and indents the others to match.
fn labelled_lines(label: &str, text: &str) -> String {
    let mut labelled = String::new();
    for (index, line) in text.lines().enumerate() {
        let label = if index == 0 { label } else { "" };
        labelled += &format!("{label:7} {line}\n");
    }
    labelled
}

/// Draws each block of text as a branch of a tree.
fn render_branches(blocks: impl ExactSizeIterator<Item = String>) -> String {
    let count = blocks.len();
    let mut text = String::new();
    for (index, block) in blocks.enumerate() {
        let is_last = index + 1 == count;
        let mut prefix = if is_last { "└─ " } else { "├─ " };
        for line in block.lines() {
            text += format!("{prefix}{line}").trim_end();
            text.push('\n');
            prefix = if is_last { "   " } else { "│  " };
        }
    }
    text
}
