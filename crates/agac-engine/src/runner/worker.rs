//! `agac worker`: does the remote tasks of distributed runs, for any workflow of its checkout.
//!
//! The process that owns a run's store, the *coordinator*, sends tasks through Temporal in groups
//! called *chunks*. One thread here polls Temporal, and another runs the tasks.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agac_workflow::compile::{self, CompileOptions};
use agac_workflow::plan::{Action, Plan};
use anyhow::{Context, Result, bail, ensure};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, future, stream};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;

use crate::actions::RemoteExecutor;
use crate::context::ProjectContext;
use crate::distributed::{
    ChunkAssignment, MAX_PAYLOAD_BYTES, RemoteOutput, RemoteTask, TaskChunk, TemporalAddress,
    TemporalClient, VERSION, WorkerRegistration, WorkflowManifest, function_queue, identity,
};
use crate::event::{Event, EventSink};

/// The most chunks of Python work to take from a queue: one to work on, and the next.
const MAX_FUNCTION_CHUNKS: usize = 2;
/// The most chunks of other work to take. Such tasks mostly wait, and the coordinator bounds how
/// many there are.
const MAX_OTHER_CHUNKS: usize = 4096;
/// After this long without work, a workflow's processes and models are released.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);

pub struct RemoteWorker {
    pub context: ProjectContext,
    pub user_code: Option<PathBuf>,
    pub events: EventSink,
}

/// A parsed chunk, with the assignment through which its results are reported.
struct WorkerChunkJob {
    chunk: TaskChunk,
    assignment: ChunkAssignment,
}

impl RemoteWorker {
    /// Takes work from `queues`. Returns once `shutdown` is cancelled and the tasks that have begun
    /// are reported.
    pub fn serve(
        &self,
        address: &TemporalAddress,
        queues: &[String],
        shutdown: CancellationToken,
    ) -> Result<()> {
        let new_runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
        let polling_runtime = new_runtime()?;
        let task_runtime = new_runtime()?;
        let client = polling_runtime
            .block_on(TemporalClient::connect(address, self.context.environment()))?;
        let own_queue = &format!("agac-worker/{:032x}", fastrand::u128(..));
        let with_capacities = |queue: &String| {
            [(queue.clone(), MAX_OTHER_CHUNKS), (function_queue(queue), MAX_FUNCTION_CHUNKS)]
        };
        let (assignments, received) = unbounded_channel();
        let registration = WorkerRegistration {
            name: identity(),
            queues: queues
                .iter()
                .flat_map(with_capacities)
                .chain([(own_queue.clone(), MAX_OTHER_CHUNKS)])
                .collect(),
            assignments,
        };
        let name = &registration.name;
        let queues = queues.join(", ");
        self.print_note(format!(
            "Worker {name} is serving {queues} at {}. Ctrl-C stops it.",
            address.server
        ));
        let polling_ended = &CancellationToken::new();
        // Heartbeats have a thread of their own, so that no task can hold them up.
        std::thread::scope(|scope| {
            scope.spawn(move || {
                task_runtime.block_on(self.route_assignments(received, own_queue, polling_ended));
            });
            let _cancel_on_exit = polling_ended.drop_guard_ref();
            polling_runtime.block_on(client.serve(registration, shutdown))
        })
    }

    fn print_note(&self, text: String) {
        (self.events)(Event::Note(text));
    }

    /// Passes each assignment to the loop that serves its workflow, starting that loop if need be.
    async fn route_assignments(
        &self,
        mut received: UnboundedReceiver<ChunkAssignment>,
        own_queue: &str,
        polling_ended: &CancellationToken,
    ) {
        let mut queues: HashMap<String, UnboundedSender<WorkerChunkJob>> = HashMap::new();
        let mut workflow_loops = FuturesUnordered::new();
        loop {
            let assignment = tokio::select! {
                Some(assignment) = received.recv() => assignment,
                Some(()) = workflow_loops.next() => continue,
                () = polling_ended.cancelled() => break,
            };
            match parse_chunk(&assignment.chunk) {
                Err(error) => self.reject_assignment(&assignment, &error),
                // An empty chunk only checks that a worker is listening.
                Ok(chunk) if chunk.tasks.is_empty() => {}
                Ok(chunk) => {
                    let queue = queues.entry(chunk.workflow.clone()).or_insert_with(|| {
                        let (queue, jobs) = unbounded_channel();
                        workflow_loops.push(self.serve_workflow(jobs, own_queue));
                        queue
                    });
                    // This cannot fail, since a workflow's loop lives as long as its queue.
                    let _ = queue.send(WorkerChunkJob { chunk, assignment });
                }
            }
        }
        drop(queues);
        workflow_loops.count().await;
    }

