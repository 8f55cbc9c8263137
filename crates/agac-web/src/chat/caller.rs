//! Who is using the assistant, and through what. Together they decide which tools it gets.

use agac_agent::user_settings::UserRole;

/// The user on whose behalf a request is made.
#[derive(Clone)]
pub struct Caller {
    pub name: String,
    pub role: UserRole,
    /// Whether this is the person at this machine, who is none of the accounts, whatever their
    /// names.
    pub(crate) is_local: bool,
    /// Whether this is another machine's assistant. Its work is always in safe mode, it is never
    /// asked anything, and it cannot pass a task on to a third machine.
    pub(crate) is_remote: bool,
}

impl Caller {
    /// Returns the person at this machine, who is an admin.
    pub fn local() -> Self {
        Self { name: "local admin".into(), role: UserRole::Admin, is_local: true, is_remote: false }
    }
}

/// Where a message came from, and so how its sender can be asked and shown things.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ChatSurface {
    Browser,
    Terminal,
    /// Nobody is there to answer, so whatever needs approval is rejected.
    Unattended,
}
