//! Finds one input row and its records in the store, without reading the rows before it.

use std::rc::Rc;

use anyhow::{Context, Result};
use rusqlite::{OptionalExtension, params};
use uuid::Uuid;

use super::{Store, TreeSelection};
use crate::record::{ActionNode, InputRow, RowId, RowTree, WorkflowGraph};

impl Store {
    /// Returns the position of the input row or the group with this id.
    pub fn row_position(&self, graph: &WorkflowGraph, guid: Uuid) -> Result<Option<u64>> {
        let sql = "SELECT id FROM rows WHERE run = ? AND guid = ?";
        let row =
            self.connection.query_row(sql, params![self.run.id, guid.as_bytes()], |row| row.get(0));
        row.optional()?.map_or(Ok(None), |row| self.position_of_row(graph, row))
    }

    /// Returns the position of a stored row, or `None` if it has left the input or the groups.
    pub fn position_of_row(&self, graph: &WorkflowGraph, row: RowId) -> Result<Option<u64>> {
        let mut select = self.connection.prepare_cached(
            "SELECT NULL, position FROM staged WHERE row = ?1
             UNION ALL SELECT grouping, position FROM group_rows WHERE row = ?1",
        )?;
        let found: Option<(Option<String>, i64)> =
            select.query_row([row], |row| row.try_into()).optional()?;
        Ok(found.and_then(|(grouping, number)| {
            let row_set = match grouping {
                Some(name) => Some(graph.groupings().find(|node| node.name == name)?.id),
                None => None,
            };
            Some(InputRow::position_of(row_set, number as u64))
        }))
    }

    /// Returns the row at `position` with the stored tasks of `node`, and the actions above that
    /// resolved as a run sees them before any `take` has ended.
    pub fn row_tree_above(
        &self,
        graph: &WorkflowGraph,
        node: &ActionNode,
        position: u64,
    ) -> Result<Option<RowTree>> {
        let (row_set, number) = InputRow::split_position(position);
        let selection = TreeSelection {
            row_set,
            numbers: number..number + 1,
            cutoffs: Some(Vec::new()),
            to_resolve: node.branches.clone(),
            to_load: vec![node.id],
            cache: Rc::default(),
        };
        self.selected_row_trees(graph, selection)?.next().transpose()
    }

    /// Returns the row at `position`, with the records of every action as they are stored.
    pub fn row_tree_at(&self, graph: &WorkflowGraph, position: u64) -> Result<RowTree> {
        self.row_trees(graph)?
            .read_at(graph, position)?
            .context("the store lacks a row of the input")
    }
}
