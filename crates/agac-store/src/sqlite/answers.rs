//! Finds stored answers by their request alone, and moves one from the record that it served to
//! another that makes the same request.

use std::collections::{BTreeMap, HashMap};

use agac_base::digest::Digest;
use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::{CallPurpose, CallReader, Store, StoredSetting, tasks};
use crate::record::{CallId, InvocationId, OutdatedReason, RecordPath, RowId};

/// For each action, the latest invocation that asked for new answers to all its records. Older
/// answers are not moved to that action.
#[derive(Default, Serialize, Deserialize)]
pub struct RenewedActions(pub BTreeMap<String, InvocationId>);

impl StoredSetting for RenewedActions {
    const NAME: &str = "renewed";
}

/// The latest answer under one call id.
#[derive(Clone)]
pub struct StoredAnswer {
    pub id: CallId,
    pub action: String,
    pub invocation: InvocationId,
    /// Whether it is a judge's vote.
    pub is_vote: bool,
    /// Whether it was stored after the engine started.
    pub is_new: bool,
    /// The number of the call, in the order of storing.
    sequence: i64,
}

impl CallReader {
    /// Returns the first answer to `request` that follows `after`. They come by row, then by
    /// action.
    pub fn next_answer(
        &self,
        request: Digest,
        after: Option<&StoredAnswer>,
    ) -> Result<Option<StoredAnswer>> {
        if !self.has_calls() {
            return Ok(None);
        }
        let mut select = self.connection.prepare_cached(
            "SELECT owner, key, action, invocation, purpose, id FROM calls
             WHERE request = ?1 AND owner >= ?2 AND (owner, action, id) > (?2, ?3, ?4)
                 AND NOT EXISTS (SELECT 1 FROM calls AS later
                     WHERE later.run = calls.run AND later.owner = calls.owner
                     AND later.key = calls.key AND later.id > calls.id AND later.request NOT NULL)
             ORDER BY owner, action, id LIMIT 1",
        )?;
        let (owner, after_action, sequence) =
            after.map_or((0, "", 0), |after| (after.id.owner, &after.action, after.sequence));
        let values = params![request.0, owner, after_action, sequence];
        let found = select.query_row(values, |row| {
            let (owner, key, action, invocation, purpose, sequence): (_, _, _, _, CallPurpose, _) =
                row.try_into()?;
            Ok(StoredAnswer {
                id: CallId { owner, key: Digest(key) },
                action,
                invocation,
                is_vote: purpose == CallPurpose::Judge,
                is_new: sequence > self.last_call,
                sequence,
            })
        });
        Ok(found.optional()?)
    }

    /// Whether a task of the answer's row and action was written after the answer came.
    pub fn has_later_task(&self, answer: &StoredAnswer) -> Result<bool> {
        let sql = "SELECT 1 FROM tasks WHERE row = ? AND action = ? AND invocation > ?";
        let values = params![answer.id.owner, answer.action, answer.invocation];
        Ok(self.connection.prepare_cached(sql)?.exists(values)?)
    }
}

/// The paths of the tasks that were made from each call.
pub type TaskPathsByCall = HashMap<CallId, Vec<RecordPath>>;

impl Store {
    /// Finds the calls behind the tasks of one action in one row.
    pub fn task_paths_by_call(&self, row: RowId, action: &str) -> Result<TaskPathsByCall> {
        let sql = "SELECT path, calls FROM tasks WHERE row = ? AND action = ?";
        let mut select = self.connection.prepare_cached(sql)?;
        let mut rows = select.query(params![row, action])?;
        let mut paths = TaskPathsByCall::new();
        while let Some(task) = rows.next()? {
            let path = task.get_ref(0)?.as_str()?;
            for call in tasks::decode_calls(task.get_ref(1)?.as_blob()?)? {
                paths.entry(call).or_default().push(path.into());
            }
        }
        Ok(paths)
    }
}

/// Stores an answer under another call's id.
pub struct AnswerMove {
    pub from: StoredAnswer,
    pub to: CallId,
    /// The action that the answer serves from now on.
    pub action: String,
    /// The paths of the tasks that were made from the answer, in its old row and action.
    pub old_task_paths: Vec<RecordPath>,
}

/// Moves the answer, with the calls that it replaced. A task that was made from it is marked, so
/// that it gets an answer of its own if its record comes back.
pub(super) fn move_answer(connection: &Connection, run: i64, change: &AnswerMove) -> Result<()> {
    let AnswerMove { from, to, action, old_task_paths } = change;
    let owner: RowId = from.id.owner;
    connection
        .prepare_cached(
            "UPDATE calls SET owner = ?, key = ?, action = ?
             WHERE run = ? AND owner = ? AND key = ?",
        )?
        .execute(params![to.owner, to.key.0, action, run, owner, from.id.key.0])?;
    let reason = serde_json::to_string(&OutdatedReason::AnswerMoved)?;
    let call = tasks::encode_calls(&[from.id]);
    let mut mark = connection.prepare_cached(
        "UPDATE tasks SET outdated = ?
         WHERE row = ? AND action = ? AND path = ? AND instr(calls, ?)",
    )?;
    for path in old_task_paths {
        mark.execute(params![reason, owner, from.action, path.as_str(), call])?;
    }
    Ok(())
}
