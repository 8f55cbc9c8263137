//! What flow entries add to an action.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::diagnostic::{Code, Finding, Span, Text, quoted};
use crate::plan::Choice;

#[derive(Default)]
pub(crate) struct Place {
    /// What `as` or a loop puts before its name.
    pub(crate) prefix: String,
    /// The copy of a branch that it belongs to.
    pub(crate) instance: Option<Arc<Instance>>,
    pub(crate) gate: Option<Gate>,
    /// For a round's `result`: the condition on which a record leaves the loop after it.
    pub(crate) until: Option<Text>,
    /// Whether it is a `join` entry, as opposed to the end of a loop.
    pub(crate) is_join: bool,
    /// Whether edges of a builder lead into it.
    pub(crate) gathers: bool,
    /// The dependencies whose `choice` must pick it.
    pub(crate) choosers: Vec<String>,
    pub(crate) choice: Option<Choice>,
}

/// What lets a record into the first action of a case or a round. Others are sent elsewhere.
pub(crate) enum Gate {
    Case {
        router: String,
        /// Its place is where the route lists this action.
        case: Text,
    },
    /// The `until` of this action, the result of the round before, does not hold.
    Again { after: String },
}

/// One copy of a branch.
pub(crate) struct Instance {
    pub(crate) branch: String,
    /// All the names that its actions may read, apart from the built-in ones.
    pub(crate) aliases: IndexMap<String, Alias>,
    /// The actions that `remove` left out.
    pub(super) removed: Vec<String>,
    /// The full names of the actions that the workflow may read, versions under their shared name.
    pub(super) outputs: Vec<String>,
    pub(super) of_loop: Option<String>,
}

/// What a name means inside a branch.
#[derive(Clone)]
pub(crate) enum Alias {
    Action(String),
    /// An action of the round before, of which the first round has none.
    Feedback(Option<String>),
    /// An input that an error leaves unbound.
    Unbound,
}

impl Alias {
    pub(crate) fn target(&self) -> Option<&str> {
        match self {
            Self::Action(name) | Self::Feedback(Some(name)) => Some(name),
            Self::Feedback(None) | Self::Unbound => None,
        }
    }
}

impl Instance {
    /// One with no inputs and nothing removed.
    pub(crate) fn open(name: &str, aliases: IndexMap<String, Alias>, outputs: Vec<String>) -> Self {
        Self { branch: name.to_owned(), aliases, removed: Vec::new(), outputs, of_loop: None }
    }

    /// The error for reading one of its actions from the workflow, if that is one.
    pub(crate) fn refuse_outsider(&self, name: &str, at: &Span) -> Option<Finding> {
        let (message, hint) = match &self.of_loop {
            Some(of_loop) => (
                format!("`{name}` is inside a round of the loop `{of_loop}`"),
                format!("read `{of_loop}`, which holds the result of each record's last round"),
            ),
            None if self.outputs.iter().any(|output| output == name) => return None,
            None => (
                format!("`{name}` is not an output of the branch `{}`", self.branch),
                match &self.outputs[..] {
                    [] => "list it under the branch's `outputs`".to_owned(),
                    outputs => format!(
                        "read {}, or list it under the branch's `outputs`",
                        quoted(outputs.iter().map(String::as_str))
                    ),
                },
            ),
        };
        Some(Code::InvalidFlow.at(at, message).hint(hint))
    }

    pub(crate) fn removes(&self, name: &str) -> bool {
        self.removed.iter().any(|removed| removed == name)
    }

    /// The error for a name that means nothing inside it.
    pub(crate) fn unknown(&self, name: &str, at: &Span) -> Finding {
        if self.removes(name) {
            let message = format!("`{name}` is needed here, but the workflow removes it");
            let hint = "take it out of `remove`, or use `override` on the actions that need it";
            return Code::UnknownAction.at(at, message).fix(hint);
        }
        let message = format!("the branch `{}` has no action or input `{name}`", self.branch);
        let hint = match crate::diagnostic::nearest(name, self.names().chain(["source", "seed"])) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "a branch reaches the workflow's actions only through its `inputs`".to_owned(),
        };
        Code::UnknownName.at(at, message).hint(hint)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.aliases.keys().map(String::as_str)
    }
}
