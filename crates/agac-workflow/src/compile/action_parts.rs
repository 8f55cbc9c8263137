//! The result of compiling one action, before the plan gives it an id and a level.

use agac_lang::expr::Expr;

use crate::plan::{ActionWork, Checks, ContextScope, Grouping, Guard};

/// The fields of an [`Action`](crate::plan::Action) that refer to other actions or their fields,
/// with those names resolved.
pub(super) struct CompiledActionParts {
    pub(super) guard: Option<Guard>,
    pub(super) until: Option<Expr>,
    pub(super) scope: ContextScope,
    pub(super) work: ActionWork,
    pub(super) checks: Checks,
    pub(super) grouping: Option<Grouping>,
}
