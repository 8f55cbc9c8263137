//! The error for a shell command that the bash policy cannot analyse, because it is malformed, too
//! complex, or hides what it will run.

/// The reason why the policy's rules cannot be applied to a command. Such a command is denied.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct OpaqueCommandError(pub(super) String);

impl OpaqueCommandError {
    pub(super) fn unsupported(what: &str) -> Self {
        Self(format!("the command uses {what}, which the policy cannot see through"))
    }

    pub(super) fn unparsable() -> Self {
        Self("the command cannot be parsed as bash".into())
    }

    pub(super) fn too_complex() -> Self {
        Self("the command has too many parts, or nests them too deeply".into())
    }

    pub(super) fn ambiguous_dollar() -> Self {
        Self::unsupported("an ambiguous `$`")
    }

    pub(super) fn not_plain_arithmetic() -> Self {
        Self::unsupported("`((` around more than plain arithmetic")
    }
}
