//! A project that the simulation runs through the engine's API, in this process.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, OnceLock};

use agac_engine::api::ProjectApi;
use agac_engine::api::results::{ExportFormat, RecordQuery};
use agac_engine::api::runs::PlanRequest;
use agac_engine::context::ProjectContext;
use agac_engine::event::{Event, EventSink};
use agac_engine::runner::{RedoRequest, RetrySelection, RunOptions, WorkflowRunner};
use agac_engine::scheduler::{EngineSettings, ExecutionMode};
use agac_workflow::config::ProjectLocation;
use fastrand::Rng;
use rusqlite::Connection;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::model::SimulatedModel;
use super::workflow::RandomWorkflow;
use crate::support::files;

/// Records by their action and their place among that action's records.
pub(super) type Records = BTreeMap<(String, String), Value>;

pub(super) struct SimulatedProject(TempDir);

pub(super) fn sequential_settings() -> EngineSettings {
    EngineSettings {
        mode: ExecutionMode::Sequential,
        concurrency_limit: 1,
        ..EngineSettings::default()
    }
}

pub(super) fn random_settings(random: &mut Rng) -> EngineSettings {
    let mode =
        [ExecutionMode::Auto, ExecutionMode::Auto, ExecutionMode::Parallel][random.usize(0..3)];
    EngineSettings { mode, concurrency_limit: random.usize(1..9), ..EngineSettings::default() }
}

