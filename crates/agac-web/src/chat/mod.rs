//! The assistant's chat sessions, for the page and for `agac chat`. `docs/reference/assistant.md`
//! describes what users see of them.
//!
//! The [`ChatService`] of a project finds a [`ChatSession`], which is a list of entries kept in
//! `files`. `message` takes a user's message and starts an `agent` on it, which adds entries as it
//! works and asks the user through the `prompter`. Clients follow along with an `event_stream`.

mod agent;
mod caller;
mod entry;
mod error;
mod event_stream;
mod files;
mod interactive_tools;
mod message;
mod model_problems;
mod prompter;
mod service;
mod session;
mod system_prompt;

pub use self::caller::{Caller, ChatSurface};
pub use self::entry::WorkflowAttachment;
pub use self::error::ChatError;
pub use self::files::SessionSummary;
pub use self::message::UserMessage;
pub use self::service::ChatService;
pub use self::session::{ChatSession, PromptResponse, new_id};
