//! `agac clean`

mod inputs;

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, BufRead};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use indicatif::HumanBytes;
use jiff::{SignedDuration, Timestamp};
use walkdir::WalkDir;

use self::inputs::Inputs;
use super::tell;
use super::workflow::{self, Agent, Stored};
use crate::config::{self, Workflow};
use crate::diagnostic::Findings;
use crate::engine::Limits;
use crate::error::UserError;
use crate::output::format::{self, count};
use crate::output::{Report, target};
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

With no option, it deletes only agent_io/source/, which Agent Actions leaves behind.
Only --all deletes input, and only from staging/.")]
pub(super) struct Args {
    #[command(flatten)]
    workflow: Agent,
    /// Delete the output in target/; the next run writes it again, with no model call
    #[arg(long)]
    target: bool,
    /// Delete stored rows, results and calls that no current record rests on
    #[arg(long, conflicts_with = "all")]
    prune: bool,
    /// With --prune, keep the calls of the last N days
    #[arg(long, value_name = "N", requires = "prune")]
    keep_days: Option<u16>,
    /// Delete the output, the store and THE INPUT FILES in staging/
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
    let inputs = Inputs::of_all(&project);
    let mut doomed = Doomed::default();
    if args.all || !(args.target || args.prune) {
        doomed.add_source(home.io_dir.join("source"), &inputs);
    }
    if args.all || args.target {
        doomed.add_target(home.io_dir.join("target"), &location, &inputs);
    }
    if args.prune && location.exists() {
        // Cleaning works while the workflow's files are broken, so their faults are not shown.
        let loaded = config::load(&project, &home.name, None, &mut Findings::default());
        return prune(&args, loaded.as_ref(), &location, doomed);
    }
    let _held = location.hold()?;
    if args.all {
        doomed.add_store(&location);
        let staging = home.io_dir.join("staging");
        let (own, others): (Vec<_>, Vec<_>) =
            inputs.into_iter().partition(|inputs| inputs.workflow == home.name);
        if !is_read(&staging, &others) && !may_be_read(&staging, &others) {
            doomed.add_input(&staging, &own)?;
        }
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
    let absent_rows = limits.is_set()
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
        bail!(
            UserError::environment("there was no answer, so nothing was deleted")
                .with_hint("add --force in a script")
        );
    }
    ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nothing was deleted");
    Ok(true)
}

/// Whether a workflow reads its input or seed data in the folder. If so, it tells the user.
fn is_read(folder: &Path, inputs: &[Inputs]) -> bool {
    let Some(reader) = inputs.iter().find(|inputs| inputs.overlaps(folder)) else { return false };
    tell_kept(folder, format_args!("`{}` reads its input there", reader.workflow));
    true
}

/// Whether a workflow whose input is unknown might read the folder. If so, it tells the user.
fn may_be_read(folder: &Path, inputs: &[Inputs]) -> bool {
    let broken = inputs.iter().find(|inputs| !inputs.is_complete);
    let Some(broken) = broken.filter(|_| folder.exists()) else { return false };
    let name = &broken.workflow;
    tell_kept(folder, format_args!("`{name}` may read it, and has errors; see `agac validate`"));
    true
}

fn tell_kept(folder: &Path, reason: std::fmt::Arguments) {
    tell(format_args!("{}/ is kept: {reason}.\n", format::path(folder)));
}

/// The files below a folder. A link is not followed, and a folder that is one has none.
fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = WalkDir::new(folder).follow_root_links(false).min_depth(1).into_iter().flatten();
    entries.filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path)
}

/// Whether a file is named as agac names the file of one record.
fn is_record_file(file: &Path) -> bool {
    file.file_name().and_then(target::guid_of).is_some()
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
    /// Agent Actions keeps copies of the input there as JSON. Any other file is the user's.
    fn add_source(&mut self, folder: PathBuf, inputs: &[Inputs]) {
        if is_read(&folder, inputs) || may_be_read(&folder, inputs) {
            return;
        }
        let is_json = |file: &PathBuf| file.extension().is_some_and(|end| end == "json");
        match files_in(&folder).find(|file| !is_json(file)) {
            Some(file) => tell_kept(&folder, format_args!("{} may be input", format::path(&file))),
            None => self.add_folder(folder),
        }
    }

    /// Takes only the files that agac wrote.
    fn add_target(&mut self, folder: PathBuf, location: &Location, inputs: &[Inputs]) {
        if is_read(&folder, inputs) {
            return;
        }
        let broken = inputs.iter().find(|inputs| !inputs.is_complete);
        // Without a readable store, only the files of single records are known as agac's.
        let stored = Stored::at(location).ok().filter(|_| broken.is_none());
        let written = stored.and_then(|stored| target::whole_files(&folder, &stored.store).ok());
        let written = written.unwrap_or_default();
        let (ours, others): (Vec<_>, Vec<_>) = files_in(&folder).partition(|file| {
            is_record_file(file) || written.contains(file) || *file == target::partial(file)
        });
        if others.is_empty() {
            return self.add_folder(folder);
        }
        let shown = format::path(&folder);
        let kept = count(others.len() as u64, "file");
        match broken {
            Some(Inputs { workflow, .. }) => tell(format_args!(
                "Keeping {kept} in {shown}/: `{workflow}` has errors, so its input is unknown.\n"
            )),
            None => tell(format_args!("Keeping {kept} in {shown}/ that agac did not write.\n")),
        }
        if !ours.is_empty() {
            self.lines.push(format!("{} in {shown}/", count(ours.len() as u64, "output file")));
            let folders: BTreeSet<_> = ours.iter().filter_map(|file| file.parent()).collect();
            self.emptied.extend(folders.into_iter().rev().map(Path::to_owned));
            self.paths.extend(ours);
        }
    }

    fn add_folder(&mut self, folder: PathBuf) {
        if folder.is_symlink() {
            self.add_link(folder);
        } else if folder.exists() {
            let files = count(files_in(&folder).count() as u64, "file");
            self.lines.push(format!("{}/, with {files}", format::path(&folder)));
            self.paths.push(folder);
        }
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
    fn add_input(&mut self, staging: &Path, own: &[Inputs]) -> Result<()> {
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
        let found = files.len();
        files.retain(|file| !own.iter().any(|inputs| inputs.is_seed(file, staging)));
        if files.len() < found {
            let kept = count((found - files.len()) as u64, "file");
            tell(format_args!(
                "Keeping {kept} of seed data or sandbox input in {}/.\n",
                format::path(staging)
            ));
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
