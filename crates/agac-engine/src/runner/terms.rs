//! What an invocation may spend, and how long it stays.

use std::time::Duration;

use anyhow::{Result, anyhow};

use crate::distributed::TemporalAddress;
use agac_base::error::UserError;
use agac_llm::Budget;
use agac_workflow::plan::{Action, Plan};

/// Shared by all the workflows that one command runs.
#[derive(Default)]
pub struct RunOptions {
    pub budget: Option<Budget>,
    pub batch_wait: Option<BatchWaitOptions>,
    /// With none, a review's records are left parked at once.
    pub review_host: Option<ReviewHost>,
    /// With none, all work is done on this machine.
    pub remote_workers: Option<RemoteWorkerOptions>,
}

pub struct RemoteWorkerOptions {
    pub address: TemporalAddress,
    /// For the actions that name none.
    pub default_queue: String,
    /// What chooses them on a command line, with a space before it.
    pub flags: String,
}

/// Serves the page for a review, given its action and its port, and returns a link to it.
pub type ReviewHost = Box<dyn Fn(&Plan, &str, u16) -> Result<String> + Send + Sync>;

/// Stays until no record waits for a batch.
#[derive(Clone, Copy)]
pub struct BatchWaitOptions {
    pub poll_interval: Duration,
    pub timeout: Option<Duration>,
}

impl RunOptions {
    /// Refuses a budget that could not be kept.
    pub fn check_budget(&self, plan: &Plan) -> Result<()> {
        let models = plan.actions.iter().flat_map(Action::models);
        let checked =
            models.filter(|_| self.budget.is_some()).try_for_each(Budget::check_price_known);
        checked.map_err(|halt| anyhow!(UserError::from(halt)))
    }
}
