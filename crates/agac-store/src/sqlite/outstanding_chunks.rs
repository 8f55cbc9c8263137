//! Lists the chunks (groups of tasks sent to remote workers together) that are still with a worker,
//! or whose results are not all stored yet. Each chunk is a row of the run's settings.

use agac_base::digest::Digest;
use anyhow::Result;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::Store;

const CHUNK_SETTING_PREFIX: &str = "chunk:";

#[derive(Serialize, Deserialize)]
pub struct OutstandingChunk {
    /// The id of the chunk's activity on the server that hands out the work.
    pub id: String,
    pub queue: String,
    /// The keys of the chunk's remote tasks, in order.
    #[serde(rename = "keys")]
    pub task_keys: Vec<Digest>,
}

pub(super) fn insert_chunk(
    connection: &Connection,
    run: i64,
    chunk: &OutstandingChunk,
) -> Result<()> {
    let mut insert = connection.prepare_cached("INSERT INTO settings VALUES (?, ? || ?, ?)")?;
    insert.execute(params![run, CHUNK_SETTING_PREFIX, chunk.id, serde_json::to_string(chunk)?])?;
    Ok(())
}

pub(super) fn delete_chunk(connection: &Connection, run: i64, id: &str) -> Result<()> {
    let mut delete =
        connection.prepare_cached("DELETE FROM settings WHERE run = ? AND name = ? || ?")?;
    delete.execute(params![run, CHUNK_SETTING_PREFIX, id])?;
    Ok(())
}

impl Store {
    pub fn outstanding_chunks(&self) -> Result<Vec<OutstandingChunk>> {
        let sql = "SELECT value FROM settings WHERE run = ? AND name GLOB ? || '*'";
        let mut select = self.connection.prepare(sql)?;
        let rows = select
            .query_map(params![self.run.id, CHUNK_SETTING_PREFIX], |row| row.get::<_, String>(0))?;
        rows.map(|text| Ok(serde_json::from_str(&text?)?)).collect()
    }

    pub fn clear_outstanding_chunks(&self) -> Result<()> {
        let sql = "DELETE FROM settings WHERE run = ? AND name GLOB ? || '*'";
        self.connection.execute(sql, params![self.run.id, CHUNK_SETTING_PREFIX])?;
        Ok(())
    }
}
