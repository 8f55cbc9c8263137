//! An action's compiled guard: the condition on a record, and what happens if it is not met.

use agac_lang::expr::Expr;

use super::function::PythonFunction;

/// A condition that a record must meet for the action to work on it.
pub struct Guard {
    pub condition: GuardCondition,
    /// Whether a record passes when the condition is false, instead of true.
    pub is_inverted: bool,
    /// The condition as written, for messages.
    pub text: String,
    pub on_false: OnFalse,
}

pub enum GuardCondition {
    /// An expression, in which every field starts with a namespace.
    Expr(Expr),
    Function {
        function: PythonFunction,
        /// The setting as it is written. Only `true` lets a record through if the function raises.
        passthrough_on_error: Option<bool>,
    },
}

impl Guard {
    /// Returns the paths that the guard's expression reads. A function has none.
    pub fn field_paths(&self) -> Vec<&[String]> {
        match &self.condition {
            GuardCondition::Expr(expr) => {
                expr.fields().iter().map(|field| &field.path[..]).collect()
            }
            GuardCondition::Function { .. } => Vec::new(),
        }
    }
}

/// What happens to a record that does not pass a guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnFalse {
    /// The record goes no further.
    Filter,
    /// The record goes on without this action's output.
    Skip,
    /// The action works on the record all the same, with a warning.
    Warn,
    /// The record takes another way, and a join may bring it back.
    SendElsewhere,
}

impl OnFalse {
    pub fn name(self) -> &'static str {
        match self {
            Self::Filter => "filter",
            Self::Skip => "skip",
            Self::Warn => "warn",
            Self::SendElsewhere => "sent_elsewhere",
        }
    }
}
