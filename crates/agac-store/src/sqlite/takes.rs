//! What each `take` found when it last ran. Readers derive from it which records are not needed, so
//! those need no task, and work that a run did beyond that point never shows.

use std::collections::BTreeMap;

use agac_workflow::plan::ActionId;
use serde::{Deserialize, Serialize};

use super::StoredSetting;
use crate::record::WorkflowGraph;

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
