//! What the assistant keeps outside every project, in `$AGAC_HOME/assistant`: its configuration,
//! models, remote nodes, user accounts and audit log.
//!
//! [`UserSettings`] is a handle to that folder, and each module adds the methods for its own file.
//! Files are read for each use, so a change takes effect at once.

mod accounts;
mod audit;
mod config;
mod file;
mod folder;
mod model;
mod node;
mod presets;
mod validation;

pub use agac_workflow::plan::agent_names::{TOOL_NAMES, is_valid_id};

pub use self::accounts::{UserAccount, UserAccounts, UserRole};
pub use self::config::AssistantConfig;
pub use self::folder::UserSettings;
pub use self::model::ModelEntry;
pub use self::node::RemoteNode;
