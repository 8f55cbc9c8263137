//! `agac clean`

mod inputs;

use agac_engine::api::ProjectApi;
use std::collections::BTreeSet;
use std::fs;
use std::io::{self, BufRead};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use indicatif::HumanBytes;
use jiff::{SignedDuration, Timestamp};
use walkdir::WalkDir;

use self::inputs::WorkflowInputPaths;
use super::args::WorkflowArg;
use super::print::print_stderr;
use agac_base::diagnostic::Findings;
use agac_base::error::UserError;
use agac_engine::api::results::StoredResults;
use agac_engine::output::format::{self, pluralize};
use agac_engine::output::{RunReport, target};
use agac_engine::runner::InputExtent;
use agac_engine::scheduler::InputLimits;
use agac_store::record::WorkflowGraph;
use agac_store::sqlite::{Retention, Store, StoreCounts, StoreLocation};
use agac_workflow::config::{self, WorkflowConfig};

/// Input files that are named before deleting. Further ones are counted.
const MAX_LISTED_FILES: usize = 200;

/// Delete a workflow's output, the stale part of its store, or everything
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  agac clean -a my_workflow --target
  agac clean -a my_workflow --prune --keep-days 30 --force

With no option, it deletes only agent_io/source/, which Agent Actions leaves behind.
Only --all deletes input, and only from staging/.")]
pub(super) struct CleanArgs {
    #[command(flatten)]
    workflow: WorkflowArg,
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

pub(super) fn run(args: CleanArgs, api: &ProjectApi) -> Result<ExitCode> {
    let project = api.project()?;
    let home = api.find_results_dir(&project, &args.workflow.name)?;
    let location = StoreLocation::new(&home.io_dir, &home.name);
    let inputs = WorkflowInputPaths::load_all(&project);
    let mut doomed = DeletePlan::default();
    if args.all || !(args.target || args.prune) {
        doomed.add_source(home.io_dir.join("source"), &inputs);
    }
    if args.all || args.target {
        doomed.add_target(home.io_dir.join("target"), &location, &inputs);
    }
    if args.prune && location.exists() {
        // Cleaning works while the workflow's files are broken, so their faults are not shown.
        let loaded = config::load_workflow(&project, &home.name, None, &mut Findings::default());
        return prune(&args, loaded.as_ref(), &location, doomed);
    }
    let _held = location.lock_out_runs()?;
    if args.all {
        doomed.add_store(&location);
        let staging = home.io_dir.join("staging");
        let (own, others): (Vec<_>, Vec<_>) =
            inputs.into_iter().partition(|inputs| inputs.workflow == home.name);
        if !report_if_read(&staging, &others) && !report_if_maybe_read(&staging, &others) {
            doomed.add_input(&staging, &own)?;
        }
    }
    if confirm_deletion(&args, &doomed.descriptions)? {
        doomed.delete()?;
        print_stderr("Deleted.\n");
    }
    Ok(ExitCode::SUCCESS)
}

fn prune(
    args: &CleanArgs,
    workflow: Option<&WorkflowConfig>,
    location: &StoreLocation,
    mut doomed: DeletePlan,
) -> Result<ExitCode> {
    let before = location.bytes();
    let store = Store::open_for_writing(location)?;
    let (graph, limits): (WorkflowGraph, InputLimits) =
        (store.load_setting()?, store.load_setting()?);
    // After a trial on a few rows, the rest of the input only seems to have gone.
    let mut actions = workflow.iter().flat_map(|workflow| &workflow.actions);
    let absent_rows = limits.is_set()
        || store.load_setting::<InputExtent>()?.is_limited()
        || actions
            .any(|it| it.dependencies.is_empty() && it.record_limit.or(it.file_limit).is_some());
    let hours = args.keep_days.map(|days| SignedDuration::from_hours(i64::from(days) * 24));
    let since = hours.map(|hours| Timestamp::now() - hours);
    let pruning =
        store.prune(&graph, &Retention { keeps_absent_rows: absent_rows, calls_since: since })?;
    if absent_rows || pruning.has_unfinished_work {
        let why = if absent_rows { "had a record or file limit" } else { "is unfinished" };
        print_stderr(format_args!("The last run {why}, so any rows that it left out are kept.\n"));
    }
    if pruning.removed != StoreCounts::default() {
        doomed.descriptions.push(format!("from the store: {}, no longer in use", pruning.removed));
    }
    if confirm_deletion(args, &doomed.descriptions)? {
        doomed.delete()?;
        pruning.commit()?;
        let (before, after) = (HumanBytes(before), HumanBytes(location.bytes()));
        print_stderr(format_args!("Deleted. The store went from {before} to {after}.\n"));
    }
    Ok(ExitCode::SUCCESS)
}

/// Shows what would go, and asks. The answer may come from a pipe.
fn confirm_deletion(args: &CleanArgs, lines: &[String]) -> Result<bool> {
    if lines.is_empty() {
        let chose = args.target || args.prune || args.all;
        let hint = if chose { "" } else { " Choose what to with --target, --prune or --all." };
        print_stderr(format_args!("There is nothing to delete.{hint}\n"));
        return Ok(false);
    }
    print_stderr(if args.dry_run { "This would delete:\n" } else { "This deletes:\n" });
    lines.iter().for_each(|line| print_stderr(format_args!("  {line}\n")));
    if args.dry_run || args.force {
        return Ok(!args.dry_run);
    }
    print_stderr("Go on? [y/N] ");
    let mut answer = String::new();
    if io::stdin().lock().read_line(&mut answer)? == 0 {
        print_stderr("\n");
        bail!(
            UserError::environment("there was no answer, so nothing was deleted")
                .with_hint("add --force in a script")
        );
    }
    ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nothing was deleted");
    Ok(true)
}

/// Whether a workflow reads its input or seed data in the folder. If so, it tells the user.
fn report_if_read(folder: &Path, inputs: &[WorkflowInputPaths]) -> bool {
    let Some(reader) = inputs.iter().find(|inputs| inputs.overlaps(folder)) else { return false };
    report_kept(folder, format_args!("`{}` reads its input there", reader.workflow));
    true
}

/// Whether a workflow whose input is unknown might read the folder. If so, it tells the user.
fn report_if_maybe_read(folder: &Path, inputs: &[WorkflowInputPaths]) -> bool {
    let broken = inputs.iter().find(|inputs| !inputs.is_complete);
    let Some(broken) = broken.filter(|_| folder.exists()) else { return false };
    let name = &broken.workflow;
    report_kept(folder, format_args!("`{name}` may read it, and has errors; see `agac validate`"));
    true
}

fn report_kept(folder: &Path, reason: std::fmt::Arguments) {
    print_stderr(format_args!("{}/ is kept: {reason}.\n", format::display_path(folder)));
}

/// The files below a folder. A link is not followed, and a folder that is one has none.
fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = WalkDir::new(folder).follow_root_links(false).min_depth(1).into_iter().flatten();
    entries.filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path)
}

