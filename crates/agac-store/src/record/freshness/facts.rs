//! What a caller knows when it asks whether a stored result is current. A task is one action's work
//! on one record, a "run task" is work that an action does once for the whole run, and a "reader"
//! is a command that only reads the store.

use agac_base::digest::Digest;

use crate::record::{ActionNode, InvocationId, OutdatedReason, RunTask, Task};

/// Tests a result against the action's present checks and against the files that its agent read,
/// and returns the reason if it fails. That may parse outputs and read files, so it is called only
/// when no cheaper rule has decided.
pub type LazyRecheck<'a> = &'a dyn Fn() -> Option<OutdatedReason>;

/// Something that is stored, together with the present facts to compare it with.
#[derive(Clone, Copy)]
pub enum Facts<'a> {
    /// Only the task itself is known, with its `outdated` and `redo` marks.
    Marks(&'a Task),
    /// Only the digest of the action's present definition is known.
    Definition { task: &'a Task, definition: Digest },
    /// The task has just been read from the store, for the action that `node` describes.
    Action { task: &'a Task, node: &'a ActionNode, unchecked: Option<UncheckedChange> },
    /// The record that is now at the task's path is known.
    Record {
        task: &'a Task,
        /// The digest of the whole record.
        digest: Digest,
        /// Whether the record is a whole row that is identified by its content.
        has_fixed_content: bool,
    },
    /// A reader has compiled the workflow, and tests a task that passed the earlier stages.
    Workflow {
        /// Whether the task copied a result of another workflow that has changed since.
        has_upstream_changed: bool,
        recheck: LazyRecheck<'a>,
    },
    /// A run decides whether it may keep the task without testing the action's guard again.
    Screening(ScreeningFacts<'a>),
    /// A run has computed what the action sees of the record.
    View(ViewFacts<'a>),
    /// A run has computed what a file tool sees of all the records of the task's file.
    FileToolView(ViewFacts<'a>),
    /// `replacement` has failed or is parked, and the result of `earlier` could be used instead.
    Replacement { earlier: &'a Task, replacement: &'a Task },
    /// A run reaches an action that works once for the whole run, and does not yet know which
    /// records reach it.
    RunTaskOutcome { task: &'a RunTask, is_stepped: bool, recheck: LazyRecheck<'a> },
    /// A run has computed the key that the run task would have now.
    RunTaskKey { task: &'a RunTask, key: Digest },
    /// The digests, at the last run and now, of the data that affects all of an action's results
    /// but is not part of its definition.
    SharedData { stored: Digest, current: Digest },
    /// The addresses, at the last run and now, of the server of one of an action's models.
    Server {
        stored: &'a str,
        current: &'a str,
        /// Whether `current` is the vendor's usual address, because no variable names another.
        is_default: bool,
        checked_by: CheckedBy,
    },
}

/// A change that no digest shows, and that may have outdated an action's results.
#[derive(Clone, Copy)]
pub struct UncheckedChange {
    pub reason: OutdatedReason,
    /// The first invocation that saw the change.
    pub seen_from: InvocationId,
    /// The invocation that wrote the task.
    pub task_written_in: InvocationId,
}

/// What a run knows about a record before it tests the action's guard.
#[derive(Clone, Copy)]
pub struct ScreeningFacts<'a> {
    /// A task that has passed [`Facts::Record`].
    pub task: &'a Task,
    pub definition: Digest,
    pub limit_status: LimitStatus,
    /// Whether the command line or the environment limits this run.
    pub is_limited_run: bool,
    pub is_stepped: bool,
    /// Whether the action is given all the records of a file at once.
    pub is_file_tool: bool,
    pub depends_on_run_state: bool,
    /// Whether this run must apply the action's guard or `drop` list again after an upgrade.
    pub retests_guard: bool,
    /// Whether the action is shown files that the record chooses.
    pub reads_files: bool,
    pub recheck: LazyRecheck<'a>,
}

/// What a run knows once it has built the action's view: the part of the input that it is shown.
#[derive(Clone, Copy)]
pub struct ViewFacts<'a> {
    pub task: &'a Task,
    pub definition: Digest,
    /// The digest of the view, from [`observed_digest`].
    pub observed: Digest,
    pub recheck: LazyRecheck<'a>,
}

/// Whether a record is within an action's `record_limit` and `file_limit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitStatus {
    Within,
    Over,
    /// An earlier record is still undecided, so this record's position cannot be counted yet.
    Unknown,
}

/// Who asks whether the environment has outdated a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckedBy {
    Run,
    /// A command that only reads the store.
    Reader,
}

/// Returns the digest of what an action sees. That is `current`, unless `stored` holds the same
/// view in the form that version 1 of the store hashed, which `version_1` computes on demand.
pub fn observed_digest(
    current: Digest,
    stored: Option<&Task>,
    version_1: impl FnOnce() -> Option<Digest>,
) -> Digest {
    match stored {
        Some(task) if task.observed != current && version_1() == Some(task.observed) => {
            task.observed
        }
        _ => current,
    }
}
