//! Decides whether a stored result is current, and says why not.
//!
//! The engine and every reader of the store gather [`Facts`] and pass them to [`check`], which has
//! no side effects. The facts become known in stages, and the later ones are expensive. So a task
//! (one action's work on one record) is checked once at each stage that it reaches:
//!
//! 1. [`Facts::Action`] when it is read from the store;
//! 2. [`Facts::Record`] once the record that reaches the action is known;
//! 3. [`Facts::Workflow`] in a reader, or [`Facts::Screening`] in a run;
//! 4. [`Facts::View`] or [`Facts::FileToolView`] in a run, if it failed stage 2 or 3. A task that
//!    passes here is reused, because the part of the record that its action sees is unchanged.

mod facts;
mod rules;
#[cfg(test)]
mod tests;
mod verdict;

pub use self::facts::{
    CheckedBy, Facts, LazyRecheck, LimitStatus, ScreeningFacts, UncheckedChange, ViewFacts,
    observed_digest,
};
pub use self::rules::check;
pub use self::verdict::{Freshness, StaleReason};
