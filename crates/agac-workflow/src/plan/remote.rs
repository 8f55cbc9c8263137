//! Decides which of an action's work may go to workers on other machines in a distributed run, and
//! which must be done one record at a time.

use super::action::Action;
use super::work::ActionWork;

const MAX_QUEUE_NAME_BYTES: usize = 100;
/// The hint for a name that [`is_valid_queue_name`] refuses.
pub const QUEUE_NAME_HINT: &str = "a queue's name is up to 100 letters, digits and `._-`";

pub fn is_valid_queue_name(name: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    (1..=MAX_QUEUE_NAME_BYTES).contains(&name.len()) && name.chars().all(is_allowed)
}

impl Action {
    /// Whether a run on many machines calls this action's tools on workers. A tool that may keep
    /// state from one record to the next stays with the coordinator, unless it names a queue.
    pub(crate) fn may_run_tools_remotely(&self) -> bool {
        self.has_tools() && (self.queue.is_some() || !self.is_sequential())
    }

    pub fn has_tools(&self) -> bool {
        matches!(self.work, ActionWork::Tool(_) | ActionWork::Mcp(_)) || self.agent().is_some()
    }

    /// Whether the action must take its records one at a time, as its tool may keep state from one
    /// to the next.
    pub fn is_sequential(&self) -> bool {
        match &self.work {
            ActionWork::Tool(tool) => tool.workers == 1 && !self.is_remote,
            ActionWork::Mcp(_) => self.record_concurrency == Some(1),
            _ => self.agent().is_some_and(|agent| agent.is_sequential),
        }
    }

    /// Returns how many calls of the action's function one machine makes at once.
    pub fn process_count(&self) -> usize {
        if let ActionWork::Tool(tool) = &self.work { tool.workers } else { 1 }
    }

    /// Whether workers do any of the action's work in a distributed run.
    pub fn has_remote_tasks(&self) -> bool {
        self.is_remote || self.models().any(|model| !model.is_batched())
    }
}
