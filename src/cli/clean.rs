//! `agac clean`

use std::fs;
use std::io::{self, BufRead};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use indicatif::HumanBytes;
use jiff::{SignedDuration, Timestamp};
use walkdir::WalkDir;

use super::tell;
use super::workflow::{self, Agent, Stored};
use crate::config::{self, Workflow};
use crate::diagnostic::Findings;
use crate::engine::Limits;
use crate::output::Report;
use crate::output::format::{self, count};
use crate::record::Graph;
use crate::runner::Extent;
use crate::store::{Held, Location, Spared, Store};

/// Input files that are named before deleting. Further ones are counted.
const MOST_NAMED: usize = 200;

/// Delete a workflow's output, the stale part of its store, or everything
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agac clean -a my_workflow --target
  agac clean -a my_workflow --prune --keep-days 30 --force

With no option, it deletes only agent_io/source/, which Agent Actions leaves behind.")]
pub(super) struct Args {
    #[command(flatten)]
    workflow: Agent,
    /// Delete target/; the next run writes it again, with no model call
    #[arg(long)]
    target: bool,
    /// Delete stored rows, results and calls that no current record rests on
    #[arg(long, conflicts_with = "all")]
    prune: bool,
    /// With --prune, keep the calls of the last N days
    #[arg(long, value_name = "N", requires = "prune")]
    keep_days: Option<u16>,
    /// Delete target/, the store and THE INPUT FILES in staging/
    #[arg(long)]
    all: bool,
    /// Do not ask first
    #[arg(short, long)]
    force: bool,
    /// Say what would be deleted, and stop
    #[arg(long)]
    dry_run: bool,
}

pub(super) fn run(args: Args) -> Result<ExitCode> {
    let project = workflow::project()?;
    let home = workflow::home(&project, &args.workflow.name)?;
    let location = Location::new(&home.io_dir, &home.name);
    // Cleaning works while the workflow's files are broken, so their faults are not shown.
    let loaded = config::load(&project, &home.name, None, &mut Findings::default());
    let mut doomed = Doomed::find(&args, loaded.as_ref(), &home.io_dir);
    if args.prune && location.exists() {
        return prune(&args, loaded.as_ref(), &location, doomed);
    }
    let _held = location.hold()?;
    if args.all {
        doomed.add_store(&location);
        doomed.add_input(&home.io_dir.join("staging"))?;
    }
    if agreed(&args, &doomed.lines)? {
        doomed.delete()?;
        tell("Deleted.\n");
    }
    Ok(ExitCode::SUCCESS)
}

fn prune(
    args: &Args,
    workflow: Option<&Workflow>,
    location: &Location,
    mut doomed: Doomed,
) -> Result<ExitCode> {
    let before = location.bytes();
    let store = Store::claim(location)?;
    let (graph, limits): (Graph, Limits) = (store.get()?, store.get()?);
    // After a trial on a few rows, the rest of the input only seems to have gone.
    let mut actions = workflow.iter().flat_map(|workflow| &workflow.actions);
    let absent_rows = limits.records.or(limits.files).is_some()
        || store.get::<Extent>()?.is_limited()
        || actions
            .any(|it| it.dependencies.is_empty() && it.record_limit.or(it.file_limit).is_some());
    let hours = args.keep_days.map(|days| SignedDuration::from_hours(i64::from(days) * 24));
    let since = hours.map(|hours| Timestamp::now() - hours);
    let pruning = store.prune(&graph, &Spared { absent_rows, since })?;
    if absent_rows || pruning.unfinished {
        let why = if absent_rows { "had a record or file limit" } else { "is unfinished" };
        tell(format_args!("The last run {why}, so any rows that it left out are kept.\n"));
    }
    if pruning.removed != Held::default() {
        doomed.lines.push(format!("from the store: {}, no longer in use", pruning.removed));
    }
    if agreed(args, &doomed.lines)? {
        doomed.delete()?;
        pruning.commit()?;
        let (before, after) = (HumanBytes(before), HumanBytes(location.bytes()));
        tell(format_args!("Deleted. The store went from {before} to {after}.\n"));
    }
    Ok(ExitCode::SUCCESS)
}

