//! Reads and writes the rows of the `tasks` table. A task is one action's work on one record.

use std::sync::{Arc, LazyLock};

use agac_base::digest::Digest;
use anyhow::Result;
use rusqlite::{Connection, params};

use super::Store;
use crate::record::{ActionInput, ActionNode, CallId, InvocationId, RecordPath, RowId, Task};

/// Names a task by its input row, its action, and the record's path below that row.
#[derive(Clone, Debug)]
pub struct TaskKey {
    pub row: RowId,
    pub node: Arc<ActionNode>,
    pub path: RecordPath,
}

impl TaskKey {
    pub fn new(node: &Arc<ActionNode>, input: &ActionInput) -> Self {
        Self { row: input.row.id, node: node.clone(), path: input.identity.path.clone() }
    }
}

pub(super) const SELECT_ROW_TASKS: &str = "
    SELECT action, path, definition, basis, observed, outcome, notes, calls, outdated, redo,
        invocation
    FROM tasks WHERE row = ?";

pub(super) static SELECT_ACTION_TASKS: LazyLock<String> =
    LazyLock::new(|| format!("{SELECT_ROW_TASKS} AND action = ?"));

/// The `calls` column holds each call's owner, big-endian, and then its key.
const CALL_ID_BYTES: usize = OWNER_BYTES + size_of::<Digest>();
const OWNER_BYTES: usize = size_of::<RowId>();

/// Decodes a row that [`SELECT_ROW_TASKS`] returned.
pub(super) fn decode_task(row: &rusqlite::Row) -> Result<Task> {
    let outdated = row.get_ref(8)?.as_str_or_null()?;
    Ok(Task {
        definition: Digest(row.get(2)?),
        basis: Digest(row.get(3)?),
        observed: Digest(row.get(4)?),
        outcome: serde_json::from_str(row.get_ref(5)?.as_str()?)?,
        notes: serde_json::from_str(row.get_ref(6)?.as_str()?)?,
        calls: decode_calls(row.get_ref(7)?.as_blob()?)?,
        outdated: outdated.map(serde_json::from_str).transpose()?,
        redo: row.get(9)?,
    })
}

pub(super) fn decode_calls(encoded: &[u8]) -> Result<Vec<CallId>> {
    let calls = encoded.chunks_exact(CALL_ID_BYTES).map(|bytes| {
        let owner = RowId::from_be_bytes(bytes[..OWNER_BYTES].try_into()?);
        Ok(CallId { owner, key: Digest(bytes[OWNER_BYTES..].try_into()?) })
    });
    calls.collect()
}

pub(super) fn encode_calls(calls: &[CallId]) -> Vec<u8> {
    calls.iter().flat_map(|call| call.owner.to_be_bytes().into_iter().chain(call.key.0)).collect()
}

pub(super) fn upsert_task(
    connection: &Connection,
    invocation: InvocationId,
    key: &TaskKey,
    task: &Task,
) -> Result<()> {
    let Task { definition, basis, observed, outcome, notes, calls, outdated, redo } = task;
    let outdated = outdated.filter(|reason| reason.is_stored());
    let calls = encode_calls(calls);
    connection
        .prepare_cached(
            "INSERT INTO tasks VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)
             ON CONFLICT DO UPDATE
             SET (definition, basis, observed, outcome, notes, calls, invocation, outdated, redo)
                 = (?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)",
        )?
        .execute(params![
            key.row,
            key.node.name,
            key.path.as_str(),
            definition.0,
            basis.0,
            observed.0,
            serde_json::to_string(outcome)?,
            serde_json::to_string(notes)?,
            calls,
            invocation,
            outdated.as_ref().map(serde_json::to_string).transpose()?,
            redo,
        ])?;
    Ok(())
}

impl Store {
    /// Writes these tasks in one transaction, without going through the writer's thread.
    pub fn replace_tasks(&self, invocation: InvocationId, tasks: &[(TaskKey, Task)]) -> Result<()> {
        let transaction = self.connection.unchecked_transaction()?;
        for (key, task) in tasks {
            upsert_task(&transaction, invocation, key, task)?;
        }
        Ok(transaction.commit()?)
    }
}
