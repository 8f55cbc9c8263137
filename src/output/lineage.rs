//! One input row and all that was done with it, as a tree that forks where a record splits.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter, Write};
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;
use uuid::Uuid;

use super::Trace;
use crate::record::{
    Arrival, Disposition, Family, Graph, Input, Node, Outcome, Record, Step, Task,
};
use crate::store::Store;
use crate::text::printable;

#[derive(Serialize)]
pub(crate) struct Lineage {
    source_guid: Uuid,
    file: String,
    source: Value,
    steps: Vec<Passage>,
}

/// A record at one action.
#[derive(Serialize)]
struct Passage {
    action: String,
    disposition: &'static str,
    reason: Option<String>,
    /// What is stored is not what a run would give now, and `reason` says why.
    outdated: bool,
    guard: Option<Guard>,
    warnings: Vec<String>,
    calls: Vec<Trace>,
    /// Null if the record split here.
    output: Value,
    /// The records that a file tool made the output from, if they are several.
    producer_source_guids: Vec<Uuid>,
    splits: Vec<Split>,
}

#[derive(Serialize)]
struct Guard {
    condition: String,
    /// `passed`, `warned` or `stopped`.
    outcome: &'static str,
}

/// A record with an id of its own, which an action made from another.
#[derive(Serialize)]
struct Split {
    source_guid: Uuid,
    output: Value,
    /// It stands for a whole file, and is only filed under this row.
    aggregate: bool,
    producer_source_guids: Vec<Uuid>,
    steps: Vec<Passage>,
}

struct Builder<'a> {
    store: &'a Store,
    /// By the path of the incoming record, in the plan's order.
    steps: HashMap<&'a str, Vec<(&'a Node, &'a Step)>>,
    /// By action, and by the path of the record that they were made from.
    made: HashMap<(usize, &'a str), Vec<&'a Arc<Record>>>,
    /// For each path on the way to the record that was asked for, the next one.
    way: HashMap<&'a str, &'a str>,
}

impl Lineage {
    /// Shows the way from the row to the record at `path`, and all below that record.
    pub(crate) fn of(store: &Store, graph: &Graph, family: &Family, path: &str) -> Result<Self> {
        let (steps, made, way) = Default::default();
        let (mut builder, mut parents) = (Builder { store, steps, made, way }, HashMap::new());
        for node in &graph.nodes {
            for step in family.steps(node) {
                let path = match &step.arrival {
                    Arrival::Waiting(path) => Some(path),
                    arrival => arrival.input().map(|input| &input.identity.path),
                };
                if let Some(path) = path {
                    builder.steps.entry(path.as_str()).or_default().push((node, step));
                }
            }
            for record in family.records(node) {
                let from = record.input.identity.path.as_str();
                builder.made.entry((node.id, from)).or_default().push(record);
                parents.entry(record.identity.path.as_str()).or_insert(from);
            }
        }
        let mut next = path;
        while let Some(parent) = parents.remove(next).filter(|parent| *parent != next) {
            builder.way.insert(parent, next);
            next = parent;
        }
        let row = &family.row;
        let (file, source) = (row.file.to_string(), row.data.value().clone());
        Ok(Self { source_guid: row.guid, file, source, steps: builder.below(Self::ROW)? })
    }

    /// The path of an input row.
    pub(crate) const ROW: &str = "row";

    /// Leaves out prompts and replies.
    pub(crate) fn brief(&self) -> impl Display {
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
        let steps = self.steps.iter().map(|step| step.text(with_calls));
        f.write_str(&printable(&(text + &branches(steps))))
    }
}

impl Display for Lineage {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.write(f, true)
    }
}

