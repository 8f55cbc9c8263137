//! How changes made from the command line appear in the audit log of the assistant's settings.

/// The name that the log gives as the author of a change. No user can have this name.
pub(super) const AUDIT_ACTOR: &str = "(command line)";
