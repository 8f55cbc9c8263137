//! The one tool loop and its tools, behind `kind: agent`, the page's chat and `agac chat`.
//! See `docs/assistant.md`.

mod confine;
pub(crate) mod delegation;
mod dialogue;
mod error_mask;
mod library;
pub(crate) mod manual;
mod mask;
mod read_scope;
mod toolbox;
mod tools;
mod window;

pub(crate) use self::dialogue::{
    AgentHost, ConversationOptions, ConversationStatus, run_conversation,
};
pub(crate) use self::error_mask::ErrorMask;
pub(crate) use self::library::{AgentLibrary, LibraryKind};
pub(crate) use self::mask::{MASK_PLACEHOLDER, SecretMask};
pub(crate) use self::read_scope::ReadScope;
pub(crate) use self::toolbox::{
    ApprovalRequest, Approver, ProjectCommands, RejectingApprover, Toolbox, build_tool_spec,
    parse_arguments,
};