impl Builder<'_> {
    fn below(&self, path: &str) -> Result<Vec<Passage>> {
        let steps = self.steps.get(path).into_iter().flatten();
        steps.map(|(node, step)| self.passage(node, step, path)).collect()
    }

    fn passage(&self, node: &Node, step: &Step, path: &str) -> Result<Passage> {
        let task = step.task.as_deref();
        let outdated = step.outdated().is_some();
        let made = self.made.get(&(node.id, path)).map_or(&[][..], Vec::as_slice);
        let (same, others): (Vec<&Arc<Record>>, Vec<_>) =
            made.iter().copied().partition(|record| record.identity.path.as_str() == path);
        let next = self.way.get(path);
        let concerns =
            |it: &&Arc<Record>| next.is_none_or(|next| it.identity.path.as_str() == *next);
        let splits = others.into_iter().filter(concerns).map(|record| {
            Ok(Split {
                source_guid: record.identity.guid,
                output: record.value().clone(),
                aggregate: record.output().is_some_and(|output| output.aggregate),
                producer_source_guids: producers(record),
                steps: self.below(record.identity.path.as_str())?,
            })
        });
        let reason = match task.map(|task| &task.outcome) {
            Some(Outcome::Consumed) if step.reason().is_none() => {
                Some("the tool folded it into another record".into())
            }
            Some(Outcome::OverLimit) => Some("it lies past a record or file limit".into()),
            _ => step.reason(),
        };
        Ok(Passage {
            action: node.name.clone(),
            disposition: step.disposition().map_or("over_limit", Disposition::name),
            reason,
            outdated,
            guard: task.filter(|_| !outdated).and_then(|task| guard(node, task)),
            warnings: task.map(|task| task.notes.warnings.clone()).unwrap_or_default(),
            calls: self.calls(step.arrival.ready().map(Arc::as_ref), task)?,
            output: same.first().map(|record| record.value().clone()).unwrap_or_default(),
            producer_source_guids: same.first().map(|it| producers(it)).unwrap_or_default(),
            splits: splits.collect::<Result<_>>()?,
        })
    }

    fn calls(&self, input: Option<&Input>, task: Option<&Task>) -> Result<Vec<Trace>> {
        input
            .zip(task)
            .map_or(Ok(Vec::new()), |(input, task)| Trace::of_task(self.store, input, task))
    }
}

fn producers(record: &Record) -> Vec<Uuid> {
    record.output().map(|output| output.sources.clone()).unwrap_or_default()
}

fn guard(node: &Node, task: &Task) -> Option<Guard> {
    let condition = node.guard.clone()?;
    let of_guard = |text: &String| text.starts_with("guard `") || text.contains("the guard broke");
    let outcome = match &task.outcome {
        Outcome::OverLimit => return None,
        Outcome::Elsewhere => "stopped",
        Outcome::Filtered { reason } | Outcome::Skipped { reason } if of_guard(reason) => "stopped",
        _ if task.notes.warnings.iter().any(of_guard) => "warned",
        _ => "passed",
    };
    Some(Guard { condition, outcome })
}

impl Passage {
    fn text(&self, with_calls: bool) -> String {
        let mut head = format!("{}: {}", self.action, self.disposition);
        if self.calls.len() > 1 {
            head += &format!(", {} calls", self.calls.len());
        }
        let stopped = self.guard.as_ref().is_some_and(|guard| guard.outcome == "stopped");
        let repeats_guard = |reason: &&String| stopped && !reason.contains("broke");
        let mut body = String::new();
        if let Some(Guard { condition, outcome }) = &self.guard {
            body += &line("guard", &format!("{outcome}: {}", condition.trim()));
        }
        if let Some(reason) = self.reason.as_ref().filter(|reason| !repeats_guard(reason)) {
            body += &line("reason", reason);
        }
        body.extend(self.warnings.iter().map(|warning| line("warning", warning)));
        for call in self.calls.iter().filter(|_| with_calls).map(Trace::to_string) {
            // The tree has named the record already.
            body += call.split_once(", ").map_or(&*call, |(_record, rest)| rest);
        }
        body += &result(&self.output, &self.producer_source_guids);
        let splits = self.splits.iter().map(|split| {
            let whole = if split.aggregate { ", which stands for the whole file" } else { "" };
            let steps = split.steps.iter().map(|step| step.text(with_calls));
            let result = result(&split.output, &split.producer_source_guids);
            format!("record {}{whole}\n{result}{}", split.source_guid, branches(steps))
        });
        format!("{head}\n{body}{}", branches(splits))
    }
}

fn result(output: &Value, producers: &[Uuid]) -> String {
    let producers: Vec<_> = producers.iter().map(Uuid::to_string).collect();
    let output = if output.is_null() { String::new() } else { output.to_string() };
    line("from", &producers.join("\n")) + &line("output", &output)
}

fn line(label: &str, text: &str) -> String {
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    labels.zip(text.lines()).map(|(label, line)| format!("{label:7} {line}\n")).collect()
}

/// Hangs blocks of text from one stem.
fn branches(blocks: impl ExactSizeIterator<Item = String>) -> String {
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
