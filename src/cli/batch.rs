//! `agac batch`

use agac_engine::api::ProjectApi;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use super::print::print;
use super::print::print_error;
use super::print::print_json;
use super::print::print_stderr;
use agac_base::error::UserError;
use agac_base::text::escape_controls;
use agac_engine::actions::RunStop;
use agac_engine::event::{Event, EventSink};
use agac_engine::output::format::{pluralize, table};
use agac_engine::runner::{BatchError, BatchRunner, RunStatus};
use agac_llm::batch::{Batch, BatchState};
use agac_store::sqlite::{Store, StoreLocation};
use agac_workflow::compile::{self, CompileOptions};
use agac_workflow::config::Project;

/// Look at, download or cancel the batches that vendors are working on
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac batch status -a my_workflow")]
pub(super) struct BatchArgs {
    #[command(subcommand)]
    command: BatchCommand,
}

#[derive(clap::Subcommand)]
enum BatchCommand {
    /// List the batches, and ask the vendors how far the open ones are
    #[command(after_help = "Example:\n  agac batch status -a my_workflow")]
    Status {
        #[command(flatten)]
        choice: BatchFilterArgs,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Store the results of finished batches, and run nothing
    #[command(after_help = "Example:\n  agac batch retrieve -a my_workflow")]
    Retrieve(BatchFilterArgs),
    /// Ask the vendors to stop; the next run collects what they have answered
    #[command(after_help = "Example:\n  agac batch cancel -a my_workflow")]
    Cancel(BatchFilterArgs),
}

#[derive(clap::Args)]
struct BatchFilterArgs {
    /// The workflow [default: all of the project's]
    #[arg(short = 'a', long = "agent", value_name = "WORKFLOW")]
    #[arg(visible_short_alias = 'w', visible_alias = "workflow")]
    workflow: Option<String>,
    /// Only this action's batches
    #[arg(short = 'A', long)]
    action: Option<String>,
    /// Only the batch with this id
    #[arg(long, value_name = "ID")]
    batch_id: Option<String>,
}

impl BatchFilterArgs {
    fn matching_batches(&self, store: &Store) -> Result<Vec<Batch>> {
        let mut batches = store.batches()?;
        batches.retain(|batch| {
            self.action.as_ref().is_none_or(|action| *action == batch.action)
                && self.batch_id.as_ref().is_none_or(|id| id == batch.name())
        });
        Ok(batches)
    }

