//! One input row and all that was done with it, as a tree that forks where a record splits.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter, Write};
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use uuid::Uuid;

use super::CallTrace;
use agac_base::text::escape_controls;
use agac_store::record::{
    ActionInput, ActionNode, Disposition, JoinResult, Outcome, Record, RecordStep, RowTree, Task,
    WorkflowGraph,
};
use agac_store::sqlite::Store;

#[derive(Serialize)]
pub struct Lineage {
    source_guid: Uuid,
    file: String,
    source: Value,
    steps: Vec<LineageStep>,
}

/// A record at one action.
#[derive(Serialize)]
struct LineageStep {
    action: String,
    disposition: &'static str,
    reason: Option<String>,
    /// What is stored is not what a run would give now, and `reason` says why.
    outdated: bool,
    guard: Option<LineageGuard>,
    warnings: Vec<String>,
    calls: Vec<CallTrace>,
    /// Null if the record split here.
    output: Value,
    /// The records that a file tool made the output from, if they are several.
    producer_source_guids: Vec<Uuid>,
    splits: Vec<LineageSplit>,
}

#[derive(Serialize)]
struct LineageGuard {
    condition: String,
    /// `passed`, `warned` or `stopped`.
    outcome: &'static str,
}

/// A record with an id of its own, which an action made from another.
#[derive(Serialize)]
struct LineageSplit {
    source_guid: Uuid,
    output: Value,
    /// It stands for a whole file, and is only filed under this row.
    aggregate: bool,
    producer_source_guids: Vec<Uuid>,
    steps: Vec<LineageStep>,
}

struct LineageBuilder<'a> {
    store: &'a Store,
    /// By the path of the incoming record, in the plan's order.
    steps: HashMap<&'a str, Vec<(&'a ActionNode, &'a RecordStep)>>,
    /// By action, and by the path of the record that they were made from.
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
    /// Leaves out the prompts and the replies.
    pub fn remove_calls(&mut self) {
        remove_calls(&mut self.steps);
    }

    /// Shows the way from the row to the record at `path`, and all below that record.
    pub fn load(
        store: &Store,
        graph: &WorkflowGraph,
        family: &RowTree,
        path: &str,
    ) -> Result<Self> {
        let (steps, made, way) = Default::default();
        let (mut builder, mut parents) = (
            LineageBuilder { store, steps, records_by_parent: made, next_path: way },
            HashMap::new(),
        );
        for node in &graph.nodes {
            for step in family.steps(node) {
                let path = match &step.join_result {
                    JoinResult::Waiting(path) => Some(path),
                    arrival => arrival.input().map(|input| &input.identity.path),
                };
                if let Some(path) = path {
                    builder.steps.entry(path.as_str()).or_default().push((node, step));
                }
            }
            for record in family.records(node) {
                let from = record.input.identity.path.as_str();
                builder.records_by_parent.entry((node.id, from)).or_default().push(record);
                parents.entry(record.identity.path.as_str()).or_insert(from);
            }
        }
        let mut next = path;
        while let Some(parent) = parents.remove(next).filter(|parent| *parent != next) {
            builder.next_path.insert(parent, next);
            next = parent;
        }
        let row = &family.row;
        let (file, source) = (row.file.to_string(), row.data.value().clone());
        Ok(Self {
            source_guid: row.guid,
            file,
            source,
            steps: builder.steps_below(Self::ROW_PATH)?,
        })
    }

    /// The path of an input row.
    pub const ROW_PATH: &str = "row";

    /// Leaves out prompts and replies.
    pub fn display_without_calls(&self) -> impl Display {
        fmt::from_fn(|f| self.write(f, false))
    }

    fn write(&self, f: &mut Formatter<'_>, with_calls: bool) -> fmt::Result {
        let mut text = format!("record {} of {}\n", self.source_guid, self.file);
        writeln!(
            text,
            "{}source  {}",
            if self.steps.is_empty() { "  " } else { "│ " },
            self.source
        )?;
        let steps = self.steps.iter().map(|step| step.render(with_calls));
        f.write_str(&escape_controls(&(text + &render_branches(steps))))
    }
}

impl Display for Lineage {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write(f, true)
    }
}

