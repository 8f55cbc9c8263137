//! Calls to models.
//!
//! An adapter in [`protocol`] translates requests and replies and does no I/O. The [`Transport`]
//! owns connections, limits and loaded models, and one loop, in [`delivery`], retries.

mod address;
mod attachment;
pub mod batch;
mod call;
mod checkup;
mod compatibility;
mod delivery;
#[cfg(feature = "embedded")]
mod embedded;
mod endpoint;
pub mod fake;
mod generation;
mod http;
mod limits;
mod model;
mod notice;
mod price;
mod protocol;
mod remote;
mod server;
mod stream;
mod talk;
mod token;
mod transport;
mod vendor;

pub use self::attachment::{Attachment, MediaType};
pub use self::call::{
    CallError, FatalError, FatalErrorKind, FinishReason, ModelAnswer, ModelQuery, ModelRequest,
    RequestedFormat, TokenUsage,
};
pub use self::checkup::{ConfiguredServer, ModelRequirement, describe_embedded_files};
pub use self::delivery::{SlotProvider, UnlimitedSlots};
pub use self::endpoint::{Credential, Endpoint, EndpointAuth};
pub use self::limits::RateLimit;
pub use self::model::{GenerationParams, Model, Retry, RunMode};
pub use self::notice::{Notice, NoticeSink};
pub use self::price::{Budget, BudgetedCall, CallTotals, TokenPrices, Usd};
pub use self::talk::{
    ChatMessage, ChatRequest, ModelTurn, ReplyDelta, ToolCall, ToolResult, ToolSpec, UserLocation,
    WebSearch, WebSource,
};
pub use self::transport::{KeyRequirement, ModelClient, RelayedAttempt, Transport};
pub use self::vendor::Vendor;
