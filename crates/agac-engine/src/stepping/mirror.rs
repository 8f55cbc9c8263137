//! Writes the JSON files in a stepped run's folder, such as `run.json` and `tasks.json`. They are a
//! copy for users and scripts to read; the store is the source of truth.

use std::path::Path;

use agac_store::record::RunState;
use anyhow::{Context, Result};
use indexmap::IndexMap;
use serde_json::{Value, json};

use super::progress::{SteppedRunProgress, SteppedTaskStatus};
use super::shape::GraphShape;
use crate::output::write_json;

/// The data from which a run's JSON files are written.
pub(super) struct MirroredRun<'a> {
    pub(super) id: &'a str,
    pub(super) workflow: &'a str,
    pub(super) progress: &'a SteppedRunProgress,
    pub(super) run_state: &'a RunState,
}

/// Writes all the files into `folder`. `run.json` comes last, since it marks a run as existing.
pub(super) fn write(folder: &Path, run: &MirroredRun) -> Result<()> {
    let MirroredRun { id, workflow, progress, run_state } = run;
    let summary = json!({
        "id": id,
        "graphName": workflow,
        "status": progress.status,
        "step": progress.current_step(),
        "totalSteps": progress.total_steps(),
        "createdAt": progress.created_at,
        "updatedAt": progress.updated_at,
    });
    let GraphShape { layers, edges, .. } = &progress.shape;
    let files = [
        ("graph.json", json!({"name": workflow, "layers": layers, "edges": edges})),
        ("state.json", json!(run_state.state)),
        ("tasks.json", json!(progress.tasks.values().collect::<Vec<_>>())),
        ("channels.json", channels_json(progress, run_state)),
        ("run.json", summary),
    ];
    for (name, value) in files {
        let file = folder.join(name);
        write_json(&file, &value).with_context(|| format!("cannot write {}", file.display()))?;
    }
    Ok(())
}

/// The edges that lead to one action, by the names of their source actions.
#[derive(Default)]
struct IncomingEdges<'a> {
    sources: Vec<&'a str>,
    /// The sources that have succeeded, and whose edge is taken.
    reported: Vec<&'a str>,
    /// The other sources that have finished.
    skipped: Vec<&'a str>,
}

/// Builds `channels.json`, which has a channel for each action that depends on others: a `trigger`
/// if it has one source, and a `barrier` if it has several.
fn channels_json(progress: &SteppedRunProgress, run_state: &RunState) -> Value {
    let mut targets: IndexMap<&str, IncomingEdges> = IndexMap::new();
    for edge in &progress.shape.edges {
        let IncomingEdges { sources, reported, skipped } = targets.entry(&edge.to).or_default();
        let is_taken = !edge.conditional
            || match run_state.run_tasks.get(&edge.from) {
                Some(run_task) => run_task.chosen_actions.contains(&edge.to),
                None => progress.tasks[&edge.to].status != SteppedTaskStatus::Skipped,
            };
        sources.push(&edge.from);
        match progress.tasks[&edge.from].status {
            SteppedTaskStatus::Success if is_taken => reported.push(&edge.from),
            status if status.is_finished() => skipped.push(&edge.from),
            _ => {}
        }
    }
    let channels =
        targets.into_iter().map(|(target, IncomingEdges { sources, reported, skipped })| {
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
