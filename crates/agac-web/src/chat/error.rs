//! Why a request about a chat session failed. The server gives each kind its own HTTP status.

use std::fmt::{self, Display, Formatter};

use agac_base::error::UserError;

#[derive(Debug)]
pub enum ChatError {
    /// The assistant is switched off in the settings.
    Disabled,
    /// The caller has no session with that id.
    NotFound,
    /// The session is still working on an earlier message.
    Busy,
    /// The request itself is wrong, as the message explains.
    Invalid(UserError),
    Internal(anyhow::Error),
}

impl ChatError {
    pub(super) fn invalid(error: anyhow::Error) -> Self {
        Self::Invalid(UserError::from_chain(&error))
    }

    pub fn to_user_error(&self) -> UserError {
        match self {
            Self::Disabled => UserError::conflict("the assistant is off").with_hint(
                "an admin turns it on at /agent-settings, or with `agac assistant config enable`",
            ),
            Self::NotFound => UserError::not_found("there is no such session"),
            Self::Busy => {
                UserError::conflict("the session is still working").with_hint("wait, or stop it")
            }
            Self::Invalid(error) => error.clone(),
            Self::Internal(error) => UserError::from_chain(error),
        }
    }
}

impl Display for ChatError {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.to_user_error().fmt(f)
    }
}

impl From<anyhow::Error> for ChatError {
    fn from(error: anyhow::Error) -> Self {
        Self::Internal(error)
    }
}
