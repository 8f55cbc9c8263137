//! Runs, their settings, and the commands that worked on them.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Store;
use crate::record::{InvocationId, RunState, WorkflowGraph};

pub(super) struct StoredRun {
    pub(super) id: i64,
    pub(super) name: String,
}

pub(super) fn find_current_run(connection: &Connection) -> rusqlite::Result<Option<StoredRun>> {
    connection
        .query_row("SELECT id, name FROM runs WHERE standing", [], |row| {
            Ok(StoredRun { id: row.get(0)?, name: row.get(1)? })
        })
        .optional()
}

pub(super) fn ensure_current_run(
    connection: &Connection,
    workflow: &str,
) -> rusqlite::Result<StoredRun> {
    if let Some(run) = find_current_run(connection)? {
        return Ok(run);
    }
    let name = format!("{workflow}@{:08x}", fastrand::u32(..));
    connection.execute("INSERT INTO runs (name, standing) VALUES (?, 1)", [&name])?;
    Ok(StoredRun { id: connection.last_insert_rowid(), name })
}

pub struct LastInvocation {
    pub command: String,
    /// `None` if the process was killed, or broke off with an error.
    pub status: Option<String>,
}

/// A small value kept with a run, as JSON.
pub trait StoredSetting: Serialize + DeserializeOwned + Default {
    const NAME: &str;
}

impl StoredSetting for WorkflowGraph {
    const NAME: &str = "graph";
}

impl StoredSetting for RunState {
    const NAME: &str = "course";
}

impl Store {
    pub fn load_setting<S: StoredSetting>(&self) -> Result<S> {
        let sql = "SELECT value FROM settings WHERE run = ? AND name = ?";
        let mut select = self.connection.prepare_cached(sql)?;
        let text: Option<String> =
            select.query_row(params![self.run.id, S::NAME], |row| row.get(0)).optional()?;
        Ok(text.map(|text| serde_json::from_str(&text)).transpose()?.unwrap_or_default())
    }

    pub fn save_setting<S: StoredSetting>(&self, value: &S) -> Result<()> {
        let mut upsert = self.connection.prepare_cached(
            "INSERT INTO settings VALUES (?, ?, ?)
             ON CONFLICT DO UPDATE SET value = excluded.value WHERE value <> excluded.value",
        )?;
        upsert.execute(params![self.run.id, S::NAME, serde_json::to_string(value)?])?;
        Ok(())
    }

    /// Sets what later commands give prompts as `workflow.run_id`.
    pub fn set_run_name(&self, name: &str) -> Result<()> {
        self.connection
            .execute("UPDATE runs SET name = ? WHERE id = ?", params![name, self.run.id])?;
        Ok(())
    }

    /// Notes that `command` has begun work, and returns the id that its calls will carry.
    pub fn begin_invocation(&self, command: &str) -> Result<i64> {
        self.connection.execute(
            "INSERT INTO invocations (run, command, started_at) VALUES (?, ?, ?)",
            params![self.run.id, command, Timestamp::now().to_string()],
        )?;
        Ok(self.connection.last_insert_rowid())
    }

    /// The id that [`Self::begin_invocation`] will return.
    pub fn next_invocation_id(&self) -> Result<InvocationId> {
        let sql = "SELECT coalesce(max(id), 0) + 1 FROM invocations";
        Ok(self.connection.query_row(sql, [], |row| row.get(0))?)
    }

    /// The latest command that began work.
    pub fn last_invocation(&self) -> Result<Option<LastInvocation>> {
        let sql = "SELECT command, ending FROM invocations WHERE run = ? ORDER BY id DESC LIMIT 1";
        let found = self.connection.query_row(sql, [self.run.id], |row| {
            Ok(LastInvocation { command: row.get(0)?, status: row.get(1)? })
        });
        Ok(found.optional()?)
    }

    pub fn end_invocation(&self, id: i64, ending: &str) -> Result<()> {
        self.connection.execute(
            "UPDATE invocations SET finished_at = ?, ending = ? WHERE id = ?",
            params![Timestamp::now().to_string(), ending, id],
        )?;
        Ok(())
    }
}
