//! What an invocation may spend, and how long it stays.

use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::error::UserError;
use crate::fleet::TemporalAddress;
use crate::plan::{Action, Plan};
use crate::vendors::Budget;

/// Shared by all the workflows that one command runs.
#[derive(Default)]
pub(crate) struct RunOptions {
    pub(crate) budget: Option<Budget>,
    pub(crate) batch_wait: Option<BatchWaitOptions>,
    /// With none, a review's records are left parked at once.
    pub(crate) review_host: Option<ReviewHost>,
    /// With none, all work is done on this machine.
    pub(crate) remote_workers: Option<RemoteWorkerOptions>,
}

pub(crate) struct RemoteWorkerOptions {
    pub(crate) address: TemporalAddress,
    /// For the actions that name none.
    pub(crate) default_queue: String,
    /// What chooses them on a command line, with a space before it.
    pub(crate) flags: String,
}

/// Serves the page for a review, given its action and its port, and returns a link to it.
pub(crate) type ReviewHost = Box<dyn Fn(&Plan, &str, u16) -> Result<String> + Send + Sync>;

/// Stays until no record waits for a batch.
#[derive(Clone, Copy)]
pub(crate) struct BatchWaitOptions {
    pub(crate) poll_interval: Duration,
    pub(crate) timeout: Option<Duration>,
}

impl RunOptions {
    /// Refuses a budget that could not be kept.
    pub(crate) fn check_budget(&self, plan: &Plan) -> Result<()> {
        let models = plan.actions.iter().flat_map(Action::models);
        let checked =
            models.filter(|_| self.budget.is_some()).try_for_each(Budget::check_price_known);
        checked.map_err(|halt| anyhow!(UserError::from(halt)))
    }
}
