//! `agac worker`: does the chunks of any workflow of its checkout, for any coordinator.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, future, stream};
use serde::Deserialize;
use serde_json::value::to_raw_value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;

use crate::actions::RemoteExecutor;
use crate::context::ProjectContext;
use crate::distributed::{
    ChunkAssignment, MAX_PAYLOAD_BYTES, RemoteOutput, RemoteTask, TaskChunk, TemporalAddress,
    TemporalClient, VERSION, WorkerRegistration, WorkflowManifest, function_queue, identity,
};
use crate::event::{Event, EventSink};
use agac_workflow::compile::{self, CompileOptions};
use agac_workflow::plan::Plan;

/// One chunk of Python work is being done while the next is at hand.
const MAX_FUNCTION_CHUNKS: usize = 2;
/// The other errands mostly wait, and the coordinator's slots bound them.
const MAX_OTHER_CHUNKS: usize = 4096;
/// After this long without work, a workflow's processes and models are let go.
const IDLE_TIMEOUT: Duration = Duration::from_secs(600);

pub struct RemoteWorker {
    pub context: ProjectContext,
    pub user_code: Option<PathBuf>,
    pub events: EventSink,
}

struct WorkerChunkJob {
    chunk: TaskChunk,
    assignment: ChunkAssignment,
}

impl RemoteWorker {
    /// Returns once `leaving` is cancelled and the errands that have begun are reported.
    pub fn serve(
        &self,
        address: &TemporalAddress,
        queues: &[String],
        leaving: CancellationToken,
    ) -> Result<()> {
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build();
        let (polling, working) = (runtime()?, runtime()?);
        let link =
            polling.block_on(TemporalClient::connect(address, self.context.environment()))?;
        let own = &format!("agac-worker/{:032x}", fastrand::u128(..));
        let each = |queue: &String| {
            [(queue.clone(), MAX_OTHER_CHUNKS), (function_queue(queue), MAX_FUNCTION_CHUNKS)]
        };
        let (assignments, taken) = unbounded_channel();
        let post = WorkerRegistration {
            name: identity(),
            queues: queues.iter().flat_map(each).chain([(own.clone(), MAX_OTHER_CHUNKS)]).collect(),
            assignments,
        };
        let (name, queues) = (&post.name, queues.join(", "));
        self.print_note(format!(
            "Worker {name} is serving {queues} at {}. Ctrl-C stops it.",
            address.server
        ));
        let over = &CancellationToken::new();
        // Heartbeats have a thread of their own, so that no errand can hold them up.
        std::thread::scope(|scope| {
            scope.spawn(move || working.block_on(self.route_assignments(taken, own, over)));
            let _over = over.drop_guard_ref();
            polling.block_on(link.serve(post, leaving))
        })
    }

    fn print_note(&self, text: String) {
        (self.events)(Event::Note(text));
    }

    /// Gives each workflow a bench of its own.
    async fn route_assignments(
        &self,
        mut taken: UnboundedReceiver<ChunkAssignment>,
        own: &str,
        over: &CancellationToken,
    ) {
        let mut queues: HashMap<String, UnboundedSender<WorkerChunkJob>> = HashMap::new();
        let mut benches = FuturesUnordered::new();
        loop {
            let assignment = tokio::select! {
                Some(assignment) = taken.recv() => assignment,
                Some(()) = benches.next() => continue,
                () = over.cancelled() => break,
            };
            match parse_chunk(&assignment.chunk) {
                Err(error) => self.reject_assignment(&assignment, &error),
                // It only asks whether a worker is there.
                Ok(chunk) if chunk.tasks.is_empty() => {}
                Ok(chunk) => {
                    let queue = queues.entry(chunk.workflow.clone()).or_insert_with(|| {
                        let (queue, jobs) = unbounded_channel();
                        benches.push(self.serve_workflow(jobs, own));
                        queue
                    });
                    // A bench lives as long as its queue.
                    let _ = queue.send(WorkerChunkJob { chunk, assignment });
                }
            }
        }
        drop(queues);
        benches.count().await;
    }

    fn reject_assignment(&self, assignment: &ChunkAssignment, error: &anyhow::Error) {
        (self.events)(Event::Warning(format!("refusing work: {error:#}")));
        assignment.results.send_modify(|harvest| harvest.refusal = Some(format!("{error:#}")));
    }

