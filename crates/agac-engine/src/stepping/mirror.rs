//! The JSON files in a run's folder. They are for reading; the store is the truth.

use std::path::Path;

use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::{SteppedRun, SteppedRunProgress, SteppedTaskStatus};
use crate::output::write_json;
use agac_store::record::RunState;

pub(super) fn write(
    run: &SteppedRun,
    standing: &SteppedRunProgress,
    course: &RunState,
) -> Result<()> {
    let summary = json!({
        "id": run.id,
        "graphName": run.workflow(),
        "status": standing.status,
        "step": standing.current_step(),
        "totalSteps": standing.total_steps(),
        "createdAt": standing.created_at,
        "updatedAt": standing.updated_at,
    });
    let (layers, edges) = (&standing.shape.layers, &standing.shape.edges);
    let files = [
        ("graph.json", json!({"name": run.workflow(), "layers": layers, "edges": edges})),
        ("state.json", json!(course.state)),
        ("tasks.json", json!(standing.tasks.values().collect::<Vec<_>>())),
        ("channels.json", channels_json(standing, course)),
        ("run.json", summary),
    ];
    files.iter().try_for_each(|(name, value)| write_file(&run.folder.join(name), value))
}

fn write_file(file: &Path, value: &Value) -> Result<()> {
    write_json(file, value).with_context(|| format!("cannot write {}", file.display()))
}

/// A source reports by succeeding, and over a conditional edge only if that is taken.
fn channels_json(standing: &SteppedRunProgress, course: &RunState) -> Value {
    let mut targets: IndexMap<&str, (Vec<_>, Vec<_>, Vec<_>)> = IndexMap::new();
    for edge in &standing.shape.edges {
        let (sources, reported, skipped) = targets.entry(&edge.to).or_default();
        let is_taken = !edge.conditional
            || match course.run_tasks.get(&edge.from) {
                Some(deed) => deed.chosen_actions.contains(&edge.to),
                None => standing.tasks[&edge.to].status != SteppedTaskStatus::Skipped,
            };
        sources.push(&edge.from);
        match standing.tasks[&edge.from].status {
            SteppedTaskStatus::Success if is_taken => reported.push(&edge.from),
            status if status.is_finished() => skipped.push(&edge.from),
            _ => {}
        }
    }
    let channels = targets.into_iter().map(|(target, (sources, reported, skipped))| {
        let kind = if sources.len() == 1 { "trigger" } else { "barrier" };
        let channel = json!({
            "type": kind,
            "version": reported.len(),
            "sources": sources,
            "reported": reported,
            "skipped": skipped,
        });
        (format!("{kind}:{target}"), channel)
    });
    channels.collect()
}