/// Whether a file is named as agac names the file of one record.
fn is_record_file(file: &Path) -> bool {
    file.file_name().and_then(target::parse_record_file_name).is_some()
}

/// What will be deleted, in order, and how that is put to the user.
#[derive(Default)]
struct DeletePlan {
    paths: Vec<PathBuf>,
    /// Removed last, and only if they are empty by then.
    dirs_to_remove_if_empty: Vec<PathBuf>,
    descriptions: Vec<String>,
}

impl DeletePlan {
    /// Agent Actions keeps copies of the input there as JSON. Any other file is the user's.
    fn add_source(&mut self, folder: PathBuf, inputs: &[WorkflowInputPaths]) {
        if report_if_read(&folder, inputs) || report_if_maybe_read(&folder, inputs) {
            return;
        }
        let is_json = |file: &PathBuf| file.extension().is_some_and(|end| end == "json");
        match files_in(&folder).find(|file| !is_json(file)) {
            Some(file) => {
                report_kept(&folder, format_args!("{} may be input", format::display_path(&file)))
            }
            None => self.add_folder(folder),
        }
    }

    /// Takes only the files that agac wrote.
    fn add_target(
        &mut self,
        folder: PathBuf,
        location: &StoreLocation,
        inputs: &[WorkflowInputPaths],
    ) {
        if report_if_read(&folder, inputs) {
            return;
        }
        let broken = inputs.iter().find(|inputs| !inputs.is_complete);
        // Without a readable store, only the files of single records are known as agac's.
        let stored = StoredResults::open_at(location).ok().filter(|_| broken.is_none());
        let written =
            stored.and_then(|stored| target::bundle_and_state_files(&folder, &stored.store).ok());
        let written = written.unwrap_or_default();
        let (ours, others): (Vec<_>, Vec<_>) = files_in(&folder).partition(|file| {
            is_record_file(file) || written.contains(file) || *file == target::partial_path(file)
        });
        if others.is_empty() {
            return self.add_folder(folder);
        }
        let shown = format::display_path(&folder);
        let kept = pluralize(others.len() as u64, "file");
        match broken {
            Some(WorkflowInputPaths { workflow, .. }) => print_stderr(format_args!(
                "Keeping {kept} in {shown}/: `{workflow}` has errors, so its input is unknown.\n"
            )),
            None => {
                print_stderr(format_args!("Keeping {kept} in {shown}/ that agac did not write.\n"))
            }
        }
        if !ours.is_empty() {
            self.descriptions
                .push(format!("{} in {shown}/", pluralize(ours.len() as u64, "output file")));
            let folders: BTreeSet<_> = ours.iter().filter_map(|file| file.parent()).collect();
            self.dirs_to_remove_if_empty.extend(folders.into_iter().rev().map(Path::to_owned));
            self.paths.extend(ours);
        }
    }

