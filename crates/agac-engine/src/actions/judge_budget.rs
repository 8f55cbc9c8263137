//! Implements `judge_budget`, the most cases that an action's judges may be asked about. A case is
//! one value that one judge (the model of an `llm_judge` rule) is asked about.
//!
//! Tasks run at the same time, but they spend the budget in input order, so that timing never
//! decides what gets judged. Each record takes a numbered turn, and waits for it before it spends.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::mem;
use std::rc::Rc;

use agac_base::digest::Digest;
use agac_workflow::plan::Action;
use tokio::sync::oneshot;

/// One action's budget, for one pass over its records.
pub(crate) struct JudgeBudget(Rc<RefCell<JudgeBudgetState>>);

#[derive(Default)]
struct JudgeBudgetState {
    limit: usize,
    /// The cases that have been counted. Judging one of them again costs nothing.
    charged_cases: HashSet<Digest>,
    issued_turns: u64,
    /// The earliest turn that has not finished. Only that turn may spend.
    current_turn: u64,
    /// The later turns that have finished, each with the cases that its stored task had judged.
    finished_turns: HashMap<u64, Vec<Digest>>,
    /// The turns that wait to spend. Dropping a sender wakes its turn.
    waiters: HashMap<u64, oneshot::Sender<()>>,
}

/// A record's place in line. Dropping it lets the next record spend.
pub(crate) struct BudgetTurn {
    budget: Rc<RefCell<JudgeBudgetState>>,
    number: u64,
    /// The cases of the record's stored task, which are charged once the turn comes.
    stored_cases: Vec<Digest>,
}

impl JudgeBudget {
    /// Returns `None` if the action sets no `judge_budget`.
    pub(crate) fn for_action(action: &Action) -> Option<Self> {
        let limit = action.checks.judge_budget()?;
        let state = JudgeBudgetState { limit, ..JudgeBudgetState::default() };
        Some(Self(Rc::new(RefCell::new(state))))
    }

    /// Charges the cases that earlier rounds of a batch run judged, without waiting for their
    /// records' turns.
    pub(crate) fn restore_charged_cases(&self, cases: Vec<Digest>) {
        self.0.borrow_mut().charged_cases.extend(cases);
    }

    /// Returns the next place in line. Call it once for each record, in input order.
    pub(crate) fn next_turn(&self) -> BudgetTurn {
        let mut state = self.0.borrow_mut();
        let number = state.issued_turns;
        state.issued_turns += 1;
        BudgetTurn { budget: self.0.clone(), number, stored_cases: Vec::new() }
    }
}

impl JudgeBudgetState {
    fn is_exhausted(&self) -> bool {
        self.charged_cases.len() >= self.limit
    }

    /// Counts the case if there is room, and returns whether it may be judged.
    fn try_charge(&mut self, case: Digest) -> bool {
        if !self.is_exhausted() {
            self.charged_cases.insert(case);
        }
        self.charged_cases.contains(&case)
    }

    fn wake_waiters(&mut self) {
        self.waiters.remove(&self.current_turn);
        // Once the budget is spent, the order no longer matters, so no turn needs to wait.
        if self.is_exhausted() {
            self.waiters.clear();
        }
    }
}

impl BudgetTurn {
    /// Ends the turn of a record whose stored task is reused, and charges the cases of that task.
    pub(crate) fn finish_with_stored_cases(mut self, cases: &[Digest]) {
        self.stored_cases = cases.to_vec();
    }

    /// Waits for the turn, and returns for each case whether it may be judged. The allowed cases
    /// are added to `charged`.
    pub(super) async fn charge_cases(
        &self,
        cases: &[Digest],
        charged: &mut Vec<Digest>,
    ) -> Vec<bool> {
        self.wait().await;
        let mut state = self.budget.borrow_mut();
        let mut within_budget = Vec::with_capacity(cases.len());
        for &case in cases {
            let is_within_budget = state.try_charge(case);
            if is_within_budget {
                charged.push(case);
            }
            within_budget.push(is_within_budget);
        }
        state.wake_waiters();
        within_budget
    }

    async fn wait(&self) {
        let (sender, receiver) = oneshot::channel();
        {
            let mut state = self.budget.borrow_mut();
            state.waiters.insert(self.number, sender);
            state.wake_waiters();
        }
        // Nothing is ever sent: the sender is dropped when the turn has come.
        let _ = receiver.await;
    }
}

impl Drop for BudgetTurn {
    fn drop(&mut self) {
        let state = &mut *self.budget.borrow_mut();
        state.finished_turns.insert(self.number, mem::take(&mut self.stored_cases));
        while let Some(stored_cases) = state.finished_turns.remove(&state.current_turn) {
            for case in stored_cases {
                state.try_charge(case);
            }
            state.current_turn += 1;
        }
        state.wake_waiters();
    }
}
