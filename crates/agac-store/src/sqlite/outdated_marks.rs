//! Marks an action's stored results as outdated, where no digest shows the change. A mark deletes
//! nothing: the tasks and their calls stay until a run has replaced them.
//!
//! An "outdated" mark makes the next run do the tasks again. An "unchecked" mark only makes readers
//! distrust them, until a run has compared each task with what it would see now.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use rusqlite::params;
use serde::{Deserialize, Serialize};

use super::{Store, StoredSetting};
use crate::record::{ActionInput, ActionNode, InvocationId, OutdatedReason, Task};

/// The actions whose results may have been outdated by a change that no digest of theirs shows.
/// Readers (commands that only read the store) treat those results as outdated until a run has
/// looked at them again.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct UncheckedActions(pub(super) BTreeMap<String, UncheckedMark>);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct UncheckedMark {
    pub(super) reason: OutdatedReason,
    /// Tasks that this invocation or a later one wrote have seen the change.
    pub(super) invocation: InvocationId,
}

impl StoredSetting for UncheckedActions {
    const NAME: &str = "unchecked";
}

/// A reader's test of each stored task, for changes that can be detected only with the compiled
/// workflow.
#[derive(Clone)]
pub struct OutdatedCheck {
    pub test: Arc<OutdatedTestFn>,
    /// Whether `test` reads the record's `source`.
    pub reads_source: bool,
}

type OutdatedTestFn =
    dyn Fn(&ActionNode, &ActionInput, &Task) -> Option<OutdatedReason> + Send + Sync;

/// All that one reader has been told to show as outdated, which another reader can take over.
#[derive(Clone)]
pub struct OutdatedAssumptions {
    actions: UncheckedActions,
    check: Option<OutdatedCheck>,
}

impl Store {
    pub fn outdated_assumptions(&self) -> OutdatedAssumptions {
        OutdatedAssumptions {
            actions: self.assumed_outdated.clone(),
            check: self.outdated_check.clone(),
        }
    }

    pub fn set_outdated_assumptions(&mut self, assumptions: OutdatedAssumptions) {
        self.assumed_outdated = assumptions.actions;
        self.outdated_check = assumptions.check;
    }

    /// Makes this reader show each task that fails `check` as outdated. It writes nothing.
    pub fn set_outdated_check(&mut self, check: OutdatedCheck) {
        self.outdated_check = Some(check);
    }

    /// Makes the next run do all of the action's tasks again, reusing the stored calls whose
    /// requests are unchanged.
    pub fn mark_outdated(&self, action: &str, reason: OutdatedReason) -> Result<()> {
        self.connection.execute(
            "UPDATE tasks SET outdated = ? WHERE action = ? AND outdated IS NULL",
            params![serde_json::to_string(&reason)?, action],
        )?;
        Ok(())
    }

    /// Makes this reader show all of the action's results as outdated. It writes nothing.
    pub fn assume_outdated(&mut self, action: &str, reason: OutdatedReason) {
        let mark = UncheckedMark { reason, invocation: InvocationId::MAX };
        self.assumed_outdated.0.insert(action.to_owned(), mark);
    }

    /// Makes readers show the results from before `invocation` as outdated, until
    /// [`Self::mark_checked`]. Unlike [`Self::mark_outdated`], it makes no run do a task again.
    pub fn mark_unchecked(
        &self,
        action: &str,
        reason: OutdatedReason,
        invocation: InvocationId,
    ) -> Result<()> {
        self.mark_all_unchecked(&[(action, reason)], invocation)
    }

    /// Does what [`Self::mark_unchecked`] does, for each of these actions.
    pub fn mark_all_unchecked(
        &self,
        marks: &[(&str, OutdatedReason)],
        invocation: InvocationId,
    ) -> Result<()> {
        if marks.is_empty() {
            return Ok(());
        }
        let mut unchecked: UncheckedActions = self.load_setting()?;
        for &(action, reason) in marks {
            unchecked.0.insert(action.to_owned(), UncheckedMark { reason, invocation });
        }
        self.save_setting(&unchecked)
    }

    /// Lets readers trust the action's results again.
    pub fn mark_checked(&self, action: &str) -> Result<()> {
        let mut unchecked: UncheckedActions = self.load_setting()?;
        if unchecked.0.remove(action).is_some() {
            self.save_setting(&unchecked)?;
        }
        Ok(())
    }
}
