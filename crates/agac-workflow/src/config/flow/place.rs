//! What flow entries add to an action.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::plan::CondEdge;
use agac_base::diagnostic::{Code, Finding, Span, SpannedText, quoted_list};

#[derive(Default)]
pub struct FlowContext {
    /// What `as` or a loop puts before its name.
    pub prefix: String,
    /// The copy of a branch that it belongs to.
    pub(crate) branch_instance: Option<Arc<BranchInstance>>,
    pub gate: Option<FlowGate>,
    /// For a round's `result`: the condition on which a record leaves the loop after it.
    pub until: Option<SpannedText>,
    /// Whether it is a `join` entry, as opposed to the end of a loop.
    pub(crate) is_join: bool,
    /// Whether edges of a builder lead into it.
    pub(crate) has_builder_edges: bool,
    /// The dependencies whose `choice` must pick it.
    pub(crate) choosing_dependencies: Vec<String>,
    pub choice: Option<CondEdge>,
}

/// What lets a record into the first action of a case or a round. Others are sent elsewhere.
pub enum FlowGate {
    Case {
        router: String,
        /// Its place is where the route lists this action.
        case: SpannedText,
    },
    /// The `until` of this action, the result of the round before, does not hold.
    NextRound { after: String },
}

/// One copy of a branch.
pub(crate) struct BranchInstance {
    pub(crate) branch_name: String,
    /// All the names that its actions may read, apart from the built-in ones.
    pub aliases: IndexMap<String, BranchAlias>,
    /// The actions that `remove` left out.
    pub(super) removed_actions: Vec<String>,
    /// The full names of the actions that the workflow may read, versions under their shared name.
    pub(super) outputs: Vec<String>,
    pub(super) loop_name: Option<String>,
}

/// What a name means inside a branch.
#[derive(Clone)]
pub(crate) enum BranchAlias {
    Action(String),
    /// An action of the round before, of which the first round has none.
    Feedback(Option<String>),
    /// An input that an error leaves unbound.
    Unbound,
}

impl BranchAlias {
    pub(crate) fn target(&self) -> Option<&str> {
        match self {
            Self::Action(name) | Self::Feedback(Some(name)) => Some(name),
            Self::Feedback(None) | Self::Unbound => None,
        }
    }
}

impl BranchInstance {
    /// One with no inputs and nothing removed.
    pub(crate) fn new(
        name: &str,
        aliases: IndexMap<String, BranchAlias>,
        outputs: Vec<String>,
    ) -> Self {
        Self {
            branch_name: name.to_owned(),
            aliases,
            removed_actions: Vec::new(),
            outputs,
            loop_name: None,
        }
    }

    /// The error for reading one of its actions from the workflow, if that is one.
    pub(crate) fn private_access_error(&self, name: &str, at: &Span) -> Option<Finding> {
        let (message, hint) = match &self.loop_name {
            Some(of_loop) => (
                format!("`{name}` is inside a round of the loop `{of_loop}`"),
                format!("read `{of_loop}`, which holds the result of each record's last round"),
            ),
            None if self.outputs.iter().any(|output| output == name) => return None,
            None => (
                format!("`{name}` is not an output of the branch `{}`", self.branch_name),
                match &self.outputs[..] {
                    [] => "list it under the branch's `outputs`".to_owned(),
                    outputs => format!(
                        "read {}, or list it under the branch's `outputs`",
                        quoted_list(outputs.iter().map(String::as_str))
                    ),
                },
            ),
        };
        Some(Code::InvalidFlow.error_at(at, message).with_hint(hint))
    }

    pub(crate) fn is_removed(&self, name: &str) -> bool {
        self.removed_actions.iter().any(|removed| removed == name)
    }

    /// The error for a name that means nothing inside it.
    pub(crate) fn unknown_name_error(&self, name: &str, at: &Span) -> Finding {
        if self.is_removed(name) {
            let message = format!("`{name}` is needed here, but the workflow removes it");
            let hint = "take it out of `remove`, or use `override` on the actions that need it";
            return Code::UnknownAction.error_at(at, message).with_hint_text(hint);
        }
        let message = format!("the branch `{}` has no action or input `{name}`", self.branch_name);
        let hint = match agac_base::diagnostic::closest_name(
            name,
            self.alias_names().chain(["source", "seed"]),
        ) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "a branch reaches the workflow's actions only through its `inputs`".to_owned(),
        };
        Code::UnknownName.error_at(at, message).with_hint(hint)
    }

    fn alias_names(&self) -> impl Iterator<Item = &str> {
        self.aliases.keys().map(String::as_str)
    }
}
