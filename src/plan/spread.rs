//! Which of a plan's work may go to other machines.

use super::{Action, Plan, Work};

pub(crate) const QUEUE_RULE: &str = "a queue's name is up to 100 letters, digits and `._-`";

pub(crate) fn is_queue(name: &str) -> bool {
    let fits = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    (1..=100).contains(&name.len()) && name.chars().all(fits)
}

impl Plan {
    /// Makes it the plan of a run on many machines. What may keep state from one record to the
    /// next stays with the coordinator, unless it names a queue.
    pub(crate) fn spread(&mut self) {
        for action in &mut self.actions {
            action.is_spread =
                action.has_tools() && (action.queue.is_some() || !action.works_in_order());
        }
    }
}

impl Action {
    pub(crate) fn has_tools(&self) -> bool {
        matches!(self.work, Work::Tool(_) | Work::Mcp(_)) || self.agent().is_some()
    }

    /// A tool may keep state from one record to the next.
    pub(crate) fn works_in_order(&self) -> bool {
        match &self.work {
            Work::Tool(tool) => tool.workers == 1 && !self.is_spread,
            Work::Mcp(_) => self.record_concurrency == Some(1),
            _ => self.agent().is_some_and(|agent| agent.works_alone),
        }
    }

    /// How many calls of its function one machine makes at once.
    pub(crate) fn processes(&self) -> usize {
        if let Work::Tool(tool) = &self.work { tool.workers } else { 1 }
    }

    /// Whether workers do any of its work.
    pub(crate) fn has_errands(&self) -> bool {
        self.is_spread || self.models().any(|model| !model.is_batched())
    }
}
