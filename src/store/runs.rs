//! Runs, their settings, and the commands that worked on them.

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Connection, OptionalExtension, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Store;
use crate::record::{Course, Graph, InvocationId};

pub(super) struct Run {
    pub(super) id: i64,
    pub(super) name: String,
}

pub(super) fn standing(connection: &Connection) -> rusqlite::Result<Option<Run>> {
    connection
        .query_row("SELECT id, name FROM runs WHERE standing", [], |row| {
            Ok(Run { id: row.get(0)?, name: row.get(1)? })
        })
        .optional()
}

pub(super) fn ensure_standing(connection: &Connection, workflow: &str) -> rusqlite::Result<Run> {
    if let Some(run) = standing(connection)? {
        return Ok(run);
    }
    let name = format!("{workflow}@{:08x}", fastrand::u32(..));
    connection.execute("INSERT INTO runs (name, standing) VALUES (?, 1)", [&name])?;
    Ok(Run { id: connection.last_insert_rowid(), name })
}

pub(crate) struct LastInvocation {
    pub(crate) command: String,
    /// `None` if the process was killed, or broke off with an error.
    pub(crate) ending: Option<String>,
}

/// A small value kept with a run, as JSON.
pub(crate) trait Setting: Serialize + DeserializeOwned + Default {
    const NAME: &str;
}

impl Setting for Graph {
    const NAME: &str = "graph";
}

impl Setting for Course {
    const NAME: &str = "course";
}

impl Store {
    pub(crate) fn get<S: Setting>(&self) -> Result<S> {
        let sql = "SELECT value FROM settings WHERE run = ? AND name = ?";
        let mut select = self.connection.prepare_cached(sql)?;
        let text: Option<String> =
            select.query_row(params![self.run.id, S::NAME], |row| row.get(0)).optional()?;
        Ok(text.map(|text| serde_json::from_str(&text)).transpose()?.unwrap_or_default())
    }

    pub(crate) fn set<S: Setting>(&self, value: &S) -> Result<()> {
        let mut upsert = self.connection.prepare_cached(
            "INSERT INTO settings VALUES (?, ?, ?)
             ON CONFLICT DO UPDATE SET value = excluded.value WHERE value <> excluded.value",
        )?;
        upsert.execute(params![self.run.id, S::NAME, serde_json::to_string(value)?])?;
        Ok(())
    }

    /// Sets what later commands give prompts as `workflow.run_id`.
    pub(crate) fn name_run(&self, name: &str) -> Result<()> {
        self.connection
            .execute("UPDATE runs SET name = ? WHERE id = ?", params![name, self.run.id])?;
        Ok(())
    }

    /// Notes that `command` has begun work, and returns the id that its calls will carry.
    pub(crate) fn begin_invocation(&self, command: &str) -> Result<i64> {
        self.connection.execute(
            "INSERT INTO invocations (run, command, started_at) VALUES (?, ?, ?)",
            params![self.run.id, command, Timestamp::now().to_string()],
        )?;
        Ok(self.connection.last_insert_rowid())
    }

    /// The id that [`Self::begin_invocation`] will return.
    pub(crate) fn next_invocation(&self) -> Result<InvocationId> {
        let sql = "SELECT coalesce(max(id), 0) + 1 FROM invocations";
        Ok(self.connection.query_row(sql, [], |row| row.get(0))?)
    }

    /// The latest command that began work.
    pub(crate) fn last_invocation(&self) -> Result<Option<LastInvocation>> {
        let sql = "SELECT command, ending FROM invocations WHERE run = ? ORDER BY id DESC LIMIT 1";
        let found = self.connection.query_row(sql, [self.run.id], |row| {
            Ok(LastInvocation { command: row.get(0)?, ending: row.get(1)? })
        });
        Ok(found.optional()?)
    }

    pub(crate) fn end_invocation(&self, id: i64, ending: &str) -> Result<()> {
        self.connection.execute(
            "UPDATE invocations SET finished_at = ?, ending = ? WHERE id = ?",
            params![Timestamp::now().to_string(), ending, id],
        )?;
        Ok(())
    }
}
