//! What each `take` found when it last ran. Readers derive from it which records are not needed, so
//! those need no task, and work that a run did beyond that point never shows.

use std::collections::BTreeMap;
use std::ops::Range;

use agac_workflow::plan::ActionId;
use anyhow::Result;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Store, StoredSetting};
use crate::record::{RowId, WorkflowGraph};

/// The results of the takes, by name.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct TakeResults(pub BTreeMap<String, TakeResult>);

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct TakeResult {
    /// How many rows it took to find enough records, if the take could end early.
    pub rows_needed: Option<u64>,
    pub taken: u64,
    /// How many records were asked for. With `per`, that is `count` for each value.
    pub wanted: u64,
}

impl TakeResult {
    /// Returns how many of the wanted records the take lacks.
    pub fn shortfall(self) -> u64 {
        self.wanted.saturating_sub(self.taken)
    }
}

impl StoredSetting for TakeResults {
    const NAME: &str = "takes";
}

/// Each take that ended early, with the number of rows that it needed.
pub type Cutoffs = Vec<(ActionId, u64)>;

impl TakeResults {
    pub fn cutoffs(&self, graph: &WorkflowGraph) -> Cutoffs {
        let takes = graph.nodes.iter().filter(|node| node.is_stopping_take());
        takes.filter_map(|node| Some((node.id, self.0.get(&node.name)?.rows_needed?))).collect()
    }
}

/// The rows that each take needed if it ended early, by its name, as ascending ranges of their ids.
/// The stored value is that of the run before the latest, for `agac diff`.
#[derive(Default, Serialize, Deserialize)]
pub struct NeededRows(BTreeMap<String, Vec<Range<RowId>>>);

impl StoredSetting for NeededRows {
    const NAME: &str = "previously_needed_rows";
}

impl NeededRows {
    /// Returns the takes that had enough records without `row`.
    pub(super) fn takes_without(&self, graph: &WorkflowGraph, row: RowId) -> Vec<ActionId> {
        let lacks_row = |ranges: &Vec<Range<RowId>>| {
            let nearest = ranges.get(ranges.partition_point(|range| range.end <= row));
            !nearest.is_some_and(|range| range.contains(&row))
        };
        let takes = graph.nodes.iter().filter(|node| self.0.get(&node.name).is_some_and(lacks_row));
        takes.map(|node| node.id).collect()
    }
}

impl Store {
    /// Returns the rows that the last run's takes needed. The input must still be that run's.
    pub fn needed_rows(&self) -> Result<NeededRows> {
        let graph: WorkflowGraph = self.load_setting()?;
        let mut select = self.connection.prepare(
            "SELECT row FROM staged WHERE ?1 IS NULL AND run = ?2 AND position < ?3
             UNION ALL SELECT row FROM group_rows WHERE grouping = ?1 AND position < ?3 ORDER BY row",
        )?;
        let mut needed = NeededRows::default();
        for (take, row_count) in self.load_setting::<TakeResults>()?.cutoffs(&graph) {
            let take = &graph.nodes[take];
            let grouping = take.row_set.map(|action| &graph.nodes[action].name);
            let ranges = needed.0.entry(take.name.clone()).or_default();
            let values = params![grouping, self.run.id, row_count as i64];
            for row in select.query_map(values, |row| row.get::<_, RowId>(0))? {
                let row = row?;
                match ranges.last_mut() {
                    Some(last) if last.end == row => last.end += 1,
                    _ => ranges.push(row..row + 1),
                }
            }
        }
        Ok(needed)
    }
}
