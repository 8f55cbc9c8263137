//! The verdicts that stop a record at an action: a review has rejected it, or its loop never met
//! `until`. An action that reads the verdict gets such a record all the same.

use agac_lang::expr::Expr;

/// A verdict that a record must have passed to leave an action.
#[derive(Clone, Debug)]
pub struct RequiredVerdict {
    /// The name of the review or the loop.
    pub action: String,
    pub kind: VerdictKind,
    /// Whether that action belongs to an upstream workflow, whose namespaces the row carries.
    pub is_upstream: bool,
}

#[derive(Clone, Debug)]
pub enum VerdictKind {
    Review,
    Loop {
        /// The name of the last round's `result` action. A record that passed earlier never comes
        /// to it.
        last_result: String,
        until: Expr,
        /// Whether the `result` action judges another action of its round and is fed back to the
        /// next. Like a review, it then holds a verdict and not the work.
        is_critique: bool,
    },
}
