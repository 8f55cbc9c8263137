//! Decides whether an agent may run a shell command. It prevents accidents, and is not a sandbox.
//!
//! `prescan` rejects syntax that hides a command or would overload the parser, `parts` splits the
//! command line into simple commands, and `programs` finds the programs that each of those starts.
//! [`BashPolicy`] then matches its rules against the result.

mod error;
mod parts;
mod policy;
mod prescan;
mod programs;
#[cfg(test)]
mod tests;
mod word;
mod wrapper;

pub use self::policy::{
    BashPolicy, BashRule, BashRuleAction, DefaultBehavior, Denial, DenialKind, DenyBehavior,
};
