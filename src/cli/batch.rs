//! `agac batch`

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

use super::{complain, print, print_json, tell, workflow};
use crate::actions::Stop;
use crate::compile::{self, Options};
use crate::config::Project;
use crate::error::UserError;
use crate::event::{Event, Events};
use crate::output::format::{count, table};
use crate::runner::{Courier, Ending, Snag};
use crate::store::{Location, Store};
use crate::text::printable;
use crate::vendors::batch::{Batch, State};

/// Look at, download or cancel the batches that vendors are working on
#[derive(clap::Args)]
#[command(after_help = "Example:\n  agac batch status -a my_workflow")]
pub(super) struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List the batches, and ask the vendors how far the open ones are
    #[command(after_help = "Example:\n  agac batch status -a my_workflow")]
    Status {
        #[command(flatten)]
        choice: Choice,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Store the results of finished batches, and run nothing
    #[command(after_help = "Example:\n  agac batch retrieve -a my_workflow")]
    Retrieve(Choice),
    /// Ask the vendors to stop; the next run collects what they have answered
    #[command(after_help = "Example:\n  agac batch cancel -a my_workflow")]
    Cancel(Choice),
}

#[derive(clap::Args)]
struct Choice {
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

impl Choice {
    fn batches(&self, store: &Store) -> Result<Vec<Batch>> {
        let mut batches = store.batches()?;
        batches.retain(|batch| {
            self.action.as_ref().is_none_or(|action| *action == batch.action)
                && self.batch_id.as_ref().is_none_or(|id| id == batch.name())
        });
        Ok(batches)
    }

    /// The workflows that have such batches, each with whether any of them is open.
    fn workflows(&self, project: &Project) -> Result<Vec<(String, Location, bool)>> {
        let homes = match &self.workflow {
            Some(name) => vec![workflow::home(project, name)?],
            None => project.workflows().to_vec(),
        };
        let mut found = Vec::new();
        for home in homes {
            let location = Location::new(&home.io_dir, &home.name);
            let batches = location.exists().then(|| self.batches(&Store::read(&location)?));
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

pub(super) fn run(args: Args) -> Result<ExitCode> {
    let (Command::Status { choice, .. } | Command::Retrieve(choice) | Command::Cancel(choice)) =
        &args.command;
    let project = workflow::project()?;
    let mut workflows = choice.workflows(&project)?;
    if !matches!(args.command, Command::Status { .. }) {
        workflows.retain(|(.., open)| *open);
        if workflows.is_empty() {
            tell("No such batch is open.\n");
        } else if workflows.len() > 1 && matches!(args.command, Command::Cancel(_)) {
            bail!(
                UserError::conflict("several workflows have open batches")
                    .with_hint("name one with `-a`")
            );
        }
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut errands = Errands { runtime, lines: Vec::new(), failed: false, waiting: false };
    for (name, location, _) in workflows {
        let plan = compile::compile(&project, &name, &Options::default()).plan;
        let writes = matches!(args.command, Command::Retrieve(_));
        let store = if writes { Store::claim(&location) } else { Store::read(&location) }?;
        let invocation = if writes { store.begin_invocation("batch retrieve")? } else { 0 };
        let stop = CancellationToken::new();
        let mut courier = Courier::new(plan.as_ref(), &store, invocation, notes(), stop);
        for batch in choice.batches(&store)? {
            match args.command {
                Command::Status { .. } => errands.status(&courier, &name, &batch),
                _ if !batch.state.is_open() => {}
                Command::Retrieve(_) => errands.retrieve(&mut courier, batch),
                Command::Cancel(_) => errands.cancel(&courier, &name, &batch),
            }
        }
        if writes {
            store.end_invocation(invocation, errands.ending().name())?;
            if courier.spent.calls > 0 {
                let (answers, cost) =
                    (count(courier.spent.calls, "answer"), courier.spent.cost_text());
                let name = printable(&name);
                tell(format_args!(
                    "Stored {answers} (cost: {cost}). `agac run -a {name}` goes on from here.\n"
                ));
            }
        }
    }
    match args.command {
        Command::Status { json: true, .. } => drop(print_json(&errands.lines)?),
        Command::Status { .. } if errands.lines.is_empty() => {
            tell("No batch has been submitted.\n")
        }
        Command::Status { .. } => drop(print(errands.table())?),
        _ => {}
    }
    Ok(super::run::exit_code(errands.ending()))
}

fn notes() -> Events {
    Arc::new(|event| {
        if let Event::Note(text) | Event::Warning(text) = event {
            tell(format_args!("{}\n", printable(&text)));
        }
    })
}

/// One batch's trouble does not keep the others from being seen to.
struct Errands {
    runtime: Runtime,
    lines: Vec<Value>,
    failed: bool,
    waiting: bool,
}

impl Errands {
    fn status(&mut self, courier: &Courier, workflow: &str, batch: &Batch) {
        let asked =
            (batch.state == State::Submitted).then(|| self.runtime.block_on(courier.status(batch)));
        let job = asked.and_then(|job| self.report("ask about", batch, job));
        let state = match &job {
            Some(job) if job.end.is_some() => "ready",
            _ => batch.state.name(),
        };
        self.lines.push(json!({
            "workflow": workflow,
            "action": batch.action,
            "batch_id": batch.name(),
            "vendor": batch.account.vendor,
            "model": batch.account.model,
            "submitted_at": batch.sent().strftime("%Y-%m-%dT%H:%M:%SZ").to_string(),
            "state": state,
            "vendor_status": job.as_ref().map(|job| &job.status).or(batch.status.as_ref()),
            "requests": batch.requests,
            "answered": job.as_ref().map_or(batch.answered, |job| job.succeeded),
        }));
    }

    fn retrieve(&mut self, courier: &mut Courier, mut batch: Batch) {
        let before = batch.status.clone();
        let result = self.runtime.block_on(courier.retrieve(&mut batch));
        if self.report("collect", &batch, result).is_some() && batch.state.is_open() {
            self.waiting = true;
            if before == batch.status {
                tell(printable(&format!(
                    "Batch {} of {} is not finished\n",
                    batch.name(),
                    batch.action
                )));
            }
        }
    }

    fn cancel(&mut self, courier: &Courier, workflow: &str, batch: &Batch) {
        let result = self.runtime.block_on(courier.cancel(batch));
        if self.report("cancel", batch, result).is_some() {
            tell(printable(&format!(
                "Cancelling batch {} of {}. `agac run -a {workflow}` collects what it has answered.\n",
                batch.name(),
                batch.action
            )));
        }
    }

    fn report<T>(&mut self, verb: &str, batch: &Batch, result: Result<T, Snag>) -> Option<T> {
        let reason = match result {
            Ok(value) => return Some(value),
            Err(Snag::Trouble(reason)) => reason,
            Err(Snag::Stop(Stop::Vendor(halt))) => UserError::from(halt).to_string(),
            Err(Snag::Stop(Stop::Broken(error))) => format!("{error:#}"),
            Err(Snag::Stop(Stop::Cancelled)) => "interrupted".into(),
        };
        complain(&format!("cannot {verb} batch {}: {reason}", batch.name()));
        self.failed = true;
        None
    }

    fn ending(&self) -> Ending {
        match (self.failed, self.waiting) {
            (true, _) => Ending::Failed,
            (_, true) => Ending::Waiting,
            _ => Ending::Done,
        }
    }

    fn table(&self) -> String {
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
        let rows = self.lines.iter().map(|line| header.map(|key| cell(&line[key])).into());
        table(&header, &rows.collect::<Vec<_>>())
    }
}
