//! Calls to models: vendors, transport, rate limits, batches and prices.
//!
//! This crate is internal to agac, and its API is not stable. It may import `agac-base` and
//! `agac-lang`, and never `agac-data`.
//!
//! - `model`, `vendor`, `endpoint` and `retry_policy` hold a model's settings. `model_version`,
//!   `compatibility` and `requirements` check them before any call.
//! - `call`, `chat`, `attachment` and `notice` define the vendor-neutral types.
//! - `protocol` translates those types to and from each vendor's format, and does no I/O.
//! - `address`, `server`, `secret_header`, `command_token` and `key_check` resolve and verify a
//!   server's URL and credentials.
//! - `http`, `hosted_model` and `chat_stream` send one request and read its reply.
//! - `retry_loop` retries according to the `attempt_error`, and obeys the rate `limits`.
//! - `transport` ties these together: a [`Transport`] gives each action a [`ModelClient`].
//! - [`batch`] sends the same calls through vendors' batch services.
//! - `price` computes costs and enforces budgets.
//! - `embedded` runs a small model in this process, and [`fake`] answers with no model at all.

mod address;
mod attachment;
mod attempt_error;
pub mod batch;
mod call;
mod chat;
mod chat_stream;
mod command_token;
mod compatibility;
#[cfg(feature = "embedded")]
mod embedded;
mod endpoint;
pub mod fake;
mod hosted_model;
mod http;
mod key_check;
mod limits;
mod model;
mod model_version;
mod notice;
mod price;
mod protocol;
mod requirements;
mod retry_loop;
mod retry_policy;
mod secret_header;
mod server;
mod stall_watch;
mod transport;
mod vendor;

pub use self::attachment::{Attachment, MediaType};
pub use self::call::{
    CallError, FatalError, FatalErrorKind, FinishReason, ModelAnswer, ModelQuery, ModelRequest,
    RequestedFormat, TokenUsage,
};
pub use self::chat::{
    ChatMessage, ChatRequest, ModelTurn, ReplyDelta, ToolCall, ToolResult, ToolSpec, UserLocation,
    WebSearch, WebSource,
};
pub use self::endpoint::{Credential, Endpoint, EndpointAuth};
pub use self::limits::RateLimit;
pub use self::model::{GenerationParams, Model, RunMode};
pub use self::notice::{Notice, NoticeSink};
pub use self::price::{Budget, BudgetedCall, CallTotals, TokenPrices, Usd};
pub use self::requirements::{ConfiguredServer, ModelRequirement, describe_embedded_files};
pub use self::retry_loop::{SlotProvider, UnlimitedSlots};
pub use self::retry_policy::Retry;
pub use self::transport::{KeyRequirement, ModelClient, RelayedAttempt, Transport};
pub use self::vendor::Vendor;