    /// The workflows that have such batches, each with whether any of them is open.
    fn matching_workflows(
        &self,
        api: &ProjectApi,
        project: &Project,
    ) -> Result<Vec<(String, StoreLocation, bool)>> {
        let homes = match &self.workflow {
            Some(name) => vec![api.find_results_dir(project, name)?],
            None => project.workflows().to_vec(),
        };
        let mut found = Vec::new();
        for home in homes {
            let location = StoreLocation::new(&home.io_dir, &home.name);
            let batches = location
                .exists()
                .then(|| self.matching_batches(&Store::open_for_reading(&location)?));
            if let Some(batches) = batches.transpose()?.filter(|batches| !batches.is_empty()) {
                found.push((home.name, location, batches.iter().any(|it| it.state.is_open())));
            }
        }
        match self.batch_id.as_ref().or(self.action.as_ref()).filter(|_| found.is_empty()) {
            Some(name) => {
                bail!(
                    UserError::not_found(format!("no batch is stored for `{name}`"))
                        .with_hint("`agac batch status` lists them")
                )
            }
            None => Ok(found),
        }
    }
}

pub(super) fn run(args: BatchArgs, api: &ProjectApi) -> Result<ExitCode> {
    let (BatchCommand::Status { choice, .. }
    | BatchCommand::Retrieve(choice)
    | BatchCommand::Cancel(choice)) = &args.command;
    let project = api.project()?;
    let mut workflows = choice.matching_workflows(api, &project)?;
    if !matches!(args.command, BatchCommand::Status { .. }) {
        workflows.retain(|(.., open)| *open);
        if workflows.is_empty() {
            print_stderr("No such batch is open.\n");
        } else if workflows.len() > 1 && matches!(args.command, BatchCommand::Cancel(_)) {
            bail!(
                UserError::conflict("several workflows have open batches")
                    .with_hint("name one with `-a`")
            );
        }
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut errands =
        BatchOperations { runtime, status_rows: Vec::new(), has_failed: false, is_waiting: false };
    for (name, location, _) in workflows {
        let plan = compile::compile(&project, &name, &CompileOptions::default()).plan;
        let writes = matches!(args.command, BatchCommand::Retrieve(_));
        let store = if writes {
            Store::open_for_writing(&location)
        } else {
            Store::open_for_reading(&location)
        }?;
        let invocation = if writes { store.begin_invocation("batch retrieve")? } else { 0 };
        let stop = CancellationToken::new();
        let mut courier =
            BatchRunner::new(plan.as_deref(), &store, invocation, stderr_event_sink(), stop);
        for batch in choice.matching_batches(&store)? {
            match args.command {
                BatchCommand::Status { .. } => errands.add_status_row(&courier, &name, &batch),
                _ if !batch.state.is_open() => {}
                BatchCommand::Retrieve(_) => errands.retrieve(&mut courier, batch),
                BatchCommand::Cancel(_) => errands.cancel(&courier, &name, &batch),
            }
        }
        if writes {
            store.end_invocation(invocation, errands.run_status().name())?;
            if courier.spent.calls > 0 {
                let (answers, cost) =
                    (pluralize(courier.spent.calls, "answer"), courier.spent.cost_text());
                let name = escape_controls(&name);
                print_stderr(format_args!(
                    "Stored {answers} (cost: {cost}). `agac run -a {name}` goes on from here.\n"
                ));
            }
        }
    }
    match args.command {
        BatchCommand::Status { json: true, .. } => drop(print_json(&errands.status_rows)?),
        BatchCommand::Status { .. } if errands.status_rows.is_empty() => {
            print_stderr("No batch has been submitted.\n")
        }
        BatchCommand::Status { .. } => drop(print(errands.status_table())?),
        _ => {}
    }
    Ok(super::foreground::exit_code(errands.run_status(), api.context().environment()))
}

fn stderr_event_sink() -> EventSink {
    Arc::new(|event| {
        if let Event::Note(text) | Event::Warning(text) = event {
            print_stderr(format_args!("{}\n", escape_controls(&text)));
        }
    })
}

/// One batch's trouble does not keep the others from being seen to.
struct BatchOperations {
    runtime: Runtime,
    status_rows: Vec<Value>,
    has_failed: bool,
    is_waiting: bool,
}

impl BatchOperations {
    fn add_status_row(&mut self, courier: &BatchRunner, workflow: &str, batch: &Batch) {
        let asked = (batch.state == BatchState::Submitted)
            .then(|| self.runtime.block_on(courier.fetch_status(batch)));
        let job = asked.and_then(|job| self.ok_or_report("ask about", batch, job));
        let state = match &job {
            Some(job) if job.final_status.is_some() => "ready",
            _ => batch.state.name(),
        };
        self.status_rows.push(json!({
            "workflow": workflow,
            "action": batch.action,
            "batch_id": batch.name(),
            "vendor": batch.account.vendor,
            "model": batch.account.model,
            "submitted_at": batch.sent_time().strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
            "state": state,
            "vendor_status": job.as_ref().map(|job| &job.status).or(batch.status.as_ref()),
            "requests": batch.request_count,
            "answered": job.as_ref().map_or(batch.answered_count, |job| job.succeeded),
        }));
    }

    fn retrieve(&mut self, courier: &mut BatchRunner, mut batch: Batch) {
        let before = batch.status.clone();
        let result = self.runtime.block_on(courier.retrieve_batch(&mut batch));
        if self.ok_or_report("collect", &batch, result).is_some() && batch.state.is_open() {
            self.is_waiting = true;
            if before == batch.status {
                print_stderr(escape_controls(&format!(
                    "Batch {} of {} is not finished\n",
                    batch.name(),
                    batch.action
                )));
            }
        }
    }

    fn cancel(&mut self, courier: &BatchRunner, workflow: &str, batch: &Batch) {
        let result = self.runtime.block_on(courier.cancel(batch));
        if self.ok_or_report("cancel", batch, result).is_some() {
            print_stderr(escape_controls(&format!(
                "Cancelling batch {} of {}. `agac run -a {workflow}` collects what it has answered.\n",
                batch.name(),
                batch.action
            )));
        }
    }

    fn ok_or_report<T>(
        &mut self,
        verb: &str,
        batch: &Batch,
        result: Result<T, BatchError>,
    ) -> Option<T> {
        let reason = match result {
            Ok(value) => return Some(value),
            Err(BatchError::Transient(reason)) => reason,
            Err(BatchError::Stop(RunStop::Vendor(halt))) => UserError::from(halt).to_string(),
            Err(BatchError::Stop(RunStop::Fatal(error))) => format!("{error:#}"),
            Err(BatchError::Stop(RunStop::Cancelled)) => "interrupted".into(),
        };
        print_error(&format!("cannot {verb} batch {}: {reason}", batch.name()));
        self.has_failed = true;
        None
    }

    fn run_status(&self) -> RunStatus {
        match (self.has_failed, self.is_waiting) {
            (true, _) => RunStatus::Failed,
            (_, true) => RunStatus::Waiting,
            _ => RunStatus::Done,
        }
    }

    fn status_table(&self) -> String {
        let header = [
            "workflow",
            "action",
            "batch_id",
            "submitted_at",
            "state",
            "vendor_status",
            "requests",
            "answered",
        ];
        let cell = |value: &Value| match value {
            Value::String(text) => text.clone(),
            Value::Null => "-".into(),
            other => other.to_string(),
        };
        let rows = self.status_rows.iter().map(|line| header.map(|key| cell(&line[key])).into());
        table(&header, &rows.collect::<Vec<_>>())
    }
}
