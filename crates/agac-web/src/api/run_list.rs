//! The route that lists all runs with their status. Each workflow has one main run, and any number
//! of stepped runs, which advance only when they are told to.

use std::sync::Arc;

use agac_engine::stepping::{SteppedRunProgress, SteppedRunStatus};
use agac_store::record::WorkflowGraph;
use agac_store::sqlite::{Store, StoreLocation};
use anyhow::Result;
use serde::Serialize;
use serde_json::json;

use super::requested_run::RequestedRun;
use crate::request::RouteRequest;
use crate::response::{RouteResult, json_response};
use crate::run_cache::IndexFreshness;
use crate::run_history::{self, HistoryEntry};
use crate::server::WebServer;
use crate::waiting_reviews::keys_in_index;

#[derive(Default, Serialize)]
struct RunListEntry {
    workflow: String,
    /// The id of a stepped run, or else the workflow's name.
    run: String,
    stepped: bool,
    status: String,
    /// The start of the latest command, or else the time at which a stepped run was created.
    at: Option<String>,
    /// Whether some records wait at a review, decided or not.
    in_review: bool,
    /// How many of those are undecided.
    reviews: usize,
}

/// Lists the runs that have started, the latest first.
pub(crate) fn list(server: &Arc<WebServer>, _: &RouteRequest) -> RouteResult {
    let project = server.api.context().project();
    let main_runs = project.all_workflows().iter().map(|workflow| RequestedRun {
        name: workflow.name.clone(),
        location: StoreLocation::new(&workflow.io_dir, &workflow.name),
        stepped_run: None,
    });
    let stepped_runs = server.api.stepped_runs().all().into_iter().map(|run| RequestedRun {
        name: run.id.clone(),
        location: run.location(),
        stepped_run: Some(run),
    });
    let mut entries: Vec<_> =
        main_runs.chain(stepped_runs).filter_map(|run| list_entry(server, &run)).collect();
    entries.sort_by(|left, right| right.at.cmp(&left.at));
    json_response(json!(entries))
}

/// Describes a run, or returns `None` if it has not started.
fn list_entry(server: &WebServer, run: &RequestedRun) -> Option<RunListEntry> {
    let mut entry = RunListEntry {
        workflow: run.stepped_run.as_ref().map_or(&*run.name, |run| run.workflow()).to_owned(),
        run: run.name.clone(),
        stepped: run.stepped_run.is_some(),
        ..RunListEntry::default()
    };
    // One damaged store must not fail the list. Opening that run shows the error.
    if fill_entry(server, run, &mut entry).is_err() {
        entry.status = "unreadable".into();
    }
    (!entry.status.is_empty()).then_some(entry)
}

fn fill_entry(server: &WebServer, run: &RequestedRun, entry: &mut RunListEntry) -> Result<()> {
    let progress = run.stepped_progress()?;
    let is_busy = run.location.is_busy();
    let store = Store::open_if_exists(&run.location)?;
    let latest = run_history::load(&run.location, store.as_ref(), is_busy)?.pop();
    let Some(status) = run_status(is_busy, progress.as_ref(), latest.as_ref()) else {
        return Ok(());
    };
    entry.status = status.to_owned();
    let created_at = progress.as_ref().map(|progress| progress.created_at.clone());
    entry.at = latest.map(|latest| latest.started).or(created_at);
    let is_cancelled = progress.is_some_and(|run| run.status == SteppedRunStatus::Cancelled);
    match store {
        Some(store) if !is_cancelled => count_reviews(server, run, &store, is_busy, entry),
        _ => Ok(()),
    }
}

/// Returns the status of a run as a whole, or `None` if it has not started.
pub(super) fn run_status<'a>(
    is_busy: bool,
    progress: Option<&SteppedRunProgress>,
    latest: Option<&'a HistoryEntry>,
) -> Option<&'a str> {
    if is_busy {
        return Some("running");
    }
    let Some(progress) = progress else { return latest.map(|latest| &*latest.ending) };
    Some(match progress.status {
        // No process works on the stepped run, so it is between two steps.
        SteppedRunStatus::Running => "ready",
        SteppedRunStatus::Completed if progress.has_failed_records() => "completed_with_failures",
        status => status.name(),
    })
}

fn count_reviews(
    server: &WebServer,
    run: &RequestedRun,
    store: &Store,
    is_busy: bool,
    entry: &mut RunListEntry,
) -> Result<()> {
    if store.load_setting::<WorkflowGraph>()?.nodes.iter().all(|node| node.review.is_none()) {
        return Ok(());
    }
    let waiting = if is_busy {
        let cache = server.run_caches.get_or_create(&run.name, &run.location);
        Arc::new(keys_in_index(&cache.index(store, IndexFreshness::MayBeStale)?.index))
    } else {
        server.waiting_reviews.of_idle_run(&run.location, store, entry.at.as_deref())?
    };
    for (action, keys) in waiting.iter().filter(|(_, keys)| !keys.is_empty()) {
        let approvals = store.approvals(action)?;
        entry.in_review = true;
        entry.reviews += keys.iter().filter(|key| !approvals.contains_key(key)).count();
    }
    Ok(())
}
