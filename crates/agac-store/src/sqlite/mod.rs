//! The store: one SQLite file for each workflow. This is the only module with SQL.

mod batches;
mod calls;
mod changes;
mod copy;
mod database;
mod decisions;
mod failed_inputs;
mod families;
mod flusher;
mod kept;
mod ledger;
mod lock;
mod lookup;
mod marks;
mod records;
mod recovery;
mod runs;
mod spending;
mod staging;
mod stop;
mod tasks;
mod timeline;
mod upkeep;
mod watched;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, bail};
use rusqlite::Connection;

pub use self::batches::{NewOutboxRequest, OutboxResult};
pub use self::calls::{CallHistory, CallPurpose, CallReader, StoredCall};
pub use self::changes::PreviousOutcome;
pub use self::database::{StoreUpgradeState, damage_hint};
pub use self::decisions::{ReviewDecision, ReviewSubject};
pub use self::families::TreeSelection;
pub use self::kept::RowTreeCache;
pub use self::ledger::OutstandingChunk;
pub use self::marks::OutdatedCheck;
pub use self::runs::StoredSetting;
pub use self::spending::{SpendingGroup, StoredInvocation};
pub use self::staging::StagingTransaction;
pub use self::stop::{StopListener, StopReason};
pub use self::tasks::TaskKey;
pub use self::timeline::CallMetrics;
pub use self::upkeep::{Retention, StoreCounts};
pub use self::watched::UnknownReads;
pub use self::writer::{CommitReceipt, OutstandingChunkWriter, StoreWriter};
use agac_base::error::UserError;

const FILE_SUFFIX: &str = ".agac.db";

/// Where a workflow's store is. Its name differs from that of Agent Actions' store, `<name>.db`.
#[derive(Clone)]
pub struct StoreLocation {
    workflow: String,
    file: PathBuf,
    is_stepped: bool,
}

impl StoreLocation {
    /// A workflow that was renamed keeps the store that bears its earlier name.
    pub fn new(io_dir: &Path, workflow: &str) -> Self {
        let folder = io_dir.join("store");
        let mut file = folder.join(format!("{workflow}{FILE_SUFFIX}"));
        if !file.exists()
            && let [only] = &ownerless_stores(&folder)[..]
        {
            file = folder.join(only);
        }
        Self { workflow: workflow.to_owned(), file, is_stepped: false }
    }

    /// Refuses to start an empty store beside several that may be this workflow's.
    fn check_unambiguous(&self) -> Result<()> {
        let Some(folder) = self.file.parent().filter(|_| !self.exists()) else { return Ok(()) };
        let others = ownerless_stores(folder);
        if others.len() > 1 {
            bail!(
                UserError::invalid(format!(
                    "`{}` has no store of its name, and {} holds several others: {}",
                    self.workflow,
                    folder.display(),
                    others.join(", ")
                ))
                .with_hint("move all but the one to go on with out of that folder")
            );
        }
        Ok(())
    }

    /// For a store that many short commands open, one after another.
    pub fn with_stepped(self, is_stepped: bool) -> Self {
        Self { is_stepped, ..self }
    }

    fn lock_file(&self) -> PathBuf {
        self.file.with_extension("lock")
    }

    fn lock(&self) -> Result<lock::StoreLock> {
        lock::try_acquire(&self.lock_file()).with_context(|| self.error_context())?.with_context(
            || {
                UserError::conflict(format!("another agac process is running `{}`", self.workflow))
                    .with_hint(format!(
                        "wait for it to end; `agac status -a {}` shows how far it is",
                        self.workflow
                    ))
            },
        )
    }

    /// Whether a process is working on the current run.
    pub fn is_busy(&self) -> bool {
        lock::is_held(&self.lock_file())
    }

    pub fn exists(&self) -> bool {
        self.file.is_file()
    }

    fn error_context(&self) -> String {
        format!("cannot use the store {}", self.file.display())
    }
}

