//! The chunks that are with remote workers, or whose results are not all stored yet. Each is a row
//! of the run's settings.

use anyhow::Result;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::Store;
use crate::digest::Digest;

const PREFIX: &str = "chunk:";

#[derive(Serialize, Deserialize)]
pub(crate) struct Outstanding {
    /// Its activity's.
    pub(crate) id: String,
    pub(crate) queue: String,
    /// Of its errands, in order.
    pub(crate) keys: Vec<Digest>,
}

pub(super) fn enter(connection: &Connection, run: i64, chunk: &Outstanding) -> Result<()> {
    let mut insert = connection.prepare_cached("INSERT INTO settings VALUES (?, ? || ?, ?)")?;
    insert.execute(params![run, PREFIX, chunk.id, serde_json::to_string(chunk)?])?;
    Ok(())
}

pub(super) fn strike(connection: &Connection, run: i64, id: &str) -> Result<()> {
    let mut delete =
        connection.prepare_cached("DELETE FROM settings WHERE run = ? AND name = ? || ?")?;
    delete.execute(params![run, PREFIX, id])?;
    Ok(())
}

impl Store {
    pub(crate) fn outstanding(&self) -> Result<Vec<Outstanding>> {
        let sql = "SELECT value FROM settings WHERE run = ? AND name GLOB ? || '*'";
        let mut select = self.connection.prepare(sql)?;
        let rows = select.query_map(params![self.run.id, PREFIX], |row| row.get::<_, String>(0))?;
        rows.map(|text| Ok(serde_json::from_str(&text?)?)).collect()
    }

    pub(crate) fn forget_outstanding(&self) -> Result<()> {
        let sql = "DELETE FROM settings WHERE run = ? AND name GLOB ? || '*'";
        self.connection.execute(sql, params![self.run.id, PREFIX])?;
        Ok(())
    }
}
