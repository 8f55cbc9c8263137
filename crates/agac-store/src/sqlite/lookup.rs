//! Finds one input row and its records in the store, without reading the rows before it.

use anyhow::{Context, Result};
use rusqlite::{OptionalExtension, params};
use uuid::Uuid;

use super::Store;
use crate::record::{RowTree, WorkflowGraph};

impl Store {
    /// Returns the position in the staged input of the row with this id.
    pub fn row_position(&self, guid: Uuid) -> Result<Option<u64>> {
        let sql =
            "SELECT position FROM rows JOIN staged ON row = id WHERE rows.run = ? AND guid = ?";
        let values = params![self.run.id, guid.as_bytes()];
        let found = self.connection.query_row(sql, values, |row| row.get::<_, i64>(0));
        Ok(found.optional()?.map(|position| position as u64))
    }

    /// Returns the row at `position`, with the records of every action as they are stored.
    pub fn row_tree_at(&self, graph: &WorkflowGraph, position: u64) -> Result<RowTree> {
        self.row_trees(graph)?
            .read_at(graph, position)?
            .context("the store lacks a row of the input")
    }
}