/// The names of a folder's stores that no other workflow uses, in order.
fn ownerless_stores(folder: &Path) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    // macOS leaves a hidden `._name` beside each file that it copies to another file system.
    let is_store = |name: &String| name.ends_with(FILE_SUFFIX) && !name.starts_with("._");
    let mut names: Vec<_> = names.filter(is_store).collect();
    names.retain(|name| !has_owner(folder, name.trim_end_matches(FILE_SUFFIX)));
    names.sort();
    names
}

/// Whether a workflow of this name still keeps its store in `folder`, as when two workflows share
/// one `agent_io/` through a link.
fn has_owner(folder: &Path, workflow: &str) -> bool {
    let Some(own_home) = folder.ancestors().nth(2) else { return false };
    let is_its_home = |home: &Path| {
        let config = home.join("agent_config");
        let is_defined =
            ["yml", "yaml"].iter().any(|end| config.join(format!("{workflow}.{end}")).is_file());
        is_defined && home.join("agent_io/store").canonicalize().ok() == folder.canonicalize().ok()
    };
    is_its_home(own_home) || is_its_home(&own_home.with_file_name(workflow))
}

/// One run's part of the store.
pub struct Store {
    connection: Connection,
    location: StoreLocation,
    run: runs::StoredRun,
    flusher: OnceLock<flusher::StoreFlusher>,
    /// What this reader takes as outdated, besides what the store says.
    assumed_outdated: marks::UncheckedActions,
    outdated_check: Option<OutdatedCheck>,
    open_files: recovery::OpenStoreFiles,
    /// What became of the store, once its files were found to be gone.
    recovery_message: OnceLock<UserError>,
    /// Dropped last, after the connection has closed.
    _lock: Option<lock::StoreLock>,
}

impl Store {
    fn new(
        connection: Connection,
        location: &StoreLocation,
        run: runs::StoredRun,
        _lock: Option<lock::StoreLock>,
    ) -> Self {
        Self {
            connection,
            location: location.clone(),
            run,
            flusher: OnceLock::new(),
            assumed_outdated: Default::default(),
            outdated_check: None,
            open_files: match _lock {
                Some(_) => recovery::OpenStoreFiles::from_database(&location.file),
                None => recovery::OpenStoreFiles::default(),
            },
            recovery_message: OnceLock::new(),
            _lock,
        }
    }

    /// Takes the current run for this process alone, creating the store if need be.
    pub fn open_for_writing(location: &StoreLocation) -> Result<Self> {
        if let Some(folder) = location.file.parent() {
            std::fs::create_dir_all(folder).with_context(|| location.error_context())?;
        }
        let lock = location.lock()?;
        location.check_unambiguous()?;
        let open = || -> Result<Self> {
            let connection = database::open_for_writing(&location.file)?;
            let run = runs::ensure_current_run(&connection, &location.workflow)?;
            Ok(Self::new(connection, location, run, Some(lock)))
        };
        open().with_context(|| location.error_context())
    }

    /// Opens one snapshot of the current run. It never blocks a writer.
    pub fn open_for_reading(location: &StoreLocation) -> Result<Self> {
        Self::open_if_exists(location)?.with_context(|| {
            let workflow = &location.workflow;
            UserError::not_found(format!("nothing is stored for `{workflow}`"))
                .with_hint(format!("run `agac run -a {workflow}` first"))
        })
    }

    /// As [`Self::read`], where nothing may be stored yet.
    pub fn open_if_exists(location: &StoreLocation) -> Result<Option<Self>> {
        let open = || -> Result<Option<Self>> {
            let Some(connection) = database::open_snapshot(&location.file)? else {
                return Ok(None);
            };
            let run = runs::find_current_run(&connection)?;
            Ok(run.map(|run| Self::new(connection, location, run, None)))
        };
        open().with_context(|| location.error_context())
    }

    /// Reads the whole store, and fails if any of it is damaged.
    pub fn check_integrity(&self) -> Result<()> {
        database::check_integrity(&self.connection).with_context(|| self.location.error_context())
    }

    /// The id that prompts read as `workflow.run_id`.
    pub fn run_name(&self) -> &str {
        &self.run.name
    }
}
