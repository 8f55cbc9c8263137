//! Which of a plan's work may go to other machines.

use super::{Action, ActionWork};

pub const QUEUE_NAME_HINT: &str = "a queue's name is up to 100 letters, digits and `._-`";

pub fn is_valid_queue_name(name: &str) -> bool {
    let fits = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    (1..=100).contains(&name.len()) && name.chars().all(fits)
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

    /// A tool may keep state from one record to the next.
    pub fn is_sequential(&self) -> bool {
        match &self.work {
            ActionWork::Tool(tool) => tool.workers == 1 && !self.is_remote,
            ActionWork::Mcp(_) => self.record_concurrency == Some(1),
            _ => self.agent().is_some_and(|agent| agent.is_sequential),
        }
    }

    /// How many calls of its function one machine makes at once.
    pub fn process_count(&self) -> usize {
        if let ActionWork::Tool(tool) = &self.work { tool.workers } else { 1 }
    }

    /// Whether workers do any of its work.
    pub fn has_remote_tasks(&self) -> bool {
        self.is_remote || self.models().any(|model| !model.is_batched())
    }
}