    /// Tells the user, and the coordinator, why this worker will not do a chunk.
    fn reject_assignment(&self, assignment: &ChunkAssignment, error: &anyhow::Error) {
        (self.events)(Event::Warning(format!("refusing work: {error:#}")));
        assignment.results.send_modify(|results| results.refusal = Some(format!("{error:#}")));
    }

    /// Does the chunks of one workflow. Each run gets new processes, as on one machine, since what
    /// they have read may have changed. Runs that overlap share the processes of the later run.
    async fn serve_workflow(&self, mut jobs: UnboundedReceiver<WorkerChunkJob>, own_queue: &str) {
        let mut next = None;
        let mut sessions = HashMap::new();
        loop {
            let (job, plan) = match next.take() {
                Some(next) => next,
                None => {
                    sessions.clear();
                    let Some(job) = jobs.recv().await else { return };
                    let Some(plan) = self.load_plan_or_reject(&job).await else { continue };
                    (job, plan)
                }
            };
            sessions.retain(|_, manifest| *manifest == job.chunk.manifest);
            sessions.insert(job.chunk.session.clone(), job.chunk.manifest.clone());
            match RemoteExecutor::new(&self.context, &plan, own_queue, &self.events) {
                Err(error) => self.reject_assignment(&job.assignment, &error),
                Ok(executor) => {
                    self.print_note(format!("Working on {}", plan.name));
                    next = self.run_jobs(&plan, &executor, &sessions, job, &mut jobs).await;
                    executor.close().await;
                }
            }
        }
    }

    async fn load_plan_or_reject(&self, job: &WorkerChunkJob) -> Option<Arc<Plan>> {
        self.load_plan(&job.chunk)
            .await
            .inspect_err(|error| self.reject_assignment(&job.assignment, error))
            .ok()
    }

    /// Compiles the workflow as its files are now, and checks that it is the same as the
    /// coordinator's.
    async fn load_plan(
        &self,
        TaskChunk { workflow, manifest, .. }: &TaskChunk,
    ) -> Result<Arc<Plan>> {
        let project = self.context.project();
        let name = workflow.clone();
        let options = CompileOptions {
            user_code: self.user_code.clone(),
            is_distributed: true,
            ..CompileOptions::default()
        };
        let compiled =
            tokio::task::spawn_blocking(move || compile::compile(&project, &name, &options))
                .await?;
        let Some(plan) = compiled.plan else {
            let use_color = false;
            let findings = compiled.findings.render(use_color);
            bail!("`{workflow}` does not pass its checks there\n{}", findings.trim());
        };
        if let Some(differences) = WorkflowManifest::from_plan(&plan).differences(manifest) {
            bail!(differences);
        }
        Ok(plan)
    }

    /// Runs jobs until the worker is idle, or until a job arrives from a run that is not in
    /// `sessions`. In the second case, returns that job with its plan.
    async fn run_jobs(
        &self,
        plan: &Plan,
        executor: &RemoteExecutor<'_>,
        sessions: &HashMap<String, WorkflowManifest>,
        first: WorkerChunkJob,
        jobs: &mut UnboundedReceiver<WorkerChunkJob>,
    ) -> Option<(WorkerChunkJob, Arc<Plan>)> {
        let mut running = FuturesUnordered::from_iter([run_chunk(plan, executor, first)]);
        let next = loop {
            let job = tokio::select! {
                job = jobs.recv() => job,
                Some(()) = running.next() => continue,
                () = tokio::time::sleep(IDLE_TIMEOUT), if running.is_empty() => None,
            };
            let Some(job) = job else { break None };
            if sessions.contains_key(&job.chunk.session) {
                running.push(run_chunk(plan, executor, job));
            } else if let Some(plan) = self.load_plan_or_reject(&job).await {
                break Some((job, plan));
            }
        };
        running.count().await;
        next
    }
}

