//! How one invocation runs a plan.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::plan::{Action, ActionId, Condition};
use crate::record::RowId;
use crate::store::Setting;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Mode {
    /// Each record moves on as soon as its own inputs are ready
    Auto,
    /// One level at a time, its actions together
    Parallel,
    /// One action at a time
    Sequential,
}

pub(crate) struct Settings {
    pub(crate) mode: Mode,
    /// Bounds the actions of a level that work at once, and the requests in flight.
    pub(crate) concurrency_limit: usize,
    /// Replaces the bound on requests.
    pub(crate) max_in_flight: Option<usize>,
    pub(crate) limits: Limits,
    /// When set, the other rows keep what they have.
    pub(crate) only_rows: Option<HashSet<RowId>>,
    /// When set, only the marked actions do work.
    pub(crate) selected: Option<Vec<bool>>,
    /// When set, only this level is looked at.
    pub(crate) level: Option<usize>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            mode: Mode::Auto,
            concurrency_limit: 5,
            max_in_flight: None,
            limits: Limits::default(),
            only_rows: None,
            selected: None,
            level: None,
        }
    }
}

/// Limits that override every action's own. They are stored, so that a retry keeps to them.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub(crate) records: Option<u64>,
    pub(crate) files: Option<u64>,
}

impl Limits {
    pub(crate) fn is_set(self) -> bool {
        self.records.is_some() || self.files.is_some()
    }
}

impl Setting for Limits {
    const NAME: &str = "limits";
}

impl Settings {
    /// The most requests in flight, besides those of actions with slots of their own.
    pub(crate) fn slots(&self) -> usize {
        self.max_in_flight.unwrap_or(self.concurrency_limit)
    }

    /// Whether the command line or the environment limits the records or files.
    pub(crate) fn is_limited(&self) -> bool {
        self.limits.is_set()
    }

    /// Whether it asks for all the work that there is.
    pub(crate) fn is_whole(&self) -> bool {
        !self.is_limited()
            && self.only_rows.is_none()
            && self.selected.is_none()
            && self.level.is_none()
    }

    pub(crate) fn selects(&self, action: ActionId) -> bool {
        self.selected.as_ref().is_none_or(|selected| selected[action])
    }

    /// Whether the action must meet its records in order.
    pub(super) fn is_ordered(&self, action: &Action) -> bool {
        let guard = action.guard.as_ref().map(|guard| &guard.condition);
        self.record_limit(action).is_some()
            || action.works_in_order()
            || action.checks.judge_budget().is_some()
            || matches!(guard, Some(Condition::Function { .. }))
    }

    pub(crate) fn record_limit(&self, action: &Action) -> Option<u64> {
        self.limits.records.or(action.record_limit)
    }

    pub(crate) fn file_limit(&self, action: &Action) -> Option<u64> {
        self.limits.files.or(action.file_limit)
    }
}
