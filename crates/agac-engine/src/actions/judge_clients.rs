//! The model clients of a workflow's `llm_judge` rules, and the locks that keep two records from
//! paying for the same vote.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use agac_base::digest::Digest;
use agac_llm::{ModelClient, Transport};
use agac_workflow::plan::{ActionId, Plan};
use anyhow::Result;
use tokio::sync::Mutex;

/// Identifies one vote of a judge on one value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct VoteId {
    /// The key of the judged value together with its rule.
    pub(super) case: Digest,
    pub(super) number: u32,
}

pub(super) struct JudgeClients {
    /// The client for each action and index of a rule.
    clients: HashMap<(ActionId, usize), ModelClient>,
    /// A lock for each vote that is being asked for.
    vote_locks: RefCell<HashMap<VoteId, Rc<Mutex<()>>>>,
}

impl JudgeClients {
    pub(super) fn new(plan: &Plan, transport: &Transport) -> Result<Self> {
        let mut clients = HashMap::new();
        for action in &plan.actions {
            let Some(expect) = &action.checks.expect else { continue };
            for (rule_index, judge) in expect.judges() {
                clients.insert((action.id, rule_index), transport.client(&judge.model)?);
            }
        }
        Ok(Self { clients, vote_locks: RefCell::default() })
    }

    pub(super) fn client(&self, action: ActionId, rule_index: usize) -> &ModelClient {
        &self.clients[&(action, rule_index)]
    }

    /// Runs `ask` while no other task asks for the same vote. A task that had to wait then finds
    /// the vote in the store.
    pub(super) async fn with_vote_lock<T>(&self, vote: VoteId, ask: impl Future<Output = T>) -> T {
        let lock = self.vote_locks.borrow_mut().entry(vote).or_default().clone();
        let guard = lock.lock().await;
        let answer = ask.await;
        drop(guard);
        // One reference is the map's and one is `lock`. Any other belongs to a waiting task.
        let has_waiters = Rc::strong_count(&lock) > 2;
        if !has_waiters {
            self.vote_locks.borrow_mut().remove(&vote);
        }
        answer
    }
}
