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
    Invalid(String),
    Internal(anyhow::Error),
}

impl ChatError {
    pub(super) fn invalid(error: anyhow::Error) -> Self {
        Self::Invalid(format!("{error:#}"))
    }
}

impl Display for ChatError {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disabled => {
                let hint = "an admin turns it on at /agent-settings, or with \
                    `agac assistant config enable`";
                UserError::conflict("the assistant is off").with_hint(hint).fmt(f)
            }
            Self::NotFound => f.write_str("there is no such session"),
            Self::Busy => UserError::conflict("the session is still working")
                .with_hint("wait, or stop it")
                .fmt(f),
            Self::Invalid(message) => f.write_str(message),
            Self::Internal(error) => write!(f, "{error:#}"),
        }
    }
}

impl From<anyhow::Error> for ChatError {
    fn from(error: anyhow::Error) -> Self {
        Self::Internal(error)
    }
}