    /// Each run gets new processes, as on one machine: what they have read may have changed. Runs
    /// that overlap share the later one's.
    async fn serve_workflow(&self, mut jobs: UnboundedReceiver<WorkerChunkJob>, own: &str) {
        let (mut next, mut sessions) = (None, HashMap::new());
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
            match RemoteExecutor::new(&self.context, &plan, own, &self.events) {
                Err(error) => self.reject_assignment(&job.assignment, &error),
                Ok(hand) => {
                    self.print_note(format!("Working on {}", plan.name));
                    next = self.run_jobs((&plan, &hand), &sessions, job, &mut jobs).await;
                    hand.close().await;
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

    /// The workflow as its files are now, if that is the coordinator's.
    async fn load_plan(
        &self,
        TaskChunk { workflow, manifest, .. }: &TaskChunk,
    ) -> Result<Arc<Plan>> {
        let (project, name) = (self.context.project(), workflow.clone());
        let options = CompileOptions {
            user_code: self.user_code.clone(),
            is_distributed: true,
            ..CompileOptions::default()
        };
        let compiled =
            tokio::task::spawn_blocking(move || compile::compile(&project, &name, &options))
                .await?;
        let Some(plan) = compiled.plan else {
            bail!(
                "`{workflow}` does not pass its checks there\n{}",
                compiled.findings.render(false).trim()
            );
        };
        if let Some(differences) = WorkflowManifest::from_plan(&plan).differences(manifest) {
            bail!(differences);
        }
        Ok(plan)
    }

    /// Goes on until it is idle, or has a job of a run that is not among `sessions`.
    async fn run_jobs(
        &self,
        (plan, hand): (&Plan, &RemoteExecutor<'_>),
        sessions: &HashMap<String, WorkflowManifest>,
        first: WorkerChunkJob,
        jobs: &mut UnboundedReceiver<WorkerChunkJob>,
    ) -> Option<(WorkerChunkJob, Arc<Plan>)> {
        let mut running = FuturesUnordered::from_iter([run_chunk(plan, hand, first)]);
        let next = loop {
            let job = tokio::select! {
                job = jobs.recv() => job,
                Some(()) = running.next() => continue,
                () = tokio::time::sleep(IDLE_TIMEOUT), if running.is_empty() => None,
            };
            let Some(job) = job else { break None };
            if sessions.contains_key(&job.chunk.session) {
                running.push(run_chunk(plan, hand, job));
            } else if let Some(plan) = self.load_plan_or_reject(&job).await {
                break Some((job, plan));
            }
        };
        running.count().await;
        next
    }
}

fn parse_chunk(bytes: &[u8]) -> Result<TaskChunk> {
    #[derive(Deserialize)]
    struct Head {
        version: String,
    }
    let Head { version } = serde_json::from_slice(bytes).context("that is no chunk of agac's")?;
    ensure!(version == VERSION, "it has agac {VERSION}, and the coordinator has {version}");
    serde_json::from_slice(bytes).context("its build of agac is not the coordinator's")
}

/// Does the errands that no earlier attempt has finished.
async fn run_chunk(
    plan: &Plan,
    hand: &RemoteExecutor<'_>,
    WorkerChunkJob { chunk, assignment }: WorkerChunkJob,
) {
    let (started, harvest) = (Instant::now(), &assignment.results);
    let finished: HashSet<_> = harvest.borrow().outputs.iter().map(|(index, _)| *index).collect();
    let errands = chunk.tasks.iter().enumerate().filter(|(index, _)| !finished.contains(index));
    let errands = errands.map(|(index, errand)| {
        let errand = serde_json::from_str::<(String, RemoteTask)>(errand.get()).ok();
        (
            index,
            errand.and_then(|(name, it)| {
                Some((plan.actions.iter().find(|action| action.name == name)?, it))
            }),
        )
    });
    let mut errands = errands.peekable();
    let width = match errands.peek() {
        Some((_, Some((action, RemoteTask::Function(_))))) => action.process_count(),
        _ => chunk.tasks.len().max(1),
    };
    // What is left when the results fill half of the payload goes back to the coordinator.
    let (bytes, is_failing) = (Cell::new(harvest.borrow().output_bytes()), Cell::new(false));
    let goes_on = || {
        !assignment.cancel.is_cancelled()
            && !is_failing.get()
            && bytes.get() < MAX_PAYLOAD_BYTES / 2
    };
    let begun = stream::iter(errands).take_while(|_| future::ready(goes_on()));
    let work = begun.for_each_concurrent(width, async |(index, errand)| {
        let done = match errand {
            Some((action, errand)) => hand.run(action, errand, &assignment.cancel).await,
            None => Some(RemoteOutput::unavailable("its build of agac is not the coordinator's")),
        };
        let Some(done) = done else { return };
        if matches!(done, RemoteOutput::Unavailable(_)) {
            is_failing.set(true);
        }
        let done = to_raw_value(&done).and_then(|done| match done.get().len() {
            size if size > MAX_PAYLOAD_BYTES => to_raw_value(&RemoteOutput::TooLarge),
            size if size + bytes.get() > MAX_PAYLOAD_BYTES && chunk.tasks.len() > 1 => {
                to_raw_value(&RemoteOutput::ChunkFull)
            }
            _ => Ok(done),
        });
        let done = done.unwrap_or_default();
        bytes.set(bytes.get() + done.get().len());
        harvest.send_modify(|harvest| {
            harvest.outputs.push((index, done));
            harvest.seconds = started.elapsed().as_secs_f64();
        });
    });
    work.await;
}
