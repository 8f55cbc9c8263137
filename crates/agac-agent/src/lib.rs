//! The one tool loop and its tools, behind `kind: agent`, the page's chat and `agac chat`.
//! See `docs/reference/assistant.md`.

mod confine;
pub mod delegation;
mod dialogue;
mod error_mask;
mod library;
pub mod manual;
mod mask;
pub mod mcp;
mod read_scope;
mod toolbox;
mod tools;
pub mod user_settings;
mod window;

pub use self::dialogue::{AgentHost, ConversationOptions, ConversationStatus, run_conversation};
pub use self::error_mask::ErrorMask;
pub use self::library::{AgentLibrary, LibraryKind};
pub(crate) use self::mask::MASK_PLACEHOLDER;
pub use self::mask::SecretMask;
pub use self::read_scope::ReadScope;
pub use self::toolbox::{
    ApprovalRequest, Approver, ProjectCommands, RejectingApprover, Toolbox, build_tool_spec,
    parse_arguments,
};