impl SimulatedProject {
    pub(super) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(super) fn write(&self, workflow: &RandomWorkflow, model: &SimulatedModel) {
        for (path, text) in [
            ("agent_actions.yml", "project_name: simulation".to_owned()),
            (".env", "SIMULATION_KEY=sk-simulation".to_owned()),
            ("flow/agent_config/flow.yml", workflow.to_yaml(&model.url())),
            ("flow/agent_io/staging/a.json", json!(workflow.files[0]).to_string()),
            ("flow/agent_io/staging/b.json", json!(workflow.files[1]).to_string()),
        ] {
            let file = self.0.path().join(path);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, text).unwrap();
        }
    }

    fn api(&self) -> ProjectApi {
        ProjectApi::new(ProjectContext::new(ProjectLocation::discover(self.0.path(), None)), |_| {})
    }

    fn store_file(&self) -> PathBuf {
        self.0.path().join("flow/agent_io/store/flow.agac.db")
    }

    fn with_runner(
        &self,
        events: EventSink,
        stop: CancellationToken,
        work: impl FnOnce(&WorkflowRunner),
    ) {
        let api = self.api();
        let request = PlanRequest { workflow: "flow".into(), ..PlanRequest::default() };
        let plan = api.compile_for_run("flow", &request).unwrap();
        let options = RunOptions::default();
        work(&WorkflowRunner::open(api.context(), &plan, &options, events, stop).unwrap());
    }

    pub(super) fn run(&self, settings: &EngineSettings) {
        self.with_runner(Arc::new(|_| {}), CancellationToken::new(), |runner| {
            runner.run(settings, &RedoRequest::Nothing).unwrap();
        });
    }

    /// Retries the failed records until no more of them succeed.
    pub(super) fn retry(&self) {
        let selection = RetrySelection::default();
        let results = self.api().results("flow").unwrap();
        let failed = selection.find_failed(&results.store, &results.graph).unwrap();
        drop(results);
        self.with_runner(Arc::new(|_| {}), CancellationToken::new(), |runner| {
            runner
                .retry(failed, &Default::default(), &selection, 20, EngineSettings::default())
                .unwrap();
        });
    }

    /// Runs, and leaves the store as a crash at the run's event of this number would. Returns how
    /// many answers had been given by then and were not stored.
    pub(super) fn run_until_crash(
        &self,
        settings: &EngineSettings,
        event_number: usize,
        model: &SimulatedModel,
    ) -> usize {
        let store = self.store_file();
        let copy = self.0.path().join("crashed.db");
        let stored_before = self.paid_count();
        let answered_before = model.answer_count.load(SeqCst);
        let answered_at_crash = Arc::new(OnceLock::new());
        let stop = CancellationToken::new();
        let on_event = {
            let (store, copy, stop) = (store.clone(), copy.clone(), stop.clone());
            let (answer_count, answered_at_crash) =
                (model.answer_count.clone(), answered_at_crash.clone());
            let event_count = AtomicUsize::new(0);
            move |event| {
                if !matches!(event, Event::Warning(_))
                    && event_count.fetch_add(1, SeqCst) == event_number
                {
                    answered_at_crash.set(answer_count.load(SeqCst)).unwrap();
                    copy_committed(&store, &copy);
                    stop.cancel();
                }
            }
        };
        self.with_runner(Arc::new(on_event), stop, |runner| {
            runner.run(settings, &RedoRequest::Nothing).unwrap();
        });
        let Some(answered) = answered_at_crash.get() else { return 0 };
        for suffix in ["db-wal", "db-shm"] {
            // A store that was closed has neither file.
            let _ = fs::remove_file(store.with_extension(suffix));
        }
        fs::rename(copy, store).unwrap();
        (answered - answered_before).saturating_sub(self.paid_count() - stored_before)
    }

    /// Returns all records, as `agac records` shows them.
    pub(super) fn records(&self) -> Records {
        let Ok(results) = self.api().results("flow") else { return Records::new() };
        let mut text = Vec::new();
        let query = RecordQuery::default();
        results.export(&query).unwrap().write(&mut text, ExportFormat::Json).unwrap();
        let records: Vec<Value> = serde_json::from_slice(&text).unwrap();
        let text_at = |record: &Value, key: &str| record[key].as_str().unwrap().to_owned();
        let id = |record: &Value| (text_at(record, "_action"), text_at(record, "source_guid"));
        records.into_iter().map(|record| (id(&record), record)).collect()
    }

    pub(super) fn target(&self) -> BTreeMap<String, String> {
        files(&self.0.path().join("flow/agent_io/target"))
    }

    pub(super) fn actions_above_a_take(&self) -> Vec<String> {
        let Ok(results) = self.api().results("flow") else { return Vec::new() };
        let stopped = results
            .graph
            .nodes
            .iter()
            .filter(|node| node.stopped_by.is_some_and(|take| take != node.id));
        stopped.map(|node| node.name.clone()).collect()
    }

    /// Returns the actions that work on the rows of which a take may need only the first.
    pub(super) fn actions_with_unneeded_rows(&self) -> Vec<String> {
        let Ok(results) = self.api().results("flow") else { return Vec::new() };
        let graph = &results.graph;
        let mut names = self.actions_above_a_take();
        for take in graph.nodes.iter().filter(|node| node.is_stopping_take()) {
            let is_below = graph.with_descendants([take.id]);
            let below =
                graph.nodes.iter().filter(|node| is_below[node.id] && node.row_set == take.row_set);
            names.extend(below.map(|node| node.name.clone()));
        }
        names
    }

    /// Returns how many answers the store has for each request, except at these actions.
    pub(super) fn paid_requests(&self, left_out: &[String]) -> HashMap<String, usize> {
        if !self.store_file().exists() {
            return HashMap::new();
        }
        let connection = Connection::open(self.store_file()).unwrap();
        let sql = "SELECT prompt || context, count(*) FROM calls
            WHERE finish = 'complete' AND action NOT IN (SELECT value FROM json_each(?)) GROUP BY 1";
        let mut select = connection.prepare(sql).unwrap();
        let rows = select.query_map([json!(left_out).to_string()], |row| {
            Ok((row.get(0)?, row.get::<_, u32>(1)? as usize))
        });
        rows.unwrap().map(Result::unwrap).collect()
    }

    /// Returns how many answers repeat an earlier one to the same call of the same record.
    pub(super) fn repeated_call_count(&self) -> u32 {
        let sql = "SELECT count(*) - count(DISTINCT owner || hex(key)) FROM calls
            WHERE finish = 'complete'";
        Connection::open(self.store_file()).unwrap().query_row(sql, [], |row| row.get(0)).unwrap()
    }

    fn paid_count(&self) -> usize {
        self.paid_requests(&[]).values().sum()
    }
}

/// Copies what a store has committed, which is what a killed process leaves.
fn copy_committed(store: &Path, copy: &Path) {
    Connection::open(store).unwrap().execute("VACUUM INTO ?", [copy.to_str()]).unwrap();
    Connection::open(copy).unwrap().pragma_update(None, "journal_mode", "WAL").unwrap();
}
