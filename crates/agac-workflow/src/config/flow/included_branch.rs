//! A copy of a branch (a reusable list of actions) after it is expanded and before it is linked.
//! Its actions have been read, but they still name each other by their short names, without the
//! copy's prefix.

use std::ops::Range;
use std::rc::Rc;

use agac_base::diagnostic::SpannedText;
use indexmap::IndexMap;

use super::branch::BranchFile;

/// One copy of a branch, made by an `include` or by a round of a `loop`.
pub(super) struct IncludedBranch {
    /// The name that `as` or the loop gives this copy, or else the branch's own.
    pub(super) name: SpannedText,
    pub(super) branch: Rc<BranchFile>,
    /// The text that is put before each action's name. It is empty for an `include` with no `as`.
    pub(super) prefix: String,
    /// The indexes of its actions in the action list.
    pub(super) members: Range<usize>,
    /// The members that depend on no other member.
    pub(super) first_members: Vec<usize>,
    /// The name of the loop, if this copy is one of its rounds.
    pub(super) loop_name: Option<String>,
    /// The short names of its actions and of their versions.
    pub(super) short_names: Vec<String>,
    pub(super) removed_actions: Vec<String>,
    pub(super) inputs: IndexMap<String, BranchInputBinding>,
}

/// What an input of a branch is bound to in one copy.
pub(super) enum BranchInputBinding {
    WorkflowAction(SpannedText),
    /// An action of the loop's previous round. The first round has no `earlier_prefix`.
    Feedback {
        action: String,
        earlier_prefix: Option<String>,
    },
    /// An error has left the input unbound.
    Unbound,
}

impl IncludedBranch {
    /// Returns the full names of the actions that the workflow may read.
    pub(super) fn outputs(&self) -> Vec<String> {
        let kept =
            self.branch.outputs.iter().filter(|output| !self.removed_actions.contains(output));
        kept.map(|output| format!("{}{output}", self.prefix)).collect()
    }
}
