//! `judge_budget`. It is spent in input order, so that timing never decides what gets judged.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use tokio::sync::oneshot;

use agac_base::digest::Digest;
use agac_workflow::plan::Action;

/// One action's budget, for one pass over its records.
pub(crate) struct JudgeBudget(Rc<RefCell<JudgeBudgetState>>);

#[derive(Default)]
struct JudgeBudgetState {
    limit: usize,
    /// A case that is here costs nothing more.
    charged_cases: HashSet<Digest>,
    issued_turns: u64,
    /// The first ticket that is still out. Only it may spend.
    current_turn: u64,
    /// Later tickets that are back, with what their tasks had spent in an earlier invocation.
    finished_turns: HashMap<u64, Vec<Digest>>,
    waiters: HashMap<u64, oneshot::Sender<()>>,
}

/// A record's place in line. Dropping it lets the next one spend.
pub(crate) struct BudgetTurn {
    budget: Rc<RefCell<JudgeBudgetState>>,
    number: u64,
    earlier_cases: Vec<Digest>,
}

impl JudgeBudget {
    pub(crate) fn for_action(action: &Action) -> Option<Self> {
        let ledger = JudgeBudgetState {
            limit: action.checks.judge_budget()?,
            ..JudgeBudgetState::default()
        };
        Some(Self(Rc::new(ledger.into())))
    }

    /// Counts what earlier rounds of a batch spent, wherever in line their records are.
    pub(crate) fn restore_charged_cases(&self, cases: Vec<Digest>) {
        self.0.borrow_mut().charged_cases.extend(cases);
    }

    /// To be called for each record, in input order.
    pub(crate) fn next_turn(&self) -> BudgetTurn {
        let mut ledger = self.0.borrow_mut();
        ledger.issued_turns += 1;
        BudgetTurn {
            budget: self.0.clone(),
            number: ledger.issued_turns - 1,
            earlier_cases: Vec::new(),
        }
    }
}

impl JudgeBudgetState {
    fn is_exhausted(&self) -> bool {
        self.charged_cases.len() >= self.limit
    }

    fn try_charge(&mut self, case: Digest) -> bool {
        if !self.is_exhausted() {
            self.charged_cases.insert(case);
        }
        self.charged_cases.contains(&case)
    }

    fn wake_waiters(&mut self) {
        // Dropping a sender wakes its ticket. Once all is spent, order decides nothing more.
        self.waiters.remove(&self.current_turn);
        if self.is_exhausted() {
            self.waiters.clear();
        }
    }
}

impl BudgetTurn {
    /// For a record whose stored task stands.
    pub(crate) fn finish_with_stored_cases(mut self, spent: &[Digest]) {
        self.earlier_cases = spent.to_vec();
    }

    /// Whether each case may be judged. Those that may are added to `spent`.
    pub(super) async fn charge_cases(
        &self,
        cases: &[Digest],
        spent: &mut Vec<Digest>,
    ) -> Vec<bool> {
        let (sender, turn) = oneshot::channel();
        {
            let mut ledger = self.budget.borrow_mut();
            ledger.waiters.insert(self.number, sender);
            ledger.wake_waiters();
        }
        let _ = turn.await;
        let mut ledger = self.budget.borrow_mut();
        let afforded: Vec<_> = cases.iter().map(|&case| ledger.try_charge(case)).collect();
        ledger.wake_waiters();
        spent.extend(cases.iter().zip(&afforded).filter(|(_, yes)| **yes).map(|(case, _)| case));
        afforded
    }
}

impl Drop for BudgetTurn {
    fn drop(&mut self) {
        let ledger = &mut *self.budget.borrow_mut();
        ledger.finished_turns.insert(self.number, std::mem::take(&mut self.earlier_cases));
        while let Some(spent) = ledger.finished_turns.remove(&ledger.current_turn) {
            for case in spent {
                ledger.try_charge(case);
            }
            ledger.current_turn += 1;
        }
        ledger.wake_waiters();
    }
}