impl LineageBuilder<'_> {
    fn steps_below(&self, path: &str) -> Result<Vec<LineageStep>> {
        let steps = self.steps.get(path).into_iter().flatten();
        steps.map(|(node, step)| self.build_step(node, step, path)).collect()
    }

    fn build_step(&self, node: &ActionNode, step: &RecordStep, path: &str) -> Result<LineageStep> {
        let task = step.task.as_deref();
        let outdated = step.outdated_reason().is_some();
        let made = self.records_by_parent.get(&(node.id, path)).map_or(&[][..], Vec::as_slice);
        let (same, others): (Vec<&Arc<Record>>, Vec<_>) =
            made.iter().copied().partition(|record| record.identity.path.as_str() == path);
        let next = self.next_path.get(path);
        let concerns =
            |it: &&Arc<Record>| next.is_none_or(|next| it.identity.path.as_str() == *next);
        let splits = others.into_iter().filter(concerns).map(|record| {
            Ok(LineageSplit {
                source_guid: record.identity.guid,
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
            guard: task.filter(|_| !outdated).and_then(|task| guard_outcome(node, task)),
            warnings: task.map(|task| task.notes.warnings.clone()).unwrap_or_default(),
            calls: self.call_traces(step.join_result.ready_input().map(Arc::as_ref), task)?,
            output: same.first().map(|record| record.value().clone()).unwrap_or_default(),
            producer_source_guids: same.first().map(|it| producer_guids(it)).unwrap_or_default(),
            splits: splits.collect::<Result<_>>()?,
        })
    }

    fn call_traces(
        &self,
        input: Option<&ActionInput>,
        task: Option<&Task>,
    ) -> Result<Vec<CallTrace>> {
        input.zip(task).map_or(Ok(Vec::new()), |(input, task)| {
            CallTrace::load_for_task(self.store, input, task)
        })
    }
}

fn producer_guids(record: &Record) -> Vec<Uuid> {
    record.output().map(|output| output.sources.clone()).unwrap_or_default()
}

fn guard_outcome(node: &ActionNode, task: &Task) -> Option<LineageGuard> {
    let condition = node.guard.clone()?;
    let of_guard = |text: &String| text.starts_with("guard `") || text.contains("the guard broke");
    let outcome = match &task.outcome {
        Outcome::OverLimit => return None,
        Outcome::Elsewhere => "stopped",
        Outcome::Filtered { reason } | Outcome::Skipped { reason } if of_guard(reason) => "stopped",
        _ if task.notes.warnings.iter().any(of_guard) => "warned",
        _ => "passed",
    };
    Some(LineageGuard { condition, outcome })
}

impl LineageStep {
    fn render(&self, with_calls: bool) -> String {
        let mut head = format!("{}: {}", self.action, self.disposition);
        if self.calls.len() > 1 {
            head += &format!(", {} calls", self.calls.len());
        }
        let stopped = self.guard.as_ref().is_some_and(|guard| guard.outcome == "stopped");
        let repeats_guard = |reason: &&String| stopped && !reason.contains("broke");
        let mut body = String::new();
        if let Some(LineageGuard { condition, outcome }) = &self.guard {
            body += &labelled_lines("guard", &format!("{outcome}: {}", condition.trim()));
        }
        if let Some(reason) = self.reason.as_ref().filter(|reason| !repeats_guard(reason)) {
            body += &labelled_lines("reason", reason);
        }
        body.extend(self.warnings.iter().map(|warning| labelled_lines("warning", warning)));
        for call in self.calls.iter().filter(|_| with_calls).map(CallTrace::to_string) {
            // The tree has named the record already.
            body += call.split_once(", ").map_or(&*call, |(_record, rest)| rest);
        }
        body += &render_output(&self.output, &self.producer_source_guids);
        let splits = self.splits.iter().map(|split| {
            let whole = if split.aggregate { ", which stands for the whole file" } else { "" };
            let steps = split.steps.iter().map(|step| step.render(with_calls));
            let result = render_output(&split.output, &split.producer_source_guids);
            format!("record {}{whole}\n{result}{}", split.source_guid, render_branches(steps))
        });
        format!("{head}\n{body}{}", render_branches(splits))
    }
}

fn render_output(output: &Value, producers: &[Uuid]) -> String {
    let producers: Vec<_> = producers.iter().map(Uuid::to_string).collect();
    let output = if output.is_null() { String::new() } else { output.to_string() };
    labelled_lines("from", &producers.join("\n")) + &labelled_lines("output", &output)
}

fn labelled_lines(label: &str, text: &str) -> String {
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    labels.zip(text.lines()).map(|(label, line)| format!("{label:7} {line}\n")).collect()
}

/// Hangs blocks of text from one stem.
fn render_branches(blocks: impl ExactSizeIterator<Item = String>) -> String {
    let (count, mut text) = (blocks.len(), String::new());
    for (index, block) in blocks.enumerate() {
        let (first, rest) =
            if index + 1 == count { ("└─ ", "   ") } else { ("├─ ", "│  ") };
        let leads = [first].into_iter().chain(std::iter::repeat(rest));
        for (lead, line) in leads.zip(block.lines()) {
            text += format!("{lead}{line}").trim_end();
            text.push('\n');
        }
    }
    text
}
