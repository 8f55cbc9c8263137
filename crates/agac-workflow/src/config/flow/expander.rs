//! The state of the first pass over flow entries (`include`, `route`, `join` and `loop`), which
//! adds their actions to the workflow. Each kind of entry adds an `expand_*` method in its own
//! file.

use agac_base::diagnostic::Finding;

use super::branch::BranchLoader;
use super::included_branch::IncludedBranch;
use crate::config::action_list::{ActionDefaults, ActionList};

/// Adds the actions that flow entries generate. Its `expand_*` methods return `None` after an
/// error.
pub(super) struct FlowExpander<'a, 'r> {
    pub(super) action_list: &'a mut ActionList<'r>,
    pub(super) defaults: &'a ActionDefaults<'a>,
    pub(super) branch_loader: BranchLoader<'a>,
    /// The copies of branches (reusable lists of actions) that `include` and `loop` entries have
    /// made so far.
    pub(super) instances: Vec<IncludedBranch>,
}

impl FlowExpander<'_, '_> {
    pub(super) fn report(&mut self, finding: Finding) {
        self.action_list.reader.findings.push(finding);
    }
}
