//! Stores which project files each action's Python functions used, and what they found there. The
//! `watch` module compares that with the project later.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};
use serde_json::to_string as json;

use super::{Store, StoredSetting};
use crate::watch::{FileAccess, FileObservation, FileState, ProjectFiles, WatchOwner, WatchedFile};

/// Whether the store has results from a version that did not watch files, and no run has yet noted
/// the files that they may depend on.
#[derive(Default, Serialize, Deserialize)]
pub struct UnknownReads(pub bool);

impl StoredSetting for UnknownReads {
    const NAME: &str = "unknown_reads";
}

/// Stores observations. A file that was found in two states becomes unstable, since some results
/// depend on each state. A folder keeps its first listing, to which the function's own files may
/// have been added since.
pub(super) fn upsert_observations(
    connection: &Connection,
    run: i64,
    observations: &[FileObservation],
) -> Result<()> {
    let mut upsert = connection.prepare_cached(
        "INSERT INTO watched VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7) ON CONFLICT DO UPDATE
         SET found = iif(found = ?6, found, ?8), stamp = iif(found = ?6, ?7, 'null') WHERE ?9",
    )?;
    let unstable = json(&FileState::Unstable)?;
    for FileObservation { owner, file } in observations {
        upsert.execute(params![
            run,
            owner.action,
            owner.definition.0,
            json(&file.access)?,
            file.path,
            json(&file.state)?,
            json(&file.stamp)?,
            unstable,
            file.access != FileAccess::Listing,
        ])?;
    }
    let databases =
        observations.iter().filter(|observation| observation.file.access == FileAccess::Database);
    let databases: HashSet<_> = databases.map(|observation| &observation.file.path).collect();
    for path in databases {
        // The run may write to the database, so the state that the last run left is no longer
        // valid.
        set_written_database_state(connection, run, path, &FileState::Missing)?;
    }
    Ok(())
}

/// Sets what is known of a database, for each action that both connects to it and writes it.
fn set_written_database_state(
    connection: &Connection,
    run: i64,
    path: &str,
    state: &FileState,
) -> Result<()> {
    let mut update = connection.prepare_cached(
        "UPDATE watched SET found = ?3, stamp = 'null'
         WHERE (run, action, definition, access, path) IN (
             SELECT run, action, definition, ?4, path FROM watched
             WHERE run = ?1 AND path = ?2 AND access = ?5)",
    )?;
    let written = json(&FileAccess::Written)?;
    update.execute(params![run, path, json(state)?, written, json(&FileAccess::Database)?])?;
    Ok(())
}

impl Store {
    pub fn watched_files(&self, owner: &WatchOwner) -> Result<Vec<WatchedFile>> {
        let mut select = self.connection.prepare_cached(
            "SELECT access, path, found, stamp FROM watched
             WHERE run = ? AND action = ? AND definition = ?",
        )?;
        let key = params![self.run.id, owner.action, owner.definition.0];
        let files = select.query_and_then(key, |row| {
            Ok(WatchedFile {
                access: serde_json::from_str(row.get_ref(0)?.as_str()?)?,
                path: row.get(1)?,
                state: serde_json::from_str(row.get_ref(2)?.as_str()?)?,
                stamp: serde_json::from_str(row.get_ref(3)?.as_str()?)?,
            })
        })?;
        files.collect()
    }

    /// Returns the paths that any action's functions have written.
    pub fn written_files(&self) -> Result<HashSet<String>> {
        let sql = "SELECT path FROM watched WHERE run = ? AND access = ?";
        let mut select = self.connection.prepare_cached(sql)?;
        let key = params![self.run.id, json(&FileAccess::Written)?];
        Ok(select.query_map(key, |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// Commits the observations together, or as part of the transaction that is open.
    pub fn save_observations(&self, observations: &[FileObservation]) -> Result<()> {
        if !self.connection.is_autocommit() {
            return upsert_observations(&self.connection, self.run.id, observations);
        }
        let transaction = self.connection.unchecked_transaction()?;
        upsert_observations(&transaction, self.run.id, observations)?;
        Ok(transaction.commit()?)
    }

    /// Stores the content digests of the databases that functions have written, as the run leaves
    /// them. The workers must have ended.
    pub fn snapshot_written_databases(&self, files: &ProjectFiles) -> Result<()> {
        let mut select = self.connection.prepare(
            "SELECT DISTINCT path FROM watched AS written
             JOIN watched AS connected USING (run, action, definition, path)
             WHERE run = ? AND written.access = ? AND connected.access = ?
                 AND written.found IN (?, ?)",
        )?;
        let key = params![
            self.run.id,
            json(&FileAccess::Written)?,
            json(&FileAccess::Database)?,
            json(&FileState::Missing)?,
            json(&FileState::Unstable)?,
        ];
        let paths: Vec<String> =
            select.query_map(key, |row| row.get(0))?.collect::<Result<_, _>>()?;
        for path in paths {
            let state = files.snapshot(FileAccess::Database, &path).state;
            set_written_database_state(&self.connection, self.run.id, &path, &state)?;
        }
        Ok(())
    }

    /// Forgets what the functions read, once all the results that depend on it are marked as
    /// outdated. The files that they wrote become `FormerlyWritten` until they write them again.
    pub fn forget_reads(&self, owner: &WatchOwner) -> Result<()> {
        let WatchOwner { action, definition } = owner;
        let former = json(&FileAccess::FormerlyWritten)?;
        self.connection.execute(
            "UPDATE OR REPLACE watched SET access = ?
             WHERE run = ? AND action = ? AND definition = ? AND access = ?",
            params![former, self.run.id, action, definition.0, json(&FileAccess::Written)?],
        )?;
        self.connection.execute(
            "DELETE FROM watched WHERE run = ? AND action = ? AND definition = ? AND access <> ?",
            params![self.run.id, action, definition.0, former],
        )?;
        Ok(())
    }

    /// Forgets the files of the action's other definitions that no task has any more.
    pub fn prune_watched(&self, owner: &WatchOwner) -> Result<()> {
        self.connection.execute(
            "DELETE FROM watched WHERE run = ?1 AND action = ?2 AND definition <> ?3
                 AND definition NOT IN (SELECT definition FROM tasks WHERE action = ?2)",
            params![self.run.id, owner.action, owner.definition.0],
        )?;
        Ok(())
    }

    /// Whether any stored task belongs to the owner's action and definition.
    pub fn has_tasks(&self, owner: &WatchOwner) -> Result<bool> {
        let sql = "SELECT 1 FROM tasks WHERE action = ? AND definition = ?";
        Ok(self.connection.prepare(sql)?.exists(params![owner.action, owner.definition.0])?)
    }

    /// Returns the start and end time of each finished command that worked on the store.
    pub fn invocation_time_ranges(&self) -> Result<Vec<Range<Timestamp>>> {
        let mut select = self.connection.prepare(
            "SELECT started_at, finished_at FROM invocations
             WHERE run = ? AND finished_at IS NOT NULL",
        )?;
        let times = select.query_and_then([self.run.id], |row| {
            Ok(row.get_ref(0)?.as_str()?.parse()?..row.get_ref(1)?.as_str()?.parse()?)
        })?;
        times.collect()
    }
}
