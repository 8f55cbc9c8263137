//! The command line of distributed runs. With `--temporal`, `run` and `retry` queue their tasks on
//! a Temporal server, and `agac worker` on other machines takes them from there and does them.

use std::collections::HashSet;
use std::process::ExitCode;
use std::sync::{Arc, Mutex, PoisonError};

use agac_engine::api::{ApiNotice, resolve_user_code};
use agac_engine::distributed::TemporalAddress;
use agac_engine::event::{Event, EventSink};
use agac_engine::runner::RemoteWorkerOptions;
use agac_engine::runner::worker::RemoteWorker;
use agac_workflow::plan::{Plan, QUEUE_NAME_HINT, is_valid_queue_name};
use anyhow::Result;

use super::args::UserCodeArgs;
use super::interrupt;
use super::print::print_notice;
use super::session::Session;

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
    #[arg(long, value_name = "NAME", default_value = DEFAULT_QUEUE, value_parser = parse_queue)]
    #[arg(requires = "temporal")]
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
    let address = text.trim();
    let is_host = |host: &str| !host.is_empty() && !host.contains(['/', '@', ' ']);
    match address.rsplit_once(':') {
        Some((host, port)) if is_host(host) && port.parse::<u16>().is_ok() => Ok(address.into()),
        _ => Err("write a host and a port, such as 127.0.0.1:7233"),
    }
}

fn parse_queue(text: &str) -> Result<String, &'static str> {
    if is_valid_queue_name(text) { Ok(text.into()) } else { Err(QUEUE_NAME_HINT) }
}

impl TemporalArgs {
    /// Whether workers do the work. If so, they need the vendors' keys, and this process does not.
    pub(super) fn is_enabled(&self) -> bool {
        self.temporal.is_some()
    }

    pub(super) fn remote_worker_options(
        &self,
        plans: &[Arc<Plan>],
    ) -> Result<Option<RemoteWorkerOptions>> {
        let Some(server) = self.temporal.clone() else { return Ok(None) };
        for plan in plans {
            // This process submits batches itself, so it needs the keys of batched models.
            let models = plan.actions.iter().flat_map(|action| action.models());
            for model in models.filter(|model| model.is_batched()) {
                model.check_environment()?;
            }
        }
        let namespace = self.namespace.clone();
        let queue = self.task_queue.clone();
        // The run's summary adds these flags to the commands that it suggests.
        let mut flags = format!(" --temporal {server}");
        if let Some(namespace) = &namespace {
            flags += &format!(" --namespace {namespace}");
        }
        if queue != DEFAULT_QUEUE {
            flags += &format!(" --task-queue {queue}");
        }
        Ok(Some(RemoteWorkerOptions {
            address: TemporalAddress { server, namespace },
            default_queue: queue,
            flags,
        }))
    }
}

pub(super) fn run_worker(mut args: WorkerArgs, session: &Session) -> Result<ExitCode> {
    let api = session.api()?;
    let project = api.project()?;
    let user_code = resolve_user_code(&project, args.tools.user_code.as_deref())?;
    let events = worker_event_sink(session.is_quiet);
    args.task_queue.sort();
    args.task_queue.dedup();
    let address = TemporalAddress { server: args.temporal, namespace: args.namespace };
    let stop = interrupt::listen(events.clone())?;
    let worker = RemoteWorker { context: api.context().clone(), user_code, events };
    worker.serve(&address, &args.task_queue, stop)?;
    Ok(ExitCode::SUCCESS)
}

/// Prints each distinct warning once, and, unless `is_quiet`, also notes and the output of the
/// project's functions.
fn worker_event_sink(is_quiet: bool) -> EventSink {
    let printed_warnings = Mutex::new(HashSet::new());
    Arc::new(move |event| match event {
        Event::Warning(text) => {
            let is_new = printed_warnings
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(text.clone());
            if is_new {
                print_notice(ApiNotice::Warning(text));
            }
        }
        Event::Note(text) | Event::FunctionOutput(text) if !is_quiet => {
            print_notice(ApiNotice::Note(text));
        }
        _ => {}
    })
}
