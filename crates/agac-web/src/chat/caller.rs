//! Who is using the assistant, and through which interface. Both determine which tools the
//! assistant gets.

use agac_agent::user_settings::UserRole;

/// The user on whose behalf a request is made.
#[derive(Clone)]
pub struct Caller {
    pub name: String,
    pub role: UserRole,
    /// Whether this is the person at this machine. That person has no account, and is distinct from
    /// an account that has the same name.
    pub(crate) is_local: bool,
    /// Whether this is another machine's assistant. Such a caller is always in safe mode (risky
    /// tool calls need approval), is never prompted, and cannot pass a task on to a third machine.
    pub(crate) is_remote: bool,
}

impl Caller {
    /// Returns the person at this machine, who is an admin.
    pub fn local() -> Self {
        Self { name: "local admin".into(), role: UserRole::Admin, is_local: true, is_remote: false }
    }
}

/// The interface that a message came from. It determines whether the assistant can prompt the
/// sender or open a view for them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChatSurface {
    Browser,
    Terminal,
    /// Nobody is there to answer, so whatever needs approval is rejected.
    Unattended,
}