/// Parses a chunk. It reads the version first, so that another release of agac gets a clear error.
fn parse_chunk(json: &[u8]) -> Result<TaskChunk> {
    #[derive(Deserialize)]
    struct ChunkVersion {
        version: String,
    }
    let ChunkVersion { version } =
        serde_json::from_slice(json).context("that is no chunk of agac's")?;
    ensure!(version == VERSION, "it has agac {VERSION}, and the coordinator has {version}");
    serde_json::from_slice(json).context("its build of agac is not the coordinator's")
}

/// Does the tasks of a chunk that no earlier attempt has finished, and reports each result as it
/// comes.
async fn run_chunk(
    plan: &Plan,
    executor: &RemoteExecutor<'_>,
    WorkerChunkJob { chunk, assignment }: WorkerChunkJob,
) {
    let started = Instant::now();
    let results = &assignment.results;
    let finished: HashSet<_> = results.borrow().outputs.iter().map(|(index, _)| *index).collect();
    let tasks = chunk.tasks.iter().enumerate().filter(|(index, _)| !finished.contains(index));
    let mut tasks = tasks.map(|(index, task)| (index, parse_task(plan, task))).peekable();
    let concurrency = match tasks.peek() {
        Some((_, Some((action, RemoteTask::Function(_))))) => action.process_count(),
        _ => chunk.tasks.len().max(1),
    };
    // Once the results fill half of the payload limit, no more tasks start. The remaining tasks go
    // back to the coordinator.
    let output_bytes = Cell::new(results.borrow().output_bytes());
    let is_failing = Cell::new(false);
    let may_start_task = || {
        !assignment.cancel.is_cancelled()
            && !is_failing.get()
            && output_bytes.get() < MAX_PAYLOAD_BYTES / 2
    };
    let started_tasks = stream::iter(tasks).take_while(|_| future::ready(may_start_task()));
    let work = started_tasks.for_each_concurrent(concurrency, async |(index, task)| {
        let output = match task {
            Some((action, task)) => executor.run(action, task, &assignment.cancel).await,
            None => Some(RemoteOutput::unavailable("its build of agac is not the coordinator's")),
        };
        let Some(output) = output else { return };
        if matches!(output, RemoteOutput::Unavailable(_)) {
            is_failing.set(true);
        }
        let output = encode_output(&output, output_bytes.get(), chunk.tasks.len());
        output_bytes.set(output_bytes.get() + output.get().len());
        results.send_modify(|results| {
            results.outputs.push((index, output));
            results.seconds = started.elapsed().as_secs_f64();
        });
    });
    work.await;
}

/// Parses one task of a chunk. Returns `None` if this build cannot read it or lacks its action.
fn parse_task<'a>(plan: &'a Plan, json: &RawValue) -> Option<(&'a Action, RemoteTask)> {
    let (name, task): (String, RemoteTask) = serde_json::from_str(json.get()).ok()?;
    let action = plan.actions.iter().find(|action| action.name == name)?;
    Some((action, task))
}

/// Serializes a task's output, or a marker if the output does not fit in the chunk's payload.
/// `used_bytes` is the size of the outputs that are already in the payload.
fn encode_output(output: &RemoteOutput, used_bytes: usize, task_count: usize) -> Box<RawValue> {
    let Ok(encoded) = to_raw_value(output) else { return Box::default() };
    let size = encoded.get().len();
    let marker = if size > MAX_PAYLOAD_BYTES {
        RemoteOutput::TooLarge
    } else if size + used_bytes > MAX_PAYLOAD_BYTES && task_count > 1 {
        RemoteOutput::ChunkFull
    } else {
        return encoded;
    };
    to_raw_value(&marker).unwrap_or_default()
}
