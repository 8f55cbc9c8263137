//! `agac worker`, and the flags that make `run` and `retry` coordinate workers.

use crate::cli::session::Session;
use agac_engine::api::resolve_user_code;
use std::collections::HashSet;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;

use super::args::UserCodeArgs;
use super::interrupt;
use super::print::print_stderr;
use agac_base::text::escape_controls;
use agac_engine::distributed::TemporalAddress;
use agac_engine::event::{Event, EventSink};
use agac_engine::runner::RemoteWorkerOptions;
use agac_engine::runner::worker::RemoteWorker;
use agac_workflow::plan::{Plan, QUEUE_NAME_HINT, is_valid_queue_name};

const DEFAULT_QUEUE: &str = "agac";

#[derive(clap::Args)]
#[group(id = "coordinating")]
pub(super) struct TemporalArgs {
    /// Have the machines that run `agac worker` do the work, through this Temporal server
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_server, conflicts_with = "sandbox")]
    temporal: Option<String>,
    /// Temporal's namespace [default: TEMPORAL_NAMESPACE, or `default`]
    #[arg(long, value_name = "NAME", requires = "temporal")]
    namespace: Option<String>,
    /// The queue of the actions that name none
    #[arg(long, value_name = "NAME", default_value = DEFAULT_QUEUE, value_parser = parse_queue, requires = "temporal")]
    task_queue: String,
}

/// Do work for `agac run --temporal`, in a checkout of its project
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  agac worker --temporal 127.0.0.1:7233 --task-queue gpu

TLS and API keys are read from TEMPORAL_* and temporal.toml, as by Temporal's own tools.")]
pub(super) struct WorkerArgs {
    /// The Temporal server
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_server)]
    temporal: String,
    /// Temporal's namespace [default: TEMPORAL_NAMESPACE, or `default`]
    #[arg(long, value_name = "NAME")]
    namespace: Option<String>,
    /// A queue to serve; repeatable
    #[arg(long, value_name = "NAME", default_value = DEFAULT_QUEUE, value_parser = parse_queue)]
    task_queue: Vec<String>,
    #[command(flatten)]
    tools: UserCodeArgs,
}

fn parse_server(text: &str) -> Result<String, &'static str> {
    let is_host = |host: &str| !host.is_empty() && !host.contains(['/', '@', ' ']);
    let fits = text
        .trim()
        .rsplit_once(':')
        .is_some_and(|(host, port)| is_host(host) && port.parse::<u16>().is_ok());
    fits.then(|| text.trim().into()).ok_or("write a host and a port, such as 127.0.0.1:7233")
}

fn parse_queue(text: &str) -> Result<String, &'static str> {
    is_valid_queue_name(text).then(|| text.into()).ok_or(QUEUE_NAME_HINT)
}

impl TemporalArgs {
    /// The vendors' keys are then the workers' business.
    pub(super) fn is_enabled(&self) -> bool {
        self.temporal.is_some()
    }

    pub(super) fn remote_worker_options(
        &self,
        plans: &[Arc<Plan>],
    ) -> Result<Option<RemoteWorkerOptions>> {
        let Some(server) = self.temporal.clone() else { return Ok(None) };
        for plan in plans {
            // Batches are submitted from here.
            let models = plan.actions.iter().flat_map(|action| action.models());
            models.filter(|model| model.is_batched()).try_for_each(|it| it.check_environment())?;
        }
        let (namespace, queue) = (self.namespace.clone(), self.task_queue.clone());
        let mut flags = format!(" --temporal {server}");
        flags.extend(namespace.as_ref().map(|name| format!(" --namespace {name}")));
        flags.extend((queue != DEFAULT_QUEUE).then(|| format!(" --task-queue {queue}")));
        Ok(Some(RemoteWorkerOptions {
            address: TemporalAddress { server, namespace },
            default_queue: queue,
            flags,
        }))
    }
}

pub(super) fn run_worker(mut args: WorkerArgs, session: &Session) -> Result<ExitCode> {
    let api = session.api()?;
    let quiet = session.is_quiet;
    let project = api.project()?;
    let user_code = resolve_user_code(&project, args.tools.user_code.as_deref())?;
    let warned = Mutex::new(HashSet::new());
    let events: EventSink = Arc::new(move |event| match event {
        Event::Warning(text)
            if warned.lock().unwrap_or_else(PoisonError::into_inner).insert(text.clone()) =>
        {
            print_stderr(format_args!("warning: {}\n", escape_controls(&text)));
        }
        Event::Note(text) | Event::FunctionOutput(text) if !quiet => {
            print_stderr(format_args!("{}\n", escape_controls(&text)))
        }
        _ => {}
    });
    args.task_queue.sort();
    args.task_queue.dedup();
    let address = TemporalAddress { server: args.temporal, namespace: args.namespace };
    let leaving = interrupt::listen(events.clone())?;
    let worker = RemoteWorker { context: api.context().clone(), user_code, events };
    worker.serve(&address, &args.task_queue, leaving).map(|()| ExitCode::SUCCESS)
}
