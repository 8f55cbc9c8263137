//! The guard language, which is like SQL's `WHERE`. See `docs/reference/guards.md`.
//!
//! A guard is a condition such as `review.stars >= 4` that decides whether an action runs on a
//! record. Rules on an action's output use the same language. [`Expr`] is a parsed condition.

mod ast;
mod comparison;
mod constant;
mod decimal;
mod display;
mod evaluation;
mod lexer;
mod operand_domain;
mod parser;
#[cfg(test)]
mod tests;
mod text_order;

pub use agac_base::text::SyntaxError;

pub use self::ast::{Expr, ExprField};
pub use self::comparison::loosely_equal;
pub(crate) use self::comparison::{Operand, compare_values};
pub use self::operand_domain::DeclaredField;
