//! Lets a model work with tools, for `kind: agent` actions, the web UI's chat and `agac chat`.
//! `docs/reference/assistant.md` describes what users see of it.
//!
//! This crate is internal to agac and promises no stable API. It may import `agac-base`,
//! `agac-lang`, `agac-data`, `agac-llm` and `agac-workflow`.
//!
//! - `conversation` is the loop that calls the model and runs its tools. `conversation_options`
//!   configures it, and `context_window` shortens what it sends.
//! - `toolbox` holds one agent's permissions and checks each call. `tools` has the built-in tools,
//!   [`delegation`] the tool that starts sub-agents, and `tool_arguments` what all tools share.
//! - `confined_path` and `read_scope` decide which files a tool may reach, and `file_replacement`
//!   writes one.
//! - `secret_mask` and `error_mask` hide API keys and other secrets.
//! - `library` reads a project's souls (personas), skills and memory. [`manual`] is the built-in
//!   skill.
//! - [`user_settings`] keeps models, accounts and the assistant's settings outside any project.
//! - [`mcp`] is the client of a project's MCP servers.

mod confined_path;
mod context_window;
mod conversation;
mod conversation_options;
pub mod delegation;
mod error_mask;
mod file_replacement;
mod library;
pub mod manual;
pub mod mcp;
mod project_commands;
mod read_scope;
mod secret_mask;
mod tool_arguments;
mod toolbox;
mod tools;
pub mod user_settings;

pub use self::conversation::{AgentHost, ConversationStatus, run_conversation};
pub use self::conversation_options::ConversationOptions;
pub use self::error_mask::ErrorMask;
pub use self::library::{AgentLibrary, LibraryKind};
pub use self::project_commands::{ProjectCommands, ProjectQuery, QueryAnswer, StepCommand};
pub use self::read_scope::ReadScope;
pub use self::secret_mask::SecretMask;
pub use self::tool_arguments::{build_tool_spec, parse_arguments};
pub use self::toolbox::{ApprovalRequest, Approver, RejectingApprover, Toolbox};