/// Shows what would go, and asks. The answer may come from a pipe.
fn agreed(args: &Args, lines: &[String]) -> Result<bool> {
    if lines.is_empty() {
        let chose = args.target || args.prune || args.all;
        let hint = if chose { "" } else { " Choose what to with --target, --prune or --all." };
        tell(format_args!("There is nothing to delete.{hint}\n"));
        return Ok(false);
    }
    tell(if args.dry_run { "This would delete:\n" } else { "This deletes:\n" });
    lines.iter().for_each(|line| tell(format_args!("  {line}\n")));
    if args.dry_run || args.force {
        return Ok(!args.dry_run);
    }
    tell("Go on? [y/N] ");
    let mut answer = String::new();
    if io::stdin().lock().read_line(&mut answer)? == 0 {
        tell("\n");
        bail!("there was no answer, so nothing was deleted\nhint: add --force in a script");
    }
    ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nothing was deleted");
    Ok(true)
}

/// What will be deleted, in order, and how that is put to the user.
#[derive(Default)]
struct Doomed {
    paths: Vec<PathBuf>,
    /// Removed last, and only if they are empty by then.
    emptied: Vec<PathBuf>,
    lines: Vec<String>,
}

impl Doomed {
    fn find(args: &Args, loaded: Option<&Workflow>, io_dir: &Path) -> Self {
        let input = loaded.and_then(|workflow| workflow.source.folder.canonicalize().ok());
        let mut doomed = Self::default();
        for (name, wanted) in [("source", true), ("target", args.target || args.all)] {
            let folder = io_dir.join(name);
            if !wanted || folder.symlink_metadata().is_err() {
                continue;
            }
            let (shown, real) = (format::path(&folder), folder.canonicalize().ok());
            if input.as_ref().zip(real).is_some_and(|(input, real)| input.starts_with(real)) {
                tell(format_args!("{shown}/ is kept: `data_source` reads the input there.\n"));
            } else if folder.is_symlink() {
                doomed.add_link(folder);
            } else {
                let entries = WalkDir::new(&folder).into_iter().flatten();
                let files = entries.filter(|entry| !entry.file_type().is_dir()).count();
                doomed.lines.push(format!("{shown}/, with {}", count(files as u64, "file")));
                doomed.paths.push(folder);
            }
        }
        doomed
    }

    fn add_link(&mut self, link: PathBuf) {
        self.lines.push(format!("the link {}, but not what it leads to", format::path(&link)));
        self.paths.push(link);
    }

    fn add_store(&mut self, location: &Location) {
        if !location.exists() {
            return;
        }
        // A damaged store can be deleted too.
        let contents = Stored::at(location).and_then(|Stored { store, graph }| {
            let parked = Report::of(&store, &graph)?.sum(|tally| tally.deferred);
            let answers = count(store.held()?.calls, "model call");
            Ok(match parked {
                0 => format!(", with {answers}"),
                _ => format!(", with {answers} and {} in open batches", count(parked, "record")),
            })
        });
        let file = format::path(location.file());
        self.lines.push(format!("the store {file}{}", contents.unwrap_or_default()));
        self.paths.extend(location.files());
    }

    /// Only the files that are found now are deleted, not any that arrive while the user decides.
    fn add_input(&mut self, staging: &Path) -> Result<()> {
        if staging.is_symlink() {
            self.add_link(staging.to_owned());
        }
        if staging.is_symlink() || !staging.is_dir() {
            return Ok(());
        }
        let mut files = Vec::new();
        for entry in WalkDir::new(staging).min_depth(1).contents_first(true).sort_by_file_name() {
            let entry = entry.with_context(|| format!("cannot list {}", format::path(staging)))?;
            let list = if entry.file_type().is_dir() { &mut self.emptied } else { &mut files };
            list.push(entry.into_path());
        }
        let named = files.iter().take(MOST_NAMED);
        self.lines.extend(named.map(|file| format!("the input {}", format::path(file))));
        if files.len() > MOST_NAMED {
            self.lines.push(count((files.len() - MOST_NAMED) as u64, "more input file"));
        }
        self.paths.extend(files);
        Ok(())
    }

    fn delete(&self) -> Result<()> {
        for path in &self.paths {
            // On a link to a folder, this removes the link alone.
            let removed =
                if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
            if removed.as_ref().is_err_and(|error| error.kind() != io::ErrorKind::NotFound) {
                removed.with_context(|| format!("cannot delete {}", format::path(path)))?;
            }
        }
        for folder in &self.emptied {
            let _ = fs::remove_dir(folder);
        }
        Ok(())
    }
}
