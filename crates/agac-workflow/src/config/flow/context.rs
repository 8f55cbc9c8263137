//! What flow entries (`include`, `route`, `join`, `loop`) and the edges of TypeScript workflows add
//! to an action: the copy of a branch (a reusable list of actions) that the action is in, and the
//! condition that lets a record reach the action.

use std::sync::Arc;

use agac_base::diagnostic::{Code, Finding, Span, SpannedText, closest_name, quoted_list};
use indexmap::IndexMap;

use crate::plan::CondEdge;

/// An action's place in the workflow's flow. An ordinary action has the default.
#[derive(Default)]
pub struct FlowContext {
    /// The text that `as` or a loop puts before the action's name.
    pub prefix: String,
    /// The copy of a branch that the action belongs to.
    pub(crate) branch_instance: Option<Arc<BranchInstance>>,
    pub gate: Option<FlowGate>,
    /// The condition on which a record leaves the loop, if this action is a round's `result`.
    pub until: Option<SpannedText>,
    /// Whether the action is a `join` entry, as opposed to the end of a loop.
    pub(crate) is_join: bool,
    /// Whether edges of a TypeScript workflow lead into the action.
    pub(crate) has_builder_edges: bool,
    /// The dependencies whose `choice` must pick this action for it to run.
    pub(crate) choosing_dependencies: Vec<String>,
    /// The conditional edge that starts at this action.
    pub choice: Option<CondEdge>,
}

/// The condition that lets a record into the first action of a route's case or a loop's round.
/// Other records bypass that action.
pub enum FlowGate {
    /// The action `router` has chosen this case for the record.
    Case {
        router: String,
        /// The case's value. Its span is where the route lists this action.
        case: SpannedText,
    },
    /// The `until` condition is false after the action `after`, the previous round's result.
    NextRound { after: String },
}

/// One copy of a branch (a reusable list of actions) in a workflow.
pub(crate) struct BranchInstance {
    pub(crate) branch_name: String,
    /// All the names that its actions may read, apart from the built-in ones.
    pub aliases: IndexMap<String, BranchAlias>,
    /// The actions that `remove` left out.
    pub(super) removed_actions: Vec<String>,
    /// The full names of the actions that the workflow may read. An action with `versions` is
    /// listed once, under its base name.
    pub(super) outputs: Vec<String>,
    pub(super) loop_name: Option<String>,
}

/// What a name means inside a branch.
#[derive(Clone)]
pub(crate) enum BranchAlias {
    Action(String),
    /// An action of the loop's previous round, or `None` in the first round.
    Feedback(Option<String>),
    /// An input that could not be bound because of an error.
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
    /// Creates a copy with no inputs and nothing removed.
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

    /// Returns the error for reading the action `name` from the workflow, unless it is an output.
    pub(crate) fn private_access_error(&self, name: &str, span: &Span) -> Option<Finding> {
        let (message, hint) = match &self.loop_name {
            Some(loop_name) => (
                format!("`{name}` is inside a round of the loop `{loop_name}`"),
                format!("read `{loop_name}`, which holds the result of each record's last round"),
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
        Some(Code::InvalidFlow.error_at(span, message).with_hint(hint))
    }

    pub(crate) fn is_removed(&self, name: &str) -> bool {
        self.removed_actions.iter().any(|removed| removed == name)
    }

    /// Returns the error for a name that means nothing inside this copy.
    pub(crate) fn unknown_name_error(&self, name: &str, span: &Span) -> Finding {
        if self.is_removed(name) {
            let message = format!("`{name}` is needed here, but the workflow removes it");
            let hint = "take it out of `remove`, or use `override` on the actions that need it";
            return Code::UnknownAction.error_at(span, message).with_hint_text(hint);
        }
        let message = format!("the branch `{}` has no action or input `{name}`", self.branch_name);
        let hint = match closest_name(name, self.alias_names().chain(["source", "seed"])) {
            Some(suggestion) => format!("did you mean `{suggestion}`?"),
            None => "a branch reaches the workflow's actions only through its `inputs`".to_owned(),
        };
        Code::UnknownName.error_at(span, message).with_hint(hint)
    }

    fn alias_names(&self) -> impl Iterator<Item = &str> {
        self.aliases.keys().map(String::as_str)
    }
}