    fn add_folder(&mut self, folder: PathBuf) {
        if folder.is_symlink() {
            self.add_link(folder);
        } else if folder.exists() {
            let files = pluralize(files_in(&folder).count() as u64, "file");
            self.descriptions.push(format!("{}/, with {files}", format::display_path(&folder)));
            self.paths.push(folder);
        }
    }

    fn add_link(&mut self, link: PathBuf) {
        self.descriptions
            .push(format!("the link {}, but not what it leads to", format::display_path(&link)));
        self.paths.push(link);
    }

    fn add_store(&mut self, location: &StoreLocation) {
        if !location.exists() {
            return;
        }
        // A damaged store can be deleted too.
        let contents =
            StoredResults::open_at(location).and_then(|StoredResults { store, graph }| {
                let parked = RunReport::load(&store, &graph)?.sum(|tally| tally.deferred);
                let answers = pluralize(store.counts()?.calls, "model call");
                Ok(match parked {
                    0 => format!(", with {answers}"),
                    _ => format!(
                        ", with {answers} and {} in open batches",
                        pluralize(parked, "record")
                    ),
                })
            });
        let file = format::display_path(location.file());
        self.descriptions.push(format!("the store {file}{}", contents.unwrap_or_default()));
        self.paths.extend(location.files());
    }

    /// Only the files that are found now are deleted, not any that arrive while the user decides.
    fn add_input(&mut self, staging: &Path, own: &[WorkflowInputPaths]) -> Result<()> {
        if staging.is_symlink() {
            self.add_link(staging.to_owned());
        }
        if staging.is_symlink() || !staging.is_dir() {
            return Ok(());
        }
        let mut files = Vec::new();
        for entry in WalkDir::new(staging).min_depth(1).contents_first(true).sort_by_file_name() {
            let entry =
                entry.with_context(|| format!("cannot list {}", format::display_path(staging)))?;
            let list = if entry.file_type().is_dir() {
                &mut self.dirs_to_remove_if_empty
            } else {
                &mut files
            };
            list.push(entry.into_path());
        }
        let found = files.len();
        files.retain(|file| !own.iter().any(|inputs| inputs.is_seed(file, staging)));
        if files.len() < found {
            let kept = pluralize((found - files.len()) as u64, "file");
            print_stderr(format_args!(
                "Keeping {kept} of seed data or sandbox input in {}/.\n",
                format::display_path(staging)
            ));
        }
        let named = files.iter().take(MAX_LISTED_FILES);
        self.descriptions
            .extend(named.map(|file| format!("the input {}", format::display_path(file))));
        if files.len() > MAX_LISTED_FILES {
            self.descriptions
                .push(pluralize((files.len() - MAX_LISTED_FILES) as u64, "more input file"));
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
                removed.with_context(|| format!("cannot delete {}", format::display_path(path)))?;
            }
        }
        for folder in &self.dirs_to_remove_if_empty {
            let _ = fs::remove_dir(folder);
        }
        Ok(())
    }
}
